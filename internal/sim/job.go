package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
)

// DefaultRuns is how often a job is run unless JobOptions says otherwise.
const DefaultRuns = 5

// JobOptions say how to run one job.
type JobOptions struct {
	Options
	// Runs differ in where Lustre's round robin starts and in the order in which ranks create their files.
	Runs int
	// Relocate also moves the job for each run after the first, by a random offset along the compute nodes.
	Relocate bool
}

// Comparison is one job under each policy and strategy. Its JSON form is a public interface.
type Comparison struct {
	Site string `json:"site"`
	// Modelled is always true: no figure here was measured.
	Modelled    bool             `json:"modelled"`
	Arbitration flow.Arbitration `json:"arbitration"`
	Seed        uint64           `json:"seed"`
	Nodes       int              `json:"nodes"`
	Ranks       int              `json:"ranks"`
	Results     []Result         `json:"results"`
}

// Result is a job under one policy and strategy. Its Run is that with the median bandwidth.
type Result struct {
	Policy   route.Policy `json:"policy"`
	Strategy job.Strategy `json:"strategy"`
	Run
	// Runs holds each run's bandwidth, in order.
	Runs []float64 `json:"runs_bytes_per_second"`
	// Spread is their standard deviation over their mean.
	Spread float64 `json:"spread"`
}

// Run is one run of a job.
type Run struct {
	// Rate is Bytes over the time of the slowest writer.
	Rate float64 `json:"bytes_per_second"`
	// Predicted is what the planner expects under the firm reading of other people's load.
	Predicted float64 `json:"predicted_bytes_per_second"`
	// Advised is the gain over the default that the planner claims. A job that is left to Lustre has none.
	Advised job.Gain `json:"advised_gain,omitzero"`
	// Abstained says that the strategy left the job to Lustre's default.
	Abstained bool    `json:"abstained"`
	Bytes     float64 `json:"bytes"`
	Flows     int     `json:"flows"`
	Slowest   Writer  `json:"slowest_writer"`
	// Completion holds the times by which 0%, 1% and so on to 100% of the writers have finished; 0% is the first.
	Completion []float64 `json:"completion_seconds"`
	// Displaced is the mean bandwidth that the state's load gave up to the job, summed over resources.
	Displaced    float64 `json:"displaced_bytes_per_second"`
	BusiestLinks []Busy  `json:"busiest_links"`
	BusiestOther []Busy  `json:"busiest_other"`
}

// Writer is a rank that writes or reads, and when it finished. On a shared file it is a node's first rank.
type Writer struct {
	Rank    int     `json:"rank"`
	Node    string  `json:"node"`
	Seconds float64 `json:"seconds"`
}

// Compare runs a job under each policy and strategy. A fault of the job wraps a *job.Fault.
func Compare(ctx context.Context, state *site.State, spec job.Spec, options JobOptions) (*Comparison, error) {
	nodes, ranks, _, err := spec.Count()
	if err != nil {
		return nil, err
	}
	options.Options, err = options.filled(state.Site)
	if err != nil {
		return nil, err
	}
	options.Runs = cmp.Or(options.Runs, DefaultRuns)
	if options.Runs < 1 || options.Runs > MaxRuns {
		return nil, fmt.Errorf("%d runs are outside 1-%d", options.Runs, MaxRuns)
	}
	state = options.counted(state)
	c := &Comparison{Site: state.Site.Name, Modelled: true, Arbitration: options.Arbitration, Seed: options.Seed, Nodes: nodes, Ranks: ranks}
	for _, policy := range options.Policies {
		withRoutes, err := routed(ctx, state, policy)
		if err != nil {
			return nil, err
		}
		for _, strategy := range options.Strategies {
			result, err := repeat(ctx, withRoutes, spec, strategy, options)
			if err != nil {
				return nil, err
			}
			result.Policy = policy
			c.Results = append(c.Results, result)
			options.Step(len(c.Results), len(options.Policies)*len(options.Strategies))
		}
	}
	return c, nil
}

