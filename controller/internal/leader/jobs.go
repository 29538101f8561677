package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// largeJob is the size, in ranks or files, from which a job's work goes to the Large queue.
const largeJob = 4096

// JobFlags adds a flag for each of the ledger's options.
func JobFlags(flags *pflag.FlagSet, o *ledger.Options) {
	d := ledger.Defaults
	flags.DurationVar(&o.TTL, "job-ttl", d.TTL, "how long a job lives after its last call, watch or I/O")
	o.MinGain, o.MoveGain = d.MinGain, d.MoveGain
	flags.Var((*gainFlag)(&o.MinGain), "min-gain", "abstain below this modelled gain over Lustre's default, unless the job gives its own; -1 never abstains")
	flags.Var((*gainFlag)(&o.MoveGain), "move-gain", "the modelled gain that is worth new advice for a running job")
	flags.IntVar(&o.UserJobs, "user-jobs", d.UserJobs, "how many jobs a user may have booked")
	flags.IntVar(&o.UserFiles, "user-files", d.UserFiles, "how many files, or ranks that share them, a user's booked jobs may have")
	flags.Var((*shareFlag)(&o.Holdout), "holdout", "the share of the jobs that would be advised to leave to Lustre's default, such as 0.1, so that ostler report can measure the gain")
}

// shareFlag takes a number from 0 to 1, or a percentage.
type shareFlag float64

func (s *shareFlag) Set(text string) error {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if err != nil || math.IsNaN(share) || share < 0 || share > 1 {
		return errors.New("write a share from 0 to 1, such as 0.1 or 10%")
	}
	*s = shareFlag(share)
	return nil
}

func (s *shareFlag) String() string { return fmt.Sprint(float64(*s)) }
func (s *shareFlag) Type() string   { return "share" }

// gainFlag takes a zero for the least gain above none, since in the options a zero stands for the default.
type gainFlag float64

func (g *gainFlag) Set(text string) error {
	gain, err := strconv.ParseFloat(text, 64)
	*g = gainFlag(cmp.Or(gain, 1e-9))
	return err
}

func (g *gainFlag) String() string { return fmt.Sprint(float64(*g)) }
func (g *gainFlag) Type() string   { return "float64" }

// jobRoutes is what jobs need of the routes' driver.
type jobRoutes interface {
	routesView
	canSteer() error
	steer(now time.Time, jobID string, rules []job.Steering, lifetime time.Duration, done func(time.Time, error))
	unsteer(now time.Time, jobID string)
	steered(jobID string) bool
	record(now time.Time, who, what string, done func(time.Time, error))
}

// jobsDriver gives the ledger its events, and carries out what it decides.
type jobsDriver struct {
	pb.UnimplementedJobServiceServer
	env
	ledger    *ledger.Ledger
	telemetry *telemetryDriver
	routes    jobRoutes
	metrics   *jobMetrics

	// updated holds a channel for each watched job, which is closed at the job's next update.
	updated map[string]chan struct{}
	// flushing is set while flush runs, since what it calls may answer at once.
	flushing bool

	// grants belongs to the callers' goroutines, which hold granting while they change and store it.
	granting sync.Mutex
	grants   []uint32
}

func openJobs(ctx context.Context, e env, t *telemetryDriver, routes jobRoutes) (*jobsDriver, error) {
	d := &jobsDriver{
		env: e, telemetry: t, routes: routes, metrics: newJobMetrics(e.Metrics),
		updated: map[string]chan struct{}{},
	}
	running, finished, err := d.load(ctx)
	if err != nil {
		return nil, err
	}
	past, err := d.loadPast(ctx)
	if err != nil {
		return nil, err
	}
	d.ledger = ledger.New(time.Now(), e.Jobs, d, running, finished)
	d.ledger.Resume(past)
	d.ledger.SetGrants(d.grants)
	t.start(routes, func(s *telemetry.Snapshot) {
		d.ledger.Observe(s)
		d.flush(s.Time)
		d.metrics.setTotals(d.ledger.Totals())
	})
	e.Loop.Every(ledger.TickEvery, func(now time.Time) {
		d.ledger.Tick(now)
		d.flush(now)
	})
	e.Loop.OnStop(func(now time.Time) {
		t.publish(now)
		d.ledger.Flush(now.Add(time.Hour))
		d.flush(now)
	})
	return d, nil
}

// CanSteer implements ledger.Routes.
func (d *jobsDriver) CanSteer() error { return d.routes.canSteer() }

// Steered implements ledger.Routes.
func (d *jobsDriver) Steered(jobID string) bool { return d.routes.steered(jobID) }

// flush carries out all that the ledger has ready. It follows every event.
func (d *jobsDriver) flush(now time.Time) {
	if d.flushing {
		return
	}
	d.flushing = true
	defer func() { d.flushing = false }()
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
		if panicked := d.Loop.Safely(func() { err = task.Run(ctx) }); panicked != nil {
			err = panicked
		}
		return func(now time.Time) {
			d.ledger.Done(now, task, err)
			d.flush(now)
		}
	})
}

func (d *jobsDriver) write(w *ledger.Write) {
	done := func(now time.Time, err error) {
		d.ledger.Stored(now, w, err)
		d.flush(now)
	}
	if w.Record == nil {
		d.Loop.Write(done, encodeWrite(w)...)
		return
	}
	// Advice may list millions of files. The ledger writes nothing else of the job until this is stored.
	d.writeLater(queueFor(len(w.Record.Advice.Files)), done, func() []store.Change { return encodeWrite(w) })
}

func (d *jobsDriver) steer(now time.Time, s *ledger.Steering) {
	if s.Rules == nil {
		d.routes.unsteer(now, s.ID)
		return
	}
	done := func(now time.Time, err error) {
		d.ledger.Steered(now, s, err)
		d.flush(now)
	}
	d.routes.steer(now, s.ID, s.Rules, ledger.RuleLifetime, func(now time.Time, err error) {
		if err == nil && s.By != "" {
			d.routes.record(now, s.By, fmt.Sprintf("steered job %s with %d rules", s.ID, len(s.Rules)), done)
		} else {
			done(now, err)
		}
	})
}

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

// do gives the ledger an event from a caller's goroutine, and returns its error as a gRPC status.
func (d *jobsDriver) do(ctx context.Context, event func(now time.Time) error) (err error) {
	failed := d.Loop.Do(ctx, func(now time.Time) {
		d.telemetry.refresh(now)
		err = event(now)
		d.flush(now)
	})
	if failed != nil {
		return failed
	}
	return asStatus(err)
}

// call is do for an event that the ledger answers later.
func (d *jobsDriver) call(ctx context.Context, event func(now time.Time, call *ledger.Call)) (ledger.Reply, error) {
	replies := make(chan ledger.Reply, 1)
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

// view returns measured load with what is promised on top of it. Any goroutine may call it.
func (d *jobsDriver) view() *site.State {
	var forecast *ledger.Forecast
	err := d.do(context.Background(), func(time.Time) error { forecast = d.ledger.Forecast(); return nil })
	if err != nil {
		return d.telemetry.measured()
	}
	return forecast.State()
}

// all lists every running and finished job, or none once the term has ended. Any goroutine may call it.
func (d *jobsDriver) all() (list []ledger.Status) {
	_ = d.Loop.Do(context.Background(), func(time.Time) { list = d.ledger.Jobs(ledger.Caller{Scheduler: true}, "", true, math.MaxInt) })
	return list
}
