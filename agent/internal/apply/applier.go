// Package apply makes a node match the resources that the controller sends, reports what the node really
// has, and runs the pings that the controller asks for.
//
// Resources pass through the inbox, which checks their versions. From them Run computes the node's desired state:
// the routes and rules that it should have (desired.go). A pass then brings LNet in line with that, and acknowledges
// it (pass.go). On a server, the marker does the same for its OSTs' flags (marks.go).
//
// A pass runs one lnetctl command for each change and reads the table back after each. It deletes a route
// only while another gateway to that net is up and has just answered a ping, so the table works at
// every moment, wherever the agent is killed.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// resumeWithin is how old a desired state may be for a restarted agent to finish applying it without a controller.
const resumeWithin = 10 * time.Minute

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
	inbox  inbox
	outbox outbox
	pinger pinger
	marker *marker
	// next holds a desired state until takeDesired takes it. Only a test makes one wait here: otherwise takeDesired
	// stores it and takes it in the same call.
	next atomic.Pointer[desiredState]

	// The rest belongs to Run.
	state             *state
	marks             *held // as last given to the marker
	accepted, applied desiredState
	// plan is the accepted state in the form that a pass uses. It is nil until there is one.
	plan *plan
	// refusal says why the latest desired state was not accepted, or is empty.
	refusal           string
	last              *pass
	memory            memory
	watched           digest // of routesFile, as it was before the table was last read
	pause             time.Duration
	problem, deferred string // as last logged
}

// New returns an Applier that does nothing until Run is called.
func New(config Config) *Applier {
	a := &Applier{
		config: config,
		tool:   lnetctl.Tool{Runner: config.Runner},
		log:    cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		outbox: outbox{updates: make(chan struct{}, 1)},
		memory: memory{toAddBack: map[routeKey]lnetctl.Route{}, primary: map[string]lnetctl.NID{}},
	}
	a.inbox = inbox{outbox: &a.outbox, arrived: make(chan struct{}, 1)}
	a.pinger = pinger{tool: a.tool, outbox: &a.outbox, ordered: make(chan struct{}, 1)}
	config.Log = a.log
	a.marker = newMarker(config, &a.outbox)
	return a
}

// Receive takes the resources and pings of a directive, which the caller must not change afterwards.
// Each ping is run once, and any that is no longer listed is forgotten. A welcome starts all afresh.
func (a *Applier) Receive(directive *pb.ConnectResponse) {
	if directive.GetWelcome() != nil {
		a.pinger.order(nil)
	}
	if directive.GetPings() != nil {
		a.pinger.order(directive.GetPings().GetPings())
	}
	a.inbox.receive(directive)
}

// Updates receives a value when Take may have something new.
func (a *Applier) Updates() <-chan struct{} { return a.outbox.updates }

// Take returns what is new since it was last called, or nil: acknowledgements, the table, and finished pings.
func (a *Applier) Take() *pb.Report { return a.outbox.take() }

// Run works until ctx ends. Call it once.
func (a *Applier) Run(ctx context.Context) {
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() { a.pinger.run(ctx) })
	others.Go(func() { a.marker.run(ctx) })

	a.restore()
	watch, retry := time.NewTimer(a.untilWatch()), time.NewTimer(0)
	defer watch.Stop()
	defer retry.Stop()
	var due time.Time // of the next pass
	for ctx.Err() == nil {
		arrived, changed := a.takeDesired()
		if changed || !time.Now().Before(due) {
			due = a.reconcile(ctx)
		} else if arrived {
			// Most changes of routers' health leave this node's routes as they are, and need no run of lnetctl.
			a.report()
		}
		// Resources from another installation are held back until an administrator deletes the file that ties this node
		// to the old one. Nothing announces that, so the timer is set anew, to the short interval that untilWatch then
		// gives, and each waking reads the file again.
		if a.inbox.hasForeign() {
			watch.Reset(a.untilWatch())
		}
		retry.Reset(time.Until(due))
		select {
		case <-ctx.Done():
		case <-a.inbox.arrived:
		case <-retry.C:
		case <-watch.C:
			watch.Reset(a.untilWatch())
			if a.digestRoutesFile() != a.watched { // Somebody else has changed the table.
				due = time.Time{}
			}
		}
	}
	a.endTrialOnExit(ctx)
	a.addBackOnExit(ctx)
}

