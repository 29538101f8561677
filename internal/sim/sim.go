// Package sim runs jobs on a site as flows over time, and compares ways of placing and routing their I/O.
// Everything here is a pure function of its arguments, and all of its bandwidths are modelled.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
)

// SiteRoutes is the policy that keeps the routes in force.
const SiteRoutes route.Policy = "site"

// The limits of a simulation, which keep it within about 3 GB.
const (
	MaxRuns  = 1000
	MaxFlows = 4_000_000
	maxUses  = 150_000_000
)

// Options say what to compare and how. Zero values stand for the defaults.
type Options struct {
	// Strategies are Lustre's default and ostler's best unless given.
	Strategies []job.Strategy
	// Policies are SiteRoutes alone unless given.
	Policies    []route.Policy
	Arbitration flow.Arbitration
	Seed        uint64
	// FixedLoad takes the firm reading of a load that does not give its streams. Otherwise it is the yielding one.
	FixedLoad bool
	// StreamRate, if above 0, settles the streams of such a load instead: each moves so much.
	StreamRate float64
	// Effort is the planner's, unless the job gives its own.
	Effort int
	// Step, if set, is told how many of the steps of the work are done.
	Step func(done, total int)
}

func (o Options) filled(s *site.Site) (Options, error) {
	if len(o.Strategies) == 0 {
		o.Strategies = []job.Strategy{job.RoundRobin, job.Best}
	}
	if len(o.Policies) == 0 {
		o.Policies = []route.Policy{SiteRoutes}
	}
	if o.Step == nil {
		o.Step = func(int, int) {}
	}
	o.Arbitration = cmp.Or(o.Arbitration, flow.Fair)
	if o.Arbitration == flow.RoundRobin && s.Fabric.Kind() != "torus" {
		return o, fmt.Errorf("round-robin arbitration needs the fixed paths of a torus or mesh, and %s is a %s; use fair", s.Name, s.Fabric.Kind())
	}
	return o, nil
}

func (o Options) reading() site.Reading {
	if o.FixedLoad {
		return site.Firm
	}
	return site.Yielding
}

// counted returns the state with the streams that StreamRate implies, for the planner and the simulator alike.
func (o Options) counted(state *site.State) *site.State {
	if o.StreamRate == 0 || o.FixedLoad {
		return state
	}
	sharing, counted := state.Sharing(site.Write), state.Clone()
	for r, load := range state.Load {
		if math.IsInf(sharing.Others(site.Resource(r), site.Firm), 1) {
			counted.Streams[r] = site.Streams{Count: max(state.Streams[r].Count, math.Ceil(load/o.StreamRate))}
		}
	}
	return counted
}

// routed returns the state as it would be with a policy's routes applied on clients and servers.
func routed(ctx context.Context, state *site.State, policy route.Policy) (*site.State, error) {
	if policy == SiteRoutes {
		return state, nil
	}
	if len(state.Site.Routers) == 0 {
		return nil, fmt.Errorf("%s has no routers, so there are no route policies to compare", state.Site.Name)
	}
	table, err := route.Plan(ctx, state, policy)
	if err != nil {
		return nil, err
	}
	state = state.Clone()
	state.Routes = table
	for id := range state.Site.Servers {
		state.ServerRouters[site.ServerID(id)] = nil
	}
	return state, nil
}

// advised returns the transfers of a job that follows a strategy, or none if it is left to Lustre.
// Only ostler's own strategy abstains for want of gain, since the others' authors do not.
func advised(ctx context.Context, state *site.State, spec job.Spec, strategy job.Strategy, options place.Options) ([]place.Transfer, *job.Advice, error) {
	spec.Strategy = strategy
	if strategy != job.Best {
		spec.MinGain = job.AnyGain
	}
	advice, err := place.Plan(ctx, state, spec, options)
	if err != nil || advice.Abstain || strategy == job.RoundRobin {
		return nil, advice, err
	}
	transfers, err := place.Transfers(state, spec, advice)
	return transfers, advice, err
}

func computeNodes(s *site.Site) (nodes []site.NodeID) {
	for id := range s.Nodes {
		if s.Nodes[id].Role == site.RoleCompute {
			nodes = append(nodes, site.NodeID(id))
		}
	}
	return nodes
}
