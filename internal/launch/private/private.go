// Package private makes and checks folders whose contents only one user can have written.
package private

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// Owned reports whether the user owns a file.
func Owned(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// Folder makes a directory that only this user can enter, or checks one that exists.
func Folder(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Check(path)
}

// Check fails unless path is a directory, and no link to one, that only this user can write to.
func Check(path string) error {
	info, err := os.Lstat(path)
	if err == nil && (!info.IsDir() || !Owned(info) || info.Mode()&0o022 != 0) {
		return fmt.Errorf("%s is not a directory that only you can write to; have it removed", path)
	}
	return err
}
