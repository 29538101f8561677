package apply

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Limits of a share, each several times what the largest machines need.
const (
	maxGateways = 16384
	maxClients  = 1 << 18
)

var errTooLarge = fmt.Errorf("it has more than %d routes", maxGateways)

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

// selection is one rule of the share. It may take many of LNet's to say it.
type selection struct {
	clients, routers []lnetctl.NID
	job              string
	expires          time.Time
}

// findNets returns all the nets of a share, given those that the agent holds. If some are in neither, it returns
// instead the digests of all that it does not hold, so that a share with those is complete whatever came between.
func findNets(share *pb.RouteShare, held []*netPlan) (nets []*netPlan, lacking []uint64, err error) {
	size := 0
	for _, routes := range share.GetNets() {
		size += netSize(routes)
	}
	if max(size, len(share.GetNetDigests())) > maxGateways {
		return nil, nil, errTooLarge
	}
	sent := make([]*netPlan, len(share.GetNets()))
	for i, routes := range share.GetNets() {
		if sent[i], err = netPlanOf(routes); err != nil {
			return nil, nil, err
		}
	}
	if len(share.GetNetDigests()) == 0 {
		return sent, nil, nil
	}
	nets = make([]*netPlan, len(share.GetNetDigests()))
	for i, digest := range share.GetNetDigests() {
		if nets[i] = withDigest(held, digest, i); nets[i] == nil {
			nets[i], lacking = withDigest(sent, digest, len(lacking)), append(lacking, digest)
		}
	}
	if slices.Contains(nets, nil) {
		return nil, lacking, nil
	}
	return nets, nil, nil
}

// withDigest looks first where the net is most likely to be.
func withDigest(nets []*netPlan, digest uint64, likely int) *netPlan {
	for i := range nets {
		if net := nets[(likely+i)%len(nets)]; net.source.GetDigest() == digest {
			return net
		}
	}
	return nil
}

func netSize(routes *pb.NetRoutes) int {
	return 1 + len(routes.GetGateways()) + len(routes.GetRemove())
}

func newPlan(o offer, nets []*netPlan) (*plan, error) {
	p := &plan{apply: o.share.GetApply(), reason: o.share.GetReason(), nets: nets}
	size, listed := 0, make(map[string]bool, len(nets))
	for _, net := range nets {
		if size += netSize(net.source); size > maxGateways {
			return nil, errTooLarge
		}
		if listed[net.name] {
			return nil, fmt.Errorf("it lists the net %s twice", net.name)
		}
		if listed[net.name] = true; net.onTrial {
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
