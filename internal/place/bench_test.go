package place

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/testenv"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// sharedCase loads one of the referee's cases, on another site if one is named.
func sharedCase(t testing.TB, name, siteName string) (*site.State, job.Spec) {
	t.Helper()
	folder := testenv.Shared(t, "cases", name)
	if siteName == "" {
		text := must(os.ReadFile(filepath.Join(folder, "case.yaml")))(t)
		siteName = string(regexp.MustCompile(`sites/([^/]+)/`).FindSubmatch(text)[1])
	}
	statePath := filepath.Join(folder, "state.yaml")
	if _, err := os.Stat(statePath); err != nil {
		statePath = ""
	}
	machine := must(sitefile.Load(testenv.Shared(t, "sites", siteName, "site.yaml")))(t)
	spec, _, err := job.Load(filepath.Join(folder, "job.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return must(sitefile.LoadState(machine, statePath))(t), spec
}

func benchmarkPlan(b *testing.B, state *site.State, spec job.Spec) {
	b.ReportAllocs()
	var advice *job.Advice
	for b.Loop() {
		advice = must(Plan(b.Context(), state, spec, Options{}))(b)
	}
	b.ReportMetric(advice.Predicted/1e9, "modelled-GB/s")
	b.ReportMetric(100*advice.Predicted/advice.UpperBound, "%-of-bound")
}

func BenchmarkCases(b *testing.B) {
	for _, folder := range must(os.ReadDir(testenv.Shared(b, "cases")))(b) {
		b.Run(folder.Name(), func(b *testing.B) {
			state, spec := sharedCase(b, folder.Name(), "")
			benchmarkPlan(b, state, spec)
		})
	}
	b.Run("titan-whole-leaf", func(b *testing.B) {
		state, spec := sharedCase(b, "titan-whole", "titan-leaf")
		benchmarkPlan(b, state, spec)
	})
}

// busyBlueWaters returns the preset with some of its links and OSTs in use, and its compute nodes.
func busyBlueWaters(t testing.TB) (*site.State, []site.NodeID) {
	state := site.NewState(must(sitefile.Load("preset:blue-waters"))(t))
	chance := random(1)
	addLoad(state, &chance, 20)
	return state, computeNodes(state.Site)
}

func computeNodes(s *site.Site) (nodes []site.NodeID) {
	for id, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			nodes = append(nodes, site.NodeID(id))
		}
	}
	return nodes
}

// addLoad gives one link in every so many, and a quarter of the OSTs, some of others' traffic.
func addLoad(state *site.State, chance *random, every int) {
	s := state.Site
	for link := range site.Resource(s.Fabric.Links()) {
		if chance.below(every) == 0 {
			state.Load[link] = s.Bandwidth(link) * float64(chance.below(100)) / 100
		}
	}
	for id, ost := range s.OSTs {
		if chance.below(4) == 0 {
			state.AddOSTLoad(site.OSTID(id), ost.Bandwidth*float64(chance.below(100))/100)
		}
	}
}

func names(s *site.Site, nodes []site.NodeID) string {
	return (&request{destinations: &destinations{site: s}}).hostList(nodes)
}

// BenchmarkFiles shows how time and memory grow with a job, ten times the files at each step.
func BenchmarkFiles(b *testing.B) {
	state, nodes := busyBlueWaters(b)
	for _, count := range []int{16, 160, 1600, 16000} {
		b.Run(fmt.Sprint(16*count), func(b *testing.B) {
			benchmarkPlan(b, state, job.Spec{
				Filesystem: "scratch", Nodes: names(state.Site, nodes[:count]), RanksPerNode: 16, BytesPerRank: 1 << 30, StripeCount: 1})
		})
	}
}

// BenchmarkRanks shows that a shared file costs no more to plan for having more ranks on its nodes.
func BenchmarkRanks(b *testing.B) {
	for _, distribution := range []job.Distribution{job.Block, job.Cyclic} {
		for _, perNode := range []int{1250, 1_250_000} {
			b.Run(fmt.Sprint(distribution, "/", 8*perNode), func(b *testing.B) {
				benchmarkPlan(b, small(), job.Spec{Filesystem: "scratch", Nodes: "nid[092-099]", RanksPerNode: perNode,
					Distribution: distribution, Pattern: job.SharedFile, BytesPerRank: 64 << 10})
			})
		}
	}
}

