package place

import "ostler.example/ostler/internal/site"

// schedule gives the curve of each pass of settling.
var schedule = []int{1, 2, 3, 4, 6}

const (
	// firstSample and widestSample bound the ways that one choice looks at: in the first pass, and ever.
	firstSample  = 4
	widestSample = 48
	// Within the factor nearFloor of the bound, repairs get there sooner than more passes would.
	nearFloor = 1.02
)

// run searches until the best solution is proven or the work is spent.
func (s *search) run() error {
	if err := s.settle(); err != nil {
		return err
	}
	s.improve()
	return s.ctx.Err()
}

// settle makes passes over all stripes, for up to about half of the work that is left.
func (s *search) settle() error {
	budget := (s.stop - s.work) / 2
	start, reference := s.work, s.lower
	batch := 1
	if !s.distinct {
		batch = max(s.stripes/4096, 1)
	}
	passes, sample := s.planPasses(budget, batch)
	// Where storage is the limit, a few choices for each stripe are enough, and few routes need tracing.
	passes = append([]int{3}, passes...)
	s.sample = min(sample, firstSample)
	for pass, steepness := range passes {
		before := s.work
		s.curve, s.scale, s.round = &curves()[steepness], 1/reference, uint64(pass)
		s.toll = 4 / float64(int(1)<<pass)
		s.forgetCosts()
		if err := s.pass(s.chance.shuffled(len(s.origins)), batch, pass > 0); err != nil {
			return err
		}
		reference = s.keepIfBetter()
		if err := s.relieveBottlenecks(batch); err != nil {
			return err
		}
		reference, s.sample = max(reference, s.lower), sample
		if s.proven() {
			return nil
		}
		if s.best.time < s.lower*nearFloor || pass > 0 && s.spent() || pass > 1 && 2*s.work-before-start > budget*3/2 {
			break
		}
	}
	s.sample = min(len(s.open), widestSample)
	if s.sweepWork > s.budget {
		s.sample = min(2*sample, s.sample)
	}
	return nil
}

// keepIfBetter keeps the present choices if they are the best so far, and returns the time of the busiest
// resource that can hold its stripes.
func (s *search) keepIfBetter() float64 {
	time, finite := s.span()
	if time < s.best.time*(1-tolerance) || s.best.choices == nil {
		s.keep(time)
	}
	return finite
}

// relieveBottlenecks serves the common case that the limit is a loaded link next to a few of the nodes. All of their
// routes are cheap to trace. That either proves that they cannot avoid the link, or lets them take the best way round.
func (s *search) relieveBottlenecks(batch int) error {
	const rounds = 8
	for range rounds {
		if s.best.time < s.lower*nearFloor || !s.canBound() || s.spent() {
			return nil
		}
		busiest, before := 0, 0.0
		for i := range s.resources {
			if time := s.timeOf(i); time > before {
				busiest, before = i, time
			}
		}
		prices := s.zeroPrices()
		prices[busiest] = 1
		crossing := s.boundBy(prices, max(s.budget/16, 250_000))
		if crossing == nil || s.proven() {
			return nil
		}
		s.curve, s.scale, s.sample = &curves()[3], 1/before, len(s.open)
		s.forgetCosts()
		if err := s.pass(crossing, batch, false); err != nil {
			return err
		}
		s.keepIfBetter()
		if s.timeOf(busiest) >= before {
			return nil
		}
	}
	return nil
}

// planPasses returns the curves of as many passes as the budget allows. Where even a few cost too
// much, it has each choice look at only a sample of the ways.
func (s *search) planPasses(budget int64, batch int) (passes []int, sample int) {
	hops, routes := 0, 0
	for i := range 16 {
		origin, w := &s.origins[i*len(s.origins)/16], s.open[i*len(s.open)/16]
		if route := s.route(origin.source, w); len(route) > 0 {
			hops, routes = hops+len(route), routes+1
		}
		if hops > 10_000 {
			break
		}
	}
	length := int64(hops/max(routes, 1) + 5)
	ways, sources := int64(len(s.open)), int64(min(len(s.origins), len(s.byPlace)+len(s.byPlace)/2))
	tracing := sources * (5*length + 30)
	pricing := int64(max(s.stripes/batch, len(s.origins))) * (length/2 + 5)
	s.sweepWork = ways * (tracing + sources*length)
	const fewest = 4
	sample = min(len(s.open), widestSample)
	affordable := int((budget - tracing*ways) / (pricing * int64(sample)))
	if affordable < fewest {
		affordable, sample = fewest, min(int(max(budget/fewest/(pricing+tracing), 2)), sample)
	}
	if affordable >= len(schedule) {
		return schedule, sample
	}
	for i := range affordable {
		passes = append(passes, schedule[i*(len(schedule)-1)/(affordable-1)])
	}
	return passes, sample
}

// pass gives each stripe of some origins its cheapest choice, in their order.
// Up to batch stripes of an origin that are in one place move together, but ever fewer towards the end.
func (s *search) pass(origins []int32, batch int, again bool) error {
	left := s.stripes
	for _, at := range origins {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		origin := &s.origins[at]
		if again && s.pins != nil && len(origin.stripes) > s.tableWays/2 {
			s.regroup(at, origin.stripes, origin.node)
		}
		for rest := origin.stripes; len(rest) > 0; {
			c, n := s.choices[rest[0]], 1
			for n < min(batch, len(rest), left/(8*len(s.bins))) && s.choices[rest[n]] == c {
				n++
			}
			if c != nowhere {
				s.shift(rest[0], c, -float64(n))
				s.choices[rest[0]] = nowhere
			}
			if better, _ := s.cheapest(rest[0], s.costOf(rest[0], c)); better != nowhere {
				c = better
			}
			if c == nowhere {
				return s.stranded(origin)
			}
			s.shift(rest[0], c, float64(n))
			for _, stripe := range rest[:n] {
				s.choices[stripe] = c
			}
			rest, left = rest[n:], left-n
		}
		if again && s.spare != nil {
			s.relocate(at)
		}
	}
	return nil
}

// stranded explains why an origin's stripe has nowhere to go.
func (s *search) stranded(origin *origin) error {
	for _, node := range append([]site.NodeID{origin.node}, origin.nodes...) {
		if !s.reachesAny(node) {
			return s.noRoute(node, "any usable OST of "+s.fs.Name)
		}
	}
	if len(origin.nodes) > 0 {
		return cannotServe("nodes", "no usable OST of %s has a live route from all of the nodes that share a stripe with %s; "+
			"bring their routers up", s.fs.Name, s.site.Nodes[origin.node].Name)
	}
	return cannotServe("stripe_count", "%s has live routes to fewer than %d usable OSTs of %s; lower it, or bring the routers up",
		s.site.Nodes[origin.node].Name, s.count, s.fs.Name)
}

func (n *network) reachesAny(node site.NodeID) bool {
	for _, w := range n.ways[:n.tableWays] {
		if n.reaches(node, w.dest) {
			return true
		}
	}
	return false
}
