package precreate

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/lustre/layout"
)

// Manifest lists files before they are made, so that whoever comes after a crash can clear them away.
// On disk it is lines of JSON in a folder .ostler-UID: a header, and then a batch for each Prepare.
type Manifest struct {
	file *os.File
}

// Header says whose a manifest is.
type Header struct {
	Format int    `json:"format"`
	Job    string `json:"job"`
	// Root is the directory below which the job's files lie.
	Root string `json:"root"`
	// Held says that the manifest is locked, for all nodes to see, for as long as its job runs.
	Held bool `json:"held"`
	// Joinable marks one that JoinManifest started.
	Joinable bool `json:"joinable,omitempty"`
}

// batch is what one Prepare is about to make.
type batch struct {
	// Stamp is the modification time, in Unix seconds, that marks the files as untouched.
	Stamp       int64    `json:"stamp"`
	Directories []string `json:"directories,omitempty"`
	Files       []string `json:"files,omitempty"`
}

const (
	manifestFormat = 1
	manifestSuffix = ".manifest"
)

func folderName() string { return ".ostler-" + strconv.Itoa(os.Geteuid()) }

// NewManifest starts a manifest in header.Root, or in the nearest directory above it that exists.
func NewManifest(header Header) (*Manifest, error) {
	header.Format = manifestFormat
	var file *os.File
	var err error
	// Another job's clearing may remove either directory at any moment, while it is empty.
	for range 5 {
		folder := filepath.Join(layout.Nearest(header.Root), folderName())
		err = private.Folder(folder)
		if err == nil {
			file, err = os.OpenFile(filepath.Join(folder, rand.Text()+manifestSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if header.Held {
		// A site may mount Lustre without locks, or with ones that other nodes do not see.
		header.Held = unix.Flock(int(file.Fd()), unix.LOCK_EX) == nil && !layout.System.LocalLocks(file.Name())
	}
	manifest := &Manifest{file}
	if err := manifest.append(header); err != nil {
		return nil, errors.Join(err, manifest.remove())
	}
	return manifest, nil
}

// openManifest opens a manifest that another process started.
func openManifest(path string) (*Manifest, error) {
	if err := private.Check(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	return &Manifest{file}, nil
}

// JoinManifest opens the manifest at path if it is the same job's. Failing that it looks for the one
// that an earlier call made for this header, and failing that it starts one.
func JoinManifest(path string, header Header) (*Manifest, error) {
	candidates := []string{path}
	for _, folder := range foldersAbove(header.Root) {
		candidates = append(candidates, manifestsIn(folder)...)
	}
	header.Joinable = true
	for i, candidate := range candidates {
		if manifest, err := openManifest(candidate); err == nil {
			has, err := manifest.header()
			if err == nil && has.Job == header.Job && (i == 0 || has.Joinable && has.Root == header.Root) {
				return manifest, nil
			}
			manifest.Close()
		}
	}
	return NewManifest(header)
}

// foldersAbove lists where a manifest about dir may be, deepest first.
func foldersAbove(dir string) (folders []string) {
	for ; ; dir = filepath.Dir(dir) {
		folders = append(folders, filepath.Join(dir, folderName()))
		if dir == filepath.Dir(dir) {
			return folders
		}
	}
}

func manifestsIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // most directories have no such folder
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == manifestSuffix {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// Close leaves the manifest and its files for a later Clear.
func (m *Manifest) Close() error { return m.file.Close() }

func (m *Manifest) append(record any) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(m.file.Name(), os.O_WRONLY|os.O_APPEND|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	// The line break in front parts this record from one that a crash cut short.
	_, err = file.Write(fmt.Appendf(nil, "\n%s\n", line))
	return errors.Join(err, file.Sync(), file.Close())
}

// header returns the zero Header for a manifest that is only being started.
func (m *Manifest) header() (header Header, err error) {
	if json.NewDecoder(io.NewSectionReader(m.file, 0, math.MaxInt64)).Decode(&header) != nil {
		return Header{}, nil
	}
	if header.Format > manifestFormat {
		return header, fmt.Errorf("%s was written by a newer ostler; use that one", m.file.Name())
	}
	return header, nil
}

// batches skips a record that was cut short, since nothing of it was made.
func (m *Manifest) batches() (batches []batch, err error) {
	text, err := io.ReadAll(io.NewSectionReader(m.file, 0, math.MaxInt64))
	for line := range bytes.Lines(text) {
		if b := (batch{}); json.Unmarshal(line, &b) == nil && b.Stamp != 0 {
			batches = append(batches, b)
		}
	}
	return batches, err
}

// stamps returns the stamp of each file that the manifest lists.
func stamps(batches []batch) map[string]int64 {
	listed := map[string]int64{}
	for _, b := range batches {
		for _, path := range b.Files {
			listed[path] = b.Stamp
		}
	}
	return listed
}

func (m *Manifest) remove() error {
	_ = os.Remove(m.file.Name() + ".companion") // A manifest of format 1 may have MPI-IO's hints beside it.
	err := errors.Join(os.Remove(m.file.Name()), m.file.Close())
	_ = unix.Rmdir(filepath.Dir(m.file.Name())) // it stays while it holds other manifests
	return err
}
