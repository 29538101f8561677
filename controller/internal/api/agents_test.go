package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

type testAgent struct {
	pb.AgentService_ConnectClient
	t *testing.T
}

func (r *testReplica) connect(t *testing.T, name string) testAgent {
	t.Helper()
	stream, err := pb.NewAgentServiceClient(r.conn).Connect(t.Context())
	wantCode(t, err, codes.OK)
	wantCode(t, stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: &pb.Registration{Name: name}}}), codes.OK)
	return testAgent{stream, t}
}

func (a testAgent) welcomed(by string) testAgent {
	a.t.Helper()
	if got, err := a.Recv(); got.GetWelcome().GetSite() != by {
		a.t.Fatalf("got %v, %v; want a welcome by %q", got, err, by)
	}
	return a
}

// report ignores failure, which shows in the next Recv.
func (a testAgent) report(text string) {
	_ = a.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Report{Report: &pb.Report{Inventory: &pb.NodeInventory{LustreVersion: text}}}})
}

func (a testAgent) endsWith(code codes.Code) {
	a.t.Helper()
	_, err := a.Recv()
	wantCode(a.t, err, code)
}

func counted(t *testing.T, registry *prometheus.Registry, name string) float64 {
	families, err := registry.Gather()
	wantCode(t, err, codes.OK)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	return 0
}

func TestAgentKeepsItsStreamAcrossTerms(t *testing.T) {
	throughBoth(t, func(t *testing.T, front, leader *testReplica) {
		agent := front.connect(t, "n1") // before there is any leader
		first := leader.lead(t, "one")
		agent.welcomed("one").report("a")
		first.await(t, "n1: a")
		first.end()
		second := leader.lead(t, "two")
		first.send("n1", &pb.ConnectResponse{Welcome: &pb.Welcome{Site: "stale"}})
		agent.welcomed("two").report("b")
		second.await(t, "n1: b")
		wantCode(t, agent.CloseSend(), codes.OK)
		second.await(t, "n1 left")
	})
}

func TestBadAgentCostsOnlyItself(t *testing.T) {
	throughBoth(t, func(t *testing.T, front, leader *testReplica) {
		term := leader.lead(t, "one")
		good := front.connect(t, "good").welcomed("one")
		front.connect(t, "").endsWith(codes.InvalidArgument)
		front.connect(t, "stranger").endsWith(codes.NotFound)
		front.connect(t, strings.Repeat("x", maxRegistration)).endsWith(codes.ResourceExhausted)
		for report, code := range map[string]codes.Code{"panic": codes.Internal, strings.Repeat("x", maxReport): codes.ResourceExhausted} {
			bad := front.connect(t, "bad").welcomed("one")
			bad.report(report)
			bad.endsWith(code)
		}
		for parts, code := range map[int]codes.Code{maxParts / 2: codes.OK, 2 * maxParts: codes.Internal} {
			swollen := front.connect(t, "swollen").welcomed("one")
			_ = swollen.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Report{Report: &pb.Report{
				Osts:      []*pb.OstReport{{Jobs: slices.Repeat([]*pb.JobRate{{JobId: "1234"}}, parts)}},
				Inventory: &pb.NodeInventory{LustreVersion: "taken"},
			}}})
			if code == codes.OK {
				term.await(t, "swollen: taken")
			} else {
				swollen.endsWith(code)
			}
		}
		chatty := front.connect(t, "chatty").welcomed("one")
		testenv.Eventually(t, "a flood is slowed", func() bool {
			for range reportBurst {
				chatty.report("bad")
			}
			return counted(t, front.registry, "ostler_replica_reports_delayed_total") > 0
		})
		good.report("still here")
		term.await(t, "good: still here")
	})
}

func TestSlowAgentGetsTheNewestAndDelaysNobody(t *testing.T) {
	throughBoth(t, func(t *testing.T, front, leader *testReplica) {
		term := leader.lead(t, "one")
		slow, quick := front.connect(t, "slow").welcomed("one"), front.connect(t, "quick").welcomed("one")
		const shares = 1000
		padding := strings.Repeat("x", 1<<20)
		for sequence := range uint64(shares) {
			term.send("slow", &pb.ConnectResponse{Orders: &pb.Resource{Version: &pb.Version{Sequence: sequence + 1}, Body: []byte(padding)}})
		}
		term.send("slow", &pb.ConnectResponse{Pings: &pb.PingOrders{}})
		term.send("quick", &pb.ConnectResponse{Pings: &pb.PingOrders{}})
		quick.endsWith(codes.OK)
		received, newest := 0, uint64(0)
		for pinged := false; !pinged; received++ {
			got, err := slow.Recv()
			wantCode(t, err, codes.OK)
			newest, pinged = max(newest, got.GetOrders().GetVersion().GetSequence()), got.GetPings() != nil
		}
		if newest != shares || received > shares/2 {
			t.Errorf("the slow agent got %d directives, up to share %d of %d", received, newest, shares)
		}
	})
}

