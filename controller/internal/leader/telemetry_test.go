package leader

import (
	"fmt"
	"math"
	"testing"
	"time"

	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestARejectedReportShowsAmongTheTroubledAgents(t *testing.T) {
	withJobs(t, func(b *bench) {
		rejection := b.report("nid007", &pb.Report{Links: []*pb.LinkRate{{Direction: "x+", ArrivingBytesPerSecond: math.NaN()}}})
		time.Sleep(2 * time.Second) // The next snapshot is due in one.
		page, err := (&Leader{telemetry: b.telemetry}).statusService().ListAgents(b.t.Context(), &pb.ListAgentsRequest{Troubled: true})
		b.check(err)
		if got := page.GetAgents(); len(got) != 1 || got[0].GetRegistration().GetName() != "nid007" || got[0].GetRejected() != fmt.Sprint(rejection) {
			b.t.Errorf("the troubled agents are %v, want nid007 with %q", got, rejection)
		}
	})
}

func TestReportsCostNoWritesAndTheNextLeaderKnowsAFault(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.setOST(0, pb.OstState_OST_STATE_DEGRADED)
		time.Sleep(5 * time.Second)
		before := b.store.Writes()
		for range 8 {
			b.tick("", nil, nil, false)
		}
		if got := b.store.Writes() - before; got != 0 {
			b.t.Errorf("a thousand reports cost %d writes", got)
		}
		b.lead(ledger.Options{})
		if got := b.view().OSTs[0].Status; got != site.OSTDegraded || len(b.telemetry.unsavedShards) > 0 {
			b.t.Errorf("for the next leader OST 0 is %s, and %d shards of agents were news", got, len(b.telemetry.unsavedShards))
		}
	})
}

func TestOnlyALargeMachinesComputeNodesAreToldToReturnSlowly(t *testing.T) {
	for nodes, want := range map[int]time.Duration{200: 0, 19_200: 38 * time.Second, 160_000: maxRedial} {
		s := sitetest.Small()
		s.Nodes = make([]site.Node, nodes)
		if got := (&telemetryDriver{env: env{Config: Config{Site: s}}}).redialTime(); got != want {
			t.Errorf("%d nodes return over %s, want %s", nodes, got, want)
		}
	}
}
