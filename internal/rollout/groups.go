package rollout

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// groups is all that follows from which plan each client holds, and from the clients' addresses. It takes
// a pass over every client for every net, so a Task works it out. It does not depend on routers' health.
type groups struct {
	// plan was current when these were worked out, and pinned lists the nets on which it needs UDSP rules.
	plan   *plan
	pinned []site.NetID
	nets   []netGroups // by NetID
	// clientNets lists the nets on which clients are known to be.
	clientNets []string
	// holders is a host list of the clients that hold each plan, and addresses is their NIDs. Both are ready to be
	// stored.
	holders   map[uint64]string
	addresses []byte
}

type netGroups struct {
	groups []group
	// rows is the routes that clients have while each has a router in service.
	rows []site.Row
	// nodePlan is for the net's servers. It is nil if none of them applies routes.
	nodePlan *nodePlan
}

// group is clients of one client net that have equal routes to a net.
type group struct {
	cohort
	route.Group
}

// cohort is clients that servers need not tell apart.
type cohort struct {
	holds     *plan
	kind      int32
	clientNet string
	applies   bool
}

// grouping is the newest groups, and whether newer ones are due.
type grouping struct {
	groups
	recurring
}

// upToDate reports whether the servers' plans follow what the clients hold now.
func (g *grouping) upToDate() bool { return !g.due && !g.running }

func (m *Machine) regroup(s *Snapshot) (finish func()) {
	result := s.group(true)
	return func() { m.setGroups(result) }
}

func (m *Machine) setGroups(next groups) {
	old := m.grouping.groups
	m.grouping.groups, m.reviewDue = next, true
	// If another plan became current while the Task ran, commit has already set pinned for that one.
	if next.plan == m.current {
		m.pinned = next.pinned
	}
	if !maps.Equal(old.holders, next.holders) {
		m.save(progress)
	}
	// The first groups of a term come from what was stored, so they need not be written back.
	if old.addresses != nil && !bytes.Equal(old.addresses, next.addresses) {
		m.save(clientAddresses)
	}
	// The nodePlans of clients between two plans would otherwise be kept long after the last has moved on.
	maps.DeleteFunc(m.outbox.nodePlans, func(c nodePlanKey, _ *nodePlan) bool { return c.held != c.next })
	for _, n := range m.managedServers() {
		m.enqueue(n)
	}
	m.publishTable()
}

// group works out the groups. It leaves out the servers' plans, which take longest, unless forServers is set.
func (s *state) group(forServers bool) groups {
	result := groups{plan: s.current, pinned: s.pinnedNets(s.current), nets: make([]netGroups, len(s.site.Nets))}
	var cohorts []group
	places, holders := map[cohort]int{}, map[uint64][]*node{}
	for _, n := range s.clients {
		key := cohort{n.holds, n.holds.index.Kind[n.id], n.clientNet, n.applies()}
		cohorts = addTo(cohorts, places, key, n.id)
		if n.holds.id != 0 {
			holders[n.holds.id] = append(holders[n.holds.id], n)
		}
		if n.clientNet != "" && !slices.Contains(result.clientNets, n.clientNet) {
			result.clientNets = append(result.clientNets, n.clientNet)
		}
	}
	slices.Sort(result.clientNets)
	result.holders, result.addresses = map[uint64]string{}, encodeAddresses(s.clients)
	for id, nodes := range holders {
		result.holders[id] = allNames(nodes)
	}
	ranges := map[string][]string{}
	for i := range result.nets {
		id, net := site.NetID(i), &result.nets[i]
		net.rows = s.site.Routes.Rows[id]
		if !s.site.Nets[id].Managed || len(cohorts) == 0 {
			continue
		}
		net.groups, net.rows = groupsOf(id, cohorts), cohorts[0].holds.index.Table.Rows[id]
		if slices.ContainsFunc(cohorts, func(c group) bool { return c.holds != cohorts[0].holds }) {
			net.rows = s.rowsOf(net.groups, func(g group) route.List { return g.Routes })
		}
	}
	for i := range result.nets {
		if forServers && slices.ContainsFunc(s.servers[i], (*node).applies) {
			result.nets[i].nodePlan = s.serverPlan(site.NetID(i), result.nets[i].groups, ranges)
		}
	}
	return result
}

// addTo adds clients to the group of a key, which is made if it is new.
func addTo(list []group, places map[cohort]int, key cohort, clients ...site.NodeID) []group {
	at, ok := places[key]
	if !ok {
		at, places[key], list = len(list), len(list), append(list, group{cohort: key})
	}
	list[at].Clients = append(list[at].Clients, clients...)
	return list
}

