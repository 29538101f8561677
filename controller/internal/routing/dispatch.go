package routing

import (
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Messages of more than bulkSize gateways go to clients at bulkRate gateways a second. A whole machine's would
// otherwise fill the replicas' memory, and the next failover would queue behind them.
const (
	bulkSize  = 64
	bulkRate  = 250_000
	bulkBurst = bulkRate / 10
)

// transition is from the share that a node was told, if any, to the one that it should have.
type transition struct{ told, wanted *bundle }

// parcel is what a transition takes. It serves every node that makes it in one dispatch.
type parcel struct {
	message  *pb.ConnectResponse // nil if the share is as it was
	gateways int
	// harmless says that a client's traffic is safe without it.
	harmless bool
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
	parcels, paced := map[transition]parcel{}, false
	s.withheld = false
	for _, n := range m.followers {
		if !n.connected || n.wanted != nil && !s.allStale {
			continue
		}
		if n.wanted = nil; paced && len(n.lacks) > bulkSize/8 && n.ordinary() {
			continue
		}
		wanted := m.bundleFor(n)
		p, known := parcels[transition{n.told, wanted}]
		if n.lacks != nil {
			p = m.pack(n.told, wanted, n.lacks, version)
		} else if !known {
			p = m.pack(n.told, wanted, nil, version)
			parcels[transition{n.told, wanted}] = p
		}
		switch {
		case p.message == nil:
		case n.ordinary() && p.harmless && now.Before(s.urgentUntil):
			s.withheld = true
			continue
		case n.ordinary() && p.gateways > bulkSize && (paced || !s.bulk.AllowN(now, min(p.gateways, bulkBurst))):
			paced = true
			continue
		default:
			outbox = append(outbox, directive{n.name, p.message})
			if n.sent = s.sequence; !wanted.apply {
				n.behind = 0
			} else if n.behind == 0 {
				n.behind, n.behindSince = s.sequence, now
			}
		}
		n.wanted, n.told, n.lacks = wanted, wanted, nil
	}
	s.due, s.allStale, s.addressesStale, m.surveyDue = paced, false, false, true
	return outbox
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

// pack sends along the nets that differ from those told, and those that the agent lacks. An agent that has been
// told none gets only their digests, since it mostly has them from an earlier leader or from before a freeze.
func (m *Manager) pack(told, wanted *bundle, lacks []uint64, version *pb.Version) (p parcel) {
	if lacks == nil && wanted.equal(told) {
		return p
	}
	share := &pb.RouteShare{Version: version, Apply: wanted.apply, Reason: wanted.reason, NetDigests: make([]uint64, len(wanted.nets))}
	known := told != nil && told.apply
	for i, net := range wanted.nets {
		share.NetDigests[i] = net.message.Digest
		if _, lacked := slices.BinarySearch(lacks, net.message.Digest); lacked || known && !told.has(net, i) {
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
	p.message, p.harmless = &pb.ConnectResponse{Routes: share}, known && wanted.apply && lacks == nil && !m.usesLostRouter(told)
	return p
}

// has looks first where the net is most likely to be.
func (b *bundle) has(net *netShare, likely int) bool {
	for i := range b.nets {
		if b.nets[(likely+i)%len(b.nets)].message.Digest == net.message.Digest {
			return true
		}
	}
	return false
}

func (m *Manager) usesLostRouter(b *bundle) bool {
	for _, share := range b.nets {
		for _, g := range share.routes {
			if g.Priority == share.routes[0].Priority && m.states[g.Router] != site.RouterUp {
				return true
			}
		}
	}
	return false
}

// takeLacking has a share sent again. An answer to any but the newest is passed over, since that gets its own.
func (m *Manager) takeLacking(n *node, lacking *pb.LackingNets) {
	if n.told == nil || m.sequenceOf(lacking.GetVersion(), n) != n.sent || len(lacking.GetDigests()) > len(n.told.nets) {
		return
	}
	if n.lacks = slices.Sorted(slices.Values(lacking.GetDigests())); n.lacks != nil {
		n.wanted, m.shares.due = nil, true
		if !n.ordinary() {
			signal(m.wake)
		}
	}
}
