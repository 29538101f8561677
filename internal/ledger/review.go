package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// A review traces a running job's advice through the machine as it is now, and plans the job anew if there is cause.
// It costs about as much as a launch, so observe.go first makes a quick test, and the budget below spaces reviews out.

// Cause is why a running job got new advice.
type Cause string

// The causes.
const (
	// Loss is a router, an OST or a steering rule that the advice needed and has lost.
	Loss Cause = "loss"
	// Load is other jobs' traffic, or an OST that has turned slow.
	Load Cause = "load"
	// Gain is a better plan that has become possible.
	Gain Cause = "gain"
)

// urgency says how soon a job needs a review. Lower is sooner.
type urgency int

const (
	// untraced is a stored job, whose promise counts only once it has a footprint.
	untraced urgency = iota
	// invalid advice must be replaced.
	invalid
	// slowed is a job that other traffic slows, or whose files are not where they were planned.
	slowed
	// stale is a job whose paths may have changed, or that might now do better.
	stale
	// settled is a job that needs no review.
	settled
)

// reviewState is what decides when a job is next reviewed.
type reviewState struct {
	// invalid says why the advice must be replaced.
	invalid string
	// slowSince is when the job began to look slowed, and slowed is set once that has lasted for confirmAfter.
	slowSince    time.Time
	confirmAfter time.Duration
	slowed       bool
	// stale is set if the job might now do better, and running while a review is under way.
	stale, running bool
	// No review starts before notBefore, and none that can wait before restUntil.
	notBefore, restUntil time.Time
}

// urgency says which kind of review the job needs, if any.
func (b *booking) urgency() urgency {
	switch {
	case b.light:
		return settled
	case b.footprint == nil:
		return untraced
	case b.review.invalid != "":
		return invalid
	case b.Moved > 0 && b.traffic.source == fromNetwork && len(b.footprint.osts) > 0:
		// Its servers have reported before, and routers find a new leader sooner than they do.
		// Until they are back, the job's own load would pass for another's.
		return settled
	case b.review.slowed || b.layouts.changed:
		return slowed
	case b.review.stale:
		return stale
	}
	return settled
}

// reviewDue reports whether a job should be queued for a review. One that can wait lets the job rest first.
func (b *booking) reviewDue(now time.Time) bool {
	u := b.urgency()
	return u != settled && !b.review.running && (u <= invalid || !now.Before(b.review.restUntil))
}

const (
	// restFactor is how many times as long as its last review took a job waits for another that is not urgent.
	// It bounds the time spent on a job that keeps looking slowed and never gains by moving.
	restFactor = 20
	// Reviews that can wait get one part in reviewShare of a core, after a burst that serves the jobs of one full link.
	reviewShare = 10
	reviewBurst = 1500 * time.Millisecond
)

// reviewBudget limits the CPU of the reviews that can wait. Each adds reviewShare times its length to a debt that
// the passing of time pays off.
type reviewBudget struct{ paidOff time.Time }

// allows lets slowed jobs run up a burst of debt, while jobs that might merely do better wait until there is none.
func (b *reviewBudget) allows(now time.Time, u urgency) bool {
	switch u {
	case slowed:
		return b.paidOff.Sub(now) < reviewShare*reviewBurst
	case stale:
		return !b.paidOff.After(now)
	}
	return true
}

// charge counts no more than a burst, or one huge job would stop all reviews. That job then rests by itself.
func (b *reviewBudget) charge(now time.Time, took time.Duration) {
	b.paidOff = now.Add(max(0, b.paidOff.Sub(now)) + reviewShare*min(took, reviewBurst))
}

// review is a closer look at one job, with a copy of all that it needs from the booking.
type review struct {
	Record
	// booking is only for the ledger, to tell whether the result still holds.
	booking *booking
	urgency urgency
	// was is the booking's review state when the review began.
	was        reviewState
	footprint  *footprint
	traffic    traffic
	deviations map[int]job.File
	moveGain   float64
}

