package precreate

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/lustre/layout"
)

// Clear removes the manifest's files that are still untouched, its directories that are empty,
// and then the manifest, which stays if a file could not be dealt with. It closes the manifest.
func (m *Manifest) Clear(ctx context.Context) (removed []string, err error) {
	return m.clear(ctx, false, true)
}

func (m *Manifest) clear(ctx context.Context, dryRun, directories bool) (removed []string, err error) {
	defer m.Close()
	batches, err := m.batches()
	if err != nil {
		return nil, err
	}
	listed := stamps(batches)
	paths := slices.Sorted(maps.Keys(listed))
	gone, failures := make([]bool, len(paths)), make([]error, len(paths))
	err = each(ctx, len(paths), 0, func(i int) {
		file, err := openUntouched(paths[i], listed[paths[i]])
		if file != nil {
			defer file.Close()
			if !dryRun {
				err = os.Remove(paths[i])
			}
			gone[i] = err == nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			failures[i] = err
		}
	})
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		if gone[i] {
			removed = append(removed, path)
		} else if err == nil && !errors.Is(failures[i], layout.ErrInUse) {
			err = failures[i]
		}
	}
	if dryRun || errors.Join(failures...) != nil {
		return removed, err
	}
	if directories {
		removeDirectories(batches)
	}
	return removed, m.remove()
}

// removeDirectories goes deepest first, and rmdir leaves whatever holds a file.
func removeDirectories(batches []batch) {
	var directories []string
	for _, b := range batches {
		directories = append(directories, b.Directories...)
	}
	slices.Sort(directories)
	for _, dir := range slices.Backward(directories) {
		_ = unix.Rmdir(dir)
	}
}

// openUntouched opens a file that is as Prepare left it and that nobody else has open, or returns nil.
func openUntouched(path string, stamp int64) (*os.File, error) {
	before, err := os.Lstat(path)
	if errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	}
	if err != nil || !untouched(path, before, stamp) {
		return nil, err
	}
	file, err := layout.OpenAlone(path)
	if err != nil {
		return nil, err
	}
	if after, err := file.Stat(); err != nil || !os.SameFile(before, after) || !untouched(path, after, stamp) {
		file.Close()
		return nil, err
	}
	return file, nil
}

func untouched(path string, info fs.FileInfo, stamp int64) bool {
	if !info.Mode().IsRegular() || info.Size() != 0 || !private.Owned(info) {
		return false
	}
	if info.ModTime().Unix() == stamp {
		return true
	}
	_, err := layout.Read(path)
	return errors.Is(err, layout.ErrNoLayout)
}

// Sweep clears away what jobs that have ended left behind.
type Sweep struct {
	// Running asks whether a job runs, for a manifest that no lock speaks for. It may be nil.
	// Without an answer only files are removed, since a job may count on a directory that it has seen.
	Running func(ctx context.Context, job string) (bool, error)
	// Ended, if set, is a job that has just ended. Other jobs' files are then left alone.
	Ended string
	// Below also searches the directories below the one given.
	Below  bool
	DryRun bool
}

// Swept is what a Sweep did.
type Swept struct {
	Removed []string `json:"removed"`
	// Running holds the jobs whose files were left alone.
	Running []string `json:"running"`
}

// Run clears the user's manifests that concern the absolute directory dir.
func (s Sweep) Run(ctx context.Context, dir string) (Swept, error) {
	swept := Swept{Removed: []string{}, Running: []string{}}
	var failures []error
	for _, folder := range s.folders(ctx, dir) {
		for _, path := range manifestsIn(folder) {
			if err := s.sweep(ctx, path, dir, &swept); ctx.Err() == nil && !errors.Is(err, fs.ErrNotExist) {
				failures = append(failures, err)
			}
		}
	}
	slices.Sort(swept.Running)
	swept.Running = slices.Compact(swept.Running)
	return swept, errors.Join(append(failures, context.Cause(ctx))...)
}

// folders lists the deepest first, since one may lie in a directory that an earlier job made.
func (s Sweep) folders(ctx context.Context, dir string) []string {
	var folders []string
	if s.Below {
		// The slash makes the walk follow a dir that is a symbolic link.
		_ = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == folderName() && filepath.Dir(path) != dir {
				folders = append(folders, path)
			}
			return ctx.Err()
		})
		slices.SortFunc(folders, func(a, b string) int { return len(b) - len(a) })
	}
	return append(folders, foldersAbove(dir)...)
}

func (s Sweep) sweep(ctx context.Context, path, dir string, swept *Swept) error {
	manifest, err := openManifest(path)
	if err != nil {
		return err
	}
	defer manifest.Close()
	header, err := manifest.header()
	if err != nil || header.Format == 0 || !within(header.Root, dir) && !within(dir, header.Root) {
		return err
	}
	if s.Ended != "" && header.Job != s.Ended {
		return nil
	}
	lock := unix.Flock(int(manifest.file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	running, known := errors.Is(lock, unix.EWOULDBLOCK), s.Ended != "" || header.Held && lock == nil && !layout.System.LocalLocks(path)
	if !running && !known && s.Running != nil && header.Job != "" {
		running, err = s.Running(ctx, header.Job)
		known = err == nil
	}
	if running {
		swept.Running = append(swept.Running, header.Job)
		return nil
	}
	removed, err := manifest.clear(ctx, s.DryRun, known)
	swept.Removed = append(swept.Removed, removed...)
	return err
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}
