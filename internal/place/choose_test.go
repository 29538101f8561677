package place

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

// flat is a machine like today's: 64 nodes with ports of 25 GB/s, and OSTs of 8 GB/s, one to a server, in two pools.
// Its default is one stripe.
func flat(t testing.TB, osts int) *site.State {
	var yaml, nodes strings.Builder
	fmt.Fprintf(&yaml, `{version: 1, name: flat, nodes: nodes.csv, fabric: {injection: 25GB/s, flat: true}, filesystems: [{
		name: fs, ost_bandwidth: 8GB/s, server_bandwidth: 8GB/s, layout: [{stripe_count: 1, stripe_size: 1MiB}],
		pools: {flash: [0-3], disk: [4-%d]}, servers: [`, osts-1)
	nodes.WriteString("name,role\n")
	for i := range osts {
		fmt.Fprintf(&yaml, "{name: oss%d, osts: [%d]},", i, i)
		fmt.Fprintf(&nodes, "oss%d,server\n", i)
	}
	for i := range 64 {
		fmt.Fprintf(&nodes, "c%d,compute\n", i)
	}
	return site.NewState(sitetest.Parse(t, strings.ReplaceAll(yaml.String(), "\t", " ")+"]}]}", nodes.String(), ""))
}

func flatJob(nodes int, pattern job.Pattern) job.Spec {
	return job.Spec{Filesystem: "fs", Nodes: fmt.Sprintf("c[0-%d]", nodes-1), RanksPerNode: 4, BytesPerRank: 4 * gib, Pattern: pattern}
}

// layered is a default that starts on the MDT and ends in a component that extends itself.
func layered() []job.Component {
	return []job.Component{
		{End: 1 << 20, OnMDT: true, StripeSize: 1 << 20},
		{End: 8 << 20, StripeCount: 1, StripeSize: 1 << 20},
		{End: -1, StripeCount: 1, StripeSize: 1 << 20, ExtensionSize: 16 * gib},
	}
}

func TestAOneStripeDefaultIsWidenedNoFurtherThanHelps(t *testing.T) {
	advice := advise(t, flat(t, 366), flatJob(8, job.SharedFile))
	// Eight ports carry what 25 OSTs do.
	if count := len(advice.Files[0].OSTs); advice.Abstain || count < 25 || count > 32 || !near(advice.Predicted, 200e9) || advice.Gain.Low < 24.9 {
		t.Errorf("%d stripes give %g, a gain of %v (%s)", count, advice.Predicted, advice.Gain, advice.Reason)
	}
	if p := advice.Plain; p.Command != "lfs setstripe -c 32 -S 4M DIR" || !p.Enough || !near(p.Gain.Low, 25) {
		t.Errorf("the plain count is %+v", p)
	}
}

func TestAClientsLimitKeepsLayoutsNarrow(t *testing.T) {
	state := flat(t, 32)
	state.Site.ClientBandwidth = 2e9
	advice := advise(t, state, flatJob(8, job.SharedFile))
	if count := len(advice.Files[0].OSTs); count != 2 || !near(advice.Predicted, 16e9) || advice.Plain.StripeCount != 2 {
		t.Errorf("%d stripes give %g and the plain count is %d, want 2 for 16 GB/s", count, advice.Predicted, advice.Plain.StripeCount)
	}
}

// On Perlmutter 64 ranks were measured to write one file far faster on 64 stripes than on 366.
func TestWiderIsNotAlwaysBetter(t *testing.T) {
	state, spec := flat(t, 366), flatJob(16, job.SharedFile)
	rate := func(count int) float64 {
		spec.StripeCount = count
		return must(EvaluateDefault(state, spec))(t).Rate
	}
	if narrow, wide := rate(64), rate(366); wide > narrow/2 {
		t.Errorf("64 stripes give %g and 366 give %g", narrow, wide)
	}
	spec.Direction = "read"
	if narrow, wide := rate(64), rate(366); wide < narrow {
		t.Errorf("for reads, 64 stripes give %g and 366 give %g", narrow, wide)
	}
}

