package apply

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// lnetctl is also run now and then, since no file shows the rules and debugfs may not be mounted.
	rereadRarely = 10 * time.Minute
	rereadOften  = time.Minute
	// Work that failed is tried again after a pause that doubles.
	firstRetry, lastRetry = time.Second, 30 * time.Second
)

// errSuperseded ends a pass between two changes, because a newer desired state may be more urgent.
var errSuperseded = errors.New("a newer desired state has come")

// memory is what one pass leaves to the next.
type memory struct {
	seen routeAges
	// toAddBack holds the routes that were deleted only to be added again at another priority.
	toAddBack map[routeKey]lnetctl.Route
	// trial is a plan that was frozen while it had a dead router on trial.
	trial *plan
	// primary is how LNet names each router that a desired state's rule has named.
	primary map[string]lnetctl.NID

	rules     []lnetctl.Rule
	rulesRead time.Time
	udsp      bool
	// reapplyAt is when LNet must be made to apply its rules again; zero if it need not.
	reapplyAt time.Time
}

type routeKey struct{ net, gateway string }

func keyOf(route lnetctl.Route) routeKey { return routeKey{route.Net, route.Gateway} }

// pass is one attempt to bring the node in line with its plan.
//
// Its methods return an error only where it must not go on. A change that cannot be made is noted with fail.
type pass struct {
	*Applier
	ctx   context.Context
	began time.Time
	// final marks the last pass of an agent that is stopping, which gives way to no newer desired state.
	final bool

	rulesBegan time.Time

	table *lnetctl.Table // nil if it could not be read
	// unmet holds the plan's nets that may need work, going by the table as it was when they were judged.
	unmet  []*netPlan
	judged *lnetctl.Table
	probes map[string]probe
	// cannotAdd holds the nets to which adding has failed; a route deleted there might not come back.
	cannotAdd map[string]bool

	problems []string
	deferred []string
	resume   time.Time // when work that merely waits can go on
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
	if p.complete() && (a.plan.trialEnds.IsZero() || expired(a.plan.trialEnds, p.began)) {
		a.finish()
	}
	a.last = p
	a.report()

	interval := rereadRarely
	hasRules := len(a.state.rules.Own) > 0 || p.applying() && len(a.plan.rules) > 0
	if hasRules || a.memory.rulesRead.IsZero() && p.table != nil || a.watched == unreadable && p.applying() {
		interval = rereadOften
	}
	// Nodes that boot together must not all start a process together for ever after.
	interval += rand.N(interval / 4)
	if len(p.problems) == 0 {
		a.pause = 0
	} else {
		if p.applying() || len(a.state.rules.Own) > 0 {
			interval = lastRetry
		}
		a.pause = min(max(firstRetry, 2*a.pause), interval)
		interval = a.pause
	}
	return earliest(now.Add(interval), p.resume, a.nextExpiry(p.began))
}

func (a *Applier) newPass(ctx context.Context) *pass {
	return &pass{Applier: a, ctx: ctx, began: time.Now(), probes: map[string]probe{}, cannotAdd: map[string]bool{}}
}

func (p *pass) applying() bool { return p.config.Enabled && p.plan != nil && p.plan.apply }

// complete reports whether the pass has read its whole plan back.
func (p *pass) complete() bool { return p.applying() && len(p.problems) == 0 && p.resume.IsZero() }

// run reads the table, and takes each step in turn. The steps are in routes.go and rules.go.
func (p *pass) run() error {
	// The controller hears of a desired state when it is applied, or after a second if that takes longer.
	accepted, told := p.accepted.from, make(chan struct{})
	slow := time.AfterFunc(time.Second, func() {
		p.outbox.setAccepted(accepted)
		close(told)
	})
	defer func() {
		if !slow.Stop() {
			<-told
		}
	}()
	if err := p.readRoutes(); err != nil {
		return err
	}
	// The order is that of urgency, and then of safety: nothing that works is deleted until all is added.
	// Rules follow the routes that they name, and a dead router that a rule preferred follows the rules.
	steps := []func() error{p.endTrial, p.addBack, p.syncRules}
	if p.applying() {
		p.unmet = p.unmetNets()
		steps = []func() error{
			p.eachNet(p.evictDead),
			p.eachNet(p.addLive),
			p.eachNet(p.addDead),
			p.eachNet(p.reorderLive),
			p.syncRules,
			p.eachNet(p.addDead),
			p.addBack,
			p.eachNet(p.reorderDead),
			p.eachNet(p.remove),
			p.reapplyRules,
			p.noticeDrift,
		}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// report acknowledges the accepted desired state, by what the last pass found.
func (a *Applier) report() {
	p := a.last
	if p.complete() {
		a.applied = a.accepted
	}
	problems := p.problems
	switch {
	case a.refusal != "":
		problems = append([]string{a.refusal}, problems...)
	case a.plan != nil && a.plan.apply && !a.config.Enabled:
		problems = append(slices.Clip(problems), "this agent's own settings let it only observe")
	}
	problem, deferred := summary(problems), summary(p.deferred)
	var table *pb.RouteTable
	if a.accepted.from != nil {
		table = p.describe(a.accepted.set)
	}
	a.outbox.setRoutes(a.accepted.from, a.applied.from, problem, table)
	if problem != a.problem && problem != "" && (a.plan != nil || a.refusal != "") {
		a.log.Warn("routes are not as the controller asks", "problem", problem)
	}
	if deferred != a.deferred && deferred != "" {
		a.log.Info("traffic goes as the controller asks, but some priorities wait", "detail", deferred)
	}
	a.problem, a.deferred = problem, deferred
}

// unmetNets returns the nets that may need work, so that a failover skips the hundreds that it leaves as they are.
func (p *pass) unmetNets() (unmet []*netPlan) {
	p.judged = p.table
	incomplete := map[string]bool{}
	for key := range p.memory.toAddBack {
		incomplete[key.net] = true
	}
	for _, net := range p.plan.nets {
		if incomplete[net.name] || !net.plainlyMet(p.table) {
			unmet = append(unmet, net)
		}
	}
	return unmet
}

// noticeDrift has another pass follow at once if somebody has meanwhile changed a net that needed no work.
func (p *pass) noticeDrift() error {
	if p.table != p.judged && slices.ContainsFunc(p.unmetNets(), func(net *netPlan) bool { return !slices.Contains(p.unmet, net) }) {
		p.resume = time.Now()
	}
	return nil
}

func (p *pass) eachNet(step func(*netPlan) error) func() error {
	return func() error {
		for _, net := range p.unmet {
			if err := step(net); err != nil {
				return err
			}
		}
		return nil
	}
}

// stopIfSuperseded returns an error if a newer desired state may have come, or the agent is stopping. It is called
// before each piece of work that can be left to the next pass, so that a failover does not wait behind it.
func (p *pass) stopIfSuperseded() error {
	if !p.final && p.superseded() {
		return errSuperseded
	}
	return p.ctx.Err()
}

func (p *pass) fail(format string, args ...any) {
	p.problems = appendNew(p.problems, fmt.Sprintf(format, args...))
}

func (p *pass) putOff(format string, args ...any) {
	p.deferred = appendNew(p.deferred, fmt.Sprintf(format, args...))
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// summary keeps a status small when the same thing is wrong with hundreds of routes.
func summary(items []string) string {
	const shown = 3
	if len(items) > shown {
		items = append(items[:shown:shown], fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.ToValidUTF8(strings.Join(items, "; "), "?")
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
