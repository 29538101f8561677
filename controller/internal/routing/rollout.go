package routing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxProblems is how many distinct problems a status lists.
const maxProblems = 20

// survey looks over what all nodes have reported, and takes the steps that were waiting for it.
func (m *Manager) survey() {
	m.lastSurvey = time.Now()
	m.surveyDue = m.mayBeReturning(m.lastLeft) // the end of that may let waiting steps go on
	m.countComplaints()
	m.publishServerRouters()
	m.timeFailovers()
	m.advanceDrains()
	if !m.settings.Frozen && !m.shares.due && !m.shares.regroupSoon && m.serversSettled() {
		m.advanceClients()
	}
}

// awaited reports whether the leader should still wait for a node's agent.
func (m *Manager) awaited(n *node) bool {
	return !n.connected && n.applies() && (m.now() < m.limits.Grace || n.isClient() && m.mayBeReturning(n.left))
}

// mayBeReturning reports whether a client's agent that left at some time, or before this term, may only be biding its time.
func (m *Manager) mayBeReturning(left time.Time) bool {
	return m.now() < m.limits.Grace+m.config.RedialTime.Seconds() || time.Since(left) < m.config.RedialTime*5/4
}

func (m *Manager) serversSettled() bool {
	for _, n := range m.followers {
		if n.isClient() {
			break
		}
		if n.active() && !n.settled() || m.awaited(n) {
			return false
		}
	}
	return true
}

// advanceClients moves each client that is ready one step towards the current plan. Steps are
// taken only while the servers are up to date, so that both sides have a route before
// either prefers it, and neither uses a route when it is removed:
//
//  1. The client adds the plan's routes on standby.
//  2. The client holds the plan: it takes the plan's priorities, and the servers' rules follow.
//  3. The client removes the routes that it no longer needs.
func (m *Manager) advanceClients() {
	blocked, moved := m.serversProblem(m.current) != "", false
	for _, n := range m.clients {
		switch {
		case !n.active() || !n.settled() || n.real == nil || n.trial != nil:
		case n.holds != m.current:
			if !blocked {
				n.holds, moved = m.current, true
				m.reconsider(n)
			}
		case n.trimming != m.hasStrays(n):
			trimming := !n.trimming
			m.reconsider(n)
			n.trimming = trimming
		}
	}
	if moved {
		m.shares.regroupSoon = true
		m.save(progress)
	}
}

// hasStrays reports whether a client has routes to a managed net that its share does not list.
func (m *Manager) hasStrays(n *node) bool {
	if n.strays.real == n.real && n.strays.wanted == n.wanted {
		return n.strays.found
	}
	// The last node with this table very likely had the same share.
	if n.strays = n.real.strays; n.strays.wanted == n.wanted {
		return n.strays.found
	}
	n.strays = strays{real: n.real, wanted: n.wanted}
	for _, share := range n.wanted.nets {
		for _, g := range m.realRoutes(n, share.message.GetNet()) {
			if !share.routes.Has(g.Router) && slices.Contains(m.site.Routers[g.Router].Nets, share.net) {
				n.strays.found = true
			}
		}
	}
	n.real.strays = n.strays
	return n.strays.found
}

// strays remembers an answer of hasStrays.
type strays struct {
	real   *table
	wanted *bundle
	found  bool
}

// serversProblem says why clients may not take a plan's priorities yet, or returns "".
func (m *Manager) serversProblem(p *plan) string {
	if problem := m.rulesProblem(p, (*node).applies); problem != "" || p.id == 0 {
		return problem
	}
	// A server that only observes gains no route, and with drop_asym_route it drops what comes through a stranger.
	var lacking []*node
	for net, servers := range m.servers {
		for _, n := range servers {
			if m.site.Nets[net].Managed && !n.applies() && n.real != nil && m.lacksPreferred(n, p.index.Lists[net]) {
				lacking = append(lacking, n)
			}
		}
	}
	if len(lacking) == 0 {
		return ""
	}
	return route.Abridge(names(lacking)) + " lack routes through routers that the plan prefers; add them, or turn applying on there"
}

// lacksPreferred reports whether a server has no route through a router that one of these lists prefers.
func (m *Manager) lacksPreferred(server *node, lists []route.List) bool {
	for _, list := range lists {
		for _, g := range list {
			has := func(to string) bool { return m.realRoutes(server, to).Has(g.Router) }
			if g.Priority == list[0].Priority && m.routers[g.Router].drain == nil &&
				len(m.gateways[g.Router].nids) > 0 && !slices.ContainsFunc(m.routerNets, has) {
				return true
			}
		}
	}
	return false
}

