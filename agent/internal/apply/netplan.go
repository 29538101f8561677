package apply

import (
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// netPlan is a desired state's routes to one net. It is never changed.
type netPlan struct {
	name     string
	gateways []*gateway          // the best first
	byText   map[string]*gateway // by each of their NIDs
	remove   map[string]bool
	// met is the part of a table that needs no change.
	met              lnetctl.Net
	hasDead, onTrial bool
}

type gateway struct {
	names    []lnetctl.NID // the NID that the route goes to, and then its aliases
	texts    []string      // the same, as a table spells them
	priority uint32
	dead     bool
}

func newNetPlan(routes *pb.NetRoutes) (*netPlan, error) {
	name, err := nid.ParseNet(routes.GetNet())
	if err != nil {
		return nil, err
	}
	net := &netPlan{name: name, byText: map[string]*gateway{}}
	for _, listed := range routes.GetGateways() {
		if err := net.addGateway(listed); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(net.gateways, func(a, b *gateway) int { return int(a.priority) - int(b.priority) })
	lines := make([]lnetctl.Route, len(net.gateways))
	for i, g := range net.gateways {
		lines[i] = lnetctl.Route{Net: name, Gateway: g.texts[0], Priority: g.priority}
	}
	slices.SortFunc(lines, lnetctl.CompareRoutes)
	net.met = lnetctl.NewNet(lines)
	behind := net.behindLive()
	net.onTrial = slices.ContainsFunc(net.gateways, func(g *gateway) bool { return g.dead && g.priority < behind })
	for _, text := range routes.GetRemove() {
		gone, err := lnetctl.ParseNID(text)
		if err != nil {
			return nil, err
		}
		if net.byText[gone.String()] != nil {
			return nil, fmt.Errorf("it both keeps and removes %s as a gateway to %s", gone, name)
		}
		if net.remove == nil {
			net.remove = map[string]bool{}
		}
		net.remove[gone.String()] = true
	}
	return net, nil
}

func (n *netPlan) addGateway(listed *pb.Gateway) error {
	g := &gateway{priority: listed.GetPriority(), dead: listed.GetDead()}
	for _, text := range append([]string{listed.GetNid()}, listed.GetAliases()...) {
		name, err := lnetctl.ParseNID(text)
		if err != nil {
			return err
		}
		text = name.String()
		if other := n.byText[text]; other != nil && other != g {
			return fmt.Errorf("it lists %s twice as a gateway to %s", text, n.name)
		}
		g.names, g.texts, n.byText[text] = append(g.names, name), append(g.texts, text), g
	}
	if g.nid().Net == n.name || g.priority > lnetctl.MaxPriority {
		return fmt.Errorf("%s cannot be a gateway to %s at priority %d", g.nid(), n.name, g.priority)
	}
	n.gateways, n.hasDead = append(n.gateways, g), n.hasDead || g.dead
	return nil
}

// plainlyMet reports whether a table certainly needs no change for this net. One that fails this may need none either.
func (n *netPlan) plainlyMet(table *lnetctl.Table) bool {
	return !n.hasDead && n.met.Like(table.To(n.name))
}

// gatewayOf returns nil for a route that the desired state does not list.
func (n *netPlan) gatewayOf(route lnetctl.Route) *gateway { return n.byText[route.Gateway] }

func (n *netPlan) removes(route lnetctl.Route) bool { return n.remove[route.Gateway] }

// isDead reports whether a route's gateway is one that the controller holds to be out of service.
func (n *netPlan) isDead(route lnetctl.Route) bool {
	g := n.gatewayOf(route)
	return g != nil && g.dead
}

// behindLive returns the best priority that is worse than those of all routers in service.
func (n *netPlan) behindLive() (priority uint32) {
	for _, g := range n.gateways {
		if !g.dead {
			priority = max(priority, min(g.priority+1, lnetctl.MaxPriority))
		}
	}
	return priority
}

// sameRouter reports whether two routes go through one router, as far as the desired state tells.
func (n *netPlan) sameRouter(a, b lnetctl.Route) bool {
	return a.Gateway == b.Gateway || (n.gatewayOf(a) != nil && n.gatewayOf(a).serves(b))
}

func (g *gateway) nid() lnetctl.NID { return g.names[0] }

func (g *gateway) serves(route lnetctl.Route) bool { return slices.Contains(g.texts, route.Gateway) }

// facesNode reports whether a route names the gateway by a NID on this node's side. Some versions show one on the far side.
func (g *gateway) facesNode(route lnetctl.Route) bool {
	return strings.HasSuffix(route.Gateway, "@"+g.nid().Net)
}

func (g *gateway) namedBy(pattern lnetctl.Pattern) bool {
	return slices.ContainsFunc(g.names, pattern.Matches)
}
