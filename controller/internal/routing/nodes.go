package routing

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/intern"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxNIDs is more interfaces than LNet gives one node by default.
const maxNIDs = 256

// node is a client, a router, or a server behind routers.
type node struct {
	name   string
	id     site.NodeID   // or None
	router site.RouterID // or None
	server site.ServerID // or None

	facts
	nids      []string // the site's, or else the agent's
	siteNIDs  []string
	clientNet string
	connected bool
	left      time.Time // when its agent last did
	enabled   bool      // by an administrator

	// What it last reported. real is nil if its table is unknown.
	reported bool
	askedAt  time.Time // for its table
	real     *table
	rules    *reportedRules
	problem  string
	flag     string // why it is suspected itself

	// A client uses the plan that it holds, and has the current plan's routes on standby.
	holds    *plan
	trimming bool // its share removes the routes that are not in it
	job      *steering
	trial    *trial

	wanted                  *bundle // nil until it is worked out again
	told                    *bundle // what was sent on this connection
	lackings                int     // since it last accepted a share
	sent, accepted, applied uint64
	behind                  uint64 // the oldest share that is not yet applied, or 0
	behindSince, appliedAt  time.Time
	strays                  strays
	pings                   []*pb.Ping
}

// facts is what an agent has said of its node. It is stored, since a new leader must be able
// to act for nodes that it has not heard from, such as a dead router.
type facts struct {
	NIDs     []string `json:"nids,omitempty"` // only where they are not the site's
	MayApply bool     `json:"may_apply,omitempty"`
	UDSP     bool     `json:"udsp,omitempty"`
	// Before214 says that its Lustre chooses the router for written data by itself.
	Before214 bool `json:"before_2_14,omitempty"`
}

func (n *node) isClient() bool { return n.router == site.None && n.server == site.None }

// applies reports whether ostler may change the node's table.
func (n *node) applies() bool { return n.enabled && n.MayApply }

// active reports whether the node can be expected to follow its share.
func (n *node) active() bool { return n.connected && n.applies() && (n.real != nil || !n.reported) }

// settled reports whether the node has read back the newest share that it should have.
func (n *node) settled() bool { return n.wanted != nil && n.sent != 0 && n.applied == n.sent }

// fleet is the nodes and their addresses.
type fleet struct {
	byName   map[string]*node // never changed after Open
	byID     []*node          // by NodeID; nil for a server on the fabric
	clients  []*node
	servers  [][]*node // by NetID
	gateways []*node   // by RouterID
	// followers is the servers of managed nets and then the clients: those who get shares.
	followers []*node

	owners     map[string]*node // by NID
	routerNets []string         // the nets on routers' client side
	clientNets []string         // those of them on which clients are known to be
	addresses  int              // rises when a router's NIDs change
	tables     intern.Pool[lnetctl.Digest, table]
}

func newFleet(s *site.Site) fleet {
	all := map[string]*node{}
	owners := map[string]*node{}
	add := func(name string, nids []string) *node {
		n := &node{name: name, id: site.None, router: site.None, server: site.None, nids: nids, siteNIDs: nids}
		all[name] = n
		for _, address := range nids {
			owners[address] = n
		}
		return n
	}
	byID, servers := make([]*node, len(s.Nodes)), make([][]*node, len(s.Nets))
	var clients, gateways, followers []*node
	for _, id := range route.Clients(s) {
		n := add(s.Nodes[id].Name, s.Nodes[id].NIDs)
		n.id, byID[id], clients = id, n, append(clients, n)
	}
	for id, router := range s.Routers {
		n := add(router.Name, s.Nodes[router.Node].NIDs)
		n.id, n.router, gateways = router.Node, site.RouterID(id), append(gateways, n)
	}
	for id, server := range s.Servers {
		if server.Net == site.None {
			continue
		}
		n := add(server.Name, server.NIDs)
		n.server, servers[server.Net] = site.ServerID(id), append(servers[server.Net], n)
		if s.Nets[server.Net].Managed {
			followers = append(followers, n)
		}
	}
	return fleet{byName: all, byID: byID, clients: clients, servers: servers, gateways: gateways, followers: append(followers, clients...), owners: owners}
}

