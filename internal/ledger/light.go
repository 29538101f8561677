package ledger

import (
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/learn"
)

// A light job is one that asked for nothing and is not known to write much. Where the hooks serve every job, most are. It gets
// the library's safe layouts, and a booking in memory alone, which only gathers what the job does. So it costs no plan and
// no write, counts against no quota, and a new leader does not know of it.

// Beyond these bounds a light job gets the same answer, and no booking.
const maxLight, maxLightPerUser = 20_000, 5_000

// bookLight answers a light job at once.
func (l *Ledger) bookLight(now time.Time, call *Call, r *Request) {
	advice := &job.Advice{
		JobID: r.ID, Version: 1, Filesystem: r.Spec.Filesystem, Pattern: r.Spec.Pattern, Ranks: r.ranks, Abstain: true, Learned: r.learned,
		Reason: "the job is not known to write much, so its files get layouts that widen as they grow",
	}
	// The safe layouts change only a default of one stripe. Under any other, holding the job out would measure nothing.
	layout, who := r.Spec.Layout, userOf(r.Owner)
	matters := len(layout) == 0 || len(layout) == 1 && (layout[0].StripeCount == 0 || layout[0].StripeCount == 1)
	l.withholdingFor(r).apply(advice, matters)
	if r.ID != "" && l.lightJobs < maxLight && l.lightJobsOf[who] < maxLightPerUser {
		b := &booking{Record: Record{Request: r, Advice: advice, Progress: Progress{Started: now.UTC()}}, light: true, footprint: &footprint{}, lastActive: now}
		l.put(b)
		l.lightJobs++
		l.lightJobsOf[who]++
		l.enterComparison(now, b, matters)
	}
	l.reply(call, Reply{Advice: advice})
}

// endLight lists a job among the finished ones only if it turned out to do much I/O.
func (l *Ledger) endLight(now time.Time, b *booking, state State) {
	l.remove(now, b, state)
	l.lightJobs--
	l.lightJobsOf[userOf(b.Owner)]--
	status := b.endedStatus(now, state)
	if b.Moved >= learn.MuchIO || b.describe().WritesMuch() {
		l.write(&Write{ID: b.ID, Finished: new(status)}, nil)
		l.addFinished(&status)
	}
	if l.watchers[b.ID] > 0 {
		l.ready.Updates = append(l.ready.Updates, Update{Status: status})
	}
}
