package rollout

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
)

// maxProblems is how many distinct problems a status lists.
const maxProblems = 20

// Problem is something that is wrong with a host list of nodes.
type Problem struct{ Nodes, Text string }

// RouterStatus is a router's state and the reason for it.
type RouterStatus struct {
	State  site.RouterState
	Reason string
	// Since is zero if it has always been up.
	Since     time.Time
	Reporting bool
	// Forwarded is its bytes per second, or negative if that is unknown.
	Forwarded float64
}

// Routers is the health of all routers.
type Routers struct {
	All         []RouterStatus // by RouterID
	MassSilence bool
	// Flagged is the nodes that cannot reach a router which others can.
	Flagged []Problem
}

// Progress is how far the nodes have followed the plan. The API's Rollout describes its fields.
type Progress struct {
	Plan             uint64
	Source, Applying string
	Frozen, Settled  bool
	Clients, Servers Counts
	Lag              time.Duration
	Problems         []Problem
	SteeredJobs      int
}

// Counts counts the nodes of one side. From Connected to Applied, each is a part of the one before.
type Counts struct {
	Nodes, Connected, Applying, Sent, Accepted, Applied, OnEarlierPlan uint32
}

// Routers returns every router's state and the nodes under suspicion. It takes one pass over the nodes.
func (m *Machine) Routers(now time.Time) Routers {
	m.now = now
	routers := Routers{MassSilence: m.monitor.MassSilence(), Flagged: m.problems(m.complaint)}
	for i, r := range m.routers {
		id := site.RouterID(i)
		status := RouterStatus{m.states[id], m.monitor.Health(id).Reason, r.since, m.monitor.Reporting(m.seconds(), id), -1}
		if status.Reporting {
			status.Forwarded = r.forwarded
		}
		if r.drain.ordered() {
			order := m.settings.Drains[m.site.Routers[id].Name]
			status.Reason = strings.TrimSuffix("by "+order.Who+": "+order.Reason, ": ")
			if r.drain.Note != "" {
				status.Reason += "; " + r.drain.Note
			}
		}
		routers.All = append(routers.All, status)
	}
	return routers
}

// Progress returns how far the nodes have followed the plan. Its cost grows with the number of nodes.
func (m *Machine) Progress(now time.Time) Progress {
	m.now = now
	p := Progress{
		Plan: m.current.id, Source: m.current.source, Applying: m.settings.describeApplying(), Frozen: m.settings.Frozen, SteeredJobs: len(m.jobs),
		Settled: !m.settings.Frozen && m.grouping.upToDate() && !m.outbox.healthStale && !m.outbox.routersStale,
	}
	for _, n := range m.managedNodes {
		m.count(&p, n)
	}
	blocked := m.serversProblem(m.current, m.pinned)
	if blocked != "" {
		blocked = "waiting: " + blocked
	}
	addressed := slices.ContainsFunc(m.routerNodes, func(n *node) bool { return len(n.nids) > 0 })
	p.Problems = m.problems(func(n *node) string {
		switch {
		case !n.agent.Connected:
			return ""
		case n.outdated():
			return "its agent needs an upgrade; until then its table stays as it is"
		case !n.enabled:
			return ""
		case !n.mayApply():
			return "applying is on, but the agent's own configuration does not allow it"
		case m.settings.Frozen:
			return ""
		}
		for _, kind := range resource.RouteKinds {
			if problem := n.versions[kind].problem; problem != "" {
				return problem
			}
		}
		switch {
		case overruled(n, m.current):
			return overruledNote
		case n.isClient() && n.holds != m.current:
			return blocked
		case len(m.routerNodes) > 0 && (!addressed || n.isClient() && n.clientNet == ""):
			return "its routes cannot be managed until its routers' NIDs are known: add them to the site, or start agents on the routers"
		}
		return ""
	})
	return p
}

func (m *Machine) count(p *Progress, n *node) {
	counts, earlier := &p.Servers, n.isClient() && n.holds != m.current
	if n.isClient() {
		counts = &p.Clients
	}
	add := func(count *uint32, yes bool) {
		if yes {
			*count++
		}
	}
	counts.Nodes++
	add(&counts.OnEarlierPlan, earlier)
	add(&counts.Connected, n.agent.Connected)
	add(&counts.Applying, n.agent.Connected && n.applies())
	if !n.agent.Connected || !n.applies() || m.settings.Frozen {
		return
	}
	settled := n.settled()
	add(&counts.Sent, settled || n.every(func(*version) bool { return true }))
	add(&counts.Accepted, settled || n.accepted())
	add(&counts.Applied, settled)
	if !settled && !n.behindSince.IsZero() {
		p.Lag = max(p.Lag, m.now.Sub(n.behindSince))
	}
	if !settled || earlier || n.table != nil && n.table.surplus {
		p.Settled = false
	}
}

// problems asks about every node whose table ostler may manage, and returns the commonest answers other than "".
func (m *Machine) problems(ask func(*node) string) (problems []Problem) {
	having := map[string][]*node{}
	for _, n := range m.managedNodes {
		if problem := ask(n); problem != "" {
			having[problem] = append(having[problem], n)
		}
	}
	commonest := slices.SortedFunc(maps.Keys(having), func(a, b string) int {
		return cmp.Or(len(having[b])-len(having[a]), cmp.Compare(a, b))
	})
	for _, problem := range commonest[:min(len(commonest), maxProblems)] {
		problems = append(problems, Problem{allNames(having[problem]), problem})
	}
	return problems
}