func TestNeverLosesToAPlainCount(t *testing.T) {
	for name, spoil := range map[string]func(*site.State){
		"quiet": func(*site.State) {},
		"slow":  func(s *site.State) { s.OSTs[3].Bandwidth = 800e6 },
		"busy": func(s *site.State) {
			for id := range s.OSTs {
				s.AddOSTLoad(site.OSTID(id), float64(1+id*id%9)*800e6)
			}
		},
		"busy, with streams": func(s *site.State) {
			for id := range s.OSTs {
				s.AddOSTLoad(site.OSTID(id), float64(1+id*id%9)*800e6)
				s.Streams[s.Site.Resource(site.KindOST, id)].Count = float64(1 + id%5)
			}
		},
		"failed over": func(s *site.State) { s.OSTs[3].Server = s.OSTs[2].Server },
	} {
		for _, spec := range []job.Spec{flatJob(1, job.FilePerProcess), flatJob(8, job.FilePerProcess), flatJob(8, job.SharedFile), flatJob(64, job.SharedFile)} {
			state := flat(t, 32)
			spoil(state)
			advice := advise(t, state, spec)
			ours := must(Evaluate(state, spec, advice))(t)
			if advice.Abstain {
				ours = must(EvaluateDefault(state, spec))(t)
			}
			for _, count := range []int{1, 4, 16, 32} {
				spec.StripeCount = count
				if plain := must(EvaluateDefault(state, spec))(t); ours.Yielding < 0.95*plain.Yielding {
					t.Errorf("%s, %s on %s: %g (%s), and %d stripes give %g", name, spec.Pattern, spec.Nodes, ours.Yielding, advice.Reason, count, plain.Yielding)
				}
			}
		}
	}
}

func TestTheDirectorysDefaultIsTheBaseline(t *testing.T) {
	state, spec := flat(t, 36), flatJob(8, job.SharedFile)
	spec.Layout = []job.Component{{End: -1, StripeCount: 32, Pool: "disk"}}
	if advice := advise(t, state, spec); !advice.Abstain || !near(advice.Default, 200e9) || advice.Pool != "disk" || stripesByOST(advice)[0] > 0 {
		t.Errorf("a directory that is wide enough gives %+v", advice)
	}
	spec.Layout[0].StripeCount, spec.StripeCount = 1, 4
	if advice := advise(t, state, spec); advice.Abstain || !near(advice.Gain.High, 4) {
		t.Errorf("a job's own count of 4 in a directory of 1: %s", advice.Reason)
	}
}

func TestWithNoLayoutASharedFileIsTakenToBeOnEveryOST(t *testing.T) {
	advice := advise(t, roomy(), with(func(s *job.Spec) { s.Pattern = job.SharedFile }))
	if !near(advice.Default, 12e9) || !near(advice.OneStripe, 800e6) || !strings.Contains(advice.DefaultLayout, "every OST, assumed") {
		t.Errorf("the default is %g on %s, and one stripe gives %g", advice.Default, advice.DefaultLayout, advice.OneStripe)
	}
}

func TestPlainLayoutsStayInTheSitesPool(t *testing.T) {
	state, spec := flat(t, 32), flatJob(64, job.SharedFile)
	state.Site.Filesystems[0].PlainPool = "disk"
	advice := advise(t, state, spec)
	if len(advice.Files[0].OSTs) != 28 || stripesByOST(advice)[0] > 0 || advice.Pool != "disk" || !strings.Contains(advice.Plain.Command, "-p disk") {
		t.Errorf("got OSTs %v in pool %q, and %s", advice.Files[0].OSTs, advice.Pool, advice.Plain.Command)
	}
	spec.Pool = "flash"
	if _, err := Plan(t.Context(), state, spec, Options{}); err == nil || !strings.Contains(err.Error(), "only in pool disk") {
		t.Errorf("a job in another pool gets %v", err)
	}
}

func TestADirectorysComponentsKeepTheirKinds(t *testing.T) {
	state, spec := flat(t, 32), flatJob(8, job.SharedFile)
	spec.Layout = layered()
	spec.Layout[1].Pool, spec.Layout[2].Pool = "flash", "disk"
	advice := advise(t, state, spec)
	want := append(spec.Layout[:2:2], spec.Layout[2])
	want[2].StripeCount = 28
	if got := advice.Files[0].Components; advice.Abstain || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v (%s), want %+v", got, advice.Reason, want)
	}
	if score := must(Evaluate(state, spec, advice))(t); !near(score.Rate, advice.Predicted) {
		t.Errorf("Evaluate gives %g, and the advice says %g", score.Rate, advice.Predicted)
	}
}

