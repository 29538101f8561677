package rollout_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q of the kind: %v", err, words, kind)
	}
}

func TestOwnFaultReachesThePlannerAtOnce(t *testing.T) {
	r := newRig(t)
	r.lead()
	r.RouterReport(r.now, "nid042", route.Vitals{NotForwarding: true}, 0.5)
	if inForce := r.Ready().InForce; inForce == nil || inForce.Routers[r.routerIDs("nid042")[0]] != site.RouterDown {
		t.Errorf("the planner is told %v, want nid042 down", inForce)
	}
}

func TestADeadRouterCostsOneBroadcast(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.broadcasts, r.sends = 0, 0
	r.agents["nid042"].dead = true
	r.pass(2 * time.Second)
	if user, backup, server := r.priority("nid032", "o2ib1", "nid042"), r.priority("nid000", "o2ib1", "nid042"), r.priority("oss1", "gni", "nid042"); min(user, backup, server) <= 100 {
		t.Errorf("the dead router has the priorities %d, %d and %d, want it behind all others", user, backup, server)
	}
	r.pass(11 * time.Second)
	r.writes = 0
	r.pass(2 * time.Minute)
	if r.broadcasts != 1 || r.sends != 0 || r.writes != 0 {
		t.Errorf("it took %d broadcasts and %d other messages, and steady reports made %d writes; want 1, 0 and 0", r.broadcasts, r.sends, r.writes)
	}
	if len(r.failovers) != 1 || r.failovers[0] < 1100*time.Millisecond || r.failovers[0] > 3*time.Second {
		t.Errorf("failovers took %v, want one of 1.1 to 3 s", r.failovers)
	}
}

func TestAFailoverIsTimedByTheRoutersUsersAlone(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	user, other := r.agents["nid032"], r.agents["nid000"]
	user.stuck, other.stuck = true, true
	r.setLink("nid042", false)
	r.pass(4 * time.Second)
	user.stuck = false
	r.apply("nid032")
	r.pass(time.Second)
	if !slices.Equal(r.failovers, []time.Duration{4 * time.Second}) {
		t.Errorf("failovers took %v, want one of 4 s whatever a client does that has the router as a backup", r.failovers)
	}
}

func TestThePlannerLearnsOfRoutesThatClientsFindForThemselves(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.applyCSV("o2ib1,0,nid010,nid000\n")
	r.setLink("nid010", false)
	r.settle()
	if planned, real := r.planned("nid000", "o2ib1"), r.priority("nid000", "o2ib1", "nid074"); planned != "nid010 at 0, nid[074,042,106] at 100" || real != 100 {
		t.Errorf("with its only router out the client is planned with %s, and really has nid074 at %d", planned, real)
	}
}

func TestNothingIsAppliedUntilItIsTurnedOn(t *testing.T) {
	r := newRig(t)
	r.lead()
	r.mustApply("leaf")
	r.must(r.setApplying(true, "oss1,nid[000-001]"))
	r.must(r.setApplying(false, "nid001"))
	r.settle()
	for name, a := range r.agents {
		if want := name == "oss1" || name == "nid000"; (a.applied[resource.KindPlan] != 0) != want {
			t.Errorf("%s applies routes: %t", name, !want)
		}
	}
	if on, off := r.planned("nid000", "o2ib2"), r.planned("nid001", "o2ib2"); on != "nid[020,052,084,116] at 0" || off != "nid020 at 0, nid[052,084,116] at 1" {
		t.Errorf("the planner is told %q for the client that applies, and %q for the other", on, off)
	}
	wantError(t, r.setApplying(true, "mds1"), rollout.ErrNotFound, "mds1")
}

