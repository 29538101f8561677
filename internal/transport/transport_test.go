package transport

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/pki"
)

func TestSplitAddress(t *testing.T) {
	for address, want := range map[string]string{
		"ctl1": "ctl1 7467", " ctl1:80 ": "ctl1 80", "::1": "::1 7467", "[::1]": "::1 7467", "[::1]:80": "::1 80",
		"https://ctl1:7467": " ", "http://ctl1": " ", "ctl1 ctl2": " ", "ctl[1-3]": " ", "ctl1:": " ", "ctl1:74670": " ",
	} {
		if host, port, err := SplitAddress(address); host+" "+port != want || (err != nil) != (want == " ") {
			t.Errorf("%q gives %q, %q and %v; want %q", address, host, port, err, want)
		}
	}
}

func TestABlankNamesNoController(t *testing.T) {
	if _, err := (Client{Controllers: []string{"", " "}, Insecure: true}).Dial(); err == nil || !strings.Contains(err.Error(), "no controller") {
		t.Errorf("got %v", err)
	}
}

func TestFilesThatCouldNotBeReadAreTriedAgain(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	files := Files{Cert: filepath.Join(dir, "a.crt"), Key: filepath.Join(dir, "a.key")}
	issue := func(name string) {
		_, err := pki.IssueAll(dir, []pki.Order{{Stem: "a", Kind: pki.Node, Name: name}}, time.Hour, true)
		check(err)
	}
	issue("old")
	w, err := files.watch()
	check(err)
	issue("new")
	key, err := os.ReadFile(files.Key)
	check(err)
	// Root reads a file of any mode, so the key is spoilt and mended with its size and time unchanged.
	for _, step := range []struct {
		key  []byte
		want string
	}{{bytes.Repeat([]byte("x"), len(key)), "old"}, {key, "new"}} {
		check(errors.Join(os.WriteFile(files.Key, step.key, 0o600), os.Chtimes(files.Key, time.Time{}, time.Unix(1, 0))))
		if got := w.current().certificate.Leaf.Subject.CommonName; got != step.want {
			t.Errorf("the certificate is the %s one, want the %s", got, step.want)
		}
	}
}
