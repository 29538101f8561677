package jobs

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestAnImpossibleLayoutIsNotBooked(t *testing.T) {
	scenario(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		spec.Pattern, spec.StripeCount = job.SharedFile, 4
		b.ask("1", spec)
		booked := b.promised()
		for _, size := range []int64{1 << 62, 1, -1} { // four stripes of the first come to zero
			_, err := b.ReportLayouts(b.t.Context(), &pb.ReportLayoutsRequest{JobId: "1", Version: 1,
				Deviations: []*pb.FileLayout{{Osts: []uint32{0, 0, 0, 0}, StripeSize: size}}})
			if time.Sleep(time.Second); err != nil || b.promised() != booked {
				b.t.Errorf("a stripe size of %d: %v, and %g booked, want %g", size, err, b.promised(), booked)
			}
		}
	})
}

func TestReportedLayoutsTakeBoundedMemory(t *testing.T) {
	scenario(t, func(b *bench) {
		b.ask("1", smallJob("nid[000-009]"))
		report := &pb.ReportLayoutsRequest{JobId: "1", Version: 1}
		for rank := range uint32(20) {
			report.Deviations = append(report.Deviations, &pb.FileLayout{Rank: rank, Node: "not kept", Osts: make([]uint32, job.MaxStripes)})
		}
		for range 2 {
			_, err := b.ReportLayouts(b.t.Context(), report)
			b.check(err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if kept := b.running["1"].layouts.deviations; len(kept) != 10 || kept[0].Node != "" {
			b.t.Errorf("%d layouts are kept, the first with node %q; want 10 and none", len(kept), kept[0].Node)
		}
	})
}

func TestTheStripesOfExistingFilesCountAgainstTheQuota(t *testing.T) {
	scenario(t, func(b *bench) {
		b.lead(Options{UserFiles: 10})
		spec := existingJob(slices.Repeat([]int{0}, 100))
		if _, err := b.try(b.as(1000), asking("1", spec)); status.Code(err) != codes.ResourceExhausted {
			b.t.Errorf("200 stripes under a quota of 10 files: %v", err)
		}
	})
}

func TestOneUsersBurstTakesOnePlaceInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lane, turns := newLanes().of(1), make(chan uint32, 5)
		for _, uid := range []uint32{1, 1, 1, 1, 2} {
			go func() {
				if leave, err := lane.enter(t.Context(), &uid); err == nil {
					time.Sleep(time.Second)
					turns <- uid
					leave()
				}
			}()
			synctest.Wait()
		}
		if got := []uint32{<-turns, <-turns, <-turns, <-turns, <-turns}; !slices.Equal(got, []uint32{1, 2, 1, 1, 1}) {
			t.Errorf("the users planned in the order %v", got)
		}
	})
}

func TestTheLimitsOnAllJobsBindAdministratorsToo(t *testing.T) {
	for _, tt := range []struct {
		jobs, filesEach int
		want            codes.Code
	}{
		{maxJobs - 1, 1, codes.OK},
		{maxJobs, 1, codes.ResourceExhausted},
		{1, maxAllFiles - 1, codes.OK},
		{1, maxAllFiles, codes.ResourceExhausted},
	} {
		m := &Manager{running: map[string]*booking{}}
		for i := range tt.jobs {
			m.running[strconv.Itoa(i)] = &booking{request: &request{id: strconv.Itoa(i), weight: tt.filesEach}}
		}
		if err := m.checkQuota(&request{id: "next", weight: 1}, auth.Identity{Admin: true}); status.Code(err) != tt.want {
			t.Errorf("one more file beside %d jobs of %d: %v, want %s", tt.jobs, tt.filesEach, err, tt.want)
		}
	}
}

func TestAJobHasALimitOfWatchers(t *testing.T) {
	scenario(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		ctx, leave := context.WithCancel(b.t.Context())
		defer leave()
		ended := make(chan error, maxWatchers+1)
		for range maxWatchers + 1 {
			go func() {
				ended <- b.Watch(&pb.WatchRequest{JobId: "1"}, sink[pb.WatchResponse]{ctx: ctx, take: func(*pb.WatchResponse) {}})
			}()
		}
		if synctest.Wait(); len(ended) != 1 || status.Code(<-ended) != codes.ResourceExhausted {
			b.t.Error("want just one of the watchers refused")
		}
	})
}
