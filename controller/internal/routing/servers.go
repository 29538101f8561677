package routing

import (
	"encoding/binary"
	"maps"
	"slices"

	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// maxCachedRanges only limits sharing: the cache then starts afresh.
const maxCachedRanges = 4096

// serverClass is servers of a net that get the same share.
type serverClass struct {
	udsp    bool
	foreign string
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
	var loans []route.Pin
	if n.UDSP {
		loans = m.addJobRules(b, n, net, claimed)
	}
	jobRules := len(b.rules)
	for _, clientNet := range m.clientNets {
		var followed, others []route.Group
		for _, g := range m.groups(net) {
			if g.clientNet == clientNet && g.followed {
				followed = append(followed, g.Group)
			} else if g.clientNet == clientNet {
				others = append(others, g.Group)
			}
		}
		if len(followed)+len(others) == 0 {
			continue
		}
		reaches := func(id site.RouterID) bool { return route.NIDOn(m.gateways[id].nids, clientNet) != "" }
		routes := route.Demote(m.states, route.ServerRoutes(m.site, net, slices.Concat(followed, others), m.standby, reaches), m.standby)
		if n.UDSP {
			var pins []route.Pin
			routes, pins = route.Follow(m.states, routes, followed, others, loans)
			for _, pin := range pins {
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

// addJobRules adds the rules that expire, and returns what the jobs are lent.
func (m *Manager) addJobRules(b *bundle, n *node, net site.NetID, claimed site.NodeSet) (loans []route.Pin) {
	if t := n.trial; t != nil {
		pin := route.Pin{Routers: []site.RouterID{t.router}, Clients: []site.NodeID{t.targets[0].node.id}}
		m.addRule(b, rule{job: "ostler-check", expires: t.started.Add(trialLimit)}, pin, claimed)
	}
	for _, id := range slices.Sorted(maps.Keys(m.jobs)) {
		job := m.jobs[id]
		for _, pin := range job.pins[net] {
			pin.Routers = slices.DeleteFunc(slices.Clone(pin.Routers), func(r site.RouterID) bool { return m.states[r] != site.RouterUp })
			m.addRule(b, rule{job: id, expires: job.expires}, pin, claimed)
			loans = append(loans, pin)
		}
	}
	return loans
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
	free := make([]site.NodeID, 0, len(pin.Clients))
	for _, id := range pin.Clients {
		if !claimed.Has(id) {
			claimed.Add(id)
			free = append(free, id)
		}
	}
	if r.clients = m.ranges(free); len(r.clients) > 0 {
		b.rules = append(b.rules, r)
	}
}

// ranges writes clients' NIDs as LNet ranges. Most sets recur, from net to net and from one change to the next.
func (m *Manager) ranges(clients []site.NodeID) []string {
	key := make([]byte, 0, 3*len(clients))
	for _, id := range clients {
		key = binary.AppendUvarint(key, uint64(id))
	}
	if ranges, ok := m.shares.ranges[string(key)]; ok {
		return ranges
	}
	nids := make([]string, 0, len(clients))
	for _, id := range clients {
		client := m.byID[id]
		for _, address := range client.nids {
			if len(client.nids) == 1 || route.OnNet(address, client.clientNet) {
				nids = append(nids, address)
			}
		}
	}
	if len(m.shares.ranges) == 0 || len(m.shares.ranges) >= maxCachedRanges {
		m.shares.ranges = map[string][]string{}
	}
	ranges := nid.Compress(nids)
	m.shares.ranges[string(key)] = ranges
	return ranges
}
