package client

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/wire"
	ostlerv1 "ostler.example/ostler/proto/ostler/v1"
)

// ErrNotLustre is wrapped by Create's error for a path on another kind of file system.
var ErrNotLustre = layout.ErrNotLustre

// reportTimeout bounds the wait for a controller that only stands to learn something.
const reportTimeout = 5 * time.Second

// Files names the files of an advice.
type Files struct {
	// Template is a path with fields, such as "out/data.{rank:08}". The fields are {rank}, {file}
	// (the file's number), {node} and {dump}. One that ends in a slash names directories,
	// which get the layout as their default.
	Template string
	// Dump fills {dump}.
	Dump int
}

// Created is the outcome of Create.
type Created struct {
	// Total counts the advised files, and AsPlanned those whose layout was read back as advised.
	Total, AsPlanned int
	// RefusedOSTs holds the OSTs that took no new file. Their files have the default layout.
	RefusedOSTs []int

	line     string
	manifest *precreate.Manifest
}

// String returns a line for people, such as "1,006 of 1,008 as planned; 2 existed already".
func (c *Created) String() string { return c.line }

// Clean removes the files that Create made and that nothing has written or holds open, and returns
// how many. Call it once the job has ended; if the process dies first, "ostler clean" does the same.
func (c *Created) Clean(ctx context.Context) (int, error) {
	manifest := c.manifest
	c.manifest = nil
	if manifest == nil {
		return 0, nil
	}
	removed, err := manifest.Clear(ctx)
	return len(removed), err
}

// Create makes an advice's files, empty and with their layouts, reads the layouts back, and tells the
// controller if it can be reached. It leaves a file that exists as it is, and makes nothing if the advice
// abstains. The job must open its files without O_EXCL, and without removing them first.
func (c *Client) Create(ctx context.Context, advice *Advice, files Files) (*Created, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	template, err := names.Parse(files.Template, dir)
	if err != nil {
		return nil, err
	}
	if advice == nil || advice.Summary == nil {
		return nil, errors.New("there is no advice to create files by")
	}
	plan, _ := new(wire.Assembler).Add(&ostlerv1.AdvicePart{Summary: advice.Summary, Files: advice.Files, Last: true})
	if plan.Abstain || plan.Existing {
		return &Created{Total: len(plan.Files), line: "nothing created: " + plan.Reason}, nil
	}
	targets, err := precreate.Plan(plan, template, files.Dump)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(layout.CheckFilesystem(template.Root(), plan.Filesystem), library.Settings{}.Stopped(template.Root())); err != nil {
		return nil, err
	}
	manifest, err := precreate.NewManifest(precreate.Header{Job: plan.JobID, Root: template.Root(), Held: true})
	if err != nil {
		return nil, err
	}
	report, err := manifest.Prepare(ctx, targets, precreate.Options{})
	if err != nil {
		_, clearing := manifest.Clear(context.WithoutCancel(ctx))
		return nil, errors.Join(err, clearing)
	}
	if plan.JobID != "" {
		ctx, cancel := context.WithTimeout(ctx, reportTimeout)
		defer cancel()
		_ = c.controller.Report(ctx, plan, precreate.Reporter(files.Dump), report) // the files are made either way
	}
	return &Created{report.Files, report.AsPlanned, report.RefusedOSTs, report.String(), manifest}, nil
}
