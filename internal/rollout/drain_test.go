package rollout_test

import (
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

func (r *rig) wantRouter(name string, state site.RouterState, reason string) {
	r.t.Helper()
	if got := r.router(name); got.State != state || !strings.Contains(got.Reason, reason) {
		r.t.Errorf("%s is %s (%s), want %s (%s)", name, got.State, got.Reason, state, reason)
	}
}

func TestDrainWaitsForTrafficAndProtectsMetadata(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	wantError(t, r.drain("nid[010,074]"), rollout.ErrRefused, "117-127] to o2ib100")

	r.agents["nid042"].vitals.Bytes = 5e6
	r.must(r.drain("nid042"))
	r.pass(10 * time.Second)
	r.wantRouter("nid042", site.RouterDraining, "waiting for its traffic to stop")
	r.agents["nid042"].vitals.Bytes = 100
	r.pass(3 * time.Second)
	r.wantRouter("nid042", site.RouterDrained, "by admin")
	if client, server := r.priority("nid032", "o2ib1", "nid042"), r.priority("oss1", "gni", "nid042"); client >= 0 || server >= 0 {
		t.Errorf("a client still has it at %d, and a server at %d", client, server)
	}
	r.must(r.propose(r.Snapshot(r.now).Undrain(r.routerIDs("nid042")), nil))
	r.pass(5 * time.Second)
	r.wantRouter("nid042", site.RouterUp, "")
	if got := r.priority("nid032", "o2ib1", "nid042"); got != 0 {
		t.Errorf("after the undrain its client has it at %d", got)
	}
}

func TestATaskThatFailsIsRunAgain(t *testing.T) {
	r := newRig(t)
	r.failingTasks = 3
	r.leadAndApply()
	r.failingTasks = 3
	r.must(r.drain("nid042"))
	r.pass(10 * time.Second)
	r.wantRouter("nid042", site.RouterDrained, "by admin")
}

func TestARouterThatReportsRarelyIsNotIdleBetweenItsReports(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.pass(30 * time.Second)
	r.agents["nid042"].dead = true // The test reports in its place.
	r.RouterReport(r.now, "nid042", route.Vitals{Bytes: 5e6}, 5)
	r.must(r.drain("nid042"))
	r.pass(5 * time.Second)
	r.wantRouter("nid042", site.RouterDraining, "waiting for its traffic to stop")
}

func TestADrainWaitsForClientsThatWereToldToReturnSlowly(t *testing.T) {
	r := newRig(t)
	r.redialTime = 40 * time.Second
	r.leadAndApply()
	r.pass(2 * time.Minute)
	r.disconnect("nid032")
	r.must(r.drain("nid042"))
	r.pass(r.redialTime)
	r.wantRouter("nid042", site.RouterDraining, "waiting for nid032")
	r.pass(r.redialTime)
	r.wantRouter("nid042", site.RouterDrained, "nid032 still list it")
}

func TestADrainWaitsForAClientThatHasNotHeardOfIt(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	// The client has no route through the router, but the resources that it holds may yet add one.
	r.deleteRoutes("nid032", "o2ib1", "nid042")
	r.agents["nid032"].stuck = true
	r.apply("nid032")
	r.agents["nid032"].dead = true
	r.must(r.drain("nid042"))
	r.pass(time.Minute)
	r.wantRouter("nid042", site.RouterDraining, "waiting for nid032")
}

func TestAFailoverDoesNotWaitForADrainsProgress(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.must(r.drain("nid106"))
	r.Tick(r.now.Add(time.Second))
	tasks := r.Ready().Tasks
	if len(tasks) != 1 {
		t.Fatalf("the drain's progress is left to %d tasks, want 1", len(tasks))
	}
	r.RouterReport(r.now.Add(time.Second), "nid020", route.Vitals{NotForwarding: true}, 0.5)
	r.Tick(r.now.Add(time.Second))
	if len(r.Ready().Broadcast) != 1 {
		t.Error("a failover was not broadcast while that task was running")
	}
}
