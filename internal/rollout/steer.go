package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// readBackLimit is how long servers have to read a job's rules back. That takes a dozen runs of lnetctl, and on
// a busy server each can take seconds. A caller that cannot wait so long calls Unsteer when it gives up.
const readBackLimit = 90 * time.Second

// steering is one job's loans. They are not stored: a new leader's jobs ask again.
type steering struct {
	loans []loan
	// clients holds the job's nodes, and servers those that need its rules.
	clients, servers []*node
	expires          time.Time

	// granted says that these loans have been read back, at this request or an earlier one.
	granted bool
	// request is 0 once it has been answered. Until then, awaited holds the nodes that have yet to
	// apply orders from sequence on.
	request  Request
	asked    time.Time
	sequence uint64
	awaited  []*node
}

type loan struct {
	resource.Loan
	clients []site.NodeID // sorted
}

// loansFor returns the loans that concern a node. A server's expire with the last of its jobs, so that
// they are undone even if the controller is lost. A client's routes do no harm, and wait to be trimmed.
func (m *Machine) loansFor(n *node) (loans []resource.Loan, expires time.Time) {
	if n.job != nil {
		for _, l := range n.job.loans {
			if _, member := slices.BinarySearch(l.clients, n.id); member {
				loans = append(loans, resource.Loan{Job: l.Job, Net: l.Net, Routers: l.Routers})
			}
		}
	}
	if n.isClient() {
		return loans, time.Time{}
	}
	for _, id := range slices.Sorted(maps.Keys(m.jobs)) {
		s := m.jobs[id]
		for _, l := range s.loans {
			if l.Net == m.netOf(n) {
				loans = append(loans, l.Loan)
				if s.expires.After(expires) {
					expires = s.expires
				}
			}
		}
	}
	return loans, expires
}

// CanSteer says why no job can be steered now, or returns nil.
func (m *Machine) CanSteer() error {
	err := errors.New("the site has no routers")
	for net := range m.site.Nets {
		if m.site.Nets[net].Managed && err != nil {
			err = m.canSteer(m.objectServers(site.NetID(net)))
		}
	}
	return err
}

func (m *Machine) canSteer(servers []*node) error {
	switch {
	case route.Older(m.site.ServerVersion, 15):
		return fmt.Errorf("the servers run Lustre %s, and steering needs the UDSP rules of 2.15", m.site.ServerVersion)
	case route.Older(m.site.ClientVersion, 14):
		return fmt.Errorf("the clients run Lustre %s, and steering needs 2.14, from which written data takes the server's router", m.site.ClientVersion)
	case m.settings.Frozen:
		return errors.New("all changes to routes are frozen")
	}
	for _, n := range servers {
		switch {
		case !n.enabled:
			return fmt.Errorf("applying routes is off for server %s", n.name)
		case !n.agent.Connected && !m.awaited(n):
			return fmt.Errorf("no agent is connected on server %s", n.name)
		case n.outdated():
			return fmt.Errorf("the agent on server %s needs an upgrade", n.name)
		case !n.mayApply():
			return fmt.Errorf("the agent on server %s is not allowed to change routes", n.name)
		case n.unreadable():
			return fmt.Errorf("the agent on server %s cannot read its routes", n.name)
		case n.reported && !n.udsp:
			return fmt.Errorf("server %s has no UDSP rules, which came with Lustre 2.15", n.name)
		}
	}
	return nil
}

// objectServers returns a net's servers without those that serve only metadata, which carry no file data to steer.
func (m *Machine) objectServers(net site.NetID) []*node {
	return filter(m.servers[net], func(n *node) bool {
		server := &m.site.Servers[n.server]
		return !server.Metadata || server.Bandwidth > 0
	})
}

// Steer lends routers to a job's nodes, in place of its earlier rules. It is answered once the servers have read
// the rules back, and they end after lifetime unless Steer is called again. After an error the job has no
// rules, except that a renewal which is not read back in time leaves them in place.
func (m *Machine) Steer(now time.Time, jobID string, rules []job.Steering, lifetime time.Duration) Request {
	m.now = now
	request, old := m.newRequest(), m.jobs[jobID]
	s := &steering{request: request, asked: now, expires: now.Add(lifetime), sequence: m.outbox.sequence + 1}
	err := m.readLoans(s, jobID, rules)
	if err == nil {
		err = m.checkLoans(s, old)
	}
	m.endSteering(jobID, errors.New("newer rules replaced these"))
	if err != nil || len(rules) == 0 {
		m.answer(request, err)
		return request
	}
	// A renewal of the same loans stays granted, so that the job counts as steered while it is read back.
	s.granted = old != nil && old.granted && slices.EqualFunc(old.loans, s.loans, func(a, b loan) bool {
		return a.Net == b.Net && slices.Equal(a.Routers, b.Routers) && slices.Equal(a.clients, b.clients)
	})
	m.jobs[jobID] = s
	for _, n := range s.clients {
		n.job = s
	}
	m.reconsiderJob(s)
	return request
}

