package routing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func onSmall(t *testing.T, test func(*testing.T, *rig)) {
	s := sitetest.Small()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, s)) })
}

func wantError(t *testing.T, err error, code codes.Code, words string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("got error %v, want %v with %q", err, code, words)
	}
}

func TestOwnFaultReachesThePlannerAtOnce(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.lead()
		r.agents["nid042"].router.Interfaces[1].Up = false
		r.report("nid042")
		select {
		case <-r.Changed():
		default:
			t.Error("Changed has nothing to say")
		}
		if id, _ := r.site.Router("nid042"); r.state().Routers[id] != site.RouterDown {
			t.Errorf("routers are %v, want nid042 down", r.state().Routers)
		}
	})
}

func TestNothingIsAppliedUntilItIsTurnedOn(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.lead()
		r.must(r.applyPolicy("leaf"))
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true, Nodes: "oss1,nid[000-001]"}))
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{Nodes: "nid001"}))
		r.settle()
		for name, a := range r.agents {
			if want := name == "oss1" || name == "nid000"; a.share.GetApply() != want {
				t.Errorf("%s has apply=%t", name, !want)
			}
		}
		if on, off := r.inForce("nid000", "o2ib2"), r.inForce("nid001", "o2ib2"); on != "nid[020,052,084,116] at 0" || off != "nid020 at 0, nid[052,084,116] at 1" {
			t.Errorf("the planner is told %q for the client that applies, and %q for the other", on, off)
		}
		_, err := r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true, Nodes: "mds1"})
		wantError(t, err, codes.NotFound, "mds1")
	})
}

func TestEqualClientsShareOneMessageAndOnlyChangesAreSent(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		nets := r.agents["nid032"].netsSent
		shares := r.agents["oss3"].shares
		r.agents["nid042"].dead = true
		r.pass(2 * time.Second)
		if got := r.agents["nid032"].routes[[2]string{"o2ib1", "42@gni"}]; got <= 1 {
			t.Errorf("the dead router has priority %d, want it behind the backups", got)
		}
		if r.agents["nid032"].message != r.agents["nid033"].message {
			t.Error("two clients with equal routes got messages of their own")
		}
		if more := r.agents["nid032"].netsSent - nets; more != 1 {
			t.Errorf("a client was sent %d nets, want only the dead router's", more)
		}
		r.pass(11 * time.Second)
		writes := r.store.Writes()
		r.pass(2 * time.Minute)
		if more := r.agents["oss3"].shares - shares; more > 0 || r.store.Writes() > writes {
			t.Errorf("a server of the other net got %d shares, and steady reports made %d writes; want none", more, r.store.Writes()-writes)
		}
		const metrics = `
# HELP ostler_routers Routers in each state.
# TYPE ostler_routers gauge
ostler_routers{state="down"} 1
ostler_routers{state="drained"} 0
ostler_routers{state="draining"} 0
ostler_routers{state="suspect"} 0
ostler_routers{state="up"} 7
`
		if err := testutil.GatherAndCompare(r.registry, strings.NewReader(metrics), "ostler_routers"); err != nil {
			t.Error(err)
		}
		families, _ := r.registry.Gather()
		for _, family := range families {
			if h := family.GetMetric()[0].GetHistogram(); h != nil && (h.GetSampleCount() != 1 || h.GetSampleSum() < 1.1 || h.GetSampleSum() > 3) {
				t.Errorf("failovers are timed as %v, want one of 1.1 to 3 simulated seconds", h)
			}
		}
	})
}

func TestADeadRoutersUsersHearBeforeThoseWhoHaveItAsABackup(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		through := [2]string{"o2ib1", "42@gni"}
		user, other := r.agents["nid032"], r.agents["nid000"]
		if user.routes[through] != 0 || other.routes[through] != 1 {
			t.Fatalf("the router has priorities %d and %d, want 0 and 1", user.routes[through], other.routes[through])
		}
		r.agents["nid042"].router.Interfaces[1].Up = false
		if r.pass(time.Second / 2); user.routes[through] <= 1 || other.routes[through] != 1 || r.Summary().Rollout.GetSettled() {
			t.Errorf("at first it has priorities %d and %d; want only its user's changed, and the roll-out going on", user.routes[through], other.routes[through])
		}
		if r.pass(time.Second); other.routes[through] <= 1 {
			t.Errorf("as a backup it still has priority %d", other.routes[through])
		}
	})
}

