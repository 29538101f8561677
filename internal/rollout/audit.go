package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Audit checks the routes that nodes really have, worst first, and says how many real tables it had.
func (s *Snapshot) Audit(inForce *InForce) (findings []route.Finding, tables int) {
	for i := range s.nodes {
		// The table of an agent that has gone may be out of date.
		if n := &s.nodes[i]; !n.reported {
			n.table = nil
		} else if n.table != nil {
			tables++
		}
	}
	observed := route.Observed{
		Servers:   map[site.ServerID]route.ServerTable{},
		ClientNet: func(id site.NodeID) string { return s.client(id).clientNet },
		Drift:     s.drift(),
	}
	for net, servers := range s.servers {
		pins := map[string][]route.Pin{}
		for _, n := range filter(servers, func(n *node) bool { return n.table != nil }) {
			rules := &n.table.rules
			if _, known := pins[rules.key]; !known {
				pins[rules.key] = s.pins(rules, site.NetID(net))
			}
			observed.Servers[n.server] = route.ServerTable{Routes: s.differing(n), Rules: pins[rules.key]}
		}
	}
	state := site.NewState(s.site)
	inForce.Overlay(state)
	state.Routes = s.realTable()
	return route.Audit(state, observed), tables
}

// pins says what the site's own rules do on a net's server.
func (s *Snapshot) pins(r *rules, net site.NetID) []route.Pin {
	if len(r.site) == 0 {
		return nil
	}
	pins := make([]route.Pin, len(r.site))
	for _, id := range s.site.Nets[net].Routers {
		if len(s.routerNodes[id].nids) == 0 {
			continue
		}
		primary, err := lnetctl.ParseNID(s.routerNodes[id].nids[0])
		for at, rule := range r.site {
			if err == nil && rule.routers.Matches(primary) {
				pins[at].Routers = append(pins[at].Routers, id)
			}
		}
	}
	for _, n := range s.clients {
		if at := r.first(n.nids); at >= 0 {
			pins[at].Clients = append(pins[at].Clients, n.id)
		}
	}
	return pins
}

// realTable returns the routes that clients really have: those reported and held to be up, or else those of their plan.
func (s *Snapshot) realTable() *site.Table {
	table, alike := site.NewTable(len(s.site.Nets)), s.alike()
	groups := make([]route.Group, len(alike))
	for i, nodes := range alike {
		for _, n := range nodes {
			groups[i].Clients = append(groups[i].Clients, n.id)
		}
	}
	for net := range table.Rows {
		for i, nodes := range alike {
			n := nodes[0]
			routes := s.clientRoutes(n, site.NetID(net))
			switch {
			case n.table == nil:
			case len(routes) == 0 && n.table.unknownGateways:
				// A route through a gateway that is not known by its NID says nothing, so the plan stands in.
				routes = n.holds.index.List(site.NetID(net), n.id)
			default:
				routes = slices.DeleteFunc(slices.Clone(routes), func(g route.Gateway) bool { return slices.Contains(n.table.down, g.Router) })
			}
			groups[i].Routes = routes
		}
		table.Rows[net] = route.Rows(s.site, groups)
	}
	return table
}

// drift finds the nodes whose real table is not what they have worked out or, where they only observe, their plan.
func (s *Snapshot) drift() (findings []route.Finding) {
	type fault struct{ net, how string }
	having := map[fault][]*node{}
	for _, n := range s.managedNodes {
		// A node in mid-change is expected to differ, and is left out unless it has reported a problem.
		stuck := slices.ContainsFunc(n.versions[:], func(v version) bool { return v.problem != "" })
		changing := n.applies() && !s.settings.Frozen && (!n.settled() && !stuck || n.trimming)
		if n.table == nil || changing {
			continue
		}
		real := s.differing(n)
		compare := func(net string, want route.List) {
			if how := s.describeDrift(want, real[route.PlainNet(net)], n.table.unknownGateways); how != "" {
				having[fault{net, how}] = append(having[fault{net, how}], n)
			}
		}
		if !n.isClient() && n.table.nodePlan != nil {
			nets, _ := n.table.set().DesiredRoutes()
			for _, net := range nets {
				compare(net.Net, net.Routes)
			}
			continue
		}
		for name := range real {
			// The site need not list its routes to a net, and then any will do.
			if net, ok := s.site.Net(name); ok && n.isClient() && len(n.holds.index.Table.Rows[net]) > 0 {
				compare(s.site.Nets[net].Name, n.expected(net))
			}
		}
	}
	commonest := slices.SortedFunc(maps.Keys(having), func(a, b fault) int {
		return cmp.Or(len(having[b])-len(having[a]), strings.Compare(a.net+a.how, b.net+b.how))
	})
	for _, f := range commonest[:min(len(commonest), MaxFindings)] {
		findings = append(findings, route.Finding{
			Kind: route.KindDrift, Severity: route.Warning, Nets: []string{f.net}, Nodes: allNames(having[f]), Count: len(having[f]),
			Message: "these nodes' tables differ from the plan: " + f.how,
			Fix:     "where applying is on, see 'ostler routes status'; elsewhere turn it on, or correct the nodes or the site's table",
		})
	}
	return findings
}

// MaxFindings is as many findings as are worth listing.
const MaxFindings = 500

// describeDrift says how real routes differ from wanted ones. Priorities matter only by their order,
// and routers that are out of service not at all.
func (s *Snapshot) describeDrift(want, have route.List, unknownGateways bool) string {
	out := func(g route.Gateway) bool { return s.states[g.Router] != site.RouterUp }
	want, have = slices.DeleteFunc(slices.Clone(want), out), slices.DeleteFunc(slices.Clone(have), out)
	extra, missing, _ := route.Differences(want, have)
	var parts []string
	if len(missing) > 0 {
		parts = append(parts, "they lack "+route.Abridge(s.routerNames(missing.Routers()...)))
		if unknownGateways {
			parts[0] += " (or use a NID that is not known to be a router's)"
		}
	}
	if len(extra) > 0 {
		parts = append(parts, "they also have "+route.Abridge(s.routerNames(extra.Routers()...)))
	}
	if len(parts) == 0 && !sameOrder(want, have) {
		parts = append(parts, fmt.Sprintf("they have %s, not %s", have.Describe(s.site), want.Describe(s.site)))
	}
	return strings.Join(parts, ", and ")
}

func sameOrder(a, b route.List) bool {
	for i := range a {
		if a[i].Router != b[i].Router || i > 0 && (a[i].Priority == a[i-1].Priority) != (b[i].Priority == b[i-1].Priority) {
			return false
		}
	}
	return true
}
