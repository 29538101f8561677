// Package export writes one node's part of a route table for lnetctl, for sites that apply routes by their own means.
package export

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// safeImport is the most routes that Lustre 2.17's import is known to take from one file.
const safeImport = 30

// Config is what one node needs.
type Config struct {
	Node   string
	Routes []Route
	Rules  []Rule
	// Notes is what the reader must know before using it.
	Notes []string
}

// Route is a line of a node's table.
type Route struct {
	Net, Gateway string
	Priority     int
}

// Rule is a UDSP rule of a server.
type Rule struct{ Clients, Router string }

type builder struct {
	Config
	state *site.State
	site  *site.Site
	index *route.Index
	// guessedNet is the clients' net where the site gives no NIDs.
	guessedNet string
	guessed    bool
}

var crayName = regexp.MustCompile(`^nid0*([0-9]+)$`)

// ForNode returns the routes of a client, or the routes and rules of a server. Where the site gives no NIDs it
// takes host names, which lnetctl looks up, on clientNet. That defaults to gni where nodes have Cray's names, else tcp.
func ForNode(state *site.State, table *site.Table, name, clientNet string) (*Config, error) {
	s := state.Site
	b := &builder{Config: Config{Node: name}, state: state, site: s, index: route.NewIndex(s, table), guessedNet: clientNet}
	if clientNet == "" {
		b.guessedNet = "tcp"
		if len(s.Routers) > 0 && crayName.MatchString(s.Routers[0].Name) {
			b.guessedNet = "gni"
		}
	}
	server, isServer := s.Server(name)
	node, isNode := s.Node(name)
	switch {
	case isServer && s.Servers[server].Net != site.None:
		if err := b.server(s.Servers[server].Net); err != nil {
			return nil, err
		}
	case isNode && slices.Contains(route.Clients(s), node):
		b.client(node)
	case isNode || isServer:
		return nil, fmt.Errorf("%s needs no routes; name a client, or a server behind routers", name)
	default:
		return nil, fmt.Errorf("site %s has no client or server %q", s.Name, name)
	}
	if b.guessed {
		b.Notes = append(b.Notes, fmt.Sprintf("the site lacks NIDs, so addresses are guessed from names, with the clients on %s; "+
			"check them, or give the site a nids section", b.guessedNet))
	}
	return &b.Config, nil
}

func (b *builder) address(node site.NodeID, net string) string {
	if address := route.NIDOn(b.site.Nodes[node].NIDs, net); address != "" {
		return address
	}
	b.guessed = true
	name := b.site.Nodes[node].Name
	if number := crayName.FindStringSubmatch(name); number != nil && (strings.HasPrefix(net, "gni") || strings.HasPrefix(net, "kfi")) {
		name = number[1]
	}
	return name + "@" + net
}

func (b *builder) addRoutes(to, from string, routes route.List) {
	for _, g := range routes {
		b.Routes = append(b.Routes, Route{to, b.address(b.site.Routers[g.Router].Node, from), g.Priority})
	}
}

func (b *builder) clientsByNet() map[string][]site.NodeID {
	byNet := route.ClientsByNet(b.site)
	if unknown := byNet[""]; len(byNet) == 1 && unknown != nil {
		return map[string][]site.NodeID{b.guessedNet: unknown}
	}
	delete(byNet, "")
	return byNet
}

func (b *builder) client(node site.NodeID) {
	from := b.guessedNet
	for net, clients := range b.clientsByNet() {
		if slices.Contains(clients, node) {
			from = net
		}
	}
	for net := range b.site.Nets {
		b.addRoutes(b.site.Nets[net].Name, from, b.index.List(site.NetID(net), node))
	}
}

