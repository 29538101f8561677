package rollout

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// pingersPerSide is how many clients, and how many servers, ping a router that is in doubt.
const pingersPerSide = 3

// Ping asks an agent to ping a NID, and to wait route.PingTimeout for the answer.
type Ping struct {
	ID  uint64
	NID string
}

// probes is the pings and checks under way.
type probes struct {
	lastID uint64
	pings  []*ping
	rounds []*round
	trials []*trial
	// The cursors pass the work around, so that one node with a bad link cannot decide twice.
	nextClient, nextServer int
}

// ping is a Ping that has not been answered yet.
type ping struct {
	Ping
	from *node
	sent bool
	// tally is where its outcome counts, and round is nil unless it belongs to one.
	tally *route.Tally
	round *round
}

// round is one router being pinged from both sides.
type round struct {
	router site.RouterID
	// check says that the round stands in for an end-to-end check, where no trial is needed or possible.
	check            bool
	started          time.Time
	clients, servers route.Tally
	unanswered       []*node
}

// ping queues a ping, which sendPings sends. Its outcome will count in tally.
func (m *Machine) ping(from *node, address string, tally *route.Tally, r *round) {
	m.probes.lastID++
	tally.Asked++
	m.probes.pings = append(m.probes.pings, &ping{Ping: Ping{m.probes.lastID, address}, from: from, tally: tally, round: r})
}

// sendPings sends each node that has a new ping all of its pings, since one list replaces the last.
func (m *Machine) sendPings() {
	for _, p := range m.probes.pings {
		if p.sent {
			continue
		}
		send := Send{Node: p.from.name}
		for _, other := range m.probes.pings {
			if other.from == p.from {
				send.Pings, other.sent = append(send.Pings, other.Ping), true
			}
		}
		m.ready.Sends = append(m.ready.Sends, send)
	}
}

// Pinged takes the outcome of a ping: Passed if it was answered, and Undecided if it could not be sent.
func (m *Machine) Pinged(name string, id uint64, outcome route.Verdict) {
	at := slices.IndexFunc(m.probes.pings, func(p *ping) bool { return p.ID == id && p.from.name == name })
	// The ping's round or trial has ended, or the ping was another leader's.
	if at < 0 {
		return
	}
	p := m.probes.pings[at]
	m.probes.pings = slices.Delete(m.probes.pings, at, at+1)
	p.tally.Done++
	switch outcome {
	case route.Passed:
		p.tally.Answered++
		p.from.suspicion = ""
	case route.Failed:
		p.tally.Unanswered++
		if p.round != nil {
			p.round.unanswered = append(p.round.unanswered, p.from)
		}
	}
}

// abandonPings is for a node whose stream has ended, so that no round waits for it.
func (m *Machine) abandonPings(n *node) {
	m.probes.pings = slices.DeleteFunc(m.probes.pings, func(p *ping) bool {
		if p.from == n {
			p.tally.Done++
		}
		return p.from == n
	})
}

// startRound has a few clients and a few servers ping a router, since it may have lost only one side. If nobody can be
// asked, the round ends undecided at the next tick.
func (m *Machine) startRound(id site.RouterID, check bool) {
	r := &round{router: id, check: check, started: m.now}
	nids := m.routerNodes[id].nids
	ask := func(n *node, net string, side *route.Tally) {
		if address := route.NIDOn(nids, net); n.agent.Connected && !n.unreadable() && address != "" {
			m.ping(n, address, side, r)
		}
	}
	for i := 0; len(nids) > 0 && i < len(m.clients) && r.clients.Asked < pingersPerSide; i++ {
		if n := m.nextClient(); n.agent.Connected {
			ask(n, n.clientNet, &r.clients)
		}
	}
	m.probes.nextServer++
	for _, net := range m.site.Routers[id].Nets {
		servers := m.servers[net]
		for i := 0; i < len(servers) && r.servers.Asked < pingersPerSide; i++ {
			ask(servers[(m.probes.nextServer+i)%len(servers)], m.site.Nets[net].Name, &r.servers)
		}
	}
	m.probes.rounds = append(m.probes.rounds, r)
}

func (m *Machine) nextClient() *node {
	m.probes.nextClient = (m.probes.nextClient + 1) % len(m.clients)
	return m.clients[m.probes.nextClient]
}

// finishRound ends a round that has a verdict, and reports whether it did.
func (m *Machine) finishRound(r *round) bool {
	verdict, over := route.Judge(r.clients, r.servers, m.now.Sub(r.started).Seconds())
	if !over {
		return false
	}
	m.probes.pings = slices.DeleteFunc(m.probes.pings, func(p *ping) bool { return p.round == r })
	detail := "it does not answer pings from " + names(r.unanswered)
	if verdict == route.Passed {
		detail = "it answers pings"
		// Others reached the router, so the fault is more likely with the nodes that did not.
		for _, n := range r.unanswered {
			n.suspicion = "gets no answer from router " + m.routerNames(r.router) + ", which others reach"
		}
	}
	switch now := m.seconds(); {
	case !r.check:
		m.monitor.Pinged(now, r.router, verdict, detail)
	// Where no agent can ping it, the router's own report has to do, or it would never return to service.
	case verdict == route.Undecided && m.monitor.Reporting(now, r.router):
		m.monitor.Checked(now, r.router, route.Passed, "it reports that it is well, and no agent can ping it")
	case verdict == route.Undecided:
		m.monitor.Checked(now, r.router, verdict, "no agent could ping it")
	default:
		m.monitor.Checked(now, r.router, verdict, detail)
	}
	return true
}