func TestAFailoverIsTimedByTheRoutersUsersAlone(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		timed := func() (count uint64, seconds float64) {
			families, err := r.registry.Gather()
			r.must(nil, err)
			for _, family := range families {
				if family.GetName() == "ostler_router_failover_seconds" {
					histogram := family.GetMetric()[0].GetHistogram()
					count, seconds = histogram.GetSampleCount(), histogram.GetSampleSum()
				}
			}
			return count, seconds
		}
		user, other := r.agents["nid032"], r.agents["nid000"]
		user.stuck, other.stuck, r.agents["nid042"].router.Interfaces[1].Up = true, true, false
		r.pass(4 * time.Second)
		if count, _ := timed(); count != 0 {
			t.Fatal("the failover was counted while a client still used the router")
		}
		user.stuck = false
		r.apply("nid032")
		r.pass(time.Second)
		if count, seconds := timed(); count != 1 || seconds != 4 {
			t.Errorf("%d failovers took %v s, want one of 4 s whatever a client does that has the router as a backup", count, seconds)
		}
	})
}

func TestClientsWaitForTheServers(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.agents["oss1"].stuck, r.agents["nid106"].router.Interfaces[1].Up = true, false
		r.pass(time.Second)
		r.must(r.applyPolicy("round-robin"))
		r.pass(10 * time.Second)
		rollout := r.Summary().Rollout
		if c, s := rollout.GetClients(), rollout.GetServers(); c.GetOnEarlierPlan() != c.GetNodes() || s.GetAccepted() != 4 || s.GetApplied() != 3 || rollout.GetLagSeconds() < 10 {
			t.Errorf("with a server stuck the roll-out is %v, want no client moved, 3 of 4 servers applied, and a lag", rollout)
		}
		r.agents["oss1"].stuck = false
		r.apply("oss1")
		r.settle()
		if got := len(r.agents["nid000"].routes); got != 3+3+2 {
			t.Errorf("nid000 has %v, want three routes to each storage net and its metadata routes", r.agents["nid000"].routes)
		}
	})
}

func TestClientsWaitForAnObservingServerThatLacksARouter(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		delete(r.agents["oss1"].routes, [2]string{"gni", "10.1.0.102@o2ib1"})
		r.lead()
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true, Nodes: "nid000"}))
		response, err := r.applyPolicy("leaf")
		r.pass(5 * time.Second)
		if got := r.inForce("nid000", "o2ib1"); !strings.Contains(response.GetNote(), "oss1 lack routes") || got != "nid010 at 0, nid[074,042,106] at 1" {
			t.Errorf("the plan is answered with %v, %v, and the client has %s", response, err, got)
		}
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true, Nodes: "oss1"}))
		if r.settle(); r.inForce("nid000", "o2ib1") != "nid[010,074,042,106] at 0" {
			t.Errorf("once the server has the route the client has %s", r.inForce("nid000", "o2ib1"))
		}
	})
}