func BenchmarkEvaluate(b *testing.B) {
	state, nodes := busyBlueWaters(b)
	for _, count := range []int{8, 256} {
		spec := job.Spec{Filesystem: "scratch", Nodes: names(state.Site, nodes[:count]), RanksPerNode: 16, BytesPerRank: 1 << 30, StripeCount: 1}
		advice := must(Plan(b.Context(), state, spec, Options{}))(b)
		b.Run(fmt.Sprint(16*count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(Evaluate(state, spec, advice))(b)
			}
		})
	}
}

// crowd adds 500 jobs of 32 nodes that take a quarter of the OSTs' bandwidth, with their streams if counted.
func crowd(b *testing.B, state *site.State, counted bool) {
	s, nodes := state.Site, computeNodes(state.Site)
	for i := range 500 {
		fs := s.Filesystems[s.OSTs[i*len(s.OSTs)/500].Filesystem]
		spec := job.Spec{Filesystem: fs.Name, Nodes: names(s, nodes[32*i:][:32]), RanksPerNode: 4, BytesPerRank: gib, StripeCount: 1}
		score := must(EvaluateDefault(state, spec))(b)
		for j, use := range score.Bytes {
			state.Load[use.Resource] += use.Share / score.Total * s.OSTs[0].Bandwidth * float64(len(s.OSTs)) / 4 / 500
			if counted {
				state.Streams[use.Resource].Count += score.Streams[j]
			}
		}
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkSmallJob plans 128 ranks with the count chosen, in another part of Blue Waters each time.
// It reports the CPU time of the whole process, the garbage collector's included.
func BenchmarkSmallJob(b *testing.B) {
	busy, nodes := busyBlueWaters(b)
	states := map[string]*site.State{"busy": busy, "idle": site.NewState(busy.Site), "crowded": site.NewState(busy.Site), "counted": site.NewState(busy.Site)}
	crowd(b, states["crowded"], false)
	crowd(b, states["counted"], true)
	jobs := map[string]job.Spec{
		"8-nodes":               {RanksPerNode: 16},
		"32-nodes":              {RanksPerNode: 4},
		"32-nodes-shared":       {RanksPerNode: 4, Pattern: job.SharedFile},
		"128-nodes":             {RanksPerNode: 1},
		"128-nodes-home":        {RanksPerNode: 1, Filesystem: "home"},
		"128-nodes-read":        {RanksPerNode: 1, Direction: "read"},
		"128-nodes-shared":      {RanksPerNode: 1, Pattern: job.SharedFile},
		"128-nodes-shared-read": {RanksPerNode: 1, Pattern: job.SharedFile, Direction: "read"},
	}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		for _, kind := range slices.Sorted(maps.Keys(jobs)) {
			spec := jobs[kind]
			b.Run(name+"/"+kind, func(b *testing.B) {
				var seconds []float64
				var rate, share, stripes float64
				for i := 0; b.Loop(); i++ {
					spec.Filesystem, spec.BytesPerRank = cmp.Or(spec.Filesystem, "scratch"), gib
					spec.Nodes = names(busy.Site, nodes[1009*i%(len(nodes)-128):][:128/spec.RanksPerNode])
					start := cpuSeconds()
					advice := must(Plan(b.Context(), states[name], spec, Options{}))(b)
					seconds = append(seconds, cpuSeconds()-start)
					rate, share, stripes = rate+advice.Predicted, share+advice.Predicted/advice.UpperBound, stripes+float64(len(advice.Files[0].OSTs))
				}
				slices.Sort(seconds)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(1e3*seconds[len(seconds)/2], "p50-CPU-ms")
				b.ReportMetric(1e3*seconds[(len(seconds)-1)*99/100], "p99-CPU-ms")
				b.ReportMetric(rate/float64(b.N)/1e9, "modelled-GB/s")
				b.ReportMetric(100*share/float64(b.N), "%-of-bound")
				b.ReportMetric(stripes/float64(b.N), "stripes")
			})
		}
	}
}
