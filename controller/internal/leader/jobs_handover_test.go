package leader

import (
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
)

func TestANewLeaderWaitsForAJobsServers(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		advice := b.ask("1", spec)
		_, others := b.avoidableLink(spec, advice)
		own := b.traffic(spec, advice, 0.1)
		for range 3 {
			b.tick("1", own, nil, true)
		}
		b.lead(ledger.Options{MinGain: job.AnyGain})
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
