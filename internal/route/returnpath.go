package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/site"
)

// checkReturnPath finds file data that does not take the routers that its client's table names.
func (a *auditor) checkReturnPath(net site.NetID, groups []Group) {
	const ignored = "these servers choose the routers for all file data, and do not follow the tables of "
	const fix = "give the servers UDSP rules or client nets ('ostler routes plan -o lnetctl --node SERVER'), or give all clients the same routers (--policy leaf)"
	s := a.site
	unfollowed := Older(s.ServerVersion, 15) && NeedsRules(s, a.index, net, a.ClientNet)
	faults := map[[2]string][]site.ServerID{}
	note := func(server site.ServerID, message, fix string) {
		faults[[2]string{message, fix}] = append(faults[[2]string{message, fix}], server)
	}
	described, misled, used := map[string]string{}, map[*Pin]string{}, a.routersUsed(groups)
	for _, server := range a.servers(net) {
		rotation, known := a.state.ServerRouters[server]
		table, reported := a.Servers[server]
		if !known && (s.ReturnPath == site.ReturnAny || unfollowed) {
			rotation = ServerRoutes(s.Nets[net].Routers, groups, Standby(a.state.Routes), func(site.RouterID) bool { return true }).Best(a.state.Routers)
		}
		rotation = slices.DeleteFunc(slices.Sorted(slices.Values(rotation)), func(id site.RouterID) bool { return a.state.Routers[id] != site.RouterUp })
		if key := fmt.Sprint(rotation); len(rotation) > 0 && !s.Servers[server].Metadata {
			if _, ok := described[key]; !ok {
				described[key] = a.clientNames(a.differing(groups, rotation))
			}
			if clients := described[key]; clients != "" {
				note(server, ignored+Abridge(clients), fix)
			}
		}
		if !reported {
			continue
		}
		if missing := lacking(table, used); len(missing) > 0 {
			note(server, "these servers have no route through "+Abridge(RouterNames(s, missing))+", which clients send through",
				"add the routes on the servers; with drop_asym_route set, they drop what comes that way")
		}
		if len(table.Rules) == 0 {
			continue
		}
		// Servers with equal rules share one slice of them.
		if _, ok := misled[&table.Rules[0]]; !ok {
			misled[&table.Rules[0]] = a.clientNames(a.misled(net, table.Rules))
		}
		if clients := misled[&table.Rules[0]]; clients != "" {
			note(server, "the site's own UDSP rules on these servers name other routers than the tables of "+Abridge(clients),
				"correct or delete those rules; a rule must name a router's primary NID")
		}
	}
	for _, fault := range slices.SortedFunc(maps.Keys(faults), func(x, y [2]string) int { return cmp.Compare(x[0], y[0]) }) {
		a.add(KindDisagree, Warning, net, a.serverNames(faults[fault]), fault[0], fault[1])
	}
}

// differing returns the clients that have live routes, but would not choose exactly these routers.
func (a *auditor) differing(groups []Group, routers []site.RouterID) (clients []site.NodeID) {
	for _, group := range groups {
		if best := group.Routes.Best(a.state.Routers); len(best) > 0 && !slices.Equal(best, routers) {
			clients = append(clients, group.Clients...)
		}
	}
	return clients
}

// routersUsed returns, by client net, the routers that some client sends through.
func (a *auditor) routersUsed(groups []Group) map[string][]site.RouterID {
	used := map[string][]site.RouterID{}
	for _, group := range groups {
		last := ""
		for _, client := range group.Clients {
			if clientNet := a.ClientNet(client); clientNet != "" && clientNet != last {
				last, used[clientNet] = clientNet, append(used[clientNet], group.Routes.Best(a.state.Routers)...)
			}
		}
	}
	return used
}

func lacking(table ServerTable, used map[string][]site.RouterID) (missing []site.RouterID) {
	for clientNet, routers := range used {
		for _, id := range routers {
			if !table.Routes[clientNet].Has(id) {
				missing = append(missing, id)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// misled returns the clients for which rules name other routers than their own tables.
func (a *auditor) misled(net site.NetID, rules []Pin) (clients []site.NodeID) {
	for _, rule := range rules {
		live := slices.DeleteFunc(slices.Clone(rule.Routers), func(id site.RouterID) bool { return a.state.Routers[id] != site.RouterUp })
		// A rule whose routers are all out is no fault of the rule: LNet falls back on the table.
		if len(live) > 0 || len(rule.Routers) == 0 {
			clients = append(clients, a.differing(a.index.Groups(net, rule.Clients), live)...)
		}
	}
	return clients
}
