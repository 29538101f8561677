package lustre

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/internal/testenv"
)

// install puts a script first in PATH under a tool's name, and returns its folder.
func install(t *testing.T, tool, script string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, tool), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return dir
}

func TestExecPassesArgumentsAsText(t *testing.T) {
	install(t, "lfs", `printf '%s|' "$@"; echo 'open: Permission denied' >&2; exit 13`)
	output := must(new(Exec).Run(t.Context(), "lfs", "df", "$(id); *"))
	equal(t, "stdout", string(output.Stdout), "df|$(id); *|")
	if output.Exit != 13 || !errors.Is(output.Err(), fs.ErrPermission) {
		t.Errorf("got exit %d and %v, want 13 and a lack of permission", output.Exit, output.Err())
	}
}

func TestExecRunsOnlyItsTools(t *testing.T) {
	if _, err := new(Exec).Run(t.Context(), "true"); err == nil || !strings.Contains(err.Error(), "not among the tools") {
		t.Errorf("Run(true) = %v, want a refusal", err)
	}
	if _, err := (&Exec{HostRoot: t.TempDir()}).Run(t.Context(), "lctl"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Run(lctl) on a host without it = %v, want ErrNotExist", err)
	}
}

func TestExecLimitsOutput(t *testing.T) {
	install(t, "lctl", "exec cat /dev/zero")
	if _, err := new(Exec).Run(t.Context(), "lctl"); !errors.Is(err, errTooMuchOutput) {
		t.Errorf("got %v, want %v", err, errTooMuchOutput)
	}
}

func TestExecKillsAToolThatIgnoresSIGTERM(t *testing.T) {
	install(t, "lfs", "trap '' TERM; sleep 100 & wait")
	runner := &Exec{Timeout: 200 * time.Millisecond}
	if _, err := runner.Run(t.Context(), "lfs", "df"); !errors.Is(err, ErrTimedOut) {
		t.Fatalf("got %v, want a timeout", err)
	}
	// The slot is freed only when the script and its child have both gone.
	testenv.Eventually(t, "the tool has gone", func() bool { return len(runner.slots["lfs df"]) == 0 })
}

// A child in a session of its own survives the kill and keeps the output open, which to Exec is
// the same as a tool that is stuck in the kernel.
func TestExecDoesNotPileUpHungTools(t *testing.T) {
	testenv.Tool(t, "setsid")
	dir := install(t, "lfs", `[ "$2" = /dead ] || exit 0
setsid sh -c 'echo $$ >> "$0.pids"; exec sleep 100' "$0"`)
	pids := func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "lfs.pids"))
		return strings.Fields(string(text))
	}
	runner := &Exec{}
	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := runner.Run(ctx, "lfs", "df", "/dead")
		ended <- err
	}()
	testenv.Eventually(t, "the tool hangs", func() bool { return len(pids()) == 1 })
	giveUp()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("the hung run gave %v, want the context's error", err)
	}
	for range 5 {
		if _, err := runner.Run(t.Context(), "lfs", "df", "/dead"); !errors.Is(err, ErrTimedOut) {
			t.Errorf("a later run gave %v, want a timeout", err)
		}
	}
	if _, err := runner.Run(t.Context(), "lfs", "df", "/well"); err != nil {
		t.Errorf("another command gave %v", err)
	}
	equal(t, "processes started", len(pids()), 1)

	if err := syscall.Kill(must(strconv.Atoi(pids()[0])), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	install(t, "lfs", "exit 0")
	testenv.Eventually(t, "the command is allowed again", func() bool {
		_, err := runner.Run(t.Context(), "lfs", "df", "/dead")
		return err == nil
	})
}

func TestExecRunsTheHostsTools(t *testing.T) {
	host := t.TempDir()
	source := filepath.Join(t.TempDir(), "main.go")
	const program = `package main; import "os"; func main() { text, _ := os.ReadFile("/marker"); os.Stdout.Write(text) }`
	if err := errors.Join(os.WriteFile(source, []byte(program), 0o644), os.WriteFile(filepath.Join(host, "marker"), []byte("host"), 0o644)); err != nil {
		t.Fatal(err)
	}
	if text, err := exec.Command(testenv.Tool(t, "go"), "build", "-o", filepath.Join(host, "usr/sbin/lctl"), source).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	output, err := (&Exec{HostRoot: host}).Run(t.Context(), "lctl")
	if errors.Is(err, fs.ErrPermission) {
		t.Skip("this test needs the right to chroot")
	}
	if err != nil || string(output.Stdout) != "host" {
		t.Errorf("got %q and %v, want the host's file", output.Stdout, err)
	}
}
