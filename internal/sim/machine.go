package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
)

// machine is a site with flows on it. The flows share between them what the planner's rule, site.Sharing,
// gives them of each resource beside the state's load.
type machine struct {
	*flow.Network
	state     *site.State
	direction site.Direction
	sharing   *site.Sharing
	reading   site.Reading
	tracer    site.Tracer
	path      []site.Use
	// carried holds the bytes that jobs have sent, or are sending, over each resource.
	carried []float64
	// claimed holds the streams that the phases in progress have on each resource that the state loads.
	claimed claim
}

// claim is a number of streams on each of some resources.
type claim map[site.Resource]float64

func newMachine(state *site.State, direction site.Direction, options Options) *machine {
	m := &machine{
		state: state, direction: direction, sharing: state.Sharing(direction), reading: options.reading(),
		tracer: site.Tracer{State: state}, carried: make([]float64, state.Site.Resources()), claimed: claim{},
	}
	capacity := make([]float64, state.Site.Resources())
	for r := range capacity {
		capacity[r] = m.sharing.Available(site.Resource(r), 0, m.reading)
	}
	m.Network = flow.New(capacity, state.Site.Fabric.Links(), options.Arbitration)
	return m
}

// start sets a phase's transfers going, each with the tag that tag gives for its index.
// The phase keeps its share of the loaded resources until the caller releases the claim.
func (m *machine) start(transfers []place.Transfer, tag func(int) int) (claim, error) {
	if len(transfers) > MaxFlows {
		return nil, fmt.Errorf("the job has %d flows, and the limit is %d; simulate fewer nodes or stripes", len(transfers), MaxFlows)
	}
	// A node's files on one OST are one stream, and win no more from other traffic than one file would.
	type stream struct {
		node site.NodeID
		ost  site.OSTID
	}
	seen, claimed, uses := map[stream]bool{}, claim{}, 0
	for i, t := range transfers {
		server, reached := m.state.OSTs[t.OST].Server, false
		m.path, reached = m.tracer.NetworkPath(m.path[:0], t.Node, server, m.direction, t.Steered)
		if !reached {
			return nil, fmt.Errorf("%s has no live route to %s", m.state.Site.Nodes[t.Node].Name, m.state.Site.Servers[server].Name)
		}
		m.path = m.state.StoragePath(m.path, t.OST)
		first := !seen[stream{t.Node, t.OST}]
		seen[stream{t.Node, t.OST}] = true
		for _, u := range m.path {
			m.carried[u.Resource] += u.Share * t.Bytes
			if first && m.state.Load[u.Resource] > 0 {
				claimed[u.Resource] += u.Share
			}
		}
		uses += m.Start(flow.Flow{Uses: m.path, Bytes: t.Bytes * max(t.Slowdown, 1), Tag: tag(i)})
		if uses > maxUses {
			return nil, fmt.Errorf("the job's flows cross more than %d resources in all; simulate fewer nodes or stripes", maxUses)
		}
	}
	m.reshare(claimed, 1)
	return claimed, nil
}

func (m *machine) release(c claim) { m.reshare(c, -1) }

func (m *machine) reshare(c claim, sign float64) {
	for r, streams := range c {
		m.claimed[r] += sign * streams
		m.SetCapacity(r, m.sharing.Available(r, m.claimed[r], m.reading))
	}
}

// contested lists the loaded resources that flows have crossed, in order.
func (m *machine) contested() []site.Resource { return slices.Sorted(maps.Keys(m.claimed)) }

// displaced is the bandwidth that the state's load now gives up on some resources, summed.
func (m *machine) displaced(resources []site.Resource) (rate float64) {
	for _, r := range resources {
		capacity := m.state.Capacity(r, m.direction)
		if lost := m.Carrying(r) - max(capacity-m.state.Load[r], 0); lost > capacity*1e-6 {
			rate += lost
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
			used = append(used, site.Use{Resource: site.Resource(r), Share: bytes / seconds / m.state.Capacity(site.Resource(r), m.direction)})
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
