package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatCoversALinkedPackageIsGatheredAndNothingElse(t *testing.T) {
	root := t.TempDir()
	p := linked{Root: root, Dir: root + "/fonts/sans"}
	if _, err := gather([]linked{p}); err == nil {
		t.Error("a module without a licence is accepted")
	}
	files := map[string]bool{
		"LICENSE": true, "NOTICE.txt": true, "licenses/ftl.txt": true, "THIRD_PARTY_LICENSES/Cephes": true, "fonts/LICENSE-SIL": true, "fonts/sans/COPYING": true,
		"fonts/sans/license.go": false, "fonts/san/LICENSE": false, "testdata/LICENSE": false, "checklicense.sh": false,
	}
	for name := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("<"+name+">"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := gather([]linked{p, p})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if count := strings.Count(string(text), "<"+name+">"); count > 1 || (count == 1) != want {
			t.Errorf("%s is there %d times; wanted: %t", name, count, want)
		}
	}
}
