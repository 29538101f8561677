package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/lustre/layout"
)

const (
	// grace is how long an interrupted command has to end by itself.
	grace = 10 * time.Second
	// tailBytes and tailLines bound what is shown of a failed round's output.
	tailBytes, tailLines = 2000, 5
)

// longAgo is a fresh directory's time stamp. It shows whether the command made files, even if it removed them again.
var longAgo = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

// Round is one run of the command.
type Round struct {
	Way Way `json:"way"`
	// Seconds is 0 for a round with a Problem.
	Seconds float64 `json:"seconds,omitempty"`
	Problem string  `json:"problem,omitempty"`
	// Layouts says how many files got the advised layouts.
	Layouts string `json:"layouts,omitempty"`

	laidOut int
	model   job.Gain
	output  []string
}

func (r Round) timed() bool { return r.Problem == "" }

func (r Round) String() string {
	if !r.timed() {
		return strings.Join(slices.Concat([]string{"not timed: " + launch.Printable(r.Problem)}, r.output), "\n  | ")
	}
	return strings.TrimSuffix(seconds(r.Seconds)+"; "+r.Layouts, "; ")
}

// round runs the command in a directory that is new, since a file that exists keeps its layout.
// Its error is ostler's own; the command's is the round's Problem.
func (t *Trial) round(ctx context.Context, name string, way Way) (round Round, err error) {
	round.Way = way
	dir := filepath.Join(t.top, name)
	if err := os.Mkdir(dir, 0o777); err != nil {
		return round, err
	}
	defer func() { _ = remove(dir) }() // The trial's end tries again, and says if that fails.
	var advice *job.Advice
	switch way {
	case Plain:
		err = setPlain(dir, t.plain)
	case Advised:
		advice, err = t.advise(ctx, dir)
	}
	if err != nil {
		return round, err
	}
	words, workDir := commandIn(dir, t.Run.Command)
	ready, err := t.Run.NewRound(ctx, words, advice)
	if err != nil {
		return round, err
	}
	defer ready.Close()
	output := t.Output
	if output == nil {
		output, err = namelessFile()
		if err != nil {
			return round, err
		}
		defer output.Close()
	}
	if err := os.Chtimes(dir, longAgo, longAgo); err != nil {
		return round, err
	}
	took, err := timeCommand(ctx, ready, workDir, output)
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return round, err
	} else if err == nil && !madeFiles(dir) {
		err = fmt.Errorf("it created no file in its directory; use relative paths, or %s", Placeholder)
	}
	if err != nil {
		round.Problem = err.Error()
		if t.Output == nil {
			round.output = tail(output)
		}
		return round, nil
	}
	round.Seconds = took.Seconds()
	report, err := ready.Tally(ctx)
	if report != nil {
		round.Layouts, round.laidOut, round.model = report.String(), report.Files-report.Failed, advice.Gain
	}
	return round, err
}

func (t *Trial) advise(ctx context.Context, dir string) (*job.Advice, error) {
	spec, err := t.Run.Describe(dir)
	if err != nil {
		return nil, err
	}
	return t.Advise(ctx, spec)
}

func setPlain(dir string, plain job.Plain) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return layout.Set(file, layout.Layout{{End: layout.EOF, Count: plain.StripeCount, Size: plain.StripeSize, Start: layout.AnyOST, Pool: plain.Pool}})
}

// shellVariable looks like the placeholder, but is a script's own.
const shellVariable = "$" + Placeholder

func hasPlaceholder(word string) bool {
	return strings.Count(word, Placeholder) > strings.Count(word, shellVariable)
}

// commandIn returns a round's command and where it starts. One that has the placeholder starts here.
// Any other starts in the round's directory, and so the programs that it names by a relative path get their whole one.
func commandIn(dir string, command []string) (words []string, workDir string) {
	words = slices.Clone(command)
	if slices.ContainsFunc(words, hasPlaceholder) {
		for i, word := range words {
			words[i] = strings.NewReplacer(shellVariable, shellVariable, Placeholder, dir).Replace(word)
		}
		return words, ""
	}
	here, _ := os.Getwd() // Without it no relative path is found.
	for i, word := range words {
		if _, err := exec.LookPath(word); err == nil && strings.Contains(word, "/") && !filepath.IsAbs(word) {
			words[i] = here + "/" + word
		}
	}
	return words, dir
}

func timeCommand(ctx context.Context, ready *launch.Round, workDir string, output *os.File) (time.Duration, error) {
	command := exec.CommandContext(ctx, ready.Command[0], ready.Command[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr = workDir, ready.Environment, output, output
	if workDir != "" {
		command.Env = append(command.Env, "PWD="+workDir)
	}
	// In a session of its own, all that the command starts can be ended before its directory is removed.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	command.WaitDelay = grace
	began := time.Now()
	if err := command.Start(); err != nil {
		return 0, err
	}
	err := command.Wait()
	took := time.Since(began)
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // Usually nothing is left.
	return took, err
}

// madeFiles reports whether a directory holds a file, or is empty after it has held something.
func madeFiles(dir string) (made bool) {
	entries := 0
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		entries++
		if err == nil && entry.Type().IsRegular() {
			made = true
			return fs.SkipAll
		}
		return nil
	})
	info, err := os.Stat(dir)
	return made || err == nil && entries == 1 && !info.ModTime().Equal(longAgo)
}

// remove deletes a directory of the trial's own, even if the command has made parts of it read-only. It follows no link.
func remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll says what stays.
		}
		return nil
	})
	return os.RemoveAll(dir)
}

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "ostler-trial-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// tail returns a file's last lines.
func tail(file *os.File) (lines []string) {
	size, _ := file.Seek(0, io.SeekEnd) // Without a size, the first lines will do.
	text, _ := io.ReadAll(io.NewSectionReader(file, max(0, size-tailBytes), tailBytes))
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(strings.ReplaceAll(line, "\t", " "))
		if line != "" {
			lines = append(lines, launch.Printable(line))
		}
	}
	return lines[max(0, len(lines)-tailLines):]
}
