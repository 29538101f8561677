package api

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// outbox holds the leader's directives for the agents of one replica. It keeps only the newest for each agent,
// so it stays small however slow the replica is, and adding to it never waits.
type outbox struct {
	mu      sync.Mutex
	forAll  *pb.ConnectResponse
	waiting map[uint64]*pb.AgentDirective // The key is the session.
	// order lists the keys of waiting, oldest first.
	order []uint64
	wake  chan struct{}
}

func newOutbox() *outbox {
	return &outbox{waiting: map[uint64]*pb.AgentDirective{}, wake: make(chan struct{}, 1)}
}

// add queues a directive, or merges it into the one that waits for that agent. A refusal replaces whatever waits, and
// no directive replaces a refusal, since the stream is to end.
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
	signal(o.wake)
}

// addForAll queues a broadcast. That is delivered before the directives that are waiting, so they take its
// values too. Otherwise they could undo it, and an agent whose welcome is among them would miss it.
func (o *outbox) addForAll(directive *pb.ConnectResponse) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.forAll = merge(o.forAll, directive)
	for _, d := range o.waiting {
		d.Directive = merge(d.GetDirective(), directive)
	}
	signal(o.wake)
}

// refuse has an agent's stream ended with an error.
func (o *outbox) refuse(node string, session uint64, err error) {
	refusal, ok := status.FromError(err)
	if !ok {
		refusal = status.New(codes.InvalidArgument, err.Error())
	}
	o.add(&pb.AgentDirective{Node: node, Session: session, RefusalCode: uint32(refusal.Code()), Refusal: refusal.Message()})
}

// take returns the broadcast and the oldest directives, or nil if there is nothing to send.
func (o *outbox) take() *pb.RelayResponse {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.order) == 0 && o.forAll == nil {
		return nil
	}
	batch := &pb.RelayResponse{Broadcast: o.forAll}
	o.forAll = nil
	for size := 0; size < batchBytes/4 && len(o.order) > 0; o.order = o.order[1:] {
		d := o.waiting[o.order[0]]
		delete(o.waiting, o.order[0])
		batch.Directives, size = append(batch.Directives, d), size+proto.Size(d)
	}
	return batch
}

// merge returns old with the fields that next sets. It changes neither, since many agents may share them.
func merge(old, next *pb.ConnectResponse) *pb.ConnectResponse {
	if old == nil {
		return next
	}
	merged := &pb.ConnectResponse{}
	for _, directive := range []*pb.ConnectResponse{old, next} {
		for field, value := range directive.ProtoReflect().Range {
			merged.ProtoReflect().Set(field, value)
		}
	}
	return merged
}

// signal wakes the receiver of a channel of size one, without waiting.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
