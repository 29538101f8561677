package apply

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Limits of a share, each several times what the largest machines need.
const (
	maxGateways = 16384
	maxClients  = 1 << 18
)

// trialLimit is how long a share may rank a dead router above a live one, which is how the controller
// tests a router. A controller that is lost meanwhile must not leave the node on that router.
const trialLimit = 15 * time.Second

// plan is a share that has been checked, with every name spelt as LNet spells it.
type plan struct {
	apply  bool
	reason string
	nets   []*netPlan
	rules  []selection
	// trialEnds is zero unless a dead router is on trial.
	trialEnds time.Time
	finished  bool
}

type netPlan struct {
	name     string
	gateways []*gateway
	remove   []lnetctl.NID
}

type gateway struct {
	names    []lnetctl.NID // the NID that the route goes to, and then its aliases
	priority uint32
	dead     bool
}

// selection is one rule of the share. It may take many of LNet's to say it.
type selection struct {
	clients, routers []lnetctl.NID
	job              string
	expires          time.Time
}

func newPlan(o offer) (*plan, error) {
	p := &plan{apply: o.share.GetApply(), reason: o.share.GetReason()}
	gateways := 0
	for _, routes := range o.share.GetNets() {
		if gateways += 1 + len(routes.GetGateways()) + len(routes.GetRemove()); gateways > maxGateways {
			return nil, fmt.Errorf("it has more than %d routes", maxGateways)
		}
		net, err := newNetPlan(routes)
		if err != nil {
			return nil, err
		}
		if p.net(net.name) != nil {
			return nil, fmt.Errorf("it lists the net %s twice", net.name)
		}
		p.nets = append(p.nets, net)
		if slices.ContainsFunc(net.gateways, func(g *gateway) bool { return g.dead && g.priority < net.behindLive() }) {
			p.trialEnds = o.received.Add(trialLimit)
		}
	}
	named, clients := lnetctl.Set{}, 0
	for _, rule := range o.share.GetRules() {
		s := selection{job: rule.GetJobId()}
		var err error
		if s.clients, err = lnetctl.ParseRanges(rule.GetClientNids()...); err != nil {
			return nil, err
		}
		if s.routers, err = lnetctl.ParseRanges(rule.GetRouterNids()...); err != nil {
			return nil, err
		}
		if clients += len(s.clients); clients > maxClients {
			return nil, fmt.Errorf("its rules name more than %d clients", maxClients)
		}
		if client, free := named.Claim(s.clients); !free {
			return nil, fmt.Errorf("two of its rules name the client %s", client)
		}
		if seconds := rule.GetLifetimeSeconds(); seconds > 0 {
			s.expires = o.received.Add(time.Duration(seconds) * time.Second)
		}
		p.rules = append(p.rules, s)
	}
	return p, nil
}

func newNetPlan(routes *pb.NetRoutes) (*netPlan, error) {
	name, err := nid.ParseNet(routes.GetNet())
	if err != nil {
		return nil, err
	}
	net := &netPlan{name: name, gateways: make([]*gateway, 0, len(routes.GetGateways()))}
	for _, listed := range routes.GetGateways() {
		names, err := parseNIDs(append([]string{listed.GetNid()}, listed.GetAliases()...))
		if err != nil {
			return nil, err
		}
		g := &gateway{names: names, priority: listed.GetPriority(), dead: listed.GetDead()}
		if g.nid().Net == name || g.priority > lnetctl.MaxPriority {
			return nil, fmt.Errorf("%s cannot be a gateway to %s at priority %d", g.nid(), name, g.priority)
		}
		for _, alias := range names {
			if net.find(alias) != nil {
				return nil, fmt.Errorf("it lists %s twice as a gateway to %s", alias, name)
			}
		}
		net.gateways = append(net.gateways, g)
	}
	slices.SortStableFunc(net.gateways, func(a, b *gateway) int { return int(a.priority) - int(b.priority) })
	net.remove, err = parseNIDs(routes.GetRemove())
	for _, gone := range net.remove {
		if net.find(gone) != nil {
			return nil, fmt.Errorf("it both keeps and removes %s as a gateway to %s", gone, name)
		}
	}
	return net, err
}

func parseNIDs(texts []string) ([]lnetctl.NID, error) {
	nids := make([]lnetctl.NID, len(texts))
	for i, text := range texts {
		var err error
		if nids[i], err = lnetctl.ParseNID(text); err != nil {
			return nil, err
		}
	}
	return nids, nil
}

// net returns nil for a net that ostler does not manage on this node.
func (p *plan) net(name string) *netPlan {
	if at := slices.IndexFunc(p.nets, func(n *netPlan) bool { return n.name == name }); at >= 0 {
		return p.nets[at]
	}
	return nil
}

// find returns the gateway that has a NID, or nil.
func (n *netPlan) find(name lnetctl.NID) *gateway {
	for _, g := range n.gateways {
		if slices.Contains(g.names, name) {
			return g
		}
	}
	return nil
}

// gatewayOf returns nil for a route that the share does not list.
func (n *netPlan) gatewayOf(route lnetctl.Route) *gateway { return n.find(gatewayNID(route)) }

func (n *netPlan) removes(route lnetctl.Route) bool {
	return len(n.remove) > 0 && slices.Contains(n.remove, gatewayNID(route))
}

func gatewayNID(route lnetctl.Route) lnetctl.NID {
	name, _ := lnetctl.ParseNID(route.Gateway) // no share has the zero NID
	return name
}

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

func (s selection) names(g *gateway) bool {
	return slices.ContainsFunc(g.names, func(name lnetctl.NID) bool { return slices.Contains(s.routers, name) })
}

// sameRouter reports whether two routes go through one router, as far as the share tells.
func (n *netPlan) sameRouter(a, b lnetctl.Route) bool {
	return a.Gateway == b.Gateway || (n.gatewayOf(a) != nil && n.gatewayOf(a).serves(b))
}

func (g *gateway) nid() lnetctl.NID { return g.names[0] }

func (g *gateway) serves(route lnetctl.Route) bool {
	return slices.Contains(g.names, gatewayNID(route))
}

func (g *gateway) namedBy(pattern lnetctl.Pattern) bool {
	return slices.ContainsFunc(g.names, pattern.Matches)
}
