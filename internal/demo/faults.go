package demo

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// setRouter cuts a router's power, so that its agent says nothing more, or gives it back.
func (d *demo) setRouter(ctx context.Context, id site.RouterID, state site.RouterState) {
	name := d.site.Routers[id].Name
	d.machine.Node(name).LNet.SetSilent(state != site.RouterUp)
	if state == site.RouterUp {
		d.startAgent(ctx, name)
	} else {
		d.stopAgent[name]()
	}
	d.change(func() { d.state.Routers[id] = state })
}

func (d *demo) setOST(id site.OSTID, status site.OSTStatus) {
	d.machine.SetOST(id, status)
	d.change(func() { d.state.OSTs[id].Status = status })
}

// change alters the machine's state, and lets the traffic take the paths that are left.
func (d *demo) change(alter func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	alter()
	for _, j := range d.jobs {
		d.flow(j)
	}
}

// victim returns the router or OST that carries the most of a job's traffic, among those
// that have an agent to tell of them and whose loss leaves the job some way to run.
func (d *demo) victim(j *runningJob, kind site.Kind) (id int, found bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	rates := slices.Clone(j.rates)
	slices.SortFunc(rates, func(a, b site.Use) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Resource, b.Resource))
	})
	for _, use := range rates {
		useKind, id := d.site.Identify(use.Resource)
		if useKind != kind {
			continue
		}
		without := d.state.Clone()
		var reporter string
		var spare bool
		if kind == site.KindRouter {
			without.Routers[id], reporter = site.RouterDown, d.site.Routers[id].Name
			spare = d.othersServe(without, site.RouterID(id))
		} else {
			without.OSTs[id].Status, reporter = site.OSTInactive, d.site.Servers[d.site.OSTs[id].Server].Name
			spare = true
		}
		if !spare || d.stopAgent[reporter] == nil {
			continue
		}
		if _, err := place.EvaluateDefault(without, j.spec); err == nil {
			return id, true
		}
	}
	return 0, false
}

// othersServe reports whether each of a router's nets has another router that is up.
func (d *demo) othersServe(state *site.State, router site.RouterID) bool {
	return !slices.ContainsFunc(d.site.Routers[router].Nets, func(net site.NetID) bool {
		return !slices.ContainsFunc(d.site.Nets[net].Routers, func(other site.RouterID) bool { return state.Routers[other] == site.RouterUp })
	})
}
