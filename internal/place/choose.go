package place

import (
	"context"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// planNew plans files that do not exist yet.
func (r *request) planNew(ctx context.Context, steer bool) (result, error) {
	osts := r.usable(r.pool)
	if len(osts) == 0 {
		return result{}, r.noOSTs(r.pool)
	}
	p, err := r.newPlanner(ctx, osts, steer)
	if err != nil {
		return result{}, err
	}
	var found result
	if found.baseline, err = r.baseline(ctx); err != nil {
		// With a choice of writers, the first nodes' lack of a route is a reason to advise.
		if r.spec.Writers == 0 || ctx.Err() != nil || r.spec.Strategy == job.RoundRobin || r.keepsComponents() {
			return result{}, err
		}
		found.baseline = baseline{stranded: true}
	}
	if r.assumesWide() {
		one, _ := r.leaveToLustre(ctx, []job.Component{{End: -1, StripeCount: 1, StripeSize: r.evenStripeSize(1), Pool: r.spec.Pool}})
		found.oneStripe = one.score.Rate
	}
	found.scored = found.baseline.scored
	switch {
	case found.plan != nil && found.score.Total == 0:
		found.withheld = "the files fit on the MDT, and use no OST"
	case r.spec.Strategy == job.RoundRobin:
		if found.score.overflows {
			found.withheld = "Lustre's default would use space that advice keeps in reserve"
		}
	case r.spec.Strategy != job.Best:
		found.scored, err = p.followRule()
	default:
		err = p.chooseLayout(&found)
		if err != nil && (r.overfull(osts) != nil || r.weighsSpace(r.pool)) {
			r.unbalanced = true
			err = p.chooseLayout(&found)
		}
	}
	if err != nil {
		return result{}, err
	}
	if r.spec.Strategy != job.Best || r.shared() {
		p.boundNetwork(found.score.Rate)
	}
	found.bound = p.bound
	return found, ctx.Err()
}

// chooseLayout finds the best plan that the job's directory and the site allow, and the best plain count.
func (p *planner) chooseLayout(found *result) error {
	usual := found.baseline
	if p.keepsComponents() {
		found.striped = p.bestCount(p.striping, usual)
		found.keepIfFaster(p.bestCount(p.recounted, usual))
		return nil
	}
	if p.spec.SizeUnknown && p.spec.StripeCount == 0 {
		return p.chooseForAnySize(found)
	}
	best, err := p.plain()
	if err != nil {
		return err
	}
	found.scored = best.scored
	// The default neither keeps several shared files apart nor keeps a rank on one OST.
	if usual.score.Rate > best.score.Rate*(1+tolerance) && (!p.shared() || p.files == 1 && p.spec.TransferSize == 0) {
		if named, ok := p.name(usual); ok {
			found.scored = named
		}
	}
	if !p.stripesItself() {
		found.striped = p.bestCount(p.striping, usual)
	}
	p.hedge(found)
	found.scored = p.dress(found.scored, 0)
	return nil
}

// chooseForAnySize keeps a file that turns out small on one stripe. Either that stripe is named and holds all of
// the size assumed, or the file widens early, on OSTs that Lustre picks.
func (p *planner) chooseForAnySize(found *result) error {
	count := 1
	if found.striped = p.bestCount(p.striping, found.baseline); found.striped.plan != nil {
		count = p.mainShape(found.striped.plan).count
	}
	one, err := p.tryShape(p.shapeOf(1), 1)
	if err == nil {
		found.scored = p.dress(one.scored, count)
	}
	if count > 1 && p.inherited[0].ExtensionSize == 0 {
		found.keepIfFaster(p.bestCount(p.ladder, baseline{}))
	}
	if found.plan == found.baseline.plan {
		return err
	}
	return nil
}

// keepIfFaster takes a progressive layout whose OSTs Lustre picks, if that gains more than the plan so far.
func (found *result) keepIfFaster(other baseline) {
	if other.plan == nil || other.components == nil || other.stranded && found.named {
		return
	}
	if theirs, ours := other.score.Over(found.baseline.score), found.score.Over(found.baseline.score); better(theirs, ours) {
		found.scored = other.scored
	}
}

// better compares two gains over one default: by the low end, and where that is within 1% by the high end.
func better(a, b job.Gain) bool {
	return a.Low*nearlyAll > b.Low || a.Low >= b.Low*nearlyAll && a.High*nearlyAll > b.High
}

// keepsUp is the share of a plain count's bandwidth, if other jobs give way, that a plan must reach.
// Closer than that, it is better to keep what the plan gains if they do not.
const keepsUp = 0.98

// hedge looks for another plan where the best one for firm loads will not do. That plan crowds onto whatever is
// idle with few streams, so if other jobs give way it may lose to a plain count, or to a default that must be left.
func (p *planner) hedge(found *result) {
	usual, rival := found.baseline, found.striped
	if usual.plan == nil {
		return
	}
	loses := func(s scored) bool { return s.score.Over(usual.score).Low < noLoss }
	behind := func(s scored) bool { return s.score.Yielding < rival.score.Yielding*keepsUp }
	switch {
	case behind(found.scored) && behind(usual.scored):
	case loses(found.scored) && len(p.slowOSTs(p.mainPool())) > 0:
		rival = usual
	default:
		return
	}
	s := p.mainShape(rival.plan)
	if p.spec.StripeCount > 0 || rival.components != nil {
		s = p.mainShape(found.plan)
	} else if half := p.usableCount() / 2; loses(rival.scored) && !p.shared() && 0 < half && half < s.count {
		s = p.shapeOf(half) // Files that are on nearly every OST cannot give the busiest any less.
	}
	// The search's own plan goes first, so that it wins a tie: it spares OSTs that are short of space.
	var plans []scored
	if own, ok := p.keepUp(s, rival.score.Yielding*keepsUp, usual.score.Rate); ok {
		plans = append(plans, own)
	}
	if named, ok := p.name(rival); ok {
		plans = append(plans, named)
	}
	for _, other := range plans {
		switch {
		case loses(other):
		case loses(found.scored), behind(found.scored) && other.score.Yielding > found.score.Yielding,
			!behind(other) && better(other.score.Over(usual.score), found.score.Over(usual.score)):
			found.scored = other
		}
	}
}

// keepUp plans a shape that aims at a bandwidth with loads yielding.
func (p *planner) keepUp(s shape, aim, usual float64) (scored, bool) {
	// Where links limit the plan for firm loads, storage has room to spare, and the search for firm loads often
	// keeps up once it has the wider shape. Only that search steers clear of loaded links, and it has its routes traced.
	if p.bound.why == boundByNetwork && !p.shared() && p.files*s.count <= p.usableCount() {
		if t, err := p.tryShape(s, 0.1); err == nil && t.score.Yielding >= aim {
			return t.scored, true
		}
	}
	return p.planForYielding(s, aim, usual)
}

// planForYielding plans a shape for loads that give way, and aims at a bandwidth under that reading. It gives no
// OST or server so much that the plan would fall below the default's bandwidth if the loads held firm instead.
func (p *planner) planForYielding(s shape, aim, usual float64) (scored, bool) {
	yielding := *p.request
	yielding.reading, yielding.firmPart = site.Yielding, usual/aim
	second, err := yielding.newPlanner(p.ctx, p.usable(p.pool), p.wayLists.spread != nil)
	if err != nil {
		return scored{}, false
	}
	second.enough = aim / keepsUp * nearlyAll
	t, err := second.tryShape(s, 0.1)
	return t.scored, err == nil
}

// mainPool is the pool in which the default puts the most data.
func (r *request) mainPool() string { return r.inherited[r.mainComponent(r.inherited)].Pool }

// name turns the OSTs that Lustre would pick for a plain layout into a plan, if advice may name them.
func (p *planner) name(b baseline) (scored, bool) {
	if b.components != nil || b.score.overflows {
		return scored{}, false
	}
	allowed := make([]bool, len(p.site.OSTs))
	for _, ost := range p.usable(p.pool) {
		allowed[ost] = true
	}
	widest := job.MaxStripes
	if p.weighsSpace(p.pool) {
		widest = slices.Max(p.plainCounts())
	}
	var extents []extent
	for file := range p.files {
		extents = b.layout(extents[:0], file)
		e := extents[0]
		wrongShape := p.spec.StripeCount > 0 && len(e.osts) != p.spec.StripeCount || e.size < p.spec.TransferSize
		if wrongShape || len(e.osts) > widest || slices.ContainsFunc(e.osts, func(ost site.OSTID) bool { return !allowed[ost] }) {
			return scored{}, false
		}
	}
	named := *b.plan
	named.named = true
	// The baseline's two rates may be those of different draws.
	score, err := p.score(p.ctx, &named)
	return scored{&named, score}, err == nil
}
