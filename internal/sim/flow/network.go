// Package flow moves bytes through shared resources over time, as fluid.
//
// Times are seconds from the start of a simulation, and rates are bytes per second.
package flow

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Arbitration is how flows share a resource that cannot carry them all.
type Arbitration string

const (
	// Fair is max-min fairness: no flow could go faster without slowing one that is no faster.
	Fair Arbitration = "fair"
	// RoundRobin is SeaStar's: a link serves its inputs in turn, so each merge of two halves a flow's share.
	// Resources other than links are still shared fairly.
	RoundRobin Arbitration = "round-robin"
)

// slack is how long, as a share of the youngest flow's age, the bandwidth of a finished flow may lie unused
// before it is shared out again. It bounds the number of steps however many flows there are.
const slack = 0.001

// Flow is a transfer to start.
type Flow struct {
	// Uses is the path from the sender on. A resource may appear once for each branch of a split path.
	Uses []site.Use
	// Bytes is +Inf for a flow that never ends.
	Bytes float64
	// Limit is the most that the flow wants; 0 is no limit.
	Limit float64
	// Tag comes back in the flow's Progress.
	Tag int
}

// Progress is how far a flow has got.
type Progress struct {
	Tag int
	// Time is when it finished, or the present for one that has not.
	Time        float64
	Moved, Rate float64
}

// use is a site.Use in half the memory.
type use struct {
	resource int32
	share    float32
}

type flow struct {
	uses                []use
	tag                 int
	bytes, moved, limit float64
	rate, weight, cap   float64
	settled, finished   bool
}

// Network is a set of resources and the flows on them. It serves one goroutine.
type Network struct {
	capacity    []float64
	links       int
	arbitration Arbitration
	now, newest float64
	// flows[:settled] have their rates, in rising order under Fair; the rest wait for one.
	flows   []*flow
	settled int
	filler  filler
	shares  []float64 // scratch, by resource
}

// New returns an idle network. capacity is by site.Resource, and the first links of them are the fabric's links.
func New(capacity []float64, links int, arbitration Arbitration) *Network {
	return &Network{
		capacity: capacity, links: links, arbitration: arbitration,
		filler: newFiller(capacity), shares: make([]float64, len(capacity)),
	}
}

// Now is the present time.
func (n *Network) Now() float64 { return n.now }

// Start adds a flow at the present time, and returns how many uses it keeps in memory.
// Every resource on its path must have some capacity.
func (n *Network) Start(f Flow) int {
	added := &flow{tag: f.Tag, bytes: f.Bytes, limit: f.Limit, weight: 1}
	if f.Limit == 0 {
		added.limit = math.Inf(1)
	}
	added.cap = added.limit
	if n.arbitration == RoundRobin { // which needs each branch in order
		for _, u := range f.Uses {
			added.uses = append(added.uses, use{int32(u.Resource), float32(u.Share)})
		}
	} else {
		added.uses = n.merged(f.Uses)
	}
	n.unsettle(0)
	n.flows, n.newest = append(n.flows, added), n.now
	return len(added.uses)
}

func (n *Network) merged(path []site.Use) []use {
	distinct := 0
	for _, u := range path {
		if n.shares[u.Resource] == 0 {
			distinct++
		}
		n.shares[u.Resource] += u.Share
	}
	uses := make([]use, 0, distinct)
	for _, u := range path {
		if share := n.shares[u.Resource]; share > 0 {
			uses, n.shares[u.Resource] = append(uses, use{int32(u.Resource), float32(share)}), 0
		}
	}
	return uses
}

// Advance runs until some flows finish, or until the given time if that is sooner, and appends those that did.
// With no end in sight and until at +Inf, it does nothing.
func (n *Network) Advance(finished []Progress, until float64) []Progress {
	n.settle()
	next := math.Inf(1)
	for _, f := range n.flows {
		if f.rate > 0 {
			next = min(next, (f.bytes-f.moved)/f.rate)
		}
	}
	step := min(next+slack*(n.now+next-n.newest), until-n.now)
	if math.IsInf(step, 1) || step < 0 {
		return finished
	}
	slowest := math.Inf(1)
	for _, f := range n.flows {
		if needs := (f.bytes - f.moved) / f.rate; needs <= step || f.moved >= f.bytes {
			if f.moved >= f.bytes {
				needs = 0
			}
			f.finished, slowest = true, min(slowest, f.rate)
			finished = append(finished, Progress{Tag: f.tag, Time: n.now + needs, Moved: f.bytes})
		} else {
			f.moved += f.rate * step
		}
	}
	if step == until-n.now {
		n.now = until // exactly, so that the caller sees that it has come
	} else {
		n.now += step
	}
	if !math.IsInf(slowest, 1) {
		n.remove(slowest)
	}
	return finished
}

// remove drops the finished flows. Fair rates are found from the slowest up, and nothing that a flow crosses
// is full before its own rate is reached, so flows slower than all that finished keep their rates.
func (n *Network) remove(slowest float64) {
	keep := 0
	if n.arbitration != RoundRobin {
		keep = slices.IndexFunc(n.flows, func(f *flow) bool { return f.rate >= slowest*(1-1e-9) })
	}
	n.unsettle(keep)
	rest := slices.DeleteFunc(n.flows[keep:], func(f *flow) bool { return f.finished })
	n.flows = n.flows[:keep+len(rest)]
}

// unsettle takes back the bandwidth of all but the first keep flows.
func (n *Network) unsettle(keep int) {
	if keep == 0 && n.settled > 0 {
		copy(n.filler.left, n.capacity) // which also clears the rounding errors
	} else {
		for _, f := range n.flows[keep:n.settled] {
			for _, u := range f.uses {
				n.filler.left[u.resource] += f.rate * float64(u.share)
			}
		}
	}
	n.settled = keep
}

func (n *Network) settle() {
	switch waiting := n.flows[n.settled:]; {
	case len(waiting) == 0:
	case n.arbitration == RoundRobin:
		n.arbitrate()
	default:
		n.filler.fill(waiting, 0, len(n.capacity))
	}
	n.settled = len(n.flows)
}

// Running returns the flows that have not finished, in no particular order.
func (n *Network) Running() []Progress {
	n.settle()
	running := make([]Progress, len(n.flows))
	for i, f := range n.flows {
		running[i] = Progress{f.tag, n.now, f.moved, f.rate}
	}
	return running
}

// SetCapacity changes what a resource can carry from now on.
func (n *Network) SetCapacity(r site.Resource, capacity float64) {
	n.unsettle(0)
	n.capacity[r], n.filler.left[r] = capacity, capacity
}

// Carrying is the rate at which bytes cross a resource now.
func (n *Network) Carrying(r site.Resource) float64 {
	n.settle()
	return max(n.capacity[r]-n.filler.left[r], 0)
}

// Flows counts the flows on each resource, a split one by its share.
func (n *Network) Flows() []float64 {
	counts := make([]float64, len(n.capacity))
	for _, f := range n.flows {
		for _, u := range f.uses {
			counts[u.resource] += float64(u.share)
		}
	}
	return counts
}
