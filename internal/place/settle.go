package place

import "ostler.example/ostler/internal/site"

// schedule gives the curve of each pass of settling.
var schedule = []int{1, 2, 2, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6, 6}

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
	passes := s.planPasses(budget)
	for pass, steepness := range passes {
		before := s.work
		s.curve, s.scale, s.round = &curves()[steepness], 1/reference, uint64(pass)
		s.toll = 4 / float64(int(1)<<pass)
		if err := s.pass(pass > 0); err != nil {
			return err
		}
		var time float64
		if time, reference = s.span(); time < s.best.time*(1-tolerance) || s.best.choices == nil {
			s.keep(time)
		}
		if reference = max(reference, s.lower); s.proven() {
			return nil
		}
		if pass > 0 && 2*s.work-before-start > budget*3/2 {
			break
		}
	}
	s.boundByLoads()
	return nil
}

// planPasses returns the curves of as many passes as the budget allows. Where even a few cost too
// much, it has each choice look at only a sample of the ways.
func (s *search) planPasses(budget int64) []int {
	hops, routes := 0, 0
	for i := range 16 {
		seat, w := &s.seats[i*len(s.seats)/16], s.open[i*len(s.open)/16]
		if route := s.route(seat.source, w); len(route) > 0 {
			hops, routes = hops+len(route), routes+1
		}
		if hops > 10_000 {
			break
		}
	}
	length := int64(hops/max(routes, 1) + 5)
	tracing := int64(len(s.seats)) * 8 * length
	pricing := int64(s.stripes) * length * 2 / 3
	s.sweepWork = int64(len(s.open)) * int64(len(s.seats)) * length
	const fewest = 4
	ways := int64(len(s.open))
	affordable := int((budget - tracing*ways) / (pricing*ways + 1))
	if affordable < fewest {
		s.sample = int(min(max(budget/fewest/(pricing+tracing), 2), ways))
		affordable = fewest
	}
	if affordable >= len(schedule) {
		return schedule
	}
	passes := make([]int, affordable)
	for i := range passes {
		passes[i] = schedule[i*(len(schedule)-3)/(affordable-1)]
	}
	return passes
}

// pass gives each stripe its cheapest choice. The order of the seats differs from pass to pass.
func (s *search) pass(relocate bool) error {
	for _, at := range s.chance.shuffled(len(s.seats)) {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		seat := &s.seats[at]
		if s.pins != nil && s.choices[seat.stripes[0]] != nowhere {
			s.regroup(at, seat.stripes, seat.node)
		}
		for _, stripe := range seat.stripes {
			c := s.lift(stripe)
			if better, _ := s.cheapest(stripe, s.costOf(stripe, c)); better != nowhere {
				c = better
			}
			if c == nowhere {
				return s.stranded(seat)
			}
			s.put(stripe, c)
		}
		if relocate && s.spare != nil {
			s.relocate(at)
		}
	}
	return nil
}

// stranded explains why a seat's stripe has nowhere to go.
func (s *search) stranded(seat *seat) error {
	for _, node := range append([]site.NodeID{seat.node}, seat.nodes...) {
		if !s.reachesAny(node) {
			return s.noRoute(node, "any usable OST of "+s.fs.Name)
		}
	}
	if len(seat.nodes) > 0 {
		return cannotServe("nodes", "no usable OST of %s has a live route from all of the nodes that share a stripe with %s; "+
			"bring their routers up", s.fs.Name, s.site.Nodes[seat.node].Name)
	}
	return cannotServe("stripe_count", "%s has live routes to fewer than %d usable OSTs of %s; lower it, or bring the routers up",
		s.site.Nodes[seat.node].Name, s.count, s.fs.Name)
}

func (n *network) reachesAny(node site.NodeID) bool {
	for _, w := range n.ways[:n.tableWays] {
		if n.reaches(node, w.lane) {
			return true
		}
	}
	return false
}
