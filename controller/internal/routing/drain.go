package routing

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// idleBelow, in bytes per second, allows for LNet's and Lustre's own pings.
	idleBelow = 64 << 10
	// idleFor is how long a router must forward less than that to count as stopped.
	idleFor = 2 * time.Second
)

// drainStage is how far a drain has come. Stages are stored by number.
type drainStage int

const (
	drainDemoting drainStage = iota // both sides stop preferring the router
	drainClients                    // clients delete their routes
	drainServers                    // servers do too, once no client can send through it
)

// drain is the progress of a drainOrder.
type drain struct {
	Ordered time.Time  `json:"ordered"` // tells it from an earlier drain of the router
	Stage   drainStage `json:"stage"`
	Done    bool       `json:"done,omitempty"`
	Note    string     `json:"note,omitempty"` // what it waits for, or what it has left behind
}

// drainOrder is an administrator's word.
type drainOrder struct {
	Who     string    `json:"who"`
	Reason  string    `json:"reason,omitempty"`
	Ordered time.Time `json:"ordered"`
}

// Drain implements pb.RouteServiceServer.
func (m *Manager) Drain(ctx context.Context, request *pb.DrainRequest) (*pb.DrainResponse, error) {
	ids, err := m.findRouters(request.GetRouters())
	if err != nil {
		return nil, err
	}
	err = m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		fresh := slices.DeleteFunc(slices.Clone(ids), func(id site.RouterID) bool { return m.routers[id].drain != nil })
		if len(fresh) == 0 {
			return "", nil
		}
		if losses := m.cutOff(fresh); len(losses) > 0 {
			return "", status.Errorf(codes.FailedPrecondition, "nothing was drained, since nodes would lose their last route: %s; give them another route first",
				strings.Join(losses, "; "))
		}
		for _, id := range fresh {
			next.Drains[m.site.Routers[id].Name] = drainOrder{auth.Caller(ctx).String(), plain(request.GetReason(), maxReason), time.Now()}
		}
		return "drain " + m.routerNames(fresh...), nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.DrainResponse{Routers: m.routerStatuses(ids)}, nil
}

// Undrain implements pb.RouteServiceServer.
func (m *Manager) Undrain(ctx context.Context, request *pb.UndrainRequest) (*pb.UndrainResponse, error) {
	ids, err := m.findRouters(request.GetRouters())
	if err != nil {
		return nil, err
	}
	err = m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		drained := slices.DeleteFunc(slices.Clone(ids), func(id site.RouterID) bool { return m.routers[id].drain == nil })
		if len(drained) == 0 {
			return "", nil
		}
		for _, id := range drained {
			delete(next.Drains, m.site.Routers[id].Name)
		}
		return "undrain " + m.routerNames(drained...), nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.UndrainResponse{Routers: m.routerStatuses(ids)}, nil
}

