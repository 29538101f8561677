package web

import (
	"maps"
	"net/http"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// paths is where a job's bytes go under its advice, and where they would under Lustre's default.
type paths struct {
	Advised footprint `json:"advised"`
	Default footprint `json:"default"`
}

// footprint holds how long each resource is busy with one plan, as a share of the slower plan's whole time.
// What the plan does not cross is at 0.
type footprint struct {
	Problem    string  `json:"problem"`
	Seconds    float64 `json:"seconds"`
	Bottleneck string  `json:"bottleneck"`
	Places     levels  `json:"places"`
	Routers    levels  `json:"routers"`
	OSTs       levels  `json:"osts"`
}

// maxTraced bounds the jobs whose paths are remembered.
const maxTraced = 100

// traced remembers jobs' paths for as long as the routes, routers and OSTs stay as they are,
// since tracing a job of millions of ranks takes seconds.
type traced struct {
	state *site.State
	paths map[*job.Advice][]byte // gzipped
}

// servePaths traces one job at a time, so that readers cannot take more than a core from the leader.
func (p *page) servePaths(w http.ResponseWriter, r *http.Request) {
	select {
	case p.tracing <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	packed, running := p.traced.of(p.replica().Machine, r.URL.Query().Get("job"))
	<-p.tracing
	if !running {
		http.Error(w, "no such job is running", http.StatusNotFound)
		return
	}
	serveJSON(w, r, packed)
}

// of returns the paths of a job, if it is running.
func (t *traced) of(m *Machine, id string) (packed []byte, running bool) {
	if m == nil {
		return nil, false
	}
	all := m.Jobs()
	at := slices.IndexFunc(all, func(j ledger.Status) bool { return j.ID == id && j.State == ledger.Running })
	if at < 0 {
		return nil, false
	}
	state, _ := m.Measured()
	if t.state == nil || !samePaths(t.state, state) || len(t.paths) >= maxTraced {
		t.state, t.paths = state, map[*job.Advice][]byte{}
	}
	advice := all[at].Advice
	if t.paths[advice] == nil {
		t.paths[advice] = pack(trace(state, all[at].Request.Spec, advice))
	}
	return t.paths[advice], true
}

func samePaths(a, b *site.State) bool {
	return a.Routes == b.Routes && slices.Equal(a.Routers, b.Routers) && maps.EqualFunc(a.ServerRouters, b.ServerRouters, slices.Equal) &&
		slices.EqualFunc(a.OSTs, b.OSTs, func(a, b site.OSTState) bool { return a.Status == b.Status && a.Server == b.Server })
}

// trace scores both plans on today's routes without the measured load, which holds the job's own.
func trace(state *site.State, spec job.Spec, advice *job.Advice) *paths {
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
	f := footprint{Seconds: duration(score), Places: make(levels, s.Fabric.Places()), Routers: make(levels, len(s.Routers)), OSTs: make(levels, len(s.OSTs))}
	if err != nil {
		f.Problem = "It cannot run as the machine is now."
	} else if f.Seconds > 0 {
		f.Bottleneck = s.Describe(score.Bottleneck)
	}
	for _, use := range score.Bytes {
		share := use.Share / s.Bandwidth(use.Resource) / longest
		switch kind, id := s.Identify(use.Resource); kind {
		case site.KindLink:
			from, _ := s.Fabric.Ends(fabric.Link(id))
			f.Places.raise(int(from), share)
		case site.KindRouter:
			f.Routers.raise(id, share)
		case site.KindOST:
			f.OSTs.raise(id, share)
		}
	}
	return f
}
