package textfile

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func gzipped(data []byte) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.String()
}

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80q gives %v, want an error with %q", input, err, want)
	}
}

func readRows(text string) (rows string, err error) {
	err = ReadCSV("n.csv", []byte(text), []string{"name", "role"}, []string{"nids"}, func(_ int, cells []string) error {
		if cells[1] != "compute" && cells[1] != "router" {
			return fmt.Errorf("refused")
		}
		rows += strings.Join(cells, "|") + "\n"
		return nil
	})
	return rows, err
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "name,role\n\"n[1,3]\",compute\nné,router\n"
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean": clean, "gzip": gzipped([]byte(clean)), "UTF-16": little, "UTF-16, big-endian": big, "mark": "\ufeff" + clean,
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"a note in Windows-1252": "name,role,note\n\"n[1,3]\",compute,caf\xe9\nné,router\n",
		"sorted":                 "\"n[1,3]\",compute\nname,role\nné,router\n",
		"sorted, with a title":   "Nodes,2014\n\"n[1,3]\",compute\nné,router\nname,role\n",
		"notes above":            "Site,Titan\nExported,2014-01-01\n# name,rack,role\n" + clean,
		"numbered":               "#,name,role\n1,\"n[1,3]\",compute\n#,name,role\n2,né,router\n",
		"marked header":          "# " + clean,
		"tickets":                "ticket,name,role\n#4711,\"n[1,3]\",compute\n# 4712,n7,compute\n#,n8,compute\n#N/A,né,router\n",
		"commented out":          clean + "#n4,compute\n# the 5\" rack\n#see, for one, the wiki\n",
		"commented out, with a column of its own": "rack,name,role\nr1,\"n[1,3]\",compute\n#r2,n4,compute\nr3,né,router\n",
		"a note of two lines":                     "name,role,note\n\"n[1,3]\",compute,\"see\n#4711\"\nné,router\n",
		"semicolons":                              "sep=;\nname;role\nn[1,3];compute\nné;router",
		"tabs":                                    "name\trole\nn[1,3]\tcompute\nné\trouter\n",
		"title":                                   "Nodes of \"Titan, 2014\n\n" + clean,
		"case, order":                             "Note,ROLE,Name\nnew,compute,\"n[1,3]\"\n,router,né\n",
		"blank rows":                              "name,role,,\n\n,,,\n\"n[1,3]\",compute,,\n# rack 2\nName,Role\nné,router\n \n",
		"spaces":                                  "name , role\n \"n[1,3]\" , compute\u00a0\nné , router\n",
	} {
		if got, err := readRows(text); got != "n[1,3]|compute|\nné|router|\n" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestFaultyCSV(t *testing.T) {
	for text, want := range map[string]string{
		"":                                              `n.csv:1: the header has no column "name"`,
		"title\nname,rol\n":                             `n.csv:2: the header has no column "role"; is "rol" meant to be it?`,
		"name,role,role\n":                              `two columns are named "role"`,
		"name,role\nn[1,3],compute\n":                   "n.csv:2: the row has 3 cells and the header 2; put quotes",
		"name,role\na,router\n\"open,b\nc,d":            "n.csv:3: ",
		"name,role\n#N/A,compute\n":                     "n.csv:2: name is #N/A, a spreadsheet's error",
		"name,role\nn1,#REF!\n":                         "n.csv:2: role is #REF!",
		"n2,comptue\nname,role\nn1,compute\n":           "n.csv:1: refused",
		"n2,comptue\nn1,compute\nname,role\n":           "n.csv:1: refused",
		"n1,compute\ngw,ruoter\nname,role\n":            "n.csv:2: refused",
		"n[2,3],compute\nname,role\nn1,compute\n":       "n.csv:1: the row has 3 cells",
		"id,name,role\n1,n1,compute\n#2,n2,compute\n":   `n.csv:3: "#2" may start a comment or a row`,
		"tag,name,role\n,n1,compute\n#new,n2,compute\n": `n.csv:3: "#new" may start a comment or a row`,
		"t\nname,role\n\na,router\nbad,b\n":             "n.csv:5: refused",
		"PK\x03\x04":                                    "save it as CSV",
		"\x7fELF\x00\x00":                               "not text",
		gzipped([]byte("name"))[:15]:                    "compression is damaged",
	} {
		_, err := readRows(text)
		wantError(t, text, err, want)
	}
}

func TestEveryRowOfASortedFileIsRead(t *testing.T) {
	for _, above := range []int{1, 19, 20, 100} {
		rows, err := readRows(strings.Repeat("n1,compute\n", above) + "name,role\n" + strings.Repeat("n2,compute\n", 100-above))
		if got := strings.Count(rows, "\n"); got != 100 || err != nil {
			t.Errorf("with %d of 100 rows above the header, %d are read (error %v)", above, got, err)
		}
	}
}

func TestFilesOfNothingButMarksAreRefusedInLittleMemory(t *testing.T) {
	const size = 12 << 20
	csv := func(text []byte) error {
		return ReadCSV("n.csv", text, []string{"name", "role"}, nil, func(int, []string) error { return fmt.Errorf("no limits") })
	}
	yaml := func(text []byte) error { return DecodeYAML("f.yaml", text, &testDocument{}) }
	for _, tt := range []struct {
		read         func([]byte) error
		head, repeat string
	}{
		{csv, "name,role\n", ","}, {csv, "name,role\n", `"" ,`}, {csv, "name;role\n", "a;"},
		{yaml, "", "- - - x\n- "}, {yaml, "", "? "}, {yaml, "", "[["}, {yaml, "", "a:\n"}, {yaml, "{", `"":,`},
	} {
		text := []byte(tt.head + strings.Repeat(tt.repeat, 2*size/max(2, len(tt.repeat))))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := tt.read(text)
		runtime.ReadMemStats(&after)
		wantError(t, tt.repeat, err, "the limits")
		if used := after.TotalAlloc - before.TotalAlloc; used > 2*uint64(len(text)) {
			t.Errorf("%d bytes of %q took %d", len(text), tt.repeat, used)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "huge")
	if err := os.WriteFile(path, nil, 0o600); err != nil || os.Truncate(path, MaxSize+1) != nil {
		t.Fatal(err)
	}
	_, err := Read(path)
	wantError(t, path, err, "more than 128 MiB")
	_, err = Clean("huge.gz", []byte(strings.Repeat(gzipped(make([]byte, 1<<20)), 129)))
	wantError(t, "huge.gz", err, "more than 128 MiB")
}

type testPart struct {
	Name string `yaml:"name,required"`
	Rate Rate   `yaml:"rate"`
}

type testDocument struct {
	Count int              `yaml:"count"`
	On    bool             `yaml:"enabled"`
	Size  *Size            `yaml:"size"`
	Words []string         `yaml:"words"`
	Parts []testPart       `yaml:"parts"`
	Sets  map[string][]int `yaml:"sets"`
}

func TestDecodeYAML(t *testing.T) {
	const text = "\ufeff---\r\ncount: '010'\r\nenabled: Yes\r\nsize: 0B\r\nwords: “one”\r\nsets:\r\nparts:\r\n  - &a {name: a, rate: 8 Gb/s}\r\n  - {<<: *a, name: b}\r\n---\r\n"
	var got testDocument
	want := testDocument{10, true, new(Size(0)), []string{"one"}, []testPart{{"a", 1e9}, {"b", 1e9}}, nil}
	if err := DecodeYAML("f.yaml", []byte(text), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAListOfMergesTakesTheEarlierKey(t *testing.T) {
	var got testDocument
	err := DecodeYAML("f.yaml", []byte("parts:\n  - &a {name: a}\n  - &b {name: b, rate: 2B/s}\n  - {<<: [*a, *b]}\n  - {<<: [*b, *a], rate: 3B/s}\n"), &got)
	if want := []testPart{{"a", 0}, {"b", 2}, {"a", 2}, {"b", 3}}; err != nil || !reflect.DeepEqual(got.Parts, want) {
		t.Errorf("got %+v, %v; want %+v", got.Parts, err, want)
	}
}

func TestFaultyYAML(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                          "f.yaml: the file is empty",
		"count: 1\nprats: []":                `f.yaml:2: the file has the unknown key "prats"; did you mean "parts"?`,
		"zzzzzz: 1":                          "choose one of count, enabled, size",
		"count: 1\n\ncount: 2":               `f.yaml:3: "count" is already given on line 1`,
		"parts:\n  - {rate: 1MB/s}":          `f.yaml:2: parts lacks "name"`,
		"parts:\n  - name: a\n    rate: 500": `f.yaml:3: rate: "500" has no unit`,
		"count: 1,008":                       "no whole number",
		"count: 99999999999":                 "too large",
		"count: [1]":                         "takes one value",
		"count:1":                            "a space after each colon",
		"parts:\n\t- {name: a}":              "indent with spaces",
		"parts: [{name: n[1-4]}]":            "put quotes around a host list",
		"count: 1\n---\ncount: 2":            "a second document",
		"parts: [&a {<<: *a}]":               "aliases",
	} {
		wantError(t, text, DecodeYAML("f.yaml", []byte(text), &testDocument{}), want)
	}
}

func TestIntAsSpreadsheetsWriteIt(t *testing.T) {
	for text, want := range map[string]int{"12": 12, "012": 12, "12.0": 12, "1.2E+01": 12, "12.000": 0, "1.25E+01": 0, "1E+30": 0, "0x10": 0} {
		if got, err := Int(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("Int(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzYAML(f *testing.F) {
	f.Add("count: 3\nwords: [null, 'no', 1e3, 'a: b', \"x\\ny\", '@x', '', '~', '[1]', '-']\nparts: [{name: é#, rate: 0.1B/s}]\nsets: {'1': [2], '<<': []}\nsize: 1KiB")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second testDocument
		if DecodeYAML("f.yaml", []byte(text), &first) != nil {
			return
		}
		first.Count |= 1 // so that the file is not empty
		encoded := EncodeYAML(first)
		if err := DecodeYAML("f.yaml", encoded, &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v is written as\n%s\nand read as %+v, %v", first, encoded, second, err)
		}
	})
}

func FuzzCSV(f *testing.F) {
	f.Add("title\nName;Role\n\"a\" ;b\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readRows(text); err != nil && !strings.HasPrefix(err.Error(), "n.csv:") {
			t.Errorf("the error %q names no file", err)
		}
	})
}

func TestSyntaxErrorsNameTheirOwnLine(t *testing.T) {
	for text, want := range map[string]string{
		"count: 1\nparts:\n  - {name: a}\n  - {name: n[1-4]}\n  - {name: b}\n":       "f.yaml:4:",
		"# note\ncount: 1\nparts:\n  - {name: a}\n  - {name: b}\n - {name: c}\nx: 1": "f.yaml:6:",
		"count: 1\nparts:\n  - {name: a}\n  - {name: b}\n  name: c":                  "f.yaml:5:",
		"count: 1\nparts:\n  - {name: a\n  - {name: b}\n":                            "f.yaml:3:",
	} {
		wantError(t, text, DecodeYAML("f.yaml", []byte(text), &testDocument{}), want)
	}
}
