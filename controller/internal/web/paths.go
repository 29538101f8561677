package web

import (
	"net/http"
	"slices"

	"ostler.example/ostler/controller/internal/jobs"
	"ostler.example/ostler/internal/fabric"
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

// servePaths traces one job at a time, so that readers cannot take more than a core from the leader.
func (p *page) servePaths(w http.ResponseWriter, r *http.Request) {
	select {
	case p.tracing <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	found := trace(p.replica().Machine, r.URL.Query().Get("job"))
	<-p.tracing
	if found == nil {
		http.Error(w, "no such job is running", http.StatusNotFound)
		return
	}
	serveJSON(w, r, pack(found))
}

// trace scores both plans on today's routes without the measured load, which holds the job's own.
func trace(m *Machine, id string) *paths {
	if m == nil {
		return nil
	}
	running := m.Running()
	at := slices.IndexFunc(running, func(b jobs.Booked) bool { return b.ID == id })
	if at < 0 {
		return nil
	}
	state, _ := m.Measured()
	clear(state.Load)
	m.Overlay(state)
	advised, errAdvised := place.Evaluate(state, running[at].Spec, running[at].Advice)
	usual, errUsual := place.EvaluateDefault(state, running[at].Spec)
	longest := max(duration(advised), duration(usual))
	return &paths{newFootprint(m.Site, advised, errAdvised, longest), newFootprint(m.Site, usual, errUsual, longest)}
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
