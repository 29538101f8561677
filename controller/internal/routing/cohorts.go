package routing

import (
	"slices"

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

// regroup sorts the clients into cohorts.
func (m *Manager) regroup() {
	s := &m.shares
	s.cohorts, m.clientNets = nil, nil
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
	s.regroupSoon = false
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
