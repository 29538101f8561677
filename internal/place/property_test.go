package place

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// subsets returns every choice of k of the numbers below n.
func subsets(n, k int) (all [][]int) {
	if k == 0 {
		return [][]int{nil}
	}
	for last := k - 1; last < n; last++ {
		for _, rest := range subsets(last, k-1) {
			all = append(all, append(slices.Clone(rest), last))
		}
	}
	return all
}

// bruteForce returns the best bandwidth of any plan with a file for each rank, by trying them all.
// It skips only plans that are no better than the best, or than atLeast, before they are complete.
func bruteForce(state *site.State, spec job.Spec, ranks []site.NodeID, atLeast float64) float64 {
	tracer, loads := site.Tracer{State: state}, make([]float64, state.Site.Resources())
	layouts, shortest := subsets(len(state.OSTs), spec.StripeCount), float64(len(ranks))*float64(spec.BytesPerRank)/atLeast
	paths := make([][][]site.Use, len(ranks))
	for rank, node := range ranks {
		for _, osts := range layouts {
			var uses []site.Use
			for _, ost := range osts {
				uses, _ = tracer.NetworkPath(uses, node, state.OSTs[ost].Server, site.Direction(spec.Direction), nil)
				uses = state.StoragePath(uses, site.OSTID(ost))
			}
			paths[rank] = append(paths[rank], uses)
		}
	}
	var place func(rank int, seconds float64)
	place = func(rank int, seconds float64) {
		if rank == len(ranks) {
			shortest = seconds
			return
		}
		for _, uses := range paths[rank] {
			bytes, longest := float64(spec.BytesPerRank)/float64(spec.StripeCount), seconds
			for _, use := range uses {
				loads[use.Resource] += use.Share * bytes
				longest = max(longest, loads[use.Resource]/state.Available(use.Resource))
			}
			if longest < shortest*(1-1e-9) {
				place(rank+1, longest)
			}
			for _, use := range uses {
				loads[use.Resource] -= use.Share * bytes
			}
		}
	}
	place(0, 0)
	return float64(len(ranks)) * float64(spec.BytesPerRank) / shortest
}

func TestSearchMatchesBruteForce(t *testing.T) {
	for seed := range 250 {
		g := random(seed)
		state := randomMachine(t, &g, 4, 2+g.below(2), 2)
		spec := job.Spec{Filesystem: "fs", Nodes: "c[0-3]", RanksPerNode: 1, BytesPerRank: 6 * gib,
			StripeCount: pick(&g, 1, 1, 2, 3), Direction: pick(&g, "read", "write"), Writers: pick(&g, 0, 0, 2)}
		if spec.StripeCount == 1 {
			spec.RanksPerNode += g.below(2)
		}
		// Advice may hedge against loads that yield, so this asks the search itself.
		spec.Effort = DefaultEffort
		r := must(newRequest(state, spec))(t)
		p := must(r.newPlanner(t.Context(), r.usable(""), false))(t)
		found := must(p.plain())(t).score.Rate
		best := found * 0.99
		for _, writers := range subsets(4, cmp.Or(spec.Writers, 4)) {
			var ranks []site.NodeID
			for _, c := range writers {
				node, _ := state.Site.Node(fmt.Sprint("c", c))
				ranks = append(ranks, slices.Repeat([]site.NodeID{node}, spec.RanksPerNode)...)
			}
			best = bruteForce(state, spec, ranks, best)
		}
		if !near(found, best) || p.bound.rate < best*(1-1e-6) {
			t.Errorf("seed %d, %d stripes, %d writers: predicted %.5g with bound %.5g, and brute force finds %.5g",
				seed, spec.StripeCount, spec.Writers, found, p.bound.rate, best)
		}
	}
}

func randomSpec(g *random, clients, osts int) job.Spec {
	spec := job.Spec{
		Filesystem: "fs", Nodes: fmt.Sprintf("c[0-%d]", clients-1), RanksPerNode: 1 + g.below(4),
		Distribution: pick(g, job.Block, job.Cyclic), Direction: pick(g, "read", "write"),
		Pattern:      pick(g, job.FilePerProcess, job.FilePerProcess, job.SharedFile, job.SharedFile, job.SingleWriter),
		BytesPerRank: pick[int64](g, 1, 47_008, 3<<20, 100_000_000, gib, 9*gib),
		StripeCount:  pick(g, 0, 0, 1, 2, 3), Steer: g.below(3) == 0, Effort: 1, Explain: true,
		Strategy: pick(g, job.Best, job.Best, job.Best, pick(g, job.Strategies...)),
	}
	switch g.below(4) {
	case 0:
		spec.Writers = 1
		if spec.Pattern != job.SingleWriter {
			spec.Writers += g.below(clients)
		}
	case 1:
		spec.RanksPerNode, spec.TasksPerNode = 0, fmt.Sprintf("3(x%d),0,1", clients-2)
	}
	if g.below(2) == 0 {
		spec.TransferSize = min(pick[int64](g, 4096, 47_008, 1<<20, 32<<20), spec.BytesPerRank)
		spec.Strided = spec.Pattern == job.SharedFile && g.below(2) == 0
	}
	_, ranks, files, _ := spec.Count()
	if spec.Pattern == job.SharedFile {
		spec.SharedFiles = min(pick(g, 1, 1, 2, 5), ranks)
		files = spec.SharedFiles
	}
	spec.SizeUnknown = g.below(8) == 0
	if g.below(6) == 0 {
		spec.Layout = pick(g, []job.Component{{End: -1, StripeCount: 2}}, []job.Component{{End: -1, ExtensionSize: gib}}, layered())
	}
	if spec.StripeCount == 0 && g.below(4) == 0 {
		for range files {
			first := g.below(osts - 1)
			spec.Existing = append(spec.Existing, job.Layout{OSTs: []int{first, first + 1}[:1+g.below(2)], StripeSize: 1 << 20})
		}
	}
	return spec
}

