package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
)

const (
	// buildTimeout bounds the one build of the library, which takes about a second.
	buildTimeout = time.Minute
	// staleAfter is when a job's folder is taken for the leftover of a run that was killed.
	staleAfter = 30 * 24 * time.Hour
)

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
	// A user who sets a least gain wants no layouts below it, not even for files of unknown size.
	settled := r.Request.SizeKnown() || advice.Abstain && r.spec.MinGain > 0
	return library.Plan{Advice: advice, Templates: r.templates, SizeKnown: settled, Pool: r.Request.Pool}
}

// checkDistinct fails if the first template gives two of the advice's files one name.
func (r *Run) checkDistinct() error {
	if r.templates[0].Has(names.Wildcard, names.Rank, names.File, names.Subfile) {
		return nil
	}
	_, err := precreate.Plan(r.advice, r.templates[0], 0)
	return err
}

// planDir returns a folder of the user's own that all of the job's nodes see, and that is in none of the job's
// directories. A loader that cannot find a preloaded library says so on the standard error of every process.
func (r *Run) planDir(root string) (string, error) {
	own := "ostler-" + strconv.Itoa(os.Geteuid())
	if r.PlanDir != "" {
		dir, err := filepath.Abs(filepath.Join(r.PlanDir, own))
		return dir, cmp.Or(err, private.Folder(dir))
	}
	var candidates []string
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append(candidates, filepath.Join(cache, "ostler"))
	}
	if above := topOwned(root); above != "" {
		candidates = append(candidates, filepath.Join(above, "."+own))
	}
	for _, dir := range append(candidates, filepath.Join(os.TempDir(), own)) {
		seen := r.staysHere() || layout.System.Shared(layout.Nearest(dir))
		if seen && !strings.ContainsAny(dir, ": $") && os.MkdirAll(filepath.Dir(dir), 0o700) == nil && private.Folder(dir) == nil && unix.Access(dir, unix.W_OK) == nil {
			return dir, nil
		}
	}
	return "", errors.New("found no place for the library that all nodes see, outside the job's directories; name one in --plan-dir")
}

// topOwned returns the user's highest directory on root's Lustre, if that is above both root and the working directory.
func topOwned(root string) (found string) {
	top := layout.Top(root)
	root, _ = filepath.EvalSymlinks(layout.Nearest(root)) // Top has failed too if this does.
	working, _ := os.Stat(".")
	for dir := root; top != "" && dir != top && dir != "/"; {
		dir = filepath.Dir(dir)
		info, err := os.Stat(dir)
		if err == nil && os.SameFile(info, working) {
			found = ""
		} else if err == nil && private.Owned(info) {
			found = dir
		}
	}
	return found
}

// staysHere reports whether this is the job's only node.
func (r *Run) staysHere() bool {
	host, _ := os.Hostname() // Without a name, this node is none of the job's.
	short, _, _ := strings.Cut(host, ".")
	nodes := r.allocation.Nodes
	return len(nodes) == 1 && slices.Contains([]string{host, short, r.Source.Getenv("SLURMD_NODENAME")}, nodes[0])
}

func removeStale(dir string) {
	entries, _ := os.ReadDir(dir) // Leftovers can wait for the next run.
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && strings.HasPrefix(entry.Name(), "job-") && time.Since(info.ModTime()) > staleAfter {
			_ = library.Folder(filepath.Join(dir, entry.Name())).Remove()
		}
	}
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
