package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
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

func TestAReplacedSiteFileKeepsItsOwnerAndMode(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to another user")
	}
	path, old := t.TempDir()+"/site.yaml", []byte("name: a\n")
	if err := errors.Join(os.WriteFile(path, old, 0o600), os.Chmod(path, 0o640), os.Chown(path, 12, 34)); err != nil {
		t.Fatal(err)
	}
	var got unix.Stat_t
	if err := errors.Join(replaceFile(path, old, []byte("name: b\n")), unix.Stat(path, &got)); err != nil {
		t.Fatal(err)
	}
	if got.Uid != 12 || got.Gid != 34 || got.Mode&0o777 != 0o640 {
		t.Errorf("the file has owner %d, group %d and mode %o", got.Uid, got.Gid, got.Mode)
	}
}
