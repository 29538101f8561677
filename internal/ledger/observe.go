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
	// confirmAfter is how long a job must look slowed, which lets the servers' job_stats of the same interval arrive.
	confirmAfter = 500 * time.Millisecond
	// confirmBlind stands in for it where no server reports and the load could be the job's own.
	// By then every node has reported the same interval.
	confirmBlind = 6 * time.Second
	// eased is how many times its room a job must gain to be traced again.
	eased = 1.5
	// retryAfter is the wait after a write, a review or a renewal has failed.
	retryAfter = 2 * time.Second
	// replanEvery is how often a job without a plan is tried again, since no event announces freed space or a changed pool.
	replanEvery = time.Minute
	// Progress is stored soon when a job's I/O starts or stops, and otherwise seldom, so that writes do not grow with reports.
	saveSoon, saveSeldom = 5 * time.Second, time.Minute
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
	slowSince              time.Time
	confirmAfter           time.Duration
	slowed, stale, running bool
	// No review starts before notBefore, and none that can wait before restUntil.
	notBefore, restUntil time.Time
}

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

// Observe compares every job with the newest snapshot, and then does what Tick does.
// It must be given every snapshot, since each holds the bytes that jobs have moved since the last.
func (l *Ledger) Observe(s *telemetry.Snapshot) {
	before := cmp.Or(l.snapshot, s)
	now, elapsed := s.Time, s.Time.Sub(before.Time)
	if l.snapshot == nil {
		l.sums = promiseSums{bandwidth: make([]promised, len(s.State.Load)), space: make([]int64, len(s.OSTs))}
	}
	l.snapshot, l.site = s, s.State.Site
	l.tabulate(s)
	l.credit(now, elapsed)
	l.meter(now, elapsed)
	improved := improved(before.State, s.State)
	for _, b := range l.running {
		if b.footprint != nil && !b.light {
			l.measure(now, elapsed, b)
			l.check(now, b, improved)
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
	l.expirePast(now)

	l.queue.reviews = l.queue.reviews[:0]
	var expired []*booking
	for _, b := range l.running {
		b.review.slowed = !b.review.slowSince.IsZero() && now.Sub(b.review.slowSince) >= b.review.confirmAfter
		if l.changes[b.ID] != nil || now.Before(b.review.notBefore) {
			continue
		}
		if l.watchers[b.ID] == 0 && now.Sub(b.touched) > l.lifetime(b) {
			expired = append(expired, b)
			continue
		}
		if steers(b.Advice) {
			l.keepSteering(now, b)
		}
		if u := b.urgency(); u != settled && !b.review.running && (u <= invalid || !now.Before(b.review.restUntil)) {
			l.queue.reviews = append(l.queue.reviews, b)
		}
	}
	for _, b := range expired {
		l.end(now, nil, b, Expired)
	}
	slices.SortStableFunc(l.queue.reviews, func(a, b *booking) int {
		if a.footprint == nil && b.footprint == nil {
			return cmp.Compare(b.Promise*b.Advice.Predicted, a.Promise*a.Advice.Predicted)
		}
		return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), cmp.Compare(a.size, b.size))
	})
	l.Flush(now)
	l.dispatch(now)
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
	l.loads, l.lost = l.loads[:0], slices.Grow(l.lost, len(s.State.Load)-len(l.lost))[:len(s.State.Load)]
	for r := range site.Resource(len(s.State.Load)) {
		load := float32(unmeasured)
		if s.Fresh(r) {
			load = float32(s.SteadyLoad(r))
		}
		l.loads = append(l.loads, load)
	}
	for r := l.site.Resource(site.KindRouter, 0); int(r) < len(l.lost); r++ {
		l.lost[r] = lost(s.State, r) != ""
	}
}

// improved reports whether a router or an OST has come back, or paths have changed, between two states.
func improved(before, now *site.State) bool {
	return now.Routes != before.Routes || !maps.EqualFunc(now.ServerRouters, before.ServerRouters, slices.Equal) ||
		!slices.EqualFunc(before.Routers, now.Routers, func(was, is site.RouterState) bool { return was == is || is != site.RouterUp }) ||
		!slices.EqualFunc(before.OSTs, now.OSTs, func(was, is site.OSTState) bool {
			return was.Server == is.Server && (was.Status == is.Status || is.Status != site.OSTActive) && (was.Bandwidth == 0 || is.Bandwidth > 0)
		})
}

// measure estimates a job's own traffic, and fades its promise.
func (l *Ledger) measure(now time.Time, elapsed time.Duration, b *booking) {
	b.traffic.rate, b.traffic.source = l.ownRate(b)
	// With its servers reporting, a job is either in the counters or not doing I/O. Without them nobody knows.
	if b.traffic.source == fromNetwork || b.Promise == 0 {
		return
	}
	b.Promise *= math.Exp2(-elapsed.Seconds() / promiseHalfLife.Seconds())
	if b.Promise < 0.02 {
		b.Promise = 0
	}
	b.saveWithin(now, saveSeldom)
}

// check is the quick test of whether a job needs a review.
func (l *Ledger) check(now time.Time, b *booking, improved bool) {
	s, f, v := l.snapshot, b.footprint, &b.review
	for _, r := range f.needs {
		if l.lost[r] && v.invalid == "" {
			v.invalid = fmt.Sprintf("%s is %s", l.site.Describe(r), lost(s.State, r))
		}
	}
	room, tightest := f.roomLeft(s.State, l.loads, float32(b.traffic.rate))
	v.stale = v.stale || improved || f.room > 0 && room > eased*f.room || len(b.Advice.Files) == 0 && now.Sub(v.restUntil) > replanEvery
	if !f.slowedBy(room, l.options.MoveGain) {
		v.slowSince = time.Time{}
		return
	}
	if v.slowSince.IsZero() {
		v.slowSince = now
	}
	v.confirmAfter = confirmAfter
	if b.traffic.source == fromNetwork && f.plausible(float64(l.loads[tightest.resource]/tightest.share)) {
		v.confirmAfter = confirmBlind
	}
}