// Register takes an agent that has connected, or connected again.
func (m *Manager) Register(registration *pb.Registration) {
	n := m.byName[registration.GetName()]
	if n == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hangUp(n)
	n.connected, m.shares.due = true, true
	m.learn(n, registration.GetNids(), registration.GetLustreVersion())
	if n.MayApply != registration.GetMayApply() && n.router == site.None {
		n.MayApply = registration.GetMayApply()
		m.factsChanged(n)
	}
}

// Disconnect notes that an agent has gone. That says nothing of its node, whose table stays as it was.
func (m *Manager) Disconnect(name string) {
	if n := m.byName[name]; n != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.hangUp(n)
		n.left, m.lastLeft = time.Now(), time.Now()
	}
}

func (m *Manager) hangUp(n *node) {
	for len(n.pings) > 0 {
		m.takePing(n, &pb.PingResult{Id: n.pings[0].GetId()})
	}
	n.connected, n.reported, n.problem, n.flag = false, false, "", ""
	n.wanted, n.told, n.lackings, n.sent, n.accepted, n.applied, n.behind = nil, nil, 0, 0, 0, 0, 0
	delete(m.unread.statuses, n)
	m.surveyDue = true
}

// learn takes a node's NIDs and Lustre version from its agent.
func (m *Manager) learn(n *node, claimed []string, version string) {
	if old := route.Older(version, 14); version != "" && old != n.Before214 {
		n.Before214 = old
		m.factsChanged(n)
	}
	var nids []string
	for _, text := range claimed[:min(len(claimed), maxNIDs)] {
		parsed, err := nid.Parse(text)
		if err != nil || parsed.Net == "lo" {
			continue
		}
		// Addresses are reused as clients come and go, but nobody takes one from the site file,
		// from a router or a server, or from a node that is connected.
		owner := m.owners[parsed.String()]
		if owner == nil || owner == n || owner.isClient() && len(owner.siteNIDs) == 0 && !owner.connected {
			nids = append(nids, parsed.String())
		}
	}
	if m.setNIDs(n, nids) {
		m.factsChanged(n)
		if n.router != site.None {
			m.indexRouters()
		} else if n.isClient() {
			m.shares.ranges = nil
			m.updateCoverage(n)
		}
	}
}

// setNIDs merges an agent's word with what is known, and reports whether that changed anything.
func (m *Manager) setNIDs(n *node, nids []string) bool {
	if len(nids) == 0 {
		return false
	}
	if len(n.siteNIDs) > 0 {
		// The site holds, except on which NID is primary: a UDSP rule that names another does nothing.
		at := max(slices.Index(n.siteNIDs, nids[0]), 0)
		nids = slices.Concat(n.siteNIDs[at:at+1], n.siteNIDs[:at], n.siteNIDs[at+1:])
	} else if n.router != site.None {
		// Others still know a router by an interface that it has lost.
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
		if other := m.owners[address]; other != nil && other != n {
			other.nids = slices.DeleteFunc(slices.Clone(other.nids), func(a string) bool { return a == address })
			other.NIDs = other.nids
		}
		m.owners[address] = n
	}
	if n.nids, n.NIDs = nids, nids; slices.Equal(nids, n.siteNIDs) {
		n.NIDs = nil
	}
	n.clientNet = route.ClientNet(n.nids, m.routerNets)
	return true
}

func (m *Manager) factsChanged(n *node) {
	n.wanted, m.shares.due = nil, true
	if n.isClient() {
		m.shares.regroupSoon = true
		m.save(clientFacts)
	} else {
		m.save(otherFacts)
	}
}

// indexRouters derives whatever depends on the routers' NIDs.
func (m *Manager) indexRouters() {
	m.addresses++
	m.shares.addressesStale, m.shares.due, m.surveyDue = true, true, true
	nets := route.RouterNets(m.site, func(id site.RouterID) []string { return m.gateways[id].nids })
	if slices.Equal(nets, m.routerNets) {
		return
	}
	m.routerNets, m.shares.regroupSoon, m.shares.ranges = nets, true, nil
	for _, n := range m.clients {
		n.clientNet = route.ClientNet(n.nids, nets)
	}
}

// names writes nodes as a host list.
func names(nodes []*node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.name
	}
	return hostlist.Compress(list)
}

func (m *Manager) routerNames(ids ...site.RouterID) string { return route.RouterNames(m.site, ids) }