// groupsOf joins the cohorts whose routes to a net are equal. Clients without any are left out.
func groupsOf(net site.NetID, cohorts []group) (list []group) {
	places := map[cohort]int{}
	for _, c := range cohorts {
		key := c.cohort
		key.kind = c.holds.index.Number(net, c.Clients[0])
		if key.kind != 0 {
			list = addTo(list, places, key, c.Clients...)
		}
	}
	for i, g := range list {
		list[i].Routes = g.holds.index.Lists[net][g.kind]
	}
	return list
}

func (s *state) rowsOf(list []group, routes func(group) route.List) []site.Row {
	plain := make([]route.Group, len(list))
	for i, g := range list {
		plain[i] = route.Group{Routes: routes(g), Clients: g.Clients}
	}
	return route.Rows(s.site, plain)
}

// serverPlan returns the plan of a net's servers. The ranges map caches the NIDs of each set of clients, since most
// sets recur from net to net.
func (s *state) serverPlan(net site.NetID, list []group, ranges map[string][]string) *nodePlan {
	p := &nodePlan{Plan: resource.Plan{Site: s.siteID, Apply: true, Standby: s.standby, Server: true, Net: net}}
	for _, g := range list {
		var key []byte
		for _, id := range g.Clients {
			key = binary.AppendUvarint(key, uint64(id))
		}
		if _, known := ranges[string(key)]; !known {
			ranges[string(key)] = s.nidRanges(g.Clients)
		}
		// Where the site's servers take their routers in turn, they go on doing so for the site's own table.
		followed := g.holds.id != 0 || s.site.ReturnPath != site.ReturnAny
		p.Groups = append(p.Groups, resource.Group{ClientNet: g.clientNet, Routes: g.Routes, Clients: ranges[string(key)], Applies: g.applies, Followed: followed})
	}
	p.body = resource.Encode(&p.Plan)
	return p
}

// nidRanges writes the NIDs by which servers know some clients as LNet's ranges.
func (s *state) nidRanges(clients []site.NodeID) []string {
	nids := make([]string, 0, len(clients))
	for _, id := range clients {
		n := s.client(id)
		for _, address := range n.nids {
			if len(n.nids) == 1 || route.OnNet(address, n.clientNet) {
				nids = append(nids, address)
			}
		}
	}
	return nid.Compress(nids)
}

// InForce is the routers and routes that really carry data. Nothing in it is ever changed.
type InForce struct {
	Routers []site.RouterState
	// Table gives each client the routes of the plan that it holds.
	Table *site.Table
	// ServerRouters is as in site.State.
	ServerRouters map[site.ServerID][]site.RouterID
}

// Overlay sets a state's routers, its routes and its servers' choice of routers.
func (f *InForce) Overlay(state *site.State) {
	state.Routers, state.Routes = slices.Clone(f.Routers), f.Table
	state.ServerRouters = make(map[site.ServerID][]site.RouterID, len(f.ServerRouters))
	maps.Copy(state.ServerRouters, f.ServerRouters)
}

// publish has the next Ready tell the planner what is in force.
func (m *Machine) publish() { m.ready.InForce = new(m.inForce) }

// publishTable works out the clients' routes after a change of the groups or of routers' states, and publishes them if
// they differ.
func (m *Machine) publishTable() {
	table := site.NewTable(len(m.site.Nets))
	for id, net := range m.grouping.nets {
		table.Rows[id] = net.rows
		// Clients whose own routers are all out have taken the net's others.
		if slices.ContainsFunc(net.groups, func(g group) bool { return g.applies && g.Routes.Live(m.states) == 0 }) {
			table.Rows[id] = m.rowsOf(net.groups, func(g group) route.List {
				if !g.applies {
					return g.Routes
				}
				return route.Rescue(m.states, m.site.Nets[id].Routers, g.Routes, m.standby)
			})
		}
	}
	sameRow := func(a, b site.Row) bool {
		return a.Priority == b.Priority && slices.Equal(a.Routers, b.Routers) && slices.Equal(a.Clients, b.Clients)
	}
	sameNet := func(a, b []site.Row) bool { return slices.EqualFunc(a, b, sameRow) }
	if m.inForce.Table == nil || !slices.EqualFunc(table.Rows, m.inForce.Table.Rows, sameNet) {
		m.inForce.Table = table
		m.publish()
	}
}
