package leader

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func (b *bench) setOST(index int, state pb.OstState) {
	id, _ := b.Site.OST(b.Site.Filesystem("scratch"), index)
	b.check(b.report(b.Site.Servers[b.Site.OSTs[id].Server].Name,
		&pb.Report{Osts: []*pb.OstReport{{Filesystem: "scratch", Index: uint32(index), Witness: pb.OstWitness_OST_WITNESS_SERVER, State: state}}}))
}

func uses(advice *job.Advice, ost int) bool {
	return slices.ContainsFunc(advice.Files, func(f job.File) bool { return slices.Contains(f.OSTs, ost) })
}

func TestOwnTrafficMovesNoJob(t *testing.T) {
	for name, tt := range map[string]struct {
		statsID string
		servers bool
	}{"in job_stats": {"1", true}, "without job_stats": {"", true}, "under another name": {"dd.1000", true}, "without servers' agents": {"", false}} {
		t.Run(name, func(t *testing.T) {
			withJobs(t, func(b *bench) {
				spec := smallJob("nid[000-001]")
				advice := b.ask("1:r0", spec)
				for _, share := range []float64{0, 1, 1, 1, 0, 0, 0.5, 1, 1, 1, 1, 0.2, 0, 1, 0, 0, 0, 0} {
					b.tick(tt.statsID, b.traffic(spec, advice, share), nil, tt.servers)
				}
				if got := b.current("1:r0"); got.Version != 1 {
					b.t.Errorf("the job got version %d: %s", got.Version, got.Reason)
				}
			})
		})
	}
}

func TestTheLastFlowOfAPhaseMovesNoJob(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-003]")
		advice := b.ask("1", spec)
		b.tick("1", b.traffic(spec, advice, 1), nil, true)
		for _, file := range advice.Files {
			alone, one := smallJob(file.Node), *advice
			alone.RanksPerNode, file.Rank = 1, 0
			one.Files = []job.File{file}
			for range 3 {
				b.tick("1", b.traffic(alone, &one, 1), nil, true)
			}
		}
		if got := b.current("1"); got.Version != 1 {
			b.t.Errorf("the job got version %d: %s", got.Version, got.Reason)
		}
	})
}

func TestOthersTrafficMovesAJobOnce(t *testing.T) {
	for name, share := range map[string]float64{"while it computes": 0, "while it writes": 0.1} {
		t.Run(name, func(t *testing.T) {
			withJobs(t, func(b *bench) {
				spec := smallJob("nid[000-001]")
				advice := b.ask("1", spec)
				link, others := b.avoidableLink(spec, advice)
				own := b.traffic(spec, advice, share)
				b.tick("1", own, nil, true)

				_, receiver := b.Site.Fabric.Ends(link)
				direction := strings.NewReplacer("+", "-", "-", "+").Replace(b.Site.Fabric.Direction(link))
				node := b.Site.Nodes[slices.IndexFunc(b.Site.Nodes, func(n site.Node) bool { return n.Place == receiver })].Name
				b.check(b.report(node, &pb.Report{Links: []*pb.LinkRate{{Direction: direction, ArrivingBytesPerSecond: others[link]}}}))
				time.Sleep(time.Second)
				if got := b.current("1"); got.Version != 2 || !strings.Contains(got.Reason, b.Site.Describe(site.Resource(link))) {
					b.t.Fatalf("a second after the report the job has version %d: %s", got.Version, got.Reason)
				}
				for range 12 { // it finishes its old files
					b.tick("1", own, others, true)
				}
				if got := b.current("1"); got.Version != 2 {
					b.t.Errorf("the job moved again, to version %d: %s", got.Version, got.Reason)
				}
			})
		})
	}
}