func TestWhatWasAcknowledgedSurvivesALeader(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		r.leadAndApply()
		r.must(r.applyPolicy("leaf"))
		r.must(r.applyPolicy("balanced"))
		r.agents["nid020"].dead = true
		r.settle()
		balanced := r.inForce("nid001", "o2ib1")
		r.must(r.Drain(ctx, &pb.DrainRequest{Routers: "nid106", Reason: "new\ncable"}))
		r.must(r.SetFrozen(ctx, &pb.SetFrozenRequest{Frozen: true}))
		r.must(nil, r.Record(ctx, "someone", "a new site"))
		r.lead()

		summary := r.Summary()
		if got := summary.Rollout; got.GetPlan() != 2 || !got.GetFrozen() || got.GetApplying() != "all nodes" || r.inForce("nid001", "o2ib1") != balanced {
			t.Errorf("the new leader has %v", got)
		}
		if drained, dead := r.router("nid106"), r.router("nid020"); drained.GetState() != "draining" || dead.GetState() != "down" {
			t.Errorf("the new leader has %v and %v", drained, dead)
		}
		var record []string
		for _, change := range summary.Changes {
			what, _, _ := strings.Cut(change.GetWhat(), ",")
			record = append(record, what)
		}
		for _, want := range []string{"a new site", "freeze", "drain nid106: new cable", "router nid020 is down: it is silent", "apply plan 2", "apply routes on all nodes"} {
			if !slices.Contains(record, want) {
				t.Errorf("the record %q lacks %q", record, want)
			}
		}
		r.must(r.SetFrozen(ctx, &pb.SetFrozenRequest{}))
		for _, want := range []string{"nid[010,074,042,106] at 0", "nid010 at 0, nid[074,042,106] at 1"} {
			r.must(r.Rollback(ctx, &pb.RollbackRequest{}))
			r.settle()
			if got := r.inForce("nid001", "o2ib1"); got != want {
				t.Errorf("after a rollback nid001 has %s, want %s", got, want)
			}
		}
		_, err := r.Rollback(ctx, &pb.RollbackRequest{})
		wantError(t, err, codes.FailedPrecondition, "nothing to roll back")
	})
}

func TestWithoutTheStoreOrdersFailButFailoverGoesOn(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.store.Fail(errors.New("etcd is full"))
		_, err := r.Drain(t.Context(), &pb.DrainRequest{Routers: "nid106"})
		wantError(t, err, codes.Unavailable, "etcd is full")
		r.agents["nid042"].dead = true
		r.settle()
		if kept, left := r.router("nid106").GetState(), r.router("nid042").GetState(); kept != "up" || left != "down" {
			t.Errorf("nid106 is %s and nid042 %s, want up and down", kept, left)
		}
		r.store.Fail(nil)
		r.pass(time.Second)
		if r.lead(); r.router("nid042").GetState() != "down" {
			t.Error("the failure was not stored once the store was back")
		}
	})
}

func TestOldPlansAreDeleted(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.lead()
		for i := range 30 {
			r.must(r.applyPolicy([]string{"leaf", "projection"}[i%2]))
		}
		if plans, _ := r.store.List(t.Context(), "routes/plans/"); len(plans) != 10 {
			t.Errorf("%d plans are stored, want 10", len(plans))
		}
	})
}

func TestAPlanThatServersCannotFollowIsRefused(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.agents["oss2"].noUDSP = true
		r.lead()
		_, err := r.applyPolicy("balanced")
		wantError(t, err, codes.FailedPrecondition, "oss2 lack UDSP")
		_, err = r.ApplyPlan(t.Context(), &pb.ApplyPlanRequest{FileName: "mine.csv",
			Plan: &pb.ApplyPlanRequest_TableGzip{TableGzip: []byte("net,priority,routers,clients\no2ib1,0,nid999,nid000\n")}})
		wantError(t, err, codes.InvalidArgument, "mine.csv:2")
		r.must(r.applyPolicy("leaf"))
	})
}

func TestNIDsComeFromAgentsAndAreRemembered(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		for id := range r.site.Nodes {
			r.site.Nodes[id].NIDs = nil
		}
		r.leadAndApply()
		rules := fmt.Sprint(r.agents["oss1"].share.GetRules())
		r.pass(11 * time.Second)
		r.agents["nid042"].dead, r.agents["nid000"].dead = true, true
		r.lead()
		r.pass(time.Second)
		if got := r.agents["oss1"].share.GetRules(); len(got) != 4 || fmt.Sprint(got) != rules {
			t.Errorf("the new leader's rules are %v, want the same four: %s", got, rules)
		}
		if r.pass(31 * time.Second); r.router("nid042").GetState() != "down" {
			t.Errorf("a router that died between leaders is %v", r.router("nid042"))
		}
	})
}

