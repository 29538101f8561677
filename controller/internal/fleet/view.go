package fleet

import (
	"maps"

	"ostler.example/ostler/internal/site"
)

// Measured returns the machine as the counters show it, every job's traffic included.
// Routers are all up in it, since their health is judged elsewhere. The caller may change it.
func (f *Fleet) Measured() *site.State {
	state := site.NewState(f.site)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fill(state, f.now())
	return state
}

func (f *Fleet) fill(state *site.State, now moment) {
	for r, load := range f.load {
		if load != 0 && f.heard[r].within(remembered, now) {
			state.Load[r] = load
		}
	}
	for id := range f.osts {
		o := &f.osts[id]
		state.OSTs[id] = site.OSTState{Status: o.status, Server: o.server, Capacity: o.capacity, Free: o.free}
		if o.load != 0 && o.heard.within(remembered, now) {
			state.AddOSTLoad(site.OSTID(id), o.load)
		}
	}
	maps.Copy(state.Pools, f.pools)
}

// Observation is the measured machine, and who causes its load.
type Observation struct {
	// State is as from Measured, but each router has its lowest load of the last seconds. Routers report
	// ten times as often as job_stats, so their newest load may be of a job that has not shown up there yet.
	State *site.State
	// Fresh says for each resource whether its load was measured just now, and is not remembered or unknown.
	Fresh []bool
	// Jobs holds what job_stats shows, by its ids.
	Jobs map[string]*Traffic
	// Revision changes whenever an OST's state or server does.
	Revision uint64

	osts [][2]map[string]float64
}

// Traffic is one job's I/O.
type Traffic struct {
	// Rate is the sum of the servers' last reports.
	Rate float64
	// Moved counts the bytes since the previous Observe.
	Moved uint64
}

// Observe takes an observation, reusing the memory of an earlier one that may be nil.
// It has one caller, since it hands over the bytes that jobs have moved.
func (f *Fleet) Observe(reuse *Observation) *Observation {
	seen := reuse
	if seen == nil {
		seen = &Observation{State: site.NewState(f.site), Fresh: make([]bool, f.site.Resources()), osts: make([][2]map[string]float64, len(f.osts))}
	}
	clear(seen.State.Load)
	clear(seen.State.Pools)
	seen.Jobs = map[string]*Traffic{}

	f.mu.Lock()
	now := f.now()
	f.fill(seen.State, now)
	for r, heard := range f.heard {
		seen.Fresh[r] = heard.within(fresh, now)
	}
	for id := range f.routerLow {
		r := f.site.Resource(site.KindRouter, id)
		seen.State.Load[r] = min(seen.State.Load[r], f.routerLow[id].value())
	}
	for id := range f.osts {
		o := &f.osts[id]
		if o.heard.within(fresh, now) {
			var uses [3]site.Use
			for _, use := range seen.State.StoragePath(uses[:0], site.OSTID(id)) {
				seen.Fresh[use.Resource] = true
			}
		}
		if seen.osts[id] = [2]map[string]float64{}; o.heard.within(remembered, now) {
			seen.osts[id] = [2]map[string]float64{o.jobs, o.earlier}
		}
	}
	moved := f.moved
	f.moved, seen.Revision = map[string]uint64{}, f.revision
	f.mu.Unlock()

	traffic := func(id string) *Traffic {
		if seen.Jobs[id] == nil {
			seen.Jobs[id] = &Traffic{}
		}
		return seen.Jobs[id]
	}
	for id, bytes := range moved {
		traffic(id).Moved = bytes
	}
	for _, reports := range seen.osts {
		for id, rate := range reports[0] {
			traffic(id).Rate += rate
		}
	}
	return seen
}

// RecentRate is the higher of a job's rates on an OST in its server's last two reports.
// Other nodes report later in each interval than servers, so their counters may still show the earlier one.
func (o *Observation) RecentRate(statsID string, ost site.OSTID) float64 {
	return max(o.osts[ost][0][statsID], o.osts[ost][1][statsID])
}

// Claimed sums the rates on an OST of the job_stats ids that pass a test.
func (o *Observation) Claimed(ost site.OSTID, counts func(statsID string) bool) (rate float64) {
	for id, r := range o.osts[ost][0] {
		if counts(id) {
			rate += r
		}
	}
	return rate
}
