package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// wideCount is the stripe count from which a file is first dealt out by storage alone. A narrower one is cheap
// to search, and the search keeps its routes short.
const wideCount = 8

// tryDealing plans wide files without looking at links. Such a file spreads over the network whichever OSTs it gets,
// so this is often as good as a search, which would trace and price several routes for each of thousands of stripes.
// It reports whether no search could do better. The plan is empty if the files are narrow or a node lacks a route.
func (p *planner) tryDealing(problem *problem) (dealt scored, isBest bool) {
	if problem.count < wideCount || p.spare != nil || problem.evenness == 0 || problem.storageTime == never {
		return scored{}, false
	}
	if problem.dealt == nil {
		problem.dealt = new(p.deal(problem))
	}
	dealt = *problem.dealt
	if dealt.plan == nil {
		return dealt, false
	}
	ceiling := min(problem.rate(problem.floor())/dealt.score.Slowdown, p.bound.rate)
	if p.enough > 0 {
		return dealt, p.rateOf(dealt) >= min(ceiling/(1+tolerance), p.enough)
	}
	// The floor allows a node's port more streams than a plan has, and no search moves load off that port.
	onOwnPort := slices.ContainsFunc(p.on, func(node site.NodeID) bool { return p.port(node) == dealt.score.Bottleneck })
	return dealt, onOwnPort || p.rateOf(dealt)*(1+tolerance) >= ceiling
}

func (p *planner) deal(problem *problem) scored {
	time := problem.floor() * (1 + tolerance)
	choices := problem.dealBins(time)
	if choices == nil {
		return scored{}
	}
	osts, ok := problem.nameOSTs(choices, time)
	if !ok {
		return scored{}
	}
	result := &plan{nodes: p.on, writers: p.writers, layout: plainLayout(osts, problem.count, problem.size), named: true}
	score, err := p.score(p.ctx, result)
	if err != nil {
		return scored{} // A search keeps to the live routes.
	}
	return scored{result, score}
}

// dealBins gives each stripe a bin such that storage is done in the given time, the idle and the empty bins first.
// The choices have no way. It returns nil if the stripes do not fit.
func (p *problem) dealBins(time float64) []choice {
	filling := p.newFilling(p.levels, func(b *bin, stripes int32, busy float64) float64 {
		if busy > time {
			return never
		}
		// A bin's time stays the same until each of its OSTs has a stripe, so its share of the load counts too.
		return p.preference(busy+float64(stripes)/b.rate, b.fullness, b.servers[0].osts[0].id)
	})
	if filling.at(p.stripes) == never {
		return nil
	}
	counts := make([]int32, len(p.bins))
	for _, e := range filling.bins {
		counts[e.id] = e.taken
	}
	// The files take turns, so each gets an even part of every bin, and never more stripes there than the bin has OSTs.
	chance := random(p.seed)
	files, slots := chance.shuffled(p.files), chance.shuffled(p.count)
	choices, turn := make([]choice, p.stripes), 0
	for b, count := range counts {
		for range count {
			choices[int(files[turn%p.files])*p.count+int(slots[turn/p.files])] = choice{site.None, int32(b)}
			turn++
		}
	}
	return choices
}
