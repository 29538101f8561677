package place

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// roomy is the small site with a network that is never the limit: 4 servers of 3 GB/s, each with 4 OSTs of 800 MB/s.
func roomy() *site.State {
	state := small()
	for resource := range site.Resource(len(state.Load)) {
		kind, id := state.Site.Identify(resource)
		if kind == site.KindLink || kind == site.KindRouter || kind == site.KindEject && state.Site.Nodes[id].Role == site.RoleRouter {
			state.Load[resource] = -100e9
		}
	}
	return state
}

func with(change func(*job.Spec)) job.Spec {
	spec := smallJob()
	change(&spec)
	return spec
}

func TestShapes(t *testing.T) {
	shared := func(s *job.Spec) { s.Pattern = job.SharedFile }
	for name, tt := range map[string]struct {
		spec         job.Spec
		files, count int
		size         int64
		rate         float64
	}{
		"a rank for each OST needs one stripe": {smallJob(), 16, 1, 4 << 20, 12e9},
		"four ranks need four stripes each":    {with(func(s *job.Spec) { s.RanksPerNode = 1 }), 4, 4, 4 << 20, 12e9},
		"one writer needs what fills its port": {with(func(s *job.Spec) { s.Pattern = job.SingleWriter }), 1, 7, 1 << 20, 5e9},
		"a stripe holds a whole transfer":      {with(func(s *job.Spec) { s.TransferSize = 32 << 20 }), 16, 1, 32 << 20, 12e9},
		"a shared file's stripe is a block":    {with(shared), 1, 16, gib, 12e9},
		"a block above 4GiB is cut evenly":     {with(func(s *job.Spec) { shared(s); s.BytesPerRank = 6 * gib }), 1, 16, 3 * gib, 12e9},
		"few ranks of a shared file are split": {with(func(s *job.Spec) { shared(s); s.RanksPerNode = 1 }), 1, 16, gib / 4, 12e9 / (1 + 6.0/128)},
		"strided ranks have a stripe a turn": {
			with(func(s *job.Spec) { shared(s); s.Strided, s.TransferSize, s.RanksPerNode = true, 2<<20, 8 }), 1, 16, 2 << 20, 12e9},
		"several shared files split the OSTs": {with(func(s *job.Spec) { shared(s); s.SharedFiles = 4 }), 4, 4, gib, 12e9},
	} {
		advice := advise(t, roomy(), tt.spec)
		first := advice.Files[0]
		if len(advice.Files) != tt.files || len(first.OSTs) != tt.count || !near(advice.Predicted, tt.rate) || first.StripeSize != tt.size {
			t.Errorf("%s: %d files of %d stripes of %d at %g, want %d of %d of %d at %g",
				name, len(advice.Files), len(first.OSTs), first.StripeSize, advice.Predicted, tt.files, tt.count, tt.size, tt.rate)
		}
		if used := len(stripesByOST(advice)); used != tt.files*tt.count {
			t.Errorf("%s: %d OSTs are used, want one for each stripe", name, used)
		}
	}
}

func TestStridedRanksStayOnOneOST(t *testing.T) {
	spec := job.Spec{Filesystem: "scratch", Nodes: "nid[000-009,011-019,021-025]", BytesPerRank: gib,
		Pattern: job.SharedFile, Strided: true, TransferSize: 1 << 20, MinGain: job.AnyGain}
	state := small()
	advice := advise(t, state, spec)
	if transfers := must(Transfers(state, spec, advice))(t); len(transfers) != 24 {
		t.Errorf("24 ranks on %d stripes make %d transfers, want one each", len(advice.Files[0].OSTs), len(transfers))
	}
}

func TestOverstriping(t *testing.T) {
	state := roomy()
	state.AddOSTLoad(0, 600e6)
	spec := with(func(s *job.Spec) { s.Pattern, s.RanksPerNode = job.SharedFile, 16 })
	plain := advise(t, state, spec)
	state.Site.Filesystems[0].Overstriping = true
	over := advise(t, state, spec)
	if len(plain.Files[0].OSTs) > 16 || len(over.Files[0].OSTs) <= 16 || over.Predicted <= plain.Predicted {
		t.Errorf("%d stripes give %g; with overstriping %d give %g, want more of both",
			len(plain.Files[0].OSTs), plain.Predicted, len(over.Files[0].OSTs), over.Predicted)
	}
}

func TestExistingFilesGoToNodesWithAClearPath(t *testing.T) {
	// Each of two nodes has its own router to each net. One of each node's is busy.
	state := small()
	for _, name := range []string{"nid010", "nid052"} {
		router, _ := state.Site.Router(name)
		state.Load[state.Site.Resource(site.KindRouter, int(router))] = 1.9e9
	}
	spec := job.Spec{Filesystem: "scratch", Nodes: "nid[000,033]", Direction: "read", BytesPerRank: gib,
		Existing: []job.Layout{{OSTs: []int{0}}, {OSTs: []int{2}}}}
	advice := advise(t, state, spec)
	if advice.Files[0].Node != "nid033" || advice.Files[1].Node != "nid000" || !advice.Existing || advice.Abstain ||
		!near(advice.Predicted, 1.6e9) || !near(advice.Default, 0.2e9) {
		t.Errorf("got %+v, want the nodes swapped for 1.6 GB/s against 0.2", advice)
	}
}

