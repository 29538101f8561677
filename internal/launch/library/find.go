package library

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/private"
)

// Find returns a library that this node has just been seen to load. That is the installed one if there is one of
// this release. Otherwise it is built, once, into cache, a folder that only the user can write to.
func (s Settings) Find(ctx context.Context, cache string) (string, error) {
	path, err := s.installed()
	if err == nil && path == "" {
		path, err = cached(ctx, cache, func(path string) error { return compile(ctx, path) })
	}
	if err != nil {
		return "", err
	}
	return path, check(ctx, path)
}

// FindIn is Find for a job whose other nodes may lack the package. The library that it returns is in cache.
func (s Settings) FindIn(ctx context.Context, cache string) (string, error) {
	installed, err := s.installed()
	if err != nil {
		return "", err
	}
	path, err := cached(ctx, cache, func(path string) error {
		if installed == "" {
			return compile(ctx, path)
		}
		binary, err := os.ReadFile(installed)
		if err != nil {
			return err
		}
		return replaceFile(path, binary)
	})
	if err != nil {
		return "", err
	}
	return path, check(ctx, path)
}

// installed returns an empty path if the user has named no library, and none of this release came with the program.
func (s Settings) installed() (string, error) {
	if s.Path != "" {
		if filepath.Base(s.Path) != Name || !isOurs(s.Path) {
			return "", fmt.Errorf("%s is not the %s of this release of ostler; correct the setting library", s.Path, Name)
		}
		return filepath.Abs(s.Path)
	}
	program, _ := os.Executable() // Without it, the library is built.
	for _, dir := range []string{"../lib/ostler", "."} {
		path := filepath.Join(filepath.Dir(program), dir, Name)
		if program != "" && isOurs(path) {
			return path, nil
		}
	}
	return "", nil
}

// isOurs also tells a whole file from one that was cut short, which would crash every program that loads it.
func isOurs(path string) bool {
	binary, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(binary, []byte("libostler "+release())) {
		return false
	}
	_, err = elf.NewFile(bytes.NewReader(binary)) // It reads the table of sections, which comes last.
	return err == nil
}

// cached returns the library in cache, after calling create if it is not there. It stays for later jobs, and for
// processes that outlive this one.
func cached(ctx context.Context, cache string, create func(path string) error) (string, error) {
	dir := filepath.Join(cache, "lib-"+runtime.GOARCH+"-"+release()[:12])
	path := filepath.Join(dir, Name)
	for _, folder := range []string{cache, dir} {
		if err := private.Folder(folder); err != nil {
			return "", err
		}
	}
	if isOurs(path) {
		return path, nil
	}
	// The lock only spares the others a build, so a file system without locks does no harm.
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	for ctx.Err() == nil && errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		time.Sleep(20 * time.Millisecond)
	}
	if isOurs(path) {
		return path, nil
	}
	return path, create(path)
}

func compile(ctx context.Context, path string) error {
	// On a Cray, cc is a wrapper that links MPI in, so gcc is preferred.
	for _, name := range []string{"gcc", "clang", "cc"} {
		if compiler, err := exec.LookPath(name); err == nil {
			return Build(ctx, path, compiler)
		}
	}
	return fmt.Errorf("%s is not installed, and there is no C compiler to build it; install the ostler package, or gcc", Name)
}

// check loads the library into a harmless program. That fails on a mount with noexec, or under too old a C library.
func check(ctx context.Context, path string) error {
	if strings.ContainsAny(path, ": $") {
		return fmt.Errorf("LD_PRELOAD cannot name %s, which has a space, a colon or a dollar sign", path)
	}
	var complaints strings.Builder
	command := exec.CommandContext(ctx, "/bin/sh", "-c", ":")
	command.Env, command.Stderr = []string{"LD_PRELOAD=" + path}, &complaints
	if err := command.Run(); err != nil || complaints.Len() > 0 {
		return fmt.Errorf("this node cannot load %s: %s", path, cmp.Or(strings.TrimSpace(complaints.String()), fmt.Sprint(err)))
	}
	return nil
}

// replaceFile writes a file that only the user can read, in one step.
func replaceFile(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), "new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // After the rename there is nothing to remove.
	_, err = file.Write(content)
	err = errors.Join(err, file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
