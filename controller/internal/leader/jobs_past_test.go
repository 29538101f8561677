package leader

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// unasked books a job of user 1000's as the hooks do where they serve every job.
func (b *bench) unasked(id, program string) *job.Advice {
	b.t.Helper()
	ask := asking(id, job.Spec{Nodes: "nid[000-003]", RanksPerNode: 2, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30, SizeUnknown: true})
	ask.Spec.Layout = []*pb.LayoutComponent{{End: -1, StripeCount: 1}}
	ask.Program, ask.PatternUnknown, ask.OnlyIfLearned = program, true, true
	advice, err := b.try(b.as(1000), ask)
	b.check(err)
	return advice
}

func (b *bench) release(id string) {
	b.t.Helper()
	_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: id, WithSteps: true})
	b.check(err)
}

func (b *bench) measuredGain() *pb.GetReportResponse {
	report, err := b.GetReport(b.t.Context(), &pb.GetReportRequest{})
	b.check(err)
	return report
}

func TestLightJobsCostNoWriteAndCrowdNoOneOut(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.lead(ledger.Options{MinGain: job.AnyGain, UserJobs: 1, Holdout: 0.1})
		b.ask("earlier", smallJob("nid000"))
		b.release("earlier")
		time.Sleep(time.Minute)
		stored := func() (keys int) {
			for _, prefix := range []string{jobsPrefix, finishedPrefix, samplesPrefix, lessonsPrefix} {
				values, _ := b.store.List(b.t.Context(), prefix)
				keys += len(values)
			}
			return keys
		}
		before := stored()
		for i := range 1500 {
			if advice := b.unasked(fmt.Sprint(i, ":r0"), "tiny"); !advice.Abstain || len(advice.Files) > 0 {
				b.t.Fatalf("a job of which nothing is known got %+v", advice)
			}
		}
		if _, err := b.try(b.as(1000), asking("wanted", job.Spec{Nodes: "nid000", BytesPerRank: 1 << 30})); err != nil {
			b.t.Errorf("light jobs used up their user's quota: %v", err)
		}
		for i := range 1500 {
			b.release(fmt.Sprint(i))
		}
		time.Sleep(time.Minute)
		// The job that was wanted has three keys and a sample.
		if finished := b.Finished(); len(finished) != 1 || len(b.Running()) != 1 || stored() != before+4 {
			b.t.Errorf("%d jobs are finished and %d running, and the store grew from %d keys to %d", len(finished), len(b.Running()), before, stored())
		}
	})
}

func TestARerunIsPlannedFromTheRunBefore(t *testing.T) {
	withJobs(t, func(b *bench) {
		first := b.unasked("1:r0", "app")
		// The other nodes report after the first has released the step.
		for node := range 4 {
			written := &pb.WrittenFiles{Files: 1, Writers: 2, Largest: []*pb.WrittenFile{{Id: 7, Bytes: int64(node+1) << 34, Ranks: 2}}}
			_, err := b.ReportLayouts(b.as(1000), &pb.ReportLayoutsRequest{JobId: "1:r0", Version: first.Version, Reporter: fmt.Sprint(node), Written: written})
			b.check(err)
			b.release("1")
		}
		b.lead(ledger.Options{})
		const want = "app writes 1 file of about 64 GiB, shared by its ranks (1 run)"
		second := b.unasked("2:r0", "app")
		if second.Abstain || second.Pattern != job.SharedFile || second.Learned != want || len(second.Files[0].OSTs) < 2 {
			b.t.Fatalf("the rerun got %+v, want a wide shared file, and %q", second, want)
		}
		for _, newLeader := range []bool{false, true} {
			if newLeader {
				b.lead(ledger.Options{})
			}
			if again := b.unasked("2:r0", "app"); again.Version != second.Version || again.Learned != want {
				b.t.Errorf("another node of the job got version %d, want %d", again.Version, second.Version)
			}
		}
		others, err := b.ListLearned(b.as(1001), &pb.ListLearnedRequest{})
		b.check(err)
		if len(others.GetPrograms()) > 0 || b.unasked("3:r0", "other").Learned != "" {
			b.t.Error("the lesson reached another user or another program")
		}
		b.release("2")
		b.unasked("4:r0", "app")
		b.release("4")
		if advice := b.unasked("5:r0", "app"); advice.Learned != "" {
			b.t.Errorf("after two runs that wrote nothing, it still says %q", advice.Learned)
		}
	})
}

