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
	// trialLimit bounds how long one node prefers an unproven router. It is far below
	// the time after which a server evicts a client that it cannot reach.
	trialLimit = 10 * time.Second
	// pingsPerRouter makes it all but certain that a router which takes turns with others carries some.
	pingsPerRouter = 4
	// canaryChoices is how many clients are weighed before the best so far will do.
	canaryChoices = 200
)

// trial is an end-to-end check. A router that answers pings may still forward nothing, so one node,
// the canary, prefers it for a moment and pings the far side through it.
type trial struct {
	router  site.RouterID
	canary  *node
	targets []target
	started time.Time
	pings   []uint64
	tally   route.Tally
}

// target is a node on the far side of the router.
type target struct {
	node *node
	net  string // as the canary's table names it
}

func (t *trial) covers(net string) bool {
	return t != nil && slices.ContainsFunc(t.targets, func(to target) bool { return to.net == net })
}

func (m *Manager) startCheck(id site.RouterID) {
	var managed []site.NetID
	for _, net := range m.site.Routers[id].Nets {
		if m.site.Nets[net].Managed {
			managed = append(managed, net)
		}
	}
	applying := slices.ContainsFunc(m.followers, (*node).applies)
	if len(managed) == 0 || m.monitor.Needed(id) || !applying {
		// No table will change, or no route could be worse than what there is: pings will do.
		m.startRound(id, true)
		return
	}
	if m.settings.Frozen {
		m.monitor.Checked(m.now(), id, route.Undecided, "changes were frozen")
		return
	}
	switch t := m.findTrial(id, managed, mayBeCanary); {
	case t != nil:
		t.router, t.started, t.canary.trial = id, time.Now(), t
		m.probes.trials = append(m.probes.trials, t)
		m.reconsider(t.canary)
	case m.now() < m.limits.Grace || m.findTrial(id, managed, (*node).applies) != nil:
		// An agent that is slow or away now would put the router back to work later, so pings will not do.
		m.monitor.Checked(m.now(), id, route.Undecided, "no node that applies routes was free to test it")
	default:
		m.startRound(id, true)
	}
}

func mayBeCanary(n *node) bool {
	return n.active() && n.settled() && n.real != nil && n.trial == nil && (n.flag == "" || !n.isClient())
}

// findTrial returns a trial whose canary is able, or nil.
func (m *Manager) findTrial(id site.RouterID, nets []site.NetID, able func(*node) bool) *trial {
	if t := m.clientTrial(id, nets, able); t != nil {
		return t
	}
	return m.serverTrial(id, nets, able)
}

func (m *Manager) clientTrial(id site.RouterID, nets []site.NetID, able func(*node) bool) *trial {
	var canary *node
	best, weighed := -1, 0
	for i := 0; i < len(m.clients) && weighed < canaryChoices && best < 2; i++ {
		n := m.nextClient()
		routes := n.holds.index.List(nets[0], n.id)
		if !able(n) || len(routes) == 0 || route.NIDOn(m.gateways[id].nids, n.clientNet) == "" {
			continue
		}
		score := 0
		if routes[0].Router == id && (len(routes) == 1 || routes[1].Priority > routes[0].Priority) {
			score = 2 // only one of its routes has to change
		} else if routes.Has(id) && routes.Live(m.states) > 1 {
			score = 1
		}
		if weighed++; score > best {
			canary, best = n, score
		}
	}
	if canary == nil {
		return nil
	}
	t := &trial{canary: canary}
	for _, net := range nets {
		name := m.site.Nets[net].Name
		if server := m.pickTarget(m.servers[net], name); server != nil && len(canary.holds.index.List(net, canary.id)) > 0 {
			t.targets = append(t.targets, target{server, name})
		}
	}
	if len(t.targets) == 0 {
		return nil
	}
	return t
}

