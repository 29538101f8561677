package apply

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/resource"
)

// These limit a desired state. Each is several times what the largest machines need.
const (
	maxGateways = 16384
	maxClients  = 1 << 18
)

// trialLimit is how long a desired state may rank a dead router above a live one, which is how the controller
// tests a router. A controller that is lost meanwhile must not leave the node on that router.
func trialLimit(orders *resource.Orders) time.Duration {
	const margin = 5 * time.Second
	seconds := resource.ShortestTrial
	if orders != nil && orders.Trial != nil {
		seconds = min(max(orders.Trial.Seconds, seconds), resource.LongestTrial)
	}
	return time.Duration(seconds)*time.Second + margin
}

// plan is a desired state that has been checked, with every name spelt as LNet spells it.
type plan struct {
	apply bool
	nets  []*netPlan
	rules []selection
	// trialEnds is zero unless a dead router is on trial.
	trialEnds time.Time
	finished  bool
}

// selection is one rule of the desired state. It may take many of LNet's to say it.
type selection struct {
	clients, routers []lnetctl.NID
	job              string
	expires          time.Time
}

func newPlan(d desiredState) (*plan, error) {
	p := &plan{apply: d.routes.GetApply()}
	size, listed := 0, map[string]bool{}
	for _, routes := range d.routes.GetNets() {
		size += 1 + len(routes.GetGateways()) + len(routes.GetRemove())
		if size > maxGateways {
			return nil, fmt.Errorf("it has more than %d routes", maxGateways)
		}
		net, err := newNetPlan(routes)
		if err != nil {
			return nil, err
		}
		if listed[net.name] {
			return nil, fmt.Errorf("it lists the net %s twice", net.name)
		}
		if net.onTrial {
			p.trialEnds = d.received.Add(trialLimit(d.set.Orders))
		}
		listed[net.name], p.nets = true, append(p.nets, net)
	}
	named, clients := lnetctl.Set{}, 0
	for _, rule := range d.routes.GetRules() {
		s := selection{job: rule.GetJobId()}
		var err error
		s.clients, err = lnetctl.ParseRanges(rule.GetClientNids()...)
		if err != nil {
			return nil, err
		}
		s.routers, err = lnetctl.ParseRanges(rule.GetRouterNids()...)
		if err != nil {
			return nil, err
		}
		clients += len(s.clients)
		if clients > maxClients {
			return nil, fmt.Errorf("its rules name more than %d clients", maxClients)
		}
		if client, free := named.Claim(s.clients); !free {
			return nil, fmt.Errorf("two of its rules name the client %s", client)
		}
		if seconds := rule.GetLifetimeSeconds(); seconds > 0 {
			s.expires = d.received.Add(time.Duration(seconds) * time.Second)
		}
		p.rules = append(p.rules, s)
	}
	return p, nil
}

// net returns nil for a net that ostler does not manage on this node.
func (p *plan) net(name string) *netPlan {
	if at := slices.IndexFunc(p.nets, func(n *netPlan) bool { return n.name == name }); at >= 0 {
		return p.nets[at]
	}
	return nil
}

func (s selection) names(g *gateway) bool {
	return slices.ContainsFunc(g.names, func(name lnetctl.NID) bool { return slices.Contains(s.routers, name) })
}
