package lnetsim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
)

// RoutesFile returns the node's /sys/kernel/debug/lnet/routes.
func (n *Node) RoutesFile() []byte {
	text := []byte("Routing disabled\n")
	if n.Router {
		text = []byte("Routing enabled\n")
	}
	text = append(text, "net      hops priority   state router\n"...)
	for _, r := range n.Routes() {
		text = fmt.Appendf(text, "%-8s %4d %8d %7s %s\n", r.Net, cmp.Or(r.Hops, -1), r.Priority, upOrDown(r.Up), r.Gateway)
	}
	return text
}

func (n *Node) showRoutes(c *call) lustre.Output {
	var text bytes.Buffer
	bullet := "    - "
	if n.netlink() {
		bullet = "-     "
	}
	for _, r := range n.table() {
		if net := c.options["net"]; net != "" && net != r.Net {
			continue
		}
		if text.Len() == 0 {
			text.WriteString("route:\n")
		}
		fmt.Fprintf(&text, "%snet: %s\n      gateway: %s\n", bullet, r.Net, r.Gateway)
		if c.options["verbose"] == "" {
			continue
		}
		fmt.Fprintf(&text, "      hop: %d\n      priority: %d\n", cmp.Or(r.Hops, -1), r.Priority)
		if n.release >= 13 && n.release < 17 {
			text.WriteString("      health_sensitivity: 1\n")
		}
		fmt.Fprintf(&text, "      state: %s\n", upOrDown(r.Up))
		if n.release >= 14 {
			text.WriteString("      type: single-hop\n")
		}
	}
	return lustre.Output{Stdout: text.Bytes()}
}

// find returns the position of a route, or -1. After 2.12 any NID of a router stands for it.
func (n *Node) find(net, gateway string) int {
	return slices.IndexFunc(n.routes, func(r route) bool {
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
	n.routes = slices.Insert(n.routes, n.commands%(len(n.routes)+1), added)
	c.change = &Change{}
	return lustre.Output{}
}

func (n *Node) deleteRoute(c *call) lustre.Output {
	net, gateway, output := n.routeArguments(c)
	if output.Exit != 0 {
		return output
	}
	if !slices.ContainsFunc(n.routes, func(r route) bool { return r.Net == net }) {
		return n.fail(c, failure{-2, "route operation failed: No such file or directory"}, failure{-2, "failed to delete route"})
	}
	if at := n.find(net, gateway.String()); at >= 0 {
		c.change = &Change{Deleted: &n.table()[at]}
		n.routes = slices.Delete(n.routes, at, at+1)
	}
	return lustre.Output{}
}