// restore takes up what an earlier process left.
func (a *Applier) restore() {
	dir := a.config.StateDir
	if !a.config.Enabled {
		dir = ""
	}
	a.state = loadState(dir, a.log)
	if len(a.state.rules.Own) > 0 {
		a.memory.reapplyAt = time.Now() // That process may have ended between a route and its rules.
	}
	saved := a.state.loadDesired()
	a.inbox.state, a.inbox.newest = a.state, saved.routes.GetVersion()
	if saved.routes.GetApply() && time.Since(saved.received) < resumeWithin && a.state.allows(saved.routes.GetVersion().GetInstallation()) {
		a.accept(saved)
	}
}

// takeDesired admits the resources that have come. It reports whether they gave a desired state, even one that was
// refused, and whether that differs from the accepted one and so needs a pass.
func (a *Applier) takeDesired() (arrived, changed bool) {
	if a.inbox.admit() {
		a.forwardMarks()
		if from := a.inbox.current(resource.RouteKinds); from != nil && !slices.Equal(from, a.accepted.from) {
			d, err := computeDesired(from)
			if err != nil {
				a.refusal = fmt.Sprintf("refused the resources: %v", err)
				return true, false
			}
			a.next.Store(&d)
		}
	}
	d := a.next.Swap(nil)
	if d == nil || d.routes == nil {
		return false, false
	}
	if a.sameAsAccepted(d.routes) {
		a.refusal, a.accepted = "", *d
		return true, false
	}
	return true, a.accept(*d)
}

// sameAsAccepted reports whether a desired state changes nothing. One that moves a deadline or begins a term counts as
// a change, since it must be stored.
func (a *Applier) sameAsAccepted(routes *pb.RouteShare) bool {
	old := a.accepted.routes
	if old == nil || !a.plan.trialEnds.IsZero() || slices.ContainsFunc(routes.Rules, func(r *pb.SelectionRule) bool { return r.LifetimeSeconds > 0 }) {
		return false
	}
	version := proto.CloneOf(routes.Version)
	version.Sequence = old.GetVersion().GetSequence()
	return proto.Equal(old, &pb.RouteShare{Version: version, Apply: routes.Apply, Nets: routes.Nets, Rules: routes.Rules})
}

// superseded reports whether a newer desired state may have come, which could be more urgent than the work under way.
func (a *Applier) superseded() bool { return a.next.Load() != nil || a.inbox.waiting() }

// accept checks a desired state and makes it the plan. It reports false, and keeps the old plan, if the check fails.
func (a *Applier) accept(d desiredState) bool {
	plan, err := newPlan(d)
	if err != nil {
		a.refusal = fmt.Sprintf("refused version %s: %v", versionText(d.routes.GetVersion()), err)
		return false
	}
	// If a freeze comes while a router is on trial, the next pass must still take the node off that router.
	if plan.apply {
		a.memory.trial = nil
	} else if old := a.plan; old != nil && old.apply && a.config.Enabled && !old.trialEnds.IsZero() {
		a.memory.trial, old.trialEnds = old, time.Now()
	}
	a.refusal, a.accepted, a.plan, a.pause = "", d, plan, 0
	a.renewRules()
	if plan.apply && a.config.Enabled {
		a.state.follow(d.routes.GetVersion().GetInstallation())
		a.state.saveDesired(d)
	} else {
		a.finish()
	}
	return true
}

// finish leaves only the desired state's version on disk, so that a restarted agent has nothing to resume.
func (a *Applier) finish() {
	if !a.plan.finished {
		a.plan.finished = true
		a.state.saveDesired(desiredState{routes: &pb.RouteShare{Version: a.accepted.routes.GetVersion()}})
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
