package leader

import (
	"math"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// move has a server report that a job read and wrote so many bytes on an OST in the last 5 s.
func (b *bench) move(statsID string, index int, read, written float64) {
	id, _ := b.Site.OST(b.Site.Filesystem("scratch"), index)
	rate := &pb.JobRate{JobId: statsID, ReadBytesPerSecond: read / 5, WrittenBytesPerSecond: written / 5, Bytes: uint64(read + written)}
	b.check(b.report(b.Site.Servers[b.Site.OSTs[id].Server].Name, &pb.Report{Osts: []*pb.OstReport{{
		Filesystem: "scratch", Index: uint32(index), Witness: pb.OstWitness_OST_WITNESS_SERVER,
		ReadBytesPerSecond: &rate.ReadBytesPerSecond, WrittenBytesPerSecond: &rate.WrittenBytesPerSecond, Jobs: []*pb.JobRate{rate},
	}}}))
	time.Sleep(time.Second)
}

func (b *bench) status(id string) *pb.JobStatus {
	found, err := b.GetJob(b.t.Context(), &pb.GetJobRequest{JobId: id})
	b.check(err)
	return found.GetJob()
}

// reserved is the space that is promised on all OSTs, in GiB.
func (b *bench) reserved() (sum float64) {
	for _, ost := range b.view().OSTs {
		sum += float64(ost.Promised) / (1 << 30)
	}
	return math.Round(100*sum) / 100
}

func TestAJobsBytesAreSharedAmongItsBookings(t *testing.T) {
	withJobs(t, func(b *bench) {
		first, second := b.ask("7:a", smallJob("nid000")), b.ask("7:b", smallJob("nid064"))
		elsewhere := 0
		for uses(first, elsewhere) || uses(second, elsewhere) {
			elsewhere++
		}
		b.move("7", first.Files[0].OSTs[0], 0, 1000)
		b.move("7", second.Files[0].OSTs[0], 0, 50)
		b.move("7", elsewhere, 0, 20)
		if a, c := b.status("7:a").GetMeasuredBytes(), b.status("7:b").GetMeasuredBytes(); a != 1010 || c != 60 {
			b.t.Errorf("the bookings moved %d and %d bytes, want 1010 and 60", a, c)
		}
	})
}

func TestOnlyWritesUseUpReservedSpace(t *testing.T) {
	withJobs(t, func(b *bench) {
		ost := b.ask("7", smallJob("nid000")).Files[0].OSTs[0]
		b.move("7", ost, 1<<30, 0)
		if b.reserved() != 2 {
			b.t.Errorf("after a read of 1GiB, %g of 2GiB are reserved", b.reserved())
		}
		b.move("7", ost, 0, 1<<29)
		if b.reserved() != 1.5 {
			b.t.Errorf("after a write of 0.5GiB, %g of 2GiB are reserved", b.reserved())
		}
	})
}

func TestANewLeaderKnowsWhatEachPhaseHasWritten(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.move("7", b.ask("7", smallJob("nid000")).Files[0].OSTs[0], 0, 2<<30)
		time.Sleep(10 * time.Second)
		b.move("7", b.ask("7", smallJob("nid001")).Files[0].OSTs[0], 0, 1<<29)
		b.lead(ledger.Options{MinGain: job.AnyGain})
		time.Sleep(time.Second)
		if moved := b.status("7").GetMeasuredBytes(); b.reserved() != 1.5 || moved != 5<<29 {
			b.t.Errorf("the next leader reserves %gGiB and has %d bytes measured, want 1.5GiB and %d", b.reserved(), moved, 5<<29)
		}
	})
}

func TestAdviceThatAbstainsListsItsPlanAndBooksNothing(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-003]")
		spec.MinGain = 9
		if advice := b.ask("1", spec); !advice.Abstain || len(advice.Files) != 8 {
			b.t.Fatalf("the advice has %d files: %s", len(advice.Files), advice.Reason)
		}
		for term := range 2 {
			time.Sleep(time.Second)
			if b.promised() != 0 || b.reserved() != 0 {
				b.t.Errorf("in term %d, %g bytes a second and %gGiB are promised", term, b.promised(), b.reserved())
			}
			b.lead(ledger.Options{})
		}
	})
}