func TestBodiesGoOnlyToAgentsThatLackThem(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	if r.agents["nid032"].held[resource.KindPlan].Body != r.agents["nid033"].held[resource.KindPlan].Body {
		t.Error("two clients with equal routes have plans of their own")
	}
	r.bodies = 0
	clear(r.agents["nid000"].held[:])
	r.lead()
	r.settle()
	if r.bodies != 2 {
		t.Errorf("a new leader sent %d large bodies, want the two that a restarted agent lacks", r.bodies)
	}
	r.sends = 0
	for range 100 {
		r.Acknowledge(r.now, "nid001", rollout.Ack{Kind: resource.KindPlan, Missing: r.agents["nid001"].held[resource.KindPlan].Sequence})
	}
	r.carryOut()
	if r.sends != 1 {
		t.Errorf("an agent that keeps asking was sent its plan %d times", r.sends)
	}
}

func TestAnAgentOfTheOldProtocolKeepsItsTableAndIsListed(t *testing.T) {
	r := newRig(t)
	r.agents["nid032"].Protocol = 0
	r.leadAndApply()
	r.mustApply("leaf")
	r.settle()
	progress := r.Progress(r.now)
	if len(progress.Problems) != 1 || progress.Problems[0].Nodes != "nid032" || !strings.Contains(progress.Problems[0].Text, "needs an upgrade") {
		t.Errorf("the problems are %v", progress.Problems)
	}
	if got := r.planned("nid032", "o2ib1"); !strings.HasPrefix(got, "nid042 at 0, ") || progress.Clients.OnEarlierPlan != 1 {
		t.Errorf("it is planned with %s, and %d clients are on an earlier plan", got, progress.Clients.OnEarlierPlan)
	}
}

func TestClientsWaitForTheServers(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.agents["oss1"].stuck = true
	r.setLink("nid106", false)
	r.pass(time.Second)
	r.mustApply("round-robin")
	r.pass(10 * time.Second)
	if p := r.Progress(r.now); p.Clients.OnEarlierPlan != p.Clients.Nodes || p.Servers.Accepted != 4 || p.Servers.Applied != 3 || p.Lag < 10*time.Second {
		t.Errorf("with a server stuck the roll-out is %+v, want no client moved, 3 of 4 servers applied, and a lag", p)
	}
	r.agents["oss1"].stuck = false
	r.apply("oss1")
	r.settle()
	if routes := r.agents["nid000"].routes; len(routes["o2ib1"]) != 3 || len(routes["o2ib2"]) != 3 || len(routes["o2ib100"]) != 2 {
		t.Errorf("nid000 has %v, want three routes to each storage net and its metadata routes", routes)
	}
}

func TestClientsWaitForAnObservingServerThatLacksARouter(t *testing.T) {
	r := newRig(t)
	r.deleteRoutes("oss1", "gni", "nid042")
	r.lead()
	r.must(r.setApplying(true, "nid000"))
	outcome := r.mustApply("leaf")
	r.pass(5 * time.Second)
	if got := r.planned("nid000", "o2ib1"); !strings.Contains(outcome.Note, "oss1 lack routes") || got != "nid010 at 0, nid[074,042,106] at 1" {
		t.Errorf("the plan is answered with %+v, and the client has %s", outcome, got)
	}
	r.must(r.setApplying(true, "oss1"))
	r.settle()
	if got := r.planned("nid000", "o2ib1"); got != "nid[010,074,042,106] at 0" {
		t.Errorf("once the server has the route the client has %s", got)
	}
}

