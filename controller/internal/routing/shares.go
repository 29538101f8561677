package routing

import (
	"math"
	"slices"
	"strconv"
	"time"
	"unique"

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

	cohorts []cohort
	nets    []netView // by NetID
	bundles map[class]*bundle
	covered map[string]coverage
	ranges  map[string][]string
}

// bundle is a share without its version.
type bundle struct {
	apply  bool
	reason string
	nets   []*netShare
	rules  []rule
	// The directive that was last made of it, which serves every node of a class in one dispatch.
	directive *pb.ConnectResponse
}

var (
	observing = bundle{reason: "applying is off for this node"}
	frozen    = bundle{reason: "all changes are frozen"}
)

// netShare is one node's routes to one net.
type netShare struct {
	net     site.NetID // whose routers these are
	routes  route.List
	message *pb.NetRoutes
	content unique.Handle[string]
}

type rule struct {
	job              string
	expires          time.Time
	clients, routers []string
}

func (b *bundle) equal(other *bundle) bool {
	return b == other || other != nil && b.apply == other.apply && b.reason == other.reason &&
		slices.EqualFunc(b.nets, other.nets, func(x, y *netShare) bool { return x.content == y.content }) &&
		slices.EqualFunc(b.rules, other.rules, func(x, y rule) bool {
			return x.job == y.job && x.expires.Equal(y.expires) && slices.Equal(x.routers, y.routers) && slices.Equal(x.clients, y.clients)
		})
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

// dispatch returns a share for each connected node whose share has changed.
func (m *Manager) dispatch() (outbox []directive) {
	s := &m.shares
	if start := time.Now(); s.regroupSoon && !start.Before(s.nextRegroup) {
		m.regroup()
		// Every server's rules are then written anew. Resting after it keeps the lock free for failover.
		defer func() { s.nextRegroup = time.Now().Add(max(regroupEvery, 4*time.Since(start))) }()
	}
	if !s.due && (!s.withheld || time.Now().Before(s.urgentUntil)) {
		return nil
	}
	if s.addressesStale {
		m.invalidateAll()
	}
	if s.allStale {
		s.bundles = map[class]*bundle{}
		m.publishTable()
	}
	s.sequence++
	term, now := m.config.Term, time.Now()
	version := &pb.Version{Installation: term.Installation, Epoch: term.Epoch, Term: term.Number, Sequence: s.sequence}
	idle, paused := observing, frozen
	s.withheld = false
	for _, n := range m.followers {
		if !n.connected || n.wanted != nil && !s.allStale {
			continue
		}
		switch {
		case !n.applies():
			n.wanted = &idle
		case m.settings.Frozen:
			n.wanted = &paused
		case n.isClient():
			n.wanted = m.clientBundle(n)
		default:
			n.wanted = m.serverBundle(n)
		}
		if !n.wanted.equal(n.told) {
			if now.Before(s.urgentUntil) && m.canWait(n) {
				n.wanted, s.withheld = nil, true
				continue
			}
			outbox = append(outbox, directive{n.name, n.wanted.message(version)})
			if n.sent = s.sequence; !n.wanted.apply {
				n.behind = 0
			} else if n.behind == 0 {
				n.behind, n.behindSince = s.sequence, now
			}
		}
		n.told = n.wanted
	}
	s.due, s.allStale, s.addressesStale, m.surveyDue = false, false, false, true
	return outbox
}

// canWait reports whether a node's traffic is safe without its new share.
func (m *Manager) canWait(n *node) bool {
	if !n.isClient() || n.job != nil || n.trial != nil || n.told == nil || !n.told.apply || !n.wanted.apply {
		return false
	}
	return !slices.ContainsFunc(n.told.nets, func(share *netShare) bool {
		return slices.ContainsFunc(share.routes, func(g route.Gateway) bool {
			return g.Priority == share.routes[0].Priority && m.states[g.Router] != site.RouterUp
		})
	})
}

func (b *bundle) message(version *pb.Version) *pb.ConnectResponse {
	if b.directive.GetRoutes().GetVersion() == version {
		return b.directive
	}
	share := &pb.RouteShare{Version: version, Apply: b.apply, Reason: b.reason, Nets: make([]*pb.NetRoutes, len(b.nets))}
	for i, net := range b.nets {
		share.Nets[i] = net.message
	}
	for _, r := range b.rules {
		message := &pb.SelectionRule{ClientNids: r.clients, RouterNids: r.routers, JobId: r.job}
		if r.job != "" {
			message.LifetimeSeconds = uint32(max(math.Ceil(time.Until(r.expires).Seconds()), 1))
		}
		share.Rules = append(share.Rules, message)
	}
	b.directive = &pb.ConnectResponse{Routes: share}
	return b.directive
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
	content := []byte(to)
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
	share.content = unique.Make(string(append(append(content, '<'), from...)))
	return share
}
