package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// errSuperseded ends a pass between two changes, because a newer share may be more urgent.
var errSuperseded = errors.New("a newer share has come")

// memory is what one pass leaves to the next.
type memory struct {
	seen routeAges
	// owed holds the routes that were deleted only to be added again.
	owed map[routeKey]lnetctl.Route
	// trial is a plan that was frozen while it had a dead router on trial.
	trial *plan
	// primary is how LNet names each router that a share's rule has named.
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
	// final marks the last pass of an agent that is stopping, which gives way to no newer share.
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

func (a *Applier) newPass(ctx context.Context) *pass {
	return &pass{Applier: a, ctx: ctx, began: time.Now(), probes: map[string]probe{}, cannotAdd: map[string]bool{}}
}

func (p *pass) applying() bool { return p.config.Enabled && p.plan != nil && p.plan.apply }

// complete reports whether the pass has read its whole plan back.
func (p *pass) complete() bool { return p.applying() && len(p.problems) == 0 && p.resume.IsZero() }

func (p *pass) run() error {
	// The controller hears of a share when it is applied, or after a second if that takes longer.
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
	steps := []func() error{p.endTrial, p.repay, p.syncRules}
	if p.applying() {
		p.unmet = p.unmetNets()
		steps = []func() error{
			p.eachNet(p.evictDead),
			p.eachNet(p.addLive),
			p.eachNet(p.addDead),
			p.eachNet(p.reorderLive),
			p.syncRules,
			p.eachNet(p.addDead),
			p.repay,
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

// unmetNets spares a failover the hundreds of nets that it leaves as they are.
func (p *pass) unmetNets() (unmet []*netPlan) {
	p.judged = p.table
	owing := map[string]bool{}
	for key := range p.memory.owed {
		owing[key.net] = true
	}
	for _, net := range p.plan.nets {
		if owing[net.name] || !net.plainlyMet(p.table) {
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

// checkpoint stands before each piece of work that can as well be left to the next pass.
func (p *pass) checkpoint() error {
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

func (p *pass) readRoutes() (err error) {
	p.watched = p.digestRoutesFile()
	p.table, err = p.tool.Table(p.ctx)
	if err != nil {
		return fmt.Errorf("cannot read the routes: %w", err)
	}
	p.memory.seen.update(p.table)
	maps.DeleteFunc(p.memory.owed, func(key routeKey, _ lnetctl.Route) bool { return p.table.Has(key.net, key.gateway) })
	return nil
}

// routesTo returns the table's routes to a net, the best first.
func (p *pass) routesTo(net *netPlan) []lnetctl.Route {
	routes := slices.Clone(p.table.To(net.name).Routes)
	slices.SortStableFunc(routes, func(a, b lnetctl.Route) int { return int(a.Priority) - int(b.Priority) })
	return routes
}

// addRoute reports whether the table has the route afterwards. It goes by the table and not by the
// tool's exit status, which may be 0 when nothing was done and otherwise when the route is there.
func (p *pass) addRoute(route lnetctl.Route, isIt func(lnetctl.Route) bool) (bool, error) {
	failure := p.tool.AddRoute(p.ctx, route)
	if err := p.readRoutes(); err != nil {
		return false, err
	}
	if !slices.ContainsFunc(p.table.To(route.Net).Routes, func(r lnetctl.Route) bool { return r.Priority == route.Priority && isIt(r) }) {
		p.cannotAdd[route.Net] = true
		p.fail("cannot add the route to %s through %s: %v", route.Net, route.Gateway, orUnchanged(failure))
		return false, nil
	}
	delete(p.memory.owed, keyOf(route))
	p.log.Info("added a route", "net", route.Net, "gateway", route.Gateway, "priority", route.Priority)
	return true, nil
}

// deleteRoute reports whether the route is gone. Its caller has made sure of another.
func (p *pass) deleteRoute(route lnetctl.Route) (bool, error) {
	failure := p.tool.DeleteRoute(p.ctx, route.Net, route.Gateway)
	if err := p.readRoutes(); err != nil {
		return false, err
	}
	if p.table.Has(route.Net, route.Gateway) {
		p.fail("cannot delete the route to %s through %s: %v", route.Net, route.Gateway, orUnchanged(failure))
		return false, nil
	}
	p.log.Info("deleted a route", "net", route.Net, "gateway", route.Gateway, "priority", route.Priority)
	return true, nil
}

func orUnchanged(err error) error {
	if err == nil {
		return errors.New("lnetctl reported success, but did not do it")
	}
	return err
}
