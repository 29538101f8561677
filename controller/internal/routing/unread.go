package routing

import (
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// One node is asked for a table that many may have. If it does not answer, another is, after a pause that doubles.
const firstAsk, lastAsk = 250 * time.Millisecond, 4 * time.Second

// unread holds the statuses that name a table which the Manager does not have.
type unread struct {
	statuses map[*node]unreadStatus
	asked    map[lnetctl.Digest]asking
}

type unreadStatus struct {
	digest lnetctl.Digest
	status *pb.RouteStatus
}

type asking struct {
	at    time.Time
	pause time.Duration
}

func digestIn(status *pb.RouteStatus) (digest lnetctl.Digest, named bool) {
	copy(digest[:], status.GetTableDigest())
	return digest, status.GetReadable() && len(status.GetTableDigest()) > 0
}

func (u *unread) add(n *node, digest lnetctl.Digest, status *pb.RouteStatus) {
	if u.statuses == nil {
		u.statuses = map[*node]unreadStatus{}
	}
	u.statuses[n] = unreadStatus{digest, status}
}

var sendTable = &pb.ConnectResponse{SendTable: true}

// readUnread takes the statuses whose tables have come, and asks for the others.
func (m *Manager) readUnread() (outbox []directive) {
	if len(m.unread.statuses) == 0 {
		m.unread = unread{}
		return nil
	}
	next := map[lnetctl.Digest]*node{} // the one that was asked longest ago
	for n, waiting := range m.unread.statuses {
		other, missing := next[waiting.digest]
		if missing {
			if n.askedAt.Before(other.askedAt) {
				next[waiting.digest] = n
			}
		} else if real := m.tables.Find(waiting.digest); real != nil {
			m.takeStatus(n, waiting.status, real)
		} else {
			next[waiting.digest] = n
		}
	}
	asked := make(map[lnetctl.Digest]asking, len(next))
	for digest, n := range next {
		last := m.unread.asked[digest]
		if time.Since(last.at) >= last.pause {
			last = asking{time.Now(), min(max(2*last.pause, firstAsk), lastAsk)}
			outbox, n.askedAt = append(outbox, directive{n.name, sendTable}), last.at
		}
		asked[digest] = last
	}
	m.unread.asked = asked
	return outbox
}
