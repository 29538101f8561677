package routing

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// witnesses is how many agents on each side ping a router.
	witnesses = 3
	// headStart is for the nodes that use a lost router, over the many more that only have it as a backup.
	headStart = time.Second
)

// router is what the Manager knows of a router beside its health.
type router struct {
	since     time.Time
	forwarded *float64  // nil if unknown
	busyAt    time.Time // when it last reported traffic
	drain     *drain
}

// probes is the pings and checks under way.
type probes struct {
	pings   map[uint64]func(pb.PingOutcome)
	lastID  uint64
	ordered []*node // have new pings to be sent
	rounds  []*round
	trials  []*trial
	// The cursors pass the work around, so that one bad witness cannot decide twice.
	nextClient, nextServer int
	massSilence            bool
}

// round is one router being pinged from both sides.
type round struct {
	router           site.RouterID
	check            bool // it stands in for an end-to-end check
	started          time.Time
	clients, servers route.Tally
	asked            map[*node]uint64
	unanswered       []*node
}

func (m *Manager) observe(n *node, report *pb.RouterReport) {
	vitals := route.Vitals{
		NotForwarding: report.Forwarding != nil && !report.GetForwarding(),
		Starved:       report.GetBufferCredits() < 0,
		Bytes:         -1,
		Messages:      report.GetForwardedMessagesPerSecond(),
		Drops:         report.GetDroppedMessagesPerSecond(),
	}
	for _, i := range report.GetInterfaces()[:min(len(report.GetInterfaces()), maxNIDs)] {
		vitals.Interfaces = append(vitals.Interfaces, route.Interface{NID: i.GetNid(), Up: i.GetUp()})
		vitals.Starved = vitals.Starved || i.GetCredits() < 0
	}
	r := &m.routers[n.router]
	if r.forwarded = report.ForwardedBytesPerSecond; r.forwarded != nil {
		vitals.Bytes = *r.forwarded
	}
	if vitals.Bytes > idleBelow {
		r.busyAt = time.Now()
	}
	if interval := report.GetIntervalSeconds(); interval >= 0 && interval <= 3600 {
		m.monitor.SetInterval(n.router, interval)
	}
	if !m.monitor.Health(n.router).Expected {
		m.save(progress)
	}
	symptoms := route.Examine(m.site, n.router, n.nids, m.clientNets, vitals)
	symptoms.Fault = plain(symptoms.Fault, 200)
	m.monitor.Observe(m.now(), n.router, symptoms)
	m.takeTransitions()
}

func (m *Manager) watchRouters() {
	m.probes.rounds = slices.DeleteFunc(m.probes.rounds, m.finishRound)
	m.probes.trials = slices.DeleteFunc(m.probes.trials, m.advanceTrial)
	work := m.monitor.Tick(m.now())
	m.takeTransitions()
	for _, id := range work.Ping {
		m.startRound(id, false)
	}
	for _, id := range work.Check {
		m.startCheck(id)
	}
	if mass := m.monitor.MassSilence(); mass != m.probes.massSilence {
		m.probes.massSilence = mass
		if mass {
			m.event("most routers are silent at once, which points at the controller's own network: none is judged by its silence")
		} else {
			m.event("most routers are reporting again")
		}
	}
}

func (m *Manager) takeTransitions() {
	transitions := m.monitor.Transitions()
	for _, t := range transitions {
		if m.routers[t.Router].drain != nil {
			continue
		}
		m.event(fmt.Sprintf("router %s is %s: %s", m.routerNames(t.Router), t.State, t.Reason))
		if t.State != site.RouterUp && m.states[t.Router] == site.RouterUp {
			m.failovers = append(m.failovers, &failover{onset: m.started.Add(duration(t.Onset)), sequence: m.shares.sequence + 1})
			if !m.shares.withheld {
				m.shares.urgentUntil = time.Now().Add(headStart)
			}
		}
	}
	if len(transitions) > 0 {
		m.publishStates()
	}
}

// publishStates makes changes of health and drains known to the planner, and has shares follow them.
func (m *Manager) publishStates() {
	states := make([]site.RouterState, len(m.routers))
	for id := range states {
		r := &m.routers[id]
		switch {
		case r.drain == nil:
			states[id] = m.monitor.Health(site.RouterID(id)).State
		case r.drain.Done:
			states[id] = site.RouterDrained
		default:
			states[id] = site.RouterDraining
		}
		if m.states != nil && states[id] != m.states[id] {
			r.since = time.Now()
			m.invalidate(m.site.Routers[id].Nets...)
			m.save(progress)
		}
	}
	if !slices.Equal(states, m.states) {
		m.states = states
		m.publish(func(v *view) { v.routers = states })
	}
}

