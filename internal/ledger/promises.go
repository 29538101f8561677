package ledger

import (
	"cmp"
	"math"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// Counters show only what jobs are doing now. A job that was advised a moment ago is in none of them, and the next
// would be sent to the same idle OSTs. So each job is promised the bandwidth and space that its plan needs, and a
// new plan is made against a Forecast: the measured loads, with the other jobs' promises on top.

// promise is what one job adds to the measured machine. Its footprint says on which resources.
type promise struct {
	// moving is how fast the job is seen to move data, and expected is how much more is set aside for it.
	moving, expected float64
	// bytes is what it has yet to write. That stays promised however long the job computes first.
	bytes float64
}

// promise returns the booking's, unless it has none. Advice that abstains has none, since nobody knows which
// OSTs Lustre will choose.
func (b *booking) promise() (p promise, ok bool) {
	if b.footprint == nil || b.Advice.Abstain {
		return p, false
	}
	p = promise{moving: b.traffic.rate, expected: max(0, b.Promise*b.footprint.Rate-b.traffic.rate)}
	if b.footprint.direction == site.Write {
		p.bytes = max(0, b.footprint.Total-float64(b.Written))
	}
	return p, true
}

// near reports whether two promises differ by less than the model can tell. Promises fade and rates jitter all
// the time, and following each small change would cost a pass over every footprint with each snapshot.
func (p promise) near(other promise) bool {
	near := func(a, b float64) bool { return math.Abs(a-b) <= 0.03*max(a, b) }
	return near(p.moving, other.moving) && near(p.expected, other.expected) && near(p.bytes, other.bytes)
}

// Totals returns the number of running jobs, and the bandwidth that is set aside for them and is not in the counters.
func (l *Ledger) Totals() (jobs int, promised float64) {
	for _, b := range l.running {
		p, _ := b.promise()
		promised += p.expected
	}
	return len(l.running), promised
}

// promiseSums adds up many promises. The sums are whole numbers, so taking a promise out leaves no rounding error.
type promiseSums struct {
	jobs      int
	bandwidth []promised // by resource
	space     []int64    // in bytes, by OST
}

// promised is what the promises put on one resource, in bytes per second and in parts of oneStream.
type promised struct {
	moving, movingStreams, expected, expectedStreams int64
}

const (
	// oneStream is the unit of the sums of streams. A stream that splits over routers counts on each by its share.
	oneStream = 1 << 20
	// maxSpace bounds one job's bytes on one OST, so that maxJobs of them cannot overflow a sum.
	maxSpace = 1 << 48
)

// replace changes a job's promise in the sums. The zero promise stands for none.
func (sums *promiseSums) replace(s *site.Site, f *footprint, old, next promise) {
	for _, use := range f.osts {
		share := float64(use.share)
		sums.space[ostOf(s, use.resource)] += int64(min(share*next.bytes, maxSpace)) - int64(min(share*old.bytes, maxSpace))
	}
	if old.moving+old.expected+next.moving+next.expected == 0 {
		return // The job has been computing for minutes, as most are.
	}
	oldMoving, oldExpected := old.streams(f)
	nextMoving, nextExpected := next.streams(f)
	for _, use := range f.uses {
		sum, share, streams := &sums.bandwidth[use.resource], float64(use.share), float64(use.streams)
		sum.moving += int64(share*next.moving) - int64(share*old.moving)
		sum.expected += int64(share*next.expected) - int64(share*old.expected)
		sum.movingStreams += int64(streams*nextMoving) - int64(streams*oldMoving)
		sum.expectedStreams += int64(streams*nextExpected) - int64(streams*oldExpected)
	}
}

// streams says how much each of a job's streams counts. A job that is moving data has all of them,
// and one that is only expected has them as far as its promise goes.
func (p promise) streams(f *footprint) (moving, expected float64) {
	switch {
	case p.moving > 0:
		return oneStream, 0
	case p.expected > 0:
		return 0, oneStream * p.expected / f.Rate
	}
	return 0, 0
}

// updatePromises brings the ledger's sums up to date with its jobs. Only the promises that have changed cost anything,
// which matters because 500 small jobs on a large torus have a million uses of links between them.
func (l *Ledger) updatePromises() {
	before := l.promises
	l.promises = make(map[*footprint]promise, len(before))
	enter := func(b *booking) {
		p, ok := b.promise()
		if !ok {
			return
		}
		entered := before[b.footprint]
		delete(before, b.footprint)
		if !entered.near(p) {
			l.sums.replace(l.site, b.footprint, entered, p)
			entered = p
		}
		l.promises[b.footprint] = entered
	}
	// A plan's promise counts from when it is made, and replaces the job's old one, while it is still being stored.
	for _, b := range l.running {
		if c := l.changes[b.ID]; c == nil || c.planned == nil {
			enter(b)
		}
	}
	for _, c := range l.changes {
		if c.planned != nil {
			enter(c.newBooking(c.planned.started))
		}
	}
	for f, entered := range before { // These jobs have ended, or have a new footprint.
		l.sums.replace(l.site, f, entered, promise{})
	}
	l.sums.jobs = len(l.promises)
}

// Forecast is what a job can expect to find. It shares nothing that the ledger changes, so it may go to another goroutine.
type Forecast struct {
	snapshot *telemetry.Snapshot
	sums     promiseSums
	// ostStreams holds the streams in each OST's measured load.
	ostStreams []site.Streams
	// refusing holds the OSTs that have lately refused a file.
	refusing []site.OSTID
	// state is the memory that State fills, and others is that in which a review takes out a job's own traffic.
	state, others site.State
}

// Forecast returns what a job of nobody's would be planned against.
func (l *Ledger) Forecast() *Forecast {
	f := &Forecast{snapshot: l.snapshot}
	l.addPromises(f, &Request{})
	return f
}

// borrowForecast returns a forecast of the latest snapshot, as yet without promises. Tasks pass their forecasts on,
// since the tables have 10 MB on a large machine.
func (l *Ledger) borrowForecast() *Forecast {
	f := &Forecast{}
	if last := len(l.spareForecasts) - 1; last >= 0 {
		f, l.spareForecasts = l.spareForecasts[last], l.spareForecasts[:last]
	}
	f.snapshot, f.sums.jobs, f.refusing = l.snapshot, 0, nil
	return f
}

// returnForecast takes back the forecast of a task that is done.
func (l *Ledger) returnForecast(t *Task) {
	t.forecast.snapshot = nil
	l.spareForecasts, t.forecast = append(l.spareForecasts, t.forecast), nil
}

// addPromises gives a forecast every promise but that to the job which the request would replace.
func (l *Ledger) addPromises(f *Forecast, r *Request) {
	l.updatePromises()
	f.sums = promiseSums{l.sums.jobs, append(f.sums.bandwidth[:0], l.sums.bandwidth...), append(f.sums.space[:0], l.sums.space...)}
	f.ostStreams = l.ostStreams
	if own := l.booking(r.ID); own != nil {
		if p, entered := l.promises[own.footprint]; entered {
			f.sums.replace(l.site, own.footprint, p, promise{})
			f.sums.jobs--
			f.ostStreams = l.streamsWithout(own)
		}
	}
	for refused := range l.refusals {
		if refused.user == nobody || refused.user == userOf(r.Owner) {
			f.refusing = append(f.refusing, refused.ost)
		}
	}
}

// State returns the measured loads with the promises on top of them. Call it once. The caller may change the result.
func (f *Forecast) State() *site.State { return f.onTopOf(f.snapshot.State) }

// onTopOf returns a copy of a measured state with the promises added, and with the streams that the bookings account for.
//
// A promise rests on a job's word alone, and no user's word may shut others out. So all promises together
// never take more than half of the bandwidth or the space that measurement leaves.
func (f *Forecast) onTopOf(measured *site.State) *site.State {
	state, s := &f.state, measured.Site
	state.CopyFrom(measured)
	for _, id := range f.refusing {
		if state.OSTs[id].Status == site.OSTActive {
			state.OSTs[id].Status = site.OSTClosed
		}
	}
	if f.sums.jobs == 0 {
		return state
	}
	f.useServersCounts(state)
	for r := range f.sums.bandwidth {
		if sum := &f.sums.bandwidth[r]; sum.moving|sum.movingStreams|sum.expected|sum.expectedStreams != 0 {
			f.addBandwidth(state, site.Resource(r), sum)
		}
	}
	for id := range state.OSTs {
		ost, free := &state.OSTs[id], state.OSTs[id].Free
		if free < 0 {
			free = cmp.Or(ost.Capacity, math.MaxInt64)
		}
		reserve := int64(s.Filesystems[s.OSTs[id].Filesystem].Reserve * float64(ost.Capacity))
		ost.Promised = max(0, min(f.sums.space[id], (free-reserve)/2))
	}
	return state
}

// addBandwidth puts what is promised of one resource on top of its measured load.
func (f *Forecast) addBandwidth(state *site.State, r site.Resource, sum *promised) {
	load, added, expectedStreams := state.Load[r], float64(sum.expected), sum.expectedStreams
	unexplained := load - float64(sum.moving)
	if load == 0 && !f.snapshot.Fresh(r) {
		added += float64(sum.moving) // No counter here shows the jobs that are seen moving data elsewhere.
	}
	// A small promise counts in full. Larger ones count ever less, but still tell the planner where most is promised.
	left := state.Capacity(r, site.Write) - load
	if left > 0 {
		state.Load[r] += added * left / (left + 2*added)
	}
	// On a resource that is mostly taken, bandwidth is shared by stream. Promised streams are capped at the moving ones
	// plus one, so that they can no more than halve a new job's share.
	if left < load {
		expectedStreams = min(expectedStreams, sum.movingStreams+oneStream)
	}
	if count := sum.movingStreams + expectedStreams; count > 0 {
		state.Streams[r] = site.Streams{Count: float64(count) / oneStream, AtLeast: unexplained > (1-telemetry.Explained)*state.Load[r]}
	}
}

// useServersCounts replaces what the sums say is moving on OSTs, servers and their controllers with what the
// servers have counted there, since that covers every job, booked or not.
func (f *Forecast) useServersCounts(state *site.State) {
	s, sums := state.Site, f.sums.bandwidth
	for r := s.Resource(site.KindServer, 0); int(r) < len(sums); r++ {
		if state.Load[r] > 0 {
			sums[r].moving, sums[r].movingStreams = 0, 0
		}
	}
	for id, streams := range f.ostStreams {
		load := state.Load[s.Resource(site.KindOST, id)]
		if load == 0 {
			continue
		}
		var path [3]site.Use
		for _, use := range state.StoragePath(path[:0], site.OSTID(id)) {
			sums[use.Resource].movingStreams += int64(streams.Count * oneStream)
			if streams.Count > 0 && !streams.AtLeast {
				sums[use.Resource].moving += int64(load)
			}
		}
	}
}
