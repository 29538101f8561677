package sim

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// MaxPhases is the most I/O phases that a replay may have.
const MaxPhases = 1_000_000

// phase is one checkpoint of a job.
type phase struct {
	job   int
	nodes string
	start float64
	// follows says that the job takes the strategy's advice.
	follows bool
	seed    uint64
}

// schedule gives each job the free nodes with the lowest numbers, and lists the phases by time.
// A job starts when the trace says, or as soon after as the site has room. No I/O moves a start,
// so that every strategy meets the same phases.
func schedule(s *site.Site, trace *Trace, options ReplayOptions) ([]phase, error) {
	compute := computeNodes(s)
	jobs := slices.SortedStableFunc(slices.Values(trace.Jobs), func(a, b TraceJob) int { return cmp.Compare(a.Start, b.Start) })
	free := make([]float64, len(compute)) // when each node is
	chance := rand.New(rand.NewPCG(options.Seed, 1))
	var phases []phase
	now := 0.0
	for i, j := range jobs {
		if j.Nodes > len(compute) {
			return nil, textfile.Errorf(trace.Name, j.Line, "the job has %d nodes and %s has %d; give --processors-per-node, or a larger site", j.Nodes, s.Name, len(compute))
		}
		now = max(now, j.Start-jobs[0].Start, sorted(free)[j.Nodes-1])
		names := make([]string, 0, j.Nodes)
		for at := 0; len(names) < j.Nodes; at++ {
			if free[at] <= now {
				names, free[at] = append(names, s.Nodes[compute[at]].Name), now+j.Duration
			}
		}
		// The last stretch is from a half to one and a half intervals, so that no two phases fall together.
		count := max(math.Round(j.Duration/options.Interval), 1)
		if float64(len(phases))+count > MaxPhases {
			return nil, fmt.Errorf("the trace has more than %d I/O phases; raise --interval, or cut the trace", MaxPhases)
		}
		p := phase{job: i, nodes: hostlist.Compress(names), follows: chance.Float64() >= options.Unadvised}
		for k := 1.0; k <= count; k++ {
			p.start, p.seed = now+k*options.Interval, chance.Uint64()
			if k == count {
				p.start = now + j.Duration
			}
			phases = append(phases, p)
		}
	}
	slices.SortStableFunc(phases, func(a, b phase) int { return cmp.Compare(a.start, b.start) })
	return phases, nil
}
