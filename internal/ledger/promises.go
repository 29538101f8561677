package ledger

import (
	"cmp"
	"math"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// promise is what one booking adds to the measured machine.
type promise struct {
	*footprint
	statsID string
	// moving is how fast the job is seen to move data, and expected how much more is set aside for it.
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
	p = promise{b.footprint, b.StatsID, b.traffic.rate, max(0, b.Promise*b.footprint.Rate-b.traffic.rate), 0}
	if p.direction == site.Write {
		p.bytes = max(0, p.Total-float64(b.Written))
	}
	return p, true
}

// Totals returns the number of running jobs, and the bandwidth that is set aside for them and is not in the counters.
func (l *Ledger) Totals() (jobs int, promised float64) {
	for _, b := range l.running {
		p, _ := b.promise()
		promised += p.expected
	}
	return len(l.running), promised
}

// Forecast is what a new job can expect to find. It never changes.
type Forecast struct {
	snapshot *telemetry.Snapshot
	promises []promise
	// refusing holds the OSTs that have lately refused a file.
	refusing []site.OSTID
}

// Forecast returns what a job of nobody's would be planned against.
func (l *Ledger) Forecast() Forecast { return l.forecastFor(&Request{}) }

// forecastFor leaves out the promise to the job that the request would replace.
func (l *Ledger) forecastFor(r *Request) Forecast {
	f := Forecast{snapshot: l.snapshot}
	add := func(b *booking) {
		if p, ok := b.promise(); ok && b.ID != r.ID {
			f.promises = append(f.promises, p)
		}
	}
	for _, b := range l.running {
		if c := l.changes[b.ID]; c == nil || c.planned == nil {
			add(b)
		}
	}
	for _, c := range l.changes {
		if c.planned != nil {
			add(c.next(c.planned.started))
		}
	}
	for refused := range l.refusals {
		if refused.user == nobody || refused.user == userOf(r.Owner) {
			f.refusing = append(f.refusing, refused.ost)
		}
	}
	return f
}

// State returns measured load with the promises on top of it. The caller may change it.
func (f Forecast) State() *site.State { return f.addTo(f.snapshot.State) }

// booked is what the promises put on one resource. There is one for each resource of the machine, so it is small.
type booked struct {
	moving, movingStreams, expected, expectedStreams float32
}

// addTo returns a copy of a measured state with the promises added, and with the streams that the bookings account for.
//
// A promise rests on a job's word alone, and no user's word may shut others out. So all promises together
// never take more than half of the bandwidth or the space that measurement leaves.
func (f Forecast) addTo(measured *site.State) *site.State {
	state, s := measured.Clone(), measured.Site
	for _, id := range f.refusing {
		if state.OSTs[id].Status == site.OSTActive {
			state.OSTs[id].Status = site.OSTClosed
		}
	}
	if len(f.promises) == 0 {
		return state
	}
	sums := f.sum()
	f.countStorageStreams(state, sums)
	for i, sum := range sums {
		if sum == (booked{}) {
			continue
		}
		r, load, added := site.Resource(i), state.Load[i], float64(sum.expected)
		unexplained := max(0, load-float64(sum.moving))
		if load == 0 && !f.snapshot.Fresh(r) { // No counter shows the jobs that are seen elsewhere.
			added += float64(sum.moving)
		}
		// A small promise counts in full. Larger ones count ever less, but still tell the planner where most is promised.
		left := state.Capacity(r, site.Write) - load
		if left > 0 {
			state.Load[r] += added * left / (left + 2*added)
		}
		if left < load { // Here a job lives on its share of the streams, which promises may no more than halve.
			sum.expectedStreams = min(sum.expectedStreams, sum.movingStreams+1)
		}
		if count := float64(sum.movingStreams + sum.expectedStreams); count > 0 {
			state.Streams[r] = site.Streams{Count: count, AtLeast: unexplained > (1-telemetry.Explained)*state.Load[r]}
		}
	}
	for _, p := range f.promises {
		for _, use := range p.osts {
			ost := &state.OSTs[ostOf(s, use.resource)]
			ost.Promised = int64(min(float64(ost.Promised)+float64(use.share)*p.bytes, math.MaxInt64/2))
		}
	}
	for id := range state.OSTs {
		ost, free := &state.OSTs[id], state.OSTs[id].Free
		if free < 0 {
			free = cmp.Or(ost.Capacity, math.MaxInt64)
		}
		reserve := int64(s.Filesystems[s.OSTs[id].Filesystem].Reserve * float64(ost.Capacity))
		ost.Promised = max(0, min(ost.Promised, (free-reserve)/2))
	}
	return state
}

// sum adds up the promises by resource. Most jobs are computing, and have nothing to add.
func (f Forecast) sum() []booked {
	sums := make([]booked, len(f.snapshot.State.Load))
	for _, p := range f.promises {
		if p.moving+p.expected == 0 {
			continue
		}
		// A job that is moving data has all of its streams, and one that is expected has them as far as its promise goes.
		moving, expected, active, waiting := float32(p.moving), float32(p.expected), float32(1), float32(0)
		if moving == 0 {
			active, waiting = 0, float32(p.expected/p.Rate)
		}
		for _, use := range p.heavy {
			sum := &sums[use.resource]
			sum.moving, sum.movingStreams = sum.moving+use.share*moving, sum.movingStreams+use.streams*active
			sum.expected, sum.expectedStreams = sum.expected+use.share*expected, sum.expectedStreams+use.streams*waiting
		}
	}
	return sums
}

// countStorageStreams replaces what the sums say is moving on OSTs, servers and their controllers with what the
// servers have counted there. That covers every job, and the bookings only tell how many nodes some of them have.
func (f Forecast) countStorageStreams(state *site.State, sums []booked) {
	type jobOnOST struct {
		statsID string
		ost     site.Resource
	}
	nodes, s := map[jobOnOST]float64{}, state.Site
	for _, p := range f.promises {
		if f.snapshot.Jobs[p.statsID] != nil {
			for _, use := range p.osts {
				nodes[jobOnOST{p.statsID, use.resource}] += float64(use.streams)
			}
		}
	}
	for r := s.Resource(site.KindServer, 0); int(r) < len(sums); r++ {
		if state.Load[r] > 0 {
			sums[r].moving, sums[r].movingStreams = 0, 0
		}
	}
	for id := range f.snapshot.OSTs {
		r := s.Resource(site.KindOST, id)
		if state.Load[r] == 0 {
			continue
		}
		streams := f.snapshot.OSTs[id].CountStreams(func(statsID string) float64 { return nodes[jobOnOST{statsID, r}] })
		var path [3]site.Use
		for _, use := range state.StoragePath(path[:0], site.OSTID(id)) {
			sums[use.Resource].movingStreams += float32(streams.Count)
			if streams.Count > 0 && !streams.AtLeast {
				sums[use.Resource].moving += float32(state.Load[r])
			}
		}
	}
}
