package lnetsim

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// Gateways returns the routers over which the node would spread its messages to a NID, sorted by name:
// of the routes that it believes up, those that a rule prefers, then the best priority, then the fewest hops.
// They may well be dead. A gateway that is no node of the network is left out.
func (n *Node) Gateways(destination string) []*Node {
	n.mu.Lock()
	table, preferred := n.table.routes, n.preferred(destination)
	n.mu.Unlock()
	net, toNet := netOf(destination), make([]route, 0, 16)
	for _, r := range table {
		if r.Net == net {
			toNet = append(toNet, r)
		}
	}
	routes := slices.DeleteFunc(n.believed(toNet), func(r lnetctl.Route) bool { return !r.Up })
	if len(routes) == 0 {
		return nil
	}
	unpreferred := func(r lnetctl.Route) int {
		if slices.Contains(preferred, n.network.primary(r.Gateway)) {
			return 0
		}
		return 1
	}
	compare := func(a, b lnetctl.Route) int {
		return cmp.Or(unpreferred(a)-unpreferred(b), cmp.Compare(a.Priority, b.Priority), max(a.Hops, 1)-max(b.Hops, 1))
	}
	best := slices.MinFunc(routes, compare)
	var gateways []*Node
	for _, r := range routes {
		if gateway := n.network.Owner(r.Gateway); gateway != nil && compare(r, best) == 0 {
			gateways = append(gateways, gateway)
		}
	}
	slices.SortFunc(gateways, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	return gateways
}

// Carriers returns the routers that a client's file data would be sent through, sorted by name.
// The server picks them. That is so for reads, and for writes but where WriteCarriers says otherwise.
func (w *Network) Carriers(client, server *Node) []*Node {
	return server.Gateways(client.NIDs[0])
}

// WriteCarriers is Carriers for written data. From 2.14 that returns through the router by which the
// server asked for it, if the client has any route through that router; otherwise the client picks.
func (w *Network) WriteCarriers(client, server *Node) []*Node {
	own, routes := client.Gateways(server.NIDs[0]), client.Routes()
	if client.release < 14 {
		return own
	}
	var carriers []*Node
	for _, router := range w.Carriers(client, server) {
		if slices.ContainsFunc(routes, func(r lnetctl.Route) bool { return w.Owner(r.Gateway) == router }) {
			carriers = append(carriers, router)
		} else {
			carriers = append(carriers, own...)
		}
	}
	slices.SortFunc(carriers, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(carriers)
}

// Works reports whether a route's gateway really forwards to its net, whatever LNet believes.
func (w *Network) Works(r lnetctl.Route) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.nids[r.Gateway].forwards(netOf(r.Gateway), r.Net)
}

func (w *Network) primary(nid string) string {
	if owner := w.Owner(nid); owner != nil {
		return owner.NIDs[0]
	}
	return nid
}

// delivers reports whether a message to a NID arrives, and returns the NID that it comes from.
// The turn picks among equal gateways, as LNet's round robin does.
func (n *Node) delivers(destination string, turn int) (source string, arrives bool) {
	w, net := n.network, netOf(destination)
	peer := w.Owner(destination)
	var gateway *Node
	source = n.nidOn(net)
	if source == "" {
		gateways := n.Gateways(destination)
		if len(gateways) == 0 {
			return "", false
		}
		gateway = gateways[turn%len(gateways)]
		for _, nid := range gateway.NIDs {
			source = cmp.Or(source, n.nidOn(netOf(nid)))
		}
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	return source, peer != nil && !peer.health.silent.on && !peer.health.links[destination].on &&
		n.worksOn(netOf(source)) && (gateway == nil || gateway.forwards(netOf(source), net))
}

// answered reports whether a ping and its reply both arrive. Like written data, the reply
// goes back by the router that brought the ping where the peer has a route through that.
func (n *Node) answered(destination string, turn int) bool {
	source, arrives := n.delivers(destination, turn)
	if !arrives || netOf(source) == netOf(destination) {
		return arrives
	}
	peer := n.network.Owner(destination)
	if gateways := n.Gateways(destination); len(gateways) > 0 && peer.release >= 14 {
		for _, r := range peer.Routes() {
			if n.network.Owner(r.Gateway) == gateways[turn%len(gateways)] {
				return true
			}
		}
	}
	_, arrives = peer.delivers(source, turn)
	return arrives
}
