package ledger

import (
	"errors"
	"slices"
	"time"
)

// keptFinished is how many ended jobs can still be listed.
const keptFinished = 1000

// change is a job on its way to new advice, or to its end. An id has one at a time, and memory
// changes only once the store has, so nobody is told what the next leader would not know.
type change struct {
	*Request
	// call is nil if the ledger itself began the change.
	call *Call
	old  *booking // or nil
	// planned is the task that made the new advice. Its capacity is promised from then on.
	planned *Task
	// noSteering says why the plan must do without steering.
	noSteering string
	// steerBy is set while the servers are awaited, and says when to stop waiting.
	steerBy time.Time
	// turn is its place in the queue.
	turn int
	// waiting holds the calls for the same id that came meanwhile.
	waiting []waitingCall
}

type waitingCall struct {
	*Call
	retry func(now time.Time)
}

// abandoned reports whether a launch's caller has given up, and no other call for the job is waiting.
// Such a job starts without its advice, and nothing may be left to release it. Its booking would keep
// space, quota and lent routers for a day, and the report would count it as advised.
func (c *change) abandoned() bool {
	stillWaits := func(w waitingCall) bool { return w.Context.Err() == nil && w.Owns(c.Owner) }
	return c.call != nil && c.call.Context.Err() != nil && !slices.ContainsFunc(c.waiting, stillWaits)
}

// Write is one atomic change to what is stored of a job.
type Write struct {
	ID string
	// Record replaces all of the running job, Progress only that part, and Delete removes it.
	Record   *Record
	Progress *Progress
	Delete   bool
	// Finished stores the id's status among the finished jobs, and Forget removes that.
	Finished *Status
	Forget   bool

	done func(now time.Time, err error)
}

func (l *Ledger) write(w *Write, done func(now time.Time, err error)) {
	w.done = done
	l.ready.Writes = append(l.ready.Writes, w)
}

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

func (l *Ledger) begin(call *Call, r *Request, old *booking) *change {
	l.changes[r.ID] = &change{call: call, Request: r, old: old}
	return l.changes[r.ID]
}

// postpone puts a call off until the change that is under way for its job is over.
func (l *Ledger) postpone(now time.Time, id string, call *Call, retry func(now time.Time)) {
	c := l.changes[id]
	c.waiting = append(c.waiting, waitingCall{call, retry})
	if c.call == nil && !c.steerBy.IsZero() { // Nobody asked for that advice, so nobody should wait for its servers.
		l.withoutSteering(now, c, errors.New("the job has changed"))
	}
}

// finish answers a change's caller, and lets the calls that waited for it go on.
func (l *Ledger) finish(now time.Time, c *change, reply Reply) {
	reply.Call = c.call
	l.reply(reply)
	delete(l.changes, c.ID)
	for _, call := range c.waiting {
		call.retry(now)
	}
}

// propose takes a finished plan to the servers if it steers, and then to the store.
func (l *Ledger) propose(now time.Time, c *change, t *Task) {
	c.planned = t
	switch {
	case c.ID == "":
		if steers(t.advice) {
			t.advice.Warnings = append(t.advice.Warnings, "no rule was applied, since the request has no job id")
		}
		l.reply(Reply{Call: c.call, Advice: t.advice})
	case steers(t.advice):
		l.steer(now, c)
	default:
		l.store(now, c)
	}
}

func (l *Ledger) store(now time.Time, c *change) {
	if c.abandoned() {
		l.dropPlan(c)
		l.finish(now, c, Reply{Err: c.call.Context.Err()})
		return
	}
	advice := c.planned.advice
	advice.JobID, advice.Version = c.ID, 1
	if c.old != nil {
		advice.Version = max(c.old.Advice.Version, c.old.versionHeld) + 1
	} else if s := l.ended(c.ID); s != nil {
		advice.Version = s.Advice.Version + 1
	}
	started := now.UTC()
	l.write(&Write{ID: c.ID, Record: &c.next(started).Record}, func(now time.Time, err error) {
		if err == nil && c.abandoned() {
			err = c.call.Context.Err()
		}
		if err != nil {
			l.undo(now, c, err)
			return
		}
		// The booking is made again, to take over what the old one has counted during the write.
		l.adopt(now, c, c.next(started))
	})
}

