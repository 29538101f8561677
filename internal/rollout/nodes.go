package rollout

import (
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// maxNIDs is more interfaces than LNet gives one node by default.
const maxNIDs = 256

// node is a client, a router, or a server behind routers. A copy of it is safe to read on another goroutine:
// whatever it points to is replaced and never changed, except for job and trial.
type node struct {
	name   string
	id     site.NodeID   // or None
	router site.RouterID // or None
	server site.ServerID // or None

	// agent points into the registry of nodes, or to nothing but zeros if no agent has ever registered here.
	agent *telemetry.Registration
	// before214 says that its Lustre chooses the router for written data by itself.
	before214 bool
	connected bool
	left      time.Time // when its agent last disconnected
	enabled   bool      // by an administrator

	nids      []string // the site's, or else the agent's
	siteNIDs  []string
	clientNet string
	udsp      bool // a server has been seen to have selection rules

	// A client uses the plan that it holds, and keeps the current plan's routes on standby.
	holds *plan
	// trimming has a client delete the routes that it no longer needs.
	trimming bool
	job      *steering
	trial    *trial

	// queued says that its plan and orders have yet to be worked out again.
	queued   bool
	part     *part   // as last sent
	orders   *orders // as last sent
	versions [resource.KindLimit]version
	// behindSince is when it was sent the oldest version that it has not applied.
	behindSince, appliedAt time.Time

	// reported says that it has sent a table on this connection. The table is nil if it is unknown.
	reported bool
	table    *table
	flag     string // why it is suspected, rather than a router
}

func (n *node) isClient() bool { return n.router == site.None && n.server == site.None }

func (n *node) outdated() bool { return n.agent.Outdated() }

// mayApply reports whether the node's agent is able and willing to change its table.
func (n *node) mayApply() bool { return n.agent.MayApply && !n.outdated() }

// applies reports whether ostler may change the node's table.
func (n *node) applies() bool { return n.enabled && n.mayApply() }

// unreadable reports whether the node's agent has said that it cannot read its table.
func (n *node) unreadable() bool { return n.reported && n.table == nil }

// active reports whether the node can be expected to follow its resources now.
func (n *node) active() bool { return n.connected && n.applies() && !n.unreadable() }

// state is what is known of the nodes, the routers and the plans.
type state struct {
	site         *site.Site
	siteID       string // the Site of every resource
	limits       route.Limits
	redialTime   time.Duration
	started, now time.Time

	// nodes holds every node, and the four lists below point into it.
	nodes     []node
	clients   []*node
	servers   [][]*node // by NetID
	gateways  []*node   // by RouterID
	followers []*node   // whose tables ostler may manage: the servers of managed nets, and then the clients
	// byName and byID give places in nodes. They are never changed.
	byName map[string]int
	byID   []int

	owners     map[string]string // the name of the node that has each NID; nil in a Snapshot
	routerNets []string          // the nets on the routers' client side

	routers []router           // by RouterID
	states  []site.RouterState // health and drains together; replaced, never changed

	settings settings
	stored   map[uint64]*storedPlan
	current  *plan
	sitePlan *plan
	// pinned lists the nets on which the current plan needs UDSP rules.
	pinned  []site.NetID
	standby int

	// decoded spares a Snapshot from parsing a table that many nodes have reported. It is nil in a Machine.
	decoded map[differences]resource.Table
}

// Snapshot is a copy of a Machine's state, for work that takes too long to do between two reports.
// It belongs to one goroutine, which need not be the Machine's.
type Snapshot struct{ state }

// Snapshot copies the state. At the largest sites that takes a few milliseconds.
func (m *Machine) Snapshot(now time.Time) *Snapshot {
	s := &Snapshot{m.state}
	s.now, s.owners, s.decoded = now, nil, map[differences]resource.Table{}
	s.nodes, s.routers, s.stored = slices.Clone(m.nodes), slices.Clone(m.routers), maps.Clone(m.stored)
	s.listNodes()
	return s
}

func newState(now time.Time, config Config) state {
	machine := config.Site
	s := state{
		site: machine, siteID: identify(machine), limits: config.Limits, redialTime: config.RedialTime, started: now, now: now,
		byName: map[string]int{}, byID: make([]int, len(machine.Nodes)), owners: map[string]string{},
		routers: make([]router, len(machine.Routers)), stored: map[uint64]*storedPlan{},
		sitePlan: newPlan(machine, 0, "the site file", machine.Routes),
	}
	noAgent := &telemetry.Registration{}
	add := func(name string, nids []string, id site.NodeID, router site.RouterID, server site.ServerID) {
		s.byName[name] = len(s.nodes)
		if id != site.None {
			s.byID[id] = len(s.nodes)
		}
		s.nodes = append(s.nodes, node{name: name, id: id, router: router, server: server, agent: noAgent, nids: nids, siteNIDs: nids, holds: s.sitePlan})
		for _, address := range nids {
			s.owners[address] = name
		}
	}
	for id, server := range machine.Servers {
		if server.Net != site.None {
			add(server.Name, server.NIDs, site.None, site.None, site.ServerID(id))
		}
	}
	for _, id := range route.Clients(machine) {
		add(machine.Nodes[id].Name, machine.Nodes[id].NIDs, id, site.None, site.None)
	}
	for id, router := range machine.Routers {
		add(router.Name, machine.Nodes[router.Node].NIDs, router.Node, site.RouterID(id), site.None)
	}
	s.listNodes()
	return s
}

func (s *state) listNodes() {
	s.clients, s.followers = make([]*node, 0, len(s.nodes)), make([]*node, 0, len(s.nodes))
	s.servers, s.gateways = make([][]*node, len(s.site.Nets)), nil
	for i := range s.nodes {
		switch n := &s.nodes[i]; {
		case n.router != site.None:
			s.gateways = append(s.gateways, n)
		case n.server != site.None:
			s.servers[s.netOf(n)] = append(s.servers[s.netOf(n)], n)
			if s.site.Nets[s.netOf(n)].Managed {
				s.followers = append(s.followers, n)
			}
		default:
			s.clients, s.followers = append(s.clients, n), append(s.followers, n)
		}
	}
}

// node returns nil for a name that has no routes to manage, such as a server on the fabric.
func (s *state) node(name string) *node {
	at, ok := s.byName[name]
	if !ok {
		return nil
	}
	return &s.nodes[at]
}

func (s *state) client(id site.NodeID) *node { return &s.nodes[s.byID[id]] }

func (s *state) netOf(server *node) site.NetID { return s.site.Servers[server.server].Net }

func (s *state) managedNets(id site.RouterID) []site.NetID {
	return slices.DeleteFunc(slices.Clone(s.site.Routers[id].Nets), func(net site.NetID) bool { return !s.site.Nets[net].Managed })
}

// managedServers returns the servers whose tables ostler may manage.
func (s *state) managedServers() []*node { return s.followers[:len(s.followers)-len(s.clients)] }

// seconds is the time as package route takes it.
func (s *state) seconds() float64 { return s.now.Sub(s.started).Seconds() }

// awaited reports whether a node's agent is away, but so recently that the leader should wait for it.
func (s *state) awaited(n *node) bool {
	return !n.connected && n.applies() && (s.seconds() < s.limits.Grace || n.isClient() && s.mayBeReturning(n.left))
}

// mayBeReturning reports whether a client's agent that left at some time, or before this term, may still
// be waiting for its turn to connect.
func (s *state) mayBeReturning(left time.Time) bool {
	return s.seconds() < s.limits.Grace+s.redialTime.Seconds() || s.now.Sub(left) < s.redialTime*5/4
}

// Connect takes an agent that has connected, or connected again.
func (m *Machine) Connect(now time.Time, registered *telemetry.Node) {
	n := m.node(registered.Name)
	if n == nil {
		return
	}
	m.now = now
	m.hangUp(n)
	applied := n.applies()
	n.connected, n.agent = true, &registered.Registration
	if n.outdated() {
		n.table = nil // It will report none, so the last one could only grow stale.
	}
	m.grouping.stale = m.grouping.stale || n.applies() != applied
	m.Inventory(now, n.name, registered.NIDs, registered.LustreVersion)
	m.enqueue(n)
}

// Inventory takes the NIDs and the Lustre version that an agent has found. LNet may start after the agent does.
func (m *Machine) Inventory(now time.Time, name string, nids []string, lustreVersion string) {
	n := m.node(name)
	if n == nil {
		return
	}
	m.now = now
	if lustreVersion != "" {
		n.before214 = route.Older(lustreVersion, 14)
	}
	switch changed := m.setNIDs(n, nids); {
	case !changed:
	case n.isClient():
		m.grouping.stale = true
		m.enqueue(n)
	case n.router != site.None:
		m.routerAddressesChanged()
		m.save(otherAddresses)
	default:
		m.save(otherAddresses)
	}
}

// Disconnect notes that an agent has gone. That says nothing of its node, whose table stays as it was.
func (m *Machine) Disconnect(now time.Time, name string) {
	if n := m.node(name); n != nil {
		m.now = now
		m.hangUp(n)
		n.left, m.lastLeft = now, now
	}
}

func (m *Machine) hangUp(n *node) {
	m.abandonPings(n)
	n.connected, n.reported, n.trimming, n.flag, n.behindSince = false, false, false, "", time.Time{}
	clear(n.versions[:])
	m.reviewDue = true
}

// setNIDs merges the NIDs that an agent claims with what is known, and reports whether that changed anything.
func (m *Machine) setNIDs(n *node, claimed []string) bool {
	var nids []string
	for _, text := range claimed[:min(len(claimed), maxNIDs)] {
		parsed, err := nid.Parse(text)
		if err != nil || parsed.Net == "lo" {
			continue
		}
		// Addresses are reused as clients come and go, but nobody takes one from the site file,
		// from a router or a server, or from a node that is connected.
		owner := m.node(m.owners[parsed.String()])
		if owner == nil || owner == n || owner.isClient() && len(owner.siteNIDs) == 0 && !owner.connected {
			nids = append(nids, parsed.String())
		}
	}
	switch {
	case len(nids) == 0:
		return false
	case len(n.siteNIDs) > 0:
		// The site holds, except on which NID is primary: a UDSP rule that names another does nothing.
		at := max(slices.Index(n.siteNIDs, nids[0]), 0)
		nids = slices.Concat(n.siteNIDs[at:at+1], n.siteNIDs[:at], n.siteNIDs[at+1:])
	case n.router != site.None:
		// Other nodes still know a router by an interface that it has lost.
		for _, old := range n.nids {
			if route.NIDOn(nids, route.NetOf(old)) == "" {
				nids = append(nids, old)
			}
		}
	}
	if slices.Equal(nids, n.nids) {
		return false
	}
	for _, old := range n.nids {
		delete(m.owners, old)
	}
	for _, address := range nids {
		if other := m.node(m.owners[address]); other != nil && other != n {
			other.nids = slices.DeleteFunc(slices.Clone(other.nids), func(a string) bool { return a == address })
			m.grouping.stale = true
		}
		m.owners[address] = n.name
	}
	n.nids, n.clientNet = nids, route.ClientNet(nids, m.routerNets)
	return true
}

// routerAddressesChanged derives whatever depends on the routers' NIDs.
func (m *Machine) routerAddressesChanged() {
	m.outbox.routersStale = true
	nets := route.RouterNets(m.site, func(id site.RouterID) []string { return m.gateways[id].nids })
	if slices.Equal(nets, m.routerNets) {
		return
	}
	m.routerNets, m.grouping.stale = nets, true
	for _, n := range m.clients {
		n.clientNet = route.ClientNet(n.nids, nets)
		m.enqueue(n)
	}
}

// names writes nodes as a host list, which is cut short if it is long.
func names(nodes []*node) string { return route.Abridge(allNames(nodes)) }

func allNames(nodes []*node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.name
	}
	return hostlist.Compress(list)
}

func (s *state) routerNames(ids ...site.RouterID) string { return route.RouterNames(s.site, ids) }

// filter returns the nodes that pass a test.
func filter(nodes []*node, test func(*node) bool) (passed []*node) {
	for _, n := range nodes {
		if test(n) {
			passed = append(passed, n)
		}
	}
	return passed
}