// serverTrial serves sites whose clients have no agents.
func (m *Manager) serverTrial(id site.RouterID, nets []site.NetID, able func(*node) bool) *trial {
	servers := m.servers[nets[0]]
	m.probes.nextServer++
	for i := range servers {
		canary := servers[(m.probes.nextServer+i)%len(servers)]
		if !able(canary) {
			continue
		}
		for _, net := range m.clientNets {
			client := m.pickTarget(m.clients, net)
			if client != nil && route.NIDOn(m.gateways[id].nids, net) != "" && !m.covered(canary).Has(client.id) {
				return &trial{canary: canary, targets: []target{{client, net}}}
			}
		}
	}
	return nil
}

// pickTarget takes turns among the nodes on a net, preferring those known to be running.
func (m *Manager) pickTarget(nodes []*node, net string) (found *node) {
	m.probes.nextServer++
	for i := range nodes {
		if n := nodes[(m.probes.nextServer+i)%len(nodes)]; route.NIDOn(n.nids, net) != "" {
			if n.connected {
				return n
			} else if found == nil {
				found = n
			}
		}
	}
	return found
}

// advanceTrial takes a trial as far as it can go now, and reports whether it has ended.
func (m *Manager) advanceTrial(t *trial) bool {
	verdict, detail := route.Undecided, ""
	switch {
	case t.tally.Unanswered > 0:
		verdict, detail = route.Failed, fmt.Sprintf("%s got no answer through it", t.canary.name)
		m.event(fmt.Sprintf("router %s failed its end-to-end check: %s", m.routerNames(t.router), detail))
	case t.tally.Asked > 0 && t.tally.Answered == t.tally.Asked && m.routeUp(t):
		verdict, detail = route.Passed, fmt.Sprintf("%s reached %s through it", t.canary.name, t.targets[0].node.name)
	case !m.monitor.Due(m.now(), t.router) || m.settings.Frozen:
	case !t.canary.active() || time.Since(t.started) > trialLimit || t.tally.Asked > 0 && t.tally.Done == t.tally.Asked:
		detail = t.canary.name + " could not test it"
	default:
		if t.tally.Asked == 0 && t.canary.settled() {
			m.pingThrough(t)
		}
		return false
	}
	for _, id := range t.pings {
		m.forgetPing(t.canary, id)
	}
	t.canary.trial = nil
	m.reconsider(t.canary)
	m.monitor.Checked(m.now(), t.router, verdict, detail)
	return true
}

// routeUp reports whether the canary's LNet would use the router. If not, its pings quietly take another.
func (m *Manager) routeUp(t *trial) bool {
	return t.canary.real != nil && !slices.Contains(m.resolve(t.canary.real).down, t.router)
}

// pingThrough sends the pings once the canary's real table shows that they will take the router.
func (m *Manager) pingThrough(t *trial) {
	if !m.routeUp(t) {
		return
	}
	var addresses []string
	for _, to := range t.targets {
		routes, equals := m.realRoutes(t.canary, to.net), 1
		at := slices.IndexFunc(routes, func(g route.Gateway) bool { return g.Router == t.router })
		if at < 0 {
			return
		}
		if t.canary.isClient() || !t.canary.UDSP { // else a rule chooses the router
			if routes[at].Priority > routes[0].Priority {
				return
			}
			for equals < len(routes) && routes[equals].Priority == routes[0].Priority {
				equals++
			}
		}
		count := 2
		if equals > 1 {
			count = pingsPerRouter * equals
		}
		addresses = append(addresses, slices.Repeat([]string{route.NIDOn(to.node.nids, to.net)}, count)...)
	}
	t.tally.Asked = len(addresses)
	for _, address := range addresses {
		t.pings = append(t.pings, m.ping(t.canary, address, func(outcome pb.PingOutcome) {
			t.tally.Done++
			switch outcome {
			case pb.PingOutcome_PING_OUTCOME_ANSWERED:
				t.tally.Answered++
			case pb.PingOutcome_PING_OUTCOME_UNANSWERED:
				t.tally.Unanswered++
			}
		}))
	}
}
