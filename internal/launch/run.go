// Package launch runs a user's command with its files laid out by the controller's advice.
package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// lifetime is how long a booking outlives a launcher that was killed.
	lifetime = 5 * time.Minute
	// courtesy bounds the calls from which only the controller gains.
	courtesy = 3 * time.Second
)

// Run is one command and what is known of its I/O.
type Run struct {
	Command []string
	Request request.Request
	Source  allocation.Source
	Client  transport.Client
	Creation
	// ID is the job's id at the controller; the default is made from the scheduler's.
	ID string
	// Timeout bounds the wait for advice.
	Timeout time.Duration
	// Ahead keeps unwritten files in step with the advice, and at the start of one dump prepares the one DumpStep later.
	Ahead    bool
	DumpStep int
	// Broken, if set, is why ostler cannot help.
	Broken error

	template   names.Template
	allocation allocation.Allocation
	spec       job.Spec
	controller *remote.Controller
	advice     *job.Advice
	manifest   *precreate.Manifest
	variables  []export.Variable
	// restarted says that the job has earlier dumps. It may look for the newest, and must not find an empty one.
	restarted bool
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

// DryRun lists the files that Execute would make. It books, creates and runs nothing.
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
	return r.List(out, r.advice, r.template, r.Request.Dump)
}

// resolve works out what to ask, and connects.
func (r *Run) resolve(ctx context.Context) error {
	if tasks, _ := strconv.Atoi(r.Source.Getenv("SLURM_STEP_NUM_TASKS")); tasks > 1 && r.Source.Nodes+r.Source.Hostfile+r.Source.Getenv("FLUX_URI") == "" {
		return errors.New("ostler run was started once for each task; put it in front of srun")
	}
	// The allocation comes first: even without advice it decides where a choice of writers runs.
	located := r.locate(ctx)
	if r.Broken != nil {
		return r.Broken
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if r.template, err = names.Parse(r.Request.Files, dir); err != nil {
		return err
	}
	mounted, err := precreate.Filesystem(r.template.Root())
	if err = cmp.Or(err, located); err != nil {
		return err
	}
	if r.spec, err = r.Request.Spec(r.template, r.allocation); err != nil {
		return err
	}
	r.spec.Filesystem = cmp.Or(r.spec.Filesystem, mounted)
	if err := precreate.CheckFilesystem(r.template.Root(), r.spec.Filesystem); err != nil {
		return err
	}
	if err := breaksOnExistingFiles(r.Command, r.template); err != nil {
		return err
	}
	conn, err := r.Client.Dial()
	if err != nil {
		return err
	}
	r.controller, r.undo = remote.New(conn), append(r.undo, func() { conn.Close() })
	return nil
}

func (r *Run) locate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	source, launch := r.Source, allocation.ReadLaunch(r.Command)
	found, err := source.Find(ctx)
	if err != nil && launch.Hosts != "" && source.Nodes+source.Hostfile == "" {
		source.Nodes = launch.Hosts
		found, err = source.Find(ctx)
	}
	if err != nil {
		return err
	}
	if writers := r.Request.Writers; writers > 0 {
		// The command's counts are those of the chosen nodes, and all nodes are candidates.
		launch = allocation.Launch{
			Hosts: launch.Hosts, Distribution: launch.Distribution,
			RanksPerNode: cmp.Or(launch.RanksPerNode, (launch.Ranks+writers-1)/writers),
		}
	}
	if found, err = found.Launched(launch); err != nil {
		return err
	}
	if r.allocation = found; r.Request.RanksPerNode > 0 {
		r.allocation = found.WithTasks(min(r.Request.RanksPerNode, job.MaxRanks))
	}
	return nil
}

func (r *Run) ask(ctx context.Context, id string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	r.advice, err = r.controller.Advise(ctx, &pb.AdviseRequest{
		JobId: id, Spec: wire.SpecToProto(r.spec), Ttl: durationpb.New(lifetime), Notes: map[string]string{request.NoteFiles: r.template.String()},
	})
	return err
}

func (r *Run) setUp(ctx context.Context) error {
	err := r.resolve(ctx)
	if r.template.String() != "" {
		r.sweep(ctx)
	}
	if err != nil {
		return err
	}
	if r.ID == "" {
		r.ID = cmp.Or(r.allocation.ID, "run") + ":" + strings.ToLower(rand.Text()[:8])
	}
	if err := r.ask(ctx, r.ID); err != nil {
		return err
	}
	release := sync.OnceFunc(r.release)
	r.undo = append(r.undo, release)
	if err := r.createFirst(ctx); err != nil {
		release()
		return err
	}
	r.exportAdvice()
	return nil
}

// sweep clears what an interrupted run left, which would otherwise stand in the way of the new layouts.
func (r *Run) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, r.CreateTimeout)
	defer cancel()
	sweep := precreate.Sweep{OnlyEnded: true}
	if r.controller != nil {
		sweep.Running = Running(r.controller)
	}
	swept, err := sweep.Run(ctx, r.template.Root())
	if len(swept.Removed) > 0 {
		r.say("removed %s that an earlier run left unwritten", Files(len(swept.Removed)))
	}
	if err != nil {
		r.say("could not clear up after an earlier run: %v", err)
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

func (r *Run) createFirst(ctx context.Context) (err error) {
	targets, err := precreate.Plan(r.advice, r.template, r.Request.Dump)
	if err != nil {
		return err
	}
	// A restarted job goes on after the dumps that it has.
	for r.Ahead && r.template.Has(names.Dump) && begun(targets) && ctx.Err() == nil {
		r.Request.Dump, r.restarted = r.Request.Dump+r.DumpStep, true
		if targets, err = precreate.Plan(r.advice, r.template, r.Request.Dump); err != nil {
			return err
		}
	}
	if r.manifest, err = precreate.NewManifest(precreate.Header{Job: r.ID, Root: r.template.Root(), Held: true}); err != nil {
		return err
	}
	r.undo = append(r.undo, r.clear)
	r.announce()
	if r.advice.Abstain {
		return nil
	}
	if r.restarted {
		r.say("dump %[1]d is left to Lustre, so that the job cannot restart from empty files; --dump %[1]d prepares it", r.Request.Dump)
		return nil
	}
	report, err := r.Create(ctx, r.controller, r.manifest, r.advice, targets, r.Request.Dump)
	if err == nil {
		r.say("%s", report)
	}
	return err
}

func (r *Run) clear() {
	ctx, cancel := context.WithTimeout(context.Background(), r.CreateTimeout)
	defer cancel()
	removed, err := r.manifest.Clear(ctx)
	if len(removed) > 0 {
		r.say("removed %s that the job never wrote", Files(len(removed)))
	}
	if err != nil {
		r.say("unwritten files may remain (%v); run: ostler clean %s", err, export.Quote(r.template.Root()))
	}
}

func (r *Run) release() {
	ctx, cancel := context.WithTimeout(context.Background(), courtesy)
	defer cancel()
	if err := r.controller.Release(ctx, r.ID, false); err != nil {
		r.say("job %s will expire unreleased: %s", r.ID, remote.Reason(err))
	}
}

// Files writes a count of files for people.
func Files(count int) string {
	if count == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%s files", precreate.Number(count))
}
