package leader

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// The tests in this file show that what one user's jobs only say cannot shut other users out.

func TestSpaceThatIsOnlyClaimedRefusesNoOtherJob(t *testing.T) {
	for name, bytes := range map[string]int64{"a small job": 4 << 30, "a job that needs most of the space": 12 << 40} {
		withJobs(t, func(b *bench) {
			hog := job.Spec{Filesystem: "scratch", Nodes: "nid000", RanksPerNode: 16, BytesPerRank: 15_199 << 40 / 1000, StripeCount: 1}
			_, err := b.try(b.as(1000), asking("hog", hog))
			b.check(err)
			other := job.Spec{Filesystem: "scratch", Nodes: "nid[064-067]", RanksPerNode: 4, BytesPerRank: bytes, StripeCount: 1}
			if _, err := b.try(b.as(1001), asking("other", other)); err != nil {
				b.t.Errorf("%s is refused: %v", name, err)
			}
		})
	}
}

func TestBandwidthThatIsOnlyClaimedLeavesOthersHalf(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[064-071]")
		alone := b.ask("", spec).Predicted
		for i := range 20 {
			_, err := b.try(b.as(1000), asking(fmt.Sprint("hog", i), smallJob("nid[064-071,000-007]")))
			b.check(err)
		}
		if got := b.ask("", spec).Predicted; got < alone/2 || got >= alone {
			b.t.Errorf("beside 20 bookings that write nothing a job gets %.2f of its rate, want from a half to under all", got/alone)
		}
	})
}

func TestAUsersRefusedFileClosesAnOSTForThatUserAlone(t *testing.T) {
	withJobs(t, func(b *bench) {
		wide := smallJob("nid[000-007]")
		advice, err := b.try(b.as(1000), asking("1", wide))
		b.check(err)
		refusing := advice.Files[0].OSTs[0]
		_, err = b.ReportLayouts(b.as(1000), &pb.ReportLayoutsRequest{JobId: "1", Version: 1, RefusedOsts: []uint32{uint32(refusing)}})
		b.check(err)
		time.Sleep(time.Second)
		wide.Nodes, wide.RanksPerNode, wide.StripeCount = "nid064", 1, 15
		for uid, stripes := range map[uint32]int{1000: 15, 1001: 16} {
			wide.StripeCount = stripes
			if advice, err := b.try(b.as(uid), asking("", wide)); err != nil || uses(advice, refusing) != (uid == 1001) {
				b.t.Errorf("uid %d is advised %v, %v; want OST %d kept from uid 1000 alone", uid, advice, err, refusing)
			}
		}
	})
}

func TestRanksCountAgainstTheQuota(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := job.Spec{Filesystem: "scratch", Nodes: "nid[092-099]", RanksPerNode: 300_000, Pattern: job.SharedFile, BytesPerRank: 64 << 10, StripeCount: 16}
		if _, err := b.try(b.as(1000), asking("1", spec)); status.Code(err) != codes.ResourceExhausted {
			b.t.Errorf("2.4 million ranks in one file: %v, want them over the quota", err)
		}
	})
}
