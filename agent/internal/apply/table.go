package apply

// This file holds the only commands that read and change LNet's routes. Each change is read back.

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

func (p *pass) readRoutes() (err error) {
	p.watched = p.digestRoutesFile()
	p.table, err = p.tool.Table(p.ctx)
	if err != nil {
		return fmt.Errorf("cannot read the routes: %w", err)
	}
	p.memory.seen.update(p.table)
	maps.DeleteFunc(p.memory.toAddBack, func(key routeKey, _ lnetctl.Route) bool { return p.table.Has(key.net, key.gateway) })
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
	delete(p.memory.toAddBack, keyOf(route))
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
