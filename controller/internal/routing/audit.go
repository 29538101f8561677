package routing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxFindings and maxFindingBytes keep an audit within one message.
const (
	maxFindings     = 500
	maxFindingBytes = 3 << 20
)

// witness is a copy of what a node reported and of what it should have. What it points to is never changed.
type witness struct {
	node      *node // for its name and IDs only
	nids      []string
	clientNet string
	real      map[string]route.List // nil if unknown
	down      []site.RouterID
	strangers bool
	rules     *reportedRules
	holds     *plan
	wanted    *bundle // nil unless it applies routes
	changing  bool
}

// GetAudit implements pb.RouteServiceServer.
func (m *Manager) GetAudit(context.Context, *pb.GetAuditRequest) (*pb.GetAuditResponse, error) {
	state := site.NewState(m.site)
	m.Overlay(state)
	clients, servers, primaries := m.witnesses()
	response := &pb.GetAuditResponse{}
	clientNets := make([]string, len(m.site.Nodes))
	for _, w := range slices.Concat(clients, servers) {
		if response.Tables += one(w.real != nil); w.node.isClient() {
			clientNets[w.node.id] = w.clientNet
		}
	}
	observed := route.Observed{
		Servers:   map[site.ServerID]route.ServerTable{},
		ClientNet: func(id site.NodeID) string { return clientNets[id] },
		Drift:     m.drift(slices.Concat(servers, clients), state.Routers),
	}
	pins := map[string][]route.Pin{}
	for _, w := range servers {
		if w.real == nil {
			continue
		}
		net := m.site.Servers[w.node.server].Net
		key := fmt.Sprint(net, w.rules.fullKey)
		if _, ok := pins[key]; !ok {
			pins[key] = w.rules.pins(clients, m.site.Nets[net].Routers, primaries)
		}
		observed.Servers[w.node.server] = route.ServerTable{Routes: w.real, Rules: pins[key]}
	}
	state.Routes = m.realTable(clients)

	findings, size := route.Audit(state, observed), 0
	for _, f := range findings[:min(len(findings), maxFindings)] {
		if size += len(f.Nodes); size > maxFindingBytes {
			f.Nodes = route.Abridge(f.Nodes)
		}
		response.Findings = append(response.Findings, &pb.RouteFinding{
			Kind: f.Kind, Severity: string(f.Severity), Nets: f.Nets, Nodes: f.Nodes, Count: uint32(f.Count), Message: f.Message, Fix: f.Fix,
		})
	}
	return response, nil
}

// witnesses copies what an audit needs, so that its slow work does not hold up failover.
func (m *Manager) witnesses() (clients, servers []witness, primaries []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	copyOf := func(n *node) witness {
		w := witness{node: n, nids: n.nids, clientNet: n.clientNet, holds: n.holds, rules: n.rules}
		if n.real != nil && n.reported {
			t := m.resolve(n.real)
			w.real, w.down, w.strangers = t.lists, t.down, len(t.strangers) > 0
		}
		w.changing = n.connected && n.applies() && n.wanted == nil // its share is held back
		if n.wanted != nil && n.wanted.apply {
			w.wanted, w.changing = n.wanted, !n.settled() && n.problem == "" || n.isClient() && n.trimming
		}
		return w
	}
	for _, n := range m.clients {
		clients = append(clients, copyOf(n))
	}
	for _, n := range slices.Concat(m.servers...) {
		servers = append(servers, copyOf(n))
	}
	for _, n := range m.gateways {
		primaries = append(primaries, strings.Join(n.nids[:min(len(n.nids), 1)], ""))
	}
	return clients, servers, primaries
}

// realTable returns the routes that clients really have: those reported and held to be up, or else those of their plan.
func (m *Manager) realTable(clients []witness) *site.Table {
	table := site.NewTable(len(m.site.Nets))
	for net := range m.site.Nets {
		var groups []route.Group
		name, places := route.PlainNet(m.site.Nets[net].Name), map[*route.Gateway]int{}
		for _, w := range clients {
			routes := w.holds.index.List(site.NetID(net), w.node.id)
			// A route through a gateway that is not known by its NID says nothing, so the plan stands in.
			if w.real != nil && (len(w.real[name]) > 0 || !w.strangers) {
				routes = w.real[name]
			}
			if len(routes) == 0 {
				continue
			}
			at, seen := places[&routes[0]]
			if !seen {
				at, places[&routes[0]] = len(groups), len(groups)
				live := slices.DeleteFunc(slices.Clone(routes), func(g route.Gateway) bool { return slices.Contains(w.down, g.Router) })
				groups = append(groups, route.Group{Routes: live})
			}
			groups[at].Clients = append(groups[at].Clients, w.node.id)
		}
		table.Rows[net] = route.Rows(m.site, groups)
	}
	return table
}

// drift finds the nodes whose real table is not their share, or, where they only observe, not their plan.
func (m *Manager) drift(witnesses []witness, states []site.RouterState) (findings []route.Finding) {
	type fault struct{ net, how string }
	having := map[fault][]*node{}
	for _, w := range witnesses {
		if w.real == nil || w.changing {
			continue
		}
		compare := func(net string, want route.List) {
			if how := m.describeDrift(want, w.real[route.PlainNet(net)], states, w.strangers); how != "" {
				having[fault{net, how}] = append(having[fault{net, how}], w.node)
			}
		}
		shared := map[site.NetID]bool{}
		if w.wanted != nil {
			for _, share := range w.wanted.nets {
				compare(share.message.GetNet(), share.routes)
				shared[share.net] = true
			}
		}
		for net := range m.site.Nets {
			if id := site.NetID(net); w.node.isClient() && !shared[id] && len(w.holds.index.Table.Rows[net]) > 0 {
				compare(m.site.Nets[net].Name, w.holds.index.List(id, w.node.id))
			}
		}
	}
	commonest := slices.SortedFunc(maps.Keys(having), func(a, b fault) int {
		if more := len(having[b]) - len(having[a]); more != 0 {
			return more
		}
		return strings.Compare(a.net+a.how, b.net+b.how)
	})
	for _, f := range commonest[:min(len(commonest), maxFindings)] {
		findings = append(findings, route.Finding{
			Kind: route.KindDrift, Severity: route.Warning, Nets: []string{f.net}, Nodes: names(having[f]), Count: len(having[f]),
			Message: "these nodes' tables differ from the plan: " + f.how,
			Fix:     "where applying is on, see 'ostler routes status'; elsewhere turn it on, or correct the nodes or the site's table",
		})
	}
	return findings
}

// describeDrift says how real routes differ from wanted ones. Priorities matter only by their order,
// and routers that are out of service not at all.
func (m *Manager) describeDrift(want, have route.List, states []site.RouterState, strangers bool) string {
	if slices.Equal(want, have) {
		return ""
	}
	out := func(g route.Gateway) bool { return states[g.Router] != site.RouterUp }
	want, have = slices.DeleteFunc(slices.Clone(want), out), slices.DeleteFunc(slices.Clone(have), out)
	extra, missing, _ := route.Differences(want, have)
	var parts []string
	if len(missing) > 0 {
		parts = append(parts, "they lack "+route.Abridge(m.routerNames(missing.Routers()...)))
		if strangers {
			parts[0] += " (or use a NID that is not known to be a router's)"
		}
	}
	if len(extra) > 0 {
		parts = append(parts, "they also have "+route.Abridge(m.routerNames(extra.Routers()...)))
	}
	if len(parts) == 0 && !sameOrder(want, have) {
		parts = append(parts, fmt.Sprintf("they have %s, not %s", have.Describe(m.site), want.Describe(m.site)))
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
