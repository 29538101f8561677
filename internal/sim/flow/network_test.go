package flow

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"ostler.example/ostler/internal/site"
)

func over(resources ...site.Resource) (path []site.Use) {
	for _, r := range resources {
		path = append(path, site.Use{Resource: r, Share: 1})
	}
	return path
}

// endTimes runs until that many flows have finished, and returns their times by tag.
func endTimes(n *Network, finished []Progress, flows int) []float64 {
	for len(finished) < flows {
		finished = n.Advance(finished, math.Inf(1))
	}
	ends := make([]float64, flows)
	for _, p := range finished {
		ends[p.Tag] = p.Time
	}
	return ends
}

func TestEndTimes(t *testing.T) {
	// Resources 0 to 2 are links, and 3 to 5 are not.
	capacity := []float64{12, 12, 12, 100, 100, 100}
	merging := []Flow{{Uses: over(3, 0, 1), Bytes: 12}, {Uses: over(4, 0, 1), Bytes: 12}, {Uses: over(5, 1), Bytes: 12}}
	for name, tt := range map[string]struct {
		arbitration Arbitration
		flows       []Flow
		want        []float64
	}{
		"the longer flow takes over":    {Fair, []Flow{{Uses: over(0), Bytes: 6}, {Uses: over(0), Bytes: 18}}, []float64{1, 2}},
		"a limit leaves more to others": {Fair, []Flow{{Uses: over(0), Bytes: 2, Limit: 2}, {Uses: over(0), Bytes: 10}}, []float64{1, 1}},
		"a split flow uses both links":  {Fair, []Flow{{Uses: []site.Use{{Resource: 0, Share: 0.5}, {Resource: 1, Share: 0.5}}, Bytes: 24}}, []float64{1}},
		"no bytes take no time":         {Fair, []Flow{{Uses: over(0)}, {Uses: over(0), Bytes: 12}}, []float64{0, 1}},
		"fair merges are even":          {Fair, merging, []float64{3, 3, 3}},
		"each merge halves":             {RoundRobin, merging, []float64{3, 3, 2}},
	} {
		n := New(capacity, 3, tt.arbitration)
		for i, f := range tt.flows {
			f.Tag = i
			n.Start(f)
		}
		got := endTimes(n, nil, len(tt.flows))
		if !slices.EqualFunc(got, tt.want, func(a, b float64) bool { return math.Abs(a-b) <= 2*slack*b }) {
			t.Errorf("%s: flows end at %v, want %v", name, got, tt.want)
		}
	}
}

// At every step no resource is over its capacity, and each flow has a full one on its path.
// Under Fair no flow on that one is faster, which is what max-min fairness means.
func TestRatesAreFeasibleAndLeaveNothingUnused(t *testing.T) {
	for seed := range uint64(200) {
		chance, arbitration := rand.New(rand.NewPCG(seed, 0)), []Arbitration{Fair, RoundRobin}[seed%2]
		capacity := make([]float64, 12)
		for r := range capacity {
			capacity[r] = 1 + 9*chance.Float64()
		}
		n, paths := New(capacity, 8, arbitration), make([][]site.Use, 30)
		for i := range paths {
			paths[i] = over(site.Resource(8 + chance.IntN(4)))
			for _, r := range chance.Perm(8)[:chance.IntN(4)] {
				paths[i] = append(paths[i], site.Use{Resource: site.Resource(r), Share: 1 / float64(1+chance.IntN(3))})
			}
			n.Start(Flow{Uses: paths[i], Bytes: 1 + 9*chance.Float64(), Tag: i})
		}
		for running := n.Running(); len(running) > 0; running = n.Running() {
			load, fastest := make([]float64, len(capacity)), make([]float64, len(capacity))
			for _, p := range running {
				for _, u := range paths[p.Tag] {
					load[u.Resource] += p.Rate * u.Share / capacity[u.Resource]
					fastest[u.Resource] = max(fastest[u.Resource], p.Rate)
				}
			}
			for _, p := range running {
				holds := func(u site.Use) bool {
					return load[u.Resource] > 1-1e-6 && (arbitration == RoundRobin || fastest[u.Resource] <= p.Rate*(1+1e-6))
				}
				if slices.Max(load) > 1+1e-6 || !slices.ContainsFunc(paths[p.Tag], holds) {
					t.Fatalf("seed %d, %s: flow %+v over %v with loads %v", seed, arbitration, p, paths[p.Tag], load)
				}
			}
			n.Advance(nil, math.Inf(1))
		}
	}
}
