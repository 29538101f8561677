package route

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ostler.example/ostler/internal/site"
)

// Policy is a way of choosing each client's routers.
type Policy string

// The policies. Where a net has routers on its servers' leaf switch, all but Flat prefer those.
const (
	// Flat has every client use all routers of a net in turn, wherever they stand.
	Flat Policy = "flat"
	// Leaf has every client use all routers on the servers' leaf in turn.
	Leaf Policy = "leaf"
	// RoundRobin deals the routers out to the clients, one each.
	RoundRobin Policy = "round-robin"
	// Nearest gives each client its nearest router; of equally near ones, that with the fewest clients.
	Nearest Policy = "nearest"
	// Projection gives each net one router, another for each net where routers serve several.
	Projection Policy = "projection"
	// Groups gives each net a primary group of routers, and another net's group as its secondary.
	Groups Policy = "groups"
	// Balanced gives each client one router, at the fewest hops in all that leave the routers evenly loaded.
	Balanced Policy = "balanced"
)

// Policies lists every policy.
var Policies = []Policy{Balanced, Leaf, Flat, RoundRobin, Nearest, Projection, Groups}

// ParsePolicy checks a policy's name.
func ParsePolicy(name string) (Policy, error) {
	if slices.Contains(Policies, Policy(name)) {
		return Policy(name), nil
	}
	var names []string
	for _, policy := range Policies {
		names = append(names, string(policy))
	}
	return "", fmt.Errorf("there is no policy %q; choose one of %s", name, strings.Join(names, ", "))
}

// routesEach is how many routes to a net a client has where it is given one router: that and two backups.
// More would make each router's failure change more clients' tables.
const routesEach = 3

// audience is clients that choose among the same routers for a net.
type audience struct {
	net           site.NetID
	clients       []site.NodeID
	local, remote []site.RouterID // on the servers' leaf, and elsewhere
}

// planner holds what a policy carries from one net to the next.
type planner struct {
	state     *site.State
	distances *distances
	projected map[site.RouterID]int
	balancer  *balancer
}

// Plan makes a table by a policy. Nets that ostler does not manage keep the routes in force.
// Routers that are not up are left out afterwards, so that only their own clients differ from
// the plan for a healthy machine. The same state always gives the same table.
func Plan(ctx context.Context, state *site.State, policy Policy) (*site.Table, error) {
	if _, err := ParsePolicy(string(policy)); err != nil {
		return nil, err
	}
	s := state.Site
	p := &planner{state: state, distances: newDistances(s), projected: map[site.RouterID]int{}}
	table, clientNets := site.NewTable(len(s.Nets)), ClientsByNet(s)
	for i := range s.Nets {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !s.Nets[i].Managed {
			table.Rows[i] = state.Routes.Rows[i]
			continue
		}
		var groups []Group
		for _, a := range audiences(s, site.NetID(i), clientNets) {
			groups = append(groups, p.plan(policy, a)...)
		}
		table.Rows[i] = Rows(s, groups)
	}
	return table, nil
}

// ClientsByNet sorts a site's clients by their client net, which is "" where the site gives no NIDs.
func ClientsByNet(s *site.Site) map[string][]site.NodeID {
	routerNets := RouterNets(s, func(id site.RouterID) []string { return s.Nodes[s.Routers[id].Node].NIDs })
	byNet := map[string][]site.NodeID{}
	for _, id := range Clients(s) {
		net := ClientNet(s.Nodes[id].NIDs, routerNets)
		byNet[net] = append(byNet[net], id)
	}
	return byNet
}

// reaches reports whether a router is on a client net, as far as the site says.
func reaches(s *site.Site, id site.RouterID, clientNet string) bool {
	nids := s.Nodes[s.Routers[id].Node].NIDs
	return clientNet == "" || len(nids) == 0 || NIDOn(nids, clientNet) != ""
}

// attached reports whether a client is itself on a storage net, and so needs no route to it.
func attached(s *site.Site, client site.NodeID, net site.NetID) bool {
	return NIDOn(s.Nodes[client].NIDs, s.Nets[net].Name) != ""
}

// onLeaf reports whether a router stands on the leaf of one of a net's servers, or no leaf is known.
func onLeaf(s *site.Site, id site.RouterID, net site.NetID) bool {
	leaf := s.Routers[id].Leaf
	return leaf == site.None || slices.ContainsFunc(s.Servers, func(v site.Server) bool {
		return v.Net == net && (v.Leaf == leaf || v.Leaf == site.None)
	})
}

