package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

const (
	// TickEvery is how late the ledger may notice that a deadline has passed.
	TickEvery = 250 * time.Millisecond
	// promiseHalfLife is how fast a promise fades while the job's servers are reporting.
	promiseHalfLife = time.Minute
	// confirmShort is how long a job must look slowed, which lets the servers' job_stats of the same interval arrive.
	confirmShort = 500 * time.Millisecond
	// confirmLong stands in for it where no server reports and the load could be the job's own.
	// By then every node has reported the same interval.
	confirmLong = 6 * time.Second
	// eased is how many times its headroom a job must gain to be traced again.
	eased = 1.5
	// retryAfter is the wait after a write, a review or a renewal has failed.
	retryAfter = 2 * time.Second
	// saveEvery is how often a job's progress is stored, so that writes do not grow with reports.
	// When its I/O starts or stops, that is stored within saveSoon.
	saveEvery, saveSoon = time.Minute, 5 * time.Second
	// replanEvery is how often a job for which no plan was left is tried again.
	replanEvery = time.Minute
	// cleanupEvery is how often old lessons and samples are dropped, which takes sorting all of them.
	cleanupEvery = 10 * time.Minute
)

// Observe compares every job with the newest snapshot, and then does what Tick does.
// It must be given every snapshot, since each holds the bytes that jobs have moved since the last.
func (l *Ledger) Observe(s *telemetry.Snapshot) {
	before := cmp.Or(l.snapshot, s)
	now, elapsed := s.Time, s.Time.Sub(before.Time)
	l.snapshot = s
	l.tabulate(s)
	l.creditJobStats(now, elapsed)
	l.timeOutcomes(now, elapsed)
	improved := hasImproved(before.State, s.State)
	for _, b := range l.running {
		if b.footprint != nil && !b.light {
			l.updateTraffic(now, elapsed, b)
			l.checkForReview(now, b, improved)
		}
	}
	if s.ServersReported {
		l.ostStreams = l.countStreams()
	}
	l.updatePromises() // The next launch would do this too, but somebody is waiting for that.
	l.Tick(now)
}

// Tick does what is due by a time: it ends waits, expires jobs, stores their progress and queues their reviews.
// It costs little. Call it every TickEvery.
func (l *Ledger) Tick(now time.Time) {
	maps.DeleteFunc(l.refusals, func(_ refusal, until time.Time) bool { return now.After(until) })
	l.stopWaitingForServers(now)
	if now.After(l.nextCleanup) {
		l.nextCleanup = now.Add(cleanupEvery)
		l.lessons.Expire(now)
		l.samples.Expire(now)
	}

	l.queue.reviews = l.queue.reviews[:0]
	var expired []*booking
	for _, b := range l.running {
		b.review.slowed = !b.review.slowSince.IsZero() && now.Sub(b.review.slowSince) >= b.review.confirmAfter
		if l.changes[b.ID] != nil || now.Before(b.review.notBefore) {
			continue
		}
		if l.watchers[b.ID] == 0 && now.Sub(b.lastActive) > l.lifetime(b) {
			expired = append(expired, b)
			continue
		}
		if steers(b.Advice) {
			l.keepSteering(now, b)
		}
		if b.reviewDue(now) {
			l.queue.reviews = append(l.queue.reviews, b)
		}
	}
	for _, b := range expired {
		l.end(now, nil, b, Expired)
	}
	// A new leader traces the largest promises first. Otherwise small jobs go first, which gets most jobs their advice soonest.
	slices.SortStableFunc(l.queue.reviews, func(a, b *booking) int {
		if a.footprint == nil && b.footprint == nil {
			return cmp.Compare(b.Promise*b.Advice.Predicted, a.Promise*a.Advice.Predicted)
		}
		return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.size, b.size))
	})
	l.Flush(now)
	l.dispatch(now)
}

