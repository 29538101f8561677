package place

import (
	"cmp"
	"context"
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// scored is a plan with its score.
type scored struct {
	*plan
	score Score
}

// baseline is how the job fares with Lustre picking its OSTs.
type baseline struct {
	scored
	// stranded is true if Lustre would put files on OSTs that their nodes cannot reach.
	// The plan passes over those.
	stranded bool
}

// baseline is the job with no advice.
func (r *request) baseline(ctx context.Context) (baseline, error) {
	if len(r.spec.Existing) == 0 {
		return r.medianOf(ctx, r.inherited, r.draws(r.inherited, true))
	}
	p, err := r.existingPlan()
	if err != nil {
		return baseline{}, err
	}
	score, err := r.score(ctx, p)
	return baseline{scored: scored{p, score}}, err
}

// draw is what chance decides when Lustre creates a job's files.
type draw struct {
	// order is that in which the ranks come to it, and start how far round its ring the MDS stands.
	order random
	start float64
}

func drawOf(seed uint64) draw {
	chance := random(seed)
	start := chance.share()
	return draw{chance, start}
}

// leaveToLustre models a layout whose OSTs Lustre picks.
func (r *request) leaveToLustre(ctx context.Context, components []job.Component) (baseline, error) {
	return r.medianOf(ctx, components, r.draws(components, false))
}

// A thorough choice of draws has up to mostDraws, for as long as they have no more than drawnStreams in all.
const (
	mostDraws    = 31
	drawnStreams = 2048
)

// draws returns an odd number of draws whose starts are evenly spaced round the ring. The fewer streams a job has,
// the more chance matters and the less a draw costs. Every gain is over the default, so that one is drawn thoroughly.
func (r *request) draws(components []job.Component, thorough bool) []draw {
	main := components[r.mainComponent(components)]
	osts, count := len(r.ring(main.Pool).osts), max(main.StripeCount, 1)
	if main.StripeCount < 0 {
		count = osts
	}
	n, streams := 5, count*len(r.senders)
	thorough = thorough && 2*streams <= drawnStreams
	switch {
	case count >= osts && len(components) == 1 || streams > 1<<14 || !thorough && r.spec.StripeCount == 0 && r.files*count >= osts:
		n = 1
	case streams > 1<<12 || r.spec.StripeCount == 0 && !thorough:
		n = 3 // A job whose count is chosen needs these draws for several counts.
	case thorough:
		n = max(n, min(drawnStreams/streams, mostDraws)|1)
	}
	chance := random(r.seed)
	start := float64(chance.share())
	draws := make([]draw, n)
	for i := range draws {
		draws[i] = draw{random(chance.next()), math.Mod(start+float64(i)/float64(n), 1)}
	}
	return draws
}

// scoreDraws scores a layout under each of some draws.
func (r *request) scoreDraws(ctx context.Context, components []job.Component, draws []draw) ([]baseline, error) {
	scored := make([]baseline, len(draws))
	for i, d := range draws {
		// Nearly always every node reaches every OST, and checking as files are placed is slow.
		var err error
		if scored[i], err = r.roundRobin(ctx, components, d, false); err != nil && ctx.Err() == nil {
			scored[i], err = r.roundRobin(ctx, components, d, true)
		}
		if err != nil {
			return nil, err
		}
	}
	return scored, nil
}

func sortByRate(draws []baseline, reading site.Reading) {
	slices.SortStableFunc(draws, func(a, b baseline) int { return cmp.Compare(a.score.Under(reading), b.score.Under(reading)) })
}

// medianOf is the median of a layout's draws. Each reading has a median of its own, and the plan is the firm one's.
func (r *request) medianOf(ctx context.Context, components []job.Component, draws []draw) (baseline, error) {
	scored, err := r.scoreDraws(ctx, components, draws)
	if err != nil {
		return baseline{}, err
	}
	sortByRate(scored, site.Yielding)
	yielding := scored[len(scored)/2].score.Yielding
	sortByRate(scored, site.Firm)
	median := scored[len(scored)/2]
	median.score.Yielding = yielding
	median.stranded = slices.ContainsFunc(scored, func(b baseline) bool { return b.stranded })
	return median, nil
}

// roundRobin scores one draw.
func (r *request) roundRobin(ctx context.Context, components []job.Component, d draw, careful bool) (baseline, error) {
	p, err := r.allocate(new(allocators), components, d, careful)
	if err != nil {
		return baseline{}, err
	}
	score, err := r.score(ctx, p)
	return baseline{scored{p, score}, careful}, err
}

// allocate creates the job's files with allocators that other jobs may have used before.
// If careful, it passes over OSTs without a live route.
func (r *request) allocate(lustre *allocators, components []job.Component, d draw, careful bool) (*plan, error) {
	p := &plan{nodes: r.sendersOn(r.nodes)}
	if !isPlain(components) {
		p.components = components
	}
	if r.spec.Writers > 0 {
		p.writers = r.nodes[:r.spec.Writers]
	}
	shapes := componentExtents(components)
	chosen, starts := make([]site.OSTID, 0, r.files), make([][2]int32, r.files*len(components))
	var reach *reach
	var accept func(site.OSTID) bool
	if careful {
		reach = r.newReach(p.nodes)
	}
	for _, file := range d.order.shuffled(r.files) {
		if careful {
			first, end := r.fileSenders(int(file))
			accept = reach.from(p.nodes[first:end])
		}
		for i, c := range components {
			if c.OnMDT || shapes[i].start >= r.fileSize() {
				continue
			}
			a, from := lustre.of(r, c.Pool, d.start), len(chosen)
			if len(a.osts) == 0 {
				return nil, r.noOSTs(c.Pool)
			}
			if chosen = a.take(chosen, c.StripeCount, accept); len(chosen) == from {
				return nil, r.noRoute(reach.stranded, "any usable OST of "+r.fs.Name)
			}
			if len(chosen) > job.MaxJobStripes {
				return nil, job.Faultf("stripe_count", "by default the files have more than the limit of %d stripes; give a lower count", job.MaxJobStripes)
			}
			starts[int(file)*len(components)+i] = [2]int32{int32(from), int32(len(chosen))}
		}
	}
	p.layout = func(dst []extent, file int) []extent {
		for i, e := range shapes {
			span := starts[file*len(shapes)+i]
			e.osts = chosen[span[0]:span[1]]
			dst = append(dst, e)
		}
		return dst
	}
	return p, nil
}
