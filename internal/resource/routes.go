package resource

import (
	"slices"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// TrialJob stands for a job in the rule by which a server tests a router.
const TrialJob = "ostler-check"

// NetRoutes is what a node should have for one net.
type NetRoutes struct {
	// Net is where the routes lead, and Via is the node's own net, on which it reaches their gateways.
	Net, Via string
	Routes   route.List
	// Remove lists the routers whose routes are to be deleted. Any that is in neither list is left alone.
	Remove []site.RouterID
	// Others lists the storage net's routers that are not among Routes.
	Others []site.RouterID
}

// Rule has a server send some clients' data through some routers.
type Rule struct {
	// Job is empty for a rule of the route plan.
	Job     string
	Routers []site.RouterID
	Clients []string
}

// DesiredRoutes returns the routes that a node should have to the nets that ostler manages, and a server's rules. Where
// several rules name a client, the first holds. A node that only observes should have nothing.
//
// A dead router loses its place in route.Demote, which ClientRoutes calls for a client and follow for a server.
func (s Set) DesiredRoutes() (nets []NetRoutes, rules []Rule) {
	if !s.Plan.Apply {
		return nil, nil
	}
	states := s.Health.States(len(s.Routers.NIDs))
	if s.Plan.Server {
		return s.serverRoutes(states)
	}
	for id, net := range s.Routers.Nets {
		if net.Managed {
			name := route.PlainNet(net.Name)
			routes := s.ClientRoutes(states, site.NetID(id), s.Plan.Held[name], s.Plan.Next[name])
			nets = s.appendNet(nets, net, NetRoutes{Net: name, Via: s.Plan.ClientNet, Routes: routes}, RemovedOnClients)
		}
	}
	return nets, nil
}

// ClientRoutes returns the routes that a client is expected to have to a net, given Health.States and the net's entries
// in Plan.Held and Plan.Next. It does not read those two tables, so the controller need not keep them.
//
// Its call of route.Demote is where a dead router loses its place. That comes after all routes have been added, so that
// it covers lent routers too, and before route.Trial, which puts one router that is out first again.
func (s Set) ClientRoutes(states []site.RouterState, id site.NetID, held, next route.List) route.List {
	net, standby := &s.Routers.Nets[id], s.Plan.Standby
	if !s.Plan.Apply || !net.Managed {
		return held
	}
	routes := route.Rescue(states, net.Routers, held, standby)
	// A newer plan's routers go on standby first, so that both sides have a route before either prefers it.
	for _, g := range next {
		if !routes.Has(g.Router) {
			routes = routes.With(g.Router, standby)
		}
	}
	// Written data takes the server's router only if that is one of the client's gateways.
	for _, loan := range s.Orders.Loans {
		if loan.Net == id {
			for _, router := range loan.Routers {
				routes = routes.With(router, standby)
			}
		}
	}
	routes = route.Demote(states, routes, standby)
	if s.Orders.Trial.covers(net.Name) {
		routes = route.Trial(states, routes, s.Orders.Trial.Router)
	}
	return s.withoutDrained(routes, RemovedOnClients)
}

// covers reports whether a router is being tested on a net. It may be called on nil, which means no trial.
func (t *Trial) covers(net string) bool { return t != nil && slices.Contains(t.Nets, net) }

// withoutDrained drops the routers whose drain has reached a stage. It copies the list first, since plans share lists.
func (s Set) withoutDrained(routes route.List, stage DrainStage) route.List {
	drained := func(g route.Gateway) bool { return s.Health.Out[g.Router].Stage >= stage }
	if !slices.ContainsFunc(routes, drained) {
		return routes
	}
	return slices.DeleteFunc(slices.Clone(routes), drained)
}

// appendNet leaves out the routes whose gateways have no known NID, and says which routers to remove.
// A net that is left with no route is not appended, so the node keeps what it has.
func (s Set) appendNet(nets []NetRoutes, storage site.Net, n NetRoutes, stage DrainStage) []NetRoutes {
	wanted := len(n.Routes)
	n.Routes = slices.DeleteFunc(slices.Clone(n.Routes), func(g route.Gateway) bool { return !s.reaches(g.Router, n.Via) })
	if len(n.Routes) == 0 {
		return nets
	}
	// If a wanted route had to be left out, nothing is trimmed: the node may still depend on the routes that it has.
	trim := s.Orders.Trim && len(n.Routes) == wanted
	for _, id := range storage.Routers {
		if n.Routes.Has(id) {
			continue
		}
		n.Others = append(n.Others, id)
		if trim || s.Health.Out[id].Stage >= stage {
			n.Remove = append(n.Remove, id)
		}
	}
	return append(nets, n)
}

// reaches reports whether a router has a known NID on a net, without which no route can name it there.
func (s Set) reaches(router site.RouterID, net string) bool {
	return route.NIDOn(s.Routers.NIDs[router], net) != ""
}

// serverRoutes is DesiredRoutes for a server. The first rule that names a client holds, so a trial's rule comes first,
// then those of jobs, and then those of the plan.
func (s Set) serverRoutes(states []site.RouterState) (nets []NetRoutes, rules []Rule) {
	var clientNets []string
	for _, group := range s.Plan.Groups {
		if group.ClientNet != "" && !slices.Contains(clientNets, group.ClientNet) {
			clientNets = append(clientNets, group.ClientNet)
		}
	}
	if len(clientNets) == 0 {
		return nil, nil
	}
	var loans []route.Pin
	if s.Orders.UDSP {
		if t := s.Orders.Trial; t != nil {
			rules = append(rules, Rule{TrialJob, []site.RouterID{t.Router}, t.Clients})
		}
		for _, loan := range s.Orders.Loans {
			// A job's rule names only the routers that are up. If none is, it has no rule and follows the plan.
			live := slices.DeleteFunc(slices.Clone(loan.Routers), func(id site.RouterID) bool { return states[id] != site.RouterUp })
			if len(live) > 0 {
				rules, loans = append(rules, Rule{loan.Job, live, loan.Clients}), append(loans, route.Pin{Routers: live})
			}
		}
	}
	net := s.Routers.Nets[s.Plan.Net]
	for _, clientNet := range clientNets {
		routes, planRules := s.follow(states, clientNet, loans)
		routes = s.withoutDrained(routes, RemovedEverywhere)
		nets = s.appendNet(nets, net, NetRoutes{Net: clientNet, Via: net.Name, Routes: routes}, RemovedEverywhere)
		rules = append(rules, planRules...)
	}
	return nets, rules
}

// follow returns the routes and rules with which a server chooses the routers that the clients of one net choose.
func (s Set) follow(states []site.RouterState, clientNet string, loans []route.Pin) (route.List, []Rule) {
	routers, standby := s.Routers.Nets[s.Plan.Net].Routers, s.Plan.Standby
	// Package route knows clients by number, and is given each group as one client.
	var followed, others []route.Group
	for at, group := range s.Plan.Groups {
		if group.ClientNet != clientNet {
			continue
		}
		g := route.Group{Routes: group.Routes, Clients: []site.NodeID{site.NodeID(at)}}
		// The server makes the same choice that these clients' agents make when all of their routers are out.
		if group.Applies {
			g.Routes = route.Rescue(states, routers, g.Routes, standby)
		}
		if group.Followed {
			followed = append(followed, g)
		} else {
			others = append(others, g)
		}
	}
	routes := route.ServerRoutes(routers, slices.Concat(followed, others), standby, func(id site.RouterID) bool { return s.reaches(id, clientNet) })
	routes = route.Demote(states, routes, standby)
	// Without rules, a server can choose a router only by its priority, and so for all clients alike.
	if !s.Orders.UDSP {
		if s.Orders.Trial.covers(clientNet) {
			routes = route.Trial(states, routes, s.Orders.Trial.Router)
		}
		return routes, nil
	}
	routes, pins := route.Follow(states, routes, followed, others, loans)
	rules := make([]Rule, len(pins))
	for i, pin := range pins {
		rules[i].Routers = pin.Routers
		for _, at := range pin.Clients {
			rules[i].Clients = append(rules[i].Clients, s.Plan.Groups[at].Clients...)
		}
	}
	return routes, rules
}

// Compare returns the part of a node's real table that the controller could not work out for itself, and
// whether the node has routes that Orders.Trim would delete. A server's table is small, and is returned whole.
func (s Set) Compare(real Table) (differences Table, surplus bool) {
	if s.Plan.Server {
		return real, false
	}
	differences, states := Table{}, s.Health.States(len(s.Routers.NIDs))
	for id, net := range s.Routers.Nets {
		name := route.PlainNet(net.Name)
		if !slices.Equal(real[name], s.ClientRoutes(states, site.NetID(id), s.Plan.Held[name], s.Plan.Next[name])) {
			differences[name] = real[name]
		}
	}
	nets, _ := s.DesiredRoutes()
	return differences, slices.ContainsFunc(nets, func(n NetRoutes) bool { return slices.ContainsFunc(n.Others, real[n.Net].Has) })
}
