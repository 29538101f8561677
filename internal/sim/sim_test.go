package sim

import (
	"context"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
)

// flat has eight clients, and four OSTs of 1 GB/s that are all that limits them.
func flat(t *testing.T) *site.State {
	return site.NewState(sitetest.Parse(t, "version: 1\nname: flat\nfabric: {injection: 50GB/s, flat: true}\nnodes: nodes.csv\nfilesystems:\n"+
		"  - {name: fs, ost_bandwidth: 1GB/s, ost_capacity: 1TB, server_bandwidth: 40GB/s, servers: [{name: oss, osts: [0-3]}]}\n",
		"name,role\nn[1-8],compute\noss,server\n", ""))
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.003*want }

func TestLoadPushesBackAndYields(t *testing.T) {
	file := place.Transfer{Node: 0, OST: 0, Bytes: 1e9}
	for name, tt := range map[string]struct {
		options         Options
		others          float64
		transfers       []place.Transfer
		rate, displaced float64
	}{
		"one stream shares evenly":      {Options{}, 0, []place.Transfer{file}, 0.5e9, 0.5e9},
		"four streams keep more":        {Options{StreamRate: 0.25e9}, 0, []place.Transfer{file}, 0.2e9, 0.2e9},
		"firm leaves a twentieth":       {Options{FixedLoad: true}, 0, []place.Transfer{file}, 0.05e9, 0.05e9},
		"streams that are given hold":   {Options{FixedLoad: true}, 3, []place.Transfer{file}, 0.25e9, 0.25e9},
		"a crowd leaves a twentieth":    {Options{}, 999, []place.Transfer{file}, 0.05e9, 0.05e9},
		"a node's files are one stream": {Options{}, 0, []place.Transfer{file, file, file}, 0.5e9, 0.5e9},
		"two nodes are two":             {Options{}, 2, []place.Transfer{file, {Rank: 1, Node: 1, Bytes: 1e9}}, 0.5e9, 0.5e9},
		"locks slow a transfer":         {Options{}, 0, []place.Transfer{{OST: 1, Bytes: 1e9, Slowdown: 4}}, 0.25e9, 0},
	} {
		state := flat(t)
		state.AddOSTLoad(0, 1e9)
		state.Streams[state.Site.Resource(site.KindOST, 0)].Count = tt.others
		run, err := Simulate(t.Context(), tt.options.counted(state), tt.transfers, site.Write, tt.options)
		if err != nil || !near(run.Rate, tt.rate) || !near(run.Displaced, tt.displaced) {
			t.Errorf("%s: rate %g, displaced %g, %v; want %g and %g", name, run.Rate, run.Displaced, err, tt.rate, tt.displaced)
		}
	}
}

func TestAPhaseGivesBackItsShare(t *testing.T) {
	state := flat(t)
	for id := range site.OSTID(4) {
		state.AddOSTLoad(id, 1e9)
	}
	// Each phase has one stream on each OST, beside one of the state's.
	trace := &Trace{Jobs: []TraceJob{{Nodes: 4, Duration: 100}, {Nodes: 4, Duration: 200}}}
	c, err := Replay(t.Context(), state, trace, ReplayOptions{BytesPerNode: 10e9, Options: Options{Strategies: []job.Strategy{job.RoundRobin}}})
	if err != nil {
		t.Fatal(err)
	}
	if times := c.Results[0].All.Completion; !near(times[0], 20) || !near(times[100], 20) {
		t.Errorf("the phases take %g and %g s, want 20 each", times[0], times[100])
	}
}

