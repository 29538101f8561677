package rollout

import (
	"fmt"
	"slices"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// keptPlans is how many rollbacks in a row return to a plan. The next returns to the site's table.
const keptPlans = 10

// plan is a table that was applied. Plan 0 is the site's own. It is never changed once it is in force.
type plan struct {
	id     uint64
	source string
	index  *route.Index
	// preferred lists, by NetID, the routers that some client sends through while all are up.
	preferred [][]site.RouterID
}

func newPlan(s *site.Site, id uint64, source string, table *site.Table) *plan {
	p := &plan{id: id, source: source, index: route.NewIndex(s, table), preferred: make([][]site.RouterID, len(s.Nets))}
	allUp := slices.Repeat([]site.RouterState{site.RouterUp}, len(s.Routers))
	for net, lists := range p.index.Lists {
		for _, list := range lists {
			p.preferred[net] = append(p.preferred[net], list.Best(allUp)...)
		}
		slices.Sort(p.preferred[net])
		p.preferred[net] = slices.Clone(slices.Compact(p.preferred[net]))
	}
	return p
}

// Outcome describes a change of plan.
type Outcome struct {
	// Plan is the one that will be in force.
	Plan uint64
	// Summary says what differs from the plan before, and Note why nodes will not follow yet, if so.
	Summary, Note string
}

// ApplyPlan makes a table the route plan. It refuses one that the servers could not follow.
// The change is nil for a dry run, or if no client's routes would differ.
func (s *Snapshot) ApplyPlan(table *site.Table, source string, dryRun bool) (*Change, Outcome, error) {
	// The plan is taken from its stored form, so that the next leader is sure to find the same.
	stored := &storedPlan{ID: s.settings.LastPlan + 1, Source: source, Table: pack(s.site, table)}
	p, err := s.unpack(stored)
	if err != nil {
		return nil, Outcome{}, err
	}
	differences := route.Diff(s.site, s.current.index, p.index)
	outcome := Outcome{Plan: s.current.id, Summary: route.Summarize(s.site, differences)}
	if len(differences) == 0 {
		return nil, outcome, nil
	}
	pinned := s.pinnedNets(p)
	if problem := s.rulesProblem(pinned, (*node).mayApply); problem != "" {
		return nil, outcome, failure{ErrRefused, problem + ". Without the rules it would move no file data. " +
			"Run agents that may apply routes on those servers, or choose a policy that treats all clients alike, such as leaf"}
	}
	outcome.Note = s.whyWaiting(p, pinned)
	if dryRun {
		return nil, outcome, nil
	}
	c := s.newChange(fmt.Sprintf("apply plan %d, from %s (%s)", p.id, source, outcome.Summary))
	c.next.Plans = append(c.next.Plans[max(len(c.next.Plans)+1-keptPlans, 0):], p.id)
	c.next.LastPlan, c.plan, c.pinned, c.adds, outcome.Plan = p.id, p, pinned, stored, p.id
	return c, outcome, nil
}

// Rollback returns to the plan before the current one.
func (s *Snapshot) Rollback() (*Change, Outcome, error) {
	if len(s.settings.Plans) == 0 {
		return nil, Outcome{}, failure{ErrRefused, "there is nothing to roll back: the plan is the site file's own table"}
	}
	c := s.newChange("")
	c.next.Plans = c.next.Plans[:len(c.next.Plans)-1]
	p, err := s.findPlan(c.next.plan())
	if err != nil {
		return nil, Outcome{}, err
	}
	c.plan, c.pinned = p, s.pinnedNets(p)
	outcome := Outcome{p.id, route.Summarize(s.site, route.Diff(s.site, s.current.index, p.index)), s.whyWaiting(p, c.pinned)}
	c.what = fmt.Sprintf("roll back to plan %d, from %s (%s)", p.id, p.source, outcome.Summary)
	return c, outcome, nil
}

// findPlan returns a plan by its number. If a client holds it, that same value is returned and not a copy, since plans
// are compared as pointers.
func (s *state) findPlan(id uint64) (*plan, error) {
	if id == 0 {
		return s.sitePlan, nil
	}
	if at := slices.IndexFunc(s.clients, func(n *node) bool { return n.holds.id == id }); at >= 0 {
		return s.clients[at].holds, nil
	}
	if s.stored[id] == nil {
		return nil, failure{ErrDamaged, fmt.Sprintf("the stored route plan %d is missing; restore a backup", id)}
	}
	return s.unpack(s.stored[id])
}

// advanceClients moves each client that is ready one step towards the current plan. Steps are
// taken only while the servers are up to date, so that both sides have a route before
// either prefers it, and neither uses a route when it is removed:
//
//  1. The client adds the plan's routes on standby.
//  2. The client holds the plan: it takes the plan's priorities, and the servers' rules follow.
//  3. The client removes the routes that it no longer needs.
func (m *Machine) advanceClients() {
	behind := func(n *node) bool { return n.active() && !n.settled() || m.awaited(n) }
	if m.settings.Frozen || !m.grouping.upToDate() || slices.ContainsFunc(m.managedServers(), behind) {
		return
	}
	blocked := m.serversProblem(m.current, m.pinned) != ""
	for _, n := range m.clients {
		switch {
		case !n.active() || !n.settled() || n.table == nil || n.trial != nil:
		// This is step 2. The client is settled, so it has finished step 1.
		case n.holds != m.current:
			if !blocked {
				n.holds, m.grouping.due = m.current, true
				m.reconsider(n)
			}
		// This is step 3, which ends when the client reports no surplus route.
		case n.trimming != n.table.surplus:
			n.trimming = n.table.surplus
			m.enqueue(n)
		}
	}
}

const overruledNote = "the site's own UDSP rules win over the plan for the clients that they name; delete them, and ostler's take their place"

// overruled reports whether a server has rules of the site's own, which were not made for this plan.
func overruled(n *node, p *plan) bool {
	return p.id != 0 && n.table != nil && len(n.table.rules.site) > 0
}

// whyWaiting says why nodes would not follow a plan yet, or returns "".
func (s *state) whyWaiting(p *plan, pinned []site.NetID) string {
	switch {
	case s.settings.Frozen:
		return "all changes are frozen; nodes will follow after 'ostler routes thaw'"
	case !s.settings.Applying && s.settings.Exceptions == "":
		return "applying is off; nodes will follow after 'ostler routes enable'"
	}
	if problem := s.serversProblem(p, pinned); problem != "" {
		return "clients will only add standby routes for now: " + problem
	}
	if servers := filter(s.managedServers(), func(n *node) bool { return overruled(n, p) }); len(servers) > 0 {
		return names(servers) + ": " + overruledNote
	}
	return ""
}

// serversProblem says why clients may not take a plan's priorities yet, or returns "".
func (s *state) serversProblem(p *plan, pinned []site.NetID) string {
	if problem := s.rulesProblem(pinned, (*node).applies); problem != "" || p.id == 0 {
		return problem
	}
	// A server that only observes gains no route, and with drop_asym_route it drops what comes through
	// a router that it does not list.
	lacking := filter(s.managedServers(), func(n *node) bool {
		if n.applies() || n.table == nil {
			return false
		}
		real := s.differing(n)
		return slices.ContainsFunc(p.preferred[s.netOf(n)], func(id site.RouterID) bool {
			has := slices.ContainsFunc(s.routerNets, func(to string) bool { return real[to].Has(id) })
			return !has && !s.routers[id].drain.ordered() && len(s.routerNodes[id].nids) > 0
		})
	})
	if len(lacking) == 0 {
		return ""
	}
	return names(lacking) + " lack routes through routers that the plan prefers; add them, or turn applying on there"
}

// rulesProblem says why the servers of some nets could not add UDSP rules, or returns "".
// A server can if it has UDSP and able says so.
func (s *state) rulesProblem(nets []site.NetID, able func(*node) bool) string {
	var old, absent []*node
	for _, net := range nets {
		for _, n := range s.servers[net] {
			if !able(n) {
				absent = append(absent, n)
			} else if !n.udsp {
				old = append(old, n)
			}
		}
	}
	const needs = "the plan gives clients different routers, so their servers need UDSP rules"
	switch {
	case len(old) > 0:
		return fmt.Sprintf("%s, and %s lack UDSP, which came with Lustre 2.15", needs, names(old))
	case len(absent) > 0:
		return fmt.Sprintf("%s, and no agent applies routes on %s", needs, names(absent))
	}
	return ""
}

// pinnedNets returns the nets on which a plan needs UDSP rules. The site's own table needs none from ostler: whether
// servers follow that table is up to the site.
func (s *state) pinnedNets(p *plan) (pinned []site.NetID) {
	clientNet := func(id site.NodeID) string { return s.client(id).clientNet }
	for net := range s.site.Nets {
		if p.id != 0 && s.site.Nets[net].Managed && route.NeedsRules(s.site, p.index, site.NetID(net), clientNet) {
			pinned = append(pinned, site.NetID(net))
		}
	}
	return pinned
}
