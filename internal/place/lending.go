package place

import (
	"cmp"
	"maps"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// steering returns the routers lent to each node, leaving out those that its tables give it anyway.
func (o outcome) steering() map[steerKey][]site.RouterID {
	lent := map[steerKey][]site.RouterID{}
	needed := map[steerKey]bool{}
	type use struct{ origin, way int32 }
	seen := map[use]bool{}
	for stripe, c := range o.choices {
		w, u := &o.ways[c.way], use{o.originOf[stripe], c.way}
		if w.rule == 0 || seen[u] {
			continue
		}
		seen[u] = true
		for _, node := range append([]site.NodeID{o.nodes[u.origin]}, o.origins[u.origin].nodes...) {
			key := steerKey{node, w.net}
			own, _ := o.gateways(node, w.dest)
			own = slices.Sorted(slices.Values(own))
			lent[key], needed[key] = w.routers, needed[key] || !slices.Equal(own, w.routers)
		}
	}
	maps.DeleteFunc(lent, func(key steerKey, _ []site.RouterID) bool { return !needed[key] })
	return lent
}

// rules merges the nodes that are lent the same routers.
func (r *request) rules(steering map[steerKey][]site.RouterID) []job.Steering {
	// A longer list of clients might not fit into one message.
	const maxClients = 30_000
	sameRule := func(a, b steerKey) int {
		return cmp.Or(cmp.Compare(a.net, b.net), slices.Compare(steering[a], steering[b]))
	}
	keys := slices.SortedFunc(maps.Keys(steering), func(a, b steerKey) int { return cmp.Or(sameRule(a, b), cmp.Compare(a.client, b.client)) })
	var rules []job.Steering
	for len(keys) > 0 {
		var clients []site.NodeID
		for len(clients) < min(len(keys), maxClients) && sameRule(keys[0], keys[len(clients)]) == 0 {
			clients = append(clients, keys[len(clients)].client)
		}
		rule := job.Steering{Net: r.site.Nets[keys[0].net].Name, Clients: r.hostList(clients)}
		for _, router := range steering[keys[0]] {
			rule.Routers = append(rule.Routers, r.site.Routers[router].Name)
		}
		rules, keys = append(rules, rule), keys[len(clients):]
	}
	return rules
}

func (r *request) hostList(nodes []site.NodeID) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = r.site.Nodes[node].Name
	}
	return hostlist.Compress(names)
}
