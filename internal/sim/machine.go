// Package sim runs jobs on a site as flows over time, and compares ways of placing and routing their I/O.
// Everything here is a pure function of its arguments, and all of its bandwidths are modelled.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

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
	// FixedLoad keeps the state's load from yielding, as the planner assumes.
	// Otherwise it is made of streams that share fairly with the job's flows.
	FixedLoad bool
	// StreamRate is what each of those streams wants. The default is the bandwidth of the site's median OST.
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
	if o.StreamRate == 0 {
		var rates []float64
		for _, ost := range s.OSTs {
			rates = append(rates, ost.Bandwidth)
		}
		o.StreamRate = quantile(sorted(rates), 0.5)
	}
	o.Arbitration = cmp.Or(o.Arbitration, flow.Fair)
	if o.Arbitration == flow.RoundRobin && s.Fabric.Kind() != "torus" {
		return o, fmt.Errorf("round-robin arbitration needs the fixed paths of a torus or mesh, and %s is a %s; use fair", s.Name, s.Fabric.Kind())
	}
	return o, nil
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

// machine is a site with flows on it.
type machine struct {
	*flow.Network
	state   *site.State
	options Options
	tracer  site.Tracer
	path    []site.Use
	// carried holds the bytes that jobs have sent, or are sending, over each resource.
	carried []float64
	// streams holds the state's load once it flows; a stream's tag is the complement of its index.
	streams []stream
}

// stream stands for count equal flows that want rate each, for ever.
type stream struct{ count, rate float64 }

func newMachine(state *site.State, options Options) *machine {
	capacity := make([]float64, state.Site.Resources())
	for r := range capacity {
		if capacity[r] = state.Site.Bandwidth(site.Resource(r)); options.FixedLoad {
			capacity[r] = state.Available(site.Resource(r))
		}
	}
	return &machine{
		Network: flow.New(capacity, state.Site.Fabric.Links(), options.Arbitration),
		state:   state, options: options, tracer: site.Tracer{State: state}, carried: make([]float64, len(capacity)),
	}
}

// start sets transfers going, each with the tag that tag gives for its index.
func (m *machine) start(transfers []place.Transfer, direction site.Direction, tag func(int) int) error {
	if len(transfers) > MaxFlows {
		return fmt.Errorf("the job has %d flows, and the limit is %d; simulate fewer nodes or stripes", len(transfers), MaxFlows)
	}
	uses := 0
	for i, t := range transfers {
		server, reached := m.state.OSTs[t.OST].Server, false
		if m.path, reached = m.tracer.NetworkPath(m.path[:0], t.Node, server, direction, t.Steered); !reached {
			return fmt.Errorf("%s has no live route to %s", m.state.Site.Nodes[t.Node].Name, m.state.Site.Servers[server].Name)
		}
		m.path = m.state.StoragePath(m.path, t.OST)
		for _, u := range m.path {
			m.carried[u.Resource] += u.Share * t.Bytes
		}
		if uses += m.Start(flow.Flow{Uses: m.path, Bytes: t.Bytes, Tag: tag(i)}); uses > maxUses {
			return fmt.Errorf("the job's flows cross more than %d resources in all; simulate fewer nodes or stripes", maxUses)
		}
	}
	return nil
}

// startLoad turns the state's load into streams. A state does not say where its traffic comes from,
// so a stream crosses one resource, or one OST with its server and controller.
func (m *machine) startLoad() {
	if m.options.FixedLoad {
		return
	}
	load := slices.Clone(m.state.Load)
	for r := len(load) - 1; r >= 0; r-- { // OSTs come last, and take their part of the servers' load with them
		rate := min(load[r], m.state.Site.Bandwidth(site.Resource(r)))
		if rate < 1 {
			continue
		}
		m.path = append(m.path[:0], site.Use{Resource: site.Resource(r)})
		if kind, id := m.state.Site.Identify(site.Resource(r)); kind == site.KindOST {
			m.path = m.state.StoragePath(m.path[:0], site.OSTID(id))
		}
		count := math.Ceil(rate / m.options.StreamRate)
		for i := range m.path {
			m.path[i].Share = count
			load[m.path[i].Resource] -= rate
		}
		m.Start(flow.Flow{Uses: m.path, Bytes: math.Inf(1), Limit: rate / count, Tag: ^len(m.streams)})
		m.streams = append(m.streams, stream{count, rate / count})
	}
}

// displaced is the mean bandwidth that the state's load has given up so far.
func (m *machine) displaced() (rate float64) {
	for _, p := range m.Running() {
		if p.Tag < 0 && p.Time > 0 {
			s := m.streams[^p.Tag]
			if lost := s.rate - p.Moved/p.Time; lost > s.rate*1e-6 {
				rate += s.count * lost
			}
		}
	}
	return rate
}

// Busy is a resource that jobs' data crossed.
type Busy struct {
	Resource string  `json:"resource"`
	Bytes    float64 `json:"bytes"`
	// Utilization is those bytes over what the resource could have carried meanwhile.
	Utilization float64 `json:"utilization"`
}

// listed is how many of the busiest resources a result names.
const listed = 5

// busiest returns the most used links, and the most used resources of other kinds.
func (m *machine) busiest(seconds float64) (links, others []Busy) {
	s := m.state.Site
	var used []site.Use
	for r, bytes := range m.carried {
		if bytes > 0 {
			used = append(used, site.Use{Resource: site.Resource(r), Share: bytes / seconds / s.Bandwidth(site.Resource(r))})
		}
	}
	slices.SortStableFunc(used, func(a, b site.Use) int { return cmp.Compare(b.Share, a.Share) })
	links, others = []Busy{}, []Busy{}
	for _, u := range used {
		list := &others
		if int(u.Resource) < s.Fabric.Links() {
			list = &links
		}
		if len(*list) < listed {
			*list = append(*list, Busy{s.Describe(u.Resource), m.carried[u.Resource], u.Share})
		}
	}
	return links, others
}

// advised returns the transfers of a job that follows a strategy, or none if it is left to Lustre.
// Only ostler's own strategy abstains for want of gain, since the others' authors do not.
func advised(ctx context.Context, state *site.State, spec job.Spec, strategy job.Strategy, effort int) ([]place.Transfer, *job.Advice, error) {
	if spec.Strategy = strategy; strategy != job.Best {
		spec.MinGain = job.AnyGain
	}
	advice, err := place.Plan(ctx, state, spec, place.Options{Effort: effort})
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
