package fleet

import "ostler.example/ostler/internal/site"

// MeasuredNow is Measured, and says for each resource whether its load was measured just now.
func (f *Fleet) MeasuredNow() (*site.State, []bool) {
	state, known := site.NewState(f.site), make([]bool, f.site.Resources())
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.now()
	f.fill(state, now)
	for r, heard := range f.heard {
		known[r] = heard.within(fresh, now)
	}
	for id := range f.osts {
		known[f.site.Resource(site.KindOST, id)] = f.osts[id].heard.within(fresh, now)
	}
	return state, known
}
