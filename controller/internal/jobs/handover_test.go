package jobs

import (
	"fmt"
	"math"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestANewLeaderWaitsForAJobsServers(t *testing.T) {
	scenario(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		advice := b.ask("1", spec)
		_, others := b.avoidableLink(spec, advice)
		own := b.traffic(spec, advice, 0.1)
		for range 3 {
			b.tick("1", own, nil, true)
		}
		b.lead(Options{MinGain: job.AnyGain})
		for range 3 {
			b.tick("1", own, others, false)
		}
		if got := b.current("1"); got.Version != 1 {
			b.t.Fatalf("before its servers have reported, the job has version %d: %s", got.Version, got.Reason)
		}
		b.tick("1", own, others, true)
		if got := b.current("1"); got.Version != 2 {
			b.t.Errorf("after they have, it has version %d, want 2", got.Version)
		}
	})
}

func TestANewLeaderKnowsWhatLoadAJobWasWeighedUnder(t *testing.T) {
	scenario(t, func(b *bench) {
		b.ask("1", smallJob("nid000"))
		// No other plan would avoid the job's own port.
		port := &pb.Report{Port: &pb.PortRate{SentBytesPerSecond: b.bandwidth[b.site.Resource(site.KindInject, 0)]}}
		accepted := func(ticks int) float64 {
			for range ticks {
				b.tick("", nil, nil, true)
				b.check(b.config.Fleet.Report("nid000", port))
			}
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.running["1"].review.accepted
		}
		idle, weighed := accepted(0), accepted(15)
		b.lead(Options{MinGain: job.AnyGain})
		time.Sleep(10 * time.Second)
		if got := accepted(0); math.Abs(got-weighed) > 1 || weighed > idle/2 {
			b.t.Errorf("the job accepted %g when idle and %g under load, and %g under the next leader", idle, weighed, got)
		}
		port.Port.SentBytesPerSecond = 0
		accepted(30)
		b.lead(Options{MinGain: job.AnyGain})
		if got := accepted(0); math.Abs(got-idle) > 1 {
			b.t.Errorf("after the load has gone, a new leader has the job accept %g, want %g", got, idle)
		}
	})
}

func TestANewLeaderBooksManyJobsAgainButNoneThatHasEnded(t *testing.T) {
	scenario(t, func(b *bench) {
		const jobs = 2 * resumedFirst
		for i := range jobs {
			b.ask(fmt.Sprint(i), smallJob("nid000"))
		}
		b.stop()
		next, err := Open(b.t.Context(), b.config)
		b.check(err)
		b.Manager = next
		release := func(id string) {
			_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: id})
			b.check(err)
		}
		release(b.unresumed[0].id)
		late := b.unresumed[1]
		_, err = b.ReportLayouts(b.t.Context(), &pb.ReportLayoutsRequest{JobId: late.id, Version: 1, RefusedOsts: []uint32{uint32(late.plan.advice.Files[0].OSTs[0])}})
		b.check(err)
		if b.resumeRest(b.t.Context()); len(b.doubted) != 1 || late.review.broken == "" {
			b.t.Errorf("after an OST refused a file of a job that was not yet booked, %d are doubted", len(b.doubted))
		}
		for _, running := range b.Running() {
			if b.running[running.ID].hold == nil {
				b.t.Errorf("job %s is not in the ledger", running.ID)
			}
			release(running.ID)
		}
		if len(b.Finished()) != jobs || b.promised() != 0 {
			b.t.Errorf("%d jobs have ended and %g is still promised, want %d and 0", len(b.Finished()), b.promised(), jobs)
		}
	})
}