// next returns the booking that the change leads to.
func (c *change) next(started time.Time) *booking {
	b, old := &booking{touched: started}, c.old
	if old != nil && userOf(old.Owner) == userOf(c.Owner) {
		b.Progress, b.traffic, b.layouts.tallies, b.evidence = old.Progress, old.traffic, old.layouts.tallies, old.evidence
	} else {
		b.Started = started
	}
	if c.call == nil {
		b.Earlier, b.touched, b.saveBy = old.stillWritten(), old.touched, old.saveBy
		b.review.restUntil = started.Add(c.planned.took)
	} else { // A launch is a new phase, with files of its own.
		b.Promise, b.MaySteer, b.Followed, b.Reported, b.layouts.tallies, b.evidence = 1, c.call.Admin, 0, nil, nil, nil
	}
	b.Request, b.Advice, b.footprint, b.Written = c.Request, c.planned.advice, c.planned.footprint, 0
	b.steering.renewAt = started.Add(renewEvery)
	return b
}

func (l *Ledger) adopt(now time.Time, c *change, b *booking) {
	if at, found := l.search(b.ID); found {
		l.running[at] = b
	} else {
		l.running = slices.Insert(l.running, at, b)
	}
	if c.old != nil && steers(c.old.Advice) && !steers(b.Advice) {
		l.unsteer(b.ID)
	}
	if c.old != nil && c.old.jobName() != b.jobName() {
		l.leave(now, c.old)
	}
	if c.call != nil {
		l.enter(now, b, !b.Advice.Abstain)
	}
	l.ready.Updates = append(l.ready.Updates, Update{b.status(), c.planned.cause})
	l.finish(now, c, Reply{Advice: b.Advice})
}

// undo answers a change whose write failed, and puts back what was stored before, since the write may have been made.
func (l *Ledger) undo(now time.Time, c *change, err error) {
	l.reply(Reply{Call: c.call, Err: err})
	back := &Write{ID: c.ID, Delete: c.old == nil, Forget: c.planned == nil}
	if c.old != nil {
		back.Record = new(c.old.Record)
		c.old.review.notBefore, c.old.review.stale = now.Add(retryAfter), true
	}
	l.dropPlan(c)
	c.call = nil
	l.write(back, func(now time.Time, _ error) { l.finish(now, c, Reply{}) })
}

// end stores a job as finished, and then frees what it held.
func (l *Ledger) end(now time.Time, call *Call, b *booking, state State) {
	if b.light {
		l.endLight(now, b, state)
		l.reply(Reply{Call: call, Released: true})
		return
	}
	c, status := l.begin(call, b.Request, b), b.endedStatus(now, state)
	l.write(&Write{ID: b.ID, Delete: true, Finished: new(status)}, func(now time.Time, err error) {
		if err != nil {
			l.undo(now, c, err)
			return
		}
		l.remove(now, b, state)
		l.listFinished(&status)
		if steers(b.Advice) {
			l.unsteer(b.ID)
		}
		l.ready.Updates = append(l.ready.Updates, Update{Status: status})
		l.finish(now, c, Reply{Released: true})
	})
}

func (l *Ledger) remove(now time.Time, b *booking, state State) {
	at, _ := l.search(b.ID)
	l.running = slices.Delete(l.running, at, at+1)
	l.leave(now, b)
	l.awaitLesson(now, b, state)
}

func (l *Ledger) listFinished(status *Status) {
	l.finished = append(slices.DeleteFunc(l.finished, func(s *Status) bool { return s.ID == status.ID }), status)
	// An id that has a change under way may be about to store its status anew.
	for len(l.finished) > keptFinished && l.changes[l.finished[0].ID] == nil {
		l.write(&Write{ID: l.finished[0].ID, Forget: true}, nil)
		l.finished = slices.Delete(l.finished, 0, 1)
	}
}

// Flush stores the progress that is due by a time. A leader that stops calls it with one far ahead.
func (l *Ledger) Flush(by time.Time) {
	l.conclude(by, func(*booking) bool { return false })
	for _, b := range l.running {
		if !b.saveBy.IsZero() && !by.Before(b.saveBy) && l.changes[b.ID] == nil {
			b.saveBy = time.Time{}
			l.write(&Write{ID: b.ID, Progress: new(b.Progress)}, nil)
		}
	}
}