func repeat(ctx context.Context, state *site.State, spec job.Spec, strategy job.Strategy, options JobOptions) (Result, error) {
	result, runs := Result{Strategy: strategy}, make([]Run, options.Runs)
	chance := rand.New(rand.NewPCG(options.Seed, 0)) // the same for every strategy, so that runs pair up
	var planned []place.Transfer
	var advice *job.Advice
	var defaults *place.Defaults
	for i := range runs {
		var err error
		seed, offset := chance.Uint64(), chance.Uint32()
		if options.Relocate && i > 0 {
			spec.Nodes, err = shifted(state.Site, spec.Nodes, int(offset>>1))
			if err != nil {
				return result, err
			}
		}
		if options.Relocate || i == 0 {
			planned, advice, err = advised(ctx, state, spec, strategy, place.Options{Effort: options.Effort})
			if err != nil {
				return result, err
			}
			if planned == nil {
				defaults, err = place.DrawDefaults(ctx, state, spec, options.reading())
				if err != nil {
					return result, err
				}
			}
		} else if planned != nil {
			runs[i], result.Runs = runs[0], append(result.Runs, runs[0].Rate) // advice leaves nothing to chance
			continue
		}
		transfers, predicted := planned, advice.Predicted
		if planned == nil {
			transfers, err = options.defaultRun(defaults, i, seed)
			if err != nil {
				return result, err
			}
			predicted = advice.Default
		}
		runs[i], err = Simulate(ctx, state, transfers, site.Direction(cmp.Or(spec.Direction, "write")), options.Options)
		if err != nil {
			return result, err
		}
		runs[i].Predicted, runs[i].Abstained = predicted, planned == nil && strategy != job.RoundRobin
		if planned != nil {
			runs[i].Advised = advice.Gain
		}
		result.Runs = append(result.Runs, runs[i].Rate)
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return cmp.Compare(a.Rate, b.Rate) })
	result.Run, result.Spread = runs[(len(runs)-1)/2], variation(result.Runs)
	return result, nil
}

// defaultRun lists the I/O of one run on Lustre's default. A few runs at random would make a small job's gain a matter
// of luck, so the runs are spread over the planner's draws, with the median run on its median.
func (o JobOptions) defaultRun(defaults *place.Defaults, run int, seed uint64) ([]place.Transfer, error) {
	draws := defaults.Len()
	switch median := (o.Runs - 1) / 2; {
	case o.Relocate, run >= draws:
		return defaults.Another(seed)
	case o.Runs >= draws:
		return defaults.Transfers(run), nil
	case run == median:
		return defaults.Transfers(draws / 2), nil
	}
	// The draws are cut into a stretch for each run, and the seed picks within the stretch.
	return defaults.Transfers((run*draws + int(seed%uint64(draws))) / o.Runs), nil
}

// shifted moves each node of a host list along the site's compute nodes, wrapping at the end.
func shifted(s *site.Site, list string, offset int) (string, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return "", err
	}
	compute := computeNodes(s)
	for i, name := range names {
		id, _ := s.Node(name)
		if at, found := slices.BinarySearch(compute, id); found {
			names[i] = s.Nodes[compute[(at+offset%len(compute))%len(compute)]].Name
		}
	}
	return hostlist.Compress(names), nil
}

// Simulate starts all the transfers at once, and runs until the last has finished.
func Simulate(ctx context.Context, state *site.State, transfers []place.Transfer, direction site.Direction, options Options) (Run, error) {
	options, err := options.filled(state.Site)
	if err != nil {
		return Run{}, err
	}
	if len(transfers) == 0 {
		return Run{}, fmt.Errorf("the job moves no data to or from an OST, so there is nothing to simulate")
	}
	m := newMachine(state, direction, options)
	if _, err := m.start(transfers, func(i int) int { return i }); err != nil {
		return Run{}, err
	}
	run, ends, contested := Run{Flows: len(transfers)}, map[int]float64{}, m.contested()
	var finished []flow.Progress
	var displacedBytes float64
	for left := len(transfers); left > 0; left -= len(finished) {
		if err := ctx.Err(); err != nil {
			return Run{}, err
		}
		since, displaced := m.Now(), m.displaced(contested)
		finished = m.Advance(finished[:0], math.Inf(1))
		if len(finished) == 0 {
			return Run{}, fmt.Errorf("%d flows cross a resource with no bandwidth; run `ostler site check`", left)
		}
		displacedBytes += displaced * (m.Now() - since)
		for _, p := range finished {
			t := transfers[p.Tag]
			run.Bytes, ends[t.Rank] = run.Bytes+t.Bytes, max(ends[t.Rank], p.Time)
			if p.Time > run.Slowest.Seconds {
				run.Slowest = Writer{t.Rank, state.Site.Nodes[t.Node].Name, p.Time}
			}
		}
	}
	run.Rate, run.Displaced = run.Bytes/run.Slowest.Seconds, displacedBytes/m.Now()
	run.Completion = curve(slices.Sorted(maps.Values(ends)))
	run.BusiestLinks, run.BusiestOther = m.busiest(run.Slowest.Seconds)
	return run, nil
}
