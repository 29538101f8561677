package lustre

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ParameterFolders lists the folders between which Lustre moves its files from release to release.
var ParameterFolders = []string{"sys/fs/lustre/", "proc/fs/lustre/", "sys/kernel/debug/lustre/"}

// Setter is a node's root folder in which parameters can be set as well as read.
type Setter interface {
	fs.FS
	// Set writes a value to a file that exists, which is all that `lctl set_param` does.
	Set(name, value string) error
}

// Root returns a real folder as a node's root.
func Root(folder string) Setter { return realRoot{os.DirFS(folder), folder} }

type realRoot struct {
	fs.FS
	folder string
}

func (r realRoot) Set(name, value string) error {
	file, err := os.OpenFile(filepath.Join(r.folder, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	return cmp.Or(err, file.Close())
}

// ZFSPoolFolder returns the folder that holds the state and the statistics of the ZFS pool on which a target lies.
// It is empty for a target that is not on ZFS, and the error is for one whose pool cannot be learnt.
func ZFSPoolFolder(root fs.FS, target string) (folder string, err error) {
	for _, parameters := range ParameterFolders {
		device := parameters + "osd-zfs/" + target
		if _, statErr := fs.Stat(root, device); statErr != nil {
			continue
		}
		var dataset []byte
		dataset, err = fs.ReadFile(root, device+"/mntdev")
		if err == nil {
			pool, _, _ := strings.Cut(strings.TrimSpace(string(dataset)), "/")
			return "proc/spl/kstat/zfs/" + pool + "/", nil
		}
	}
	return "", err
}
