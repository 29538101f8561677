package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// inquiry is a closer look at one job, with what the round that started it saw.
type inquiry struct {
	*Manager
	b     *booking
	plan  *plan
	was   review
	state *site.State // measured; shared, so never changed
	fresh []bool
	own   ownTraffic
	made  *job.Advice
	// leave gives up the desk, before anything is waited for.
	leave func()
}

// start has a job reconsidered in the background. It needs Manager.mu.
func (r *reviewer) start(ctx context.Context, b *booking, d *desk) {
	if !r.ids.tryLock(b.id) {
		return // it is being replaced or ended; if not, the next round finds it again
	}
	if r.frozen == nil {
		r.frozen, r.frozenFresh = r.seen.State.Clone(), append([]bool(nil), r.seen.Fresh...)
	}
	q := &inquiry{r.Manager, b, b.plan, b.review, r.frozen, r.frozenFresh, r.noteOwn(b, r.seen), b.asMade(), nil}
	b.review.busy, b.review.broken, b.review.stale, b.layouts.changed = true, "", false, false
	d.places--
	r.workers.Go(func() {
		defer r.ids.unlock(b.id)
		started, err := q.runAt(ctx, d)
		r.mu.Lock()
		defer r.mu.Unlock()
		d.places++
		b.review.busy, b.review.slowSince = false, time.Time{}
		// A job that keeps looking slowed by its own traffic gets a bounded share of the controller's time.
		// One that did get new advice must not be deaf for long to what fills its new links.
		rest := time.Since(started)
		if b.plan == q.plan {
			rest *= 20
		}
		b.review.restUntil = time.Now().Add(min(rest, time.Minute))
		if err != nil && ctx.Err() == nil {
			r.config.Log.Warn("cannot advise a job anew; will try again", "job", b.id, "error", err)
			b.review.broken, b.review.stale = cmp.Or(b.review.broken, q.was.broken), b.review.stale || q.was.stale
			b.review.notBefore = time.Now().Add(2 * time.Second)
		}
	})
}

func (q *inquiry) runAt(ctx context.Context, d *desk) (started time.Time, err error) {
	if q.leave, err = d.take(ctx); err != nil {
		return time.Now(), err
	}
	defer q.leave()
	started = time.Now()
	return started, q.run(ctx, d)
}

func (q *inquiry) run(ctx context.Context, d *desk) (err error) {
	// The job is stored, so a panic over it would end each new leader in turn.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("panic: %v\n%s", fault, debug.Stack())
		}
	}()
	// A load that is only remembered shapes a new plan, but is no reason for one.
	others := &d.others
	if others.CopyFrom(q.state); d.assumed == nil {
		d.assumed = make([]float64, len(others.Load))
	}
	assumed := d.assumed
	q.own.load(assumed, q.state, q.b.spec)
	for r, own := range assumed {
		assumed[r] = max(0, others.Load[r]-own)
		if others.Load[r] = assumed[r]; !q.fresh[r] {
			others.Load[r] = 0
		}
	}
	why, cause := q.was.broken, causeLoss
	now, err := q.retrace(others)
	if err != nil {
		why = cmp.Or(why, err.Error())
	}
	if why == "" {
		worth := 1 + q.config.Options.MoveGain
		switch listed := now.listed.rateIn(others); {
		case listed*worth < q.was.accepted || now.booked.rateIn(others)*worth < q.was.acceptedBooked:
			why, cause = q.slowdown(others, now), causeLoad
		case q.was.stale && listed*worth < q.ceiling(others) && (q.was.hopeful || len(now.advice.Files) == 0):
			why, cause = "more of the machine is to be had", causeGain
		default:
			q.keep(now, nil)
			return nil
		}
	}
	if len(q.b.spec.Existing) > 0 { // neither its files nor its ranks can move
		q.keep(now, others)
		return nil
	}
	return q.replan(ctx, assumed, why, cause, now, others)
}

// ceiling is a rate that no plan for the job can pass: what all of its file system's OSTs have left.
func (q *inquiry) ceiling(state *site.State) (rate float64) {
	for _, id := range q.site.Filesystem(q.b.spec.Filesystem).OSTs {
		rate += state.Available(q.site.Resource(site.KindOST, int(id)))
	}
	return min(rate, float64(q.b.nodes)*q.site.Injection)
}

// retrace follows the job's present advice through the machine as it is now.
func (q *inquiry) retrace(others *site.State) (*plan, error) {
	if q.site.Filesystem(q.b.spec.Filesystem) == nil {
		return nil, fmt.Errorf("the site no longer has the file system %s", q.b.spec.Filesystem)
	}
	now, err := q.trace(others, others.Load, q.b.spec, q.plan.advice)
	if err != nil || q.made == q.plan.advice {
		return now, err
	}
	spec := q.b.spec
	spec.StripeCount, spec.Pool = 0, ""
	if score, err := place.Evaluate(others, spec, q.made); err == nil { // else the plan is the better guess
		now.booked = q.newFootprint(score, others.Load)
	}
	return now, nil
}

func (q *inquiry) slowdown(others *site.State, now *plan) string {
	worst, rate := site.Resource(0), 0.0
	for _, f := range []*footprint{now.listed, now.booked} {
		for _, use := range f.heavy {
			if left := others.Available(use.Resource) / use.Share; rate == 0 || left < rate {
				worst, rate = use.Resource, left
			}
		}
	}
	if others.Load[worst] == 0 {
		return "the job's paths have changed"
	}
	return fmt.Sprintf("other traffic takes %s of %s", units.Rate(others.Load[worst]), q.site.Describe(worst))
}

