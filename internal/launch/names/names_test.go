package names

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
)

func TestPaths(t *testing.T) {
	values := Values{Rank: 12, File: 3, Dump: 7, Node: "nid00042"}
	for name, tt := range map[string]struct{ template, path, root string }{
		"IOR -F":          {"out.{rank:08}", "/run/{1}/out.00000012", "/run/{1}"},
		"IOR -u":          {"/lus/dir/{rank}/out.{rank:08}", "/lus/dir/12/out.00000012", "/lus/dir"},
		"Enzo":            {"/lus/DD{dump:04}/data{dump:04d}.cpu{rank:04}", "/lus/DD0007/data0007.cpu0012", "/lus"},
		"ADIOS2":          {"/lus/out.bp/data.{subfile}", "/lus/out.bp/data.3", "/lus/out.bp"},
		"a shared file":   {"/lus//a/./all.h5", "/lus/a/all.h5", "/lus/a"},
		"directories":     {"/lus/{node}/", "/lus/nid00042", "/lus"},
		"one directory":   {"/lus/a/", "/lus/a", "/lus"},
		"wildcards":       {"/lus/a{*}/d*/f", "/lus/a*/d*/f", "/lus/a*"},
		"braces and more": {"/lus/{{é}} '{file}", "/lus/{é} '3", "/lus"},
	} {
		template, err := Parse(tt.template, "/run/{1}")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		again, err := Parse(template.String(), "/elsewhere")
		if got := template.Path(values); got != tt.path || template.Root() != tt.root || err != nil || again.Path(values) != got {
			t.Errorf("%s: %s below %s, and from %s (%v); want %s below %s", name, got, template.Root(), template, err, tt.path, tt.root)
		}
	}
}

func TestFaultyTemplates(t *testing.T) {
	for text, want := range map[string]string{
		"": "give a template", "a.{rnak}": "{rnak} is unknown", "a.{rank": "never closed", "a}": "no { before", "a.{rank:8}": "like {rank:08}",
		"a.{rank:}": "like {rank:08}", "a.{rank:099}": "width", "a\nb": "line break", "a\x1b[2J": "control character", "a\u009b": "control character", "{\x1b}": `{\x1b} is unknown`, strings.Repeat("*a", 17): "more than 16", "a\xff": "UTF-8", strings.Repeat("a", 5000): "longer",
	} {
		if _, err := Parse(text, "/"); err == nil || !strings.Contains(err.Error(), want) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("Parse(%.20q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestPathsLeadWhereTheKernelWould(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.MkdirAll(dir+"/scratch/run", 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("scratch/run", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	template, _ := Parse("../out/{node}", dir+"/link")
	if got, want := template.Path(Values{Node: "../n"}), dir+"/scratch/out/___n"; got != want {
		t.Errorf("Path = %s, want %s", got, want)
	}
}