// reviewTask clears the reasons that the review will look into, so that any which come up meanwhile bring another.
func (l *Ledger) reviewTask(b *booking) *Task {
	t := &Task{
		Size: b.size, spec: b.Spec, forecast: l.borrowForecast(),
		withholding: withholding{heldOut: b.Advice.HeldOut, stopped: b.Advice.Stopped, settled: true}, learned: b.Advice.Learned,
		review:  &review{b.Record, b, b.urgency(), b.review, b.footprint, b.traffic, maps.Clone(b.layouts.deviations), l.options.MoveGain},
		options: place.Options{MinGain: l.options.MinGain, LoadMayEnd: true, NoSteering: cmp.Or(b.steering.refused, l.whyNoSteering(b.Request, b.MaySteer))},
	}
	b.review.running = true
	if b.footprint != nil { // A first trace plans nothing, and so needs no promises.
		l.addPromises(t.forecast, b.Request)
		b.review.stale, b.layouts.changed = false, false
	}
	return t
}

// reviewed takes the result of a review, unless the job has changed since that began.
func (l *Ledger) reviewed(now time.Time, t *Task, err error) {
	r, b := t.review, t.review.booking
	l.queue.headStart = max(0, l.queue.headStart-1)
	if r.urgency >= slowed {
		l.queue.budget.charge(now, t.took)
	}
	v := &b.review
	v.running, v.slowed, v.slowSince, v.restUntil = false, false, time.Time{}, now.Add(restFactor*t.took)
	switch {
	case l.booking(b.ID) != b:
		// The job has ended or has other advice.
	case err != nil || l.changes[b.ID] != nil:
		v.stale, v.notBefore = v.stale || r.was.stale, now.Add(retryAfter)
		if err != nil {
			l.warnf("cannot advise job %s anew, and will try again: %v", b.ID, err)
		}
	case t.advice != nil:
		l.accept(now, l.begin(nil, b.Request, b), t)
	case r.urgency == untraced:
		b.footprint, v.invalid, v.stale = t.footprint, cmp.Or(v.invalid, r.was.invalid), v.stale || len(b.Advice.Files) == 0
	default:
		b.footprint = t.footprint
		if v.invalid == r.was.invalid {
			v.invalid = ""
		}
	}
}

// traceStored traces a stored job on an idle machine, since a checkpoint's loads include the job's own.
// One whose advice no longer holds is marked for the next review.
func (t *Task) traceStored(state *site.State) {
	clear(state.Load)
	advice := t.review.Advice
	f, err := trace(state, state, t.spec, advice, nil)
	if err != nil {
		f, t.review.was.invalid = &footprint{}, err.Error()
	}
	// The job is promised no more than it was when it was planned, under the load of that time.
	f.Rate = min(f.Rate, advice.Predicted)
	if advice.Abstain {
		f.Rate = min(f.Rate, advice.Default)
	}
	t.footprint = f
}

// runReview traces the job's advice through the machine as it is now, and plans anew if there is cause.
func (t *Task) runReview(ctx context.Context) error {
	r, s, others := t.review, t.forecast.snapshot, &t.forecast.others
	others.CopyFrom(s.State)
	if r.urgency == untraced {
		t.traceStored(others)
		return nil
	}
	// What is left once the job's own load is taken out is the traffic of others.
	made := asMade(r.Advice, r.deviations)
	own := r.ownLoad(s, append(slices.Clone(r.Earlier), cmp.Or(made, r.Advice)))
	for i, load := range others.Load {
		switch resource := site.Resource(i); {
		case load == 0:
		case r.urgency != invalid && !s.Fresh(resource):
			others.Load[i] = 0 // A load that is only remembered shapes a plan that is needed, but is no reason for one.
		default:
			others.Load[i] = max(0, s.SteadyLoad(resource)-own[resource])
		}
	}
	present, err := trace(others, others, t.spec, r.Advice, made)
	t.footprint = cmp.Or(present, r.footprint)
	var why string
	switch {
	case r.Advice.Existing: // Neither its files nor its ranks can move.
		return nil
	case r.was.invalid != "":
		why, t.cause = r.was.invalid, Loss
	case err != nil:
		why, t.cause = err.Error(), Loss
	case r.footprint.slowedBy(present.headroom, r.moveGain):
		why, t.cause = present.slowdown(others), Load
	case r.was.stale && present.Rate*(1+r.moveGain) < ceiling(others, r.Request):
		why, t.cause = "more of the machine is to be had", Gain
	default:
		return nil
	}
	return t.replan(ctx, others, made, why)
}

