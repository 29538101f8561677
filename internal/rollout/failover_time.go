package rollout

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
)

// slowestFailover is when a failover that some node has not finished is counted anyway.
const slowestFailover = 2 * time.Minute

// failover times how long nodes take to leave a router, for the metrics. No decision depends on it.
type failover struct {
	onset time.Time
	// Every version of Health from sequence on has the router out.
	sequence uint64
	// users holds the nodes that were sending through it, and have yet to apply such a version.
	users []*node
	last  time.Time // when the last of the others did
}

// startFailover must be called while the router still counts as up. Clients that only have it as a backup
// are no part of the failover.
func (m *Machine) startFailover(t route.Transition) {
	f := &failover{onset: m.started.Add(time.Duration(t.Onset * float64(time.Second))), sequence: m.outbox.sequence + 1}
	for _, net := range m.site.Routers[t.Router].Nets {
		f.users = append(f.users, m.servers[net]...)
		for _, g := range m.grouping.nets[net].groups {
			if g.applies && slices.Contains(g.Routes.Best(m.states), t.Router) {
				for _, id := range g.Clients {
					f.users = append(f.users, m.client(id))
				}
			}
		}
	}
	m.failovers = append(m.failovers, f)
}

// timeFailovers ends the failovers whose users have all left the router, or can no longer be expected to.
func (m *Machine) timeFailovers() {
	m.failovers = slices.DeleteFunc(m.failovers, func(f *failover) bool {
		f.users = slices.DeleteFunc(f.users, func(n *node) bool {
			left := n.versions[resource.KindHealth].applied >= f.sequence
			if left && n.active() && n.appliedAt.After(f.last) {
				f.last = n.appliedAt
			}
			return left || !n.active()
		})
		if len(f.users) > 0 {
			if m.now.Sub(f.onset) < slowestFailover {
				return false
			}
			f.last = m.now
		}
		// A failover in which no node moved, or which a freeze holds up, says nothing of their speed.
		if !f.last.IsZero() && !m.settings.Frozen {
			m.ready.Failovers = append(m.ready.Failovers, f.last.Sub(f.onset))
		}
		return true
	})
	m.reviewDue = m.reviewDue || len(m.failovers) > 0
}
