package leader

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestAnImpossibleLayoutIsNotBooked(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		spec.Pattern, spec.StripeCount = job.SharedFile, 4
		b.ask("1", spec)
		booked := b.promised()
		for _, size := range []int64{1 << 62, 1, -1} { // four stripes of the first come to zero
			_, err := b.ReportLayouts(b.t.Context(), &pb.ReportLayoutsRequest{JobId: "1", Version: 1,
				Deviations: []*pb.FileLayout{{Osts: []uint32{0, 0, 0, 0}, StripeSize: size}}})
			time.Sleep(time.Second)
			if err != nil || b.promised() != booked {
				b.t.Errorf("a stripe size of %d: %v, and %g booked, want %g", size, err, b.promised(), booked)
			}
		}
	})
}

func TestTheStripesOfExistingFilesCountAgainstTheQuota(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.lead(ledger.Options{UserFiles: 10})
		spec := existingJob(slices.Repeat([]int{0}, 100))
		if _, err := b.try(b.as(1000), asking("1", spec)); status.Code(err) != codes.ResourceExhausted {
			b.t.Errorf("200 stripes under a quota of 10 files: %v", err)
		}
	})
}

func TestAJobHasALimitOfWatchers(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		ctx, leave := context.WithCancel(b.t.Context())
		defer leave()
		ended := make(chan error, 64+1)
		for range 64 + 1 {
			go func() {
				ended <- b.Watch(&pb.WatchRequest{JobId: "1"}, sink[pb.WatchResponse]{ctx: ctx, take: func(*pb.WatchResponse) {}})
			}()
		}
		synctest.Wait()
		if len(ended) != 1 || status.Code(<-ended) != codes.ResourceExhausted {
			b.t.Error("want just one of the watchers refused")
		}
	})
}
