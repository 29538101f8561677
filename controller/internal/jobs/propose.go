package jobs

import (
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// lanes makes jobs of like size plan one after another, so that each sees what the last one booked,
// while a huge job holds up no small one.
type lanes [sizeClasses]*lane

type lane struct {
	turn chan struct{}
	// users gives each user one place in the queue, so that a burst of requests delays only its sender.
	users idLocks
	// measured and promised are the memory of whoever has the turn: on a large machine each takes a megabyte.
	measured, promised *site.State
}

func newLanes() (l lanes) {
	for i := range l {
		l[i] = &lane{turn: make(chan struct{}, 1)}
	}
	return l
}

func (l lanes) of(size int) *lane { return l[sizeClass(size)] }

const sizeClasses = 3

func sizeClass(size int) int {
	switch {
	case size <= 512:
		return 0
	case size <= 20_000:
		return 1
	}
	return 2
}

// enter waits for the turn of a job of this owner, who may be nobody.
func (l *lane) enter(ctx context.Context, owner *uint32) (leave func(), err error) {
	unlock := func() {}
	if owner != nil {
		user := fmt.Sprint(*owner)
		if err := l.users.lock(ctx, user); err != nil {
			return nil, err
		}
		unlock = func() { l.users.unlock(user) }
	}
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn; unlock() }, nil
	case <-ctx.Done():
		unlock()
		return nil, ctx.Err()
	}
}

// planning is one call of the planner.
type planning struct {
	spec       job.Spec
	noSteering string
	stripes    int // that the job's files have had so far, or 0
	lane       *lane
	owner      *uint32
	// self is the booking that the plan would replace, whose hold does not count against it.
	self *booking
	// others is the measured load by resource, less the job's own. Both must come from one observation,
	// or traffic that the job has begun since would pass for another's. Nil takes the newest measurements.
	others []float64
	// present is advice to be scored in the same state as the plan, or nil.
	present *job.Advice
}

// proposal is a plan whose capacity is held until it is adopted or withdrawn.
type proposal struct {
	*plan
	hold *hold
	// presentRate is that of planning.present, or 0 if it is no longer valid.
	presentRate float64
}

// crowded is the share of its rate that a plan must keep under what was booked while it was being made.
const crowded = 0.9

// propose plans against the ledger and holds what the plan needs.
func (m *Manager) propose(ctx context.Context, p planning) (*proposal, error) {
	leave, err := p.lane.enter(ctx, p.owner)
	if err != nil {
		return nil, err
	}
	defer leave()
	if p.lane.measured == nil {
		p.lane.measured, p.lane.promised = site.NewState(m.site), &site.State{}
	}
	measured, state := p.lane.measured, p.lane.promised
	for attempt := 1; ; attempt++ {
		m.measure(measured)
		copy(measured.Load, p.others)
		state.CopyFrom(measured)
		m.mu.Lock()
		entered := m.ledger.entered
		m.addPromises(state, p.self.holdOrNil(), p.owner)
		m.mu.Unlock()

		options := place.Options{MinGain: m.config.Options.MinGain, NoSteering: p.noSteering, UsualStripes: p.stripes}
		advice, err := place.Plan(ctx, state, p.spec, options)
		if err != nil && slices.ContainsFunc(state.OSTs, func(o site.OSTState) bool { return o.Promised > 0 }) {
			// Space that is promised is still free, and no reason to refuse a job.
			for id := range state.OSTs {
				state.OSTs[id].Promised = 0
			}
			advice, err = place.Plan(ctx, state, p.spec, options)
		}
		if err != nil {
			return nil, err
		}
		planned, err := m.trace(state, measured.Load, p.spec, advice)
		if err != nil {
			return nil, err
		}

		var present place.Score
		if p.present != nil {
			present, _ = place.Evaluate(state, p.spec, p.present)
		}

		m.mu.Lock()
		// A job in another lane may have taken the same resources meanwhile. One more try is enough to
		// part two such jobs, and a large job would never finish if every small one could send it back.
		if m.ledger.entered != entered && attempt == 1 {
			if m.addPromises(measured, p.self.holdOrNil(), p.owner); planned.listed.rateIn(measured) < crowded*planned.listed.rate {
				m.mu.Unlock()
				continue
			}
		}
		held := planned.hold(p.spec, 1, 0, 0)
		m.ledger.swap(nil, held)
		m.ledger.entered++
		m.mu.Unlock()
		return &proposal{planned, held, present.Rate}, nil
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
	p.held, b.Written = p.booked, 0
	b.plan, b.hold, b.earlier = p.plan, p.hold, earlier
	b.layouts = layouts{reported: b.layouts.reported}
	b.review.restart(p.plan)
	b.Accepted, b.AcceptedBooked = 0, 0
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