func (m *Manager) findRouters(list string) (ids []site.RouterID, err error) {
	wanted, err := hostlist.Expand(list)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	for _, name := range wanted {
		id, ok := m.site.Router(name)
		if !ok {
			return nil, status.Errorf(codes.NotFound, "site %s has no router %q; 'ostler routers list' names them", m.site.Name, name)
		}
		ids = append(ids, id)
	}
	if len(ids) == 0 {
		return nil, status.Error(codes.InvalidArgument, "name at least one router")
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// cutOff says who would be left without a route, to any net, if some routers were switched off.
func (m *Manager) cutOff(ids []site.RouterID) (losses []string) {
	after, nets := slices.Clone(m.states), map[site.NetID]bool{}
	for _, id := range ids {
		after[id] = site.RouterDraining
		for _, net := range m.site.Routers[id].Nets {
			nets[net] = true
		}
	}
	// A router that is merely suspect may be all that a node has left, so it is protected too.
	stranded := func(n *node, routes route.List) bool {
		relies := slices.ContainsFunc(routes, func(g route.Gateway) bool {
			return slices.Contains(ids, g.Router) && m.states[g.Router] != site.RouterDown
		})
		return relies && !slices.ContainsFunc(routes, func(g route.Gateway) bool {
			return after[g.Router] == site.RouterUp && (n.real == nil || !slices.Contains(n.real.down, g.Router))
		})
	}
	for _, net := range slices.Sorted(maps.Keys(nets)) {
		name := m.site.Nets[net].Name
		var clients, servers []*node
		var all route.List
		for _, id := range m.site.Nets[net].Routers {
			all = all.With(id, 0)
		}
		for _, n := range m.clients {
			routes := m.clientRoutes(n, net)
			if n.real == nil && len(m.site.Routes.Rows[net]) == 0 && len(routes) == 0 {
				routes = all // the site does not say who uses this net, so anybody may
			}
			if stranded(n, routes) {
				clients = append(clients, n)
			}
		}
		for _, n := range m.servers[net] {
			if n.real != nil && slices.ContainsFunc(m.routerNets, func(to string) bool { return stranded(n, m.realRoutes(n, to)) }) {
				servers = append(servers, n)
			}
		}
		if len(clients) > 0 {
			losses = append(losses, fmt.Sprintf("%s to %s", route.Abridge(names(clients)), name))
		}
		if len(servers) > 0 {
			losses = append(losses, fmt.Sprintf("%s on %s to their clients", route.Abridge(names(servers)), name))
		}
	}
	if most := 8; len(losses) > most {
		losses = append(losses[:most], fmt.Sprintf("and %d more", len(losses)-most))
	}
	return losses
}

// followDrains starts and ends drains as the settings say.
func (m *Manager) followDrains() {
	for i := range m.routers {
		id, r := site.RouterID(i), &m.routers[i]
		order, drained := m.settings.Drains[m.site.Routers[id].Name]
		if !drained {
			r.drain = nil
		} else if r.drain == nil || !r.drain.Ordered.Equal(order.Ordered) {
			r.drain = &drain{Ordered: order.Ordered, Note: "starting"}
		}
		m.monitor.SetDrained(m.now(), id, drained)
	}
}

func (m *Manager) advanceDrains() {
	for i := range m.routers {
		id, d := site.RouterID(i), m.routers[i].drain
		if d == nil || d.Done && d.Stage == drainServers {
			continue
		}
		stage, done, note := m.drainProgress(id, d.Stage)
		if stage != d.Stage {
			d.Stage = stage
			m.invalidate(m.site.Routers[id].Nets...)
			m.save(progress)
		}
		if done || !d.Done {
			d.Note = note
		}
		if done && !d.Done {
			d.Done = true
			m.event("router " + m.routerNames(id) + " is drained")
			m.publishStates()
		}
		m.surveyDue = m.surveyDue || !d.Done
	}
}

// drainProgress judges a drain by the nodes' real tables.
func (m *Manager) drainProgress(id site.RouterID, stage drainStage) (next drainStage, done bool, note string) {
	if m.settings.Frozen {
		return stage, false, "waiting: all changes are frozen"
	}
	var preferring, clients, servers, fixedClients, fixedServers []*node
	visit := func(n *node, routes route.List, known bool, holding, fixed *[]*node) {
		at := slices.IndexFunc(routes, func(g route.Gateway) bool { return g.Router == id })
		switch {
		case m.awaited(n) || n.active() && (!n.reported || n.wanted == nil): // a share that is held back may replace one that adds the router
			preferring = append(preferring, n)
		case at < 0 && known:
		case !n.active():
			*fixed = append(*fixed, n)
		case routes[at].Priority <= m.standby && !n.settled():
			preferring = append(preferring, n)
		default:
			*holding = append(*holding, n)
		}
	}
	for _, net := range m.site.Routers[id].Nets {
		if !m.site.Nets[net].Managed {
			continue
		}
		for _, n := range m.clients {
			visit(n, m.clientRoutes(n, net), true, &clients, &fixedClients)
		}
		for _, n := range m.servers[net] {
			if n.real == nil {
				visit(n, nil, false, &servers, &fixedServers)
				continue
			}
			for _, to := range m.routerNets {
				visit(n, m.realRoutes(n, to), true, &servers, &fixedServers)
			}
		}
	}
	waiting := func(what string, nodes []*node) string {
		return "waiting for " + route.Abridge(distinctNames(nodes)) + " " + what
	}
	switch r := &m.routers[id]; {
	case len(m.gateways[id].nids) == 0:
		return stage, false, "waiting: its NIDs are unknown; add them to the site, or start its agent"
	case len(preferring) > 0:
		return stage, false, waiting("to stop preferring it", preferring)
	case len(fixedServers) > 0:
		return stage, false, waiting("to lose their routes through it, which ostler may not change", fixedServers)
	case len(clients) > 0:
		return max(stage, drainClients), false, waiting("to delete their routes", clients)
	case len(servers) > 0 && len(fixedClients) == 0:
		return drainServers, false, waiting("to delete their routes", servers)
	case m.monitor.Health(id).State == site.RouterDown && !m.monitor.Reporting(m.now(), id):
	case r.forwarded == nil || !m.monitor.Reporting(m.now(), id):
		return stage, false, "both sides have left it; waiting for its agent to report that its traffic has stopped"
	case *r.forwarded > idleBelow || time.Since(r.busyAt) < idleFor:
		return stage, false, "both sides have left it; waiting for its traffic to stop, now at " + units.Rate(*r.forwarded)
	}
	if len(fixedClients) > 0 {
		// The servers keep a last-resort route, or they might drop what these clients send.
		return max(stage, drainClients), true, route.Abridge(distinctNames(fixedClients)) +
			" still list it, since ostler may not change their routes; LNet will move them to their backups when it stops"
	}
	return drainServers, true, ""
}

func distinctNames(nodes []*node) string {
	seen := map[*node]bool{}
	return names(slices.DeleteFunc(nodes, func(n *node) bool {
		again := seen[n]
		seen[n] = true
		return again
	}))
}
