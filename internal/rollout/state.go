package rollout

import (
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// state is what is known of the nodes, the routers and the plans.
type state struct {
	site         *site.Site
	siteID       string // the Site of every resource
	limits       route.Limits
	redialTime   time.Duration
	started, now time.Time

	// nodes holds every node, and the four lists below point into it.
	nodes   []node
	clients []*node
	servers [][]*node // by NetID
	// routerNodes is indexed by RouterID.
	routerNodes []*node
	// managedNodes holds the nodes whose tables ostler may manage: the servers of managed nets, and then the clients.
	// managedServers relies on that order.
	managedNodes []*node
	// byName and byID give places in nodes. They are never changed.
	byName map[string]int
	byID   []int

	owners     map[string]string // the name of the node that has each NID; nil in a Snapshot
	routerNets []string          // the nets on the routers' client side

	routers []router           // by RouterID
	states  []site.RouterState // health and drains together; replaced, never changed
	health  *health            // as last broadcast

	settings settings
	stored   map[uint64]*storedPlan
	current  *plan
	sitePlan *plan
	// pinned lists the nets on which the current plan needs UDSP rules.
	pinned []site.NetID
	// standby is route.Standby of the plans. It never falls within a term, since a change costs every node deletions.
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
	// All nodes start with this empty entry, so that node.agent is never nil.
	noAgent := &telemetry.Node{}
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

// listNodes builds the lists that point into nodes. A Snapshot builds them again, so that they point into its copy.
func (s *state) listNodes() {
	s.clients, s.managedNodes = make([]*node, 0, len(s.nodes)), make([]*node, 0, len(s.nodes))
	s.servers, s.routerNodes = make([][]*node, len(s.site.Nets)), nil
	for i := range s.nodes {
		switch n := &s.nodes[i]; {
		case n.router != site.None:
			s.routerNodes = append(s.routerNodes, n)
		case n.server != site.None:
			s.servers[s.netOf(n)] = append(s.servers[s.netOf(n)], n)
			if s.site.Nets[s.netOf(n)].Managed {
				s.managedNodes = append(s.managedNodes, n)
			}
		default:
			s.clients, s.managedNodes = append(s.clients, n), append(s.managedNodes, n)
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
func (s *state) managedServers() []*node { return s.managedNodes[:len(s.managedNodes)-len(s.clients)] }

// seconds is the time as package route takes it.
func (s *state) seconds() float64 { return s.now.Sub(s.started).Seconds() }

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
