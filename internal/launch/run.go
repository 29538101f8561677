// Package launch runs a user's command with its files laid out by the controller's advice.
package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// lifetime is how long a booking outlives a launcher that was killed.
	lifetime = 5 * time.Minute
	// courtesy bounds the calls from which only the controller gains.
	courtesy = 3 * time.Second
	// maxNote keeps a note within what the controller takes.
	maxNote = 4000
)

// Run is one command and what is known of its I/O.
type Run struct {
	Command []string
	Request request.Request
	Source  allocation.Source
	Client  transport.Client
	Library library.Settings
	// PlanDir is where the library and the plan are put for all nodes to see. The default is found by planDir.
	PlanDir string
	Creation
	// ID is the job's id at the controller; the default is made from the scheduler's.
	ID string
	// Program is the name under which the controller learns from the run. With none it learns nothing.
	Program string
	// Timeout bounds the wait for advice.
	Timeout time.Duration
	// Follow lets new advice reach the files that are created after it.
	Follow bool
	// Broken, if set, is why ostler cannot help.
	Broken error

	templates  names.Set
	allocation allocation.Choice
	spec       job.Spec
	controller *remote.Controller
	advice     *job.Advice
	// folder is empty if there is no place that all nodes see.
	folder library.Folder
	// published is the advice that the library follows, or nil if it is not preloaded.
	published *job.Advice
	variables []export.Variable
	// undo is run backwards when the command has ended.
	undo []func()
}

// Execute runs the command, whether or not ostler can help it, and returns its exit status.
func (r *Run) Execute() int {
	signals := catchSignals()
	defer func() {
		for _, undo := range slices.Backward(r.undo) {
			undo()
		}
	}()
	var err error
	if caught := signals.interrupt(func(ctx context.Context) { err = r.setUp(ctx) }); caught != 0 {
		return 128 + int(caught)
	}
	if err != nil {
		r.say("running without advice: %s", remote.Reason(err))
	}
	r.placeRanks()
	if err == nil {
		ctx, stop := context.WithCancel(context.Background())
		var following sync.WaitGroup
		following.Go(func() { r.follow(ctx) })
		r.undo = append(r.undo, following.Wait, stop)
	}
	return r.runCommand(signals)
}

// DryRun lists the layouts that Execute would give. It books, creates and runs nothing.
func (r *Run) DryRun(ctx context.Context, out io.Writer) error {
	defer func() {
		for _, undo := range slices.Backward(r.undo) {
			undo()
		}
	}()
	if err := r.resolve(ctx); err != nil {
		return err
	}
	if err := r.ask(ctx, ""); err != nil {
		return err
	}
	r.announce()
	return r.list(out)
}

// resolve works out what to ask, and connects.
func (r *Run) resolve(ctx context.Context) error {
	// The allocation comes first: even without advice it decides where a choice of writers runs.
	located := r.locate(ctx)
	if r.Broken != nil {
		return r.Broken
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	r.templates, err = r.Request.Templates(dir)
	if err != nil {
		return err
	}
	_, err = layout.Filesystem(library.Root(r.templates, r.Request.Filesystem))
	err = cmp.Or(err, located)
	if err != nil {
		return err
	}
	r.spec, err = r.Request.Spec(r.templates, r.allocation.Allocation)
	if err != nil {
		return err
	}
	if err := library.Describe(&r.spec, r.templates); err != nil {
		return err
	}
	conn, err := r.Client.Dial()
	if err != nil {
		return err
	}
	r.controller, r.undo = remote.New(conn), append(r.undo, func() { conn.Close() })
	return nil
}

func (r *Run) ask(ctx context.Context, id string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	notes := map[string]string{}
	if text := r.templates.String(); text != "" && len(text) <= maxNote {
		notes[request.NoteFiles] = text
	}
	r.advice, err = r.controller.Advise(ctx, &pb.AdviseRequest{
		JobId: id, Spec: wire.SpecToProto(r.spec), Ttl: durationpb.New(lifetime), Notes: notes,
		Program: r.Program, PatternUnknown: r.Request.PatternUnknown(r.templates),
	})
	r.allocation.Renumber(r.advice)
	return err
}

func (r *Run) setUp(ctx context.Context) error {
	if err := r.resolve(ctx); err != nil {
		return err
	}
	if r.ID == "" {
		r.ID = cmp.Or(r.allocation.ID, "run") + ":" + strings.ToLower(rand.Text()[:8])
	}
	if err := r.ask(ctx, r.ID); err != nil {
		return err
	}
	r.undo = append(r.undo, r.finish)
	if err := r.preload(ctx); err != nil {
		r.say("running without layouts: %v", err)
	} else {
		r.announce()
	}
	r.exportAdvice()
	return nil
}

// finish ends the job at the controller. Its last line says how many files are as planned.
func (r *Run) finish() {
	ctx, cancel := context.WithTimeout(context.Background(), r.CreateTimeout)
	defer cancel()
	r.clearPrepared(ctx)
	last := r.lastLine(ctx)
	if r.folder != "" {
		_ = r.folder.Remove() // What stays is removed by a later run.
	}
	r.release()
	if last != "" {
		r.say("%s", last)
	}
}

func (r *Run) release() {
	ctx, cancel := context.WithTimeout(context.Background(), courtesy)
	defer cancel()
	if err := r.controller.Release(ctx, r.ID, false); err != nil {
		r.say("job %s will expire unreleased: %s", r.ID, remote.Reason(err))
	}
}
