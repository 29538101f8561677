package rollout

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

const (
	// maxInterval is the longest time between a router's reports that is believed, in seconds.
	maxInterval = 3600
	// slowestFailover is when a failover that some node has not finished is counted anyway.
	slowestFailover = 2 * time.Minute
)

// router is what is known of a router beside its health.
type router struct {
	since time.Time // of its state
	// forwarded is its bytes per second as last reported, or negative if that is unknown.
	forwarded float64
	busyAt    time.Time // when it last reported traffic
	drain     drain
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
	if !(interval >= 0 && interval <= maxInterval) {
		interval = 0
	}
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

// watchRouters ends the probes that have a verdict, and starts those that the monitor asks for.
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
}

func (m *Machine) takeTransitions() {
	transitions := m.monitor.Transitions()
	for _, t := range transitions {
		if m.routers[t.Router].drain.ordered() {
			continue
		}
		m.event(fmt.Sprintf("router %s is %s: %s", m.routerNames(t.Router), t.State, t.Reason))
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
		if m.states != nil && states[id] != m.states[id] {
			r.since = m.now
			m.save(progress)
		}
	}
	m.outbox.healthStale = true
	if !slices.Equal(states, m.states) {
		m.states, m.inForce.Routers = states, states
		m.publishTable()
		m.publish()
	}
}

// countComplaints tells the monitor how many nodes' LNet holds each router to be down.
func (m *Machine) countComplaints() {
	counts := make([]int, len(m.routers))
	for _, n := range m.followers {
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

// complaint says why a node, rather than a router, is suspected.
func (m *Machine) complaint(n *node) string {
	if n.reported && n.table != nil {
		for _, id := range n.table.down {
			if m.states[id] == site.RouterUp {
				return "its LNet holds router " + m.gateways[id].name + " to be down, which is in service"
			}
		}
	}
	return n.flag
}

// failover times how long nodes take to leave a router.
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
		if !f.last.IsZero() && !m.settings.Frozen {
			m.ready.Failovers = append(m.ready.Failovers, f.last.Sub(f.onset))
		}
		return true
	})
	m.reviewDue = m.reviewDue || len(m.failovers) > 0
}