func TestALostRouterOrOSTBringsNewAdviceToItsUsersAlone(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid000")
		first, other := b.ask("1", spec), b.ask("2", smallJob("nid064"))
		lost := first.Files[0].OSTs[0]
		b.setOST(lost, pb.OstState_OST_STATE_DEGRADED)
		second := b.current("1")
		if second.Version != 2 || uses(second, lost) || !strings.Contains(second.Reason, "degraded") {
			b.t.Fatalf("after losing OST %d: version %d, files %v: %s", lost, second.Version, second.Files, second.Reason)
		}
		load := b.traffic(spec, second, 1)
		for id := range b.Site.Routers {
			if load[b.Site.Resource(site.KindRouter, id)] > 0 {
				b.fake.with(func() { b.fake.down[site.RouterID(id)] = true })
				break
			}
		}
		time.Sleep(snapshotEvery)
		if third := b.current("1"); third.Version != 3 || !strings.Contains(third.Reason, "is down") {
			b.t.Errorf("after losing a router: version %d: %s", third.Version, third.Reason)
		}
		if time.Sleep(time.Minute); b.current("2").Version != other.Version || b.current("1").Version != 3 {
			b.t.Errorf("a minute later the jobs have versions %d and %d", b.current("1").Version, b.current("2").Version)
		}
	})
}

func TestAJobWithNowhereToGoStandsDownAndReturns(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		for index := range 16 {
			b.setOST(index, pb.OstState_OST_STATE_FULL)
		}
		time.Sleep(time.Second)
		if got := b.current("1"); !got.Abstain || len(got.Files) != 0 || b.promised() != 0 {
			b.t.Fatalf("with every OST full: %+v, and %g booked", got, b.promised())
		}
		b.lead(ledger.Options{MinGain: job.AnyGain}) // which has heard of no fault
		time.Sleep(time.Second)
		if got := b.current("1"); got.Abstain || len(got.Files) != 2 {
			b.t.Errorf("with the OSTs back: %+v", got)
		}
	})
}

func TestChosenWritersStayChosen(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-009,064-073]")
		spec.Writers = 2
		first := b.ask("1", spec)
		b.setOST(first.Files[0].OSTs[0], pb.OstState_OST_STATE_INACTIVE)
		if second := b.current("1"); second.Version != 2 || second.Writers != first.Writers || second.Files[3].Node != first.Files[3].Node {
			b.t.Errorf("writers %s became %s in version %d", first.Writers, second.Writers, second.Version)
		}
	})
}

func TestPromisesFadeOnlyWhenTheCountersSaySo(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		booked := b.promised()
		if time.Sleep(10 * time.Minute); b.promised() != booked {
			b.t.Errorf("with no reports the promise went from %g to %g", booked, b.promised())
		}
		for range 12 {
			b.tick("", nil, nil, true)
		}
		if left := b.promised() / booked; math.Abs(left-0.5) > 0.05 {
			b.t.Errorf("after an idle minute %.2f of the promise is left, want half", left)
		}
	})
}

func TestAJobInTheCountersIsCountedOnceAndMeasured(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid000")
		advice := b.ask("1", spec)
		own := b.traffic(spec, advice, 1)
		for range 4 {
			b.tick("1", own, nil, true)
		}
		for id := range b.Site.OSTs {
			if r := b.Site.Resource(site.KindOST, id); math.Abs(b.view().Load[r]-own[r]) > 1 {
				b.t.Errorf("%s has %g in the ledger, want the job's %g", b.Site.Describe(r), b.view().Load[r], own[r])
			}
		}
		for range 4 {
			b.tick("1", nil, nil, true)
		}
		_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: "1"})
		if b.check(err); math.Abs(b.Finished()[0].GetMeasuredBytesPerSecond()/advice.Predicted-1) > 0.02 {
			b.t.Errorf("measured %g, want %g", b.Finished()[0].GetMeasuredBytesPerSecond(), advice.Predicted)
		}
	})
}

