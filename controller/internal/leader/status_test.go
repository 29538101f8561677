package leader

import (
	"maps"
	"testing"
	"testing/synctest"

	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/telemetry"
)

func TestWhatNobodyReportsOnIsCountedApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := leadSmallSite(t, &storetest.Memory{})
		defer stop()
		crowdOST(l, 12)
		status := must(l.statusService().GetStatus(t.Context(), nil))
		routers, osts := map[string]uint32{"up": 8}, map[string]uint32{"active": 15, "read-only": 1}
		if !maps.Equal(status.GetRouters(), routers) || !maps.Equal(status.GetOsts(), osts) {
			t.Errorf("the routers are %v and the OSTs %v, want %v and %v", status.GetRouters(), status.GetOsts(), routers, osts)
		}
		if status.GetUnreportedRouters() != 8 || status.GetUnreportedOsts() != 14 {
			t.Errorf("%d routers and %d OSTs are unreported, want 8 and 14", status.GetUnreportedRouters(), status.GetUnreportedOsts())
		}
	})
}

func TestAnOSTsReadsCountAgainstWhatItCanRead(t *testing.T) {
	state := site.NewState(sitetest.Small())
	state.OSTs[0].Bandwidth, state.OSTs[0].ReadBandwidth = 1e9, 4e9
	s := &telemetry.Snapshot{State: state, OSTs: []telemetry.OST{{Read: 1e9, Write: 0.5e9}}}
	if got := utilization(s, state.Site.Resource(site.KindOST, 0)); got != 0.75 {
		t.Errorf("a quarter of its reads and half of its writes make %g, want 0.75", got)
	}
}