func TestDrainWaitsForTrafficAndProtectsMetadata(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		_, err := r.Drain(t.Context(), &pb.DrainRequest{Routers: "nid[010,074]"})
		wantError(t, err, codes.FailedPrecondition, "117-127] to o2ib100")

		r.agents["nid042"].router.ForwardedBytesPerSecond = new(5e6)
		r.must(r.Drain(t.Context(), &pb.DrainRequest{Routers: "nid042"}))
		r.pass(10 * time.Second)
		if got := r.router("nid042"); got.GetState() != "draining" || !strings.Contains(got.GetReason(), "waiting for its traffic to stop") {
			t.Errorf("with traffic the router is %v", got)
		}
		r.agents["nid042"].router.ForwardedBytesPerSecond = new(100.0)
		r.pass(3 * time.Second)
		_, onClient := r.agents["nid032"].routes[[2]string{"o2ib1", "42@gni"}]
		_, onServer := r.agents["oss1"].routes[[2]string{"gni", "10.1.0.102@o2ib1"}]
		if got := r.router("nid042"); got.GetState() != "drained" || onClient || onServer {
			t.Errorf("without traffic the router is %v; a client has it: %t, a server: %t", got, onClient, onServer)
		}
		r.must(r.Undrain(t.Context(), &pb.UndrainRequest{Routers: "nid042"}))
		if r.pass(5 * time.Second); r.router("nid042").GetState() != "up" || r.agents["nid032"].routes[[2]string{"o2ib1", "42@gni"}] != 0 {
			t.Errorf("after undrain the router is %v", r.router("nid042"))
		}
	})
}

func TestADrainWaitsForClientsThatWereToldToReturnSlowly(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.redialTime = 40 * time.Second
		r.leadAndApply()
		r.pass(2 * time.Minute)
		r.Disconnect("nid032")
		r.agents["nid042"].router.ForwardedBytesPerSecond = new(0.0)
		r.must(r.Drain(t.Context(), &pb.DrainRequest{Routers: "nid042"}))
		if r.pass(r.redialTime); !strings.Contains(r.router("nid042").GetReason(), "waiting for nid032") {
			t.Errorf("while its client may yet return, the router is %v", r.router("nid042"))
		}
		if r.pass(r.redialTime); r.router("nid042").GetState() != "drained" {
			t.Errorf("long after that, it is %v", r.router("nid042"))
		}
	})
}

func TestARouterWaitsForItsCheckWhileTheApplyingAgentsAreAway(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.lead()
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true, Nodes: "nid032"}))
		link := r.agents["nid042"].router.Interfaces[1]
		link.Up = false
		r.settle()
		r.Disconnect("nid032")
		link.Up = true
		r.pass(time.Minute)
		if got := r.router("nid042"); got.GetState() != "down" || !strings.Contains(got.GetReason(), "free to test it") {
			t.Errorf("with nobody to test it the router is %v", got)
		}
		r.Register(&pb.Registration{Name: "nid032", Nids: r.agents["nid032"].nids, MayApply: true})
		r.report("nid032")
		if r.pass(10 * time.Second); r.router("nid042").GetState() != "up" {
			t.Errorf("once the agent is back the router is %v", r.router("nid042"))
		}
	})
}

func TestServerRoutersComeFromRealTables(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.agents["oss1"].routes[[2]string{"gni", "10.1.0.101@o2ib1"}] = 5
		r.agents["oss2"].rules = []*pb.UdspRule{{Destination: "[0-127]@gni", Routers: "10@gni"}}
		r.agents["oss3"].dead = true
		r.lead()
		r.pass(time.Second)
		servers := r.state().ServerRouters
		of := func(name string) string {
			id, _ := r.site.Server(name)
			routers, known := servers[id]
			return fmt.Sprint(len(routers), known)
		}
		if got, want := []string{of("oss1"), of("oss2"), of("oss3")}, []string{"3 true", "0 true", "0 false"}; !slices.Equal(got, want) {
			t.Errorf("routers and whether they are known: got %q, want a rotation, a pinned server and an unknown one: %q", got, want)
		}
	})
}

