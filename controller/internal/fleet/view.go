package fleet

import (
	"maps"

	"ostler.example/ostler/internal/site"
)

// Measured returns the machine as the counters show it, every job's traffic included.
// Routers are all up in it, since their health is judged elsewhere. The caller may change it.
func (f *Fleet) Measured() *site.State {
	state := site.NewState(f.site)
	f.Measure(state)
	return state
}

// Measure is Measured, into a state of the site that has been used before. It leaves the routes as they are.
func (f *Fleet) Measure(state *site.State) {
	for id := range state.Routers {
		state.Routers[id] = site.RouterUp
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fill(state, f.now())
}

func (f *Fleet) fill(state *site.State, now moment) {
	for r, load := range f.load {
		if !f.heard[r].within(remembered, now) {
			load = 0
		}
		state.Load[r] = load
	}
	clear(state.Pools)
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
	// Moved holds the bytes since the previous Observe, by the same ids.
	Moved map[string][]Moved
	// Revision changes whenever an OST's state or server does.
	Revision uint64

	osts []ostJobs
}

// ostJobs is the rates by job_stats id in an OST's last two reports.
type ostJobs struct {
	newest, earlier map[string]float64
	reports         uint64
}

// Traffic is one job's I/O.
type Traffic struct {
	// Rate is the sum of the servers' last reports.
	Rate float64
}

// Moved is the bytes of one job on one OST in one report.
type Moved struct {
	OST           site.OSTID
	Read, Written float64
}

// Observe takes an observation, reusing the memory of an earlier one that may be nil.
// It has one caller, since it hands over the bytes that jobs have moved.
func (f *Fleet) Observe(reuse *Observation) *Observation {
	seen := reuse
	if seen == nil {
		seen = &Observation{State: site.NewState(f.site), Fresh: make([]bool, f.site.Resources()), osts: make([]ostJobs, len(f.osts))}
	}
	reported := seen.Jobs == nil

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
		var jobs ostJobs
		if o.heard.within(remembered, now) {
			jobs = ostJobs{o.jobs, o.earlier, o.reports}
		}
		reported = reported || jobs.reports != seen.osts[id].reports
		seen.osts[id] = jobs
	}
	seen.Moved, f.moved, seen.Revision = f.moved, map[string][]Moved{}, f.revision
	f.mu.Unlock()

	// Servers report together, so most observations find the rates as they were.
	if reported {
		seen.sumRates()
	}
	return seen
}

func (o *Observation) sumRates() {
	o.Jobs = make(map[string]*Traffic, len(o.Jobs))
	for _, reports := range o.osts {
		for id, rate := range reports.newest {
			o.traffic(id).Rate += rate
		}
	}
}

func (o *Observation) traffic(statsID string) *Traffic {
	traffic := o.Jobs[statsID]
	if traffic == nil {
		traffic = &Traffic{}
		o.Jobs[statsID] = traffic
	}
	return traffic
}

// RecentRate is the higher of a job's rates on an OST in its server's last two reports.
// Other nodes report later in each interval than servers, so their counters may still show the earlier one.
func (o *Observation) RecentRate(statsID string, ost site.OSTID) float64 {
	return max(o.osts[ost].newest[statsID], o.osts[ost].earlier[statsID])
}

// Claimed sums the rates on an OST of the job_stats ids that pass a test.
func (o *Observation) Claimed(ost site.OSTID, counts func(statsID string) bool) (rate float64) {
	for id, r := range o.osts[ost].newest {
		if counts(id) {
			rate += r
		}
	}
	return rate
}
