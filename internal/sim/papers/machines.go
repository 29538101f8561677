package main

import (
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/budget"
)

// firstNodes lists the site's first compute nodes, as a launcher on an empty machine hands them out.
func firstNodes(s *site.Site, count int) string {
	var names []string
	for _, node := range s.Nodes {
		if node.Role == site.RoleCompute && len(names) < count {
			names = append(names, node.Name)
		}
	}
	return hostlist.Compress(names)
}

// bestOfFive returns the best bandwidth of five runs, which is what the Jaguar paper reports, and the median run.
func bestOfFive(ctx context.Context, state *site.State, spec job.Spec, strategy job.Strategy, policy route.Policy, arbitration flow.Arbitration) (float64, sim.Run, error) {
	spec.MinGain = job.AnyGain
	c, err := sim.Compare(ctx, state, spec, sim.JobOptions{Runs: 5, Options: sim.Options{
		Strategies: []job.Strategy{strategy}, Policies: []route.Policy{policy}, Arbitration: arbitration, Seed: 1,
	}})
	if err != nil {
		return 0, sim.Run{}, err
	}
	return slices.Max(c.Results[0].Runs), c.Results[0].Run, nil
}

// ior is the Jaguar paper's benchmark: a file for each of 672 OSTs, from nodes that may be chosen from the whole machine.
func ior(s *site.Site, bytes int64) job.Spec {
	return job.Spec{Filesystem: "widow1", Nodes: firstNodes(s, len(s.Nodes)), Writers: 672, BytesPerRank: bytes, StripeCount: 1}
}

func jaguarDirect(ctx context.Context, state *site.State) ([][]string, error) {
	anywhere := ior(state.Site, 3e9)
	confined := anywhere
	confined.Nodes, confined.Writers = firstNodes(state.Site, anywhere.Writers), 0
	rows := [][]string{{"Placement", "Paper (GB/s)", "Modelled, round-robin", "Modelled, fair", "First to last writer, paper", "Modelled, round-robin"}}
	for _, c := range []struct {
		name, paper, span string
		spec              job.Spec
		strategy          job.Strategy
	}{
		{"default", "71.9", "about 15.5 s", anywhere, job.RoundRobin},
		{"the paper's, on any nodes", "104", "under 5 s", anywhere, job.Dillow},
		{"the paper's, on the default's nodes", "within 5% of that", "", confined, job.Dillow},
		{"ostler's, on any nodes", "", "", anywhere, job.Best},
		{"ostler's, on the default's nodes", "", "", confined, job.Best},
	} {
		turns, run, err := bestOfFive(ctx, state, c.spec, c.strategy, sim.SiteRoutes, flow.RoundRobin)
		if err != nil {
			return nil, err
		}
		fair, _, err := bestOfFive(ctx, state, c.spec, c.strategy, sim.SiteRoutes, flow.Fair)
		if err != nil {
			return nil, err
		}
		rows = append(rows, []string{c.name, c.paper, gigabytes(turns), gigabytes(fair), c.span, fmt.Sprintf("%.1f s", run.Slowest.Seconds-run.Completion[0])})
	}
	return rows, nil
}

// oneNet returns the site as it first was: all servers on one net, which every router serves.
func oneNet(routed *site.Site) *site.State {
	s := *routed
	s.Nets, s.Routers, s.Servers, s.Routes = []site.Net{{Name: "o2ib", Managed: true}}, slices.Clone(s.Routers), slices.Clone(s.Servers), nil
	for i := range s.Routers {
		s.Routers[i].Nets = []site.NetID{0}
	}
	for i := range s.Servers {
		s.Servers[i].Net = 0
	}
	s.Index()
	return site.NewState(&s)
}

