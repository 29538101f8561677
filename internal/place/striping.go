package place

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
)

// bestCount finds the stripe count that does best with Lustre picking the OSTs, given the layout for each count.
// It judges by the bandwidth if other jobs give way, since they are Lustre's clients too, and then by that if they
// do not. Of the counts within 1% of the best it returns the fewest. The result is empty if none can be placed.
func (p *planner) bestCount(layout func(count int) []job.Component, usual baseline) (best baseline) {
	counts := p.plainCounts()
	tried := make([]baseline, len(counts))
	var yielding float64
	// try reports whether a count beats the best so far by over 1%, and whether it comes within 1% of it.
	try := func(i int) (beats, nears bool) {
		components := layout(counts[i])
		switch {
		case usual.plan != nil && sameStriping(components, p.inherited, p.shared()):
			tried[i] = usual
		case yielding == 0 || p.mayWin(components, yielding, tried[:i]):
			tried[i], _ = p.leaveToLustre(p.ctx, components)
		}
		before, rate := yielding, tried[i].score.Yielding
		yielding = max(yielding, rate)
		return rate*nearlyAll > before, rate >= before*nearlyAll
	}
	// No count gets more than its stripes, all of the OSTs or the nodes' ports carry with no other load.
	var fastest, storage float64
	for _, ost := range p.ring(p.pool).osts {
		fastest, storage = max(fastest, p.capacity(ost)), storage+p.capacity(ost)
	}
	ceiling := func(i int) float64 {
		contention := p.contention(p.fileSize(), shape{counts[i], p.evenStripeSize(counts[i])})
		return min(float64(p.files*counts[i])*fastest, storage, float64(p.total())/p.ports) / contention
	}
	start := 0
	for start+1 < len(counts) && float64(p.files*counts[start])*fastest < p.bound.rate*nearlyAll {
		start++
	}
	// Where contention for locks grows with the count, a narrower one may have the higher ceiling.
	for start > 0 && ceiling(start-1) > ceiling(start) {
		start--
	}
	try(start)
	// A count that gains nothing may be chance, so the walks go on past such misses for as long as that is cheap.
	began := p.scoring
	mayGoOn := func(misses int64) bool { return misses*(p.scoring-began) < p.effort(600_000) }
	for i, misses := start+1, int64(0); i < len(counts) && mayGoOn(misses) && ceiling(i)*nearlyAll > yielding; i++ {
		if beats, _ := try(i); !beats {
			misses++
		}
	}
	for i, misses := start-1, int64(0); i >= 0 && mayGoOn(misses) && ceiling(i) >= yielding*nearlyAll; i-- {
		if _, nears := try(i); !nears {
			misses++
		}
	}
	tried = slices.DeleteFunc(tried, func(b baseline) bool { return b.plan == nil || b.score.Yielding < yielding*nearlyAll })
	for _, b := range tried {
		if best.plan == nil || b.score.Rate*nearlyAll > best.score.Rate {
			best = b
		}
	}
	return best
}

// mayWin reports whether a layout might be the best count, beside the best yielding rate so far and some narrower
// layouts. It leaves the network out, since tracing paths is most of a score and can only lower it.
func (p *planner) mayWin(components []job.Component, yielding float64, narrower []baseline) bool {
	storage := *p.request
	storage.skipNetwork = true
	most, err := storage.leaveToLustre(p.ctx, components)
	p.scoring = storage.scoring
	return err != nil || most.score.Yielding >= yielding*nearlyAll && !slices.ContainsFunc(narrower, func(b baseline) bool {
		return b.score.Yielding >= most.score.Yielding && b.score.Rate >= most.score.Rate*nearlyAll
	})
}

// plainCounts lists the counts that are worth trying: the powers of two and the widest that makes sense.
func (p *planner) plainCounts() (counts []int) {
	if p.spec.StripeCount > 0 {
		return []int{p.spec.StripeCount}
	}
	// A count that needs the OSTs which are short of space would give them a full share.
	ring, osts := p.ring(p.pool), 0.0
	for _, weight := range ring.weights {
		osts += 1 - weight
	}
	widest := min(len(ring.osts)-int(math.Ceil(osts)), p.maxStripes(), max(maxChosenStripes/p.files, 1))
	widest = int(max(min(int64(widest), p.fileSize()/max(p.spec.TransferSize, 1<<20)), 1))
	for count := 1; count < widest; count *= 2 {
		counts = append(counts, count)
	}
	if _, ranks := p.fileRanks(0); ranks > 1 && 2*ranks < widest {
		counts = append(counts, 2*ranks) // the widest without contention
	}
	return slices.Compact(slices.Sorted(slices.Values(append(counts, widest))))
}

// sameStriping reports whether two layouts are plain and load the OSTs alike.
func sameStriping(a, b []job.Component, shared bool) bool {
	return isPlain(a) && isPlain(b) && a[0].StripeCount == b[0].StripeCount && a[0].Pool == b[0].Pool &&
		(a[0].StripeSize == b[0].StripeSize || a[0].StripeCount == 1 && !shared)
}

// mainShape returns the count and size of the extent that holds the most of a plan's first file.
func (r *request) mainShape(p *plan) shape {
	e := p.layout(nil, 0)[r.mainComponent(p.components)]
	return shape{len(e.osts), e.size}
}
