package routing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// steering is one job's rules. They are not stored: a new leader's jobs ask again.
type steering struct {
	pins    map[site.NetID][]route.Pin
	clients []*node
	expires time.Time

	sequence uint64  // of the first shares that hold the rules
	awaited  []*node // have yet to read them back
	done     chan struct{}
	failure  error // set before done is closed
}

// lent returns the routers of a net that a job lends to one of its nodes.
func (s *steering) lent(net site.NetID, client site.NodeID) []site.RouterID {
	if s != nil {
		for _, pin := range s.pins[net] {
			if _, ok := slices.BinarySearch(pin.Clients, client); ok {
				return pin.Routers
			}
		}
	}
	return nil
}

func (s *steering) finish(failure error) {
	select {
	case <-s.done:
	default:
		s.failure = failure
		close(s.done)
	}
}

// CanSteer says why no job can be steered now, or returns nil.
func (m *Manager) CanSteer() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := errors.New("the site has no routers")
	for net := range m.site.Nets {
		if m.site.Nets[net].Managed {
			if err = m.canSteer(site.NetID(net)); err == nil {
				break
			}
		}
	}
	return err
}

func (m *Manager) canSteer(net site.NetID) error {
	switch {
	case route.Older(m.site.ServerVersion, 15):
		return fmt.Errorf("the servers run Lustre %s, and steering needs the UDSP rules of 2.15", m.site.ServerVersion)
	case route.Older(m.site.ClientVersion, 14):
		return fmt.Errorf("the clients run Lustre %s, and steering needs 2.14, from which written data takes the server's router", m.site.ClientVersion)
	case m.settings.Frozen:
		return errors.New("all changes to routes are frozen")
	case !m.site.Nets[net].Managed:
		return fmt.Errorf("ostler does not manage net %s", m.site.Nets[net].Name)
	}
	for _, n := range m.objectServers(net) {
		switch {
		case !n.enabled:
			return fmt.Errorf("applying routes is off for server %s", n.name)
		case !n.connected && !m.awaited(n):
			return fmt.Errorf("no agent is connected on server %s", n.name)
		case !n.MayApply:
			return fmt.Errorf("the agent on server %s is not allowed to change routes", n.name)
		case n.reported && n.real == nil:
			return fmt.Errorf("the agent on server %s cannot read its routes", n.name)
		case n.reported && !n.UDSP:
			return fmt.Errorf("server %s has no UDSP rules, which came with Lustre 2.15", n.name)
		}
	}
	return nil
}

func (m *Manager) objectServers(net site.NetID) []*node {
	return slices.DeleteFunc(slices.Clone(m.servers[net]), func(n *node) bool {
		server := &m.site.Servers[n.server]
		return server.Metadata && server.Bandwidth == 0
	})
}

