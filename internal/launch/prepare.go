package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
)

// Prepare makes one dump's files from a running job's newest advice.
type Prepare struct {
	Creation
	JobID string
	// Files is the template; the default is the one that the job was started with.
	Files   string
	Dump    int
	Library library.Settings
	// Manifest is one of the same job to list the files in. The default is the one that earlier calls used.
	Manifest string
	Timeout  time.Duration
	// DryRun, if set, takes a list of the files, and none is made.
	DryRun io.Writer
}

// Execute returns no report for a dry run, or for advice that abstains.
func (p Prepare) Execute(ctx context.Context, controller *remote.Controller) (*tally.Report, error) {
	asking, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	current, err := controller.Current(asking, p.JobID, "")
	if err != nil {
		return nil, err
	}
	template, err := TemplateOf(p.Files, current.Notes)
	if err != nil {
		return nil, err
	}
	advice := current.Advice
	if err := cmp.Or(layout.CheckFilesystem(template.Root(), advice.Filesystem), p.Library.Stopped(template.Root())); err != nil {
		return nil, err
	}
	if advice.Abstain || advice.Existing {
		p.say("creating nothing: %s", advice.Reason)
		return nil, nil
	}
	if p.DryRun != nil {
		return nil, p.List(p.DryRun, advice, template, p.Dump)
	}
	targets, err := precreate.Plan(advice, template, p.Dump)
	if err != nil {
		return nil, err
	}
	manifest, err := precreate.JoinManifest(p.Manifest, precreate.Header{Job: p.JobID, Root: template.Root()})
	if err != nil {
		return nil, err
	}
	defer manifest.Close()
	return p.Create(ctx, controller, manifest, advice, targets, p.Dump)
}

// TemplateOf parses the template given, or else the first in a job's notes, which is the one that its advice is for.
func TemplateOf(given string, notes map[string]string) (names.Template, error) {
	hooked, _ := request.Parse(notes[request.NoteText]) // Without one, Files is empty.
	noted, _, _ := strings.Cut(notes[request.NoteFiles], "\n")
	text := cmp.Or(given, noted, cmp.Or(hooked.Files...))
	if text == "" {
		return names.Template{}, names.ErrUnknown
	}
	dir, err := os.Getwd()
	if err != nil {
		return names.Template{}, err
	}
	return names.Parse(text, dir)
}

// clearPrepared removes the files that an "ostler prepare" within the command made, and that the job never wrote.
func (r *Run) clearPrepared(ctx context.Context) {
	swept, err := precreate.Sweep{Ended: r.ID}.Run(ctx, r.templates.Root())
	if len(swept.Removed) > 0 {
		r.say("removed %s that the job never wrote", Files(len(swept.Removed)))
	}
	if err != nil {
		r.say("unwritten files may remain (%v); run: ostler clean %s", err, export.Quote(r.templates.Root()))
	}
}

// Running returns a Sweep's question to a controller, which it stops asking once it has not answered.
func Running(controller *remote.Controller) func(context.Context, string) (bool, error) {
	var failed error
	return func(ctx context.Context, id string) (running bool, err error) {
		if failed == nil {
			ctx, cancel := context.WithTimeout(ctx, courtesy)
			defer cancel()
			running, failed = controller.Running(ctx, id)
		}
		return running, failed
	}
}
