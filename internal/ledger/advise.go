package ledger

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// This file is a launch's whole way, in order:
//
//  1. Advise checks the call, and begins a change for the job.
//  2. The change waits in the queue, until dispatch makes a Task of it.
//  3. A worker runs the task, which calls the planner.
//  4. Done takes the plan back, and store has it written.
//  5. Once it is Stored, commit books the job and the caller is answered.
//
// New advice for a running job begins in review.go, and shares the steps from the queue on.

// 1. The call.

// change is a job on its way to new advice, or to its end. An id has one at a time, and memory
// changes only once the store has, so nobody is told what the next leader would not know.
type change struct {
	*Request
	// call is nil if the ledger itself began the change.
	call *Call
	// old is the booking that the change replaces or ends, or nil.
	old *booking
	// waiting holds the calls for the same id that came meanwhile.
	waiting []waitingCall
	// turn is its place in the queue.
	turn int
	// planned is the task that made the new advice, once there is one.
	planned *Task
	// steerBy is set while the servers are awaited, and says when to stop waiting.
	steerBy time.Time
	// noSteering says why the plan must do without steering.
	noSteering string
}

type waitingCall struct {
	*Call
	retry func(now time.Time)
}

// Advise plans and books a job. Asking again for the same plan returns the job's advice, and another plan replaces it.
func (l *Ledger) Advise(now time.Time, call *Call, r *Request) {
	if l.changes[r.ID] != nil {
		l.postpone(now, r.ID, call, func(now time.Time) { l.Advise(now, call, r) })
		return
	}
	old := l.booking(r.ID)
	if err := cmp.Or(call.Context.Err(), call.mayBook(r, old)); err != nil {
		l.reply(call, Reply{Err: err})
		return
	}
	switch {
	case old == nil || r.Owner != nil && userOf(r.Owner) != userOf(old.Owner):
		// The job is new, or a scheduler takes the id back from a user who sat on it.
		r.Owner = cmp.Or(r.Owner, call.UID)
	case l.repeats(r, old):
		old.lastActive = now
		l.reply(call, Reply{Advice: old.Advice, Repeated: true})
		return
	default: // It is the same job, in a new phase.
		r.Owner = old.Owner
		if len(r.Notes) == 0 {
			r.Notes = old.Notes
		}
	}
	if old != nil && old.light {
		l.endLight(now, old, Expired)
		old = nil
	}

	// The hooks ask for every job, and most of those write little. Such a job is planned only if its earlier runs
	// show that it writes much, and it is never refused, since it can always have the safe layouts of a light job.
	asked, optional := *r, r.OnlyIfLearned && old == nil
	writesMuch := l.applyLesson(now, r)
	if optional && !writesMuch {
		l.bookLight(now, call, r)
		return
	}
	err := l.checkQuota(r, call.Caller)
	if err == nil && call.Admit != nil {
		err = call.Admit()
	}
	switch {
	case err == nil:
		l.enqueue(now, l.begin(call, r, old))
	case optional:
		l.bookLight(now, call, &asked)
	default:
		l.reply(call, Reply{Err: err})
	}
}

// repeats reports whether a request asks for what a booking has already, as each node of a job may. The parts of a
// heterogeneous job may each name another program, and the first name holds.
func (l *Ledger) repeats(r *Request, b *booking) bool {
	if r.Program != "" && b.Program == "" || b.light && !r.OnlyIfLearned {
		return false
	}
	if reflect.DeepEqual(r.Spec, b.Spec) || b.asked != nil && reflect.DeepEqual(r.Spec, *b.asked) {
		return true
	}
	// Only the spec as a lesson completed it is stored, so a new leader has to complete this one too.
	lesson, known := l.lessons.Recall(b.program())
	completed := r.Spec
	return known && lesson.Apply(&completed, r.ranks, r.PatternUnknown) && reflect.DeepEqual(completed, b.Spec)
}