// Steer lends routers to a job's nodes, in place of its earlier rules, and returns once the servers have
// read the rules back. Agents drop them after lifetime unless Steer is called again. After an error the job
// has no rules, except that a renewal which ran out of time leaves them in place.
func (m *Manager) Steer(ctx context.Context, jobID string, rules []job.Steering, lifetime time.Duration) error {
	if len(rules) == 0 {
		m.Unsteer(jobID)
		return nil
	}
	s, renewal, err := m.startSteering(jobID, rules, lifetime)
	if err != nil {
		m.Unsteer(jobID)
		return err
	}
	select {
	case <-s.done:
		return s.failure
	case <-ctx.Done():
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	err = fmt.Errorf("%s did not read the rules back in time: %w", route.Abridge(names(s.awaited)), context.Cause(ctx))
	if m.jobs[jobID] == s && !renewal {
		m.endSteering(jobID, err)
	}
	return err
}

func (m *Manager) startSteering(jobID string, rules []job.Steering, lifetime time.Duration) (s *steering, renewal bool, err error) {
	if lifetime <= 0 {
		return nil, false, errors.New("steering rules need a lifetime")
	}
	s = &steering{expires: time.Now().Add(lifetime), done: make(chan struct{})}
	if s.pins, err = m.readPins(rules); err != nil {
		return nil, false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old, members := m.jobs[jobID], map[*node]bool{}
	for _, net := range slices.Sorted(maps.Keys(s.pins)) {
		if err := m.canSteer(net); err != nil {
			return nil, false, err
		}
		servers := m.objectServers(net)
		s.awaited = append(s.awaited, servers...)
		for _, pin := range s.pins[net] {
			for _, id := range pin.Clients {
				n := m.byID[id]
				lacksRoute, err := m.checkLoan(n, old, net, pin.Routers, servers)
				if err != nil {
					return nil, false, err
				}
				members[n] = members[n] || lacksRoute
			}
		}
	}
	samePin := func(a, b route.Pin) bool {
		return slices.Equal(a.Routers, b.Routers) && slices.Equal(a.Clients, b.Clients)
	}
	renewal = old != nil && maps.EqualFunc(old.pins, s.pins, func(a, b []route.Pin) bool { return slices.EqualFunc(a, b, samePin) })
	m.endSteering(jobID, errors.New("newer rules replaced these"))
	for n, lacksRoute := range members {
		n.job, s.clients = s, append(s.clients, n)
		if m.reconsider(n); lacksRoute {
			s.awaited = append(s.awaited, n)
		}
	}
	m.jobs[jobID], s.sequence = s, m.shares.sequence+1
	m.reconsiderServers(s)
	return s, renewal, nil
}

func (m *Manager) readPins(rules []job.Steering) (map[site.NetID][]route.Pin, error) {
	pins := map[site.NetID][]route.Pin{}
	for _, rule := range rules {
		net, ok := m.site.Net(rule.Net)
		if !ok {
			return nil, fmt.Errorf("the site has no net %q", rule.Net)
		}
		var pin route.Pin
		for _, name := range rule.Routers {
			id, ok := m.site.Router(name)
			if !ok || !slices.Contains(m.site.Routers[id].Nets, net) {
				return nil, fmt.Errorf("%q is no router of net %s", name, rule.Net)
			}
			pin.Routers = append(pin.Routers, id)
		}
		clients, err := hostlist.Expand(rule.Clients)
		if err != nil {
			return nil, err
		}
		for _, name := range clients {
			n := m.byName[name]
			if n == nil || !n.isClient() {
				return nil, fmt.Errorf("the site has no client %q", name)
			}
			pin.Clients = append(pin.Clients, n.id)
		}
		slices.Sort(pin.Clients)
		pins[net] = append(pins[net], pin)
	}
	return pins, nil
}

// checkLoan says why routers cannot be lent to a client, and whether it needs a new route first.
func (m *Manager) checkLoan(n *node, own *steering, net site.NetID, routers []site.RouterID, servers []*node) (lacksRoute bool, err error) {
	switch {
	case n.job != nil && n.job != own:
		return false, fmt.Errorf("%s is steered for another job", n.name)
	case len(n.nids) == 0 || n.clientNet == "":
		return false, fmt.Errorf("the NID of %s is unknown; add it to the site, or start an agent there", n.name)
	case n.Before214:
		return false, fmt.Errorf("%s runs a Lustre older than 2.14, whose written data ignores the server's router", n.name)
	}
	for _, server := range servers {
		if m.covered(server).Has(n.id) {
			return false, fmt.Errorf("one of the site's own UDSP rules on %s names %s, and would win", server.name, n.name)
		}
	}
	routes := m.clientRoutes(n, net)
	for _, id := range routers {
		switch {
		case route.NIDOn(m.gateways[id].nids, n.clientNet) == "":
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

// Steered reports whether a job has rules, and its servers are still in a position to hold them.
func (m *Manager) Steered(jobID string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.jobs[jobID]
	if s == nil {
		return false
	}
	for net := range s.pins {
		if m.canSteer(net) != nil {
			return false
		}
	}
	return true
}

// Unsteer takes back whatever a job was lent. It does not wait.
func (m *Manager) Unsteer(jobID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endSteering(jobID, errors.New("the job's steering was ended"))
}

func (m *Manager) endSteering(jobID string, why error) {
	s := m.jobs[jobID]
	if s == nil {
		return
	}
	delete(m.jobs, jobID)
	s.finish(why)
	for _, n := range s.clients {
		n.job = nil
		m.reconsider(n)
	}
	m.reconsiderServers(s)
}

func (m *Manager) reconsiderServers(s *steering) {
	for net := range s.pins {
		m.shares.nets[net].servers = nil
		for _, n := range m.servers[net] {
			m.reconsider(n)
		}
	}
	signal(m.wake)
}

func (m *Manager) expireJobs() {
	for id, s := range m.jobs {
		if time.Now().After(s.expires) {
			m.endSteering(id, errors.New("the rules expired before they were read back"))
		}
	}
}

// confirmJobs runs right after a dispatch, when each node's newest share holds every job's rules.
func (m *Manager) confirmJobs() {
	for _, s := range m.jobs {
		s.awaited = slices.DeleteFunc(s.awaited, func(n *node) bool {
			return n.active() && n.told != nil && n.told.apply && (n.isClient() || n.UDSP) && (n.applied >= s.sequence || n.settled())
		})
		if len(s.awaited) == 0 {
			s.finish(nil)
		}
	}
}