func TestNoRunBeatsThePlannersModelOnAnIdleSite(t *testing.T) {
	state := site.NewState(sitetest.Small())
	spec := job.Spec{Filesystem: "scratch", Nodes: "nid[024-030]", BytesPerRank: 1 << 30, MinGain: job.AnyGain}
	options := JobOptions{Runs: 3, Relocate: true, Options: Options{Strategies: job.Strategies}}
	c, err := Compare(t.Context(), state, spec, options)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range c.Results {
		if r.Bytes != 7<<30 || r.Completion[100] != r.Slowest.Seconds || r.Strategy != job.RoundRobin && r.Rate > r.Predicted*(1+1e-6) {
			t.Errorf("%s: %g bytes at %g, predicted %g; the last writer at %g and %g", r.Strategy, r.Bytes, r.Rate, r.Predicted, r.Completion[100], r.Slowest.Seconds)
		}
	}
	if again, err := Compare(t.Context(), state, spec, options); err != nil || !reflect.DeepEqual(c, again) {
		t.Errorf("the same seed gave other results, %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Compare(ended, state, spec, options); !errors.Is(err, context.Canceled) {
		t.Errorf("Compare after cancelling = %v", err)
	}
}

func TestReplayOfOverlappingJobs(t *testing.T) {
	// Each needs 10 s alone. The second starts 5 s into the first, and the third waits for the first's nodes.
	trace := &Trace{Jobs: []TraceJob{{Nodes: 4, Duration: 100}, {Nodes: 4, Duration: 105}, {Nodes: 4, Start: 1, Duration: 50}}}
	c, err := Replay(t.Context(), flat(t), trace, ReplayOptions{BytesPerNode: 10e9, Options: Options{Strategies: []job.Strategy{MostFree}}})
	if err != nil || len(c.Results) != 2 {
		t.Fatalf("Replay = %+v, %v; want the default and most-free", c, err)
	}
	for _, r := range c.Results {
		if all := r.All; all.Count != 3 || !near(all.Completion[0], 10) || !near(all.Median, 15) || !near(all.P99, 15) || all.Slower > 0 || r.FillSpread != 0 {
			t.Errorf("%s = %+v; want phases of 15, 15 and 10 s, and even OSTs", r.Strategy, r)
		}
	}
}

// Three of four OSTs are full of another job's I/O, and the fourth is idle. Crowding eight files onto it
// looks far better if that load is fixed, and is slower than the default once the OSTs are shared.
func TestAdviceDoesNotCrowdOntoWhatIsIdle(t *testing.T) {
	state := flat(t)
	for id := range site.OSTID(3) {
		state.AddOSTLoad(id, 1e9)
	}
	c, err := Compare(t.Context(), state, job.Spec{Filesystem: "fs", Nodes: "n[1-8]", BytesPerRank: 1e9, StripeCount: 1}, JobOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if usual, best := c.Results[0].Rate, c.Results[1].Rate; best < usual {
		t.Errorf("with advice the job gets %g, and without it %g", best, usual)
	}
}

func TestParseSWF(t *testing.T) {
	const text = "; MaxNodes: 10 (of two kinds)\n; MaxProcs: 320\n\n 1\t100 20 60.5 33 -1 -1 64\n2 100 -1 30 -1 -1 -1 96 ; asked\n3 100 5 -1 32"
	got, err := ParseSWF("t", []byte(text), 0)
	if want := (&Trace{"t", []TraceJob{{4, 2, 120, 60.5}, {5, 3, 100, 30}}, 1}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("ParseSWF = %+v, %v; want %+v", got, err, want)
	}
	for text, want := range map[string]string{
		"": "t:1: the trace has no job", "; a\n1,2,3,4,5": "t:2: a job needs at least five", "1 2 3 NaN 5": "t:1: field 4",
	} {
		if _, err := ParseSWF("t", []byte(text), 0); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("ParseSWF(%q) = %v, want %s", text, err, want)
		}
	}
}

func BenchmarkTenThousandFlows(b *testing.B) {
	for _, name := range []string{"titan", "titan-leaf"} {
		b.Run(name, func(b *testing.B) {
			s, err := sitefile.Load(testenv.Shared(b, "sites", name, "site.yaml"))
			if err != nil {
				b.Fatal(err)
			}
			var names []string
			for _, id := range computeNodes(s)[:2500] {
				names = append(names, s.Nodes[id].Name)
			}
			spec := job.Spec{Filesystem: s.Filesystems[0].Name, Nodes: strings.Join(names, ","), RanksPerNode: 4, BytesPerRank: 1 << 30, StripeCount: 1}
			for b.Loop() {
				if _, err := Compare(b.Context(), site.NewState(s), spec, JobOptions{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
