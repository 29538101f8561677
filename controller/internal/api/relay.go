package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// A batch gathers for batchEvery, or until it has batchBytes. With one report more it stays under gRPC's 4 MiB.
	batchEvery = 20 * time.Millisecond
	batchBytes = 1 << 20
	// relayQueue is how many events may wait for the leader before agents have to.
	relayQueue = 1024
	// maxRelayed is the largest message taken from the leader: a batch, and one directive as large as an agent takes.
	maxRelayed = 8 << 20
)

// Follow passes everything on to the leader at the other end of conn, until ctx ends.
func (s *Server) Follow(ctx context.Context, conn *grpc.ClientConn) {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		served, err := s.relay(ctx, conn)
		if served {
			pause = 10 * time.Millisecond
		}
		if !sleep(ctx, pause) {
			return
		}
		if pause == 500*time.Millisecond && !errors.Is(err, errNotLeader) {
			s.complain("cannot reach the leader; check its --advertise address and certificate", "error", err)
			conn.ResetConnectBackoff()
		}
	}
}

// relay runs one stream to the leader, and reports whether the leader took it.
func (s *Server) relay(ctx context.Context, conn *grpc.ClientConn) (bool, error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	stream, err := pb.NewPeerServiceClient(conn).Relay(ctx, grpc.MaxCallRecvMsgSize(maxRelayed))
	if err != nil {
		return false, err
	}
	first, err := stream.Recv()
	if err != nil {
		return false, err
	}
	events := make(chan *pb.AgentEvent, relayQueue)
	tell := func(event *pb.AgentEvent) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	running.Go(func() { s.serve(&leader{ctx: ctx, roles: first.GetRoles(), conn: conn, tell: tell}) })
	running.Go(func() {
		defer cancel()
		for batch := gather(ctx, events); batch != nil && stream.Send(batch) == nil; batch = gather(ctx, events) {
		}
	})
	for {
		response, err := stream.Recv()
		if err != nil {
			return true, err
		}
		for _, directive := range response.GetDirectives() {
			s.direct(directive)
		}
	}
}

// gather returns the next batch, or nil once ctx has ended.
func gather(ctx context.Context, events <-chan *pb.AgentEvent) *pb.RelayRequest {
	batch := &pb.RelayRequest{}
	var due <-chan time.Time
	for size := 0; size < batchBytes; {
		select {
		case event := <-events:
			batch.Events, size = append(batch.Events, event), size+proto.Size(event)+8
			if due == nil {
				due = time.After(batchEvery)
			}
		case <-due:
			return batch
		case <-ctx.Done():
			return nil
		}
	}
	return batch
}

type peerService struct {
	pb.UnimplementedPeerServiceServer
	*Server
}

// Relay serves one follower until its stream or the term ends.
func (s peerService) Relay(stream pb.PeerService_RelayServer) error {
	l, err := s.await(stream.Context(), true)
	if err != nil {
		return err
	}
	if err := stream.Send(&pb.RelayResponse{Roles: l.roles}); err != nil {
		return err
	}
	out := &outbox{waiting: map[uint64]*pb.AgentDirective{}, wake: make(chan struct{}, 1)}
	failed := make(chan error, 1)
	go func() {
		follower := &replica{out.add}
		defer l.board.drop(follower)
		for {
			batch, err := stream.Recv()
			if err != nil {
				failed <- err
				return
			}
			for _, event := range batch.GetEvents() {
				l.board.handle(follower, event)
			}
		}
	}()
	for {
		select {
		case <-l.ctx.Done():
			return errLeaderChanged
		case err := <-failed:
			return err
		case <-out.wake:
		}
		for batch := out.take(); batch != nil && l.board.live(); batch = out.take() {
			if err := stream.Send(batch); err != nil {
				return err
			}
		}
	}
}

// outbox holds the directives for one follower: the newest for each agent, however slow the follower is.
type outbox struct {
	mu      sync.Mutex
	waiting map[uint64]*pb.AgentDirective // by session
	order   []uint64
	wake    chan struct{}
}

func (o *outbox) add(d *pb.AgentDirective) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch old := o.waiting[d.GetSession()]; {
	case old == nil:
		o.waiting[d.GetSession()], o.order = d, append(o.order, d.GetSession())
	case d.GetRefusalCode() != 0:
		o.waiting[d.GetSession()] = d
	case old.GetRefusalCode() == 0:
		old.Directive = merge(old.GetDirective(), d.GetDirective())
	}
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// take returns the oldest directives, or nil if there are none.
func (o *outbox) take() *pb.RelayResponse {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.order) == 0 {
		return nil
	}
	batch := &pb.RelayResponse{}
	for size := 0; size < batchBytes/4 && len(o.order) > 0; o.order = o.order[1:] {
		d := o.waiting[o.order[0]]
		delete(o.waiting, o.order[0])
		batch.Directives, size = append(batch.Directives, d), size+proto.Size(d)
	}
	return batch
}
