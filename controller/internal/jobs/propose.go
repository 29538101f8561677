package jobs

import (
	"context"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// lanes makes jobs of like size plan one after another, so that each sees what the last one booked,
// while a huge job holds up no small one.
type lanes [3]chan struct{}

func newLanes() (l lanes) {
	for i := range l {
		l[i] = make(chan struct{}, 1)
	}
	return l
}

func (l lanes) of(size int) chan struct{} {
	switch {
	case size <= 512:
		return l[0]
	case size <= 20_000:
		return l[1]
	}
	return l[2]
}

// planning is one call of the planner.
type planning struct {
	spec       job.Spec
	noSteering string
	lane       chan struct{} // nil to wait for nobody
	// self is the booking that the plan would replace, whose hold does not count against it.
	self *booking
	// others is the measured load by resource, less the job's own. Both must come from one observation,
	// or traffic that the job has begun since would pass for another's. Nil takes the newest measurements.
	others []float64
}

// proposal is a plan whose capacity is held until it is adopted or withdrawn.
type proposal struct {
	*plan
	hold  *hold
	state *site.State // that it was made for
}

// crowded is the share of its rate that a plan must keep under what was booked while it was being made.
const crowded = 0.9

// propose plans against the ledger and holds what the plan needs.
func (m *Manager) propose(ctx context.Context, p planning) (*proposal, error) {
	if p.lane != nil {
		select {
		case p.lane <- struct{}{}:
			defer func() { <-p.lane }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for attempt := 1; ; attempt++ {
		measured := m.measured()
		copy(measured.Load, p.others)
		state := measured.Clone()
		m.mu.Lock()
		entered := m.ledger.entered
		m.addPromises(state, p.self.holdOrNil())
		m.mu.Unlock()

		advice, err := place.Plan(ctx, state, p.spec, place.Options{MinGain: m.config.Options.MinGain, NoSteering: p.noSteering})
		if err != nil {
			return nil, err
		}
		planned, err := m.trace(state, measured.Load, p.spec, advice)
		if err != nil {
			return nil, err
		}

		m.mu.Lock()
		// A job in another lane may have taken the same resources meanwhile. One more try is enough to
		// part two such jobs, and a large job would never finish if every small one could send it back.
		if m.ledger.entered != entered && attempt == 1 {
			if m.addPromises(measured, p.self.holdOrNil()); planned.listed.rateIn(measured) < crowded*planned.listed.rate {
				m.mu.Unlock()
				continue
			}
		}
		held := planned.booked.hold(p.spec, 1, 0, 0)
		m.ledger.swap(nil, held)
		m.ledger.entered++
		m.mu.Unlock()
		return &proposal{planned, held, state}, nil
	}
}

func (b *booking) holdOrNil() *hold {
	if b == nil {
		return nil
	}
	return b.hold
}

func (m *Manager) withdraw(p *proposal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ledger.swap(p.hold, nil)
}

// adopt makes a stored proposal the job's advice, and wakes its watchers. It needs Manager.mu.
func (m *Manager) adopt(b *booking, p *proposal, earlier []*job.Advice) {
	m.ledger.swap(b.hold, nil)
	p.held, p.movedBefore = p.booked, b.Moved
	b.plan, b.hold, b.earlier = p.plan, p.hold, earlier
	b.layouts = layouts{reported: b.layouts.reported}
	b.review.restart(p.plan)
	if b.superseded != nil {
		close(b.superseded)
	}
	b.superseded = make(chan struct{})
}

// stillWritten is what a job's earlier advice becomes when its present one is superseded. It needs Manager.mu.
func (b *booking) stillWritten() []*job.Advice {
	earlier := slices.DeleteFunc(slices.Clone(b.earlier), func(a *job.Advice) bool {
		return a.Version != b.Followed && (b.Followed != 0 || a != b.earlier[0])
	})
	return append(earlier, b.plan.advice)
}
