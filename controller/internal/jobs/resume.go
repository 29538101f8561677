package jobs

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// resumedFirst is how many stored jobs are back in the ledger before a new leader answers. Each takes
// milliseconds, and launches should not wait for thousands whose traffic is in the measured loads anyway.
const resumedFirst = 32

// resumeFirst books the stored jobs that have the most promised to them, and leaves the others to resumeRest.
func (m *Manager) resumeFirst() {
	promised := func(b *booking) float64 { return b.Promise * b.plan.advice.Predicted }
	stored := slices.SortedFunc(maps.Values(m.running), func(a, b *booking) int { return cmp.Compare(promised(b), promised(a)) })
	var first []*booking
	for _, b := range stored {
		if len(first) < resumedFirst && sizeClass(b.size) < sizeClasses-1 { // the largest can take seconds each
			first = append(first, b)
		} else {
			m.unresumed = append(m.unresumed, b)
		}
	}
	m.resumeAll(context.Background(), first)
}

// resumeRest must end before any job is reviewed.
func (m *Manager) resumeRest(ctx context.Context) {
	m.resumeAll(ctx, m.unresumed)
	m.unresumed = nil
}

// resumeAll books stored jobs again. One whose advice no longer holds is left to the first review.
func (m *Manager) resumeAll(ctx context.Context, stored []*booking) {
	state := m.measured()
	clear(state.Load) // a checkpoint's loads include the jobs' own
	for _, b := range stored {
		if ctx.Err() != nil {
			return
		}
		traced, err := m.trace(state, state.Load, b.spec, b.plan.advice)
		m.mu.Lock()
		switch {
		case m.running[b.id] != b: // it has ended, or been replaced
		case err != nil:
			b.review.broken = err.Error()
		default:
			m.resumeOne(b, traced)
		}
		m.mu.Unlock()
	}
}

// resumeOne takes a plan that was traced on an idle machine, and gives it the rates that it was made with.
func (m *Manager) resumeOne(b *booking, traced *plan) {
	if b.plan = traced; len(traced.advice.Files) > 0 {
		traced.listed.rate = min(traced.listed.rate, traced.advice.Predicted)
	} else {
		b.review.stale = true
	}
	if traced.advice.Abstain && traced.advice.Default > 0 {
		traced.booked.rate = min(traced.booked.rate, traced.advice.Default)
	}
	if b.review.restart(traced); b.Accepted > 0 {
		b.review.accepted, b.review.acceptedBooked = min(b.review.accepted, b.Accepted), min(b.review.acceptedBooked, b.AcceptedBooked)
	}
	refused := b.layouts.refused
	b.layouts.refused = nil
	m.doubt(b, userOf(b.owner), refused)
	m.rebook(b)
}