func (b *builder) server(net site.NetID) error {
	s, byNet := b.site, b.clientsByNet()
	for _, clientNet := range slices.Sorted(maps.Keys(byNet)) {
		groups := slices.DeleteFunc(b.index.Groups(net, byNet[clientNet]), func(g route.Group) bool { return len(g.Routes) == 0 })
		if len(groups) == 0 {
			continue
		}
		usable := func(id site.RouterID) bool {
			nids := s.Nodes[s.Routers[id].Node].NIDs
			return b.state.Routers[id] == site.RouterUp && (len(nids) == 0 || route.NIDOn(nids, clientNet) != "")
		}
		routes := route.ServerRoutes(s.Nets[net].Routers, groups, route.Standby(b.index.Table), usable)
		routes, pins := route.Follow(b.state.Routers, routes, groups, nil, nil)
		b.addRoutes(clientNet, s.Nets[net].Name, routes)
		if len(pins) > 0 && route.Older(s.ServerVersion, 15) {
			return fmt.Errorf("the table gives clients of %s different routers, which Lustre %s on %s cannot follow: UDSP rules came with 2.15. "+
				"Give each router's clients a net of their own, or choose a policy that treats all clients alike, such as leaf", clientNet, s.ServerVersion, b.Node)
		}
		for _, pin := range pins {
			if err := b.addRules(pin, clientNet); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) addRules(pin route.Pin, clientNet string) error {
	var clients, routers []lnetctl.NID
	for _, id := range pin.Clients {
		address, err := lnetctl.ParseNID(b.address(id, clientNet))
		if err != nil || !address.FitsRules() {
			return fmt.Errorf("%s needs UDSP rules, which cannot name %s: give the site a nids section with the clients' IPv4 or numeric NIDs", b.Node, b.site.Nodes[id].Name)
		}
		clients = append(clients, address)
	}
	for _, id := range pin.Routers {
		node := b.site.Routers[id].Node
		primary := b.address(node, clientNet)
		if nids := b.site.Nodes[node].NIDs; len(nids) > 0 {
			primary = nids[0]
		}
		address, err := lnetctl.ParseNID(primary)
		if err != nil || !address.FitsRules() {
			return fmt.Errorf("%s needs UDSP rules, which cannot name router %s: give the site a nids section with its primary NID first", b.Node, b.site.Routers[id].Name)
		}
		routers = append(routers, address)
	}
	// Only the first rule that matches a client counts, so one pattern must name all of its routers.
	pattern, ok := lnetctl.Hull(routers)
	if named, err := lnetctl.Expand(pattern); !ok || err != nil || b.namesOthers(named, pin.Routers) {
		return fmt.Errorf("no single UDSP pattern names just the routers %s; give these clients one router each", route.RouterNames(b.site, pin.Routers))
	}
	for _, destination := range lnetctl.Compress(clients) {
		b.Rules = append(b.Rules, Rule{destination, pattern})
	}
	return nil
}

// namesOthers reports whether a pattern's NIDs take in another router of the same nets.
func (b *builder) namesOthers(named []lnetctl.NID, routers []site.RouterID) bool {
	s := b.site
	for _, net := range s.Routers[routers[0]].Nets {
		for _, id := range s.Nets[net].Routers {
			nids := append(slices.Clone(s.Nodes[s.Routers[id].Node].NIDs), "")
			if !slices.Contains(routers, id) && slices.ContainsFunc(named, func(n lnetctl.NID) bool { return n.String() == nids[0] }) {
				return true
			}
		}
	}
	return false
}

// ImportWarning says why 'lnetctl import' may fail on the YAML, or returns "".
func (c *Config) ImportWarning() string {
	if len(c.Routes) <= safeImport {
		return ""
	}
	return fmt.Sprintf("Lustre 2.17's 'lnetctl import' can fail part way through more than %d routes, and this file has %d; there, use -o commands", safeImport, len(c.Routes))
}

func (c *Config) head(out *strings.Builder) {
	fmt.Fprintf(out, "# LNet routes for %s. Adding a route that exists does not change its priority: delete that one first.\n", c.Node)
	for _, note := range c.Notes {
		fmt.Fprintf(out, "# Note: %s.\n", note)
	}
}

// YAML writes a file for 'lnetctl import'.
func (c *Config) YAML() string {
	var out strings.Builder
	c.head(&out)
	for i, r := range c.Routes {
		if i == 0 {
			out.WriteString("route:\n")
		}
		// Only at one hop does LNet notice that a router's far side is down.
		fmt.Fprintf(&out, "    - net: %s\n      gateway: %s\n      hop: 1\n      priority: %d\n", r.Net, r.Gateway, r.Priority)
	}
	for i, r := range c.Rules {
		if i == 0 {
			out.WriteString("udsp:\n")
		}
		fmt.Fprintf(&out, "    - dst: %q\n      rte: %q\n", r.Clients, r.Router)
	}
	return out.String()
}

// Commands writes a shell script with one lnetctl command for each route and rule.
// Rules come last, since adding a route does not apply them anew.
func (c *Config) Commands() string {
	var out strings.Builder
	c.head(&out)
	for _, r := range c.Routes {
		fmt.Fprintf(&out, "lnetctl route add --net %s --gateway %s --hop 1 --priority %d\n", r.Net, r.Gateway, r.Priority)
	}
	for _, r := range c.Rules {
		fmt.Fprintf(&out, "lnetctl udsp add --dst '%s' --rte '%s'\n", r.Clients, r.Router)
	}
	return out.String()
}
