package routing

import (
	"slices"
	"time"
)

// slowestFailover is when a failover that some node has not finished is counted anyway.
const slowestFailover = 2 * time.Minute

// failover is a router that nodes are leaving.
type failover struct {
	onset    time.Time
	sequence uint64 // of the shares that leave it
	// users holds the nodes that may be sending through it, and have yet to apply such a share.
	users []*node
	last  time.Time // when the last of the others did
}

// noteUser is for a node whose share of this dispatch may take it off a lost router.
func (m *Manager) noteUser(n *node) {
	for _, f := range m.failovers {
		if f.sequence == m.shares.sequence {
			f.users = append(f.users, n)
		}
	}
}

// timeFailovers counts those that have ended. Clients that only had the router as a backup are no part of them.
func (m *Manager) timeFailovers() {
	m.failovers = slices.DeleteFunc(m.failovers, func(f *failover) bool {
		f.users = slices.DeleteFunc(f.users, func(n *node) bool {
			if n.applied >= f.sequence && n.appliedAt.After(f.last) {
				f.last = n.appliedAt
			}
			return n.applied >= f.sequence || !n.active()
		})
		switch {
		case f.sequence > m.shares.sequence, len(f.users) > 0 && time.Since(f.onset) < slowestFailover:
			return false
		case len(f.users) > 0:
			f.last = time.Now()
		}
		if !f.last.IsZero() && !m.settings.Frozen {
			m.metrics.failover.Observe(f.last.Sub(f.onset).Seconds())
		}
		return true
	})
	m.surveyDue = m.surveyDue || len(m.failovers) > 0
}