// replan leaves new advice in the task if the old is invalid, or the new is worth the move.
func (t *Task) replan(ctx context.Context, others *site.State, made *job.Advice, why string) error {
	r, old, present := t.review, t.review.Advice, t.footprint
	if old.Writers != "" { // The job is running on the nodes that were chosen.
		t.spec.Nodes, t.spec.Writers = old.Writers, 0
	}
	// Choosing a stripe count is most of the work, and a lost router sends many jobs here at once.
	if t.cause != Gain && len(old.Files) > 0 && old.Files[0].Components == nil {
		t.options.UsualStripes = len(old.Files[0].OSTs)
	}
	state := t.forecast.onTopOf(others)
	err := t.plan(ctx, state, others)
	_, hopeless := errors.AsType[*job.Fault](err)
	switch {
	case err != nil && !hopeless:
		return err
	case hopeless && t.cause == Loss && len(old.Files) > 0:
		// No plan is left, so launchers must stop naming OSTs.
		t.advice = &job.Advice{Filesystem: old.Filesystem, Pattern: old.Pattern, Ranks: old.Ranks, Pool: old.Pool, Abstain: true, Reason: err.Error()}
		t.advice.HeldOut, t.advice.Stopped, t.footprint = old.HeldOut, old.Stopped, &footprint{}
	case hopeless || t.cause != Loss && len(old.Files) > 0 && !r.worthMoving(t.footprint, present, state, made):
		t.advice, t.footprint = nil, present
		return nil
	}
	t.advice.Writers = old.Writers
	if t.advice.Reason != why {
		t.advice.Reason = why + "; " + t.advice.Reason
	}
	return nil
}

// worthMoving compares a new footprint with the job's present one, under the same promises.
// The move must be able to gain enough, and must not lose however other jobs' load behaves.
func (r *review) worthMoving(next, present *footprint, state *site.State, made *job.Advice) bool {
	if beside, err := trace(state, state, r.Spec, r.Advice, made); err == nil {
		present = beside
	}
	gain := next.Over(present.Score)
	return gain.High >= 1+r.moveGain && gain.Low >= 0.99 || present.Rate == 0 && next.Rate > 0
}

// ceiling is a rate that no plan for the job can pass, for want of OSTs or of ports.
func ceiling(state *site.State, r *Request) (rate float64) {
	s, port := state.Site, 0.0
	if fs := s.Filesystem(r.Spec.Filesystem); fs != nil {
		for _, id := range fs.OSTs {
			rate += state.Capacity(s.Resource(site.KindOST, int(id)), direction(r.Spec))
		}
	}
	for id := range s.Nodes {
		port = max(port, s.ClientRate(site.NodeID(id)))
	}
	return min(rate, float64(r.nodes)*port)
}

// slowdown says in words what holds a footprint back.
func (f *footprint) slowdown(state *site.State) string {
	_, worst := f.headroomLeft(state, nil, 0)
	name, ost := state.Site.Describe(worst.resource), ostOf(state.Site, worst.resource)
	switch {
	case ost >= 0 && state.OSTs[ost].Bandwidth > 0:
		return fmt.Sprintf("%s manages only %s", name, units.Rate(state.OSTs[ost].Bandwidth))
	case worst.baseline > 0:
		return fmt.Sprintf("other traffic takes %s of %s", units.Rate(float64(worst.baseline)), name)
	}
	return "the job's paths have changed"
}