func TestRealLayoutsAreBookedAndARefusingOSTIsDoubted(t *testing.T) {
	withJobs(t, func(b *bench) {
		advice := b.ask("1", smallJob("nid000"))
		planned, elsewhere := advice.Files[0].OSTs[0], 0
		for uses(advice, elsewhere) {
			elsewhere++
		}
		load := func(index int) float64 {
			id, _ := b.Site.OST(b.Site.Filesystem("scratch"), index)
			return b.view().Load[b.Site.Resource(site.KindOST, int(id))]
		}
		report := &pb.ReportLayoutsRequest{JobId: "1", Version: 1, Reporter: "a", AsPlanned: 1,
			Deviations: []*pb.FileLayout{{Rank: 0, Osts: []uint32{uint32(elsewhere)}}}, RefusedOsts: []uint32{uint32(elsewhere)}}
		for range 2 {
			_, err := b.ReportLayouts(b.t.Context(), report)
			b.check(err)
		}
		time.Sleep(time.Second)
		if got := b.Running()[0]; load(planned) != 0 || load(elsewhere) == 0 || got.GetFilesAsPlanned() != 1 || got.GetFilesDeviating() != 1 {
			b.t.Errorf("loads %g and %g, status %v; want the file booked where it is, once", load(planned), load(elsewhere), got)
		}
		if b.view().OSTs[elsewhere].Status != site.OSTActive || b.current("1").Version != 1 {
			b.t.Error("an OST that the job was never sent to is doubted")
		}

		report.RefusedOsts = []uint32{uint32(planned)}
		_, err := b.ReportLayouts(b.t.Context(), report)
		b.check(err)
		if time.Sleep(time.Second); uses(b.current("1"), planned) {
			b.t.Errorf("version %d still names OST %d, which refused", b.current("1").Version, planned)
		}
		if time.Sleep(10 * time.Minute); slices.ContainsFunc(b.view().OSTs, func(o site.OSTState) bool { return o.Status != site.OSTActive }) {
			b.t.Error("the doubt never ends")
		}
	})
}

func TestABurstThatOnlyRoutersHaveSeenIsNotPlannedAround(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-007]")
		first := b.ask("1", spec)
		b.tick("1", nil, nil, true)
		for id, router := range b.Site.Routers {
			own := b.traffic(spec, first, 1)[b.Site.Resource(site.KindRouter, id)]
			b.check(b.report(router.Name, &pb.Report{Router: &pb.RouterReport{ForwardedBytesPerSecond: &own}}))
		}
		b.setOST(first.Files[0].OSTs[0], pb.OstState_OST_STATE_DEGRADED)
		if second := b.current("1"); second.Version != 2 || second.Predicted < 0.8*first.Predicted {
			b.t.Errorf("version %d predicts %g, down from %g", second.Version, second.Predicted, first.Predicted)
		}
	})
}

func TestAChosenStripeCountLastsWhileItCan(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid000")
		spec.RanksPerNode, spec.StripeCount = 1, 0
		first := b.ask("1", spec).Files[0].OSTs
		b.setOST(first[0], pb.OstState_OST_STATE_DEGRADED)
		if second := b.current("1"); len(first) < 2 || second.Version != 2 || len(second.Files[0].OSTs) != len(first) {
			b.t.Fatalf("OSTs %v became %v", first, second.Files[0].OSTs)
		}
		for index := range 16 {
			if index != first[1] {
				b.setOST(index, pb.OstState_OST_STATE_DEGRADED)
			}
		}
		if time.Sleep(time.Second); !slices.Equal(b.current("1").Files[0].OSTs, first[1:2]) {
			b.t.Errorf("with one OST left the file has %v", b.current("1").Files[0].OSTs)
		}
	})
}

func TestAJobThatWasKeptUnderLoadStillWatchesItsLinks(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		_, others := b.avoidableLink(spec, b.ask("1", spec))
		// No other plan would avoid the job's own port.
		for _, load := range []float64{b.Site.Bandwidths()[b.Site.Resource(site.KindInject, 0)], 0} {
			b.check(b.report("nid000", &pb.Report{Port: &pb.PortRate{SentBytesPerSecond: load}}))
			b.tick("", nil, nil, true)
		}
		before := b.current("1").Version
		b.tick("", nil, others, true)
		b.tick("", nil, others, true)
		if after := b.current("1").Version; before != 1 || after != 2 {
			b.t.Errorf("the job has version %d after its port was full, and %d after a link was; want 1 and 2", before, after)
		}
	})
}
