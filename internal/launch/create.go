package launch

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/tally"
)

// Creation says how files are made.
type Creation struct {
	Parallel      int
	CreateTimeout time.Duration
	// Messages takes the lines for people, and a progress bar if it is a terminal.
	Messages io.Writer
}

// AddFlags adds --parallel and --create-timeout.
func (c *Creation) AddFlags(flags *pflag.FlagSet) {
	flags.IntVar(&c.Parallel, "parallel", precreate.DefaultParallel, "how many files to create at once")
	flags.DurationVar(&c.CreateTimeout, "create-timeout", 10*time.Minute, "give up creating, or clearing away, files after this long")
}

// say writes one line.
func (c Creation) say(format string, args ...any) {
	fmt.Fprintln(c.Messages, "ostler:", Printable(strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")))
}

// Printable returns text as it is, or quoted if it holds anything that could drive a terminal or break a line.
func Printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) || !utf8.ValidString(text) {
		return strconv.Quote(text)
	}
	return text
}

// Files writes a count of files for people.
func Files(count int) string {
	if count == 1 {
		return "1 file"
	}
	return tally.Number(count) + " files"
}

// Create makes one dump's targets, and tells the controller what they got.
func (c Creation) Create(ctx context.Context, controller *remote.Controller, manifest *precreate.Manifest,
	advice *job.Advice, targets []precreate.Target, dump int) (*tally.Report, error) {
	// Each worker in a system call holds a thread and a descriptor.
	options := precreate.Options{Parallel: min(c.Parallel, 256)}
	if file, ok := c.Messages.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		bar := progressbar.NewOptions(len(targets), progressbar.OptionSetWriter(file), progressbar.OptionSetDescription("creating files"),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		defer bar.Close()
		options.Progress = func() { _ = bar.Add(1) } // it fails only to draw
	}
	creating, cancel := context.WithTimeoutCause(ctx, c.CreateTimeout, fmt.Errorf("creating the files took over %v; raise --create-timeout", c.CreateTimeout))
	defer cancel()
	report, err := manifest.Prepare(creating, targets, options)
	if err != nil {
		return nil, err
	}
	reporting, cancel := context.WithTimeout(ctx, courtesy)
	defer cancel()
	if err := controller.Report(reporting, advice, precreate.Reporter(dump), report); err != nil && ctx.Err() == nil {
		c.say("could not report the layouts: %s", remote.Reason(err))
	}
	return report, nil
}

// List writes the files that Create would make, with their layouts as options of lfs setstripe.
func (c Creation) List(out io.Writer, advice *job.Advice, template names.Template, dump int) error {
	targets, err := precreate.Plan(advice, template, dump)
	if err != nil || advice.Abstain {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RANK\tNODE\tPATH\tLAYOUT")
	for _, target := range targets {
		layout := export.Setstripe(target.Layout)
		if _, err := os.Lstat(target.Path); err == nil {
			layout = "exists already"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", target.File.Rank, Printable(target.File.Node), Printable(target.Path), Printable(layout))
	}
	return table.Flush()
}
