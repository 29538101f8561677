package api

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// A follower collects events for batchEvery, or until it has batchBytes of them. Even with the largest
	// report on top of that, a batch stays under gRPC's 4 MiB.
	batchEvery = 20 * time.Millisecond
	batchBytes = 1 << 20
	// relayQueue is how many events may wait for the leader before agents have to.
	relayQueue = 1024
	// maxRelayed is the largest message taken from the leader: a batch, and one directive as large as an agent takes.
	maxRelayed = 8 << 20
	// quietFailures is how often the leader may be out of reach before that is logged. A few times are usual when it changes.
	quietFailures = 5
)

// Follow passes everything on to the leader at the other end of conn, until ctx ends.
func (s *Server) Follow(ctx context.Context, conn *grpc.ClientConn) {
	for failures := 0; ; failures++ {
		served, err := s.relay(ctx, conn)
		if served {
			failures = 0
		}
		// A replica that has just been elected refuses until it has loaded its state, and then must be found at once.
		pause := transport.Backoff(failures)
		if errors.Is(err, errNotLeader) {
			pause = transport.Backoff(0)
		}
		if !sleep(ctx, pause) {
			return
		}
		if failures >= quietFailures && !errors.Is(err, errNotLeader) {
			s.warn("cannot reach the leader; check its --advertise address and certificate", "error", err)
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
	// The leader's first message has the nodes' roles, and shows that it has accepted the relay.
	first, err := stream.Recv()
	if err != nil {
		return false, err
	}
	events := make(chan *pb.AgentEvent, relayQueue)
	post := func(event *pb.AgentEvent) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	l := &leader{ctx: ctx, roles: first.GetRoles(), conn: conn, post: post}
	running.Go(func() { s.serve(l) })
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
		s.deliver(l, response)
	}
}

// gather returns the next batch, or nil once ctx has ended. The wait for more events starts with the first one, so an
// idle follower sends nothing.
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

// OfferSite implements pb.PeerServiceServer.
func (s peerService) OfferSite(stream pb.PeerService_OfferSiteServer) error {
	l, err := s.await(stream.Context(), true)
	if err != nil {
		return err
	}
	return l.hub.backend.OfferSite(stream)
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
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	defer context.AfterFunc(l.ctx, func() { end(errLeaderChanged) })()
	follower := l.hub.join()
	go func() {
		defer l.hub.leave(follower)
		for {
			batch, err := stream.Recv()
			if err != nil {
				end(err)
				return
			}
			for _, event := range batch.GetEvents() {
				l.hub.post(follower, event)
			}
		}
	}()
	return l.hub.drain(ctx, follower, stream.Send)
}
