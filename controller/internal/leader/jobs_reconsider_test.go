package leader

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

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

func TestAJobThatStoodDownReturnsWhenSpaceIsFreed(t *testing.T) {
	withJobs(t, func(b *bench) {
		leave := func(free uint64) {
			for _, ost := range b.Site.OSTs {
				report := &pb.OstReport{Filesystem: "scratch", Index: uint32(ost.Index), Witness: pb.OstWitness_OST_WITNESS_SERVER, AvailableBytes: &free}
				b.check(b.report(b.Site.Servers[ost.Server].Name, &pb.Report{Osts: []*pb.OstReport{report}}))
			}
		}
		first := b.ask("1", smallJob("nid000"))
		leave(0)
		b.setOST(first.Files[0].OSTs[0], pb.OstState_OST_STATE_FULL)
		if time.Sleep(3 * time.Minute); b.current("1").Version != 2 || !b.current("1").Abstain {
			b.t.Fatalf("with no space: %+v", b.current("1"))
		}
		leave(8 << 40)
		if time.Sleep(time.Minute + time.Second); b.current("1").Version != 3 || b.current("1").Abstain {
			b.t.Errorf("with space: %+v", b.current("1"))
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
		if time.Sleep(time.Second); len(versions) != 1 || <-versions != 6 {
			b.t.Errorf("the watcher did not get version 6; the job has %d", b.current("1").Version)
		}
	})
}
