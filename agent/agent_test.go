package agent

import (
	"context"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// listener is a controller that only keeps what one agent says.
type listener struct {
	pb.UnimplementedAgentServiceServer
	t       *testing.T
	role    string
	machine *simnode.Machine
	say     chan *pb.ConnectResponse // nil ends the stream

	mu            sync.Mutex
	refusals      int
	registrations []*pb.Registration
	reports       []*pb.Report
}

func (l *listener) Connect(stream pb.AgentService_ConnectServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.registrations = append(l.registrations, first.GetRegistration())
	refuse := len(l.registrations) <= l.refusals
	l.mu.Unlock()
	if refuse {
		return status.Error(codes.NotFound, "no such node")
	}
	go func() {
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			l.mu.Lock()
			l.reports = append(l.reports, request.GetReport())
			l.mu.Unlock()
		}
	}()
	for response := (&pb.ConnectResponse{Welcome: &pb.Welcome{Role: l.role}}); response != nil && stream.Send(response) == nil; {
		select {
		case response = <-l.say:
		case <-stream.Context().Done():
			return nil
		}
	}
	return nil
}

// await returns the next report that matches, and forgets it and those before it.
func (l *listener) await(what string, matches func(*pb.Report) bool) (found *pb.Report) {
	l.t.Helper()
	testenv.Eventually(l.t, "a report has "+what, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		at := slices.IndexFunc(l.reports, matches)
		if at >= 0 {
			found, l.reports = l.reports[at], l.reports[at+1:]
		}
		return at >= 0
	})
	return found
}

// startAgent runs the agent of a node of the small site, which a listener welcomes in a role.
func startAgent(t *testing.T, role string, refusals int, config Config) *listener {
	l := &listener{t: t, role: role, refusals: refusals, machine: simnode.New(sitetest.Small(), lnetsim.Options{}), say: make(chan *pb.ConnectResponse)}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterAgentServiceServer(server, l)
	node := l.machine.Node(config.Name)
	config.Root, config.Runner = node, node
	config.Client = transport.Client{Controllers: []string{socket.Addr().String()}, Insecure: true}
	if config.Interval == 0 {
		config.Interval = 50 * time.Millisecond
	}
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(socket) })
	running.Go(func() {
		if err := Run(t.Context(), config); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { server.Stop(); running.Wait() })
	return l
}

func near(got, want float64) bool { return math.Abs(got-want) < want/20 }

func TestOneWayTrafficShowsOnlyWhereItArrives(t *testing.T) {
	l := startAgent(t, "compute", 0, Config{Name: "nid000"})
	s := l.machine.Site
	id, _ := s.Node("nid000")
	leaving, _ := s.Fabric.LinkFrom(s.Nodes[id].Place, "x+")
	_, neighbour := s.Fabric.Ends(leaving)
	arriving, _ := s.Fabric.LinkFrom(neighbour, "x-")
	l.machine.SetLoad("test", simnode.Load{Rates: []site.Use{{Resource: site.Resource(leaving), Share: 3e9}, {Resource: site.Resource(arriving), Share: 1e9}}})
	report := l.await("1 GB/s from x+", func(r *pb.Report) bool {
		return slices.ContainsFunc(r.Links, func(link *pb.LinkRate) bool { return link.Direction == "x+" && near(link.ArrivingBytesPerSecond, 1e9) })
	})
	for _, link := range report.Links {
		if link.Direction != "x+" && link.ArrivingBytesPerSecond != 0 {
			t.Errorf("traffic also shows as %v", link)
		}
	}
}

func TestAServerTellsAJobsTrafficFromOthers(t *testing.T) {
	l := startAgent(t, "server", 0, Config{Name: "oss1"})
	s := l.machine.Site
	id, _ := s.OST(s.Filesystem("scratch"), 0)
	l.machine.SetLoad("job", simnode.Load{Job: "42", Rates: []site.Use{{Resource: s.Resource(site.KindOST, int(id)), Share: 2e8}}})
	l.machine.SetLoad("others", simnode.Load{Direction: site.Read, Rates: []site.Use{{Resource: s.Resource(site.KindOST, int(id)), Share: 1e8}}})
	l.await("both loads", func(r *pb.Report) bool {
		return len(r.Osts) == 4 && near(r.Osts[0].GetReadBytesPerSecond(), 1e8) && near(r.Osts[0].GetWrittenBytesPerSecond(), 2e8) &&
			len(r.Osts[0].Jobs) == 1 && r.Osts[0].Jobs[0].JobId == "42" && near(r.Osts[0].Jobs[0].WrittenBytesPerSecond, 2e8)
	})
	l.machine.SetOST(id, site.OSTInactive)
	l.await("the lost OST", func(r *pb.Report) bool { return len(r.Osts) == 4 && r.Osts[0].State == pb.OstState_OST_STATE_INACTIVE })
}

func TestARouterReportsAtItsOwnPace(t *testing.T) {
	l := startAgent(t, "router", 0, Config{Name: "nid042", Interval: 10 * time.Second, RouterInterval: 20 * time.Millisecond})
	l.await("a rate", func(r *pb.Report) bool { return r.Router != nil && r.Router.ForwardedBytesPerSecond != nil })
	node := l.machine.Node("nid042").LNet
	node.SetLink(node.NIDs[1], false)
	for range 20 { // which would take over three minutes at the slow pace
		l.await("the far side down", func(r *pb.Report) bool {
			return r.Router != nil && r.Router.Interfaces[0].Up && !r.Router.Interfaces[1].Up
		})
	}
}

