package apply

import (
	"errors"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// evictDead deletes the routes by which a dead router might still get traffic; addDead puts them back
// as a last resort. One deletion takes all traffic off the router, however many rules name it.
func (p *pass) evictDead(net *netPlan) error {
	if !net.hasDead {
		return nil
	}
	for _, route := range p.routesTo(net) {
		g := net.gatewayOf(route)
		if g == nil || !g.dead || (route.Priority >= p.priorityOf(net, g) && !p.preferredByOldRule(g)) {
			continue
		}
		verdict := p.checkBackup(net, route, toEvict)
		if verdict != nil {
			if err := p.addLive(net); err != nil {
				return err
			}
			verdict = p.checkBackup(net, route, toEvict)
		}
		if verdict != nil {
			p.fail("the route to %s through the dead %s stays: %v", net.name, route.Gateway, verdict)
		} else if _, err := p.deleteTemporarily(net, g, route); err != nil {
			return err
		}
	}
	return nil
}

// priorityOf is the desired priority of a gateway, unless that would give traffic to a dead one: its trial may be over,
// or the live gateways that should outrank it may be stuck at worse priorities.
func (p *pass) priorityOf(net *netPlan, g *gateway) uint32 {
	priority := g.priority
	if !g.dead {
		return priority
	}
	if expired(p.plan.trialEnds, p.began) {
		priority = max(priority, net.behindLive())
	}
	for _, route := range p.routesTo(net) {
		if other := net.gatewayOf(route); other != nil && route.Up && !other.dead && other.priority < priority {
			return max(priority, min(route.Priority+1, lnetctl.MaxPriority))
		}
	}
	return priority
}

// deleteTemporarily deletes a route that must come back at another priority, since lnetctl cannot change a priority in
// place. The route is noted in toAddBack first, so that it returns even if this pass is cut short.
func (p *pass) deleteTemporarily(net *netPlan, g *gateway, route lnetctl.Route) (bool, error) {
	again := route
	again.Priority = p.priorityOf(net, g)
	if !g.facesNode(route) {
		again.Gateway = g.texts[0]
	}
	p.memory.toAddBack[keyOf(again)] = again
	return p.deleteRoute(route)
}

// missing returns the routes that the table lacks through a gateway.
func (p *pass) missing(net *netPlan, g *gateway) (routes []lnetctl.Route) {
	priority := p.priorityOf(net, g)
	for _, route := range p.memory.toAddBack {
		if route.Net == net.name && g.serves(route) {
			route.Priority = priority
			routes = append(routes, route)
		}
	}
	if routes == nil && !slices.ContainsFunc(g.texts, func(text string) bool { return p.table.Has(net.name, text) }) {
		return []lnetctl.Route{{Net: net.name, Gateway: g.texts[0], Hops: 1, Priority: priority}}
	}
	return routes
}

// add adds a route whose gateway LNet will know by its primary NID after a delay.
func (p *pass) add(net *netPlan, g *gateway, route lnetctl.Route, delay time.Duration) error {
	added, err := p.addRoute(route, g.serves)
	if added && slices.ContainsFunc(p.plan.rules, func(s selection) bool { return s.names(g) }) {
		p.reapplySoon(delay)
	}
	return err
}

// addLive adds the missing routes through routers in service. LNet would send through a new route at once,
// so its gateway must answer first, unless the node has nothing better.
func (p *pass) addLive(net *netPlan) error {
	for _, g := range net.gateways {
		if g.dead {
			continue
		}
		for _, route := range p.missing(net, g) {
			if err := p.stopIfSuperseded(); err != nil {
				return err
			}
			if slices.ContainsFunc(p.routesTo(net), func(r lnetctl.Route) bool { return r.Up }) {
				if err := p.reaches(route); errors.Is(err, lnetctl.ErrUnanswered) {
					p.fail("the route to %s through %s is not added: %v", net.name, route.Gateway, err)
					continue
				}
			}
			if err := p.add(net, g, route, settleTime); err != nil {
				return err
			}
		}
	}
	return nil
}

// addDead keeps dead routers in the table, behind the others: the controller may be wrong, or gone when they return.
func (p *pass) addDead(net *netPlan) error {
	for _, g := range net.gateways {
		if !g.dead {
			continue
		}
		for _, route := range p.missing(net, g) {
			if !p.preferredByOldRule(g) {
				if err := p.add(net, g, route, settleTime); err != nil {
					return err
				}
			} else if !p.rulesBegan.IsZero() {
				p.fail("the route to %s through the dead %s is left out while a rule prefers it", net.name, route.Gateway)
			}
		}
	}
	return nil
}

// addBack adds the temporarily deleted routes that addLive and addDead will not, because the plan no longer lists them
// or was frozen in mid-change. It forgets those that the plan removes.
func (p *pass) addBack() error {
	for _, route := range slices.Collect(maps.Values(p.memory.toAddBack)) {
		if net := p.plan.net(route.Net); p.applying() && net != nil && net.removes(route) {
			delete(p.memory.toAddBack, keyOf(route))
		} else if !p.applying() || net == nil || net.gatewayOf(route) == nil {
			if _, err := p.addRoute(route, func(r lnetctl.Route) bool { return r.Gateway == route.Gateway }); err != nil {
				return err
			}
		}
	}
	return nil
}

// endTrial keeps a freeze from leaving the node on a router that was being tested. addBack puts the route back.
func (p *pass) endTrial() error {
	if p.memory.trial == nil {
		return nil
	}
	frozen := p.plan
	defer func() { p.plan = frozen }()
	p.plan, p.unmet = p.memory.trial, p.memory.trial.nets
	err := p.eachNet(p.evictDead)()
	if err == nil && len(p.problems) == 0 {
		p.memory.trial = nil
	}
	return err
}

// reorderLive promotes first, so that traffic always has somewhere good to go.
func (p *pass) reorderLive(net *netPlan) error {
	if err := p.reorder(net, func(g *gateway, priority uint32) bool { return !g.dead && g.priority < priority }); err != nil {
		return err
	}
	return p.reorder(net, func(g *gateway, priority uint32) bool { return !g.dead && g.priority > priority })
}

// reorderDead promotes dead routers, for a trial or because the live ones have got out of their way.
func (p *pass) reorderDead(net *netPlan) error {
	return p.reorder(net, func(g *gateway, priority uint32) bool { return g.dead && g.priority < priority })
}

// reorder changes the priorities of some routes, one gateway at a time.
func (p *pass) reorder(net *netPlan, chosen func(g *gateway, priority uint32) bool) error {
	for _, route := range p.routesTo(net) {
		if g := net.gatewayOf(route); g != nil && chosen(g, route.Priority) && !p.cannotAdd[net.name] {
			if err := p.move(net, g, route); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) move(net *netPlan, g *gateway, route lnetctl.Route) error {
	if err := p.stopIfSuperseded(); err != nil {
		return err
	}
	const stays = "the route to %s through %s keeps priority %d: %v"
	var verdict error
	switch {
	case g.dead && route.Priority <= p.priorityOf(net, g):
		p.putOff(stays, net.name, route.Gateway, route.Priority, "it must stay behind a live gateway")
		return nil
	case !route.Up && !g.dead:
		p.putOff(stays, net.name, route.Gateway, route.Priority, "it is down, and would show as up if it were added again")
		return nil
	case !g.dead && g.priority < route.Priority:
		verdict = p.reaches(route)
	}
	if verdict == nil {
		verdict = p.checkBackup(net, route, toReorder)
	}
	switch {
	case errors.Is(verdict, errNoOther):
		p.putOff(stays, net.name, route.Gateway, route.Priority, verdict)
	case errors.Is(verdict, errUnsettled):
	case verdict != nil:
		p.fail(stays, net.name, route.Gateway, route.Priority, verdict)
	default:
		seen := p.memory.seen.since(route)
		if gone, err := p.deleteTemporarily(net, g, route); !gone {
			return err
		}
		for _, again := range p.missing(net, g) {
			if err := p.add(net, g, again, time.Until(seen.Add(settleTime))); err != nil {
				return err
			}
		}
		if route.Up {
			p.memory.seen.backdate(route, seen) // LNet had checked this gateway a moment ago
		}
	}
	return nil
}

// remove deletes the routes of a drained router, or of one that a new plan does not use.
func (p *pass) remove(net *netPlan) error {
	for _, route := range p.routesTo(net) {
		if !net.removes(route) || p.cannotAdd[net.name] {
			continue
		}
		if err := p.stopIfSuperseded(); err != nil {
			return err
		}
		if verdict := p.checkBackup(net, route, toRemove); verdict == nil {
			if _, err := p.deleteRoute(route); err != nil {
				return err
			}
		} else if !errors.Is(verdict, errUnsettled) {
			p.fail("the route to %s through %s is not removed: %v", net.name, route.Gateway, verdict)
		}
	}
	return nil
}