func audiences(s *site.Site, net site.NetID, clientNets map[string][]site.NodeID) (all []audience) {
	for _, name := range slices.Sorted(maps.Keys(clientNets)) {
		a := audience{net: net, clients: clientNets[name]}
		if isAttached := func(id site.NodeID) bool { return attached(s, id, net) }; slices.ContainsFunc(a.clients, isAttached) {
			a.clients = slices.DeleteFunc(slices.Clone(a.clients), isAttached)
		}
		for _, id := range s.Nets[net].Routers {
			switch {
			case !reaches(s, id, name):
			case onLeaf(s, id, net):
				a.local = append(a.local, id)
			default:
				a.remote = append(a.remote, id)
			}
		}
		if len(a.local) == 0 {
			a.local, a.remote = a.remote, nil
		}
		if len(a.local) > 0 && len(a.clients) > 0 {
			all = append(all, a)
		}
	}
	return all
}

func (p *planner) plan(policy Policy, a audience) []Group {
	switch policy {
	case Flat:
		return p.alike(a, slices.Concat(a.local, a.remote))
	case Leaf:
		return p.alike(a, a.local, a.remote)
	case Projection:
		chosen := slices.MinFunc(a.local, func(x, y site.RouterID) int { return p.projected[x] - p.projected[y] })
		p.projected[chosen]++
		return p.alike(a, []site.RouterID{chosen}, a.local, a.remote)
	case Groups:
		primary, secondary := p.routerGroups(a)
		return p.alike(a, primary, secondary, a.local, a.remote)
	case RoundRobin:
		shares := make([][]site.NodeID, len(a.local))
		for i, client := range a.clients {
			shares[i%len(shares)] = append(shares[i%len(shares)], client)
		}
		return p.withBackups(a, shares)
	case Nearest:
		return p.withBackups(a, p.nearest(a))
	default:
		return p.withBackups(a, p.balanced(a))
	}
}

// alike gives all clients the same routes: a priority for each tier that adds a router which is up.
func (p *planner) alike(a audience, tiers ...[]site.RouterID) []Group {
	var routes List
	priority := 0
	for _, tier := range tiers {
		before := len(routes)
		for _, id := range tier {
			if p.state.Routers[id] == site.RouterUp {
				routes = routes.With(id, priority)
			}
		}
		if len(routes) > before {
			priority++
		}
	}
	return []Group{{routes, a.clients}}
}

// withBackups takes each local router's clients, and parts them evenly among the other routers
// for their first backup, so that even without ostler a failure spreads over the whole net.
func (p *planner) withBackups(a audience, shares [][]site.NodeID) (groups []Group) {
	for i, clients := range shares {
		others, last := slices.Concat(a.local[i+1:], a.local[:i]), a.remote
		if len(others) == 0 {
			others, last = a.remote, nil
		}
		parts := max(len(others), 1)
		for k := range parts {
			group := Group{Clients: clients[k*len(clients)/parts : (k+1)*len(clients)/parts]}
			if len(group.Clients) == 0 {
				continue
			}
			for _, id := range slices.Concat(a.local[i:i+1], others[k:], others[:k], last) {
				if p.state.Routers[id] == site.RouterUp && len(group.Routes) < routesEach {
					group.Routes = append(group.Routes, Gateway{id, len(group.Routes)})
				}
			}
			groups = append(groups, group)
		}
	}
	return groups
}

func (p *planner) nearest(a audience) [][]site.NodeID {
	shares, hops := make([][]site.NodeID, len(a.local)), p.distances.to(a.local)
	for _, client := range a.clients {
		place, best := p.state.Site.Nodes[client].Place, 0
		for i := range a.local {
			if d, least := hops[i][place], hops[best][place]; d < least || d == least && len(shares[i]) < len(shares[best]) {
				best = i
			}
		}
		shares[best] = append(shares[best], client)
	}
	return shares
}

// routerGroups finds a net's primary and secondary routers. A router belongs to the first net that the
// site lists for it. Where that tells none apart, nets that share their routers deal them out.
func (p *planner) routerGroups(a audience) (primary, secondary []site.RouterID) {
	s := p.state.Site
	for _, id := range a.local {
		if s.Routers[id].Nets[0] == a.net {
			primary = append(primary, id)
		}
	}
	if len(primary) > 0 && len(primary) < len(a.local) {
		return primary, nil
	}
	var sharing []site.NetID
	for net := range s.Nets {
		if s.Nets[net].Managed && slices.Equal(s.Nets[net].Routers, s.Nets[a.net].Routers) &&
			onLeaf(s, a.local[0], site.NetID(net)) == onLeaf(s, a.local[0], a.net) {
			sharing = append(sharing, site.NetID(net))
		}
	}
	groups, rank := min(len(sharing), len(a.local)), slices.Index(sharing, a.net)
	primary = nil
	for i, id := range a.local {
		switch i % groups {
		case rank % groups:
			primary = append(primary, id)
		case (rank + 1) % groups:
			secondary = append(secondary, id)
		}
	}
	return primary, secondary
}
