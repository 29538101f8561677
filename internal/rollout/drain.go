package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

const (
	// idleBelow, in bytes per second, allows for LNet's and Lustre's own pings.
	idleBelow = 64 << 10
	// idleFor is how long a router must forward less than that to count as stopped.
	idleFor = 2 * time.Second
)

// drainOrder records who asked for a drain, why and when.
type drainOrder struct {
	Who     string    `json:"who"`
	Reason  string    `json:"reason,omitempty"`
	Ordered time.Time `json:"ordered"`
}

// drain is the progress of a drainOrder. Its zero value is no drain.
type drain struct {
	Ordered time.Time           `json:"ordered"` // tells it from an earlier drain of the router
	Stage   resource.DrainStage `json:"stage"`
	Done    bool                `json:"done,omitempty"`
	Note    string              `json:"note,omitempty"` // what it waits for, or what it has left behind
}

func (d *drain) ordered() bool { return !d.Ordered.IsZero() }

// unfinished is also true of a drain that is done, but has left routes on the servers for now.
func (d *drain) unfinished() bool {
	return d.ordered() && (!d.Done || d.Stage != resource.RemovedEverywhere)
}

// FindRouters reads a host list of routers.
func FindRouters(s *site.Site, list string) (ids []site.RouterID, err error) {
	wanted, err := hostlist.Expand(list)
	if err != nil {
		return nil, failure{ErrInvalid, err.Error()}
	}
	if len(wanted) == 0 {
		return nil, failure{ErrInvalid, "name at least one router"}
	}
	for _, name := range wanted {
		id, ok := s.Router(name)
		if !ok {
			return nil, failure{ErrNotFound, fmt.Sprintf("site %s has no router %q; 'ostler routers list' names them", s.Name, name)}
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// Drain takes routers out of service. It refuses all of them if a node would lose its last route to a net.
func (s *Snapshot) Drain(by Author, ids []site.RouterID) (*Change, error) {
	fresh := slices.DeleteFunc(slices.Clone(ids), func(id site.RouterID) bool { return s.routers[id].drain.ordered() })
	if len(fresh) == 0 {
		return nil, nil
	}
	if losses := s.cutOff(fresh); len(losses) > 0 {
		return nil, failure{ErrRefused, fmt.Sprintf("nothing was drained, since nodes would lose their last route: %s; give them another route first", strings.Join(losses, "; "))}
	}
	c := s.newChange("drain " + s.routerNames(fresh...))
	for _, id := range fresh {
		c.next.Drains[s.site.Routers[id].Name] = drainOrder{by.Who, Plain(by.Reason, MaxReason), s.now}
	}
	return c, nil
}

// Undrain returns routers to service, each once it has passed its end-to-end check.
func (s *Snapshot) Undrain(ids []site.RouterID) *Change {
	drained := slices.DeleteFunc(slices.Clone(ids), func(id site.RouterID) bool { return !s.routers[id].drain.ordered() })
	if len(drained) == 0 {
		return nil
	}
	c := s.newChange("undrain " + s.routerNames(drained...))
	for _, id := range drained {
		delete(c.next.Drains, s.site.Routers[id].Name)
	}
	return c
}

// cutOff says who would be left without a route, to any net, if some routers were switched off.
func (s *Snapshot) cutOff(ids []site.RouterID) (losses []string) {
	after, nets := slices.Clone(s.states), map[site.NetID]bool{}
	for _, id := range ids {
		after[id] = site.RouterDraining
		for _, net := range s.site.Routers[id].Nets {
			nets[net] = true
		}
	}
	// A router that is merely suspect may be all that a node has left, so it is protected too.
	stranded := func(n *node, routes route.List) bool {
		relies := slices.ContainsFunc(routes, func(g route.Gateway) bool {
			return slices.Contains(ids, g.Router) && s.states[g.Router] != site.RouterDown
		})
		return relies && !slices.ContainsFunc(routes, func(g route.Gateway) bool {
			return after[g.Router] == site.RouterUp && (n.table == nil || !slices.Contains(n.table.down, g.Router))
		})
	}
	for _, net := range slices.Sorted(maps.Keys(nets)) {
		var all route.List
		for _, id := range s.site.Nets[net].Routers {
			all = all.With(id, 0)
		}
		clients := filter(s.clients, func(n *node) bool {
			routes := s.clientRoutes(n, net)
			if n.table == nil && len(s.site.Routes.Rows[net]) == 0 && len(routes) == 0 {
				routes = all // The site does not say who uses this net, so anybody may.
			}
			return stranded(n, routes)
		})
		servers := filter(s.servers[net], func(n *node) bool {
			return n.table != nil && slices.ContainsFunc(s.routerNets, func(to string) bool { return stranded(n, s.differing(n)[to]) })
		})
		if len(clients) > 0 {
			losses = append(losses, fmt.Sprintf("%s to %s", names(clients), s.site.Nets[net].Name))
		}
		if len(servers) > 0 {
			losses = append(losses, fmt.Sprintf("%s on %s to their clients", names(servers), s.site.Nets[net].Name))
		}
	}
	if most := 8; len(losses) > most {
		losses = append(losses[:most], fmt.Sprintf("and %d more", len(losses)-most))
	}
	return losses
}

// followDrains starts and ends drains as the settings say.
func (m *Machine) followDrains() {
	for i := range m.routers {
		order, drained := m.settings.Drains[m.site.Routers[i].Name]
		if d := &m.routers[i].drain; !drained {
			*d = drain{}
		} else if !d.Ordered.Equal(order.Ordered) {
			*d = drain{Ordered: order.Ordered, Note: "starting"}
		}
		m.monitor.SetDrained(m.seconds(), site.RouterID(i), drained)
	}
}

// checkDrains looks through every node's table for the routers that are being drained.
func (m *Machine) checkDrains(s *Snapshot) (finish func()) {
	found, alike := map[site.RouterID]drainStep{}, s.alike()
	for id, r := range s.routers {
		if r.drain.unfinished() {
			found[site.RouterID(id)] = s.drainStep(site.RouterID(id), alike)
		}
	}
	return func() {
		// If a drain, the freeze or a router's state has changed meanwhile, the tables are changing too.
		if m.health != s.health || m.outbox.healthStale {
			m.reviewDue = true
			return
		}
		for _, id := range slices.Sorted(maps.Keys(found)) {
			m.advanceDrain(id, found[id])
		}
	}
}

// drainStep is how far the nodes' tables let a drain go.
type drainStep struct {
	stage resource.DrainStage
	// left says that every node which can has left the router. Otherwise the note says who has not.
	left bool
	note string
}

// drainStep finds how far a drain may go, given the clients as alike returns them. Nobody deletes a route until no node
// prefers the router. Then the clients delete theirs, and the servers last, since a server may drop what comes through
// a router that it does not list.
func (s *Snapshot) drainStep(id site.RouterID, alike [][]*node) drainStep {
	// Each node that has a route through the router falls in one category. Holding nodes have it only as a last resort,
	// fixed ones cannot be changed by ostler, and preferring ones may still send through it.
	const holding, fixed, preferring = 0, 1, 2
	var clients, servers [3][]*node
	classify := func(into *[3][]*node, nodes ...*node) {
		priority, has := s.priorityOf(nodes[0], id)
		for _, n := range nodes {
			category := holding
			switch {
			case s.awaited(n) || n.active() && (!n.reported || !n.accepted()):
				category = preferring // It may yet add the route, from resources that are out of date.
			case !has:
				continue
			case !n.active():
				category = fixed
			case priority <= s.standby && !n.settled():
				category = preferring
			}
			into[category] = append(into[category], n)
		}
	}
	if nets := s.managedNets(id); len(nets) > 0 {
		for _, net := range nets {
			for _, n := range s.servers[net] {
				classify(&servers, n)
			}
		}
		for _, nodes := range alike {
			classify(&clients, nodes...)
		}
	}
	stage := s.routers[id].drain.Stage
	waiting := func(stage resource.DrainStage, nodes []*node, what string) drainStep {
		return drainStep{stage: stage, note: "waiting for " + names(inOrder(nodes)) + " " + what}
	}
	switch {
	case s.settings.Frozen:
		return drainStep{stage: stage, note: "waiting: all changes are frozen"}
	case len(s.routerNodes[id].nids) == 0:
		return drainStep{stage: stage, note: "waiting: its NIDs are unknown; add them to the site, or start its agent"}
	case len(clients[preferring])+len(servers[preferring]) > 0:
		return waiting(stage, slices.Concat(clients[preferring], servers[preferring]), "to stop preferring it")
	case len(servers[fixed]) > 0:
		return waiting(stage, servers[fixed], "to lose their routes through it, which ostler may not change")
	case len(clients[holding]) > 0:
		return waiting(max(stage, resource.RemovedOnClients), clients[holding], "to delete their routes")
	case len(clients[fixed]) > 0:
		// The servers keep a last-resort route, or they might drop what these clients send.
		return drainStep{max(stage, resource.RemovedOnClients), true,
			names(inOrder(clients[fixed])) + " still list it, since ostler may not change their routes; LNet will move them to their backups when it stops"}
	case len(servers[holding]) > 0:
		return waiting(resource.RemovedEverywhere, servers[holding], "to delete their routes")
	}
	return drainStep{stage: resource.RemovedEverywhere, left: true}
}

// inOrder sorts nodes as the site lists them, which makes their host list short.
func inOrder(nodes []*node) []*node {
	slices.SortStableFunc(nodes, func(a, b *node) int { return int(a.id - b.id) })
	return nodes
}

// priorityOf returns the best priority at which a node has a router, on any managed net.
// A server whose table is unknown is taken to prefer it.
func (s *Snapshot) priorityOf(n *node, id site.RouterID) (priority int, has bool) {
	look := func(routes route.List) {
		for _, g := range routes {
			if g.Router == id && (!has || g.Priority < priority) {
				priority, has = g.Priority, true
			}
		}
	}
	switch {
	case n.isClient():
		for _, net := range s.managedNets(id) {
			look(s.clientRoutes(n, net))
		}
	case n.table == nil:
		return 0, true
	default:
		for _, to := range s.routerNets {
			look(s.differing(n)[to])
		}
	}
	return priority, has
}

// advanceDrain takes a step. Once the nodes have left a router, the drain waits for its traffic to stop.
func (m *Machine) advanceDrain(id site.RouterID, step drainStep) {
	r := &m.routers[id]
	// A node that is waited for asks for a review when it reports, but a router whose traffic stops does not.
	m.reviewDue = m.reviewDue || step.left && !r.drain.Done
	switch reporting := m.monitor.Reporting(m.seconds(), id); {
	case !step.left || !reporting && m.monitor.Health(id).State == site.RouterDown:
		// Either nodes still use the router, or it is dead and will never report that its traffic has stopped.
	case !reporting || r.forwarded < 0:
		step = drainStep{stage: r.drain.Stage, note: "both sides have left it; waiting for its agent to report that its traffic has stopped"}
	case r.forwarded > idleBelow || m.now.Sub(r.busyAt) < idleFor:
		step = drainStep{stage: r.drain.Stage, note: "both sides have left it; waiting for its traffic to stop, now at " + units.Rate(r.forwarded)}
	}
	before := r.drain
	// A drain that is done stays done, even if a node later turns up with a route through the router.
	r.drain.Stage, r.drain.Done = step.stage, before.Done || step.left
	if step.left || !before.Done {
		r.drain.Note = step.note
	}
	if r.drain.Done && !before.Done {
		m.event("router " + m.routerNames(id) + " is drained")
	}
	if r.drain.Done != before.Done || r.drain.Stage != before.Stage {
		m.save(progress)
		m.updateStates()
	}
}
