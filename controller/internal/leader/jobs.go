package leader

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// largeJob is the size, in ranks or files, from which a job's work goes to the Large queue.
const largeJob = 4096

// jobRoutes is what jobs need of the routes' driver.
type jobRoutes interface {
	routesView
	canSteer() error
	steer(now time.Time, jobID string, rules []job.Steering, lifetime time.Duration, done func(time.Time, error))
	unsteer(now time.Time, jobID string)
	steered(jobID string) bool
	record(now time.Time, who, what string, done func(time.Time, error))
}

// jobsDriver gives the ledger its events, and carries out what it decides. A launch comes in at Advise, goes
// to the loop through call, and is planned, stored and answered by carryOut, with a turn of the loop for each.
type jobsDriver struct {
	pb.UnimplementedJobServiceServer
	env
	ledger    *ledger.Ledger
	telemetry *telemetryDriver
	routes    jobRoutes
	metrics   *jobMetrics

	// updated holds a channel for each watched job, which is closed at the job's next update.
	updated map[string]chan struct{}
	// carryingOut is set while carryOut runs, since what it calls may answer at once and so call it again.
	carryingOut bool

	// grants belongs to the callers' goroutines, which hold granting while they change and store it.
	granting sync.Mutex
	grants   []uint32
}

// openJobs loads the ledger, and has it given every snapshot and every tick.
func openJobs(ctx context.Context, e env, t *telemetryDriver, routes jobRoutes) (*jobsDriver, error) {
	d := &jobsDriver{
		env: e, telemetry: t, routes: routes, metrics: newJobMetrics(e.Metrics),
		updated: map[string]chan struct{}{},
	}
	past, err := d.load(ctx)
	if err != nil {
		return nil, err
	}
	d.ledger, d.grants = ledger.New(time.Now(), e.Site, e.Jobs, d, past), past.Grants
	t.start(routes, func(s *telemetry.Snapshot) {
		d.ledger.Observe(s)
		d.carryOut(s.Time)
		d.metrics.setTotals(d.ledger.Totals())
	})
	e.Loop.Every(ledger.TickEvery, func(now time.Time) {
		d.ledger.Tick(now)
		d.carryOut(now)
	})
	e.Loop.OnStop(func(now time.Time) {
		// The last snapshot has the bytes that jobs have moved since the one before, and all progress counts as due.
		t.publish(now)
		d.ledger.Flush(now.Add(time.Hour))
		d.carryOut(now)
	})
	return d, nil
}

// Advise implements the JobService. It runs on the caller's goroutine, and so does all that grows with the
// size of the job and needs no state: checking the request, and sending the files.
func (d *jobsDriver) Advise(asked *pb.AdviseRequest, stream grpc.ServerStreamingServer[pb.AdviseResponse]) error {
	ctx, started := stream.Context(), time.Now()
	if spec := asked.GetSpec(); spec != nil && spec.GetFilesystem() == "" && len(d.Site.Filesystems) > 0 {
		spec.Filesystem = d.Site.Filesystems[0].Name
	}
	var reply ledger.Reply
	request, err := requestFromProto(asked)
	if err == nil {
		reply, err = d.call(ctx, func(now time.Time, call *ledger.Call) { d.ledger.Advise(now, call, request) })
	}
	d.metrics.advised(reply, status.Code(asStatus(err)), time.Since(started))
	if err != nil {
		return asStatus(err)
	}
	return sendAdvice(excerpt(reply.Advice, asked.GetNode(), asked.GetSummaryOnly()), func(part *pb.AdvicePart) error {
		return stream.Send(&pb.AdviseResponse{Part: part})
	})
}

// call gives the ledger an event that it answers later, and waits for the answer.
func (d *jobsDriver) call(ctx context.Context, event func(now time.Time, call *ledger.Call)) (ledger.Reply, error) {
	replies := make(chan ledger.Reply, 1) // The loop must not block if the caller has gone.
	call := &ledger.Call{
		Caller: callerOf(ctx), Context: ctx,
		Admit: func() error { return auth.MayPlan(ctx) }, Answer: func(reply ledger.Reply) { replies <- reply },
	}
	call.Deadline, _ = ctx.Deadline()
	err := d.do(ctx, func(now time.Time) error {
		event(now, call)
		return nil
	})
	if err != nil {
		return ledger.Reply{}, err
	}
	reply, err := await(ctx, d.Loop, replies)
	if err != nil {
		return reply, err
	}
	return reply, asStatus(reply.Err)
}

