package routing

import (
	"math"
	"slices"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// transition is from the share that a node was told, if any, to the one that it should have.
type transition struct{ told, wanted *bundle }

// parcel is what a transition takes. It serves every node that makes it in one dispatch.
type parcel struct {
	share    *bundle
	message  *pb.ConnectResponse // nil if the share is as it was
	gateways int
	// stopgap is the part of it that takes a client off lost routers. It is nil unless that can be told from the rest.
	stopgap *parcel
}

// harmless reports whether a client's traffic is safe without the parcel.
func (p *parcel) harmless() bool { return p.stopgap != nil && p.stopgap.message == nil }

// dispatch returns a share for each connected node whose share has changed.
func (m *Manager) dispatch() (outbox []directive) {
	s := &m.shares
	if start := time.Now(); s.regroupSoon && !start.Before(s.nextRegroup) {
		m.regroup()
		// Every server's rules are then written anew. Resting after it keeps the lock free for failover.
		defer func() { s.nextRegroup = time.Now().Add(max(regroupEvery, 4*time.Since(start))) }()
	}
	s.window.advance()
	if !s.due && (!s.withheld || time.Now().Before(s.urgentUntil)) && (!s.waiting || s.window.full()) {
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
	parcels := map[transition]*parcel{}
	s.withheld, s.waiting = false, false
	for _, n := range m.followers {
		if !n.connected || n.wanted != nil && !s.allStale {
			continue
		}
		wanted := m.bundleFor(n)
		p := parcels[transition{n.told, wanted}]
		if p == nil {
			if p = newParcel(n.told, wanted, version); n.isClient() && p.message != nil && n.told != nil && n.told.apply && wanted.apply {
				p.stopgap = newParcel(n.told, m.patch(n.told, wanted), version)
			}
			parcels[transition{n.told, wanted}] = p
		}
		if p.message != nil {
			m.noteBehind(n, wanted, now)
		} else if n.applied >= n.sent {
			n.behind = 0
		}
		if p.message != nil && !p.harmless() {
			m.noteUser(n)
		}
		switch n.wanted = nil; {
		case n.ordinary() && p.harmless() && now.Before(s.urgentUntil):
			s.withheld = true
			continue
		case n.ordinary() && p.gateways > bulkSize && s.window.full():
			// Applying the stopgap must not pass for having caught up.
			s.waiting, p, n.behind = true, p.stopgap, s.sequence+1
		default:
			n.wanted = wanted
		}
		if p.message != nil {
			outbox, n.sent = append(outbox, directive{n.name, p.message}), s.sequence
			if p.gateways > bulkSize && n.ordinary() {
				s.window.add(n, p.gateways)
			}
		}
		n.told = p.share
	}
	s.due, s.allStale, s.addressesStale, m.surveyDue = false, false, false, true
	return outbox
}

func (m *Manager) noteBehind(n *node, wanted *bundle, now time.Time) {
	if !wanted.apply {
		n.behind = 0
	} else if n.behind == 0 {
		n.behind, n.behindSince = m.shares.sequence, now
	}
}

// ordinary reports whether a node is a client whose share no launch and no check of a router is waiting for.
func (n *node) ordinary() bool { return n.isClient() && n.job == nil && n.trial == nil }

func (m *Manager) bundleFor(n *node) *bundle {
	switch {
	case !n.applies():
		return observing
	case m.settings.Frozen:
		return frozen
	case n.isClient():
		return m.clientBundle(n)
	default:
		return m.serverBundle(n)
	}
}

// newParcel spells out the nets that differ from those told. An agent that has been told none gets only
// their digests, since it mostly has them from an earlier leader or from before a freeze.
func newParcel(told, wanted *bundle, version *pb.Version) *parcel {
	p := &parcel{share: wanted}
	if wanted.equal(told) {
		return p
	}
	share := &pb.RouteShare{Version: version, Apply: wanted.apply, Reason: wanted.reason, NetDigests: make([]uint64, len(wanted.nets))}
	for i, net := range wanted.nets {
		share.NetDigests[i] = net.message.Digest
		if told != nil && told.apply && told.find(i, net.equal) == nil {
			share.Nets, p.gateways = append(share.Nets, net.message), p.gateways+len(net.message.Gateways)
		}
	}
	for _, r := range wanted.rules {
		message := &pb.SelectionRule{ClientNids: r.clients, RouterNids: r.routers, JobId: r.job}
		if r.job != "" {
			message.LifetimeSeconds = uint32(max(math.Ceil(time.Until(r.expires).Seconds()), 1))
		}
		share.Rules = append(share.Rules, message)
	}
	p.message = &pb.ConnectResponse{Routes: share}
	return p
}

// maxLackings is how often in a row a share is sent again. An agent that is in order needs that once.
const maxLackings = 8

// takeLacking has a share sent again. An answer to any but the newest is passed over, since that gets its own.
func (m *Manager) takeLacking(n *node, lacking *pb.LackingNets) {
	if n.told == nil || m.sequenceOf(lacking.GetVersion(), n) != n.sent || len(lacking.GetDigests()) > len(n.told.nets) {
		return
	}
	m.shares.window.remove(n)
	n.told = n.told.without(slices.Sorted(slices.Values(lacking.GetDigests())))
	if n.lackings++; n.lackings > maxLackings {
		return // the next change brings it another try
	}
	n.wanted, m.shares.due = nil, true
	if !n.ordinary() {
		signal(m.wake)
	}
}
