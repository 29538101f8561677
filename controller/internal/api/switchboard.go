package api

import (
	"context"
	"hash/maphash"
	"runtime/debug"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// Agents takes what agents do in one term. Calls for one node come one at a time, in order.
type Agents interface {
	// Register may be called again, without Disconnect, when a node has a new stream.
	Register(*pb.Registration) (*pb.Welcome, error)
	Report(node string, report *pb.Report) error
	Disconnect(node string)
}

// Backend is what a leader does in one term.
type Backend struct {
	// Agents is nil while there is no site.
	Agents Agents
	// Roles has the role of every node that is not a compute node.
	Roles map[string]string
	// Services holds the implementation of each service by its full name.
	Services map[string]any
}

// Switchboard is a leader's knowledge, for one term, of which replica holds each agent.
type Switchboard struct {
	ctx     context.Context
	held    func() bool
	server  *Server
	backend Backend

	seed  maphash.Seed
	turns [256]sync.Mutex // by a hash of the node's name; held during calls of Agents

	mu    sync.Mutex
	seats map[string]*seat
}

// replica delivers directives to the agents of one replica, without waiting.
type replica struct{ direct func(*pb.AgentDirective) }

type seat struct {
	replica *replica
	session uint64
	// Until the agent is welcome, its directives gather in early.
	welcome bool
	early   *pb.ConnectResponse
}

// NewSwitchboard returns the switchboard of a term that lasts as long as ctx. Nothing is sent or served
// unless held reports true, which keeps a leader that wakes from a pause quiet.
func (s *Server) NewSwitchboard(ctx context.Context, held func() bool) *Switchboard {
	return &Switchboard{ctx: ctx, held: held, server: s, seed: maphash.MakeSeed(), seats: map[string]*seat{}}
}

// Lead serves the backend until the switchboard's term ends.
func (s *Server) Lead(board *Switchboard, backend Backend) {
	board.backend = backend
	here := &replica{s.direct}
	s.serve(&leader{ctx: board.ctx, roles: backend.Roles, board: board, tell: func(event *pb.AgentEvent) { board.handle(here, event) }})
}

func (b *Switchboard) live() bool { return b.ctx.Err() == nil && b.held() }

// Send gives an agent a directive, which the caller must not change afterwards. It never waits.
// A directive for a node that is not connected is dropped.
func (b *Switchboard) Send(node string, directive *pb.ConnectResponse) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch at := b.seats[node]; {
	case at == nil || !b.live():
	case !at.welcome:
		at.early = merge(at.early, directive)
	default:
		at.replica.direct(&pb.AgentDirective{Node: node, Session: at.session, Directive: directive})
	}
}

func (at *seat) refuse(node string, err error) {
	refusal, ok := status.FromError(err)
	if !ok {
		refusal = status.New(codes.InvalidArgument, err.Error())
	}
	at.replica.direct(&pb.AgentDirective{Node: node, Session: at.session, RefusalCode: uint32(refusal.Code()), Refusal: refusal.Message()})
}

func (b *Switchboard) handle(from *replica, event *pb.AgentEvent) {
	if b.ctx.Err() != nil || b.backend.Agents == nil {
		return
	}
	node := event.GetNode()
	turn := &b.turns[maphash.String(b.seed, node)%uint64(len(b.turns))]
	turn.Lock()
	defer turn.Unlock()
	defer func() {
		if fault := recover(); fault != nil {
			b.server.log.Error("an agent's message caused a panic", "node", node, "panic", fault, "stack", string(debug.Stack()))
			(&seat{replica: from, session: event.GetSession()}).refuse(node, status.Error(codes.Internal, "the controller could not take this message"))
		}
	}()
	if registration := event.GetRegistration(); registration != nil {
		b.register(&seat{replica: from, session: event.GetSession()}, registration)
		return
	}
	b.mu.Lock()
	at := b.seats[node]
	seated := at != nil && at.replica == from && at.session == event.GetSession()
	if seated && event.GetDisconnected() {
		delete(b.seats, node)
	}
	b.mu.Unlock()
	switch {
	case !seated:
	case event.GetDisconnected():
		b.backend.Agents.Disconnect(node)
	case event.GetReport() != nil:
		if err := b.backend.Agents.Report(node, event.GetReport()); err != nil {
			b.server.complain("ignoring a bad report", "node", node, "error", err)
		}
	}
}

func (b *Switchboard) register(at *seat, registration *pb.Registration) {
	node := registration.GetName()
	b.mu.Lock()
	old := b.seats[node]
	b.seats[node] = at
	b.mu.Unlock()

	welcome, err := b.backend.Agents.Register(registration)

	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.server.complain("refusing an agent", "node", node, "error", err)
		at.refuse(node, err)
		if b.seats[node] = old; old == nil {
			delete(b.seats, node)
		}
		return
	}
	if old != nil {
		old.refuse(node, status.Errorf(codes.Aborted, "another agent has registered as %s", node))
	}
	if b.live() {
		at.replica.direct(&pb.AgentDirective{Node: node, Session: at.session, Directive: merge(at.early, &pb.ConnectResponse{Welcome: welcome})})
	}
	at.welcome, at.early = true, nil
}

// drop disconnects the agents of a replica that is gone.
func (b *Switchboard) drop(gone *replica) {
	var events []*pb.AgentEvent
	b.mu.Lock()
	for node, at := range b.seats {
		if at.replica == gone {
			events = append(events, &pb.AgentEvent{Node: node, Session: at.session, Event: &pb.AgentEvent_Disconnected{Disconnected: true}})
		}
	}
	b.mu.Unlock()
	for _, event := range events {
		b.handle(gone, event)
	}
}
