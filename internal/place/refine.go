package place

import (
	"cmp"
	"slices"
)

// refine goes on with a shared file that is short of the bound. Where the network is the limit, the
// rate rises and falls with the count, since an OST holds a whole stripe or none. So it tries the counts
// that divide the ranks and those that suit the network, and then searches the best one
// for longer, until the count of work nears end.
func (c *chooser) refine(end int64) {
	const dividing, suiting = 2, 4
	if c.fatal != nil || c.rate == 0 || c.rate >= min(c.bound.rate, c.evenCeiling)*nearlyAll {
		return
	}
	budget := c.budget(c.weight())
	c.stop, c.share = end-budget/2, c.leastShare()
	var tidy []*option
	for _, o := range slices.Backward(c.options) {
		if o.size == c.wholeStripeSize() && c.fileSize()%(o.size*int64(o.count)) == 0 && len(tidy) < dividing {
			tidy = append(tidy, o)
		}
	}
	suited := c.suitedOptions(c.spec.TransferSize == 0)
	for i := range suiting {
		for _, list := range [][]*option{suited, tidy} {
			if i >= len(list) || i > 0 && !c.mayTry() {
				continue
			}
			at := slices.IndexFunc(c.options, func(o *option) bool { return o.shape == list[i].shape })
			if at < 0 {
				at, c.options = len(c.options), append(c.options, list[i])
			}
			if c.ceilingOf(at)*nearlyAll > c.rate {
				c.try(at)
			}
		}
	}
	slices.SortStableFunc(c.options, func(a, b *option) int { return cmp.Compare(a.count, b.count) })
	if c.fatal != nil {
		return
	}
	// The last search is for the chosen option, unless that is so near its ceiling that a wider one has far more to gain.
	o := c.chosen()
	if wider := c.firstAbove(0, 1.5*c.rate); wider >= 0 && o.ceiling < 1.05*c.rate && c.bound.rate > 1.5*c.rate {
		o = c.options[wider]
	}
	// A search with no more work than the first one took would only repeat it.
	share := max(float64(end-budget/4-c.work)/float64(budget), 0.15)
	if c.rate >= o.ceiling*nearlyAll || share*float64(budget) <= float64(o.work) {
		return
	}
	problem := c.problemOf(slices.Index(c.options, o))
	t, err := c.planner.try(problem, c.shareOfRanks(problem, share))
	c.fatal = c.ctx.Err()
	if err == nil && (o.trial == nil || c.rateOf(t.scored) > c.rateOf(o.trial.scored)) {
		o.trial, c.rate = &t, max(c.rate, c.rateOf(t.scored))
	}
}

// suitedOptions lists the shapes that would be fastest if every stripe came from all nodes alike, best first.
// If maySplit, they include stripes smaller than a block, where whole blocks would load the OSTs unevenly.
func (c *chooser) suitedOptions(maySplit bool) []*option {
	times := c.blendedTimes(c.files * c.options[len(c.options)-1].count)
	rates := map[*option]float64{}
	var options []*option
	whole := c.wholeStripeSize()
	add := func(s shape, worth float64) {
		rate := worth * float64(c.total()) / (times[c.files*s.count] * float64(c.unit(s))) / c.contention(c.fileSize(), s)
		// Cut blocks are costly to plan, and cannot beat the estimate by choosing among nodes as whole ones can.
		if s.size == whole || rate > 0.95*c.rate {
			o := &option{shape: s, ceiling: -1}
			options, rates[o] = append(options, o), rate
		}
	}
	sizes := c.alignedSizes()
	slices.Sort(sizes)
	for count := 1; c.files*count < len(times) && int64(count) <= c.fileSize()/whole; count++ {
		if _, ranks := c.fileRanks(0); c.spec.Strided && ranks%count != 0 {
			continue
		}
		add(shape{count, whole}, 1)
		if !maySplit {
			continue
		}
		for _, size := range slices.Backward(sizes) {
			if s := (shape{count, size}); size >= 1<<20 && size <= whole && c.isEven(s) {
				if size < whole {
					add(s, nearlyAll)
				}
				break
			}
		}
	}
	slices.SortStableFunc(options, func(a, b *option) int { return cmp.Compare(rates[b], rates[a]) })
	return options
}