// rulesProblem says why servers could not follow a plan, or returns "".
// A server can if it has UDSP and able says so.
func (m *Manager) rulesProblem(p *plan, able func(*node) bool) string {
	if p.id == 0 {
		return "" // the site has its own means of following its own table, or none
	}
	var old, absent []*node
	for _, net := range m.pinnedNets(p) {
		for _, n := range m.servers[net] {
			if !able(n) {
				absent = append(absent, n)
			} else if !n.UDSP {
				old = append(old, n)
			}
		}
	}
	const needs = "the plan gives clients different routers, so their servers need UDSP rules"
	switch {
	case len(old) > 0:
		return fmt.Sprintf("%s, and %s lack UDSP, which came with Lustre 2.15", needs, route.Abridge(names(old)))
	case len(absent) > 0:
		return fmt.Sprintf("%s, and no agent applies routes on %s", needs, route.Abridge(names(absent)))
	}
	return ""
}

// pinnedNets returns the nets on which a plan needs UDSP rules.
func (m *Manager) pinnedNets(p *plan) []site.NetID {
	if p.pinnedFor == nil || !slices.Equal(p.pinnedFor, m.clientNets) {
		p.pinned, p.pinnedFor = nil, append([]string{}, m.clientNets...)
		clientNet := func(id site.NodeID) string {
			if n := m.byID[id]; n != nil {
				return n.clientNet
			}
			return ""
		}
		for net := range m.site.Nets {
			if m.site.Nets[net].Managed && route.NeedsRules(m.site, p.index, site.NetID(net), clientNet) {
				p.pinned = append(p.pinned, site.NetID(net))
			}
		}
	}
	return p.pinned
}

func (m *Manager) rollout() *pb.Rollout {
	status := &pb.Rollout{
		Plan: m.current.id, Source: m.current.source, Frozen: m.settings.Frozen, Applying: m.settings.describeApplying(),
		Clients: &pb.RolloutCounts{}, Servers: &pb.RolloutCounts{}, SteeredJobs: uint32(len(m.jobs)),
		Settled: !m.shares.due && !m.shares.regroupSoon,
	}
	blocked := m.serversProblem(m.current)
	status.Problems = m.problems(func(n *node) string {
		counts := status.Servers
		if n.isClient() {
			counts = status.Clients
		}
		earlier := n.isClient() && n.holds != m.current
		counts.Nodes++
		counts.OnEarlierPlan += one(earlier)
		counts.Connected += one(n.connected)
		switch {
		case !n.connected || !n.enabled:
			return ""
		case !n.MayApply:
			return "applying is on, but the agent's own configuration does not allow it"
		}
		counts.Applying++
		if m.settings.Frozen {
			return ""
		}
		sent := n.wanted != nil && n.sent != 0
		counts.Sent += one(sent)
		counts.Accepted += one(sent && n.accepted == n.sent)
		counts.Applied += one(n.settled())
		if n.behind != 0 {
			status.LagSeconds = max(status.LagSeconds, time.Since(n.behindSince).Seconds())
		}
		if !n.settled() || earlier || n.isClient() && n.real != nil && m.hasStrays(n) {
			status.Settled = false
		}
		switch {
		case n.lackings > maxLackings:
			return "its agent keeps asking for routes that it has been sent; restart it"
		case n.problem != "":
			return n.problem
		case overruled(n, m.current):
			return overruledNote
		case earlier && blocked != "":
			return "waiting: " + blocked
		case sent && len(n.wanted.nets) == 0 && m.lacksAddresses(n):
			return "its routes cannot be managed until its routers' NIDs are known: add them to the site, or start agents on the routers"
		}
		return ""
	})
	status.Settled = status.Settled && !m.settings.Frozen
	return status
}

func (m *Manager) lacksAddresses(n *node) bool {
	for net := range m.site.Nets {
		if m.site.Nets[net].Managed && (!n.isClient() || len(m.current.index.List(site.NetID(net), n.id)) > 0) {
			return true
		}
	}
	return false
}

func one(yes bool) uint32 {
	if yes {
		return 1
	}
	return 0
}

// problems asks about every node that gets shares, and returns the commonest answers other than "".
func (m *Manager) problems(ask func(*node) string) (problems []*pb.NodeProblem) {
	having := map[string][]*node{}
	for _, n := range m.followers {
		if problem := ask(n); problem != "" {
			having[problem] = append(having[problem], n)
		}
	}
	commonest := slices.SortedFunc(maps.Keys(having), func(a, b string) int {
		return cmp.Or(len(having[b])-len(having[a]), cmp.Compare(a, b))
	})
	for _, problem := range commonest[:min(len(commonest), maxProblems)] {
		problems = append(problems, &pb.NodeProblem{Nodes: names(having[problem]), Problem: problem})
	}
	return problems
}
