package layout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Nearest returns dir or the nearest directory above it that exists.
func Nearest(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			break
		}
	}
	return dir
}

// Filesystem returns the name of the Lustre that holds dir, which need not exist yet.
// Elsewhere its error wraps ErrNotLustre.
func Filesystem(dir string) (string, error) { return System.Filesystem(Nearest(dir)) }

// CheckFilesystem fails unless dir is on the Lustre of that name: on another, the advice's OST numbers mean nothing.
func CheckFilesystem(dir, advised string) error {
	name, err := Filesystem(dir)
	if err == nil && name != "" && name != advised {
		return fmt.Errorf("%s is on the file system %s, and the advice is for %s", dir, name, advised)
	}
	return err
}

// Top returns the mount point of the Lustre that holds dir, or an empty string.
func Top(dir string) (top string) {
	resolved, _ := filepath.EvalSymlinks(Nearest(dir)) // Without an answer no mount matches.
	for _, point := range System.Mounts() {
		if strings.HasPrefix(resolved+"/", point+"/") && len(point) > len(top) {
			top = point
		}
	}
	return top
}

// Inherited returns the layout that a new file gets in dir, which need not exist yet.
// It is nil where neither the directory nor the file system has a default.
func Inherited(dir string) (Layout, error) {
	own, err := readDefault(Nearest(dir))
	top := Top(dir)
	if err != nil || len(own) != 1 || top == "" {
		return own, err
	}
	// What a plain default leaves open comes from the file system's, if that is plain too.
	if root, _ := readDefault(top); len(root) == 1 {
		own[0].Count, own[0].Size, own[0].Pool = cmp.Or(own[0].Count, root[0].Count), cmp.Or(own[0].Size, root[0].Size), cmp.Or(own[0].Pool, root[0].Pool)
	}
	return own, nil
}

func readDefault(dir string) (Layout, error) {
	data, err := System.GetDefault(dir)
	if errors.Is(err, ErrNoLayout) {
		return nil, nil
	}
	var layout Layout
	if err == nil {
		layout, err = Decode(data)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read the default layout of", Path: dir, Err: err}
	}
	return layout, nil
}
