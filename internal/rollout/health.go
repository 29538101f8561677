package rollout

// This file follows a failover in order: RouterReport and watchRouters give route.Monitor the evidence,
// takeTransitions takes its verdicts, and broadcastHealth tells every agent. For a silent router, the evidence
// is the outcome of the pings in pings.go.

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// maxInterval is the longest time between a router's reports that is believed, in seconds.
const maxInterval = 3600

// router is what is known of a router beside its health.
type router struct {
	// since is when it entered its present state.
	since time.Time
	// forwarded is its bytes per second as last reported, or negative if that is unknown.
	forwarded float64
	// busyAt is when it last reported traffic. A drain waits for that to lie in the past.
	busyAt time.Time
	drain  drain
	// trialSeconds is how long its next end-to-end check may take, or 0 for the usual time.
	trialSeconds int
}

// RouterReport takes a router's view of itself, and the seconds between its reports or else 0.
// A fault that it reports takes it out of service at once.
func (m *Machine) RouterReport(now time.Time, name string, vitals route.Vitals, interval float64) {
	n := m.node(name)
	if n == nil || n.router == site.None {
		return
	}
	m.now = now
	r := &m.routers[n.router]
	r.forwarded = vitals.Bytes
	if vitals.Bytes > idleBelow {
		r.busyAt = now
	}
	if !(interval >= 0 && interval <= maxInterval) { // This form refuses NaN too.
		interval = 0
	}
	// The next leader must know that this router has an agent, or its silence would mean nothing there.
	if known := m.monitor.Health(n.router); !known.Expected || known.Interval != interval {
		m.monitor.SetInterval(n.router, interval)
		m.save(progress)
	}
	vitals.Interfaces = vitals.Interfaces[:min(len(vitals.Interfaces), maxNIDs)]
	symptoms := route.Examine(m.site, n.router, n.nids, m.grouping.clientNets, vitals)
	symptoms.Fault = Plain(symptoms.Fault, 200)
	m.monitor.Observe(m.seconds(), n.router, symptoms)
	m.takeTransitions()
}

// Heard notes any report of a node. While a server is not heard, its routers are not blamed for their drops.
func (m *Machine) Heard(now time.Time, name string) {
	if id, ok := m.site.Server(name); ok {
		m.now = now
		m.monitor.ServerReported(m.seconds(), id)
	}
}

// watchRouters runs at every tick. Silence alone takes no router out of service, since it may be only its agent
// that has stopped. The monitor asks for other nodes to ping it (pings.go), and judges it by their answers.
func (m *Machine) watchRouters() {
	m.probes.rounds = slices.DeleteFunc(m.probes.rounds, m.finishRound)
	m.probes.trials = slices.DeleteFunc(m.probes.trials, m.advanceTrial)
	wasMass := m.monitor.MassSilence()
	work := m.monitor.Tick(m.seconds())
	m.takeTransitions()
	for _, id := range work.Ping {
		m.startRound(id, false)
	}
	for _, id := range work.Check {
		m.startCheck(id)
	}
	switch mass := m.monitor.MassSilence(); {
	case mass && !wasMass:
		m.event("most routers are silent at once, which points at the controller's own network: none is judged by its silence")
	case wasMass && !mass:
		m.event("most routers are reporting again")
	}
	// Routers often fail together, so all changes since the last tick share one message.
	if m.outbox.healthStale {
		m.broadcastHealth()
	}
}

// takeTransitions records the monitor's verdicts. Those on a drained router change nothing, since it is out anyway.
func (m *Machine) takeTransitions() {
	transitions := m.monitor.Transitions()
	for _, t := range transitions {
		if m.routers[t.Router].drain.ordered() {
			continue
		}
		m.event(fmt.Sprintf("router %s is %s: %s", m.routerNames(t.Router), t.State, t.Reason))
		// m.states still has the old state here, which startFailover needs to find the router's users.
		if t.State != site.RouterUp && m.states[t.Router] == site.RouterUp {
			m.startFailover(t)
		}
	}
	if len(transitions) > 0 {
		m.updateStates()
	}
}

// updateStates joins health and drains, and makes any change known to the planner and to the agents.
func (m *Machine) updateStates() {
	states := make([]site.RouterState, len(m.routers))
	for id := range states {
		r := &m.routers[id]
		switch {
		case !r.drain.ordered():
			states[id] = m.monitor.Health(site.RouterID(id)).State
		case r.drain.Done:
			states[id] = site.RouterDrained
		default:
			states[id] = site.RouterDraining
		}
		// m.states is nil only when a term begins, and then the stored time still holds.
		if m.states != nil && states[id] != m.states[id] {
			r.since = m.now
			m.save(progress)
		}
	}
	// The freeze or a drain's stage may have changed even if no state has. A broadcast that is no news is dropped.
	m.outbox.healthStale = true
	if !slices.Equal(states, m.states) {
		m.states, m.inForce.Routers = states, states
		m.publishTable()
		m.publish()
	}
}

// health is a resource.Health with its States, which are kept so that they are worked out once.
type health struct {
	resource.Health
	states []site.RouterState
}

// broadcastHealth is all that a failover sends: one small message, from which each agent works out its own table.
// It waits for no write, so failover goes on without etcd.
func (m *Machine) broadcastHealth() {
	h := &health{Health: resource.Health{Site: m.siteID, Frozen: m.settings.Frozen, Out: map[site.RouterID]resource.Outage{}}}
	for id, state := range m.states {
		if state != site.RouterUp {
			h.Out[site.RouterID(id)] = resource.Outage{Suspect: state == site.RouterSuspect, Stage: m.routers[id].drain.Stage}
		}
	}
	h.states = h.States(len(m.states))
	m.health, m.outbox.healthStale = h, false
	m.broadcast(resource.KindHealth, resource.Encode(&h.Health))
}

// countComplaints tells the monitor how many nodes' LNet holds each router to be down.
func (m *Machine) countComplaints() {
	counts := make([]int, len(m.routers))
	for _, n := range m.managedNodes {
		if n.reported && n.table != nil {
			for _, id := range n.table.down {
				counts[id]++
			}
		}
	}
	for id, count := range counts {
		m.monitor.Complain(site.RouterID(id), count)
	}
}

// complaint says why a node, rather than a router, is suspected of a fault, or returns "".
func (m *Machine) complaint(n *node) string {
	if n.reported && n.table != nil {
		for _, id := range n.table.down {
			if m.states[id] == site.RouterUp {
				return "its LNet holds router " + m.routerNodes[id].name + " to be down, which is in service"
			}
		}
	}
	return n.suspicion
}
