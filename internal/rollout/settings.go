package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// settings is what administrators have decided. Its zero value only observes. It is replaced, never changed.
type settings struct {
	// Plans is those that were applied and not rolled back, oldest first. Before them came the site's table.
	Plans    []uint64 `json:"plans,omitempty"`
	LastPlan uint64   `json:"last_plan,omitempty"`
	Frozen   bool     `json:"frozen,omitempty"`
	// Applying is for every node but the Exceptions, a host list.
	Applying   bool                  `json:"applying,omitempty"`
	Exceptions string                `json:"exceptions,omitempty"`
	Drains     map[string]drainOrder `json:"drains,omitempty"`
}

func (s *settings) plan() uint64 {
	if len(s.Plans) == 0 {
		return 0
	}
	return s.Plans[len(s.Plans)-1]
}

func (s *settings) describeApplying() string {
	switch {
	case s.Applying && s.Exceptions == "":
		return "all nodes"
	case s.Applying:
		return "all nodes but " + s.Exceptions
	case s.Exceptions == "":
		return "no node"
	}
	return s.Exceptions
}

// Author says who makes a change, and why.
type Author struct{ Who, Reason string }

// Change is an administrator's order that has been checked against a Snapshot. A method of Snapshot returns
// nil where there is nothing to change. Changes must be made one at a time: take the Snapshot for the next only
// once this one has been proposed and answered.
type Change struct {
	what string
	next settings
	// plan is set if the change makes another plan current, and adds if that is a new one.
	plan   *plan
	pinned []site.NetID
	adds   *storedPlan
}

func (s *Snapshot) newChange(what string) *Change {
	c := &Change{what: what, next: s.settings}
	c.next.Plans, c.next.Drains = slices.Clone(c.next.Plans), map[string]drainOrder{}
	maps.Copy(c.next.Drains, s.settings.Drains)
	return c
}

// Frozen reports whether all changes are stopped.
func (m *Machine) Frozen() bool { return m.settings.Frozen }

// SetFrozen stops every change to every node's table, or lets changes go on.
func (s *Snapshot) SetFrozen(frozen bool) *Change {
	if s.settings.Frozen == frozen {
		return nil
	}
	c := s.newChange("thaw")
	if frozen {
		c.what = "freeze"
	}
	c.next.Frozen = frozen
	return c
}

// SetApplying turns the changing of tables on or off for a host list of nodes, or for all if it is empty.
// It also says in words for which nodes applying will be on.
func (s *Snapshot) SetApplying(on bool, nodes string) (c *Change, applying string, err error) {
	chosen, err := hostlist.Expand(nodes)
	if err != nil {
		return nil, "", failure{ErrInvalid, err.Error()}
	}
	wanted := map[*node]bool{}
	for _, name := range chosen {
		n := s.node(name)
		if n == nil || !n.isClient() && !slices.Contains(s.managedServers(), n) {
			return nil, "", failure{ErrNotFound, fmt.Sprintf("%q is neither a client of site %s nor a server whose routes ostler manages", name, s.site.Name)}
		}
		wanted[n] = true
	}
	c = s.newChange("")
	if len(wanted) == 0 {
		c.next.Applying, c.next.Exceptions = on, ""
	} else {
		// A node is an exception if its setting, new or kept, differs from the default.
		c.next.Exceptions = allNames(filter(s.managedNodes, func(n *node) bool {
			return wanted[n] && on != c.next.Applying || !wanted[n] && n.enabled != c.next.Applying
		}))
	}
	applying = c.next.describeApplying()
	if applying == s.settings.describeApplying() {
		return nil, applying, nil
	}
	c.what = "apply routes on " + route.Abridge(applying)
	return c, applying, nil
}

// Propose stores a change with an entry in the record, and only then puts it in force and answers.
func (m *Machine) Propose(now time.Time, by Author, c *Change) Request {
	what := c.what
	if by.Reason != "" {
		what += ": " + by.Reason
	}
	return m.write(now, by.Who, what, c)
}

// commit puts a change in force that has been stored.
func (m *Machine) commit(c *Change) {
	m.settings = c.next
	if c.adds != nil {
		m.stored[c.adds.ID] = c.adds
	}
	if c.plan != nil {
		m.setPlan(c.plan)
		m.pinned = c.pinned
		m.deleteUnusedPlans()
	}
	m.followSettings()
	m.updateStates()
}

// setPlan makes a plan current. Clients go on using the plan that they hold until advanceClients moves them.
func (m *Machine) setPlan(p *plan) {
	m.current, m.standby = p, max(m.standby, route.Standby(m.site.Routes, p.index.Table))
	m.outbox.nodePlans, m.grouping.due = map[nodePlanKey]*nodePlan{}, true
	for _, n := range m.clients {
		m.reconsider(n)
	}
}

func (m *Machine) followSettings() {
	exceptions := map[string]bool{}
	// The list was written by hostlist.Compress, so it is sound.
	_ = hostlist.Each(m.settings.Exceptions, func(name []byte) { exceptions[string(name)] = true })
	for _, n := range m.managedNodes {
		if enabled := m.settings.Applying != exceptions[n.name]; enabled != n.enabled {
			n.enabled, m.grouping.due = enabled, true
			m.reconsider(n)
		}
	}
	m.followDrains()
	m.reviewDue = true
}