// begin starts a change. A request with no id books nothing, so any number of those may be under way.
func (l *Ledger) begin(call *Call, r *Request, old *booking) *change {
	c := &change{Request: r, call: call, old: old}
	if r.ID != "" {
		l.changes[r.ID] = c
	}
	return c
}

// postpone puts a call off until the change that is under way for its job is over.
func (l *Ledger) postpone(now time.Time, id string, call *Call, retry func(now time.Time)) {
	c := l.changes[id]
	c.waiting = append(c.waiting, waitingCall{call, retry})
	if c.call == nil && !c.steerBy.IsZero() { // Nobody asked for that advice, so nobody should wait for its servers.
		l.withoutSteering(now, c, errors.New("the job has changed"))
	}
}

// 2. The queue.

const (
	// likeSize is the factor within which two plans are of like size. Those are made one after the other,
	// so that each sees what the last was promised and two jobs are not sent to the same idle OSTs.
	// Any others are made side by side, so that a large plan delays no small one.
	likeSize = 8
	// headStart is how many stored jobs a new leader traces before launches of their size. Those with the most
	// promised come first, and the traffic of the others is in the measured loads anyway.
	headStart = 32
)

// queue decides what is planned next. Launches and reviews take turns, and so do the users who launch.
type queue struct {
	launches []*change  // in the order of their turns
	reviews  []*booking // most urgent first, as of the last Tick
	running  []*Task
	// turn is that of the last launch that was started.
	turn int
	// reviewsFirst is set if the last task was a launch, and headStart counts down a new leader's first reviews.
	reviewsFirst bool
	headStart    int
	budget       reviewBudget
}

// enqueue puts a launch behind its user's others, but ahead of the rest of another user's burst.
func (l *Ledger) enqueue(now time.Time, c *change) {
	q := &l.queue
	c.turn = q.turn
	stayBehind := func(other *change) {
		if other != nil && userOf(other.Owner) == userOf(c.Owner) {
			c.turn = max(c.turn, other.turn+1)
		}
	}
	for _, other := range q.launches {
		stayBehind(other)
	}
	for _, t := range q.running {
		stayBehind(t.launch)
	}
	at, _ := slices.BinarySearchFunc(q.launches, c.turn+1, func(c *change, turn int) int { return c.turn - turn })
	q.launches = slices.Insert(q.launches, at, c)
	l.dispatch(now)
}

// dispatch starts every task that need not wait for one of like size.
func (l *Ledger) dispatch(now time.Time) {
	q := &l.queue
	// The first task that waits holds back larger ones of like size, or a stream of those could keep it waiting for ever.
	firstWaiting := 0
	mayStart := func(size int) bool {
		busy := slices.ContainsFunc(q.running, func(t *Task) bool { return t.Size < likeSize*size && size < likeSize*t.Size })
		if busy && firstWaiting == 0 {
			firstWaiting = size
		}
		return !busy && (size <= firstWaiting || size >= likeSize*firstWaiting)
	}
	start := func(t *Task) {
		t.started = now
		q.running, l.ready.Tasks = append(q.running, t), append(l.ready.Tasks, t)
	}
	startLaunches := func() {
		q.launches = slices.DeleteFunc(q.launches, func(c *change) bool {
			starts := mayStart(c.size)
			if starts {
				q.turn = max(q.turn, c.turn)
				start(l.launchTask(c))
			}
			return starts
		})
	}
	if !q.reviewsFirst && q.headStart == 0 {
		startLaunches()
	}
	q.reviews = slices.DeleteFunc(q.reviews, func(b *booking) bool {
		starts := q.budget.allows(now, b.urgency()) && mayStart(b.size)
		if starts && l.booking(b.ID) == b && l.changes[b.ID] == nil { // Otherwise the job has changed since it was queued.
			start(l.reviewTask(b))
		}
		return starts
	})
	startLaunches()
}

// 3. The plan.