func (m *Manager) startRound(id site.RouterID, check bool) {
	r := &round{router: id, check: check, started: time.Now(), asked: map[*node]uint64{}}
	ask := func(n *node, net string, side *route.Tally) {
		address := route.NIDOn(m.gateways[id].nids, net)
		if address == "" || !n.connected || n.reported && n.real == nil || r.asked[n] != 0 {
			return
		}
		side.Asked++
		r.asked[n] = m.ping(n, address, func(outcome pb.PingOutcome) {
			side.Done++
			switch outcome {
			case pb.PingOutcome_PING_OUTCOME_ANSWERED:
				side.Answered++
				n.flag = ""
			case pb.PingOutcome_PING_OUTCOME_UNANSWERED:
				side.Unanswered++
				r.unanswered = append(r.unanswered, n)
			}
		})
	}
	if len(m.gateways[id].nids) > 0 {
		for i := 0; i < len(m.clients) && r.clients.Asked < witnesses; i++ {
			if n := m.nextClient(); n.connected {
				ask(n, n.clientNet, &r.clients)
			}
		}
	}
	m.probes.nextServer++
	for _, net := range m.site.Routers[id].Nets {
		for i, servers := 0, m.servers[net]; i < len(servers) && r.servers.Asked < witnesses; i++ {
			ask(servers[(m.probes.nextServer+i)%len(servers)], m.site.Nets[net].Name, &r.servers)
		}
	}
	m.probes.rounds = append(m.probes.rounds, r)
}

func (m *Manager) nextClient() *node {
	m.probes.nextClient = (m.probes.nextClient + 1) % len(m.clients)
	return m.clients[m.probes.nextClient]
}

// finishRound ends a round that has a verdict, and reports whether it did.
func (m *Manager) finishRound(r *round) bool {
	verdict, over := route.Judge(r.clients, r.servers, time.Since(r.started).Seconds())
	if !over {
		return false
	}
	for n, id := range r.asked {
		m.forgetPing(n, id)
	}
	detail := "it does not answer pings from " + names(r.unanswered)
	if verdict == route.Passed {
		detail = "it answers pings"
		for _, n := range r.unanswered {
			n.flag = "gets no answer from router " + m.routerNames(r.router) + ", which others reach"
		}
	}
	switch {
	case !r.check:
		m.monitor.Pinged(m.now(), r.router, verdict, detail)
	case verdict == route.Undecided && m.monitor.Reporting(m.now(), r.router):
		m.monitor.Checked(m.now(), r.router, route.Passed, "it reports that it is well, and no agent can ping it")
	case verdict == route.Undecided:
		m.monitor.Checked(m.now(), r.router, verdict, "no agent could ping it")
	default:
		m.monitor.Checked(m.now(), r.router, verdict, detail)
	}
	return true
}

// ping has a node ping an address. done is called once at most, under the Manager's lock.
func (m *Manager) ping(n *node, address string, done func(pb.PingOutcome)) uint64 {
	m.probes.lastID++
	id := m.probes.lastID
	m.probes.pings[id] = done
	n.pings = append(n.pings, &pb.Ping{Id: id, Nid: address, TimeoutSeconds: route.PingTimeout})
	if !slices.Contains(m.probes.ordered, n) {
		m.probes.ordered = append(m.probes.ordered, n)
	}
	return id
}

// forgetPing returns the callback of a ping that this node was still to answer, or nil.
func (m *Manager) forgetPing(n *node, id uint64) func(pb.PingOutcome) {
	at := slices.IndexFunc(n.pings, func(p *pb.Ping) bool { return p.GetId() == id })
	if at < 0 {
		return nil
	}
	done := m.probes.pings[id]
	delete(m.probes.pings, id)
	n.pings = slices.Delete(n.pings, at, at+1)
	return done
}

func (m *Manager) takePing(n *node, result *pb.PingResult) {
	if done := m.forgetPing(n, result.GetId()); done != nil {
		done(result.GetOutcome())
		signal(m.wake)
	}
}

func (m *Manager) pingOrders(outbox []directive) []directive {
	for _, n := range m.probes.ordered {
		if len(n.pings) > 0 {
			// Pings go first: a verdict should not queue behind thousands of shares.
			outbox = slices.Insert(outbox, 0, directive{n.name, &pb.ConnectResponse{Pings: &pb.PingOrders{Pings: slices.Clone(n.pings)}}})
		}
	}
	m.probes.ordered = nil
	return outbox
}

// countComplaints tells the monitor how many nodes' LNet holds each router to be down.
func (m *Manager) countComplaints() {
	counts := make([]int, len(m.routers))
	for _, n := range m.followers {
		if n.reported && n.real != nil {
			for _, id := range m.resolve(n.real).down {
				counts[id]++
			}
		}
	}
	for id, count := range counts {
		m.monitor.Complain(site.RouterID(id), count)
	}
}

// complaint says why a node, rather than a router, is suspected.
func (m *Manager) complaint(n *node) string {
	if n.reported && n.real != nil {
		for _, id := range m.resolve(n.real).down {
			if m.states[id] == site.RouterUp {
				return "its LNet holds router " + m.routerNames(id) + " to be down, which is in service"
			}
		}
	}
	return n.flag
}
