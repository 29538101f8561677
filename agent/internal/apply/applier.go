// Package apply makes a node match the resources that the controller sends, reports what the node really
// has, and runs the pings that the controller asks for.
//
// Resources pass through the inbox, which checks their versions. From them Run works out the node's share:
// the routes and rules that it should have. A pass then brings LNet in line with that, and acknowledges it
// (pass.go). On a server, the marker does the same for its OSTs' flags (marks.go).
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

// resumeWithin is how old an unfinished share may be for a restarted agent to finish it without a controller.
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
	// next is a share that waits to be taken.
	next atomic.Pointer[offer]

	// The rest belongs to Run.
	state             *state
	marks             *held // as last given to the marker
	accepted, applied offer
	plan              *plan  // of the accepted share; nil until there is one
	refusal           string // why the latest share was not accepted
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
		memory: memory{owed: map[routeKey]lnetctl.Route{}, primary: map[string]lnetctl.NID{}},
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
		offered, changed := a.takeOffer()
		if changed || !time.Now().Before(due) {
			due = a.reconcile(ctx)
		} else if offered {
			// Most changes of routers' health leave this node's share as it is, and start no process here.
			a.report()
		}
		// Another installation's resources wait for an administrator's leave, which only a look at the disk shows.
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
	a.repayOnExit(ctx)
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
	saved := a.state.loadShare()
	a.inbox.state, a.inbox.newest = a.state, saved.share.GetVersion()
	if saved.share.GetApply() && time.Since(saved.received) < resumeWithin && a.state.allows(saved.share.GetVersion().GetInstallation()) {
		a.accept(saved)
	}
}

// takeOffer admits the resources that have arrived. It reports whether they make a share, and whether that needs a pass.
func (a *Applier) takeOffer() (offered, changed bool) {
	if a.inbox.admit() {
		a.offerMarks()
		if from := a.inbox.current(resource.RouteKinds); from != nil && !slices.Equal(from, a.accepted.from) {
			o, err := workOut(from)
			if err != nil {
				a.refusal = fmt.Sprintf("refused the resources: %v", err)
				return true, false
			}
			a.next.Store(&o)
		}
	}
	o := a.next.Swap(nil)
	if o == nil || o.share == nil {
		return false, false
	}
	if a.sameAsAccepted(o.share) {
		a.refusal, a.accepted = "", *o
		return true, false
	}
	return true, a.accept(*o)
}

// offer is a node's share of the route plan, which is what it works out from its resources.
type offer struct {
	share    *pb.RouteShare
	received time.Time
	// from and set are the resources, as held and as decoded. A share that an earlier process left has none.
	from []*held
	set  resource.Set
}

// workOut returns the share that follows from a resource of each of resource.RouteKinds.
// It has none while they are of different sites.
func workOut(from []*held) (o offer, err error) {
	o.from, o.set = from, resource.Set{Routers: &resource.Routers{}, Health: &resource.Health{}, Plan: &resource.Plan{}, Orders: &resource.Orders{}}
	into := map[resource.Kind]any{
		resource.KindRouters: o.set.Routers, resource.KindHealth: o.set.Health, resource.KindPlan: o.set.Plan, resource.KindOrders: o.set.Orders,
	}
	// The share is as new as the newest of its resources.
	var version *pb.Version
	var orders *held
	for _, h := range from {
		err = cmp.Or(err, resource.Decode(h.body.Data, into[h.kind]))
		if newer(h.version, version) {
			version = h.version
		}
		if h.received.After(o.received) {
			o.received = h.received
		}
		if h.kind == resource.KindOrders {
			orders = h
		}
	}
	if err != nil || !o.set.Fits() {
		return o, err
	}
	if err := o.set.Check(); err != nil {
		return o, err
	}
	// Routers that were lent to a job must not come back into force because some other resource has changed.
	if expired(orders.expires, o.received) {
		o.set.Orders.Loans = nil
	}
	o.share = &pb.RouteShare{Version: version, Apply: o.set.Plan.Apply && !o.set.Health.Frozen}
	if !o.share.Apply {
		return o, nil
	}
	// This is where a dead router loses its place: Work ranks it behind every live one.
	nets, rules := o.set.Work()
	for _, net := range nets {
		o.share.Nets = append(o.share.Nets, addressNet(o.set, net))
	}
	o.share.Rules, err = addressRules(o.set, rules, orders.expires.Sub(o.received))
	return o, err
}

// sameAsAccepted reports whether a share changes nothing. One that moves a deadline or begins a term must be stored.
func (a *Applier) sameAsAccepted(share *pb.RouteShare) bool {
	old := a.accepted.share
	if old == nil || !a.plan.trialEnds.IsZero() || slices.ContainsFunc(share.Rules, func(r *pb.SelectionRule) bool { return r.LifetimeSeconds > 0 }) {
		return false
	}
	version := proto.CloneOf(share.Version)
	version.Sequence = old.GetVersion().GetSequence()
	return proto.Equal(old, &pb.RouteShare{Version: version, Apply: share.Apply, Nets: share.Nets, Rules: share.Rules})
}

// superseded reports whether a newer share may have come, which could be more urgent than the work under way.
func (a *Applier) superseded() bool { return a.next.Load() != nil || a.inbox.waiting() }

// accept makes a share the plan, unless it makes no sense.
func (a *Applier) accept(o offer) bool {
	plan, err := newPlan(o)
	if err != nil {
		a.refusal = fmt.Sprintf("refused version %s: %v", versionText(o.share.GetVersion()), err)
		return false
	}
	// If a freeze comes while a router is on trial, the next pass must still take the node off that router.
	if plan.apply {
		a.memory.trial = nil
	} else if old := a.plan; old != nil && old.apply && a.config.Enabled && !old.trialEnds.IsZero() {
		a.memory.trial, old.trialEnds = old, time.Now()
	}
	a.refusal, a.accepted, a.plan, a.pause = "", o, plan, 0
	a.renewRules()
	if plan.apply && a.config.Enabled {
		a.state.follow(o.share.GetVersion().GetInstallation())
		a.state.saveShare(o)
	} else {
		a.finish()
	}
	return true
}

// finish leaves only the share's version on disk: a restarted agent has nothing to resume.
func (a *Applier) finish() {
	if !a.plan.finished {
		a.plan.finished = true
		a.state.saveShare(offer{share: &pb.RouteShare{Version: a.accepted.share.GetVersion()}})
	}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
