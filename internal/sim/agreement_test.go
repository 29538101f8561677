package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

// randomState loads some of a site's OSTs, routers and links. A third of the states give their streams.
func randomState(s *site.Site, chance *rand.Rand) *site.State {
	state, counted, busy := site.NewState(s), chance.IntN(3) == 0, chance.Float64()
	for r := range site.Resource(s.Resources()) {
		kind, id := s.Identify(r)
		load := chance.Float64() * s.Bandwidth(r)
		switch {
		case kind == site.KindOST && chance.Float64() < busy:
			state.AddOSTLoad(site.OSTID(id), load)
		case (kind == site.KindRouter || kind == site.KindLink) && chance.Float64() < busy/4:
			state.Load[r] = load
		default:
			continue
		}
		if counted {
			state.Streams[r].Count = float64(1 + chance.IntN(16))
		}
	}
	if chance.IntN(4) == 0 {
		slow := s.Filesystems[0].OSTs[chance.IntN(len(s.Filesystems[0].OSTs))]
		state.OSTs[slow].Bandwidth = s.OSTs[slow].Bandwidth / 5
	}
	return state
}

func randomJob(s *site.Site, chance *rand.Rand) job.Spec {
	compute := computeNodes(s)
	count := 1 << chance.IntN(6)
	var names []string
	for _, id := range compute[chance.IntN(len(compute)-count):][:count] {
		names = append(names, s.Nodes[id].Name)
	}
	return job.Spec{
		Filesystem: s.Filesystems[0].Name, Nodes: hostlist.Compress(names), RanksPerNode: 1 << chance.IntN(4), BytesPerRank: 4 << 30,
		Pattern:   []job.Pattern{job.FilePerProcess, job.SharedFile}[chance.IntN(2)],
		Direction: []string{"write", "read"}[chance.IntN(2)], Effort: 1,
	}
}

var cases = flag.Uint64("cases", 30, "random jobs on each site for TestSimulatedGainLiesInTheAdvisedRange")

// On these two, a planner that took all load as firm claimed far more than the simulator gave.
func TestBusySitesGiveTheAdvisedGain(t *testing.T) {
	small, err := sitefile.LoadState(sitetest.Small(), "../../examples/small/state.yaml")
	if err != nil {
		t.Fatal(err)
	}
	checkpoint, _, err := job.Load("../../examples/small/job.yaml")
	if err != nil {
		t.Fatal(err)
	}
	checkpoint.MinGain = job.AnyGain
	checkAgreement(t, "examples/small", small, checkpoint)

	lumi := site.NewState(loadLUMI(t))
	for i, id := range lumi.Site.Filesystems[0].OSTs {
		lumi.AddOSTLoad(id, []float64{0.9, 0.1, 0.3, 0, 0.6}[i%5]*lumi.Site.OSTs[id].Bandwidth)
	}
	for _, nodes := range []string{"nid[005000-005007]", "nid[005000-005063]"} {
		checkAgreement(t, "LUMI", lumi, job.Spec{Filesystem: "lustrep1", Nodes: nodes, RanksPerNode: 8, BytesPerRank: 4 << 30, MinGain: job.AnyGain})
	}
}

func loadLUMI(t *testing.T) *site.Site {
	t.Helper()
	s, err := sitefile.Load("preset:lumi")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSimulatedGainLiesInTheAdvisedRange(t *testing.T) {
	for _, s := range []*site.Site{sitetest.Small(), loadLUMI(t)} {
		advised := uint64(0)
		for seed := range *cases {
			chance := rand.New(rand.NewPCG(seed, 16))
			if checkAgreement(t, fmt.Sprintf("%s, seed %d", s.Name, seed), randomState(s, chance), randomJob(s, chance)) {
				advised++
			}
		}
		if advised < *cases/3 {
			t.Errorf("%s: only %d jobs took advice, too few to show anything", s.Name, advised)
		}
	}
}

// checkAgreement simulates a job under both readings, and reports whether it took advice.
func checkAgreement(t *testing.T, name string, state *site.State, spec job.Spec) bool {
	t.Helper()
	// The planner lets the busiest resource run full throughout, and fair shares can leave it idle for a moment.
	const slack = 1.07
	for _, firm := range []bool{true, false} {
		c, err := Compare(t.Context(), state, spec, JobOptions{Options: Options{FixedLoad: firm}})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		usual, best := c.Results[0], c.Results[1]
		if best.Abstained {
			return false
		}
		gain := best.Rate / usual.Rate
		outside := max(best.Advised.Low/gain, gain/best.Advised.High)
		if outside > slack {
			t.Errorf("%s, firm %t: simulated %.2f times, advised %s, for %+v", name, firm, gain, best.Advised, spec)
		} else if outside > 1.02 {
			t.Logf("%s, firm %t: simulated %.2f times, advised %s", name, firm, gain, best.Advised)
		}
	}
	return true
}
