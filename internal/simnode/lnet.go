package simnode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// addresses gives every node NIDs: the site's, and made-up ones on each net where those fall short.
type addresses struct {
	site       *site.Site
	clientNets []string
	routers    [][]string // by RouterID
	index      *route.Index
	// numbers gives each node the number of its made-up addresses. Clients with the same
	// routes are numbered in a run, so that few selection rules name them all.
	numbers []int
}

func newAddresses(s *site.Site) *addresses {
	a := &addresses{site: s, index: route.NewIndex(s, s.Routes), numbers: make([]int, len(s.Nodes))}
	order := make([]int, len(s.Nodes))
	for id := range order {
		order[id] = id
	}
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Compare(a.index.Kind[x], a.index.Kind[y]) })
	for number, id := range order {
		a.numbers[id] = number
	}
	for _, node := range s.Nodes {
		if node.Role != site.RoleRouter && len(node.NIDs) > 0 && !slices.Contains(a.clientNets, nid.Net(node.NIDs[0])) {
			a.clientNets = append(a.clientNets, nid.Net(node.NIDs[0]))
		}
	}
	if a.clientNets == nil {
		a.clientNets = []string{"gni"}
	}
	for _, router := range s.Routers {
		nets := slices.Clone(a.clientNets)
		for _, net := range router.Nets {
			nets = append(nets, s.Nets[net].Name)
		}
		a.routers = append(a.routers, completed(s.Nodes[router.Node].NIDs, a.numbers[router.Node], nets...))
	}
	return a
}

// completed adds to a host's NIDs one for each net that they miss, made from the host's number.
func completed(nids []string, number int, nets ...string) []string {
	nids = slices.Clone(nids)
	for _, net := range nets {
		switch {
		case on(nids, net) != "":
		case strings.HasPrefix(net, "gni") || strings.HasPrefix(net, "kfi"):
			nids = append(nids, fmt.Sprintf("%d@%s", number, net))
		default:
			nids = append(nids, fmt.Sprintf("10.%d.%d.%d@%s", 200+number>>16, number>>8&255, number&255, net))
		}
	}
	return nids
}

// on returns the first of the NIDs that is on a net, or "".
func on(nids []string, net string) string {
	for _, address := range nids {
		if strings.HasSuffix(address, "@"+net) {
			return address
		}
	}
	return ""
}

func (a *addresses) ofClient(id site.NodeID) []string {
	if nids := a.site.Nodes[id].NIDs; len(nids) > 0 {
		return nids
	}
	return completed(nil, a.numbers[id], a.clientNets[0])
}

func (a *addresses) ofServer(id site.ServerID) []string {
	server := &a.site.Servers[id]
	switch {
	case len(server.NIDs) > 0:
		return server.NIDs
	case server.Net == site.None && server.Node != site.None:
		return a.ofClient(server.Node)
	case server.Net == site.None:
		return completed(nil, len(a.site.Nodes)+int(id), a.clientNets[0])
	}
	return completed(nil, len(a.site.Nodes)+int(id), a.site.Nets[server.Net].Name)
}

// joinLNet gives a node its addresses and the routes that it would boot with.
func (n *Node) joinLNet(name string) {
	m := n.machine
	host := lnetsim.Host{Name: name, Version: m.Site.ClientVersion}
	switch {
	case n.router != site.None:
		host.NIDs, host.Router = m.addresses.routers[n.router], true
	case n.server != site.None:
		host.NIDs, host.Version = m.addresses.ofServer(n.server), m.Site.ServerVersion
	default:
		host.NIDs = m.addresses.ofClient(n.id)
	}
	host.Version = cmp.Or(host.Version, "2.17.0")
	n.LNet = m.LNet.Add(host)
	if n.isClient() {
		n.LNet.InstallLike(m.bootImage(n.id, host))
	} else if !host.Router {
		n.LNet.Install(m.addresses.serverRoutes(n.server)...)
	}
}

// imageKey is clients that boot with the same routes.
type imageKey struct {
	kind int32
	net  string
}

// bootImage returns a node outside the network that has a client's first table. It needs Machine.nodesMu.
func (m *Machine) bootImage(client site.NodeID, host lnetsim.Host) *lnetsim.Node {
	key := imageKey{m.addresses.index.Kind[client], nid.Net(host.NIDs[0])}
	if m.images[key] == nil {
		m.images[key] = lnetsim.NewNetwork(lnetsim.Options{}).Add(host)
		m.images[key].Install(m.addresses.clientRoutes(client, key.net)...)
	}
	return m.images[key]
}

func (a *addresses) clientRoutes(client site.NodeID, ownNet string) (routes []lnetctl.Route) {
	for id, net := range a.site.Nets {
		for _, gateway := range a.index.List(site.NetID(id), client) {
			routes = append(routes, lnetctl.Route{Net: net.Name, Gateway: on(a.routers[gateway.Router], ownNet), Hops: 1, Priority: uint32(gateway.Priority)})
		}
	}
	return routes
}

// serverRoutes reaches each client net through all the routers of the server's own net.
func (a *addresses) serverRoutes(server site.ServerID) (routes []lnetctl.Route) {
	id := a.site.Servers[server].Net
	if id == site.None {
		return nil
	}
	net := &a.site.Nets[id]
	for _, clientNet := range a.clientNets {
		for _, router := range net.Routers {
			routes = append(routes, lnetctl.Route{Net: clientNet, Gateway: on(a.routers[router], net.Name), Hops: 1})
		}
	}
	return routes
}
