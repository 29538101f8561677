package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// testReplica is a Server on a real socket.
type testReplica struct {
	*Server
	registry *prometheus.Registry
	conn     *grpc.ClientConn
}

func newReplica(t *testing.T, options ...grpc.ServerOption) *testReplica {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, r := grpc.NewServer(append(options, Codec())...), &testReplica{registry: prometheus.NewRegistry()}
	r.Server = New(server, []*grpc.ServiceDesc{&pb.JobService_ServiceDesc, &pb.AdminService_ServiceDesc}, r.registry, slog.New(slog.DiscardHandler))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	if r.conn, err = (transport.Client{Controllers: []string{listener.Addr().String()}, Insecure: true}).Dial(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.conn.Close() })
	return r
}

// background runs work until the test ends or stop is called.
func background(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// testTerm is a backend that notes what it is told. Its calls for the job "hang" wait for the term to end.
type testTerm struct {
	pb.UnimplementedJobServiceServer
	pb.UnimplementedAdminServiceServer
	name   string
	hub    *Hub
	end    func()
	lapsed atomic.Bool
	seen   sync.Map
	loop   sync.Mutex
}

func (r *testReplica) lead(t *testing.T, name string) *testTerm {
	term := &testTerm{name: name}
	term.end = background(t, func(ctx context.Context) {
		term.hub = r.NewHub(ctx, func() bool { return !term.lapsed.Load() })
		r.Lead(term.hub, Backend{Agents: term, Roles: map[string]string{"router": "router"}, Services: map[string]any{
			"ostler.v1.JobService": term, "ostler.v1.AdminService": term,
		}})
	})
	r.WaitReady(t.Context())
	return term
}

func (r *testReplica) follow(t *testing.T, leader *testReplica) (stop func()) {
	return background(t, func(ctx context.Context) { r.Follow(ctx, leader.conn) })
}

func (b *testTerm) note(format string, args ...any) { b.seen.Store(fmt.Sprintf(format, args...), true) }

func (b *testTerm) await(t *testing.T, event string) {
	t.Helper()
	testenv.Eventually(t, b.name+" has seen "+event, func() bool { _, ok := b.seen.Load(event); return ok })
}

func (b *testTerm) Post(event func(time.Time)) {
	b.loop.Lock()
	defer b.loop.Unlock()
	event(time.Now())
}

func (b *testTerm) Safely(work func()) (err error) {
	defer func() {
		if recover() != nil {
			err = status.Error(codes.Internal, "a panic")
		}
	}()
	work()
	return nil
}

func (b *testTerm) Register(_ time.Time, r *pb.Registration) error {
	if r.GetName() == "stranger" {
		return status.Error(codes.NotFound, "no such node")
	}
	b.hub.Send(r.GetName(), &pb.ConnectResponse{Welcome: &pb.Welcome{Site: b.name}})
	return nil
}

func (b *testTerm) send(node string, directive *pb.ConnectResponse) {
	b.Post(func(time.Time) { b.hub.Send(node, directive) })
}

func (b *testTerm) Report(_ time.Time, node string, r *pb.Report) error {
	switch text := r.GetInventory().GetLustreVersion(); text {
	case "panic":
		panic(text)
	case "bad":
		return errors.New(text)
	default:
		b.note("%s: %s", node, text)
		return nil
	}
}

func (b *testTerm) Disconnect(_ time.Time, node string) { b.note("%s left", node) }

func (b *testTerm) GetJob(ctx context.Context, r *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	switch r.GetJobId() {
	case "panic":
		panic("in a call")
	case "unknown":
		return nil, status.Error(codes.NotFound, "no such job")
	case "hang in " + b.name:
		b.note("a call")
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return &pb.GetJobResponse{Notes: map[string]string{"term": b.name}}, nil
}

func (b *testTerm) Watch(_ *pb.WatchRequest, stream pb.JobService_WatchServer) error {
	err := stream.Send(&pb.WatchResponse{})
	<-stream.Context().Done()
	return errors.Join(err, stream.Context().Err())
}

func (b *testTerm) ApplySite(stream pb.AdminService_ApplySiteServer) error {
	response := &pb.ApplySiteResponse{}
	for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
		if request.GetExpectedDigest() == "hang" {
			b.note("a call")
			<-stream.Context().Done()
			return stream.Context().Err()
		}
		response.Changes = append(response.Changes, request.GetExpectedDigest())
	}
	return stream.SendAndClose(response)
}

// throughBoth runs a test with its clients on the leader, and again with them on a follower.
func throughBoth(t *testing.T, test func(t *testing.T, front, leader *testReplica)) {
	t.Run("leader", func(t *testing.T) {
		leader := newReplica(t)
		test(t, leader, leader)
	})
	t.Run("follower", func(t *testing.T) {
		follower, leader := newReplica(t), newReplica(t)
		follower.follow(t, leader)
		test(t, follower, leader)
	})
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want the code %s", err, want)
	}
}

func TestCallsReachTheLeader(t *testing.T) {
	throughBoth(t, func(t *testing.T, front, leader *testReplica) {
		leader.lead(t, "one")
		jobs := pb.NewJobServiceClient(front.conn)
		for id, want := range map[string]codes.Code{"unknown": codes.NotFound, "panic": codes.Internal, "fine": codes.OK} {
			_, err := jobs.GetJob(t.Context(), &pb.GetJobRequest{JobId: id})
			wantCode(t, err, want)
		}
		stream, err := pb.NewAdminServiceClient(front.conn).ApplySite(t.Context())
		wantCode(t, err, codes.OK)
		wantCode(t, errors.Join(stream.Send(&pb.ApplySiteRequest{ExpectedDigest: "a"}), stream.Send(&pb.ApplySiteRequest{ExpectedDigest: "b"})), codes.OK)
		if response, err := stream.CloseAndRecv(); strings.Join(response.GetChanges(), "") != "ab" {
			t.Errorf("a stream of requests was answered with %v, %v", response, err)
		}
	})
}

func TestChangeOfLeaderDuringCalls(t *testing.T) {
	throughBoth(t, func(t *testing.T, front, leader *testReplica) {
		first := leader.lead(t, "one")
		jobs := pb.NewJobServiceClient(front.conn)
		watch, err := jobs.Watch(t.Context(), &pb.WatchRequest{})
		wantCode(t, err, codes.OK)
		_, err = watch.Recv()
		wantCode(t, err, codes.OK)
		var calls sync.WaitGroup
		calls.Go(func() {
			if got, err := jobs.GetJob(t.Context(), &pb.GetJobRequest{JobId: "hang in one"}); got.GetNotes()["term"] != "two" {
				t.Errorf("a repeatable call got %v, %v, not the next leader's answer", got, err)
			}
		})
		first.await(t, "a call")
		first.end()
		second := leader.lead(t, "two")
		calls.Wait()
		_, err = watch.Recv()
		wantCode(t, err, codes.Unavailable)

		apply, err := pb.NewAdminServiceClient(front.conn).ApplySite(t.Context())
		wantCode(t, err, codes.OK)
		wantCode(t, errors.Join(apply.Send(&pb.ApplySiteRequest{ExpectedDigest: "hang"}), apply.CloseSend()), codes.OK)
		second.await(t, "a call")
		second.end()
		leader.lead(t, "three")
		wantCode(t, apply.RecvMsg(&pb.ApplySiteResponse{}), codes.Unavailable) // a change is not made twice
	})
}