// keep leaves the job its advice, with the footprints that it has now. If others is not nil,
// the job has been weighed under that load, and is not weighed again until it gets worse.
func (q *inquiry) keep(now *plan, others *site.State) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now == nil {
		return
	}
	v := &q.b.review
	v.accepted, v.acceptedBooked = min(v.accepted, now.listed.rate), min(v.acceptedBooked, now.booked.rate)
	if others != nil {
		v.accepted, v.acceptedBooked = now.listed.rateIn(others), now.booked.rateIn(others)
		q.b.Accepted, q.b.AcceptedBooked = v.accepted, v.acceptedBooked
		q.b.saveWithin(time.Minute)
	}
	// The footprints keep the rate that the job was promised, to which it returns when others' traffic ends.
	q.carryOver(now.listed, q.plan.listed)
	q.carryOver(now.booked, q.plan.booked)
	q.b.plan.listed, q.b.plan.booked = now.listed, now.booked
	if len(q.b.spec.Existing) == 0 { // existing files stay on a lost OST, which is news only once
		v.checked = 0
	}
	q.rebook(q.b)
}

func (q *inquiry) replan(ctx context.Context, assumed []float64, why string, cause cause, now *plan, others *site.State) error {
	old, spec := q.plan.advice, q.b.spec
	if old.Writers != "" { // the job is running on the nodes that were chosen
		spec.Nodes, spec.Writers = old.Writers, 0
	}
	asked := planning{spec: spec, lane: q.reviews.of(q.b.size), owner: q.b.owner, self: q.b, others: assumed}
	if cause == causeLoss {
		asked.lane = q.repairs.of(q.b.size)
	}
	// Choosing a stripe count is most of the work, and a lost router sends many jobs here at once.
	if cause != causeGain && len(old.Files) > 0 && old.Files[0].Components == nil {
		asked.stripes = len(old.Files[0].OSTs)
	}
	var p *proposal
	var err error
	if cause != causeLoss {
		// A gain is weighed before any rule on a server is touched.
		if asked.present = now.advice; spec.Steer {
			asked.noSteering = q.whyNotSteer(q.b)
		}
		if p, err = q.propose(ctx, asked); err != nil || !q.worthMoving(p, now) {
			if err == nil {
				q.withdraw(p)
			}
			q.keep(now, others)
			return ctx.Err()
		}
		if steers(p.advice) {
			q.withdraw(p)
			p = nil
		}
	}
	if spec.Steer {
		asked.others = slices.Clone(assumed) // which is the desk's
		q.leave()
	}
	if p == nil {
		p, err = q.proposeSteered(ctx, q.b, asked)
	}
	q.leave()
	if _, hopeless := errors.AsType[*job.Fault](err); hopeless {
		if stoodDown(old) {
			return nil
		}
		p, err = q.standDown(err), nil
	}
	if err != nil {
		return err
	}
	if p.advice.Writers = old.Writers; p.advice.Reason != why {
		p.advice.Reason = why + "; " + p.advice.Reason
	}
	return q.publish(ctx, p, cause)
}

// worthMoving compares the proposal with the job's present advice, in the state that the proposal was made for.
func (q *inquiry) worthMoving(p *proposal, now *plan) bool {
	if stoodDown(now.advice) {
		return true
	}
	worth := 1 + q.config.Options.MoveGain
	if now.advice.Abstain && !p.advice.Abstain && p.advice.Predicted >= worth*p.advice.Default {
		return true
	}
	return p.advice.Predicted >= worth*p.presentRate
}

// standDown is the advice for a job that cannot be planned at all: launchers must stop naming OSTs.
func (q *inquiry) standDown(fault error) *proposal {
	old := q.plan.advice
	advice := &job.Advice{Filesystem: old.Filesystem, Pattern: old.Pattern, Ranks: old.Ranks, Pool: old.Pool, Abstain: true, Reason: fault.Error()}
	return &proposal{plan: &plan{advice: advice, listed: &footprint{}, booked: &footprint{}}}
}

func stoodDown(advice *job.Advice) bool { return len(advice.Files) == 0 }

func (q *inquiry) publish(ctx context.Context, p *proposal, cause cause) error {
	b := q.b
	q.mu.Lock()
	p.advice.JobID, p.advice.Version = b.id, q.nextVersion(b.id)
	sofar, earlier := b.progress, b.stillWritten()
	q.mu.Unlock()
	sofar.Accepted, sofar.AcceptedBooked, sofar.Written = 0, 0, 0
	if err := q.writeJob(ctx, b.request, sofar, append(earlier[:len(earlier):len(earlier)], p.advice)...); err != nil {
		q.withdraw(p)
		q.restoreSteering(b.id, p.advice)
		return err
	}
	q.mu.Lock()
	q.adopt(b, p, earlier)
	b.steered, b.review.broken = time.Now(), ""
	q.rebook(b)
	q.mu.Unlock()
	if steers(q.plan.advice) && !steers(p.advice) {
		q.config.Routing.Unsteer(b.id)
	}
	q.metrics.pushed(cause)
	q.config.Log.Info("new advice", "job", b.id, "version", p.advice.Version, "reason", p.advice.Reason)
	return nil
}
