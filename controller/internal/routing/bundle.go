package routing

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// bundle is a share without its version.
type bundle struct {
	apply  bool
	reason string
	nets   []*netShare
	rules  []rule
	// rest is the last answer of without, for the digests in lacked. Agents of a class mostly lack the same.
	rest   *bundle
	lacked []uint64
}

var (
	observing = &bundle{reason: "applying is off for this node"}
	frozen    = &bundle{reason: "all changes are frozen"}
)

// netShare is one node's routes to one net.
type netShare struct {
	net     site.NetID // whose routers these are
	routes  route.List
	message *pb.NetRoutes
}

type rule struct {
	job              string
	expires          time.Time
	clients, routers []string
}

func (s *netShare) equal(other *netShare) bool {
	return s == other || s.message.Digest == other.message.Digest
}

func (b *bundle) equal(other *bundle) bool {
	return b == other || other != nil && b.apply == other.apply && b.reason == other.reason &&
		slices.EqualFunc(b.nets, other.nets, (*netShare).equal) &&
		slices.EqualFunc(b.rules, other.rules, func(x, y rule) bool {
			return x.job == y.job && x.expires.Equal(y.expires) && slices.Equal(x.routers, y.routers) && slices.Equal(x.clients, y.clients)
		})
}

// find returns a net that matches, or nil. It looks first where that is most likely to be.
func (b *bundle) find(likely int, matches func(*netShare) bool) *netShare {
	for i := range b.nets {
		if net := b.nets[(likely+i)%len(b.nets)]; matches(net) {
			return net
		}
	}
	return nil
}

// without returns what an agent holds of a share, if it lacks the nets with these sorted digests.
func (b *bundle) without(digests []uint64) *bundle {
	if len(digests) == 0 {
		return b
	}
	if !slices.Equal(b.lacked, digests) {
		b.lacked, b.rest = digests, &bundle{apply: true, reason: "not accepted", nets: slices.DeleteFunc(slices.Clone(b.nets), func(net *netShare) bool {
			_, lacked := slices.BinarySearch(digests, net.message.Digest)
			return lacked
		})}
	}
	return b.rest
}

// patch returns a client's share as it was told, but with the wanted routes wherever it may be using a lost router.
func (m *Manager) patch(told, wanted *bundle) *bundle {
	patched, changed := &bundle{apply: true}, false
	for i, net := range wanted.nets {
		old := told.find(i, func(other *netShare) bool { return other.net == net.net })
		// Of a net that the agent has no share for, any route may be in use.
		routes, inUse := net.routes, func(route.Gateway) bool { return true }
		if old != nil {
			routes, inUse = old.routes, func(g route.Gateway) bool { return g.Priority == old.routes[0].Priority }
		}
		if slices.ContainsFunc(routes, func(g route.Gateway) bool { return m.states[g.Router] != site.RouterUp && inUse(g) }) {
			changed, old = changed || old == nil || !old.equal(net), net
		}
		if old != nil {
			patched.nets = append(patched.nets, old)
		}
	}
	if !changed {
		return told
	}
	return patched
}
