// Package apply makes a node's LNet routes and selection rules match its share of the route plan,
// reports what they really are, and runs the pings that the controller asks for.
//
// It runs one lnetctl command for each change and reads the table back after each. It deletes a route
// only while another gateway to that net is up and has just answered a ping, so the table works at
// every moment, wherever the agent is killed.
package apply

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// lnetctl is also run now and then, since no file shows the rules and debugfs may not be mounted.
	rereadRarely = 10 * time.Minute
	rereadOften  = time.Minute
	// Work that failed is tried again after a pause that doubles.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	maxWaitingShares      = 8
)

// Config says how an Applier reaches its node.
type Config struct {
	Runner lustre.Runner
	// Root is the node's "/". If it is nil or has no debugfs, a change by others is noticed only after minutes.
	Root fs.FS
	// Enabled allows changes. Without it the Applier only reads, and writes nothing to StateDir.
	Enabled bool
	// StateDir keeps what must outlast the process. If it is empty, that is kept in memory.
	StateDir string
	Log      *slog.Logger
}

// Applier looks after one node's LNet. Its methods are safe for concurrent use, and only Run blocks.
type Applier struct {
	config Config
	tool   lnetctl.Tool
	log    *slog.Logger
	outbox outbox
	pinger pinger

	mu      sync.Mutex
	offers  []offer
	offered chan struct{}

	// The rest belongs to Run.
	state    *state
	accepted *pb.Version
	applied  *pb.Version
	plan     *plan      // nil until there is a share
	held     []*netPlan // those of the last share that had any to apply
	refusal  refusal
	memory   memory
	watched  digest // of routesFile, as it was before the table was last read
	pause    time.Duration
	problem  string // as last logged
}

type offer struct {
	share    *pb.RouteShare
	received time.Time
}

// New returns an Applier that does nothing until Run is called.
func New(config Config) *Applier {
	a := &Applier{
		config:  config,
		tool:    lnetctl.Tool{Runner: config.Runner},
		log:     cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		outbox:  outbox{updates: make(chan struct{}, 1)},
		offered: make(chan struct{}, 1),
		memory:  memory{owed: map[routeKey]lnetctl.Route{}, primary: map[string]lnetctl.NID{}},
	}
	a.pinger = pinger{tool: a.tool, outbox: &a.outbox, ordered: make(chan struct{}, 1)}
	return a
}

// Offer hands over a share, which the caller must not change afterwards.
func (a *Applier) Offer(share *pb.RouteShare) {
	if share == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.offers = append(a.offers[max(0, len(a.offers)+1-maxWaitingShares):], offer{share, time.Now()})
	signal(a.offered)
}

// Ping runs those of the orders that it has not run before, and forgets any that are no longer listed.
func (a *Applier) Ping(orders *pb.PingOrders) {
	if orders != nil {
		a.pinger.order(orders.GetPings())
	}
}

// Updates receives a value when Take may have something new.
func (a *Applier) Updates() <-chan struct{} { return a.outbox.updates }

// Take returns what is new since it was last called, or nil: the status, finished pings, and nets that a share lacked.
func (a *Applier) Take() *pb.Report { return a.outbox.take() }

// SendTable makes Take return the status again, with the table's routes however many they are.
func (a *Applier) SendTable() { a.outbox.spellOut() }

// Resend is for a controller that remembers nothing: Take returns the status again, and ping ids start afresh.
func (a *Applier) Resend() {
	a.pinger.reset()
	a.outbox.resend()
}

// Run works until ctx ends. Call it once.
func (a *Applier) Run(ctx context.Context) {
	var pings sync.WaitGroup
	defer pings.Wait()
	pings.Go(func() { a.pinger.run(ctx) })

	a.restore()
	watch := time.NewTimer(a.untilWatch())
	defer watch.Stop()
	for ctx.Err() == nil {
		a.admitOffers()
		due := time.NewTimer(time.Until(a.reconcile(ctx)))
		if a.refusal.foreign != nil {
			watch.Reset(a.untilWatch())
		}
		for waiting := true; waiting; {
			waiting = false
			select {
			case <-ctx.Done():
			case <-a.offered:
			case <-due.C:
			case <-watch.C:
				watch.Reset(a.untilWatch())
				waiting = !a.readmit() && a.digestRoutesFile() == a.watched
			}
		}
		due.Stop()
	}
	a.repayOnExit(ctx)
}

// reconcile makes one pass over the table, reports on it, and returns when the next is due.
func (a *Applier) reconcile(ctx context.Context) time.Time {
	p := a.newPass(ctx)
	err := p.run()
	now := time.Now()
	if ctx.Err() != nil || err == errSuperseded { //nolint:errorlint // it is never wrapped
		return now
	}
	if err != nil {
		p.fail("%v", err)
	}
	if p.applying() && len(p.problems) == 0 && p.resume.IsZero() {
		a.applied = a.accepted
		if a.plan.trialEnds.IsZero() || expired(a.plan.trialEnds, p.began) {
			a.finish()
		}
	}
	status := p.status()
	a.outbox.setStatus(status, p.table)
	if status.Problem != a.problem && status.Problem != "" && (a.plan != nil || a.refusal.reason != "") {
		a.log.Warn("routes are not as the controller asks", "problem", status.Problem)
	}
	a.problem = status.Problem

	interval := rereadRarely
	if len(a.state.rules.Own) > 0 || a.memory.rulesRead.IsZero() && p.table != nil || a.watched == unreadable && p.applying() {
		interval = rereadOften
	}
	// Nodes that boot together must not all start a process together for ever after.
	interval += rand.N(interval / 4)
	if len(p.problems) == 0 {
		a.pause = 0
	} else if a.pause = max(firstRetry, 2*a.pause); p.applying() || len(a.state.rules.Own) > 0 {
		a.pause = min(a.pause, lastRetry)
		interval = a.pause
	} else {
		a.pause = min(a.pause, interval)
		interval = a.pause
	}
	return earliest(now.Add(interval), p.resume, a.nextExpiry(p.began))
}

// earliest ignores zero times.
func earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
