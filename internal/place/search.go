package place

import (
	"context"
	"slices"

	"ostler.example/ostler/internal/site"
)

// choice is where one stripe goes.
type choice struct{ way, bin int32 }

var nowhere = choice{site.None, site.None}

// solution is a choice for every stripe, and the time that its busiest resource needs.
type solution struct {
	choices []choice
	nodes   []site.NodeID // by origin
	time    float64
}

// search looks for a problem's best solution over some of the network's ways.
//
// It settles first: each stripe in turn takes its cheapest choice, under prices that rise ever more
// steeply with load. Then it repairs: it aims just below the best time so far, and moves stripes off
// what is overloaded, raising the weight of whatever stays so. Searches of one network share its
// loads, so only the latest may be used.
type search struct {
	*problem
	ctx        context.Context
	chance     random
	open       []int32 // the ways that may be chosen
	openByDest [][]int32

	choices []choice
	best    solution
	// lower is a time that no solution beats. relaxed also holds if files are cut in any other way.
	lower, relaxed float64
	// stop is the count of work at which the search ends.
	stop, budget int64

	// curve is the price of each load, as a share of 1/scale; it is nil while repairing.
	curve *curve
	scale float64
	// toll is the price of a bin's fullness while settling.
	toll float64
	// sample bounds the ways that one choice looks at.
	sample int
	round  uint64

	// pins holds each origin's rule for each net, where there is a choice: a rule is for all of a node's files.
	pins  []pin
	taken site.NodeSet // the nodes that write, where there are spare ones

	repairs
	binCosts []knownCost
	destCost []float64
	destBin  []int32
	siblings []int32 // by bin: the stripes of the file at hand
	undo     []choice
}

type pin struct{ rule, stripes int32 }

func (p *problem) newSearch(ctx context.Context, open []int32, budget int64) *search {
	s := &search{
		problem: p, ctx: ctx, chance: random(p.seed), sample: len(open),
		choices: slices.Repeat([]choice{nowhere}, p.stripes), best: solution{time: never},
		lower: max(p.floor(), p.networkTime), stop: p.work + budget, budget: budget,
		destCost: make([]float64, len(p.first)), destBin: make([]int32, len(p.first)), siblings: make([]int32, len(p.bins)),
	}
	if p.distinct && p.widths == nil {
		p.widths = p.allLevels(limits{unit: p.unit, perOST: 1}, p.streams)
	}
	if slices.ContainsFunc(open, func(w int32) bool { return p.ways[w].rule != 0 }) {
		s.pins = make([]pin, len(p.origins)*len(p.site.Nets))
	}
	// Stripes of one node on one OST are one stream, so a job with very many has fewer streams than stripes.
	p.empty(min(p.streams, float64(p.writing()*p.usableCount())/float64(p.stripes)))
	s.setOpen(open)
	sharing := map[hop]int{}
	for _, h := range slices.Concat(p.beyond...) {
		sharing[h]++
	}
	for b := range p.bins {
		shared := slices.ContainsFunc(p.beyond[b], func(h hop) bool { return sharing[h] > 1 })
		s.binCosts = append(s.binCosts, knownCost{-1, p.bins[b].dest, shared})
	}
	s.markTaken()
	return s
}

func (s *search) markTaken() {
	if s.spare != nil {
		s.taken = site.NewNodeSet(len(s.site.Nodes))
		for i := range s.origins {
			s.taken.Add(s.origins[i].node)
		}
	}
}

func (s *search) spent() bool { return s.work >= s.stop || s.ctx.Err() != nil }

// tolerance is the difference of times that counts as none; loads are rounded by about a tenth of it.
const tolerance = 1e-5

func (s *search) proven() bool { return s.best.time <= s.lower*(1+tolerance) }

func (s *search) pin(origin int32, w *way) *pin {
	if s.pins == nil || w.net == site.None {
		return nil
	}
	return &s.pins[int(origin)*len(s.site.Nets)+int(w.net)]
}

// shift adds the load of some stripes of one origin, or with a negative count removes it.
func (s *search) shift(stripe int32, c choice, count float64) {
	origin := s.originOf[stripe]
	route, resources := s.route(s.origins[origin].source, c.way), s.resources
	for _, h := range route {
		resources[h.resource].load += float64(count * float64(h.load))
	}
	resources[c.bin].load += float64(count * whole)
	s.binCosts[c.bin].cost = -1
	for _, h := range s.beyond[c.bin] {
		resources[h.resource].load += float64(count * whole)
	}
	if pin := s.pin(origin, &s.ways[c.way]); pin != nil {
		pin.rule = s.ways[c.way].rule
		pin.stripes += int32(count)
	}
	s.work += int64(len(route)/2 + 10)
}

// lift takes a stripe out of the plan, and returns where it was.
func (s *search) lift(stripe int32) choice {
	c := s.choices[stripe]
	if c != nowhere {
		s.shift(stripe, c, -1)
		s.choices[stripe] = nowhere
	}
	return c
}

func (s *search) put(stripe int32, c choice) {
	if s.choices[stripe] = c; c != nowhere {
		s.shift(stripe, c, 1)
	}
}

// span returns the time that the busiest resource needs, which is never if a bin cannot hold its stripes,
// and the time of the busiest among the rest.
func (s *search) span() (time, finite float64) {
	note := func(t float64) {
		if time = max(time, t); t != never {
			finite = max(finite, t)
		}
	}
	for b, levels := range s.levels {
		note(levels.at(int(s.resources[b].load / whole)))
	}
	busiest := 0.0
	for i := len(s.bins); i < len(s.resources); i++ {
		if t := s.resources[i].time(s.resources[i].load); t > busiest {
			busiest = t
		}
	}
	note(busiest)
	if s.distinct {
		for first := 0; first < s.stripes; first += s.count {
			for _, c := range s.choices[first : first+s.count] {
				s.siblings[c.bin]++
			}
			for _, c := range s.choices[first : first+s.count] {
				note(s.widths[c.bin].at(int(s.siblings[c.bin])))
				s.siblings[c.bin] = 0
			}
		}
		s.work += int64(4 * s.stripes)
	}
	s.work += int64(len(s.resources))
	return time, finite
}

// keep makes the present choices the best solution.
func (s *search) keep(time float64) {
	s.best.time, s.best.choices, s.best.nodes = time, append(s.best.choices[:0], s.choices...), s.best.nodes[:0]
	for i := range s.origins {
		s.best.nodes = append(s.best.nodes, s.origins[i].node)
	}
	s.work += int64(s.stripes/4 + len(s.origins))
}

// restore goes back to a solution.
func (s *search) restore(to solution) {
	s.mobile = nil
	for stripe, c := range to.choices {
		if origin := s.originOf[stripe]; c != s.choices[stripe] || s.origins[origin].node != to.nodes[origin] {
			s.lift(int32(stripe))
		}
	}
	for i, node := range to.nodes {
		if origin := &s.origins[i]; origin.node != node {
			origin.node, origin.source = node, s.sourceOf(node)
		}
	}
	s.markTaken()
	for stripe, c := range to.choices {
		if s.choices[stripe] == nowhere {
			s.put(int32(stripe), c)
		}
	}
}