func breakSomething(g *random, state *site.State) {
	fs := &state.Site.Filesystems[0]
	fs.Overstriping = g.below(4) == 0
	if g.below(5) == 0 {
		fs.Layout = []site.Component{{End: 1 << 20, OnMDT: true}, {End: 64 << 20, StripeCount: 1, StripeSize: 1 << 20},
			{End: -1, StripeCount: pick(g, 2, 4, -1), StripeSize: 4 << 20}}[g.below(2):]
	}
	for id := range state.OSTs {
		switch ost := &state.OSTs[id]; g.below(16) {
		case 0:
			ost.Status = pick(g, site.OSTDegraded, site.OSTClosed, site.OSTFull, site.OSTReadOnly)
		case 1:
			ost.Capacity, ost.Free = 100*gib, int64(g.below(12))*gib
		case 2:
			ost.Server = site.ServerID(g.below(len(state.Site.Servers)))
		case 3:
			ost.Bandwidth = 100e6
		}
	}
	if g.below(3) == 0 {
		for resource := range state.Streams {
			state.Streams[resource].Count = float64(g.below(4))
		}
	}
	if len(state.Routers) > 0 && g.below(2) == 0 {
		state.Routers[g.below(len(state.Routers))] = site.RouterDown
	}
}

// TestAdviceIsAlwaysValid draws every kind of job on every kind of machine.
func TestAdviceIsAlwaysValid(t *testing.T) {
	const draws = 600
	planned := 0
	for seed := range draws {
		g := random(seed)
		clients := 3 + g.below(8)
		state := randomMachine(t, &g, clients, 4, 3)
		breakSomething(&g, state)
		spec := randomSpec(&g, clients, len(state.OSTs))
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			before := state.Clone()
			advice, err := Plan(t.Context(), state, spec, Options{})
			if fault, ok := errors.AsType[*job.Fault](err); ok && fault.Transient && slices.Contains(state.Routers, site.RouterDown) {
				return
			} else if ok && fault.Key == "bytes_per_rank" && spec.BytesPerRank >= gib {
				return
			} else if err != nil {
				t.Fatalf("Plan(%+v): %v", spec, err)
			}
			planned++
			checkAdvice(t, state, spec, advice)
			if t.Failed() {
				t.Logf("%+v: %s", spec, advice.Reason)
			}
			if !reflect.DeepEqual(before, state) {
				t.Error("planning changed the state")
			}
			if seed%4 == 0 && !reflect.DeepEqual(advise(t, state, spec), advice) {
				t.Error("the same input gave another plan")
			}
		})
	}
	if planned < draws*3/4 {
		t.Errorf("only %d of %d jobs were planned", planned, draws)
	}
}

