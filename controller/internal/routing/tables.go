package routing

import (
	"maps"
	"slices"
	"time"
	"unique"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxRoutes bounds what one agent can make the controller keep.
const maxRoutes = 1 << 16

// table is a node's real routes. Nodes with equal routes share one.
type table struct {
	routes []reportedRoute

	// The rest is derived, under the Manager's lock, for one generation of routers' addresses.
	addresses int
	lists     map[string]route.List // by net
	down      []site.RouterID
	strangers []string // gateways that are no router of the site
	strays    strays
}

type reportedRoute struct {
	net, gateway unique.Handle[string]
	priority     uint32
	up           bool
}

// tableOf returns the table that a status gives, or nil if it is unreadable or known only by its digest.
// The digest of routes is worked out here, so no agent can make another's table pass for something else.
func (m *Manager) tableOf(status *pb.RouteStatus) *table {
	if !status.GetReadable() {
		return nil
	}
	if digest, named := digestIn(status); named {
		return m.tables.Find(digest)
	}
	routes := make([]lnetctl.Route, min(len(status.GetRoutes()), maxRoutes))
	for i := range routes {
		r := status.GetRoutes()[i]
		routes[i] = lnetctl.Route{Net: r.GetNet(), Gateway: r.GetGateway(), Priority: r.GetPriority(), Up: r.GetUp()}
	}
	digest := lnetctl.DigestOf(routes)
	if known := m.tables.Find(digest); known != nil {
		return known
	}
	t := &table{routes: make([]reportedRoute, len(routes))}
	for i, r := range routes {
		t.routes[i] = reportedRoute{unique.Make(route.PlainNet(r.Net)), unique.Make(r.Gateway), r.Priority, r.Up}
	}
	return m.tables.Keep(digest, t)
}

// resolve names the routers of a table.
func (m *Manager) resolve(t *table) *table {
	if t.addresses == m.addresses {
		return t
	}
	t.addresses, t.lists, t.down, t.strangers = m.addresses, map[string]route.List{}, nil, nil
	for _, r := range t.routes {
		owner := m.owners[r.gateway.Value()]
		if owner == nil || owner.router == site.None {
			t.strangers = append(t.strangers, r.gateway.Value())
			continue
		}
		t.lists[r.net.Value()] = t.lists[r.net.Value()].With(owner.router, int(r.priority))
		if !r.up && !slices.Contains(t.down, owner.router) {
			t.down = append(t.down, owner.router)
		}
	}
	return t
}

// realRoutes returns what a node last reported for a net. Its table must be known.
func (m *Manager) realRoutes(n *node, net string) route.List {
	return m.resolve(n.real).lists[route.PlainNet(net)]
}

// clientRoutes returns a client's routes to a net as well as they are known.
func (m *Manager) clientRoutes(n *node, net site.NetID) route.List {
	if n.real != nil {
		return m.realRoutes(n, m.site.Nets[net].Name)
	}
	return n.holds.index.List(net, n.id)
}

func (m *Manager) takeStatus(n *node, status *pb.RouteStatus, real *table) {
	if digest, named := digestIn(status); named && real == nil {
		if m.unread.add(n, digest, status); !n.ordinary() {
			signal(m.wake)
		}
		return
	}
	delete(m.unread.statuses, n)
	n.reported, n.real, n.problem = true, real, plain(status.GetProblem(), 300)
	applied := m.sequenceOf(status.GetApplied(), n)
	if applied > n.applied {
		n.appliedAt = time.Now()
	}
	n.accepted, n.applied = m.sequenceOf(status.GetAccepted(), n), applied
	if n.accepted == n.sent {
		n.lackings = 0
	}
	if n.applied >= n.sent && n.wanted != nil {
		n.behind = 0
	} else if n.behind != 0 && n.applied >= n.behind && n.applied < n.sent {
		n.behind, n.behindSince = n.applied+1, time.Now()
	}
	m.surveyDue = true
	if n.server != site.None && real != nil {
		if n.UDSP != status.GetUdspSupported() {
			n.UDSP = status.GetUdspSupported()
			m.factsChanged(n)
		}
		rules := readRules(status.GetRules())
		if rules.foreignKey() != n.rules.foreignKey() {
			n.wanted, m.shares.due = nil, true
		}
		n.rules = rules
	}
	if n.server != site.None && len(m.jobs) > 0 || n.job != nil || n.trial != nil {
		signal(m.wake)
	}
}

// sequenceOf returns the number of a share that this Manager sent, or 0 for any other.
func (m *Manager) sequenceOf(v *pb.Version, n *node) uint64 {
	term := m.config.Term
	if v.GetInstallation() != term.Installation || v.GetEpoch() != term.Epoch || v.GetTerm() != term.Number ||
		v.GetSequence() <= m.shares.first || v.GetSequence() > n.sent {
		return 0
	}
	return v.GetSequence()
}

// publishServerRouters tells the planner which routers really carry each server's data.
func (m *Manager) publishServerRouters() {
	servers := map[site.ServerID][]site.RouterID{}
	for net, members := range m.servers {
		for _, n := range members {
			if n.real == nil {
				continue
			}
			if routers, known := m.rotation(n, site.NetID(net)); known {
				servers[n.server] = routers
			}
		}
	}
	if !maps.EqualFunc(servers, m.view.Load().servers, slices.Equal) {
		m.publish(func(v *view) { v.servers = servers })
	}
}

// rotation returns the routers over which a server spreads every client's data, or none if it is pinned.
func (m *Manager) rotation(n *node, net site.NetID) (routers []site.RouterID, known bool) {
	if n.trial != nil {
		routers, known = m.view.Load().servers[n.server]
		return routers, known
	}
	// Rules that steer jobs name few clients, and the planner knows of them already.
	planRules := n.rules.own > 0 && (m.shares.nets[net].pinned || len(m.jobs) == 0)
	if planRules || 2*m.covered(n).Len() > len(m.clients) {
		return []site.RouterID{}, true
	}
	for _, clientNet := range m.routerNets {
		best := m.realRoutes(n, clientNet).Best(m.states)
		if len(best) == 0 {
			continue
		}
		if known && !slices.Equal(best, routers) {
			return []site.RouterID{}, true // by client nets
		}
		routers, known = best, true
	}
	return routers, known
}