// isEven reports whether the fullest stripe of a shape is within a thousandth of the mean.
func (r *request) isEven(s shape) bool {
	return float64(r.unit(s))*float64(s.count) <= float64(r.fileSize())*1.001
}

// blendedTimes estimates the time for each number of stripes up to n, each of one byte that comes from all
// nodes alike. It adds one stripe after another where it ends soonest, and is short if they do not all fit
// or its work is spent.
func (p *planner) blendedTimes(n int) []float64 {
	var parts []part
	for sender, node := range p.on {
		if from := p.sourceOf(node); len(parts) == 0 || parts[len(parts)-1].source != from {
			parts = append(parts, part{source: from})
		}
		parts[len(parts)-1].share += float64(p.ranksOf(sender)) / float64(p.ranks)
	}
	p.empty(float64(p.writing()))
	blend := &source{parts: p.sampleParts(parts, 256)}
	wayOf := make([]int32, len(p.first))
	for _, w := range slices.Concat(p.wayLists.table, p.wayLists.spread) {
		wayOf[p.ways[w].dest] = w
	}
	routes := make([][]hop, len(p.bins))
	start := p.work
	for b := range p.bins {
		routes[b] = p.route(blend, wayOf[p.bins[b].dest])
		// For a few ranks on a large file system, the estimate would cost more than the trials that it is to choose.
		if traced := int64(b + 1); traced == 8 && (p.work-start)*int64(len(p.bins))/traced > p.budget(p.weight())/2 {
			return nil
		}
	}
	perOST, _ := p.stacking(shape{count: n / p.files})
	levels, loads := p.allLevels(limits{unit: 1, perOST: perOST}, float64(p.writing())), make([]float64, len(p.resources))
	// A stripe on one bin raises the keys of all that share its busiest link. So each bin keeps the hop that last set
	// its key, which mostly shows that the key is stale without a look at the thousands of others on a blended route.
	busiest := make([]hop, len(p.bins))
	timeWith := func(h hop) float64 { return p.resources[h.resource].time(loads[h.resource] + float64(h.load)) }
	next := func(e entry) float64 {
		if len(routes[e.id]) == 0 {
			return never
		}
		p.work += 10
		if h := busiest[e.id]; h.load > 0 && timeWith(h) > e.key {
			return timeWith(h)
		}
		time := levels[e.id].at(int(e.taken) + 1)
		for _, hops := range [][]hop{routes[e.id], p.beyond[e.id]} {
			for _, h := range hops {
				if t := timeWith(h); t > time {
					time, busiest[e.id] = t, h
				}
			}
		}
		p.work += int64(len(routes[e.id]))
		return time
	}
	bins, times := make(queue, len(p.bins)), []float64{0}
	for b := range bins {
		bins[b].id = int32(b)
	}
	for stop := p.work + min(p.effort(10_000_000), p.budget(p.weight())/3); len(times) <= n && bins[0].key != never && p.work < stop; {
		if time := next(bins[0]); time > bins[0].key {
			bins.rekey(time)
			continue
		}
		times = append(times, bins[0].key)
		bins[0].taken++
		for _, hops := range [][]hop{routes[bins[0].id], p.beyond[bins[0].id]} {
			for _, h := range hops {
				loads[h.resource] += float64(h.load)
			}
		}
	}
	return times
}

// widen is for a shared file of a given count, whose trial keeps ranks on few OSTs. It cuts each block
// over all of the OSTs instead, if that gets nearly all of the bandwidth. It also evens out a last, partial round.
func (p *planner) widen(narrow trial) (trial, error) {
	count := p.spec.StripeCount
	for _, size := range slices.Compact([]int64{p.pieceSize(count), p.evenStripeSize(count)}) {
		s := shape{count, size}
		if p.spec.BytesPerRank/size < int64(count) || s == p.shapeOf(count) {
			continue
		}
		if wide, err := p.try(p.newProblem(s, p.ports), 0.25); err == nil && p.rateOf(wide.scored) >= p.rateOf(narrow.scored)*nearlyAll {
			return wide, nil
		}
	}
	return narrow, p.ctx.Err()
}
