package leader

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/web"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// routesDriver runs the rollout machine, which keeps routers' health, route plans and steering.
// Unless they say otherwise, its methods are for the loop.
type routesDriver struct {
	loop     *Loop
	log      *slog.Logger
	site     *site.Site
	term     store.Term
	machine  *rollout.Machine
	measured func() *site.State
	metrics  *routeMetrics

	// waiting holds whom to tell the answer to each request.
	waiting map[rollout.Request]func(time.Time, error)

	inForce   atomic.Pointer[rollout.InForce]
	revisions atomic.Uint64
	shown     atomic.Pointer[web.Routes]
	// summaryDue says that the summary should not wait for its usual turn.
	summaryDue bool
	summarized time.Time
}

func openRoutes(ctx context.Context, e env, reports *telemetryDriver) (*routesDriver, error) {
	stored, err := e.Store.List(ctx, rollout.Prefix)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	machine, err := rollout.New(now, rollout.Config{
		Site: e.Site, Limits: e.Routing.limits(), RedialTime: reports.redialTime(), Stored: stored, Nodes: reports.tracker.Nodes(),
		FirstPing: e.Term.Epoch<<56 ^ e.Term.Number<<32,
	})
	if err != nil {
		return nil, err
	}
	d := &routesDriver{
		loop: e.Loop, log: e.Log, site: e.Site, term: e.Term, machine: machine, measured: reports.measured,
		waiting: map[rollout.Request]func(time.Time, error){},
	}
	d.metrics = newRouteMetrics(d)
	d.carryOut(now)
	d.summarize(now)
	e.Loop.Every(tick, d.tick)
	e.Loop.OnStop(func(now time.Time) {
		machine.Flush()
		d.carryOut(now)
	})
	return d, e.Metrics.Register(d.metrics)
}

func (d *routesDriver) tick(now time.Time) {
	d.machine.Tick(now)
	d.carryOut(now)
	if d.summaryDue || now.Sub(d.summarized) >= summarizeEvery {
		d.summarize(now)
	}
}

// report gives the machine each part of a report that concerns routes. The acknowledgements must come before
// the table, which is relative to the resources that they name.
func (d *routesDriver) report(now time.Time, node string, report *pb.Report) {
	m := d.machine
	m.Heard(now, node)
	if inventory := report.GetInventory(); inventory != nil {
		m.Inventory(now, node, inventory.GetNids(), inventory.GetLustreVersion())
	}
	if router := report.GetRouter(); router != nil {
		m.RouterReport(now, node, vitalsOf(router), router.GetIntervalSeconds())
	}
	for _, ack := range report.GetAcks() {
		m.Acknowledge(now, node, ackOf(d.term, ack))
	}
	if table := report.GetTable(); table != nil {
		m.ReportTable(now, node, tableOf(table))
	}
	for _, ping := range report.GetPings() {
		m.Pinged(node, ping.GetId(), pingVerdicts[ping.GetOutcome()])
	}
	d.carryOut(now)
}

// carryOut does what the machine has decided.
func (d *routesDriver) carryOut(now time.Time) {
	ready := d.machine.Ready()
	if len(ready.Broadcast) > 0 {
		d.loop.Broadcast(directiveOf(d.term, now, rollout.Send{Resources: ready.Broadcast}))
	}
	for _, send := range ready.Sends {
		d.loop.Send(send.Node, directiveOf(d.term, now, send))
	}
	if ready.InForce != nil {
		d.inForce.Store(ready.InForce)
		d.revisions.Add(1)
		d.summaryDue = true
	}
	for _, write := range ready.Writes {
		d.write(write)
	}
	for _, task := range ready.Tasks {
		// A drain or a new plan waits for these, so they must not queue behind jobs' reviews.
		d.loop.Work(Large, func(context.Context) func(time.Time) {
			_ = d.loop.Safely(task.Compute) // The machine sees for itself that it has no result.
			return func(now time.Time) {
				task.Finish(now)
				d.carryOut(now)
			}
		})
	}
	for _, took := range ready.Failovers {
		d.metrics.failover.Observe(took.Seconds())
	}
	for _, line := range ready.Log {
		d.log.Info("routes", "what", line)
		d.summaryDue = true
	}
	for _, answer := range ready.Answers {
		done := d.waiting[answer.Request]
		delete(d.waiting, answer.Request)
		done(now, answer.Err)
	}
}

func (d *routesDriver) write(write rollout.Write) {
	changes := make([]store.Change, len(write.Values))
	for i, value := range write.Values {
		changes[i] = store.Change{Key: value.Key, Value: value.Data}
	}
	if write.Request == 0 {
		d.loop.Write(nil, changes...)
		return
	}
	d.loop.Write(func(now time.Time, err error) {
		d.machine.Stored(now, write.Request, err)
		d.summarize(now) // The caller may ask for the status as soon as it has its answer, and must see its change there.
		d.carryOut(now)
	}, changes...)
}

// await has done called with the answer to a request. That may happen before await returns.
func (d *routesDriver) await(now time.Time, request rollout.Request, done func(time.Time, error)) {
	d.waiting[request] = done
	d.carryOut(now)
}

// overlay sets a state's routers and routes to those in force. Any goroutine may call it.
func (d *routesDriver) overlay(state *site.State) { d.inForce.Load().Overlay(state) }

// revision rises whenever overlay would give something new. Any goroutine may call it.
func (d *routesDriver) revision() uint64 { return d.revisions.Load() }

// record adds a line to the record of changes, and calls done once that is stored.
func (d *routesDriver) record(now time.Time, who, what string, done func(time.Time, error)) {
	d.await(now, d.machine.Record(now, who, what), done)
}

// canSteer says why no job can be steered now, or returns nil.
func (d *routesDriver) canSteer() error { return d.machine.CanSteer() }

// steer lends routers to a job, and calls done once the servers have read its rules back or that has failed.
// A refusal calls done before steer returns.
func (d *routesDriver) steer(now time.Time, jobID string, rules []job.Steering, lifetime time.Duration, done func(time.Time, error)) {
	d.await(now, d.machine.Steer(now, jobID, rules, lifetime), done)
}

// unsteer takes back whatever a job was lent. A steer that is still waiting fails at the next tick.
func (d *routesDriver) unsteer(_ time.Time, jobID string) { d.machine.Unsteer(jobID) }

// steered reports whether a job's rules are in force on every server.
func (d *routesDriver) steered(jobID string) bool { return d.machine.Steered(jobID) }
