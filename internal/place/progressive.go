package place

import (
	"cmp"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// progressive reports whether the job's files keep the site's progressive layout.
func (r *request) progressive() bool {
	return len(r.fs.Layout) > 0 && r.spec.StripeCount == 0 && len(r.spec.Existing) == 0
}

// components returns the site's layout. A job's own pool replaces those of the components.
func (r *request) components() []site.Component {
	components := slices.Clone(r.fs.Layout)
	for i := range components {
		if c := &components[i]; !c.OnMDT {
			c.Pool = cmp.Or(r.spec.Pool, c.Pool)
		}
	}
	return components
}

// componentExtents returns an extent without OSTs for each component.
func (r *request) componentExtents(components []site.Component) []extent {
	extents, start := make([]extent, len(components)), int64(0)
	for i, c := range components {
		extents[i] = extent{start: start, end: extentEnd(c.End), size: stripeSizeOr(c.StripeSize)}
		start = extents[i].end
	}
	return extents
}

// mainExtent returns the extent that holds the most data.
func (r *request) mainExtent(extents []extent) (main int) {
	held := func(e extent) int64 { return min(e.end, r.fileSize()) - e.start }
	for i, e := range extents {
		if len(e.osts) > 0 && (len(extents[main].osts) == 0 || held(e) > held(extents[main])) {
			main = i
		}
	}
	return main
}

// stage is a component that will hold data. Lustre gives such a component its OSTs only at the first
// write, and a listed OST that has failed by then fails that write. So the plan names only a run of
// OSTs that Lustre itself walks from a given start, passing over any that fail.
type stage struct {
	component int
	extent
	count int
	// walk holds the pool's OSTs that Lustre would not pass over, and then the first count again.
	walk   []site.OSTID
	starts []int32 // by file, into walk
	// senders holds each file's source. A shared file's nodes all use all of its OSTs alike.
	senders []*source
	// uses counts the stage's stripes by OSTID, if it holds too little data for their load to spread them.
	uses []int
}

func (s *stage) osts(file int) []site.OSTID {
	if s.starts[file] == site.None {
		return nil
	}
	return s.walk[s.starts[file]:][:s.count]
}

// filler chooses the start of each stage of each file.
type filler struct {
	*board
	chance   random
	stages   []*stage
	fullness []float64 // by OSTID; negative for an OST that may not be named
	laneCost []float64
	costs    []float64
	// apart is true if there are OSTs enough for each component of a file to have its own.
	apart bool
}

// planProgressive fills in the site's layout, or withholds advice if it cannot.
func (p *planner) planProgressive(found *result) error {
	giveUp := func(format string, args ...any) error {
		if found.baseline.plan == nil {
			return p.noRoute(p.nodes[0], "any usable OST of "+p.fs.Name)
		}
		found.scored, found.withheld = found.baseline.scored, fmt.Sprintf(format, args...)
		return nil
	}
	if p.spec.Strategy != job.Best {
		return giveUp("strategy %s knows no progressive layouts; give a stripe_count to compare it", p.spec.Strategy)
	}
	if err := p.fixWriters(); err != nil {
		return err
	}
	f := p.newFiller()
	extents := p.componentExtents(p.components())
	switch {
	case len(f.stages) == 0:
		return giveUp("the files fit on the MDT, and use no OST")
	case f.stages[0].start > 0:
		// Bytes on the MDT cross none of the modelled resources.
		p.bound = bound{p.storageRate(p.bins), boundByStorage}
		p.bound.tighten(float64(p.total())/p.ports*float64(p.fileSize())/float64(p.fileSize()-f.stages[0].start), boundByPorts)
	}
	seconds, stop := float64(p.total())/p.bound.rate, p.work+p.budget(p.files*len(f.stages))
	for pass := 0; pass < len(schedule) && (pass == 0 || p.work < stop); pass++ {
		f.aim(pass, seconds)
		windows := int(min(max((stop-p.work)/int64(4*40*p.files*len(f.stages)), 16), 1<<20))
		for _, file := range f.chance.shuffled(p.files) {
			if err := p.ctx.Err(); err != nil {
				return err
			}
			for _, s := range slices.Backward(f.stages) {
				if !f.choose(s, int(file), windows) {
					return giveUp("no run of %d OSTs is fit for component %d of the site's progressive layout", s.count, s.component+1)
				}
			}
		}
		filled := f.plan(p, extents)
		if filled == nil {
			continue
		}
		score, err := p.score(p.ctx, filled)
		if err != nil || !p.hasRoom(score) {
			continue
		}
		if seconds = score.Total / score.Rate; score.Rate > found.score.Rate*(1+tolerance) {
			found.scored = scored{filled, score}
		}
		if p.work += int64(20 * len(score.Bytes)); score.Rate >= p.bound.rate*(1-tolerance) {
			break
		}
	}
	if err := p.ctx.Err(); err != nil || found.plan != nil {
		return err
	}
	return giveUp("the site's progressive layout is so wide that Lustre would add OSTs that are not fit for it")
}

func (p *planner) newFiller() *filler {
	f := &filler{board: p.newBoard(), chance: random(p.seed), laneCost: make([]float64, len(p.first))}
	f.fullness = slices.Repeat([]float64{-1}, len(p.site.OSTs))
	usable := p.usableOSTs()
	for i, fullness := range p.fullness(usable) {
		f.fullness[usable[i]] = fullness
	}
	senders := make([]*source, p.files)
	for file := range senders {
		first, end := p.fileRanks(file)
		if senders[file] = p.sourceOf(p.ranks[first]); end-first > 1 {
			nodes := slices.Sorted(slices.Values(p.ranks[first:end]))
			mixed := &source{}
			for i, node := range nodes {
				if i == 0 || node != nodes[i-1] {
					mixed.parts = append(mixed.parts, part{source: p.sourceOf(node)})
				}
				mixed.parts[len(mixed.parts)-1].share += 1 / float64(len(nodes))
			}
			senders[file] = mixed
		}
	}
	components := p.components()
	for i, e := range p.componentExtents(components) {
		c := components[i]
		if c.OnMDT || e.start >= p.fileSize() {
			continue
		}
		walk := slices.DeleteFunc(slices.Clone(p.members(c.Pool)), func(ost site.OSTID) bool {
			status := p.state.OSTs[ost].Status
			return status != site.OSTActive && status != site.OSTDegraded
		})
		count := min(max(c.StripeCount, 1), len(walk), p.maxStripes())
		if c.StripeCount < 0 {
			count = min(len(walk), p.maxStripes())
		}
		f.stages = append(f.stages, &stage{
			component: i, extent: e, count: count, walk: append(walk, walk[:count]...),
			starts: slices.Repeat([]int32{site.None}, p.files), senders: senders,
		})
	}
	stripes := 0
	for _, s := range f.stages {
		if stripes += s.count; min(s.end, p.fileSize())-s.start < p.fileSize()/4 {
			s.uses = make([]int, len(p.site.OSTs))
		}
	}
	f.apart = !slices.ContainsFunc(f.stages, func(s *stage) bool { return 2*stripes > len(s.walk)-s.count })
	return f
}

func (f *filler) shift(s *stage, file int, sign float64) {
	first, end := f.fileRanks(file)
	e := s.extent
	e.osts = s.osts(file)
	for slot, ost := range e.osts {
		bytes := sign * float64(e.held(int64(end-first)*f.spec.BytesPerRank, slot))
		if f.store(ost, bytes); s.uses != nil {
			s.uses[ost] += int(sign)
		}
		f.send(s.senders[file], f.laneOf(ost), bytes)
	}
}

// choose gives a stage of a file the cheapest of some consecutive starts, and reports whether it has one.
func (f *filler) choose(s *stage, file, windows int) bool {
	if s.count == 0 {
		return false
	}
	f.shift(s, file, -1)
	e, ring := s.extent, len(s.walk)-s.count
	e.osts = s.walk[:s.count]
	most := int64(0)
	for slot := range e.osts {
		most = max(most, e.held(f.fileSize(), slot))
	}
	clear(f.laneCost)
	best, least := s.starts[file], never
	if best != site.None {
		_, least = f.cheapestRun(s, file, int(best), 1, float64(most))
	}
	for from, looked := f.chance.below(ring), 0; looked < ring && (looked == 0 || least == never); looked += windows {
		if start, cost := f.cheapestRun(s, file, (from+looked)%ring, min(windows, ring), float64(most)); cost < least {
			best, least = start, cost
		}
	}
	s.starts[file] = best
	f.shift(s, file, 1)
	return best != site.None
}

// cheapestRun prices the runs that begin at from and at the starts after it.
func (f *filler) cheapestRun(s *stage, file, from, starts int, bytes float64) (start int32, least float64) {
	ring := len(s.walk) - s.count
	f.costs = f.costs[:0]
	for i := range starts + s.count - 1 {
		f.costs = append(f.costs, f.ostCost(s, file, s.walk[(from+i)%ring], bytes))
	}
	start, least = site.None, never
	for i := range starts {
		cost := 0.0
		for _, c := range f.costs[i : i+s.count] {
			if cost += c; cost >= least {
				break
			}
		}
		if cost < least {
			start, least = int32((from+i)%ring), cost
		}
	}
	f.work += int64(starts * s.count / 2)
	return start, least
}

func (f *filler) ostCost(s *stage, file int, ost site.OSTID, bytes float64) float64 {
	if f.fullness[ost] < 0 {
		return never
	}
	// Lustre passes over an OST that another component of the file has, which would shift the run.
	for _, other := range f.stages {
		if other != s && f.apart && slices.Contains(other.osts(file), ost) {
			return never
		}
	}
	lane := f.laneOf(ost)
	if f.laneCost[lane] == 0 {
		f.laneCost[lane] = f.sendCost(s.senders[file], lane, bytes)
	}
	cost := f.laneCost[lane] + float64(f.storeCost(ost, bytes)*(1+float64(fullnessBias*f.fullness[ost])))
	// All ranks write a component at about the same time, so even a small one must not pile up on a few OSTs.
	if s.uses != nil && s.uses[ost] >= ceilDiv(2*f.files*s.count, len(s.walk)-s.count) {
		cost += bytes / f.available(site.KindOST, int(ost))
	}
	return cost
}

// plan lists the OSTs that Lustre will take from the present starts. It returns nil if one is unfit.
func (f *filler) plan(p *planner, extents []extent) *plan {
	var osts []site.OSTID
	held := make([]int, len(p.site.OSTs)) // the last file to have each, plus 1
	for file := range p.files {
		for _, s := range f.stages {
			from, ring := len(osts), len(s.walk)-s.count
			// The first round leaves out what earlier components hold, the start excepted; the second takes those too.
			for i := 0; len(osts) < from+s.count; i++ {
				ost := s.walk[(int(s.starts[file])+i)%ring]
				if skip := i%ring > 0 && held[ost] == file+1; skip == (i >= ring) {
					osts = append(osts, ost)
				}
			}
			for _, ost := range osts[from:] {
				if held[ost] = file + 1; f.fullness[ost] < 0 {
					return nil
				}
			}
		}
	}
	stages := f.stages
	return &plan{ranks: p.ranks, writers: p.writers, progressive: true, layout: func(dst []extent, file int) []extent {
		dst = append(dst, extents...)
		rest := osts[file*(len(osts)/p.files):]
		for _, s := range stages {
			dst[len(dst)-len(extents)+s.component].osts, rest = rest[:s.count], rest[s.count:]
		}
		return dst
	}}
}
