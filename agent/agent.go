// Package agent runs on a node: it reports what the node measures to the controller,
// and, where the site allows it, keeps the node's LNet routes and its OSTs' flags as the controller says.
package agent

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/agent/internal/apply"
	"ostler.example/ostler/agent/internal/collect"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Run runs an agent until ctx ends, and then returns nil. It fails only at the start, for a bad Config:
// from then on it outlasts any fault of the node or the controller. Many agents can run in one process.
func Run(ctx context.Context, config Config) error {
	config, err := config.complete()
	if err != nil {
		return err
	}
	if err := config.Client.Prepare(); err != nil {
		return err
	}
	// Agents that share a process would otherwise all wait on one channel, and queue for its lock.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	a := &agent{
		config:     config,
		sampler:    config.newSampler(),
		applier:    apply.New(apply.Config{Runner: config.Runner, Root: config.Root, Enabled: config.Apply, StateDir: config.StateDir, Log: config.Log}),
		directives: make(chan directive),
		spread:     0.1 + 0.5*rand.Float64(),
		pending:    &pb.Report{},
	}
	a.sampler.SetOwner(a.applier.Owner)
	a.known.Store(&knowledge{role: config.Role})
	var running sync.WaitGroup
	defer running.Wait()
	if config.HTTP != "" {
		serve, err := a.listen(ctx)
		if err != nil {
			return err
		}
		running.Go(serve)
	}
	// The first sample finds the NIDs to register with, and gives the counters their start.
	a.sampleAll(ctx)
	running.Go(func() { a.applier.Run(ctx) })
	running.Go(func() { a.stayConnected(ctx) })
	if config.Ready != nil {
		config.Ready()
	}
	a.work(ctx)
	return nil
}

// agent belongs to the goroutine of work, but for the fields above the gap.
type agent struct {
	config     Config
	applier    *apply.Applier
	directives chan directive
	known      atomic.Pointer[knowledge]
	metrics    *metrics // nil unless they are served
	// redialOver is what the last welcome asked for. It belongs to the goroutine of stayConnected.
	redialOver time.Duration

	sampler *collect.Sampler
	// spread is the part of an interval after which this node sends its sample.
	spread float64
	round  time.Time // the interval of the last whole sample
	// stream is nil unless a controller has welcomed the agent.
	stream pb.AgentService_ConnectClient
	// rested says that a tick was passed over, so that the next sample can only give the counters their start.
	rested  bool
	pending *pb.Report
	// served is the last word of the node's own OSTs or MDTs, to tell a new leader at once.
	served   []*pb.OstReport
	statuses []*pb.CollectorStatus
}

// knowledge is what the agent has learnt of its node. It is replaced whole.
type knowledge struct {
	role      string
	inventory *pb.NodeInventory
}

// pace is the time between the node's ticks.
func (a *agent) pace() time.Duration {
	if a.known.Load().role == "router" {
		return a.config.RouterInterval
	}
	return a.config.Interval
}

// untilTick is the time to the next multiple of the pace on the wall clock. All nodes then wake together,
// so a parallel job is disturbed once an interval, and not once for each of its nodes.
func untilTick(now time.Time, pace time.Duration) time.Duration {
	// A tick that is very near is passed over: a rate needs some time to be measured in.
	return now.Add(pace / 4).Truncate(pace).Add(pace).Sub(now)
}

func (a *agent) work(ctx context.Context) {
	tick := time.NewTimer(untilTick(time.Now(), a.pace()))
	defer tick.Stop()
	send := time.NewTimer(0)
	defer send.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			a.tick(ctx, send)
			tick.Reset(untilTick(time.Now(), a.pace()))
		case <-send.C:
			a.flush()
		case result := <-a.sampler.Late():
			late := &pb.Report{}
			a.sampler.Add(result, late)
			a.send(a.learn(late))
		case <-a.applier.Updates():
			a.sendRoutes()
		case directive := <-a.directives:
			pace := a.pace()
			a.obey(ctx, directive)
			if a.pace() != pace {
				tick.Reset(untilTick(time.Now(), a.pace()))
			}
		}
	}
}

func (a *agent) tick(ctx context.Context, send *time.Timer) {
	role := a.known.Load().role
	round := time.Now().Add(a.pace() / 8).Truncate(a.config.Interval)
	if role == "router" && round.Equal(a.round) {
		a.sendRouter(ctx)
		return
	}
	a.round = round
	// Nobody would take a compute node's sample while it has no stream, so its jobs are not disturbed for one.
	if a.stream == nil && role == "compute" && a.metrics == nil {
		a.rested = true
		return
	}
	if proto.Size(a.pending) > 0 {
		a.flush() // the last sample's turn never came
	}
	a.sampleAll(ctx)
	if a.rested {
		a.rested, a.pending.Links, a.pending.Port = false, nil, nil
	}
	if a.pending.Router != nil {
		a.send(&pb.Report{Router: a.pending.Router})
		a.pending.Router = nil
	}
	// Servers go first, so that the controller knows whose traffic it is when the links show it.
	wait := time.Duration(a.spread * float64(a.config.Interval))
	if role == "server" {
		wait /= 10
	}
	send.Reset(wait)
}

func (a *agent) sampleAll(ctx context.Context) {
	report := &pb.Report{}
	a.sampler.Sample(ctx, report)
	a.served = nil
	a.pending = a.learn(report)
}

func (a *agent) sendRouter(ctx context.Context) {
	report := &pb.Report{}
	a.sampler.SampleRouter(ctx, report)
	a.send(a.learn(report))
}

func (a *agent) sendRoutes() {
	if a.stream == nil {
		return // they keep until the next welcome
	}
	if report := a.applier.Take(); report != nil {
		a.send(report)
	}
}

// flush sends the pending report even if it is empty, since it then still shows that the node lives.
func (a *agent) flush() {
	a.send(a.pending)
	a.pending = &pb.Report{}
}

// send drops a report that nobody is there to take: the next one will be newer.
func (a *agent) send(report *pb.Report) {
	if a.stream == nil {
		return
	}
	if report.Router != nil {
		report.Router.IntervalSeconds = a.config.RouterInterval.Seconds()
	}
	// These two are sent only when they change, so a report that has waited must not bring old ones back.
	if report.Collectors != nil {
		report.Collectors = a.statuses
	}
	if report.Inventory != nil {
		report.Inventory = a.known.Load().inventory
	}
	// A stream that fails here also fails its receiver, which makes a new one.
	if a.stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Report{Report: report}}) != nil {
		a.stream = nil
	}
}

func (a *agent) obey(ctx context.Context, d directive) {
	if d.stream == nil {
		a.stream, a.pending.Links, a.pending.Port = nil, nil, nil
		return
	}
	if d.welcome != nil {
		a.stream = d.stream
		a.known.Store(&knowledge{d.welcome.GetRole(), a.known.Load().inventory})
		a.sampler.SetRole(d.welcome.GetRole())
		a.sampler.SetSurvey(nil)
		a.sampler.SetTiming(false)
		a.send(&pb.Report{Osts: a.served, Collectors: a.statuses, Inventory: a.known.Load().inventory})
		if d.welcome.GetRole() == "router" {
			a.sendRouter(ctx)
		}
		a.sendRoutes()
	}
	if d.duties != nil {
		a.sampler.SetSurvey(d.duties.GetSurveyFilesystems())
		a.sampler.SetTiming(d.duties.GetTimeOsts())
		report := &pb.Report{}
		a.sampler.SampleSurvey(ctx, report)
		a.send(a.learn(report))
	}
}
