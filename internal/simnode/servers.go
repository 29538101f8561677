package simnode

import (
	"context"
	"slices"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Addressed returns a copy of the machine's site that lists every NID, the made-up ones included.
// A controller needs it to understand rules that name clients without agents.
func (m *Machine) Addressed() *site.Site {
	s := *m.Site
	s.Nodes, s.Servers, s.Nets, s.Filesystems = slices.Clone(s.Nodes), slices.Clone(s.Servers), slices.Clone(s.Nets), slices.Clone(s.Filesystems)
	for id := range s.Nodes {
		s.Nodes[id].NIDs = m.addresses.ofClient(site.NodeID(id))
	}
	for id, router := range s.Routers {
		s.Nodes[router.Node].NIDs = m.addresses.routers[id]
	}
	for id := range s.Servers {
		s.Servers[id].NIDs = m.addresses.ofServer(site.ServerID(id))
		if s.Servers[id].Node != site.None {
			s.Nodes[s.Servers[id].Node].NIDs = s.Servers[id].NIDs
		}
	}
	s.Index()
	return &s
}

// FollowClients sets up the servers as the site's administrators must have, for data to take the paths
// that the site file says: routes with the clients' priorities and, where the return path is pinned and
// clients differ, selection rules. Without it, a server takes all the routers of its net in turn.
// It returns the number of rules. A release without rules gets none.
func (m *Machine) FollowClients(ctx context.Context) (rules int) {
	s, a := m.Site, m.addresses
	states := site.NewState(s).Routers
	clients := map[string][]site.NodeID{}
	for id, node := range s.Nodes {
		if node.Role != site.RoleRouter {
			net := nid.Net(a.ofClient(site.NodeID(id))[0])
			clients[net] = append(clients[net], site.NodeID(id))
		}
	}
	for id, net := range s.Nets {
		var routes []lnetctl.Route
		var pins [][2]string
		for _, clientNet := range a.clientNets {
			groups := a.index.Groups(site.NetID(id), clients[clientNet])
			list := route.ServerRoutes(net.Routers, groups, route.Standby(s.Routes), func(site.RouterID) bool { return true })
			if s.ReturnPath != site.ReturnAny {
				var needed []route.Pin
				list, needed = route.Follow(states, list, groups, nil, nil)
				pins = append(pins, a.patterns(needed)...)
			}
			for _, gateway := range list {
				routes = append(routes, lnetctl.Route{Net: clientNet, Gateway: on(a.routers[gateway.Router], net.Name), Hops: 1, Priority: uint32(gateway.Priority)})
			}
		}
		for _, server := range s.Servers {
			if server.Net != site.NetID(id) {
				continue
			}
			node := m.Node(server.Name)
			node.LNet.Install(routes...)
			for _, pin := range pins {
				if (lnetctl.Tool{Runner: node}).AddRule(ctx, pin[0], pin[1]) != nil {
					break
				}
				rules++
			}
		}
	}
	return rules
}

// patterns writes pins as pairs of clients and routers that lnetctl takes.
func (a *addresses) patterns(pins []route.Pin) (pairs [][2]string) {
	add := func(nids []lnetctl.NID, text string) []lnetctl.NID {
		if parsed, err := lnetctl.ParseNID(text); err == nil {
			return append(nids, parsed)
		}
		return nids
	}
	for _, pin := range pins {
		var clients, routers []lnetctl.NID
		for _, id := range pin.Clients {
			clients = add(clients, a.ofClient(id)[0])
		}
		for _, id := range pin.Routers {
			routers = add(routers, a.routers[id][0])
		}
		if hull, ok := lnetctl.Hull(routers); ok {
			for _, pattern := range lnetctl.Compress(clients) {
				pairs = append(pairs, [2]string{pattern, hull})
			}
		}
	}
	return pairs
}
