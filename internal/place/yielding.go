package place

import "ostler.example/ostler/internal/site"

// losesIfLoadYields reports whether a plan owes its gain to taking other jobs' I/O as fixed. A router, server
// or OST that one job fills is in truth shared with the next, and is free again when the first has finished,
// so a plan that crowds onto the few idle ones can take twice as long as the default.
// The load of links stays fixed, since it may be MPI traffic that never ends.
func (r *request) losesIfLoadYields(plan, usual Score) bool {
	// Nobody knows how long the other I/O will last; take it to be as long as this job would need alone.
	alone := r.secondsWhenShared(usual, 0)
	return r.secondsWhenShared(plan, alone) > r.secondsWhenShared(usual, alone)*(1+tolerance)
}

// secondsWhenShared is the time of the busiest resource, if each must also carry its load for so many seconds.
func (r *request) secondsWhenShared(score Score, lasting float64) (longest float64) {
	for _, use := range score.Bytes {
		full, load := r.site.Bandwidth(use.Resource), r.state.Load[use.Resource]
		seconds := (use.Share + float64(min(load, full)*lasting)) / full
		if kind, _ := r.site.Identify(use.Resource); kind == site.KindLink && lasting > 0 {
			seconds = use.Share / r.state.Available(use.Resource)
		}
		longest = max(longest, seconds)
	}
	return longest
}
