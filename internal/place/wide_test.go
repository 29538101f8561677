package place

import (
	"fmt"
	"reflect"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

// On half of the machines the servers answer through all routers, so all nodes have the same ones and the bound counts them.
func TestWideFilesAreValidAndWithinTheBound(t *testing.T) {
	for seed := range 150 {
		g := random(seed)
		clients := 3 + g.below(8)
		state := randomMachine(t, &g, clients, 4, 6)
		breakSomething(&g, state)
		for id := range state.Routers {
			state.Routers[id] = site.RouterUp
		}
		state.Site.ReturnPath = pick(&g, state.Site.ReturnPath, site.ReturnAny)
		spec := randomSpec(&g, clients, len(state.OSTs))
		spec.StripeCount, spec.BytesPerRank, spec.Existing, spec.Strategy = pick(&g, 0, wideCount, 13), 100_000_000, nil, job.Best
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			explained := advise(t, state, spec)
			checkAdvice(t, state, spec, explained)
			// Without an explanation, scores pass over the links that cannot be the bottleneck.
			spec.Explain, explained.Explanation = false, nil
			if advice := advise(t, state, spec); !reflect.DeepEqual(advice, explained) {
				t.Errorf("with an explanation the advice is\n%+v\nand without\n%+v", explained, advice)
			}
		})
	}
}

// Each four routers of 2,000 MB/s serve twelve OSTs of 680 MB/s, and home has twelve such groups.
func TestRoutersThatAllNodesShareSetTheBound(t *testing.T) {
	state := site.NewState(must(sitefile.Load("preset:blue-waters"))(t))
	nodes := names(state.Site, computeNodes(state.Site)[:128])
	advice := advise(t, state, job.Spec{Filesystem: "home", Nodes: nodes, BytesPerRank: gib, Explain: true})
	if want := 12 * 4 * 2000e6; !near(advice.UpperBound, want) || advice.Explanation.Bound != boundByRouters || advice.Predicted < want*nearlyAll {
		t.Errorf("the plan has %g of %g, which is %s; want nearly %g", advice.Predicted, advice.UpperBound, advice.Explanation.Bound, want)
	}
}

func TestWideFilesTakeTheEmptierOSTsBehindAnyRouters(t *testing.T) {
	state := site.NewState(must(sitefile.Load("preset:blue-waters"))(t))
	fuller := func(ost int) bool { return state.Site.Servers[state.OSTs[ost].Server].Net%2 == 0 }
	for id := range state.OSTs {
		state.OSTs[id].Free = state.OSTs[id].Capacity
		if fuller(id) {
			state.OSTs[id].Free -= state.OSTs[id].Capacity / 10
		}
	}
	nodes := names(state.Site, computeNodes(state.Site)[:8])
	advice := advise(t, state, job.Spec{Filesystem: "scratch", Nodes: nodes, BytesPerRank: gib, StripeCount: 16})
	for index := range stripesByOST(advice) {
		if ost, _ := state.Site.OST(state.Site.Filesystem("scratch"), index); fuller(int(ost)) {
			t.Errorf("OST %d is fuller than half of the others, and has a stripe", index)
		}
	}
}

// The nodes' own ports would allow 640 GB/s, and tracing all of their routes would take more than the search's work.
func TestALoadedLinkNextToAFewNodesIsProvedToBeTheLimit(t *testing.T) {
	state, nodes := busyBlueWaters(t)
	advice := advise(t, state, job.Spec{Filesystem: "scratch", Nodes: names(state.Site, nodes[:128]), BytesPerRank: gib, StripeCount: 1, Explain: true})
	if !near(advice.Predicted, advice.UpperBound) || advice.Explanation.Bound != boundByNetwork {
		t.Errorf("the plan has %g, and the bound of %g is %s", advice.Predicted, advice.UpperBound, advice.Explanation.Bound)
	}
}
