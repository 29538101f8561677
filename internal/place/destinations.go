package place

import (
	"fmt"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// destinations groups a site's servers by the way to them: from any one client, data for all servers of
// a destination crosses the same links, routers and uplinks. Titan's 288 servers make 36 destinations.
type destinations struct {
	state *site.State
	site  *site.Site
	first []site.ServerID // a server of each destination
	of    []int32         // by ServerID

	hops []fabric.Hop
	// latest holds the last answer of gateways for each destination. Neighbouring nodes mostly have the same routes.
	latest []clientRouters
}

type clientRouters struct {
	client  site.NodeID
	routers []site.RouterID
}

func newDestinations(state *site.State) *destinations {
	s := state.Site
	l := &destinations{state: state, site: s, of: make([]int32, len(s.Servers))}
	type key struct {
		net      site.NetID
		node     site.NodeID
		leaf     site.LeafID
		rotation string
	}
	uplinks := slices.ContainsFunc(s.Leaves, func(leaf site.Leaf) bool { return leaf.Uplink > 0 })
	seen := map[key]int32{}
	for id := range s.Servers {
		server := &s.Servers[id]
		k := key{net: server.Net}
		if server.Net == site.None {
			k.node = server.Node
		} else if uplinks {
			k.leaf = server.Leaf
		}
		if rotation, known := state.ServerRouters[site.ServerID(id)]; known {
			k.rotation = fmt.Sprint(slices.Sorted(slices.Values(rotation)))
		}
		dest, ok := seen[k]
		if !ok {
			dest = int32(len(l.first))
			seen[k], l.first = dest, append(l.first, site.ServerID(id))
		}
		l.of[id] = dest
	}
	l.latest = slices.Repeat([]clientRouters{{client: site.None}}, len(l.first))
	return l
}

func (l *destinations) server(dest int32) *site.Server { return &l.site.Servers[l.first[dest]] }

func (l *destinations) destOf(ost site.OSTID) int32 { return l.of[l.state.OSTs[ost].Server] }

// gateways returns the routers that the tables give a client for a destination. The list is valid until the next call,
// and must not be changed. A destination on the fabric has none, and is always reached.
func (l *destinations) gateways(client site.NodeID, dest int32) (routers []site.RouterID, reached bool) {
	net, latest := l.server(dest).Net, &l.latest[dest]
	if net == site.None {
		return nil, true
	}
	if latest.client == site.None || !sameRows(l.state.Routes.Rows[net], latest.client, client) {
		*latest = clientRouters{client, l.state.Gateways(latest.routers[:0], client, l.first[dest])}
	}
	return latest.routers, len(latest.routers) > 0
}

// sameRows reports whether the same rows of a route table apply to two clients.
func sameRows(rows []site.Row, a, b site.NodeID) bool {
	for i := range rows {
		if rows[i].Clients.Has(a) != rows[i].Clients.Has(b) {
			return false
		}
	}
	return true
}

func (l *destinations) reaches(client site.NodeID, dest int32) bool {
	_, reached := l.gateways(client, dest)
	return reached
}

// ends returns the places that file data moves from and to, between a client's place and a gateway node.
func (l *destinations) ends(client fabric.Place, gateway site.NodeID, direction site.Direction) (from, to fabric.Place) {
	if direction == site.Read {
		return l.site.Nodes[gateway].Place, client
	}
	return client, l.site.Nodes[gateway].Place
}

// links returns what data crosses between a client's place and a gateway node, valid until the next call.
func (l *destinations) links(client fabric.Place, gateway site.NodeID, direction site.Direction) []fabric.Hop {
	from, to := l.ends(client, gateway, direction)
	l.hops = l.site.Fabric.Path(l.hops[:0], from, to)
	return l.hops
}

// gatewayPort is the port of a router or direct server that file data crosses.
func (l *destinations) gatewayPort(gateway site.NodeID, direction site.Direction) site.Resource {
	if direction == site.Read {
		return l.site.Resource(site.KindInject, int(gateway))
	}
	return l.site.Resource(site.KindEject, int(gateway))
}

// distance is the mean number of links between a client and its gateways for a destination.
func (l *destinations) distance(client site.NodeID, dest int32) (hops float64, reached bool) {
	from := l.site.Nodes[client].Place
	routers, reached := l.gateways(client, dest)
	if !reached {
		return 0, false
	}
	if len(routers) == 0 {
		return float64(l.site.Fabric.Distance(from, l.site.Nodes[l.server(dest).Node].Place)), true
	}
	sum := 0
	for _, router := range routers {
		sum += l.site.Fabric.Distance(from, l.site.Nodes[l.site.Routers[router].Node].Place)
	}
	return float64(sum) / float64(len(routers)), true
}