// Task is a computation for one job. It shares nothing that the ledger changes, so it may run on any goroutine.
type Task struct {
	// Call is the call that waits for it, if any does.
	Call *Call
	// Size is roughly how much work it is, in ranks.
	Size int

	forecast    *Forecast
	spec        job.Spec
	options     place.Options
	withholding withholding
	learned     string
	// One of launch and review is set.
	launch  *change
	review  *review
	started time.Time
	took    time.Duration

	// These are the results. A review that leaves the job its advice gives only a footprint.
	advice    *job.Advice
	footprint *footprint
	cause     Cause
}

func (l *Ledger) launchTask(c *change) *Task {
	t := &Task{
		Call: c.call, Size: c.size, launch: c, forecast: l.borrowForecast(), spec: c.Spec, withholding: l.withholdingFor(c.Request), learned: c.learned,
		options: place.Options{MinGain: l.options.MinGain, LoadMayEnd: true, NoSteering: cmp.Or(c.noSteering, l.whyNoSteering(c.Request, c.call.Admin))},
	}
	l.addPromises(t.forecast, c.Request)
	return t
}

// Run computes the task.
func (t *Task) Run(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case t.review != nil:
		return t.runReview(ctx)
	}
	return t.plan(ctx, t.forecast.State(), t.forecast.snapshot.State)
}

// plan makes advice and its footprint. State holds other jobs' traffic and their promises, and others the traffic alone.
func (t *Task) plan(ctx context.Context, state, others *site.State) (err error) {
	t.advice, err = place.Plan(ctx, state, t.spec, t.options)
	if err != nil && slices.ContainsFunc(state.OSTs, func(o site.OSTState) bool { return o.Promised > 0 }) {
		// Space that is promised is still free, and no reason to refuse a job.
		for id := range state.OSTs {
			state.OSTs[id].Promised = 0
		}
		t.advice, err = place.Plan(ctx, state, t.spec, t.options)
	}
	if err != nil {
		return err
	}
	t.advice.Learned = t.learned
	t.withholding.apply(t.advice, !t.advice.Abstain)
	t.footprint, err = trace(state, others, t.spec, t.advice, nil)
	return err
}

// 4. The write.

// Done takes back a task, with the error of its Run.
func (l *Ledger) Done(now time.Time, t *Task, err error) {
	q := &l.queue
	q.running = slices.DeleteFunc(q.running, func(other *Task) bool { return other == t })
	t.took, q.reviewsFirst = now.Sub(t.started), t.review == nil
	l.returnForecast(t)
	switch {
	case t.review != nil:
		l.reviewed(now, t, err)
	case err != nil:
		l.finish(now, t.launch, Reply{Err: err})
	default:
		l.accept(now, t.launch, t)
	}
	l.dispatch(now)
}

// accept takes a finished plan to the store, by way of the servers if it steers. Its promise counts from now on.
func (l *Ledger) accept(now time.Time, c *change, t *Task) {
	c.planned = t
	switch {
	case c.ID == "":
		if steers(t.advice) {
			t.advice.Warnings = append(t.advice.Warnings, "no rule was applied, since the request has no job id")
		}
		l.finish(now, c, Reply{Advice: t.advice})
	case steers(t.advice):
		l.steer(now, c)
	default:
		l.store(now, c)
	}
}

// store gives the advice its version, and has the booking written.
func (l *Ledger) store(now time.Time, c *change) {
	if c.abandoned() {
		l.dropPlan(c)
		l.finish(now, c, Reply{Err: c.call.Context.Err()})
		return
	}
	// Watchers take only advice that is newer than what they hold, so an id's versions never start again.
	advice, ended := c.planned.advice, l.ended(c.ID)
	advice.JobID, advice.Version = c.ID, 1
	if c.old != nil {
		advice.Version = max(c.old.Advice.Version, c.old.versionHeld) + 1
	} else if ended != nil {
		advice.Version = ended.Advice.Version + 1
	}
	started := now.UTC()
	l.write(&Write{ID: c.ID, Record: &c.newBooking(started).Record}, func(now time.Time, err error) {
		switch {
		case err != nil:
			l.rollBack(now, c, err)
		case c.abandoned():
			l.rollBack(now, c, c.call.Context.Err())
		default: // The booking is made again, to take over what the old one has counted during the write.
			l.commit(now, c, c.newBooking(started))
		}
	})
}