func TestWhatWasAcknowledgedSurvivesALeader(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.mustApply("leaf")
	r.mustApply("balanced")
	r.agents["nid020"].dead = true
	r.settle()
	balanced := r.planned("nid001", "o2ib1")
	r.must(r.drain("nid106"))
	r.setFrozen(true)
	r.Record(r.now, "someone", "a new\nsite")
	r.carryOut()
	r.lead()

	if p := r.Progress(r.now); p.Plan != 2 || !p.Frozen || p.Applying != "all nodes" || r.planned("nid001", "o2ib1") != balanced {
		t.Errorf("the new leader has %+v", p)
	}
	if drained, dead := r.router("nid106"), r.router("nid020"); drained.State != site.RouterDraining || dead.State != site.RouterDown {
		t.Errorf("the new leader has %v and %v", drained, dead)
	}
	var record []string
	for _, entry := range r.History(0) {
		what, _, _ := strings.Cut(entry.What, ",")
		record = append(record, what)
	}
	if want := []string{"a new site", "freeze", "drain nid106", "router nid020 is down: it is silent", "apply plan 2", "apply plan 1", "apply routes on all nodes"}; !slices.Equal(record, want) {
		t.Errorf("the record is %q, want %q", record, want)
	}
	r.setFrozen(false)
	for _, want := range []string{"nid[010,074,042,106] at 0", "nid010 at 0, nid[074,042,106] at 1"} {
		r.must(r.rollBack())
		r.settle()
		if got := r.planned("nid001", "o2ib1"); got != want {
			t.Errorf("after a rollback nid001 has %s, want %s", got, want)
		}
	}
	wantError(t, r.rollBack(), rollout.ErrRefused, "nothing to roll back")
}

func TestAnOrderThatCannotBeStoredNeverTakesEffect(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.storeError = errors.New("etcd is full")
	wantError(t, r.drain("nid106"), rollout.ErrNotStored, "etcd is full")
	_, err := r.applyPolicy("leaf")
	wantError(t, err, rollout.ErrNotStored, "etcd is full")
	for range 2 {
		if state, plan, record := r.router("nid106").State, r.Progress(r.now).Plan, r.History(0); state != site.RouterUp || plan != 0 || len(record) != 1 {
			t.Errorf("the router is %s, the plan is %d, and the record is %v", state, plan, record)
		}
		r.lead()
	}
}

