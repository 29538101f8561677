// Package sitefile reads and writes the files that describe a site and its state.
package sitefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/preset"
	"ostler.example/ostler/internal/textfile"
)

// Limits on a site.
const (
	MaxNodes    = 1_000_000
	MaxRouters  = 65_536
	MaxNets     = 4_096
	MaxServers  = 65_536 // and as many leaves and storage controllers
	MaxOSTs     = 262_144
	MaxOSTIndex = 65_532 // Lustre's own
	maxStripes  = 2000   // Lustre's own
	maxNIDs     = 8_000_000
)

const (
	formatVersion  = 1
	defaultReserve = 0.05
	mainFile       = "site.yaml"
)

// Bundle is a whole site: "site.yaml", and the CSV files that it names, under the names that it gives them.
type Bundle = map[string][]byte

// Load reads a site file, the site.yaml of a folder, or "preset:NAME".
func Load(path string) (*site.Site, error) {
	_, s, err := read(path)
	return s, err
}

// ReadBundle is like Load, but returns the files. It checks them, so that errors name the real paths.
func ReadBundle(path string) (Bundle, error) {
	bundle, _, err := read(path)
	return bundle, err
}

// Parse builds the site in a bundle. It reads no file.
func Parse(bundle Bundle) (*site.Site, error) {
	open := func(name string) (string, []byte, error) {
		if data, ok := bundle[name]; ok {
			return name, data, nil
		}
		return name, nil, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	return build(open)
}

// opener returns the contents of a file of a bundle, and the name by which errors call it.
type opener func(name string) (path string, data []byte, err error)

func read(path string) (Bundle, *site.Site, error) {
	if name, ok := strings.CutPrefix(path, "preset:"); ok {
		bundle, err := preset.Files(name)
		if err != nil {
			return nil, nil, err
		}
		s, err := Parse(bundle)
		return bundle, s, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, mainFile)
	}
	bundle := Bundle{}
	s, err := build(func(name string) (string, []byte, error) {
		location := name
		if name == mainFile {
			location = path
		} else if !filepath.IsAbs(name) {
			// Not filepath.Join, which would resolve ".." without following symbolic links.
			folder, _ := filepath.Split(path)
			location = folder + strings.ReplaceAll(name, `\`, "/")
		}
		data, err := textfile.Read(location)
		bundle[name] = data
		return location, data, err
	})
	if err != nil {
		return nil, nil, err
	}
	return bundle, s, nil
}

// WriteBundle writes a bundle's files into a folder, which it creates. Unless replace is set,
// it writes nothing if one of them exists.
func WriteBundle(folder string, bundle Bundle, replace bool) error {
	for name := range bundle {
		if name != filepath.Base(name) || !filepath.IsLocal(name) {
			return fmt.Errorf("the site names the file %q, which is outside its folder", name)
		}
		if _, err := os.Lstat(filepath.Join(folder, name)); !replace && err == nil {
			return fmt.Errorf("%s: %w", filepath.Join(folder, name), fs.ErrExist)
		}
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	// Nothing is replaced until everything is written, so a full disk loses no file.
	staging, err := os.MkdirTemp(folder, ".ostler-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for name, data := range bundle {
		if err := os.WriteFile(filepath.Join(staging, name), data, 0o666); err != nil {
			return err
		}
	}
	for name := range bundle {
		err = errors.Join(err, os.Rename(filepath.Join(staging, name), filepath.Join(folder, name)))
	}
	return err
}
