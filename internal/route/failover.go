package route

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/site"
)

// Standby returns the priority of a route that is installed only so that the other side may use it.
// It is worse than any in the tables, and it rarely changes, since a change costs a deletion on every node.
func Standby(tables ...*site.Table) int {
	standby := 100
	for _, table := range tables {
		for _, rows := range table.Rows {
			for _, row := range rows {
				standby = max(standby, row.Priority+1)
			}
		}
	}
	return standby
}

// Rescue gives a client whose own routers are all out the other live routers of the net, at standby.
func Rescue(states []site.RouterState, netRouters []site.RouterID, routes List, standby int) List {
	if len(routes) == 0 || routes.Live(states) > 0 {
		return routes
	}
	for _, router := range netRouters {
		if states[router] == site.RouterUp {
			routes = routes.With(router, standby)
		}
	}
	return routes
}

// Demote is where a dead router loses its place: it puts the routers that are out behind all others. They stay in the
// list as a last resort, with suspect ones ahead of those that are down. If none is up, traffic has nowhere to move,
// and the list stays as it is.
func Demote(states []site.RouterState, routes List, standby int) List {
	if live := routes.Live(states); live == 0 || live == len(routes) {
		return routes
	}
	demoted := slices.Clone(routes)
	for i, g := range demoted {
		switch states[g.Router] {
		case site.RouterUp:
		case site.RouterSuspect:
			demoted[i].Priority = standby + 100
		default:
			demoted[i].Priority = standby + 200
		}
	}
	slices.SortFunc(demoted, compareGateways)
	return demoted
}

// Trial returns the routes with which one node tests a returning router, which gets priority 0. Other routes of
// priority 0 move to 1, unless the node has only one live route: changing a priority deletes the route for a moment,
// which would cut the node off. That route and the tested one then take turns.
func Trial(states []site.RouterState, routes List, router site.RouterID) (trial List) {
	for _, g := range routes {
		if g.Priority == 0 && routes.Live(states) > 1 {
			g.Priority = 1
		}
		trial = trial.With(g.Router, g.Priority)
	}
	return trial.With(router, 0)
}

// ServerRoutes returns a server's routes to the net of some clients. Each router has the best
// priority that any client gives it, and the net's other routers stand by, so that the server
// accepts whatever a client sends. reaches says which routers are on the clients' net.
func ServerRoutes(netRouters []site.RouterID, groups []Group, standby int, reaches func(site.RouterID) bool) (routes List) {
	for _, group := range groups {
		for _, g := range group.Routes {
			if reaches(g.Router) {
				routes = routes.With(g.Router, g.Priority)
			}
		}
	}
	for _, router := range netRouters {
		if reaches(router) {
			routes = routes.With(router, standby)
		}
	}
	return routes
}

// Pin makes a server send some clients' data through some routers.
type Pin struct {
	Routers []site.RouterID
	Clients []site.NodeID
}

// Follow returns the routes and UDSP rules with which a server follows the tables of some clients,
// and goes on as before for the others. It returns no rule if the routes do that by themselves.
//
// Among the routers of one rule LNet still goes by priority. So where a rule, or one of the loans
// to jobs, spans several priorities, all live routers get the best, and rules alone decide.
func Follow(states []site.RouterState, server List, followed, others []Group, loans []Pin) (List, []Pin) {
	pins := pinGroups(states, server, followed)
	spans := func(pin Pin) bool {
		named := slices.DeleteFunc(slices.Clone(server), func(g Gateway) bool { return !slices.Contains(pin.Routers, g.Router) })
		return len(named) > 1 && named[0].Priority != named[len(named)-1].Priority
	}
	if !slices.ContainsFunc(pins, spans) && !slices.ContainsFunc(loans, spans) {
		return server, pins
	}
	level, groups := server, slices.Clone(followed)
	for _, g := range server {
		if states[g.Router] == site.RouterUp {
			level = level.With(g.Router, server[0].Priority)
		}
	}
	for _, group := range others {
		groups = append(groups, Group{server, group.Clients})
	}
	return level, pinGroups(states, level, groups)
}

// pinGroups gives clients that have failed over rules of their own, so that
// a failure leaves the rules of all other clients as they are.
func pinGroups(states []site.RouterState, server List, groups []Group) (pins []Pin) {
	// A group needs no rule if its best routers are those over which the server spreads its data anyway.
	rotation, places := server.Best(states), map[string]int{}
	for _, group := range groups {
		best := group.Routes.Best(states)
		if len(best) == 0 || slices.Equal(best, rotation) {
			continue
		}
		key := fmt.Sprint(best, states[group.Routes[0].Router] == site.RouterUp)
		at, ok := places[key]
		if !ok {
			at, places[key], pins = len(pins), len(pins), append(pins, Pin{Routers: best})
		}
		pins[at].Clients = append(pins[at].Clients, group.Clients...)
	}
	for _, pin := range pins {
		slices.Sort(pin.Clients)
	}
	slices.SortFunc(pins, func(a, b Pin) int { return int(a.Clients[0] - b.Clients[0]) })
	return pins
}

// NeedsRules reports whether clients of one client net prefer different routers of a net,
// which only UDSP rules can make a server follow.
func NeedsRules(s *site.Site, x *Index, net site.NetID, clientNet func(site.NodeID) string) bool {
	states := slices.Repeat([]site.RouterState{site.RouterUp}, len(s.Routers))
	best := make([][]site.RouterID, len(x.Lists[net]))
	for number, list := range x.Lists[net] {
		best[number] = list.Best(states)
	}
	first := map[string]int32{}
	for node := range s.Nodes {
		number := x.Number(net, site.NodeID(node))
		if number == 0 {
			continue
		}
		name := clientNet(site.NodeID(node))
		if other, seen := first[name]; !seen {
			first[name] = number
		} else if !slices.Equal(best[other], best[number]) {
			return true
		}
	}
	return false
}

// Older reports whether a Lustre release, such as "2.15.8", is known to be older than 2.minor.
func Older(release string, minor int) bool {
	parts := strings.SplitN(release, ".", 3)
	if len(parts) < 2 {
		return false
	}
	major, majorErr := strconv.Atoi(parts[0])
	actual, minorErr := strconv.Atoi(parts[1])
	return majorErr == nil && minorErr == nil && (major < 2 || major == 2 && actual < minor)
}