func TestTheDrawIsFixedForAJob(t *testing.T) {
	withJobs(t, func(b *bench) {
		options, held := ledger.Options{MinGain: job.AnyGain, Holdout: 0.5}, map[int]bool{}
		b.lead(options)
		for i := range 30 {
			advice := b.ask(fmt.Sprint(i, ":r0"), smallJob("nid000"))
			held[i] = advice.HeldOut
			if advice.Abstain != advice.HeldOut {
				b.t.Fatalf("got %+v", advice)
			}
		}
		options.Holdout = 0.2
		b.lead(options)
		count := uint32(0)
		for i, want := range held {
			b.release(fmt.Sprint(i))
			if i%2 == 0 {
				time.Sleep(20 * time.Second)
			}
			if b.status(fmt.Sprint(i, ":r0")).GetAdvice().GetHeldOut() != want || b.ask(fmt.Sprint(i, ":another"), smallJob("nid001")).HeldOut != want {
				b.t.Errorf("job %d changed its group", i)
			}
			if want {
				count++
			}
		}
		if r := b.measuredGain(); r.GetHeldOut().GetJobs() != count || r.GetAdvised().GetJobs() != 30-count || count%30 == 0 || r.GetGain() != nil || r.GetMoreJobs() == 0 {
			b.t.Errorf("%d of 30 were held out, and the report is %v", count, r)
		}
	})
}

// runJobs runs jobs of one kind until each group has eight. Each writes 1 GB, and the advised ones take so many seconds to the others' 2.
func (b *bench) runJobs(seconds int) (last *job.Advice) {
	// A leader takes the secret of the draw from the store, so with this one every run holds out the same jobs.
	b.check(b.store.Apply(b.t.Context(), store.Change{Key: secretKey, Value: []byte("the same in every run")}))
	b.lead(ledger.Options{MinGain: job.AnyGain, Holdout: 0.5})
	// Reports come between the loop's ticks. At the very time of one, chance would decide which snapshot had them.
	time.Sleep(tick / 5)
	for i, count := 0, map[bool]int{}; min(count[false], count[true]) < 8; i++ {
		id, took := fmt.Sprint(i), seconds
		last = b.ask(id, smallJob("nid000"))
		if last.Stopped {
			break
		} else if last.HeldOut {
			took = 2
		}
		count[last.HeldOut]++
		// The servers tell of the last second only after the job has ended.
		for second := range took {
			if second == took-1 {
				b.release(id)
			}
			b.move(id, 0, 0, 1e9/float64(took))
		}
		b.move("other", 0, 0, 1)
	}
	time.Sleep(20 * time.Second)
	return last
}

func TestTheReportMeasuresTheGain(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.runJobs(1)
		b.lead(ledger.Options{})
		if r := b.measuredGain(); r.GetGain().GetLow() < 1.5 || r.GetGain().GetLow() > 2 || r.GetGain().GetHigh() < 2 || len(r.GetKinds()) != 1 {
			b.t.Errorf("got %v, want a gain of 2", r)
		}
		if r, _ := b.GetReport(b.as(1001), &pb.GetReportRequest{}); len(r.GetKinds()) > 0 || r.GetGain() == nil {
			b.t.Errorf("a user got %v, want the gain without others' kinds", r)
		}
	})
}

func TestAKindThatLosesGetsNoMoreAdvice(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.runJobs(4)
		b.lead(ledger.Options{MinGain: job.AnyGain})
		if same := b.ask("1000", smallJob("nid001")); !same.Stopped || !same.Abstain || !strings.Contains(same.Reason, "slower") {
			b.t.Errorf("got %+v after %v", same, b.measuredGain())
		}
		if other := b.ask("1001", smallJob("nid[000-007]")); other.Abstain {
			b.t.Errorf("another kind got %+v", other)
		}
	})
}