func TestTheStoreIsBounded(t *testing.T) {
	r := newRig(t)
	r.lead()
	for i := range 30 {
		r.mustApply([]route.Policy{"leaf", "projection"}[i%2])
	}
	for range 1500 {
		r.Record(r.now, "someone", "something")
	}
	r.carryOut()
	for prefix, want := range map[string]int{"routes/plans/": 10, "routes/changes/": 1000} {
		keys := slices.DeleteFunc(slices.Collect(maps.Keys(r.store)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
		if len(keys) != want {
			t.Errorf("%d keys are stored under %s, want %d", len(keys), prefix, want)
		}
	}
}

func TestAPlanThatServersCannotFollowIsRefused(t *testing.T) {
	r := newRig(t)
	r.agents["oss2"].noUDSP = true
	r.lead()
	_, err := r.applyPolicy("balanced")
	wantError(t, err, rollout.ErrRefused, "oss2 lack UDSP")
	r.mustApply("leaf")
}

func TestNIDsComeFromAgentsAndAreRemembered(t *testing.T) {
	r := newRig(t)
	for id := range r.site.Nodes {
		r.site.Nodes[id].NIDs = nil
	}
	r.leadAndApply()
	rules := fmt.Sprint(r.agents["oss1"].rules)
	r.pass(11 * time.Second)
	r.agents["nid042"].dead, r.agents["nid000"].dead, r.agents["oss1"].rules = true, true, nil
	r.lead()
	if got := r.agents["oss1"].rules; len(got) != 4 || fmt.Sprint(got) != rules {
		t.Errorf("the new leader's rules are %v, want the same four: %s", got, rules)
	}
	r.pass(31 * time.Second)
	if got := r.router("nid042"); got.State != site.RouterDown {
		t.Errorf("a router that died between leaders is %v", got)
	}
}

func TestARouterWaitsForItsCheckWhileTheApplyingAgentsAreAway(t *testing.T) {
	r := newRig(t)
	r.lead()
	r.must(r.setApplying(true, "nid032"))
	r.setLink("nid042", false)
	r.settle()
	r.disconnect("nid032")
	r.setLink("nid042", true)
	r.pass(time.Minute)
	if got := r.router("nid042"); got.State != site.RouterDown || !strings.Contains(got.Reason, "free to test it") {
		t.Errorf("with nobody to test it the router is %v", got)
	}
	r.connect("nid032")
	r.pass(10 * time.Second)
	if got := r.router("nid042"); got.State != site.RouterUp {
		t.Errorf("once the agent is back the router is %v", got)
	}
}

func TestARouterIsNotBlamedForItsDropsWhileAServerIsQuiet(t *testing.T) {
	r := newRig(t)
	r.lead()
	r.Heard(r.now, "oss1")
	r.pass(time.Second)
	r.agents["nid042"].vitals.Drops = 500
	r.pass(time.Minute)
	if got := r.router("nid042"); got.State != site.RouterUp || !strings.Contains(got.Reason, "oss1 has not reported") {
		t.Errorf("while the server is quiet the router is %v", got)
	}
	r.Heard(r.now, "oss1")
	r.pass(time.Second)
	if got := r.router("nid042"); got.State != site.RouterSuspect {
		t.Errorf("with the server alive the router is %v", got)
	}
}

func TestServerRoutersComeFromRealTables(t *testing.T) {
	r := newRig(t)
	r.deleteRoutes("oss1", "gni", "nid010")
	r.agents["oss2"].siteRules = []rollout.Rule{{Destination: "[0-127]@gni", Routers: "10@gni"}}
	r.agents["oss3"].dead = true
	r.lead()
	of := func(name string) string {
		id, _ := r.site.Server(name)
		routers, known := r.inForce.ServerRouters[id]
		return fmt.Sprint(len(routers), known)
	}
	if got, want := []string{of("oss1"), of("oss2"), of("oss3")}, []string{"3 true", "0 true", "0 false"}; !slices.Equal(got, want) {
		t.Errorf("routers and whether they are known: got %q, want a rotation, a pinned server and an unknown one: %q", got, want)
	}
}

func TestAuditReadsRealTables(t *testing.T) {
	r := newRig(t)
	r.deleteRoutes("nid003", "o2ib2", "nid[052,084,116]")
	r.deleteRoutes("oss3", "gni", "nid020")
	r.agents["oss1"].siteRules = []rollout.Rule{{Destination: "[0-7]@gni", Routers: "10@gni"}, {Destination: "[7-9]@gni", Routers: "10.1.0.101@o2ib1"}}
	r.lead()
	audit := func() (found []string) {
		findings, tables := r.Snapshot(r.now).Audit(r.inForce)
		if want := len(r.agents) - len(r.site.Routers); tables != want {
			t.Errorf("it checked %d tables, want %d", tables, want)
		}
		for _, f := range findings {
			found = append(found, f.Kind+" "+f.Nodes+": "+f.Message)
		}
		return found
	}
	found := strings.Join(audit(), "\n")
	for _, want := range []string{"no-backup nid003", "drift nid003: these nodes' tables differ from the plan: they lack nid[052,084,116]",
		"disagree oss3: these servers have no route through nid020", "these servers choose the routers for all file data",
		"disagree oss1: the site's own UDSP rules on these servers name other routers than the tables of nid[008-009]"} {
		if !strings.Contains(found, want) {
			t.Errorf("the audit lacks %q:\n%s", want, found)
		}
	}
	r.must(r.setApplying(true, ""))
	r.settle()
	if found := audit(); len(found) != 1 {
		t.Errorf("once routes are applied the audit finds %q, want only the site's own rule", found)
	}
	if note := r.mustApply("leaf").Note; !strings.HasPrefix(note, "oss1: the site's own UDSP rules win") {
		t.Errorf("a new plan has the note %q; want one of the site's own rules", note)
	}
}

func TestAMalformedTableCountsAsUnreadable(t *testing.T) {
	unknownRouter := resource.Table{"o2ib1": {{Router: 99}}}.Bytes()
	for _, differences := range [][]byte{unknownRouter, {200}, make([]byte, 1<<20)} {
		r := newRig(t)
		r.leadAndApply()
		r.ReportTable(r.now, "oss1", rollout.Table{Differences: differences, Down: []site.RouterID{-1, 99}})
		r.pass(time.Second)
		wantError(t, r.steer("1", "nid000"), nil, "oss1 cannot read its routes")
	}
}
