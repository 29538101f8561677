package place

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

func TestUnfitOSTsAreNeverNamed(t *testing.T) {
	for why, spoil := range map[string]func(*site.OSTState){
		"degraded":  func(o *site.OSTState) { o.Status = site.OSTDegraded },
		"inactive":  func(o *site.OSTState) { o.Status = site.OSTInactive },
		"read-only": func(o *site.OSTState) { o.Status = site.OSTReadOnly },
		"closed":    func(o *site.OSTState) { o.Status = site.OSTClosed },
		"full":      func(o *site.OSTState) { o.Status = site.OSTFull },
		"reserve":   func(o *site.OSTState) { o.Free = o.Capacity / 25 },
		"space":     func(o *site.OSTState) { o.Free, o.Promised = o.Capacity/2, o.Capacity/2 },
	} {
		state, spec := roomy(), with(func(s *job.Spec) { s.Explain = true })
		before := advise(t, state, spec)
		spoil(&state.OSTs[7])
		if _, err := Evaluate(state, spec, before); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: the old advice evaluates with %v", why, err)
		}
		advice := advise(t, state, spec)
		if stripesByOST(advice)[7] > 0 {
			t.Errorf("%s: OST 7 is named", why)
		}
		if !slices.ContainsFunc(advice.Explanation.Avoided, func(a job.Avoidance) bool { return a.What == "OST 7" && strings.Contains(a.Why, why) }) {
			t.Errorf("%s: avoided %v", why, advice.Explanation.Avoided)
		}
	}
}

func TestAnOSTGetsOnlyWhatFits(t *testing.T) {
	state := roomy()
	state.Site.Filesystems[0].Reserve = 0
	state.OSTs[7].Free, state.OSTs[7].Promised = 3*gib, gib/2
	if got := stripesByOST(advise(t, state, with(func(s *job.Spec) { s.RanksPerNode, s.StripeCount = 40, 1 })))[7]; got > 2 {
		t.Errorf("an OST with room for 2 files has %d", got)
	}
}

// A long run of small jobs, none of which needs every OST, evens out a file system that starts uneven.
func TestAdviceEvensOutFreeSpace(t *testing.T) {
	state, g := roomy(), random(1)
	nodes := computeNodes(state.Site)
	for id := range state.OSTs {
		state.OSTs[id].Free = state.OSTs[id].Capacity * int64(70+g.below(30)) / 100
	}
	for range 300 {
		spec := job.Spec{Filesystem: "scratch", Nodes: names(state.Site, []site.NodeID{pick(&g, nodes...)}),
			RanksPerNode: 1 + g.below(4), BytesPerRank: 128 * gib, StripeCount: 1}
		for ost, files := range stripesByOST(advise(t, state, spec)) {
			state.OSTs[ost].Free -= int64(files) * spec.BytesPerRank
		}
	}
	if spread := slices.Max(must(newRequest(state, smallJob()))(t).fullness(state.Site.Filesystems[0].OSTs)); spread > 0.05 {
		t.Errorf("the fullest OST has %.0f%% more in use than the emptiest, down from about 30%%; want under 5%%", 100*spread)
	}
}

func TestFullOSTsGetNoMoreThanLustreWouldGiveThem(t *testing.T) {
	for name, spec := range map[string]job.Spec{
		"many files":    with(func(s *job.Spec) { s.RanksPerNode, s.StripeCount = 100, 1 }),
		"count chosen":  smallJob(),
		"a shared file": with(func(s *job.Spec) { s.Pattern = job.SharedFile }),
		"by default":    with(func(s *job.Spec) { s.RanksPerNode, s.Strategy = 100, job.RoundRobin }),
	} {
		state := roomy()
		for id := range state.OSTs {
			state.OSTs[id].Free = state.OSTs[id].Capacity / 2
			if id < 4 {
				state.OSTs[id].Free = state.OSTs[id].Capacity * 7 / 100
			}
		}
		var full, all float64
		for ost, stripes := range stripesByOST(advise(t, state, spec)) {
			if all += float64(stripes); ost < 4 {
				full += float64(stripes)
			}
		}
		if fair := 4 * 7.0 / (4*7 + 12*50); full/all > 1.15*fair {
			t.Errorf("%s: the OSTs at 93%% get %.1f%% of the stripes, and have %.1f%% of the free space", name, 100*full/all, 100*fair)
		}
	}
}

func TestPool(t *testing.T) {
	state, spec := roomy(), with(func(s *job.Spec) { s.Pool, s.StripeCount = "flash", 1 })
	advice := advise(t, state, spec)
	if got := stripesByOST(advice); got[0] != 4 || got[1] != 4 || got[2] != 4 || got[3] != 4 || advice.Pool != "flash" {
		t.Errorf("stripes by OST = %v, want 4 on each of 0-3", got)
	}
	state.Pools[site.Pool{Filesystem: "scratch", Name: "flash"}] = []int{2, 9}
	if _, err := Evaluate(state, spec, advice); err == nil {
		t.Error("advice stays valid after its OSTs have left the pool")
	}
	if got := stripesByOST(advise(t, state, spec)); got[2] != 8 || got[9] != 8 {
		t.Errorf("with the pool as Lustre reports it, stripes by OST = %v", got)
	}
}

func TestFailedOverOSTsShareTheirNewServer(t *testing.T) {
	state := roomy()
	for id := 0; id < 16; id += 4 {
		state.OSTs[id].Server = state.OSTs[2].Server
	}
	if advice := advise(t, state, with(func(s *job.Spec) { s.RanksPerNode, s.StripeCount = 12, 1 })); !near(advice.Predicted, 9e9) {
		t.Errorf("three servers of 3 GB/s give %g", advice.Predicted)
	}
}