func TestWarnings(t *testing.T) {
	for want, spec := range map[string]job.Spec{
		"about 6000 processes": with(func(s *job.Spec) { s.RanksPerNode = 1501 }),
		"about 4000 processes": with(func(s *job.Spec) { s.Pattern, s.RanksPerNode = job.SharedFile, 1001 }),
		"one process gained":   with(func(s *job.Spec) { s.Pattern = job.SingleWriter }),
		"contend for locks":    with(func(s *job.Spec) { s.Pattern, s.BytesPerRank = job.SharedFile, 100_000_001 }),
		"too small":            with(func(s *job.Spec) { s.BytesPerRank, s.StripeCount = 1000, 2 }),
		"OSTs of their own":    with(func(s *job.Spec) { s.Pattern, s.SharedFiles, s.StripeCount = job.SharedFile, 8, 4 }),
	} {
		if got := advise(t, roomy(), spec).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("warnings = %q, want one with %q", got, want)
		}
	}
	if got := advise(t, roomy(), smallJob()).Warnings; got != nil {
		t.Errorf("a modest job has warnings %q", got)
	}
}

// corner is a job whose nodes all have the same two routers.
func corner() job.Spec {
	return job.Spec{Filesystem: "scratch", Nodes: "nid[000-009,011-019,021-031]", RanksPerNode: 4, BytesPerRank: gib, StripeCount: 1, Steer: true}
}

func TestSteering(t *testing.T) {
	state := small()
	steered := advise(t, state, corner())
	if steered.Predicted < 2*steered.Default || len(steered.Steering) == 0 {
		t.Errorf("steering gives %g with %d rules, and the default %g", steered.Predicted, len(steered.Steering), steered.Default)
	}
	router, _ := state.Site.Router(steered.Steering[0].Routers[0])
	state.Routers[router] = site.RouterDraining
	if _, err := Evaluate(state, corner(), steered); err == nil || !strings.Contains(err.Error(), "draining") {
		t.Errorf("Evaluate with a lent router draining: %v", err)
	}
}

func TestSteeringTakesNoRuleThatItCanDoWithout(t *testing.T) {
	state, spec := roomy(), corner()
	if rules := advise(t, state, spec).Steering; rules != nil {
		t.Errorf("with a network to spare, got rules %v", rules)
	}
	router, _ := state.Site.Router("nid010")
	state.Load[state.Site.Resource(site.KindRouter, int(router))] = 0
	if advice := advise(t, state, spec); len(advice.Steering) != 1 || advice.Predicted < 0.99*advice.UpperBound {
		t.Errorf("with one router in the way, got %g of %g with rules %v", advice.Predicted, advice.UpperBound, advice.Steering)
	}
}

func TestNoSteeringIsSaid(t *testing.T) {
	old := small()
	old.Site.ServerVersion = "2.12.9"
	for want, advice := range map[string]*job.Advice{
		"2.12.9":          advise(t, old, corner()),
		"applying is off": must(Plan(t.Context(), small(), corner(), Options{NoSteering: "applying is off"}))(t),
	} {
		if advice.Steering != nil || len(advice.Warnings) != 1 || !strings.Contains(advice.Warnings[0], want) {
			t.Errorf("rules %v and warnings %q, want none and one with %q", advice.Steering, advice.Warnings, want)
		}
	}
}

func TestStrategies(t *testing.T) {
	state := roomy()
	state.AddOSTLoad(3, 700e6)
	rates := map[job.Strategy]float64{}
	for _, strategy := range job.Strategies {
		advice := advise(t, state, with(func(s *job.Spec) { s.Strategy, s.StripeCount, s.RanksPerNode = strategy, 1, 8 }))
		rates[strategy] = advice.Predicted
		blind := strategy != job.Best && strategy != job.Emptiest
		if got := stripesByOST(advice)[3]; blind && got != 2 || !blind && got != 0 {
			t.Errorf("%s puts %d of 32 files on the busy OST", strategy, got)
		}
		if strategy == job.RoundRobin && advice.Predicted != advice.Default {
			t.Errorf("strategy default gives %g, and the default is %g", advice.Predicted, advice.Default)
		}
	}
	for strategy, rate := range rates {
		if rate > rates[job.Best] {
			t.Errorf("%s gives %g, more than best's %g", strategy, rate, rates[job.Best])
		}
	}
}

func TestPlanEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, spec := range []job.Spec{smallJob(), corner(), with(func(s *job.Spec) { s.Writers = 2 }),
		with(func(s *job.Spec) { s.Existing = slices.Repeat([]job.Layout{{OSTs: []int{1}}}, 16) })} {
		if _, err := Plan(ctx, small(), spec, Options{}); !errors.Is(err, context.Canceled) {
			t.Errorf("Plan(%+v) = %v, want it cancelled", spec, err)
		}
	}
}
