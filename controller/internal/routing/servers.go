package routing

import (
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// cohort is clients that servers need not tell apart.
type cohort struct {
	cohortKey
	clients []site.NodeID
}

type cohortKey struct {
	holds     *plan
	kind      int32
	clientNet string
	applies   bool
}

// netView caches what has been worked out for one net.
type netView struct {
	clients map[netClass]*netShare
	servers map[serverClass]*bundle
	groups  []group
	rows    []site.Row
	hasRows bool
	// pinned says that the plan's own rules were last sent to the net's servers.
	pinned bool
}

// group is clients of one client net whose routes in force are equal.
type group struct {
	route.Group
	clientNet string
	// followed says that servers are to follow these clients' choice of routers.
	followed bool
}

// serverClass is servers of a net that get the same share.
type serverClass struct {
	udsp    bool
	foreign string
}

// regroup sorts the clients into cohorts.
func (m *Manager) regroup() {
	s := &m.shares
	s.cohorts, s.covered, m.clientNets = nil, map[string]site.NodeSet{}, nil
	places := map[cohortKey]int{}
	for _, n := range m.clients {
		key := cohortKey{n.holds, n.holds.index.Kind[n.id], n.clientNet, n.applies()}
		at, ok := places[key]
		if !ok {
			at, places[key], s.cohorts = len(places), len(places), append(s.cohorts, cohort{cohortKey: key})
			if n.clientNet != "" && !slices.Contains(m.clientNets, n.clientNet) {
				m.clientNets = append(m.clientNets, n.clientNet)
			}
		}
		s.cohorts[at].clients = append(s.cohorts[at].clients, n.id)
	}
	slices.Sort(m.clientNets)
	s.regroupSoon, s.lastRegroup = false, time.Now()
	m.invalidateAll()
}

func (m *Manager) groups(net site.NetID) []group {
	view := &m.shares.nets[net]
	if view.groups != nil {
		return view.groups
	}
	places := map[cohortKey]int{}
	for _, c := range m.shares.cohorts {
		key := c.cohortKey
		if key.kind = c.holds.index.Number(net, c.clients[0]); key.kind == 0 {
			continue
		}
		at, ok := places[key]
		if !ok {
			routes := c.holds.index.Lists[net][key.kind]
			if c.applies && m.site.Nets[net].Managed {
				routes = route.Rescue(m.site, m.states, net, routes, m.standby)
			}
			followed := c.holds.id != 0 || m.site.ReturnPath != site.ReturnAny
			at, places[key] = len(places), len(places)
			view.groups = append(view.groups, group{route.Group{Routes: routes}, c.clientNet, followed})
		}
		view.groups[at].Clients = append(view.groups[at].Clients, c.clients...)
	}
	return view.groups
}

// publishTable tells the planner which routes clients have: each those of the plan that it holds.
func (m *Manager) publishTable() {
	old := m.view.Load().table
	table := site.NewTable(len(m.site.Nets))
	for net := range table.Rows {
		view := &m.shares.nets[net]
		if !view.hasRows {
			view.rows, view.hasRows = m.rowsInForce(site.NetID(net)), true
		}
		table.Rows[net] = view.rows
	}
	sameRow := func(a, b site.Row) bool {
		return a.Priority == b.Priority && slices.Equal(a.Routers, b.Routers) && slices.Equal(a.Clients, b.Clients)
	}
	if !slices.EqualFunc(table.Rows, old.Rows, func(a, b []site.Row) bool { return slices.EqualFunc(a, b, sameRow) }) {
		m.publish(func(v *view) { v.table = table })
	}
}

func (m *Manager) rowsInForce(net site.NetID) []site.Row {
	cohorts := m.shares.cohorts
	if len(cohorts) == 0 || !m.site.Nets[net].Managed {
		return m.site.Routes.Rows[net]
	}
	differs := func(c cohort) bool {
		routes := c.holds.index.List(net, c.clients[0])
		return c.holds != cohorts[0].holds || c.applies && len(routes) > 0 && routes.Live(m.states) == 0
	}
	if !slices.ContainsFunc(cohorts, differs) {
		return cohorts[0].holds.index.Table.Rows[net]
	}
	var groups []route.Group
	for _, g := range m.groups(net) {
		groups = append(groups, g.Group)
	}
	return route.Rows(m.site, groups)
}

func (m *Manager) serverBundle(n *node) *bundle {
	net := m.site.Servers[n.server].Net
	view, key := &m.shares.nets[net], serverClass{n.UDSP, n.rules.foreignKey()}
	if b := view.servers[key]; b != nil && n.trial == nil {
		return b
	}
	b := &bundle{apply: true}
	// A client is named by one rule at most: the site's own, a trial's, a job's, or else the plan's.
	claimed := site.NewNodeSet(len(m.site.Nodes))
	copy(claimed, m.covered(n))
	if n.UDSP {
		m.addJobRules(b, n, net, claimed)
	}
	jobRules := len(b.rules)
	for _, clientNet := range m.clientNets {
		var all, followed []route.Group
		for _, g := range m.groups(net) {
			if g.clientNet != clientNet {
				continue
			}
			if all = append(all, g.Group); g.followed {
				followed = append(followed, g.Group)
			}
		}
		if len(all) == 0 {
			continue
		}
		reaches := func(id site.RouterID) bool { return route.NIDOn(m.gateways[id].nids, clientNet) != "" }
		routes := route.Demote(m.states, route.ServerRoutes(m.site, net, all, m.standby, reaches), m.standby)
		if n.UDSP {
			for _, pin := range route.Pins(m.states, routes, followed) {
				m.addRule(b, rule{}, pin, claimed)
			}
		} else if n.trial.covers(clientNet) {
			routes = route.Trial(m.states, routes, n.trial.router)
		}
		if share := m.newNetShare(net, clientNet, m.site.Nets[net].Name, routes, drainServers, false); share != nil {
			b.nets = append(b.nets, share)
		}
	}
	if n.trial == nil {
		if view.servers == nil {
			view.servers, view.pinned = map[serverClass]*bundle{}, false
		}
		view.servers[key], view.pinned = b, view.pinned || len(b.rules) > jobRules
	}
	return b
}

func (m *Manager) addJobRules(b *bundle, n *node, net site.NetID, claimed site.NodeSet) {
	if t := n.trial; t != nil {
		pin := route.Pin{Routers: []site.RouterID{t.router}, Clients: []site.NodeID{t.targets[0].node.id}}
		m.addRule(b, rule{job: "ostler-check", expires: t.started.Add(trialLimit)}, pin, claimed)
	}
	for _, id := range slices.Sorted(maps.Keys(m.jobs)) {
		job := m.jobs[id]
		for _, pin := range job.pins[net] {
			pin.Routers = slices.DeleteFunc(slices.Clone(pin.Routers), func(r site.RouterID) bool { return m.states[r] != site.RouterUp })
			m.addRule(b, rule{job: id, expires: job.expires}, pin, claimed)
		}
	}
}

// addRule claims those of a pin's clients that are still free.
func (m *Manager) addRule(b *bundle, r rule, pin route.Pin, claimed site.NodeSet) {
	for _, id := range pin.Routers {
		if nids := m.gateways[id].nids; len(nids) > 0 {
			r.routers = append(r.routers, nids[0])
		}
	}
	if len(r.routers) == 0 {
		return
	}
	for _, id := range pin.Clients {
		if claimed.Has(id) {
			continue
		}
		claimed.Add(id)
		client := m.byID[id]
		for _, address := range client.nids {
			if len(client.nids) == 1 || route.OnNet(address, client.clientNet) {
				r.clients = append(r.clients, address)
			}
		}
	}
	if len(r.clients) > 0 {
		b.rules = append(b.rules, r)
	}
}