func TestFilesOfUnknownSizeStartOnOneStripeAndWiden(t *testing.T) {
	for want, spec := range map[string]job.Spec{
		"lfs setstripe -E 16M -c 1 -S 4M -E 256M -c 4 -S 4M -E -1 -c 32 -S 4M DIR": flatJob(8, job.SharedFile),
		"lfs setstripe -E 4G -c 1 -S 4M -E -1 -c 4 -S 4M DIR":                      flatJob(8, job.FilePerProcess),
	} {
		spec.SizeUnknown = true
		file := advise(t, flat(t, 32), spec).Files[0]
		if got := job.Setstripe(file.Components); got != want {
			t.Errorf("%s: got %s, want %s", spec.Pattern, got, want)
		}
		for _, c := range file.Components[1:] {
			if c.OSTs != nil {
				t.Errorf("%s: a later component names OSTs %v, and one that closed would fail a write", spec.Pattern, c.OSTs)
			}
		}
	}
}

func TestAFileOfUnknownSizeNeedNotFitOnOneOST(t *testing.T) {
	state, spec := flat(t, 32), flatJob(8, job.SharedFile)
	for id := range state.OSTs {
		state.OSTs[id].Free = 20 * gib
	}
	spec.SizeUnknown = true
	if advice := advise(t, state, spec); advice.Abstain || len(advice.Files[0].Components) != 3 {
		t.Errorf("got %+v: %s", advice.Files, advice.Reason)
	}
}

func TestUnalignedBlocksGetSmallStripes(t *testing.T) {
	spec := flatJob(8, job.SharedFile)
	spec.BytesPerRank = 1e9
	if advice := advise(t, flat(t, 32), spec); advice.Files[0].StripeSize > 4<<20 || advice.Predicted < 198e9 {
		t.Errorf("stripes of %d give %g", advice.Files[0].StripeSize, advice.Predicted)
	}
}

// The work of planning shows in the memory that it takes, which a busy machine does not change.
func TestASharedFileCostsNothingForEachRank(t *testing.T) {
	for _, spec := range []job.Spec{{}, {Distribution: job.Cyclic}, {Writers: 4}, {Strided: true, TransferSize: 4096}, {Strategy: job.Dillow}} {
		spec.Filesystem, spec.Nodes, spec.Pattern, spec.RanksPerNode, spec.BytesPerRank = "scratch", "nid[092-099]", job.SharedFile, 1_250_000, 64<<10
		state := small()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(Evaluate(state, spec, advise(t, state, spec)))(t)
		runtime.ReadMemStats(&after)
		if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 8<<20 {
			t.Errorf("%+v took %d bytes", spec, bytes)
		}
	}
}

// Every OST alike gains a quarter if the loads give way, and loses if they do not, since by default the busiest
// OST is likely to get the lesser number of files. A little less on that OST keeps the gain and cannot lose.
func TestKeepsUpWithAPlainCountThatMayLose(t *testing.T) {
	state := flat(t, 32)
	for id := range state.OSTs {
		state.AddOSTLoad(site.OSTID(id), 1e9)
	}
	state.AddOSTLoad(5, 5.5e9)
	for _, nodes := range []int{17, 25, 42} {
		spec := flatJob(nodes, job.FilePerProcess)
		advice := advise(t, state, spec)
		ours := must(Evaluate(state, spec, advice))(t)
		spec.StripeCount = 32
		if plain := must(EvaluateDefault(state, spec))(t); advice.Abstain || ours.Yielding < 0.97*plain.Yielding {
			t.Errorf("%d nodes: %g (%s), and 32 stripes give %g", nodes, ours.Yielding, advice.Reason, plain.Yielding)
		}
	}
}

func TestAPlainCountThatLosesIsNeverAllThatAJobNeeds(t *testing.T) {
	for name, layout := range map[string][]job.Component{
		"plain":       {{End: -1, StripeCount: 8, StripeSize: 1 << 20}},
		"progressive": {{End: 1 << 20, StripeCount: 1, StripeSize: 1 << 20}, {End: -1, StripeCount: 8, StripeSize: 1 << 20}},
	} {
		// The planner tries no count that needs the two full OSTs, but the default has one.
		state, spec := nearlyFull(flat(t, 8), 2), flatJob(16, job.SharedFile)
		spec.Layout = layout
		if p := advise(t, state, spec).Plain; p.Gain.Low < noLoss && (p.Enough || name == "plain") {
			t.Errorf("%s: the plain count is %+v", name, p)
		}
	}
}