func jaguarRouted(ctx context.Context, state *site.State) ([][]string, error) {
	rows := [][]string{{"Routes", "Placement", "Write, paper (GB/s)", "Modelled", "Read, paper", "Modelled"}}
	for _, c := range []struct {
		name        string
		policy      route.Policy
		strategy    job.Strategy
		write, read string
	}{
		{"all 192 routers in turn", route.Flat, job.RoundRobin, "47.6", "57.1"},
		{"round-robin, by message", route.Leaf, job.RoundRobin, "48.1", "60.6"},
		{"round-robin, by message", route.Leaf, job.Dillow, "83", "102"},
		{"round-robin, by client", route.RoundRobin, job.RoundRobin, "48.1", "60.6"},
		{"round-robin, by client", route.RoundRobin, job.Dillow, "83", "102"},
		{"projection", sim.SiteRoutes, job.RoundRobin, "92", "115"},
		{"projection", sim.SiteRoutes, job.Dillow, "113", "123"},
		{"nearest-neighbour", route.Nearest, job.RoundRobin, "not measured", "not measured"},
		{"nearest-neighbour", route.Nearest, job.Dillow, "not measured", "not measured"},
		{"nearest-neighbour", route.Nearest, job.Best, "", ""},
	} {
		machine, spec := state, ior(state.Site, 8e9)
		if c.policy == route.Flat {
			machine = oneNet(state.Site)
		}
		var rates []string
		for _, spec.Direction = range []string{"write", "read"} {
			rate, _, err := bestOfFive(ctx, machine, spec, c.strategy, c.policy, flow.Fair)
			if err != nil {
				return nil, err
			}
			rates = append(rates, gigabytes(rate))
		}
		placement := map[job.Strategy]string{job.RoundRobin: "default", job.Dillow: "the paper's", job.Best: "ostler's"}[c.strategy]
		rows = append(rows, []string{c.name, placement, c.write, rates[0], c.read, rates[1]})
	}
	return rows, nil
}

// blueWaters writes one dump of the slides' Enzo run, 128 processes, 20 times in different parts of an idle machine.
// They give neither its size nor its nodes; the 16 processes a node are those of their IOR runs.
func blueWaters(ctx context.Context, state *site.State) ([][]string, error) {
	spec := job.Spec{Filesystem: "scratch", Nodes: firstNodes(state.Site, 8), RanksPerNode: 16, BytesPerRank: 1e9, StripeCount: 1, MinGain: job.AnyGain}
	c, err := sim.Compare(ctx, state, spec, sim.JobOptions{Runs: 20, Relocate: true, Options: sim.Options{
		Strategies: []job.Strategy{job.RoundRobin, job.Sisneros, job.Best}, Seed: 1,
	}})
	if err != nil {
		return nil, err
	}
	rows := [][]string{{"OSTs", "Paper: mean run time", "Paper: spread", "Modelled: median dump", "Modelled: slowest dump", "Modelled: spread"}}
	for i, paper := range [][]string{{"default", "2,712 s", "8.2%"}, {"nearest, as in the paper", "2,329 s", "1.1%"}, {"ostler's", "", ""}} {
		r := c.Results[i]
		rows = append(rows, append(paper, fmt.Sprintf("%.1f s", r.Slowest.Seconds), fmt.Sprintf("%.1f s", r.Bytes/slices.Min(r.Runs)), fmt.Sprintf("%.1f%%", 100*r.Spread)))
	}
	return rows, nil
}

func redStorm(ctx context.Context, state *site.State) ([][]string, error) {
	rows := [][]string{{"", "Paper (GB/s)", "Modelled"}}
	paper := map[string]string{"servers": "64 (320 ports of 200 MB/s)", "controllers": "64 (80 of 800 MB/s)", "OSTs": "62.4 (320 of 195 MB/s)"}
	for _, tier := range budget.Of(state, &state.Site.Filesystems[0]).Tiers {
		rows = append(rows, []string{"budget of the " + tier.Name, paper[tier.Name], gigabytes(tier.Total)})
	}
	first := job.Spec{Filesystem: "scratch", Nodes: firstNodes(state.Site, 640), BytesPerRank: 1e9, StripeCount: 1}
	chosen := first
	chosen.Nodes, chosen.Writers = firstNodes(state.Site, len(state.Site.Nodes)), 640
	for _, c := range []struct {
		name, paper string
		spec        job.Spec
		strategy    job.Strategy
	}{{"the first 640 clients, default", "54.1 at best", first, job.RoundRobin}, {"640 clients chosen by ostler", "", chosen, job.Best}} {
		rate, _, err := bestOfFive(ctx, state, c.spec, c.strategy, sim.SiteRoutes, flow.Fair)
		if err != nil {
			return nil, err
		}
		rows = append(rows, []string{c.name, c.paper, gigabytes(rate)})
	}
	return rows, nil
}