// readLoans turns a job's rules, which name nets, routers and clients, into loans by number.
func (m *Machine) readLoans(s *steering, jobID string, rules []job.Steering) error {
	for _, rule := range rules {
		net, ok := m.site.Net(rule.Net)
		if !ok || !m.site.Nets[net].Managed {
			return fmt.Errorf("ostler manages no net %q", rule.Net)
		}
		l := loan{Loan: resource.Loan{Job: jobID, Net: net}}
		for _, name := range rule.Routers {
			id, ok := m.site.Router(name)
			if !ok || !slices.Contains(m.site.Routers[id].Nets, net) {
				return fmt.Errorf("%q is no router of net %s", name, rule.Net)
			}
			l.Routers = append(l.Routers, id)
		}
		clients, err := hostlist.Expand(rule.Clients)
		if err != nil {
			return err
		}
		for _, name := range clients {
			n := m.node(name)
			if n == nil || !n.isClient() {
				return fmt.Errorf("the site has no client %q", name)
			}
			l.clients = append(l.clients, n.id)
		}
		slices.Sort(l.clients)
		l.Clients = m.nidRanges(l.clients)
		s.loans = append(s.loans, l)
	}
	return nil
}

// checkLoans says why the routers cannot be lent. Otherwise it lists the nodes that the loans concern.
func (m *Machine) checkLoans(s, old *steering) error {
	lacksRoute, seen := map[*node]bool{}, map[site.NetID]bool{}
	for _, l := range s.loans {
		servers := m.objectServers(l.Net)
		if err := m.canSteer(servers); err != nil {
			return err
		}
		if !seen[l.Net] {
			seen[l.Net], s.servers = true, append(s.servers, servers...)
		}
		for _, id := range l.clients {
			n := m.client(id)
			lacks, err := m.checkLoan(n, old, l, servers)
			if err != nil {
				return err
			}
			if _, listed := lacksRoute[n]; !listed {
				s.clients = append(s.clients, n)
			}
			lacksRoute[n] = lacksRoute[n] || lacks
		}
	}
	s.awaited = slices.Concat(s.servers, filter(s.clients, func(n *node) bool { return lacksRoute[n] }))
	return nil
}

// checkLoan says why routers cannot be lent to a client, and whether it needs a new route first.
func (m *Machine) checkLoan(n *node, own *steering, l loan, servers []*node) (lacksRoute bool, err error) {
	switch {
	case n.job != nil && n.job != own:
		return false, fmt.Errorf("%s is steered for another job", n.name)
	case len(n.nids) == 0 || n.clientNet == "":
		return false, fmt.Errorf("the NID of %s is unknown; add it to the site, or start an agent there", n.name)
	case n.before214:
		return false, fmt.Errorf("%s runs a Lustre older than 2.14, whose written data ignores the server's router", n.name)
	}
	for _, server := range servers {
		if server.siteRuleNames(n) {
			return false, fmt.Errorf("one of the site's own UDSP rules on %s names %s, and would win", server.name, n.name)
		}
	}
	routes := m.clientRoutes(n, l.Net)
	for _, id := range l.Routers {
		switch {
		case route.NIDOn(m.routerNodes[id].nids, n.clientNet) == "":
			return false, fmt.Errorf("router %s has no known NID on %s, the net of %s", m.routerNames(id), n.clientNet, n.name)
		case routes.Has(id):
		case n.active() || m.awaited(n):
			lacksRoute = true
		default:
			return false, fmt.Errorf("%s has no route through router %s, without which its writes ignore the rule, and no agent there may add one",
				n.name, m.routerNames(id))
		}
	}
	return lacksRoute, nil
}

// Unsteer takes back whatever a job was lent.
func (m *Machine) Unsteer(jobID string) {
	m.endSteering(jobID, errors.New("the job's steering was ended"))
}

// Steered reports whether a job's rules are in force: every server has read them back, still has them,
// and would be able to renew them.
func (m *Machine) Steered(jobID string) bool {
	s := m.jobs[jobID]
	return s != nil && s.granted && m.canSteer(s.servers) == nil &&
		!slices.ContainsFunc(s.servers, func(n *node) bool { return !n.hasRulesOf(jobID) })
}

func (n *node) hasRulesOf(jobID string) bool {
	return n.reported && n.table != nil && slices.Contains(n.table.rules.jobs, jobID)
}

func (m *Machine) endSteering(jobID string, why error) {
	s := m.jobs[jobID]
	if s == nil {
		return
	}
	delete(m.jobs, jobID)
	m.finishSteering(s, why)
	// The clients are queued while they still have the job, so that they count as urgent.
	m.reconsiderJob(s)
	for _, n := range s.clients {
		n.job = nil
	}
}

// finishSteering answers the job's request, unless that has been done.
func (m *Machine) finishSteering(s *steering, err error) {
	if s.request != 0 {
		m.answer(s.request, err)
		s.request = 0
	}
}

func (m *Machine) reconsiderJob(s *steering) {
	for _, n := range slices.Concat(s.servers, s.clients) {
		m.reconsider(n)
	}
}

func (m *Machine) expireJobs() {
	for id, s := range m.jobs {
		switch {
		case m.now.After(s.expires):
			m.endSteering(id, errors.New("the rules expired before they were read back"))
		case s.request != 0 && m.now.Sub(s.asked) > readBackLimit:
			m.finishSteering(s, fmt.Errorf("%s did not read the rules back within %v", names(s.awaited), readBackLimit))
			if !s.granted {
				m.Unsteer(id)
			}
		}
	}
}

// confirmJobs answers each request whose rules and routes all awaited nodes have read back.
func (m *Machine) confirmJobs() {
	for id, s := range m.jobs {
		if s.request == 0 {
			continue
		}
		s.awaited = slices.DeleteFunc(s.awaited, func(n *node) bool {
			// Orders that have not changed are not sent again, so a settled node counts whatever their sequence is.
			applied := n.versions[resource.KindOrders].applied >= s.sequence || n.settled()
			return n.active() && applied && (n.isClient() || n.hasRulesOf(id))
		})
		if len(s.awaited) == 0 {
			s.granted = true
			m.finishSteering(s, nil)
		}
	}
}
