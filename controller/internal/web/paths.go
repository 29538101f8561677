package web

import (
	"maps"
	"slices"
	"sync"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// paths is where a job's bytes go under its advice, and where they would under Lustre's default.
type paths struct{ advised, usual footprint }

// footprint holds how long each resource is busy with one plan, as a share of the slower plan's whole time.
// What the plan does not cross is at 0.
type footprint struct {
	feasible              bool
	places, routers, osts levels
}

// maxTraced bounds the jobs whose paths are remembered.
const maxTraced = 100

// tracer remembers jobs' paths for as long as the routes, routers and OSTs stay as they are. Tracing a job of
// millions of ranks takes seconds, so it traces one at a time, and no reader waits for it.
type tracer struct {
	mu    sync.Mutex
	busy  bool
	state *site.State
	paths map[*job.Advice]*paths
}

// of returns a running job's paths, or nil until they are traced.
func (t *tracer) of(state *site.State, j *ledger.Status) *paths {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state == nil || !samePaths(t.state, state) || len(t.paths) > maxTraced {
		t.state, t.paths = state, map[*job.Advice]*paths{}
	}
	known := t.paths
	if known[j.Advice] == nil && !t.busy {
		t.busy = true
		go func() {
			traced := trace(state, j.Request.Spec, j.Advice)
			t.mu.Lock()
			defer t.mu.Unlock()
			known[j.Advice], t.busy = traced, false
		}()
	}
	return known[j.Advice]
}

func samePaths(a, b *site.State) bool {
	return a.Routes == b.Routes && slices.Equal(a.Routers, b.Routers) && maps.EqualFunc(a.ServerRouters, b.ServerRouters, slices.Equal) &&
		slices.EqualFunc(a.OSTs, b.OSTs, func(a, b site.OSTState) bool { return a.Status == b.Status && a.Server == b.Server })
}

// trace scores both plans on today's routes without the measured load, which holds the job's own.
func trace(state *site.State, spec job.Spec, advice *job.Advice) (traced *paths) {
	// A fault in drawing a picture must not end the leader.
	defer func() {
		if recover() != nil {
			traced = &paths{}
		}
	}()
	state = state.Clone()
	clear(state.Load)
	advised, errAdvised := place.Evaluate(state, spec, advice)
	usual, errUsual := place.EvaluateDefault(state, spec)
	longest := max(duration(advised), duration(usual))
	return &paths{newFootprint(state.Site, advised, errAdvised, longest), newFootprint(state.Site, usual, errUsual, longest)}
}

func duration(score place.Score) float64 {
	if score.Rate == 0 {
		return 0
	}
	return score.Total / score.Rate
}

func newFootprint(s *site.Site, score place.Score, err error, longest float64) footprint {
	f := footprint{err == nil, make(levels, s.Fabric.Places()), make(levels, len(s.Routers)), make(levels, len(s.OSTs))}
	for _, use := range score.Bytes {
		share := use.Share / s.Bandwidth(use.Resource) / longest
		switch kind, id := s.Identify(use.Resource); kind {
		case site.KindLink:
			from, _ := s.Fabric.Ends(fabric.Link(id))
			f.places.raise(int(from), share)
		case site.KindRouter:
			f.routers.raise(id, share)
		case site.KindOST:
			f.osts.raise(id, share)
		}
	}
	return f
}

// addPaths gives no times, since their ratio would be a second gain beside the advice's, on other assumptions.
func (v *view) addPaths(j *ledger.Status) {
	traced := v.service.tracer.of(v.state, j)
	add := func(id, title string, pick func() footprint) {
		p := v.add(&panel{ID: id, Title: title, Half: true, Caption: "how long each part is busy with this job alone, on one scale, modelled"})
		if traced == nil {
			p.Text = []string{"Tracing the job's paths."}
			return
		}
		f := pick()
		if !f.feasible {
			p.Text = []string{"It cannot be traced on the machine as it is now."}
			return
		}
		if v.site.Fabric.Links() > 0 {
			p.Maps = append(p.Maps, heatMap{Title: "Links", Shape: "sights", Levels: f.places, Height: 170})
		}
		if len(f.routers) > 0 {
			p.Maps = append(p.Maps, heatMap{Title: "Routers", Shape: "routers", Levels: f.routers, Height: 40})
		}
		p.Maps = append(p.Maps, heatMap{Title: "OSTs", Shape: "osts", Levels: f.osts, Height: 30 + 25*len(v.site.Filesystems)})
	}
	add("default-paths", "Paths by Lustre's default", func() footprint { return traced.usual })
	title := "Paths as advised"
	if j.Advice.Abstain {
		title = "Paths of the best plan, not used"
	}
	add("advised-paths", title, func() footprint { return traced.advised })
}
