package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/tally"
)

// buildTimeout bounds the one build of the library, which takes about a second.
const buildTimeout = time.Minute

// preload arranges for the command to load the library, with a plan for it to follow.
func (r *Run) preload(ctx context.Context) error {
	root := library.Root(r.templates, r.spec.Filesystem)
	if err := cmp.Or(r.Library.Stopped(root), r.checkDistinct()); err != nil {
		return err
	}
	dir, err := r.planDir(root)
	if err != nil {
		return err
	}
	removeStale(dir)
	folder, err := library.NewFolder(filepath.Join(dir, "job-"+rand.Text()))
	if err != nil {
		return err
	}
	r.folder = folder
	if err := r.Library.Refuses(r.Command); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, buildTimeout)
	defer cancel()
	path, err := r.Library.FindIn(ctx, dir)
	if err != nil {
		return err
	}
	if err := r.folder.Publish(r.Library, r.plan(r.advice)); err != nil {
		return err
	}
	r.published = r.advice
	r.variables = append(r.variables, r.Library.Variables(path, r.folder, os.Getenv)...)
	return nil
}

func (r *Run) plan(advice *job.Advice) library.Plan {
	return r.Request.Plan(r.templates, advice)
}

// checkDistinct fails if the first template gives two of the advice's files one name.
func (r *Run) checkDistinct() error {
	if r.templates[0].Has(names.Wildcard, names.Rank, names.File, names.Subfile) {
		return nil
	}
	_, err := precreate.Plan(r.advice, r.templates[0], 0)
	return err
}

// report tells the controller what the library has done so far. It returns that even if the controller fails.
func (r *Run) report(ctx context.Context) (*tally.Report, error) {
	report, err := r.folder.Tally(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, courtesy)
	defer cancel()
	return report, r.controller.Report(ctx, r.published, "run", report)
}

// lastLine reports the layouts, and returns how many are as planned.
func (r *Run) lastLine(ctx context.Context) string {
	if r.published == nil {
		return ""
	}
	report, err := r.report(ctx)
	if report == nil {
		return fmt.Sprintf("could not count the layouts: %v", err)
	}
	if err != nil {
		r.say("could not report the layouts: %s", remote.Reason(err))
	}
	if report.Files == 0 && !r.published.Abstain {
		r.say("no file needed a layout: none was new and matched, or the default would do, or the program is static")
	}
	return report.String()
}

// list writes the layout of each advised file, as options of lfs setstripe.
func (r *Run) list(out io.Writer) error {
	plan, template := r.plan(r.advice), r.templates[0]
	if err := r.checkDistinct(); err != nil || r.advice.Abstain && !plan.Guesses() {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RANK\tNODE\tPATH\tLAYOUT")
	for i, file := range r.advice.Files {
		path := template.Path(names.Values{Rank: file.Rank, File: i, Dump: r.Request.Dump, Node: file.Node})
		options := export.Setstripe(plan.Layout(template, file))
		if _, err := os.Lstat(path); err == nil && !template.Directories() {
			options = "exists already"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", file.Rank, Printable(file.Node), Printable(path), Printable(options))
	}
	return table.Flush()
}
