package lnetsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
)

// RoutesFile returns the node's /sys/kernel/debug/lnet/routes, which the caller must not change.
func (n *Node) RoutesFile() []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.keep(&n.table.file, n.writeRoutesFile)
}

func (n *Node) writeRoutesFile() []byte {
	routes, routing := n.believed(n.table.routes), "disabled"
	if n.Router {
		routing = "enabled"
	}
	text := join(make([]byte, 0, 64*(1+len(routes))), "Routing ", routing, "\nnet      hops priority   state router\n")
	for _, r := range routes {
		hops, priority, state := strconv.Itoa(cmp.Or(r.Hops, -1)), strconv.Itoa(int(r.Priority)), upOrDown(r.Up)
		text = join(text, r.Net, gap(r.Net, 8), gap(hops, 4)[1:], hops, gap(priority, 8), priority, gap(state, 7), state, " ", r.Gateway, "\n")
	}
	return text
}

// gap returns the spaces that fill a column, and one more.
func gap(text string, width int) string { return "         "[:max(width-len(text), 0)+1] }

func join(text []byte, parts ...string) []byte {
	for _, part := range parts {
		text = append(text, part...)
	}
	return text
}

func (n *Node) showRoutes(c *call) lustre.Output {
	net, verbose := c.options["net"], c.options["verbose"] != ""
	if net != "" || !verbose {
		return lustre.Output{Stdout: n.listRoutes(net, verbose)}
	}
	return lustre.Output{Stdout: n.keep(&n.table.verbose, func() []byte { return n.listRoutes("", true) })}
}

func (n *Node) listRoutes(net string, verbose bool) []byte {
	text, bullet := make([]byte, 0, 160*len(n.table.routes)), "    - "
	if n.netlink() {
		bullet = "-     "
	}
	for _, r := range n.believed(n.table.routes) {
		if net != "" && net != r.Net {
			continue
		}
		if len(text) == 0 {
			text = join(text, "route:\n")
		}
		text = join(text, bullet, "net: ", r.Net, "\n      gateway: ", r.Gateway, "\n")
		if !verbose {
			continue
		}
		text = join(text, "      hop: ", strconv.Itoa(cmp.Or(r.Hops, -1)), "\n      priority: ", strconv.Itoa(int(r.Priority)), "\n")
		if n.release >= 13 && n.release < 17 {
			text = join(text, "      health_sensitivity: 1\n")
		}
		text = join(text, "      state: ", upOrDown(r.Up), "\n")
		if n.release >= 14 {
			text = join(text, "      type: single-hop\n")
		}
	}
	return text
}

// find returns the position of a route, or -1. After 2.12 any NID of a router stands for it.
func (n *Node) find(net, gateway string) int {
	return slices.IndexFunc(n.table.routes, func(r route) bool {
		return r.Net == net && (r.Gateway == gateway || (n.release > 12 && n.network.primary(r.Gateway) == n.network.primary(gateway)))
	})
}

// routeArguments returns a failure's output unless the call names a net and a gateway.
func (n *Node) routeArguments(c *call) (net string, gateway lnetctl.NID, output lustre.Output) {
	for _, name := range []string{"net", "gateway"} {
		if _, given := c.options[name]; given {
			continue
		}
		if n.netlink() {
			return "", gateway, lustre.Output{Stdout: []byte("missing mandatory parameters:'" + name + "'\n"), Exit: 234}
		}
		return "", gateway, failOldStyle(c.verb, c.object, failure{-2, `"missing mandatory parameter:'` + name + `'"`})
	}
	net, netErr := nid.ParseNet(c.options["net"])
	gateway, gatewayErr := lnetctl.ParseNID(c.options["gateway"])
	if netErr != nil || gatewayErr != nil {
		output = n.fail(c, failure{-1, "Unable to parse nidlist from: " + c.options["gateway"] + "\n                 "},
			failure{-22, `"Unable to parse nidlist: no valid NIDs in string"`})
		if !n.netlink() {
			output.Stderr = append(fmt.Appendf(nil, "can't parse nidrange: %q\n", c.options["gateway"]), output.Stderr...)
		}
	}
	return net, gateway, output
}

func (n *Node) addRoute(c *call) lustre.Output {
	net, gateway, output := n.routeArguments(c)
	hops, _ := strconv.Atoi(c.options["hop"])
	priority, _ := strconv.Atoi(c.options["priority"])
	switch {
	case output.Exit != 0:
		return output
	case c.options["hop"] != "" && (hops < 1 || hops > 255):
		return n.fail(c, failure{-3, fmt.Sprintf(`"invalid hop count %d, must be between 1 and 255"`, hops)},
			failure{-22, "invalid hop count must be between 1 and 255"})
	case priority < 0:
		return n.fail(c, failure{-3, fmt.Sprintf(`"invalid priority %d, must be greater than 0"`, priority)},
			failure{-22, "invalid priority, must not be negative"})
	case gateway.Net == net:
		return n.fail(c, failure{-22, "route operation failed: Invalid argument"}, failure{-22, "invalid settings for route creation"})
	case n.nidOn(net) != "" || n.find(net, gateway.String()) >= 0:
		if !n.netlink() {
			return lustre.Output{}
		}
		return n.fail(c, failure{}, failure{-17, "Route already exists or the specified network is local"})
	case n.nidOn(gateway.Net) == "":
		return n.fail(c, failure{-113, `"generic error"`}, failure{-113, "No interface configured on the same net as gateway"})
	}
	added := route{lnetctl.Route{Net: net, Gateway: gateway.String(), Hops: hops, Priority: uint32(priority)}, time.Now()}
	// LNet puts a route at a random place, so nothing may rely on their order.
	old := n.table.routes
	at := n.commands % (len(old) + 1)
	n.table = &table{routes: slices.Concat(old[:at], []route{added}, old[at:])}
	c.change = &Change{}
	return lustre.Output{}
}

func (n *Node) deleteRoute(c *call) lustre.Output {
	net, gateway, output := n.routeArguments(c)
	if output.Exit != 0 {
		return output
	}
	if !slices.ContainsFunc(n.table.routes, func(r route) bool { return r.Net == net }) {
		return n.fail(c, failure{-2, "route operation failed: No such file or directory"}, failure{-2, "failed to delete route"})
	}
	if at := n.find(net, gateway.String()); at >= 0 {
		old := n.table.routes
		c.change = &Change{Deleted: &n.believed(old[at : at+1])[0]}
		n.table = &table{routes: slices.Concat(old[:at], old[at+1:])}
	}
	return lustre.Output{}
}
