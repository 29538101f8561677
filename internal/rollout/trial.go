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
	// pingsPerRouter makes it all but certain that a router which takes turns with others carries some.
	pingsPerRouter = 4
	// canaryChoices is how many clients are weighed before the best so far will do.
	canaryChoices = 200
)

// trial is an end-to-end check. A router that answers pings may still forward nothing, so one node,
// the canary, prefers it for a moment and pings the far side through it.
type trial struct {
	resource.Trial
	canary *node
	// targets holds the node that is pinged on each of Nets.
	targets []*node
	started time.Time
	tally   route.Tally
}

// startCheck tests a router that is due to return to service.
func (m *Machine) startCheck(id site.RouterID) {
	managed := m.managedNets(id)
	if len(managed) == 0 || m.monitor.Needed(id) || !slices.ContainsFunc(m.managedNodes, (*node).applies) {
		// No table will change, or no route could be worse than what there is, so pings will do.
		m.startRound(id, true)
		return
	}
	if m.settings.Frozen {
		m.monitor.Checked(m.seconds(), id, route.Undecided, "changes were frozen")
		return
	}
	switch t := m.findTrial(id, managed, mayBeCanary); {
	case t != nil:
		t.Router, t.started, t.canary.trial = id, m.now, t
		t.Seconds = max(m.routers[id].trialSeconds, resource.ShortestTrial)
		m.probes.trials = append(m.probes.trials, t)
		m.reconsider(t.canary)
	case m.seconds() < m.limits.Grace || m.findTrial(id, managed, (*node).applies) != nil:
		// An agent that is slow or away now would put the router back to work later, so pings will not do.
		m.monitor.Checked(m.seconds(), id, route.Undecided, "no node that applies routes was free to test it")
	default:
		m.startRound(id, true)
	}
}

// mayBeCanary reports whether a node can test a router now. A client under suspicion cannot, since its own fault would
// fail the router.
func mayBeCanary(n *node) bool {
	return n.active() && n.settled() && n.table != nil && n.trial == nil && (n.suspicion == "" || !n.isClient())
}

// findTrial returns a trial whose canary is able, or nil.
func (m *Machine) findTrial(id site.RouterID, nets []site.NetID, able func(*node) bool) *trial {
	if t := m.clientTrial(id, nets, able); t != nil {
		return t
	}
	return m.serverTrial(id, nets[0], able)
}

// clientTrial picks the client whose table a trial disturbs least. The best has the router as its only first choice,
// and the next best has it in its table beside several live routes.
func (m *Machine) clientTrial(id site.RouterID, nets []site.NetID, able func(*node) bool) *trial {
	t := &trial{}
	best, weighed := -1, 0
	for i := 0; i < len(m.clients) && weighed < canaryChoices && best < 2; i++ {
		n := m.nextClient()
		routes := n.holds.index.List(nets[0], n.id)
		if !able(n) || len(routes) == 0 || route.NIDOn(m.routerNodes[id].nids, n.clientNet) == "" {
			continue
		}
		score := 0
		if routes[0].Router == id && (len(routes) == 1 || routes[1].Priority > routes[0].Priority) {
			score = 2 // Only one of its routes has to change.
		} else if routes.Has(id) && routes.Live(m.states) > 1 {
			score = 1
		}
		weighed++
		if score > best {
			t.canary, best = n, score
		}
	}
	if t.canary == nil {
		return nil
	}
	for _, net := range nets {
		name := m.site.Nets[net].Name
		if server := m.pickTarget(m.servers[net], name); server != nil && len(t.canary.holds.index.List(net, t.canary.id)) > 0 {
			t.targets, t.Nets = append(t.targets, server), append(t.Nets, name)
		}
	}
	if len(t.targets) == 0 {
		return nil
	}
	return t
}