// do gives the ledger an event from a caller's goroutine, and returns its error as a gRPC status.
func (d *jobsDriver) do(ctx context.Context, event func(now time.Time) error) (err error) {
	failed := d.Loop.Do(ctx, func(now time.Time) {
		d.telemetry.refresh(now) // No plan may use an OST or a router that is already known to be lost.
		err = event(now)
		d.carryOut(now)
	})
	if failed != nil {
		return failed
	}
	return asStatus(err)
}

// carryOut carries out all that the ledger has ready. It follows every event.
func (d *jobsDriver) carryOut(now time.Time) {
	if d.carryingOut {
		return
	}
	d.carryingOut = true
	defer func() { d.carryingOut = false }()
	for ready, ok := d.ledger.Ready(); ok; ready, ok = d.ledger.Ready() {
		for _, task := range ready.Tasks {
			d.compute(task)
		}
		for _, w := range ready.Writes {
			d.write(w)
		}
		d.storePast(ready)
		for _, s := range ready.Steering {
			d.steer(now, s)
		}
		for _, update := range ready.Updates {
			d.announce(update)
		}
		for _, reply := range ready.Replies {
			reply.Call.Answer(reply)
		}
		for _, line := range ready.Warnings {
			d.Log.Warn(line)
		}
	}
}

func queueFor(size int) Queue {
	if size >= largeJob {
		return Large
	}
	return Small
}

// compute runs a task for as long as its caller waits, or else for as long as the term lasts.
func (d *jobsDriver) compute(task *ledger.Task) {
	d.Loop.Work(queueFor(task.Size), func(term context.Context) func(time.Time) {
		ctx, cancel := context.WithCancel(term)
		defer cancel()
		if task.Call != nil {
			defer context.AfterFunc(task.Call.Context, cancel)()
		}
		var err error
		panicked := d.Loop.Safely(func() { err = task.Run(ctx) })
		return func(now time.Time) {
			d.ledger.Done(now, task, cmp.Or(panicked, err))
			d.carryOut(now)
		}
	})
}

// write stores a change to a job, and tells the ledger the outcome.
func (d *jobsDriver) write(w *ledger.Write) {
	done := func(now time.Time, err error) {
		d.ledger.Stored(now, w, err)
		d.carryOut(now)
	}
	if w.Record == nil {
		d.Loop.Write(done, encodeWrite(w)...)
		return
	}
	// Advice may list millions of files. The ledger writes nothing else of the job until this is stored.
	d.writeLater(queueFor(len(w.Record.Advice.Files)), done, func() []store.Change { return encodeWrite(w) })
}

// steer sets or takes back a job's rules. What an administrator asked for also goes into the record of changes.
func (d *jobsDriver) steer(now time.Time, s *ledger.Steering) {
	if s.Rules == nil {
		d.routes.unsteer(now, s.ID)
		return
	}
	done := func(now time.Time, err error) {
		d.ledger.Steered(now, s, err)
		d.carryOut(now)
	}
	d.routes.steer(now, s.ID, s.Rules, ledger.RuleLifetime, func(now time.Time, err error) {
		if err == nil && s.By != "" {
			d.routes.record(now, s.By, fmt.Sprintf("steered job %s with %d rules", s.ID, len(s.Rules)), done)
		} else {
			done(now, err)
		}
	})
}

// announce wakes a job's watchers, which then fetch its newest advice.
func (d *jobsDriver) announce(update ledger.Update) {
	if watched := d.updated[update.ID]; watched != nil {
		close(watched)
		delete(d.updated, update.ID)
	}
	d.metrics.updated(update)
	d.metrics.setTotals(d.ledger.Totals())
	if update.Cause != "" {
		d.Log.Info("new advice", "job", update.ID, "version", update.Advice.Version, "reason", update.Advice.Reason)
	}
}

// await waits for an answer from the loop, until the caller or the term has gone.
func await[T any](ctx context.Context, loop *Loop, answers <-chan T) (answer T, err error) {
	select {
	case answer = <-answers:
		if loop.ctx.Err() == nil { // An answer that raced with the term's end may be that of a cancelled plan.
			return answer, nil
		}
	case <-ctx.Done():
		return answer, asStatus(ctx.Err())
	case <-loop.ctx.Done():
	}
	return answer, errTermEnded
}

// CanSteer implements ledger.Routes.
func (d *jobsDriver) CanSteer() error { return d.routes.canSteer() }

// Steered implements ledger.Routes.
func (d *jobsDriver) Steered(jobID string) bool { return d.routes.steered(jobID) }