func checkAdvice(t *testing.T, state *site.State, spec job.Spec, advice *job.Advice) {
	fs := &state.Site.Filesystems[0]
	_, ranks, files, _ := spec.Count()
	if len(advice.Files) != files || advice.Ranks != ranks {
		t.Fatalf("%d files and %d ranks, want %d and %d", len(advice.Files), advice.Ranks, files, ranks)
	}
	transfers := must(Transfers(state, spec, advice))(t)
	if len(transfers) == 0 {
		if !advice.Abstain || len(fs.Layout)+len(spec.Layout) == 0 {
			t.Error("no data is on OSTs")
		}
		return
	}
	if got := reference(t, state, spec.Direction, transfers, site.Firm); !near(got, advice.Predicted) {
		t.Errorf("predicted %g, and the tracer gives %g", advice.Predicted, got)
	}
	stored, total := map[site.OSTID]float64{}, 0.0
	for _, transfer := range transfers {
		stored[transfer.OST] += transfer.Bytes
		total += transfer.Bytes
	}
	if want := float64(ranks) * float64(spec.BytesPerRank); len(fs.Layout)+len(spec.Layout) == 0 && !near(total, want) {
		t.Errorf("%g bytes move, want %g", total, want)
	}
	checkNodes(t, spec, advice)
	if gain := advice.Gain; advice.Default > 0 && (gain.Low > advice.Predicted/advice.Default*(1+1e-9) || gain.High < advice.Predicted/advice.Default*(1-1e-9)) {
		t.Errorf("the gain %v leaves out %g over %g", gain, advice.Predicted, advice.Default)
	}
	if !advice.Abstain && advice.Gain.Low < noLoss && !strings.Contains(advice.Reason, "no live route") && !strings.Contains(advice.Reason, "slow OST") {
		t.Errorf("a gain of %v is followed", advice.Gain)
	}
	if spec.Strategy == job.RoundRobin || len(advice.Files[0].OSTs) == 0 {
		return // Lustre's own choice, with Lustre's own care
	}
	if advice.Predicted > advice.UpperBound {
		t.Errorf("predicted %g is above the bound %g", advice.Predicted, advice.UpperBound)
	}
	if score, err := Evaluate(state, spec, advice); err != nil || !near(score.Rate, advice.Predicted) {
		t.Errorf("Evaluate = %g, %v; want %g", score.Rate, err, advice.Predicted)
	} else if want := reference(t, state, spec.Direction, transfers, site.Yielding); !near(score.Yielding, want) {
		t.Errorf("if loads yield the rate is %g, and the tracer gives %g", score.Yielding, want)
	}
	for i, file := range advice.Files {
		if advice.Existing {
			if !slices.Equal(file.OSTs, spec.Existing[i].OSTs) {
				t.Errorf("existing file %d has moved to %v", i, file.OSTs)
			}
			continue
		}
		if size := file.StripeSize; size%job.StripeUnit != 0 || size > job.MaxStripeSize || size < spec.TransferSize && file.Components == nil {
			t.Errorf("stripe size %d", size)
		}
		if spec.StripeCount > 0 && len(file.OSTs) != spec.StripeCount {
			t.Errorf("file %d has OSTs %v", i, file.OSTs)
		}
		if !fs.Overstriping && len(slices.Compact(slices.Sorted(slices.Values(file.OSTs)))) != len(file.OSTs) {
			t.Errorf("file %d repeats an OST: %v", i, file.OSTs)
		}
	}
	for ost, bytes := range stored {
		now := state.OSTs[ost]
		if !advice.Existing && (now.Status != site.OSTActive || now.Free >= 0 && bytes > float64(now.Free)-fs.Reserve*float64(now.Capacity)) {
			t.Errorf("%g bytes go to OST %d, which is %+v", bytes, ost, now)
		}
	}
}

// checkNodes checks that ranks are where the job put them, or on distinct writers of its own.
func checkNodes(t *testing.T, spec job.Spec, advice *job.Advice) {
	nodes := must(hostlist.Expand(spec.Nodes))(t)
	if spec.Writers > 0 {
		writers := must(hostlist.Expand(advice.Writers))(t)
		if nodes = slices.DeleteFunc(nodes, func(n string) bool { return !slices.Contains(writers, n) }); !slices.Equal(nodes, writers) || len(writers) != spec.Writers {
			t.Fatalf("writers are %s", advice.Writers)
		}
	}
	rankNodes := must(spec.RankNodes())(t)
	var got, want []string
	for _, file := range advice.Files {
		got, want = append(got, file.Node), append(want, nodes[rankNodes[file.Rank]])
	}
	if advice.Existing {
		slices.Sort(got)
		slices.Sort(want)
	}
	if !slices.Equal(got, want) {
		t.Errorf("files are on nodes %v, want %v", got, want)
	}
}

// TestSharedFileBytes follows a shared file's ranks one stripe unit at a time.
func TestSharedFileBytes(t *testing.T) {
	state := small()
	for seed := range 200 {
		g := random(seed)
		const unit = job.StripeUnit / 2
		block, turn := 1+g.below(40), 0
		spec := smallJob()
		spec.Pattern, spec.Distribution, spec.BytesPerRank = job.SharedFile, pick(&g, job.Block, job.Cyclic), int64(block*unit)
		if g.below(2) == 0 {
			spec.RanksPerNode, spec.TasksPerNode = 0, fmt.Sprintf("%d,0,3,%d", g.below(40), g.below(9))
		}
		if spec.Strided = g.below(2) == 0; spec.Strided {
			turn = 1 + g.below(block)
			spec.TransferSize = int64(turn * unit)
		}
		size, osts := 2*(1+g.below(6)), []int{3, 1, 4, 15, 9, 2, 6}[:1+g.below(7)]
		rankNodes, nodes := must(spec.RankNodes())(t), must(hostlist.Expand(spec.Nodes))(t)
		want, offset := map[string]float64{}, 0
		for left := block; left > 0; left -= turn {
			if turn == 0 || turn > left {
				turn = left
			}
			for _, node := range rankNodes {
				for range turn {
					want[fmt.Sprint(nodes[node], " ", osts[offset/size%len(osts)])] += unit
					offset++
				}
			}
		}
		got := map[string]float64{}
		for _, transfer := range must(Transfers(state, spec, &job.Advice{Files: []job.File{{OSTs: osts, StripeSize: int64(size * unit)}}}))(t) {
			got[fmt.Sprint(state.Site.Nodes[transfer.Node].Name, " ", state.Site.OSTs[transfer.OST].Index)] += transfer.Bytes
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %+v in stripes of %d on %v:\n got %v\nwant %v", seed, spec, size*unit, osts, got, want)
		}
	}
}
