// Package lustre runs Lustre's tools and reads what they, and Lustre's parameter files, print.
package lustre

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// Runner runs one of a fixed set of tools (lctl, lfs, lnetctl) without a shell.
type Runner interface {
	// Run returns a nil error whenever the tool ran to its end, whatever its exit status. Otherwise the
	// error wraps fs.ErrNotExist (not installed), fs.ErrPermission, ErrTimedOut or the context's error,
	// or is none of these. It returns soon after ctx ends, even if the tool cannot be killed.
	Run(ctx context.Context, tool string, args ...string) (Output, error)
}

// RunnerFunc makes a function a Runner.
type RunnerFunc func(ctx context.Context, tool string, args ...string) (Output, error)

// Run calls f.
func (f RunnerFunc) Run(ctx context.Context, tool string, args ...string) (Output, error) {
	return f(ctx, tool, args...)
}

// ErrTimedOut means that a tool passed its time limit, or that an earlier run of it still hangs.
var ErrTimedOut = errors.New("timed out")

// Output is what a tool printed, and its exit status.
type Output struct {
	Stdout, Stderr []byte
	Exit           int
}

// Err is nil for exit status 0. Otherwise it holds the first line of the tool's complaint,
// and wraps fs.ErrPermission or fs.ErrNotExist where that line says so.
func (o Output) Err() error {
	if o.Exit == 0 {
		return nil
	}
	complaint := bytes.TrimSpace(o.Stderr)
	if len(complaint) == 0 {
		complaint = bytes.TrimSpace(o.Stdout)
	}
	line, _, _ := bytes.Cut(complaint, []byte("\n"))
	return &exitError{o.Exit, strings.ToValidUTF8(string(line[:min(len(line), 200)]), "?")}
}

type exitError struct {
	status    int
	complaint string
}

func (e *exitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("exit status %d: %s", e.status, e.complaint), ": ")
}

// Is goes by the words, since the tools' exit statuses are not reliably the errno.
func (e *exitError) Is(target error) bool {
	switch target {
	case fs.ErrPermission:
		return strings.Contains(e.complaint, "Permission denied") || strings.Contains(e.complaint, "Operation not permitted")
	case fs.ErrNotExist:
		return strings.Contains(e.complaint, "No such file or directory")
	}
	return false
}
