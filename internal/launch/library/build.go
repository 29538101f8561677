package library

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/preload"
)

// Name is the library's file name, by which it also recognises itself in LD_PRELOAD.
const Name = "libostler.so"

type sourceFile struct {
	name string
	text []byte
}

func sources() (files []sourceFile) {
	entries, _ := preload.Source.ReadDir("src") // Embedded files can always be read.
	for _, entry := range entries {
		text, _ := fs.ReadFile(preload.Source, "src/"+entry.Name())
		if calls := layout.System.LibraryCalls(); entry.Name() == "lustre.c" && calls != nil {
			text = calls
		}
		files = append(files, sourceFile{entry.Name(), text})
	}
	return files
}

// release names the library's source. A library follows only plans that bear its own release.
func release() string {
	sum := sha256.New()
	for _, file := range sources() {
		sum.Write(file.text)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:releaseBytes/2])
}

// flags make one binary that loads under glibc 2.28 and later and under musl. It is linked against no C library, so it
// binds to none of that library's symbol versions; only libdl is named, since it holds dlsym before glibc 2.34.
// Hardening options are off where they would call functions that musl lacks.
var flags = strings.Fields(`-std=gnu11 -O2 -shared -fPIC -fvisibility=hidden -fno-delete-null-pointer-checks -fno-stack-protector
	-U_FORTIFY_SOURCE -nostdlib -s -Wl,-z,now,-z,relro,-z,noexecstack,--no-as-needed`)

// Build compiles the library into a file. The compiler is a command, and may have options of its own after those given here.
func Build(ctx context.Context, path string, compiler ...string) error {
	dir, err := os.MkdirTemp(filepath.Dir(path), "build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	args := slices.Concat(flags, compiler[1:], []string{`-DOSTLER_RELEASE="` + release() + `"`, "-o", Name})
	for _, file := range sources() {
		if err := os.WriteFile(filepath.Join(dir, file.name), file.text, 0o600); err != nil {
			return err
		}
		if filepath.Ext(file.name) == ".c" {
			args = append(args, file.name)
		}
	}
	command := exec.CommandContext(ctx, compiler[0], append(args, "-l:libdl.so.2", "-lgcc")...)
	// What the user's modules put in CPATH or LIBRARY_PATH is not for this build, but their compiler may need its own libraries.
	command.Dir, command.Env = dir, []string{"TMPDIR=.", "PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin", "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	// The compiler's own children have to end with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	if output, err := command.CombinedOutput(); ctx.Err() != nil {
		return fmt.Errorf("there was no time to build %s", Name)
	} else if err != nil {
		return fmt.Errorf("%s could not build %s: %w: %.2000s", compiler[0], Name, err, bytes.TrimSpace(output))
	}
	return os.Rename(filepath.Join(dir, Name), path)
}
