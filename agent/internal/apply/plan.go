package apply

import (
	"fmt"
	"slices"
	"strings"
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
	byName   map[string]*gateway // by any of its NIDs
	remove   map[string]bool
}

type gateway struct {
	nid      lnetctl.NID
	names    []lnetctl.NID // nid, and its aliases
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
	ruleOf := map[lnetctl.NID]int{}
	for i, rule := range o.share.GetRules() {
		s := selection{job: rule.GetJobId()}
		var err error
		if s.clients, err = parseRanges(rule.GetClientNids()); err != nil {
			return nil, err
		}
		if s.routers, err = parseRanges(rule.GetRouterNids()); err != nil {
			return nil, err
		}
		for _, client := range s.clients {
			if other, named := ruleOf[client]; named && other != i {
				return nil, fmt.Errorf("two of its rules name the client %s", client)
			}
			if ruleOf[client] = i; len(ruleOf) > maxClients {
				return nil, fmt.Errorf("its rules name more than %d clients", maxClients)
			}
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
	net := &netPlan{name: name, byName: map[string]*gateway{}, remove: map[string]bool{}}
	for _, listed := range routes.GetGateways() {
		names, err := parseNIDs(append([]string{listed.GetNid()}, listed.GetAliases()...))
		if err != nil {
			return nil, err
		}
		g := &gateway{nid: names[0], names: names, priority: listed.GetPriority(), dead: listed.GetDead()}
		if g.nid.Net == name || g.priority > lnetctl.MaxPriority {
			return nil, fmt.Errorf("%s cannot be a gateway to %s at priority %d", g.nid, name, g.priority)
		}
		for _, alias := range names {
			if other := net.byName[alias.String()]; other != nil && other != g {
				return nil, fmt.Errorf("it lists %s twice as a gateway to %s", alias, name)
			}
			net.byName[alias.String()] = g
		}
		net.gateways = append(net.gateways, g)
	}
	slices.SortStableFunc(net.gateways, func(a, b *gateway) int { return int(a.priority) - int(b.priority) })
	remove, err := parseNIDs(routes.GetRemove())
	for _, gone := range remove {
		if net.byName[gone.String()] != nil {
			return nil, fmt.Errorf("it both keeps and removes %s as a gateway to %s", gone, name)
		}
		net.remove[gone.String()] = true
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

// parseRanges reads NIDs and LNet's ranges of them.
func parseRanges(ranges []string) ([]lnetctl.NID, error) {
	var texts []string
	for _, text := range ranges {
		members := []string{text}
		if strings.ContainsAny(text, "[*") {
			var err error
			if members, err = nid.Expand(text); err != nil {
				return nil, err
			}
		}
		if texts = append(texts, members...); len(texts) > maxClients {
			return nil, fmt.Errorf("one of its rules names more than %d NIDs", maxClients)
		}
	}
	return parseNIDs(texts)
}

// net returns nil for a net that ostler does not manage on this node.
func (p *plan) net(name string) *netPlan {
	if at := slices.IndexFunc(p.nets, func(n *netPlan) bool { return n.name == name }); at >= 0 {
		return p.nets[at]
	}
	return nil
}

// isDead reports whether a route's gateway is one that the controller holds to be out of service.
func (n *netPlan) isDead(route lnetctl.Route) bool {
	g := n.byName[route.Gateway]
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
	return a.Gateway == b.Gateway || (n.byName[a.Gateway] != nil && n.byName[a.Gateway] == n.byName[b.Gateway])
}

func (g *gateway) namedBy(pattern lnetctl.Pattern) bool {
	return slices.ContainsFunc(g.names, pattern.Matches)
}