// Flush stores the progress that is due by a time. A leader that stops calls it with one far ahead.
func (l *Ledger) Flush(by time.Time) {
	l.learnFromEnded(by, func(*booking) bool { return false })
	for _, b := range l.running {
		if !b.saveBy.IsZero() && !by.Before(b.saveBy) && l.changes[b.ID] == nil {
			b.saveBy = time.Time{}
			l.write(&Write{ID: b.ID, Progress: new(b.Progress)}, nil)
		}
	}
}

// lifetime is how long a job lives after its last sign of life. A light one has no follower that would give any.
func (l *Ledger) lifetime(b *booking) time.Duration {
	if b.light {
		return l.options.TTL
	}
	return cmp.Or(b.TTL, l.options.TTL)
}

// unmeasured stands in Ledger.loads for a load that is not fresh.
const unmeasured = -1

// tabulate fills in the tables that every job is compared with. With 500 jobs on Blue Waters that takes
// a quarter of the time of asking the snapshot for each of their resources.
func (l *Ledger) tabulate(s *telemetry.Snapshot) {
	for r := range site.Resource(len(l.loads)) {
		l.loads[r] = unmeasured
		if s.Fresh(r) {
			l.loads[r] = float32(s.SteadyLoad(r))
		}
	}
	for r := l.site.Resource(site.KindRouter, 0); int(r) < len(l.lost); r++ {
		l.lost[r] = lost(s.State, r) != ""
	}
}

// hasImproved reports whether a router or an OST has come back, or paths have changed, between two states.
func hasImproved(before, now *site.State) bool {
	return now.Routes != before.Routes || !maps.EqualFunc(now.ServerRouters, before.ServerRouters, slices.Equal) ||
		!slices.EqualFunc(before.Routers, now.Routers, func(was, is site.RouterState) bool { return was == is || is != site.RouterUp }) ||
		!slices.EqualFunc(before.OSTs, now.OSTs, func(was, is site.OSTState) bool {
			return was.Server == is.Server && (was.Status == is.Status || is.Status != site.OSTActive) && (was.Bandwidth == 0 || is.Bandwidth > 0)
		})
}

// updateTraffic estimates a job's own traffic, and fades its promise.
func (l *Ledger) updateTraffic(now time.Time, elapsed time.Duration, b *booking) {
	b.traffic.rate, b.traffic.source = l.ownRate(b)
	// With its servers reporting, a job is either in the counters or not doing I/O. Without them nobody knows.
	if b.traffic.source == fromNetwork || b.Promise == 0 {
		return
	}
	b.Promise *= math.Exp2(-elapsed.Seconds() / promiseHalfLife.Seconds())
	if b.Promise < 0.02 { // What is left would change no plan, and would have to be stored for ever.
		b.Promise = 0
	}
	b.saveWithin(now, saveEvery)
}

// checkForReview is the quick test of whether a job needs a review. It looks only at the job's footprint, and plans nothing.
func (l *Ledger) checkForReview(now time.Time, b *booking, improved bool) {
	s, f, v := l.snapshot, b.footprint, &b.review
	for _, r := range f.needs {
		switch {
		case !l.lost[r] || v.invalid != "":
		case b.Advice.Abstain && ostOf(l.site, r) < 0:
			// The job has Lustre's default, and LNet's backups carry that. A plan may now be better, but none is urgent.
			v.stale = true
		default:
			v.invalid = fmt.Sprintf("%s is %s", l.site.Describe(r), lost(s.State, r))
		}
	}
	headroom, tightest := f.headroomLeft(s.State, l.loads, float32(b.traffic.rate))
	// A job without a plan is tried again from time to time, since no event announces freed space or a changed pool.
	retry := len(b.Advice.Files) == 0 && now.Sub(v.restUntil) > replanEvery
	v.stale = v.stale || improved || retry || f.headroom > 0 && headroom > eased*f.headroom
	if !f.slowedBy(headroom, l.options.MoveGain) {
		v.slowSince = time.Time{}
		return
	}
	if v.slowSince.IsZero() {
		v.slowSince = now
	}
	v.confirmAfter = confirmShort
	if b.traffic.source == fromNetwork && f.plausible(float64(l.loads[tightest.resource]/tightest.share)) {
		v.confirmAfter = confirmLong
	}
}
