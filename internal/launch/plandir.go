package launch

import (
	"cmp"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/lustre/layout"
)

// staleAfter is when a job's folder is taken for the leftover of a run that was killed.
const staleAfter = 30 * 24 * time.Hour

// planDir returns a folder of the user's own that all of the job's nodes see, and that is in none of the job's
// directories. A loader that cannot find a preloaded library says so on the standard error of every process.
func (r *Run) planDir(root string) (string, error) {
	own := "ostler-" + strconv.Itoa(os.Geteuid())
	if r.PlanDir != "" {
		dir, err := filepath.Abs(filepath.Join(r.PlanDir, own))
		return dir, cmp.Or(err, private.Folder(dir))
	}
	candidates := []string{filepath.Join(os.TempDir(), own)}
	if above := topOwned(root); above != "" {
		candidates = slices.Insert(candidates, 0, filepath.Join(above, "."+own))
	}
	// Where the job runs in the home directory itself, the cache is among its files, and is the last resort.
	working, _ := os.Getwd() // The templates have been read, so there is one.
	if cache := cacheDir(); strings.HasPrefix(cache, root+"/") || strings.HasPrefix(cache, working+"/") {
		candidates = append(candidates, cache)
	} else if cache != "" {
		candidates = slices.Insert(candidates, 0, cache)
	}
	for _, dir := range candidates {
		seen := r.staysHere() || layout.System.Shared(layout.Nearest(dir))
		if seen && !strings.ContainsAny(dir, ": $") && os.MkdirAll(filepath.Dir(dir), 0o700) == nil && private.Folder(dir) == nil && unix.Access(dir, unix.W_OK) == nil {
			return dir, nil
		}
	}
	return "", errors.New("found no place for the library that all nodes see, outside the job's directories; name one in --plan-dir")
}

// cacheDir returns ostler's place in the user's cache, also in a job that was given no $HOME.
func cacheDir() string {
	if cache, err := os.UserCacheDir(); err == nil {
		return filepath.Join(cache, "ostler")
	}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) {
		return filepath.Join(account.HomeDir, ".cache", "ostler")
	}
	return ""
}

// topOwned returns the user's highest directory on root's Lustre, if that is above both root and the working directory.
func topOwned(root string) (found string) {
	top := layout.Top(root)
	root, _ = filepath.EvalSymlinks(layout.Nearest(root)) // Top has failed too if this does.
	working, _ := os.Stat(".")
	for dir := root; top != "" && dir != top && dir != "/"; {
		dir = filepath.Dir(dir)
		info, err := os.Stat(dir)
		if err == nil && os.SameFile(info, working) {
			found = ""
		} else if err == nil && private.Owned(info) {
			found = dir
		}
	}
	return found
}

// staysHere reports whether this is the job's only node.
func (r *Run) staysHere() bool {
	host, _ := os.Hostname() // Without a name, this node is none of the job's.
	short, _, _ := strings.Cut(host, ".")
	nodes := r.allocation.Nodes
	return len(nodes) == 1 && slices.Contains([]string{host, short, r.Source.Getenv("SLURMD_NODENAME")}, nodes[0])
}

func removeStale(dir string) {
	entries, _ := os.ReadDir(dir) // Leftovers can wait for the next run.
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), "job-") && time.Since(info.ModTime()) > staleAfter {
			_ = library.Folder(filepath.Join(dir, entry.Name())).Remove()
		}
	}
}