func TestAuditReadsRealTables(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		for _, gateway := range []string{"52@gni", "84@gni", "116@gni"} {
			delete(r.agents["nid003"].routes, [2]string{"o2ib2", gateway})
		}
		delete(r.agents["oss3"].routes, [2]string{"gni", "10.2.0.101@o2ib2"})
		r.agents["oss1"].rules = []*pb.UdspRule{{Destination: "[0-7]@gni", Routers: "10@gni"}, {Destination: "[7-9]@gni", Routers: "10.1.0.101@o2ib1"}}
		r.lead()
		r.pass(time.Second)
		audit := func() (found []string) {
			response, err := r.GetAudit(t.Context(), &pb.GetAuditRequest{})
			r.must(nil, err)
			for _, f := range response.GetFindings() {
				found = append(found, f.GetKind()+" "+f.GetNodes()+": "+f.GetMessage())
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
		r.must(r.SetApplying(t.Context(), &pb.SetApplyingRequest{On: true}))
		r.settle()
		if found := audit(); len(found) != 1 {
			t.Errorf("once routes are applied the audit finds %q, want only the site's own rule", found)
		}
		if owners := r.ruleOwners("oss1", "8@gni"); len(owners) > 0 {
			t.Error("ostler has a rule for a client that one of the site's own names")
		}
		if response, err := r.applyPolicy("leaf"); !strings.HasPrefix(response.GetNote(), "oss1: the site's own UDSP rules win") {
			t.Errorf("a new plan is answered with %v, %v; want a note of the site's own rules", response, err)
		}
	})
}

func (r *rig) steer(id, clients string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		result <- r.Steer(ctx, id, []job.Steering{{Net: "o2ib1", Clients: clients, Routers: []string{"nid042", "nid106"}}}, time.Minute)
	}()
	r.pass(patience + time.Second)
	return <-result
}

// ruleOwners returns the job of each rule of a server that names a client.
func (r *rig) ruleOwners(server, client string) (jobs []string) {
	for _, rule := range r.agents[server].share.GetRules() {
		for _, text := range rule.GetClientNids() {
			if pattern, _ := nid.ParseRange(text); pattern.Contains(client) {
				jobs = append(jobs, rule.GetJobId())
			}
		}
	}
	return jobs
}

func TestSteering(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.lead()
		wantError(t, r.CanSteer(), codes.Unknown, "applying routes is off")
		r.leadAndApply()
		r.must(nil, r.steer("7", "nid[000-003]", time.Second))
		if got := r.ruleOwners("oss1", "2@gni"); !slices.Equal(got, []string{"7"}) {
			t.Errorf("a steered client is named by the rules of %q, want only the job's", got)
		}
		wantError(t, r.steer("8", "nid003", time.Second), codes.Unknown, "steered for another job")

		r.agents["oss2"].stuck = true
		wantError(t, r.steer("9", "nid005", time.Second), codes.Unknown, "oss2 did not read the rules back")
		if got := r.ruleOwners("oss1", "5@gni"); !slices.Equal(got, []string{""}) {
			t.Errorf("after a time-out its client is named by the rules of %q, want only the plan's", got)
		}
		if r.pass(time.Minute); !slices.Equal(r.ruleOwners("oss1", "2@gni"), []string{""}) {
			t.Error("rules that were not renewed outlived their lifetime")
		}
	})
}

func TestSteeringNeedsTheClientToKnowTheRouter(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		lent := [2]string{"o2ib1", "106@gni"}
		r.leadAndApply()
		r.must(r.ApplyPlan(t.Context(), &pb.ApplyPlanRequest{
			Plan: &pb.ApplyPlanRequest_TableGzip{TableGzip: []byte("net,priority,routers,clients\no2ib1,0,\"nid[010,042]\",nid[000-001]\n")}}))
		r.settle()
		r.Disconnect("nid001")
		r.pass(30 * time.Second)
		wantError(t, r.steer("1", "nid001", time.Second), codes.Unknown, "nid001 has no route through router nid106")
		r.must(nil, r.steer("2", "nid000", time.Second))
		if _, has := r.agents["nid000"].routes[lent]; !has {
			t.Error("the steered client has no route through the router that it was lent")
		}
		r.Unsteer("2")
		r.settle()
		if _, has := r.agents["nid000"].routes[lent]; has {
			t.Error("the lent route outlived the job")
		}
	})
}
