package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// trial is the best plan found for one shape.
type trial struct {
	scored
	// bound holds for plans of this shape, and general for those of any.
	bound, general bound
}

// try plans a problem with the given share of the budget.
func (p *planner) try(problem *problem, share float64) (trial, error) {
	if problem.storageTime == never {
		return trial{}, p.noRoom(problem)
	}
	dealt, isBest := p.tryDealing(problem)
	t, lower := trial{scored: dealt}, 0.0
	if !isBest {
		var err error
		if t.scored, lower, err = p.search(problem, int64(float64(p.budget(problem.stripes))*share)); err != nil {
			return trial{}, err
		}
		// A search that runs out of work may end behind the dealt plan. A tie goes to the better rate with loads firm.
		if ratio := p.rateOf(dealt) / p.rateOf(t.scored); ratio > 1+tolerance || ratio > 1-tolerance && dealt.score.Rate > t.score.Rate*(1+tolerance) {
			t.scored = dealt
		}
	}
	t.bound, t.general = p.bound, p.bound
	if problem.evenness > 0 && !p.shared() {
		t.bound.tighten(problem.rate(problem.storageTime*problem.evenness), p.binLimit)
		if p.spec.Writers == 0 && lower > problem.floor() {
			t.bound.tighten(problem.rate(lower*problem.evenness), boundByNetwork)
		}
	}
	return t, nil
}

// search finds the best plan that it can for so much work, and a time that no solution of the problem beats.
func (p *planner) search(problem *problem, budget int64) (best scored, lower float64, err error) {
	if problem.origins == nil {
		problem.findOrigins(p.on)
	}
	if !p.shared() {
		problem.spare = p.spare
	}
	if p.bound.why == boundByNetwork {
		// The search takes all stripes for equally large, and then the time for each byte of a mean one must hold too.
		stripe := float64(problem.unit)
		if !p.shared() && problem.evenness > 0 {
			stripe = float64(p.total()) / float64(problem.stripes)
		}
		problem.networkTime = float64(p.total()) / p.bound.rate / stripe
	}
	o, err := problem.solve(p.ctx, p.wayLists, budget)
	if err != nil {
		return scored{}, 0, err
	}
	time := max(o.time, problem.portTime) * (1 + tolerance)
	osts, ok := problem.nameOSTs(o.choices, time)
	if ok {
		best, err = p.finish(o, osts)
	}
	if problem.distinct && err == nil && (!ok || problem.namedTime(osts) > time) {
		best, err = p.untangle(o, osts, best, budget/2)
	}
	if err != nil {
		return scored{}, 0, err
	}
	if best.plan == nil {
		return scored{}, 0, cannotServe("filesystem", "the usable OSTs of %s that the nodes have live routes to cannot hold the files; "+
			"bring routers up, free some space, or lower stripe_count", p.fs.Name)
	}
	if o.relaxed > 0 && (p.spec.Writers == 0 || len(p.nodes) == p.spec.Writers) {
		p.bound.tighten(problem.rate(o.relaxed), boundByNetwork)
	}
	return best, o.lower, nil
}

// finish makes a plan of a solution whose stripes have their OSTs.
func (p *planner) finish(o outcome, osts []site.OSTID) (scored, error) {
	result := &plan{nodes: p.on, writers: p.writers, layout: plainLayout(osts, o.count, o.size)}
	if o.spare != nil {
		result = o.renumber(osts)
	}
	result.steering, result.named = o.steering(), true
	score, err := p.score(p.ctx, result)
	return scored{result, score}, err
}

// untangle is for when bins promised more than their OSTs could keep without a file having one twice.
// It goes on searching with a bin for each OST, which is exact but slow, and returns the better plan.
func (p *planner) untangle(o outcome, osts []site.OSTID, named scored, budget int64) (scored, error) {
	exact := p.newNetwork(splitBins(p.bins))
	exact.newWayLists(p.wayLists.spread != nil, p.wayLists.nodes) // for the same ways in the same order
	problem := exact.newProblem(o.shape, p.ports)
	problem.storageTime, problem.spare = o.storageTime, o.spare
	problem.findOrigins(p.on)
	open := []int32{}
	if !o.mixed || !slices.ContainsFunc(o.choices, func(c choice) bool { return p.ways[c.way].rule != 0 }) {
		open = append(open, p.wayLists.table...)
	}
	for _, c := range o.choices {
		open = append(open, c.way)
	}
	s := problem.newSearch(p.ctx, slices.Compact(slices.Sorted(slices.Values(open))), budget)
	s.lower = max(s.lower, o.lower)
	if osts != nil {
		binOf := make([]int32, len(p.site.OSTs))
		for i, b := range exact.bins {
			binOf[b.servers[0].osts[0].id] = int32(i)
		}
		start := solution{nodes: o.nodes}
		for stripe, c := range o.choices {
			start.choices = append(start.choices, choice{c.way, binOf[osts[stripe]]})
		}
		s.restore(start)
		time, _ := s.span()
		s.keep(time)
		s.improve()
	} else if err := s.run(); err != nil {
		return scored{}, err
	}
	if s.best.time == never {
		return named, nil
	}
	osts = make([]site.OSTID, problem.stripes)
	for stripe, c := range s.best.choices {
		osts[stripe] = exact.bins[c.bin].servers[0].osts[0].id
	}
	better, err := p.finish(outcome{problem: problem, solution: s.best}, osts)
	if err == nil && p.rateOf(better) <= p.rateOf(named) {
		return named, nil
	}
	return better, err
}

func (p *planner) noRoom(problem *problem) error {
	if usable := p.usableCount(); problem.count > usable && !p.fs.Overstriping {
		return cannotServe("stripe_count", "%d is more than the %d usable OSTs of %s, which allows no overstriping; lower it",
			problem.count, usable, p.where())
	}
	return cannotServe("bytes_per_rank", "%s in %d stripes of up to %s do not fit on the usable OSTs of %s above their reserve; "+
		"free some space, or move less data", units.Size(p.total()), problem.stripes, units.Size(problem.unit), p.where())
}

// where names the OSTs that the job may use.
func (r *request) where() string {
	if r.pool != "" {
		return "pool " + r.fs.Name + "." + r.pool
	}
	return r.fs.Name
}

// tryShape plans files of one shape with the given share of the budget.
func (p *planner) tryShape(s shape, share float64) (trial, error) {
	if p.shared() {
		if err := p.fixWriters(); err != nil {
			return trial{}, err
		}
	}
	return p.try(p.newProblem(s, p.ports), share)
}

// plain plans files with one list of OSTs each.
func (p *planner) plain() (trial, error) {
	if p.spec.StripeCount == 0 {
		return p.chooseShape()
	}
	t, err := p.tryShape(p.shapeOf(p.spec.StripeCount), 1)
	if err == nil && !p.shared() {
		p.bound = t.bound
	}
	if err == nil && p.shared() && p.spec.TransferSize == 0 {
		return p.widen(t)
	}
	return t, err
}