func TestEachWelcomeGetsAWholeReport(t *testing.T) {
	l := startAgent(t, "compute", 5, Config{Name: "nid001", Coordinates: []int{3, 2, 1}})
	for _, cause := range []*pb.ConnectResponse{nil, {Welcome: &pb.Welcome{Role: "compute"}}, nil} {
		l.await("the collectors and the mounts", func(r *pb.Report) bool {
			return len(r.Collectors) > 0 && slices.Equal(r.Inventory.GetFilesystems(), []string{"scratch"})
		})
		l.await("links and nothing that is unchanged", func(r *pb.Report) bool { return len(r.Links) == 6 && r.Collectors == nil && r.Inventory == nil })
		l.say <- cause
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := l.registrations[6]; got.Name != "nid001" || !slices.Equal(got.Coordinates, []int32{3, 2, 1}) || !slices.Equal(got.Nids, []string{"1@gni"}) {
		t.Errorf("the registration is %v", got)
	}
}

func TestDutiesAndPingsAreAnswered(t *testing.T) {
	l := startAgent(t, "compute", 0, Config{Name: "nid001"})
	l.machine.SetOST(3, site.OSTDegraded)
	l.say <- &pb.ConnectResponse{Duties: &pb.Duties{SurveyFilesystems: []string{"scratch"}}}
	report := l.await("a survey", func(r *pb.Report) bool { return len(r.Osts) == 16 && len(r.Pools) == 1 })
	if got := report.Osts[l.machine.Site.OSTs[3].Index]; got.State != pb.OstState_OST_STATE_DEGRADED || got.ServerNid == "" {
		t.Errorf("the degraded OST is reported as %v", got)
	}
	l.say <- &pb.ConnectResponse{Pings: &pb.PingOrders{Pings: []*pb.Ping{{Id: 9, Nid: "42@gni", TimeoutSeconds: 30}}}}
	l.await("the ping's answer", func(r *pb.Report) bool {
		return len(r.Pings) == 1 && r.Pings[0].Outcome == pb.PingOutcome_PING_OUTCOME_ANSWERED
	})
}

func TestNodesSampleOnOneTick(t *testing.T) {
	tick := time.Unix(1_800_000_000, 0)
	for before, want := range map[time.Duration]time.Time{
		5 * time.Second:         tick,
		1300 * time.Millisecond: tick,
		time.Millisecond:        tick.Add(5 * time.Second), // a timer that fired early must not sample twice
	} {
		if now := tick.Add(-before); !now.Add(untilTick(now, 5*time.Second)).Equal(want) {
			t.Errorf("%v before a tick, the next sample is in %v", before, untilTick(now, 5*time.Second))
		}
	}
}

func TestRedialsAreSpreadAndBounded(t *testing.T) {
	for failures, wantSeconds := range map[int]int{0: 5, 1: 10, 1 << 30: 15} {
		seconds := map[time.Duration]bool{}
		for range 10_000 {
			seconds[redialPause(5*time.Second, 0, failures).Truncate(time.Second)] = true
		}
		if len(seconds) != wantSeconds {
			t.Errorf("after %d failures, redials fall in %d different seconds, want %d", failures, len(seconds), wantSeconds)
		}
	}
}

func TestRedialsAreSpreadAsWidelyAsTheControllerAsks(t *testing.T) {
	for asked, want := range map[uint32]time.Duration{1: 5 * time.Second, 38: 38 * time.Second, 3600: longestRedial} {
		var longest time.Duration
		for range 10_000 {
			longest = max(longest, redialPause(5*time.Second, redialSpan(&pb.Welcome{RedialSeconds: asked}), 0))
		}
		if longest > want || longest < want*9/10 {
			t.Errorf("asked for %d s, the longest pause is %v, want about %v", asked, longest, want)
		}
	}
}

func TestABadConfigFailsAtOnce(t *testing.T) {
	client := transport.Client{Controllers: []string{"127.0.0.1:1"}, Insecure: true}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for want, config := range map[string]Config{
		"no controller": {},
		`role "oss"`:    {Client: client, Role: "oss"},
		"at least 10ms": {Client: client, Interval: -time.Second},
		"--http":        {Client: client, HTTP: "127.0.0.1:99999"},
	} {
		if err := Run(ctx, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestMetrics(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	socket.Close()
	l := startAgent(t, "server", 0, Config{Name: "oss1", HTTP: socket.Addr().String()})
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	shows := func(text string, want bool) {
		testenv.Eventually(t, "the metrics are right about "+text, func() bool {
			response, err := client.Get("http://" + socket.Addr().String() + "/metrics")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			page, _ := io.ReadAll(response.Body)
			return response.StatusCode == http.StatusOK && strings.Contains(string(page), text) == want
		})
	}
	const rate = `ostler_agent_ost_bytes_per_second{direction="write",ost="scratch-OST0000"} 0`
	shows("ostler_agent_connected 1", true)
	shows(`ostler_agent_collector_state{collector="obdfilter",state="ok"} 1`, true)
	shows(rate, true)
	id, _ := l.machine.Site.OST(l.machine.Site.Filesystem("scratch"), 0)
	l.machine.SetOST(id, site.OSTInactive)
	shows(rate, false) // unknown is not zero
}
