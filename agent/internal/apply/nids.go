package apply

// Resources and reports name routers by number, and LNet names them by NID. This file translates both ways.

import (
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func addressNet(set resource.Set, net resource.NetRoutes) *pb.NetRoutes {
	routes := &pb.NetRoutes{Net: net.Net}
	for _, g := range net.Routes {
		nids := set.Routers.NIDs[g.Router]
		_, dead := set.Health.Out[g.Router]
		gateway := &pb.Gateway{Nid: route.NIDOn(nids, net.Via), Priority: uint32(g.Priority), Dead: dead}
		gateway.Aliases = slices.DeleteFunc(slices.Clone(nids), func(other string) bool { return other == gateway.Nid })
		routes.Gateways = append(routes.Gateways, gateway)
	}
	for _, id := range net.Remove {
		routes.Remove = append(routes.Remove, set.Routers.NIDs[id]...)
	}
	return routes
}

// addressRules leaves each client in the first rule that names it. The rules of jobs last for loanLife.
func addressRules(set resource.Set, rules []resource.Rule, loanLife time.Duration) (addressed []*pb.SelectionRule, err error) {
	named := lnetctl.Set{}
	for _, r := range rules {
		rule := &pb.SelectionRule{JobId: r.Job, ClientNids: r.Clients}
		for _, id := range r.Routers {
			if nids := set.Routers.NIDs[id]; len(nids) > 0 {
				rule.RouterNids = append(rule.RouterNids, nids[0])
			}
		}
		if len(rule.RouterNids) == 0 {
			continue
		}
		clients, err := lnetctl.ParseRanges(r.Clients...)
		if err != nil {
			return nil, err
		}
		if _, allFree := named.Claim(clients); !allFree {
			rule.ClientNids = lnetctl.Compress(slices.DeleteFunc(clients, func(client lnetctl.NID) bool {
				_, free := named.Claim([]lnetctl.NID{client})
				return !free || !client.FitsRules()
			}))
		}
		if r.Job == resource.TrialJob {
			rule.LifetimeSeconds = uint32(trialLimit(set.Orders).Seconds())
		} else if r.Job != "" {
			rule.LifetimeSeconds = uint32(max(math.Ceil(loanLife.Seconds()), 1))
		}
		if len(rule.ClientNids) > 0 {
			addressed = append(addressed, rule)
		}
	}
	return addressed, nil
}

// describe returns the table that a pass has left, relative to some resources.
func (p *pass) describe(set resource.Set) *pb.RouteTable {
	if p.table == nil {
		return &pb.RouteTable{Unreadable: true}
	}
	owners := map[string]site.RouterID{}
	for id, nids := range set.Routers.NIDs {
		for _, address := range nids {
			owners[address] = site.RouterID(id)
		}
	}
	report, real := &pb.RouteTable{UdspSupported: p.memory.udsp}, resource.Table{}
	for _, r := range p.table.Routes {
		id, known := owners[r.Gateway]
		if !known {
			report.UnknownGateways = true
			continue
		}
		real[r.Net] = real[r.Net].With(id, int(r.Priority))
		if !r.Up {
			report.Down = appendNew(report.Down, uint32(id))
		}
	}
	differences, surplus := set.Compare(real)
	report.Differences, report.Surplus = differences.Bytes(), surplus
	jobs := map[ruleKey]string{}
	for _, rule := range p.state.rules.Own {
		jobs[rule.ruleKey] = rule.Job
	}
	for _, rule := range p.memory.rules {
		if job, own := jobs[ruleKeyOf(rule)]; rule.Routers != "" && rule.Destination != "" {
			report.Rules = append(report.Rules, &pb.UdspRule{Destination: rule.Destination, Routers: rule.Routers, Own: own, JobId: job})
		}
	}
	return report
}
