package leader

import (
	"context"
	"math"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/history"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxUncounted bounds the snapshots' counts that wait for a history which is still being loaded.
const maxUncounted = 240

// historyDriver feeds snapshots to the history, and stores what that wants kept.
//
// A sample of a large site takes tens of milliseconds, and so does a question. So the history, unlike the other
// machines, is not the loop's: a worker adds to it and callers read it, under a lock for which the loop never waits.
type historyDriver struct {
	pb.UnimplementedHistoryServiceServer
	env
	telemetry *telemetryDriver
	routes    *routesDriver
	jobs      *jobsDriver

	lock    sync.RWMutex
	history *history.History
	// loaded is closed once the history has what earlier leaders stored. That may be many megabytes,
	// for which launches must not wait.
	loaded chan struct{}

	// These belong to the loop.
	counts []history.Counts
	adding bool
}

func openHistory(e env, reports *telemetryDriver, routes *routesDriver, jobs *jobsDriver) *historyDriver {
	d := &historyDriver{env: e, telemetry: reports, routes: routes, jobs: jobs, history: history.New(e.Site), loaded: make(chan struct{})}
	reports.observers = append(reports.observers, d.count)
	e.Loop.Every(history.Step, d.tick)
	return d
}

func (d *historyDriver) count(s *telemetry.Snapshot) {
	if len(s.Moved)+len(s.Operations) > 0 && len(d.counts) < maxUncounted {
		d.counts = append(d.counts, history.Counts{Moved: s.Moved, Operations: s.Operations})
	}
}

func (d *historyDriver) tick(time.Time) {
	if d.adding {
		return
	}
	d.adding = true
	sample := d.sample()
	d.Loop.Work(Small, func(ctx context.Context) func(time.Time) {
		var changes []store.Change
		_ = d.Loop.Safely(func() {
			if d.load(ctx) {
				changes = d.add(sample, false)
			}
		})
		return func(time.Time) {
			d.adding = false
			d.write(changes)
		}
	})
}

func (d *historyDriver) sample() *history.Sample {
	s := &history.Sample{Snapshot: d.telemetry.snapshot(), Counts: d.counts, Frozen: d.routes.machine.Frozen()}
	d.counts = nil
	for _, router := range d.routes.summary().Routers.GetRouters() {
		s.RouterReasons = append(s.RouterReasons, router.GetReason())
	}
	for _, job := range d.jobs.ledger.Jobs(ledger.Caller{Scheduler: true}, "", false, math.MaxInt) {
		s.Bookings = append(s.Bookings, history.Booking{ID: job.ID, StatsID: job.Request.StatsID, Owner: job.Owner, Nodes: job.Request.Spec.Nodes})
	}
	return s
}

func (d *historyDriver) isLoaded() bool {
	select {
	case <-d.loaded:
		return true
	default:
		return false
	}
}

// load reads the stored history unless that has been done, and reports whether it now has.
func (d *historyDriver) load(ctx context.Context) bool {
	if d.isLoaded() {
		return true
	}
	stored, err := d.Store.List(ctx, history.Prefix)
	if err != nil {
		if ctx.Err() == nil {
			d.Log.Warn("cannot load the history; the leader keeps trying", "error", err)
		}
		return false
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if err := d.history.Restore(stored); err != nil {
		d.Log.Warn("a part of the history is damaged, and is dropped", "error", err)
	}
	close(d.loaded)
	return true
}

// add gives the history a sample, and returns what is to be stored.
func (d *historyDriver) add(sample *history.Sample, saveAll bool) []store.Change {
	writes := func() []history.Write {
		d.lock.Lock()
		defer d.lock.Unlock()
		d.history.Add(sample)
		return d.history.Save(saveAll)
	}()
	return convertAll(writes, func(w history.Write) store.Change { return store.Change{Key: w.Key, Value: w.Value()} })
}

// write stores each change by itself, so that while etcd is away a newer value takes the place of one that waits.
func (d *historyDriver) write(changes []store.Change) {
	for _, change := range changes {
		d.Loop.Write(nil, change)
	}
}

// flush takes a last sample, and has all that the store lacks written. It must not be called on the loop.
func (d *historyDriver) flush(ctx context.Context) {
	var sample *history.Sample
	for sample == nil && d.isLoaded() {
		err := d.Loop.Do(ctx, func(now time.Time) {
			if !d.adding {
				d.telemetry.publish(now)
				d.adding, sample = true, d.sample()
			}
		})
		if err != nil {
			return
		}
		time.Sleep(tick / 10)
	}
	if sample != nil {
		changes := d.add(sample, true)
		d.Loop.Post(func(time.Time) {
			d.adding = false
			d.write(changes)
		})
	}
}

// read lets any goroutine but the loop's look at the history.
func (d *historyDriver) read(look func(*history.History)) {
	d.lock.RLock()
	defer d.lock.RUnlock()
	look(d.history)
}
