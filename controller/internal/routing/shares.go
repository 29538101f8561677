package routing

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// shares holds what has been worked out for nodes, and what must be again.
type shares struct {
	first, sequence uint64 // every share of this Manager has a sequence above first

	due            bool // some node may need a new share
	allStale       bool
	regroupSoon    bool
	addressesStale bool
	nextRegroup    time.Time
	// Until urgentUntil, clients that send nothing through a lost router wait for their new shares.
	urgentUntil time.Time
	withheld    bool
	// waiting says that some clients' shares wait for room in the window.
	waiting bool
	window  window

	cohorts []cohort
	nets    []netView // by NetID
	bundles map[class]*bundle
	covered map[string]coverage
	ranges  map[string][]string
}

// class is clients that get the same share.
type class struct {
	holds          *plan
	kind, nextKind int32
	clientNet      string
	trimming       bool
}

// netClass is clients that get the same routes to one net.
type netClass struct {
	holds          *plan
	list, nextList int32
	clientNet      string
	trimming       bool
}

// invalidate has the shares that mention some nets worked out again.
func (m *Manager) invalidate(nets ...site.NetID) {
	for _, net := range nets {
		m.shares.nets[net] = netView{pinned: m.shares.nets[net].pinned}
	}
	m.shares.allStale, m.shares.due, m.surveyDue = true, true, true
	signal(m.wake)
}

func (m *Manager) invalidateAll() {
	for net := range m.site.Nets {
		m.invalidate(site.NetID(net))
	}
}

// reconsider has one node's share worked out again. A route that it loses is left in place until the servers agree.
func (m *Manager) reconsider(n *node) {
	n.wanted, n.trimming, m.shares.due, m.surveyDue = nil, false, true, true
}

func (m *Manager) clientBundle(n *node) *bundle {
	key := class{n.holds, n.holds.index.Kind[n.id], m.current.index.Kind[n.id], n.clientNet, n.trimming}
	alone := n.job != nil || n.trial != nil
	if b := m.shares.bundles[key]; b != nil && !alone {
		return b
	}
	b := &bundle{apply: true}
	for i := range m.site.Nets {
		if !m.site.Nets[i].Managed {
			continue
		}
		if share := m.clientNetShare(n, site.NetID(i)); share != nil {
			b.nets = append(b.nets, share)
		}
	}
	if !alone {
		m.shares.bundles[key] = b
	}
	return b
}

func (m *Manager) clientNetShare(n *node, net site.NetID) *netShare {
	view, name := &m.shares.nets[net], m.site.Nets[net].Name
	key := netClass{n.holds, n.holds.index.Number(net, n.id), m.current.index.Number(net, n.id), n.clientNet, n.trimming}
	lent := n.job.lent(net, n.id)
	alone := len(lent) > 0 || n.trial.covers(name)
	if share, ok := view.clients[key]; ok && !alone {
		return share
	}
	routes := route.Rescue(m.site, m.states, net, n.holds.index.List(net, n.id), m.standby)
	for _, g := range m.current.index.List(net, n.id) {
		if !routes.Has(g.Router) {
			routes = routes.With(g.Router, m.standby)
		}
	}
	// Written data takes the server's router only if that is one of the client's gateways.
	for _, router := range lent {
		routes = routes.With(router, m.standby)
	}
	routes = route.Demote(m.states, routes, m.standby)
	if n.trial.covers(name) {
		routes = route.Trial(m.states, routes, n.trial.router)
	}
	share := m.newNetShare(net, name, n.clientNet, routes, drainClients, n.trimming)
	if !alone {
		if view.clients == nil {
			view.clients = map[netClass]*netShare{}
		}
		view.clients[key] = share
	}
	return share
}

// newNetShare addresses routes to the net called to, for a node on the net called from. Routers whose drain has
// reached the given stage are removed, as are, when trimming, the net's routers that are not listed.
// It returns nil if no route can be addressed.
func (m *Manager) newNetShare(net site.NetID, to, from string, routes route.List, removeAt drainStage, trimming bool) *netShare {
	share := &netShare{net: net, message: &pb.NetRoutes{Net: route.PlainNet(to)}}
	content := []byte(to + " from " + from)
	removed := func(id site.RouterID) bool { d := m.routers[id].drain; return d != nil && d.Stage >= removeAt }
	for _, g := range routes {
		nids := m.gateways[g.Router].nids
		address := route.NIDOn(nids, from)
		if address == "" {
			trimming = false // a route that cannot be added must not be made room for
		}
		if address == "" || removed(g.Router) {
			continue
		}
		gateway := &pb.Gateway{Nid: address, Priority: uint32(g.Priority), Dead: m.states[g.Router] != site.RouterUp}
		gateway.Aliases = slices.DeleteFunc(slices.Clone(nids), func(other string) bool { return other == address })
		share.routes, share.message.Gateways = append(share.routes, g), append(share.message.Gateways, gateway)
		content = strconv.AppendBool(strconv.AppendInt(append(content, '|'), int64(g.Priority), 10), gateway.Dead)
		for _, known := range nids {
			content = append(append(content, known...), ' ')
		}
	}
	if len(share.routes) == 0 {
		return nil
	}
	for _, id := range m.site.Nets[net].Routers {
		if !share.routes.Has(id) && (trimming || removed(id)) {
			share.message.Remove = append(share.message.Remove, m.gateways[id].nids...)
		}
	}
	for _, address := range share.message.Remove {
		content = append(append(content, '-'), address...)
	}
	sum := sha256.Sum256(content)
	share.message.Digest = binary.BigEndian.Uint64(sum[:]) | 1
	return share
}
