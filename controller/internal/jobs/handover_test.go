package jobs

import (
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
	})
}