// serverTrial has a server test the router by pinging a client. It is for when no client can, as at a site whose
// clients have no agents.
func (m *Machine) serverTrial(id site.RouterID, net site.NetID, able func(*node) bool) *trial {
	servers := m.servers[net]
	m.probes.nextServer++
	for i := range servers {
		canary := servers[(m.probes.nextServer+i)%len(servers)]
		if !able(canary) {
			continue
		}
		for _, clientNet := range m.grouping.clientNets {
			client := m.pickTarget(m.clients, clientNet)
			if client != nil && route.NIDOn(m.routerNodes[id].nids, clientNet) != "" && !canary.siteRuleNames(client) {
				orders := resource.Trial{Nets: []string{clientNet}, Clients: m.nidRanges([]site.NodeID{client.id})}
				return &trial{Trial: orders, canary: canary, targets: []*node{client}}
			}
		}
	}
	return nil
}

// pickTarget takes turns among the nodes on a net, preferring those known to be running.
func (m *Machine) pickTarget(nodes []*node, net string) (found *node) {
	m.probes.nextServer++
	for i := range nodes {
		switch n := nodes[(m.probes.nextServer+i)%len(nodes)]; {
		case route.NIDOn(n.nids, net) == "":
		case n.agent.Connected:
			return n
		case found == nil:
			found = n
		}
	}
	return found
}

// advanceTrial takes a trial as far as it can go now, and reports whether it has ended.
func (m *Machine) advanceTrial(t *trial) bool {
	verdict, detail, timedOut := route.Undecided, "", m.now.Sub(t.started).Seconds() > float64(t.Seconds)
	switch {
	case t.tally.Unanswered > 0:
		verdict, detail = route.Failed, t.canary.name+" got no answer through it"
		m.event(fmt.Sprintf("router %s failed its end-to-end check: %s", m.routerNames(t.Router), detail))
	case t.tally.Asked > 0 && t.tally.Answered == t.tally.Asked && t.routeUp():
		verdict, detail = route.Passed, fmt.Sprintf("%s reached %s through it", t.canary.name, t.targets[0].name)
		m.routers[t.Router].trialSeconds = 0
	case !m.monitor.Due(m.seconds(), t.Router) || m.settings.Frozen:
		// The router has failed again or been drained, or changes are frozen. The trial ends without a verdict.
	case !t.canary.active() || timedOut || t.tally.Asked > 0 && t.tally.Done == t.tally.Asked:
		detail = t.canary.name + " could not test it"
		if timedOut && !t.canary.settled() {
			// Nodes that are slow to change their tables get longer next time, or the router would never return.
			m.routers[t.Router].trialSeconds = min(2*t.Seconds, resource.LongestTrial)
		}
	default:
		if t.tally.Asked == 0 && t.canary.settled() && t.routeUp() {
			m.pingThrough(t)
		}
		return false
	}
	m.probes.pings = slices.DeleteFunc(m.probes.pings, func(p *ping) bool { return p.tally == &t.tally })
	// The canary is queued before its trial is cleared, so that it counts as urgent and gets its new orders at once.
	m.reconsider(t.canary)
	t.canary.trial = nil
	m.monitor.Checked(m.seconds(), t.Router, verdict, detail)
	return true
}

// routeUp reports whether the canary's LNet would use the router. If not, its pings quietly take another.
func (t *trial) routeUp() bool {
	return t.canary.table != nil && !slices.Contains(t.canary.table.down, t.Router)
}

// pingThrough sends the pings, if the canary's real table shows that they will take the router.
func (m *Machine) pingThrough(t *trial) {
	var addresses []string
	for i, net := range t.Nets {
		routes := m.differing(t.canary)[route.PlainNet(net)]
		if id, ok := m.site.Net(net); ok && t.canary.isClient() {
			routes = m.clientRoutes(t.canary, id)
		}
		if !routes.Has(t.Router) || t.canary.udsp && !t.canary.hasRulesOf(resource.TrialJob) {
			return
		}
		count := 2
		// On a server that has rules, a rule chooses the router whatever the priorities are.
		if !t.canary.udsp {
			best := slices.DeleteFunc(slices.Clone(routes), func(g route.Gateway) bool { return g.Priority > routes[0].Priority })
			if !best.Has(t.Router) {
				return
			}
			if len(best) > 1 {
				count = pingsPerRouter * len(best)
			}
		}
		addresses = append(addresses, slices.Repeat([]string{route.NIDOn(t.targets[i].nids, net)}, count)...)
	}
	for _, address := range addresses {
		m.ping(t.canary, address, &t.tally, nil)
	}
}
