package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplaceFileKeepsLinksModesAndOthersEdits(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "real.yaml"), filepath.Join(t.TempDir(), "site.yaml")
	if err := os.WriteFile(target, []byte("old\n"), 0o400); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	if err := replaceFile(link, []byte("older\n"), []byte("lost\n")); err == nil || !strings.Contains(err.Error(), "changed meanwhile") {
		t.Errorf("over somebody's edit: got %v", err)
	}
	if err := replaceFile(link, []byte("old\n"), []byte("new\n")); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(target)
	if info, err := os.Stat(target); err != nil || string(text) != "new\n" || info.Mode() != 0o400 {
		t.Errorf("got %q in %v, %v", text, info, err)
	}
}
