package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
)

// Severity ranks findings.
type Severity string

// The severities. Advice is no fault.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Advice  Severity = "advice"
)

// The kinds of finding, worst first. Their names are a public interface.
const (
	KindNoRoute  = "no-route"
	KindDisagree = "disagree"
	KindNoBackup = "no-backup"
	KindDrift    = "drift"
	KindOffLeaf  = "off-leaf"
	KindUneven   = "uneven"
	KindUnlisted = "unlisted"
	KindUseLeaf  = "use-leaf"
)

var kindOrder = []string{KindNoRoute, KindDisagree, KindNoBackup, KindDrift, KindOffLeaf, KindUneven, KindUnlisted, KindUseLeaf}

// unevenAbove is how far over an even share a router may be without a finding.
const unevenAbove = 0.05

// Finding is one fault, on one net or on several alike.
type Finding struct {
	Kind     string   `json:"kind"`
	Severity Severity `json:"severity"`
	Nets     []string `json:"nets"`
	// Nodes is a host list of Count clients, servers or routers.
	Nodes   string `json:"nodes"`
	Count   int    `json:"count"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// ServerTable is a server's real table, as its agent reports it.
type ServerTable struct {
	Routes map[string]List // by client net
	// Rules is the site's own UDSP rules, without the clients that an earlier rule names.
	Rules []Pin
}

// Observed is what only a controller knows. Its zero value serves an offline audit.
type Observed struct {
	Servers   map[site.ServerID]ServerTable
	ClientNet func(site.NodeID) string // nil takes the site's NIDs
	Drift     []Finding
}

type auditor struct {
	Observed
	state    *site.State
	site     *site.Site
	index    *Index
	findings []Finding
}

// Audit checks a state's routes, to every net that has routers or servers, and returns the faults, worst first.
func Audit(state *site.State, observed Observed) []Finding {
	s := state.Site
	a := &auditor{Observed: observed, state: state, site: s, index: NewIndex(s, state.Routes), findings: slices.Clone(observed.Drift)}
	if a.ClientNet == nil {
		a.ClientNet = siteClientNet(s)
	}
	// A service node without a single route is taken to mount nothing.
	clients := slices.DeleteFunc(Clients(s), func(id site.NodeID) bool {
		for net := range s.Nets {
			if a.index.Number(site.NetID(net), id) != 0 {
				return false
			}
		}
		return s.Nodes[id].Role != site.RoleCompute
	})
	loads := routerLoads(state, a.index)
	for i := range s.Nets {
		net := site.NetID(i)
		groups := a.index.Groups(net, clients)
		a.checkReach(net, groups)
		a.checkReturnPath(net, groups)
		a.checkLeaves(net, groups)
		if s.Nets[net].Managed {
			a.checkEvenness(net, loads)
		}
	}
	return mergeFindings(a.findings)
}

func (a *auditor) add(kind string, severity Severity, net site.NetID, nodes string, message, fix string) {
	if count, _ := hostlist.Count(nodes); count > 0 {
		a.findings = append(a.findings, Finding{kind, severity, []string{a.site.Nets[net].Name}, nodes, count, message, fix})
	}
}

func (a *auditor) clientNames(clients []site.NodeID) string {
	slices.Sort(clients)
	return NodeNames(a.site, slices.Compact(clients))
}

func (a *auditor) serverNames(servers []site.ServerID) string {
	return hostList(servers, func(id site.ServerID) string { return a.site.Servers[id].Name })
}

func (a *auditor) servers(net site.NetID) (ids []site.ServerID) {
	for id, server := range a.site.Servers {
		if server.Net == net {
			ids = append(ids, site.ServerID(id))
		}
	}
	return ids
}

func (a *auditor) checkReach(net site.NetID, groups []Group) {
	servers, managed := a.servers(net), a.site.Nets[net].Managed
	if !managed && len(a.state.Routes.Rows[net]) == 0 {
		if len(a.site.Nets[net].Routers) > 0 {
			a.add(KindUnlisted, Advice, net, a.serverNames(servers), "no routes to these servers are listed, so they cannot be audited",
				"add the net's routes to the site's table")
		}
		return
	}
	var none, dead, single []site.NodeID
	for _, group := range groups {
		switch live := group.Routes.Live(a.state.Routers); {
		case len(group.Routes) == 0 && len(servers) > 0:
			none = slices.DeleteFunc(slices.Clone(group.Clients), func(id site.NodeID) bool { return attached(a.site, id, net) })
		case len(group.Routes) > 0 && live == 0:
			dead = append(dead, group.Clients...)
		case live == 1:
			single = append(single, group.Clients...)
		}
	}
	fix := "every policy of 'ostler routes plan' gives each client all the backups that it needs"
	if !managed {
		fix = "ostler does not change routes to this net: add some in the nodes' LNet configuration"
	}
	a.add(KindNoRoute, Error, net, a.clientNames(none), "these clients have no route", fix)
	a.add(KindNoRoute, Error, net, a.clientNames(dead), "all of these clients' routers are out of service", "bring one back, or add routes through another")
	if len(a.site.Nets[net].Routers) < 2 {
		fix = "the net has only one router: add another"
	}
	a.add(KindNoBackup, Warning, net, a.clientNames(single), "these clients have one live route and no backup", fix)
}

func (a *auditor) checkLeaves(net site.NetID, groups []Group) {
	s, byLeaf := a.site, map[site.LeafID][]site.ServerID{}
	for _, id := range a.servers(net) {
		if leaf := s.Servers[id].Leaf; leaf != site.None && s.Nets[net].Managed {
			byLeaf[leaf] = append(byLeaf[leaf], id)
		}
	}
	for _, leaf := range slices.Sorted(maps.Keys(byLeaf)) {
		var clients []site.NodeID
		var routers []site.RouterID
		for _, group := range groups {
			away := slices.DeleteFunc(group.Routes.Best(a.state.Routers), func(id site.RouterID) bool {
				return s.Routers[id].Leaf == leaf || s.Routers[id].Leaf == site.None
			})
			if len(away) > 0 {
				clients, routers = append(clients, group.Clients...), append(routers, away...)
			}
		}
		slices.Sort(routers)
		fix := "every policy but flat keeps to the servers' leaf"
		if len(byLeaf) > 1 {
			fix = "a route serves a whole net, so give the servers of each leaf a net of their own"
		} else if !slices.ContainsFunc(s.Nets[net].Routers, func(id site.RouterID) bool { return s.Routers[id].Leaf == leaf && a.state.Routers[id] == site.RouterUp }) {
			fix = "the net has no live router on that leaf: add one"
		}
		a.add(KindOffLeaf, Warning, net, a.clientNames(clients), fmt.Sprintf("these clients reach %s on %s through %s, which stand on other leaves",
			Abridge(a.serverNames(byLeaf[leaf])), s.Leaves[leaf].Name, Abridge(RouterNames(s, slices.Compact(routers)))), fix)
	}
}

func (a *auditor) checkEvenness(net site.NetID, loads []float64) {
	shares := evenShares(a.state, net, loads)
	var over []site.RouterID
	for _, share := range shares {
		// Clients come whole, so one more than an even share is never a fault.
		if share.load > share.even*(1+unevenAbove) && share.load > share.even+1 {
			over = append(over, share.router)
		}
	}
	if len(over) > 0 {
		byLoad := func(x, y routerShare) int { return cmp.Compare(x.load, y.load) }
		a.add(KindUneven, Warning, net, RouterNames(a.site, over), fmt.Sprintf("these routers are more than %g%% over an even share: the net's routers have %.0f to %.0f clients",
			100*unevenAbove, slices.MinFunc(shares, byLoad).load, slices.MaxFunc(shares, byLoad).load), "the balanced and leaf policies load routers evenly")
	}
}

// mergeFindings joins findings that differ only in their net, or else only in their net and their few nodes.
func mergeFindings(findings []Finding) (merged []Finding) {
	places := map[[3]string]int{}
	for _, f := range findings {
		key := [3]string{f.Kind, f.Message + f.Fix, f.Nodes}
		if f.Kind == KindUneven || f.Kind == KindDisagree {
			key[2] = "" // routers and servers say by themselves which net is meant
		}
		at, seen := places[key]
		if !seen {
			places[key], merged = len(merged), append(merged, f)
			continue
		}
		m := &merged[at]
		m.Nets = slices.Concat(m.Nets, f.Nets)
		if m.Nodes != f.Nodes {
			all, _ := hostlist.Expand(m.Nodes + "," + f.Nodes) // both were written by Compress
			slices.Sort(all)
			all = slices.Compact(all)
			m.Nodes, m.Count = hostlist.Compress(all), len(all)
		}
	}
	slices.SortStableFunc(merged, func(a, b Finding) int { return slices.Index(kindOrder, a.Kind) - slices.Index(kindOrder, b.Kind) })
	return merged
}