func TestBroadcastReachesEveryWelcomedAgent(t *testing.T) {
	follower, leader := newReplica(t), newReplica(t)
	term := leader.lead(t, "one")
	follower.follow(t, leader)
	agents := []testAgent{leader.connect(t, "n1").welcomed("one"), follower.connect(t, "n2").welcomed("one")}
	term.hub.Broadcast(&pb.ConnectResponse{Pings: &pb.PingOrders{}})
	for _, agent := range agents {
		if got, err := agent.Recv(); got.GetPings() == nil {
			t.Errorf("an agent got %v, %v, not the broadcast", got, err)
		}
	}
}

func TestOlderDirectiveDoesNotUndoABroadcast(t *testing.T) {
	out := newOutbox()
	out.add(&pb.AgentDirective{Session: 1, Directive: &pb.ConnectResponse{Welcome: &pb.Welcome{Site: "older"}}})
	out.addForAll(&pb.ConnectResponse{Welcome: &pb.Welcome{Site: "broadcast"}})
	out.add(&pb.AgentDirective{Session: 2, Directive: &pb.ConnectResponse{Welcome: &pb.Welcome{Site: "newer"}}})
	batch := out.take()
	got := []string{batch.GetBroadcast().GetWelcome().GetSite()}
	for _, d := range batch.GetDirectives() {
		got = append(got, d.GetDirective().GetWelcome().GetSite())
	}
	if want := []string{"broadcast", "broadcast", "newer"}; !slices.Equal(got, want) {
		t.Errorf("the batch holds %q, want %q", got, want)
	}
}

func TestNewerStreamReplacesOlder(t *testing.T) {
	follower, leader := newReplica(t), newReplica(t)
	term, unfollow := leader.lead(t, "one"), follower.follow(t, leader)
	old := leader.connect(t, "n1").welcomed("one")
	moved := follower.connect(t, "n1").welcomed("one")
	old.endsWith(codes.Aborted)
	testenv.Eventually(t, "the old stream is gone", func() bool { return len(leader.all()) == 0 })
	moved.report("moved")
	term.await(t, "n1: moved")
	if _, left := term.seen.Load("n1 left"); left {
		t.Error("the end of the old stream disconnected the node")
	}
	unfollow()
	term.await(t, "n1 left")
}

func TestLeaderPastItsLeaseIsQuiet(t *testing.T) {
	leader := newReplica(t)
	term := leader.lead(t, "one")
	agent := leader.connect(t, "n1").welcomed("one")
	term.lapsed.Store(true)
	term.send("n1", &pb.ConnectResponse{Orders: &pb.Resource{}})
	if leader.Ready() {
		t.Error("it is still ready")
	}
	term.end()
	leader.lead(t, "two")
	if got, err := agent.Recv(); got.GetWelcome() == nil || got.GetOrders() != nil {
		t.Errorf("the agent got %v, %v", got, err)
	}
}

func TestFollowerChecksRolesAgainstTheLeadersSite(t *testing.T) {
	shared := grpc.StreamInterceptor(middleware.StreamServerInterceptor(func(ctx context.Context) (context.Context, error) {
		return auth.WithCaller(ctx, auth.Identity{Kind: pki.Compute}), nil
	}))
	follower, leader := newReplica(t, shared), newReplica(t)
	term := leader.lead(t, "one")
	follower.follow(t, leader)
	router := leader.connect(t, "router").welcomed("one")
	follower.connect(t, "n1").welcomed("one")
	follower.connect(t, "router").endsWith(codes.PermissionDenied)
	router.report("undisturbed")
	term.await(t, "router: undisturbed")
}

func TestDrainSendsAgentsAway(t *testing.T) {
	leader := newReplica(t)
	leader.lead(t, "one")
	var agents []testAgent
	for i := range 3 {
		agents = append(agents, leader.connect(t, fmt.Sprint("n", i)).welcomed("one"))
	}
	leader.Drain()
	for _, agent := range append(agents, leader.connect(t, "late")) {
		agent.endsWith(codes.Unavailable)
	}
}
