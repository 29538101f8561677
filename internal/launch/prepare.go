package launch

import (
	"cmp"
	"context"
	"io"
	"os"
	"time"

	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
)

// Prepare makes one dump's files from a running job's newest advice.
type Prepare struct {
	Creation
	JobID string
	// Files is the template; the default is the one that the job was started with.
	Files string
	Dump  int
	// Manifest is that of the "ostler run" around this process, which then clears these files too.
	Manifest string
	Timeout  time.Duration
	// DryRun, if set, takes a list of the files, and none is made.
	DryRun io.Writer
}

// Execute returns no report for a dry run, or for advice that abstains.
func (p Prepare) Execute(ctx context.Context, controller *remote.Controller) (*precreate.Report, error) {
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
	if err := precreate.CheckFilesystem(template.Root(), advice.Filesystem); err != nil {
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

// TemplateOf parses the template given, or else the one in a job's notes.
func TemplateOf(given string, notes map[string]string) (names.Template, error) {
	hooked, _ := request.Parse(notes[request.NoteText]) // without one, Files is empty
	text := cmp.Or(given, notes[request.NoteFiles], hooked.Files)
	if text == "" {
		return names.Template{}, names.ErrUnknown
	}
	dir, err := os.Getwd()
	if err != nil {
		return names.Template{}, err
	}
	return names.Parse(text, dir)
}
