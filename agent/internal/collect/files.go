package collect

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/lustre"
)

// Lustre and LNet move their files between these folders from release to release.
var (
	lustreFolders = lustre.ParameterFolders
	lnetFolders   = []string{"sys/kernel/debug/lnet/", "proc/sys/lnet/"}
)

// maxFile is far more than any file that is read whole, the mounts of a container host included.
const maxFile = 16 << 20

// openIn opens a file in the first of the folders that has it. If none has, the error
// tells of a folder that could not be searched, where there is one.
func openIn(root fs.FS, folders []string, name string) (fs.File, error) {
	var worst error
	for _, folder := range folders {
		file, err := root.Open(folder + name)
		if err == nil {
			return file, nil
		}
		if worst == nil || !errors.Is(err, fs.ErrNotExist) {
			worst = err
		}
	}
	return nil, worst
}

// readIn returns up to limit bytes of the file that openIn finds.
func readIn(root fs.FS, folders []string, name string, limit int64) ([]byte, error) {
	file, err := openIn(root, folders, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

func read(root fs.FS, path string) ([]byte, error) {
	return readIn(root, []string{""}, path, maxFile)
}

// readWord returns a small file's text without the white space around it.
func readWord(root fs.FS, path string) (string, error) {
	text, err := read(root, path)
	return string(bytes.TrimSpace(text)), err
}

// readParsed reads a file in one of the folders, and names it in the parser's error.
func readParsed[T any](root fs.FS, folders []string, name string, parse func([]byte) (T, error)) (T, error) {
	text, err := readIn(root, folders, name, maxFile)
	if err != nil {
		var none T
		return none, err
	}
	value, err := parse(text)
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return value, err
}

// readNumber reads a Lustre parameter that holds one number, by its path below Lustre's folders.
func readNumber(root fs.FS, name string) (int64, error) {
	return readParsed(root, lustreFolders, name, func(text []byte) (int64, error) {
		return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	})
}

// listIn returns the sorted names in a folder, wherever Lustre keeps parts of it.
// It fails only if no part could be listed.
func listIn(root fs.FS, name string) ([]string, error) {
	var names []string
	var worst error
	listed := false
	for _, folder := range lustreFolders {
		entries, err := fs.ReadDir(root, folder+name)
		if err != nil {
			// Every device shows in sysfs or procfs, so a closed debugfs does not hide that there is none.
			if worst == nil || !errors.Is(err, fs.ErrNotExist) && !strings.Contains(folder, "debug") {
				worst = err
			}
			continue
		}
		listed = true
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	if !listed {
		return nil, worst
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// optional forgives a file for being missing. It is for parameters that only some releases have,
// and so does not count a folder that could not be searched for them either.
func optional(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); errors.Is(err, fs.ErrNotExist) ||
		ok && errors.Is(err, fs.ErrPermission) && strings.Contains(failed.Path, "kernel/debug") {
		return nil
	}
	return err
}
