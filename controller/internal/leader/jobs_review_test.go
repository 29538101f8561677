package leader

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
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
		b.check(err)
		if math.Abs(b.Finished()[0].GetMeasuredBytesPerSecond()/advice.Predicted-1) > 0.02 {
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
		time.Sleep(time.Second)
		if uses(b.current("1"), planned) {
			b.t.Errorf("version %d still names OST %d, which refused", b.current("1").Version, planned)
		}
		time.Sleep(10 * time.Minute)
		if slices.ContainsFunc(b.view().OSTs, func(o site.OSTState) bool { return o.Status != site.OSTActive }) {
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
		time.Sleep(time.Second)
		if !slices.Equal(b.current("1").Files[0].OSTs, first[1:2]) {
			b.t.Errorf("with one OST left the file has %v", b.current("1").Files[0].OSTs)
		}
	})
}

// existingJob reads two files that lie on these OSTs.
func existingJob(osts []int) job.Spec {
	spec := smallJob("nid000")
	spec.Direction, spec.StripeCount, spec.Existing = "read", 0, []job.Layout{{OSTs: osts}, {OSTs: osts}}
	return spec
}

func TestAJobWhoseFilesystemIsGoneIsToldOnce(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		b.editSite = func(s *site.Site) { s.Filesystems[0].Name = "renamed" }
		for range 3 {
			b.lead(ledger.Options{MinGain: job.AnyGain})
			time.Sleep(3 * time.Minute)
		}
		if got := b.current("1"); got.Version != 2 || !got.Abstain || b.promised() != 0 || strings.Count(got.Reason, "no file system") != 1 {
			b.t.Errorf("version %d, with %g booked: %s", got.Version, b.promised(), got.Reason)
		}
	})
}

func TestAWatcherFromBeforeARestoreGetsTheNextAdvice(t *testing.T) {
	withJobs(t, func(b *bench) {
		first := b.ask("1", smallJob("nid000"))
		ctx, cancel := context.WithCancel(b.t.Context())
		defer cancel()
		versions := make(chan uint64, 8)
		go func() {
			_ = b.Watch(&pb.WatchRequest{JobId: "1", AfterVersion: 5},
				sink[pb.WatchResponse]{ctx: ctx, take: func(r *pb.WatchResponse) { versions <- r.GetPart().GetSummary().GetVersion() }})
		}()
		synctest.Wait()
		b.setOST(first.Files[0].OSTs[0], pb.OstState_OST_STATE_DEGRADED)
		time.Sleep(time.Second)
		if len(versions) != 1 || <-versions != 6 {
			b.t.Errorf("the watcher did not get version 6; the job has %d", b.current("1").Version)
		}
	})
}
