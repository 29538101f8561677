package web

import (
	"fmt"
	"math"
	"strings"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// routerStates returns each router's state at the time that is shown. The leader keeps a router in service
// until there is evidence against it, so one on which nobody reports is up there, and unknown here.
func (v *view) routerStates() []string {
	states := make([]string, len(v.site.Routers))
	for id, router := range v.routes.Routers.GetRouters() {
		state, heard := router.GetState(), router.GetReporting()
		if v.past {
			state, heard = stateWell, !math.IsNaN(v.loads[v.site.Resource(site.KindRouter, id)])
		}
		if state == stateWell && !heard {
			state = stateUnknown
		}
		states[id] = state
	}
	if v.past {
		v.applyEvents("router", states)
	}
	return states
}

// routerReason leaves out, for the public, who drained a router and why.
func (v *view) routerReason(router *pb.RouterStatus) string {
	if !v.admin && strings.HasPrefix(router.GetState(), "drain") {
		return ""
	}
	return router.GetReason()
}

func (v *view) routerList() {
	v.addRouterMap().Half = !v.past
	t := newTable("Router", "State", "#Load", "#Use", "Nets")
	if !v.past {
		v.addRollout()
		t = newTable("Router", "State", "#Load", "#Use", "Nets", "#Since", "Reason")
	}
	var well [][]cell
	for id, state := range v.routerStates() {
		router, r := v.routes.Routers.GetRouters()[id], v.site.Resource(site.KindRouter, id)
		row := []cell{linked(v.linkTo("router", router.GetName())), stateCell(state), rate(v.loads[r]), share(v.use(r)), words(strings.Join(router.GetNets(), ", "))}
		if !v.past {
			row = append(row, v.moment(router.GetSince()), words(v.routerReason(router)))
		}
		if state == stateWell {
			well = append(well, row)
		} else {
			t.add(row...)
		}
	}
	t.Rows = append(t.Rows, well...)
	v.show(v.add(&panel{ID: "routers", Title: "Routers"}), t, 100, "")
}

func (v *view) addRollout() {
	r := v.routes.Rollout
	p := v.add(&panel{ID: "rollout", Title: "Route roll-out", Half: true, Caption: "the site's own table"})
	if r.GetPlan() > 0 {
		p.Caption = fmt.Sprintf("plan %d", r.GetPlan())
	}
	t := newTable("Nodes", "#Applying", "#Sent", "#Accepted", "#Applied")
	for i, c := range []*pb.RolloutCounts{r.GetClients(), r.GetServers()} {
		if c.GetApplying() > 0 {
			t.add(words([]string{"clients", "servers"}[i]),
				whole(float64(c.GetApplying())), whole(float64(c.GetSent())), whole(float64(c.GetAccepted())), whole(float64(c.GetApplied())))
		}
	}
	switch {
	case r.GetFrozen():
		p.Text = []string{"Frozen: no node's routes change, even if a router dies."}
	case len(t.Rows) == 0:
	case r.GetSettled():
		p.Text = []string{"Settled: every node that applies routes has read its table back."}
	default:
		p.Text = []string{"Under way for " + lasted(r.GetLagSeconds()) + "."}
	}
	v.show(p, t, 2, "No node applies routes; ostler only advises.")
}

func (v *view) router(s subject) {
	router, r := v.routes.Routers.GetRouters()[s.id], v.site.Resource(site.KindRouter, s.id)
	v.addFindings(s.name)
	p := v.add(&panel{ID: "about", Title: "Router " + s.name, Half: true})
	p.fact("State", stateCell(v.routerStates()[s.id]))
	if !v.past {
		p.fact("Since", v.moment(router.GetSince(), "router", s.name))
		p.fact("Reason", words(v.routerReason(router)))
	}
	p.fact("Nets", words(strings.Join(router.GetNets(), ", ")))
	p.fact("Load", rate(v.loads[r]))
	p.fact("Capacity", rate(v.site.Bandwidth(r)))
	v.addLoadPlot(s, "Load").Half = true
	v.addEvents(s.name, 20)
}