func TestAbstainsBelowTheMinimumGain(t *testing.T) {
	state, spec := roomy(), with(func(s *job.Spec) { s.RanksPerNode, s.StripeCount = 40, 1 })
	if advice := advise(t, state, spec); !advice.Abstain || len(advice.Files) != 160 {
		t.Errorf("with nothing to gain: abstain = %t with %d files", advice.Abstain, len(advice.Files))
	}
	state.OSTs[0].Bandwidth = 600e6 // a gain of about 1.25 times
	for _, tt := range []struct {
		site, job float64
		abstain   bool
	}{{0, 0, false}, {0.5, 0, true}, {0.5, 0.1, false}, {0.5, job.AnyGain, false}, {job.AnyGain, 0, false}, {job.AnyGain, 0.5, true}} {
		spec.MinGain = tt.job
		if advice := must(Plan(t.Context(), state, spec, Options{MinGain: tt.site}))(t); advice.Abstain != tt.abstain {
			t.Errorf("%+v: abstain = %t (%s)", tt, advice.Abstain, advice.Reason)
		}
	}
}

func takeDown(state *site.State, nets ...string) {
	for _, name := range nets {
		net, _ := state.Site.Net(name)
		for _, router := range state.Site.Nets[net].Routers {
			state.Routers[router] = site.RouterDown
		}
	}
}

func TestAdvisesWhereTheDefaultWouldHang(t *testing.T) {
	state := roomy()
	takeDown(state, "o2ib2")
	advice := advise(t, state, smallJob())
	if advice.Abstain || !near(advice.Predicted, 6e9) || !strings.Contains(advice.Reason, "no live route") {
		t.Errorf("abstain = %t at %g: %s", advice.Abstain, advice.Predicted, advice.Reason)
	}
}

func TestFaults(t *testing.T) {
	every := func(change func(*site.OSTState)) func(*site.State) {
		return func(state *site.State) {
			for id := range state.OSTs {
				change(&state.OSTs[id])
			}
		}
	}
	for want, tt := range map[string]struct {
		spec      job.Spec
		spoil     func(*site.State)
		transient bool
	}{
		`filesystem: site small has no file system "home"`: {spec: with(func(s *job.Spec) { s.Filesystem = "home" })},
		`nodes: site small has no node "nid128", nor 2`:    {spec: with(func(s *job.Spec) { s.Nodes = "nid[127-130]" })},
		`nodes: nid010 is a router`:                        {spec: with(func(s *job.Spec) { s.Nodes = "nid[009-010]" })},
		`nodes: nid001 is listed twice`:                    {spec: with(func(s *job.Spec) { s.Nodes, s.Writers = "nid001,nid001", 1 })},
		`pool: scratch has no pool "disk"`:                 {spec: with(func(s *job.Spec) { s.Pool = "disk" })},
		`stripe_count: 17 is more than the 16 usable`:      {spec: with(func(s *job.Spec) { s.StripeCount = 17 }), transient: true},
		`existing: file 0 is on OST 16`: {spec: with(func(s *job.Spec) {
			s.Pattern, s.Existing = job.SharedFile, []job.Layout{{OSTs: []int{16}}}
		})},
		`nodes: nid000 has no live route`:                         {with(func(s *job.Spec) { s.Nodes = "nid000" }), func(s *site.State) { takeDown(s, "o2ib1", "o2ib2") }, true},
		`filesystem: no OST of scratch takes new files (16 full)`: {smallJob(), every(func(o *site.OSTState) { o.Status = site.OSTFull }), true},
		`bytes_per_rank: 16 GiB`:                                  {smallJob(), every(func(o *site.OSTState) { o.Free = o.Capacity/20 + gib/2 }), true},
	} {
		state := small()
		if tt.spoil != nil {
			tt.spoil(state)
		}
		_, err := Plan(t.Context(), state, tt.spec, Options{})
		if fault, ok := errors.AsType[*job.Fault](err); !ok || !strings.HasPrefix(err.Error(), want) || fault.Transient != tt.transient {
			t.Errorf("got %#v, want a fault %q with transient = %t", err, want, tt.transient)
		}
	}
}

func TestDefaultIsAnEvenRoundRobin(t *testing.T) {
	state := roomy()
	state.OSTs[4].Status = site.OSTDegraded
	got := stripesByOST(advise(t, state, with(func(s *job.Spec) { s.Strategy, s.RanksPerNode = job.RoundRobin, 15 })))
	for ost := range 16 {
		if want := 4; ost != 4 && got[ost] != want || ost == 4 && got[ost] != 0 {
			t.Fatalf("stripes by OST = %v, want 4 on each but the degraded one", got)
		}
	}
}

// nearlyFull leaves 7% of the first so many OSTs free, and 60% of the others.
func nearlyFull(state *site.State, full int) *site.State {
	for id := range state.OSTs {
		state.OSTs[id].Capacity, state.OSTs[id].Free = 100e12, 60e12
		if id < full {
			state.OSTs[id].Free = 7e12
		}
	}
	return state
}

func TestFullOSTsGetNoMoreWhenTheOthersAreBusy(t *testing.T) {
	state, spec := nearlyFull(flat(t, 16), 4), flatJob(64, job.FilePerProcess)
	for id := 4; id < 16; id++ {
		state.AddOSTLoad(site.OSTID(id), 7e9)
		state.Streams[state.Site.Resource(site.KindOST, id)].Count = 200
	}
	spec.StripeCount = 1
	stripes := stripesByOST(advise(t, state, spec))
	for ost := range 4 {
		// Its free space entitles it to 7 / 748 of the 256 files.
		if stripes[ost] > 3 {
			t.Errorf("OST %d is 93%% full and gets %d files", ost, stripes[ost])
		}
	}
}
