package lustre

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	defaultTimeout = 30 * time.Second
	// maxOutput is several times the osc imports of 8,000 OSTs.
	maxOutput = 64 << 20
	// maxRunning bounds the processes of one subcommand, and so how many of them can hang at once.
	maxRunning = 32
)

var (
	tools = []string{"lctl", "lfs", "lnetctl"}
	// Services and cron jobs often have no sbin in their PATH.
	usualFolders = []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/sbin", "/usr/local/bin"}
)

// Exec is the Runner that starts real processes. Its zero value is ready; do not copy it after use.
//
// A tool that waits for a dead server may outlive SIGKILL. Until it has gone, Exec refuses the same
// command line with ErrTimedOut, and still runs every other.
type Exec struct {
	// HostRoot is where a container sees its host's root folder. If it is set, tools are the host's,
	// and run in a chroot there, which needs CAP_SYS_CHROOT.
	HostRoot string
	// Timeout limits a run whose context has no deadline; zero means 30 seconds.
	Timeout time.Duration
	// Extra names programs that the site's own configuration allows beside Lustre's tools.
	Extra []string

	mu        sync.Mutex
	slots     map[string]chan struct{} // by tool and subcommand
	abandoned map[string]int           // processes given up on and not yet gone, by command line
}

// Run implements Runner.
func (e *Exec) Run(ctx context.Context, tool string, args ...string) (Output, error) {
	if !slices.Contains(tools, tool) && !slices.Contains(e.Extra, tool) {
		return Output{}, fmt.Errorf("%q is not among the tools that ostler runs (%s)", tool, strings.Join(tools, ", "))
	}
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(e.Timeout, defaultTimeout))
		defer cancel()
	}
	name := strings.Join(append([]string{tool}, args[:min(1, len(args))]...), " ")
	line := fmt.Sprintf("%s %q", tool, args)
	slots, err := e.admit(ctx, name, line)
	if err != nil {
		return Output{}, fmt.Errorf("%s: %w", name, err)
	}

	var output Output
	var runErr error
	done := make(chan struct{})
	// Even finding and starting a program can hang, on a root file system that is served from afar.
	go func() {
		output, runErr = e.run(ctx, tool, args)
		<-slots
		close(done)
	}()
	select {
	case <-done:
		if runErr == nil {
			return output, nil
		}
		return Output{}, fmt.Errorf("%s: %w", name, cmp.Or(whyEnded(ctx), runErr))
	case <-ctx.Done():
		e.abandon(line, done)
		return Output{}, fmt.Errorf("%s: %w", name, whyEnded(ctx))
	}
}

func whyEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w (%w)", ErrTimedOut, ctx.Err())
	}
	return ctx.Err()
}

// admit takes one of a subcommand's slots, unless the same command line still hangs.
func (e *Exec) admit(ctx context.Context, name, line string) (chan struct{}, error) {
	e.mu.Lock()
	if e.slots == nil {
		e.slots, e.abandoned = map[string]chan struct{}{}, map[string]int{}
	}
	if e.slots[name] == nil {
		e.slots[name] = make(chan struct{}, maxRunning)
	}
	slots, hangs := e.slots[name], e.abandoned[line] > 0
	e.mu.Unlock()
	if hangs {
		return nil, fmt.Errorf("an earlier run %w and has not ended yet", ErrTimedOut)
	}
	select {
	case slots <- struct{}{}:
		return slots, nil
	case <-ctx.Done():
		return nil, whyEnded(ctx)
	}
}

// abandon gives a killed process a moment to go, and otherwise bars its command line until it has.
func (e *Exec) abandon(line string, done <-chan struct{}) {
	select {
	case <-done:
		return
	case <-time.After(100 * time.Millisecond):
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.abandoned[line]++
	go func() {
		<-done
		e.mu.Lock()
		defer e.mu.Unlock()
		e.abandoned[line]--
		if e.abandoned[line] == 0 {
			delete(e.abandoned, line)
		}
	}()
}

// run returns only when the process has gone and its output is closed.
func (e *Exec) run(ctx context.Context, tool string, args []string) (Output, error) {
	path, err := e.find(tool)
	if err != nil {
		return Output{}, err
	}
	var stdout, stderr limitedBuffer
	process := exec.CommandContext(ctx, path, args...)
	process.Dir, process.Stdout, process.Stderr = "/", &stdout, &stderr
	process.Env = append(os.Environ(), "LC_ALL=C")
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Chroot: e.HostRoot}
	if err := process.Start(); err != nil {
		return Output{}, err
	}
	// The whole group is killed, since a script's children may hold its output open after it has ended.
	stop := context.AfterFunc(ctx, func() { _ = syscall.Kill(-process.Process.Pid, syscall.SIGKILL) })
	defer stop()
	err = process.Wait()
	if stdout.overflowed || stderr.overflowed {
		return Output{}, errTooMuchOutput
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
		return Output{}, err
	}
	return Output{Stdout: stdout.text, Stderr: stderr.text, Exit: process.ProcessState.ExitCode()}, ctx.Err()
}

// find returns a program's path as its process will see it.
func (e *Exec) find(tool string) (string, error) {
	if strings.Contains(tool, "/") {
		return filepath.Abs(tool)
	}
	for _, folder := range append(filepath.SplitList(os.Getenv("PATH")), usualFolders...) {
		if !filepath.IsAbs(folder) {
			continue
		}
		path := filepath.Join(folder, tool)
		// Lstat, because an absolute link under HostRoot resolves only inside the chroot.
		if info, err := os.Lstat(filepath.Join(e.HostRoot, path)); err == nil && !info.IsDir() {
			return path, nil
		}
	}
	return "", notInstalled(tool)
}

type notInstalled string

func (n notInstalled) Error() string { return string(n) + " is not installed, or not in PATH" }
func (notInstalled) Unwrap() error   { return fs.ErrNotExist }

var errTooMuchOutput = fmt.Errorf("printed more than %d MiB", maxOutput>>20)

type limitedBuffer struct {
	text       []byte
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.text)+len(p) > maxOutput {
		b.overflowed = true
		return 0, errTooMuchOutput
	}
	b.text = append(b.text, p...)
	return len(p), nil
}