// abandoned reports whether a launch's caller has given up, and no other call for the job is waiting.
// Such a job starts without its advice, and nothing may be left to release it. Its booking would keep
// space, quota and lent routers for a day, and the report would count it as advised.
func (c *change) abandoned() bool {
	stillWaits := func(w waitingCall) bool { return w.Context.Err() == nil && w.Owns(c.Owner) }
	return c.call != nil && c.call.Context.Err() != nil && !slices.ContainsFunc(c.waiting, stillWaits)
}

// newBooking returns the booking that the change leads to.
func (c *change) newBooking(started time.Time) *booking {
	b, old := &booking{lastActive: started}, c.old
	if old != nil && userOf(old.Owner) == userOf(c.Owner) {
		b.Progress, b.traffic, b.layouts.tallies, b.evidence = old.Progress, old.traffic, old.layouts.tallies, old.evidence
	} else {
		b.Started = started
	}
	if c.call == nil { // New advice that nobody asked for is no sign that the job is alive.
		b.Earlier, b.lastActive, b.saveBy = old.stillWritten(), old.lastActive, old.saveBy
		b.review.restUntil = started.Add(c.planned.took)
	} else { // A launch is a new phase, with files of its own.
		b.Promise, b.MaySteer, b.Followed, b.Reported, b.layouts.tallies, b.evidence = 1, c.call.Admin, 0, nil, nil, nil
	}
	b.Request, b.Advice, b.footprint, b.Written = c.Request, c.planned.advice, c.planned.footprint, 0
	b.steering.renewAt = started.Add(renewEvery)
	return b
}

// write hands a write to the ledger's owner. Unless it is nil, done is called with the outcome.
func (l *Ledger) write(w *Write, done func(now time.Time, err error)) {
	w.done = done
	l.ready.Writes = append(l.ready.Writes, w)
}

// 5. The answer.

// Stored gives the outcome of a write. After an error the write may have been made, or may yet be.
func (l *Ledger) Stored(now time.Time, w *Write, err error) {
	if w.done == nil {
		return
	}
	delete(l.unsure, w.ID)
	if err != nil {
		l.unsure[w.ID], err = true, refuse(NotStored, "the controller cannot store the change: %v", err)
	}
	w.done(now, err)
}

// commit puts a booking that has been stored in the place of the job's old one, and tells the caller and the watchers.
func (l *Ledger) commit(now time.Time, c *change, b *booking) {
	l.put(b)
	if c.old != nil && steers(c.old.Advice) && !steers(b.Advice) {
		l.unsteer(b.ID)
	}
	if c.old != nil && c.old.jobName() != b.jobName() {
		l.leaveComparison(now, c.old)
	}
	if c.call != nil {
		l.enterComparison(now, b, !b.Advice.Abstain)
	}
	l.ready.Updates = append(l.ready.Updates, Update{b.status(), c.planned.cause})
	l.finish(now, c, Reply{Advice: b.Advice})
}

// rollBack answers a change with an error, and stores again what was there before, since even a write that
// failed may have been made. Other calls for the job wait for that, but the caller does not.
func (l *Ledger) rollBack(now time.Time, c *change, err error) {
	l.reply(c.call, Reply{Err: err})
	wasEnding := c.planned == nil
	back := &Write{ID: c.ID, Delete: c.old == nil, Forget: wasEnding}
	if c.old != nil {
		back.Record = new(c.old.Record)
		c.old.review.notBefore, c.old.review.stale = now.Add(retryAfter), true
	}
	l.dropPlan(c)
	c.call = nil
	l.write(back, func(now time.Time, _ error) { l.finish(now, c, Reply{}) })
}

// finish answers a change's caller, and lets the calls that waited for it go on.
func (l *Ledger) finish(now time.Time, c *change, reply Reply) {
	l.reply(c.call, reply)
	delete(l.changes, c.ID)
	for _, call := range c.waiting {
		call.retry(now)
	}
}
