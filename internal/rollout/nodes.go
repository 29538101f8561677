package rollout

import (
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// node is a client, a router, or a server behind routers. A copy of it is safe to read on another goroutine:
// whatever it points to is replaced and never changed, except for job and trial.
type node struct {
	name   string
	id     site.NodeID   // or None
	router site.RouterID // or None
	server site.ServerID // or None

	// agent is the node's entry in telemetry's registry, as it was when its agent last connected or left.
	// It holds nothing but zeros if no agent has ever registered here.
	agent *telemetry.Node
	// before214 says that its Lustre chooses the router for written data by itself.
	before214 bool
	// enabled says that an administrator has turned applying on for it.
	enabled bool

	// nids holds the addresses by which other nodes' routes and rules name it. See addresses.go.
	nids, siteNIDs []string
	// clientNet is the net by which a client reaches the routers, or "" while that is unknown.
	clientNet string
	// udsp says that a server has been seen to have selection rules.
	udsp bool

	// A client uses the plan that it holds, and keeps the current plan's routes on standby.
	holds *plan
	// trimming has a client delete the routes that it no longer needs.
	trimming bool
	// job is nil unless the client is steered, and trial unless the node is testing a router.
	job   *steering
	trial *trial

	// queued says that its plan and orders have yet to be worked out again.
	queued bool
	// nodePlan and orders are as last sent, and nil until then.
	nodePlan *nodePlan
	orders   *orders
	versions [resource.KindLimit]version
	// behindSince is when it fell behind or, if later, when it last applied something. It is zero if nothing is due.
	// appliedAt is when it last applied a newer version.
	behindSince, appliedAt time.Time

	// reported says that it has sent a table on this connection. The table is nil if it is unknown.
	reported bool
	table    *table
	// suspicion says why the node, rather than a router, seems to be at fault. It is "" if it does not.
	suspicion string
}

func (n *node) isClient() bool { return n.router == site.None && n.server == site.None }

// outdated reports whether the node's agent is too old to take resources.
func (n *node) outdated() bool { return n.agent.Outdated() }

// mayApply reports whether the node's agent is able and willing to change its table.
func (n *node) mayApply() bool { return n.agent.MayApply && !n.outdated() }

// applies reports whether ostler may change the node's table.
func (n *node) applies() bool { return n.enabled && n.mayApply() }

// unreadable reports whether the node's agent has said that it cannot read its table.
func (n *node) unreadable() bool { return n.reported && n.table == nil }

// active reports whether the node can be expected to follow its resources now.
func (n *node) active() bool { return n.agent.Connected && n.applies() && !n.unreadable() }

// awaited reports whether a node's agent is away, but so recently that the leader should wait for it.
func (s *state) awaited(n *node) bool {
	return !n.agent.Connected && n.applies() && (s.seconds() < s.limits.Grace || n.isClient() && s.mayBeReturning(n.agent.Since))
}

// mayBeReturning reports whether a client's agent that left at some time, or before this term, may still
// be waiting for its turn to connect.
func (s *state) mayBeReturning(left time.Time) bool {
	return s.seconds() < s.limits.Grace+s.redialTime.Seconds() || s.now.Sub(left) < s.redialTime*5/4
}

// Connect takes an agent that has connected, or connected again.
func (m *Machine) Connect(now time.Time, registered *telemetry.Node) {
	n := m.node(registered.Name)
	if n == nil {
		return
	}
	m.now = now
	m.forgetStream(n)
	applied := n.applies()
	n.agent = registered
	if n.outdated() {
		n.table = nil // It will report none, so the last one could only grow stale.
	}
	m.grouping.due = m.grouping.due || n.applies() != applied
	m.Inventory(now, n.name, registered.NIDs, registered.LustreVersion)
	m.enqueue(n)
}

// Disconnect notes that an agent has gone. That says nothing of its node, whose table stays as it was.
func (m *Machine) Disconnect(now time.Time, gone *telemetry.Node) {
	if n := m.node(gone.Name); n != nil {
		m.now, m.lastLeft, n.agent = now, now, gone
		m.forgetStream(n)
	}
}

// forgetStream drops what held only for an agent's last stream. On its next one it is sent everything again.
func (m *Machine) forgetStream(n *node) {
	m.abandonPings(n)
	n.reported, n.trimming, n.suspicion, n.behindSince = false, false, "", time.Time{}
	clear(n.versions[:])
	m.reviewDue = true
}
