package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// These limits bound what one agent may send. A router reports twice a second, and an MDS with 2,000 OSTs about 100 kB.
const (
	maxRegistration  = 64 << 10
	maxReport        = 2 << 20
	reportsPerSecond = 50
	// A large report is charged as one more report for each reportUnit bytes.
	reportUnit  = 32 << 10
	reportBurst = 200
	// registerWithin is how long a stream may stay anonymous.
	registerWithin = 30 * time.Second
)

type agentService struct {
	pb.UnimplementedAgentServiceServer
	*Server
}

// session is one agent's stream. It outlives leaders: the agent is registered with each in turn.
type session struct {
	ctx          context.Context
	id           uint64
	registration *pb.Registration

	// posting keeps the session's events in order, and guards the next two fields.
	posting sync.Mutex
	// registeredWith is the context of the leader that has this agent's registration.
	registeredWith context.Context
	left           bool

	mu sync.Mutex
	// pending holds the newest value of each directive that has not been sent yet.
	pending *pb.ConnectResponse
	// welcomedBy is the leader that last sent this agent a directive of its own, the first of which is a welcome. Only
	// that leader's broadcasts are passed on, so that none arrives before the welcome.
	welcomedBy *leader
	// ended makes Connect return reason, which is nil if the stream ended in the ordinary way.
	ended  bool
	reason error
	wake   chan struct{}
}

// change updates the session and wakes its sender. It never waits for the agent.
func (a *session) change(update func()) {
	a.mu.Lock()
	update()
	a.mu.Unlock()
	signal(a.wake)
}

// end has the stream closed. The first reason wins, since closing the stream makes receive fail too.
func (a *session) end(reason error) {
	a.change(func() {
		if !a.ended {
			a.ended, a.reason = true, reason
		}
	})
}

// post gives a leader an event, which may be nil. A leader that has not yet heard of this agent is given its
// registration first, if the agent may speak for that node.
func (a *session) post(l *leader, event *pb.AgentEvent) {
	a.posting.Lock()
	defer a.posting.Unlock()
	if l == nil || l.ctx.Err() != nil || a.left {
		return
	}
	name := a.registration.GetName()
	if a.registeredWith != l.ctx {
		if err := auth.MayRegister(a.ctx, name, cmp.Or(site.Role(l.roles[name]), site.RoleCompute)); err != nil {
			a.end(err)
			return
		}
		a.registeredWith = l.ctx
		l.post(&pb.AgentEvent{Node: name, Session: a.id, Event: &pb.AgentEvent_Registration{Registration: a.registration}})
	}
	if event != nil {
		event.Node, event.Session = name, a.id
		l.post(event)
	}
}

// leave tells the leader that the stream has ended. No event is posted after that.
func (a *session) leave(l *leader) {
	a.posting.Lock()
	defer a.posting.Unlock()
	a.left = true
	if l != nil && a.registeredWith == l.ctx {
		l.post(&pb.AgentEvent{Node: a.registration.GetName(), Session: a.id, Event: &pb.AgentEvent_Disconnected{Disconnected: true}})
	}
}

// Connect sends directives until the stream ends. Receiving needs a goroutine of its own, since a blocked Recv
// can be interrupted only by returning from this handler.
func (s agentService) Connect(stream pb.AgentService_ConnectServer) error {
	a := &session{ctx: stream.Context(), wake: make(chan struct{}, 1)}
	go func() { a.end(s.receive(stream, a)) }()
	for {
		<-a.wake
		a.mu.Lock()
		directive, ended, reason := a.pending, a.ended, a.reason
		a.pending = nil
		a.mu.Unlock()
		if ended {
			if code := status.Code(reason); code != codes.OK && code != codes.Canceled {
				s.metrics.refused.WithLabelValues(code.String()).Inc()
			}
			return reason
		}
		if directive != nil {
			if err := stream.Send(directive); err != nil {
				return err
			}
		}
	}
}

// receive reads the registration, and then passes each report on to whoever leads.
func (s *Server) receive(stream pb.AgentService_ConnectServer, a *session) error {
	late := time.AfterFunc(registerWithin, func() { a.end(status.Error(codes.DeadlineExceeded, "no registration came")) })
	first, err := stream.Recv()
	late.Stop()
	if err != nil {
		return err
	}
	a.registration = first.GetRegistration()
	switch {
	case a.registration.GetName() == "":
		return status.Error(codes.InvalidArgument, "the first message must be a registration with the node's name")
	case proto.Size(first) > maxRegistration:
		return status.Errorf(codes.ResourceExhausted, "the registration is over the limit of %d bytes", maxRegistration)
	}
	if !s.add(a) {
		return errDraining
	}
	defer s.remove(a)
	l, _ := s.current()
	a.post(l, nil)

	allowance := rate.NewLimiter(reportsPerSecond, reportBurst)
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := proto.Size(request)
		switch {
		case request.GetRegistration() != nil:
			return status.Error(codes.InvalidArgument, "a stream carries one registration; open another to register again")
		case size > maxReport:
			s.warn("refusing a huge report", "node", a.registration.GetName(), "bytes", size)
			return status.Errorf(codes.ResourceExhausted, "a report of %d bytes is over the limit of %d", size, maxReport)
		}
		// Reports carry changes, so none is dropped: flow control makes the agent itself wait.
		if wait := allowance.ReserveN(time.Now(), 1+size/reportUnit).Delay(); wait > 0 {
			s.metrics.throttled.Inc()
			if !sleep(a.ctx, wait) {
				return nil
			}
		}
		// A message of another kind is from a newer agent. Without a leader a report is dropped,
		// since the next leader's welcome asks for everything again.
		if report := request.GetReport(); report != nil {
			s.metrics.reports.Inc()
			l, _ := s.current()
			a.post(l, &pb.AgentEvent{Event: &pb.AgentEvent_Report{Report: report}})
		}
	}
}

// add gives a session its number. It reports false if the replica is shutting down, since Drain would miss the session.
func (s *Server) add(a *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return false
	}
	s.lastID++
	a.id, s.sessions[s.lastID] = s.lastID, a
	return true
}

func (s *Server) remove(a *session) {
	s.mu.Lock()
	delete(s.sessions, a.id)
	l := s.leader
	s.mu.Unlock()
	a.leave(l)
}

// deliver hands a leader's broadcast, directives and refusals to this replica's agents.
func (s *Server) deliver(from *leader, batch *pb.RelayResponse) {
	if broadcast := batch.GetBroadcast(); broadcast != nil {
		for _, a := range s.all() {
			a.change(func() {
				if a.welcomedBy == from {
					a.pending = merge(a.pending, broadcast)
				}
			})
		}
	}
	// The broadcast went first. outbox.addForAll has made sure that these directives do not undo it.
	for _, d := range batch.GetDirectives() {
		s.mu.Lock()
		a := s.sessions[d.GetSession()]
		s.mu.Unlock()
		switch {
		case a == nil: // The agent has left since the leader sent this.
		case d.GetRefusalCode() != 0:
			a.end(status.Error(codes.Code(d.GetRefusalCode()), d.GetRefusal()))
		default:
			a.change(func() { a.pending, a.welcomedBy = merge(a.pending, d.GetDirective()), from })
		}
	}
}

func (s *Server) all() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.sessions))
}

// inOrder returns the sessions in the order in which a new leader should learn of them: routers and
// servers first, and older before newer, so that a node with two streams keeps its newer one.
func (s *Server) inOrder(l *leader) []*session {
	var urgent, rest []*session
	for _, a := range slices.SortedFunc(slices.Values(s.all()), func(a, b *session) int { return cmp.Compare(a.id, b.id) }) {
		if l.roles[a.registration.GetName()] != "" {
			urgent = append(urgent, a)
		} else {
			rest = append(rest, a)
		}
	}
	return append(urgent, rest...)
}

var errDraining = status.Error(codes.Unavailable, "this replica is shutting down")

// Drain marks the replica as not ready and ends the agents' streams. Agents spread out their own return.
func (s *Server) Drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	s.health.Shutdown()
	for _, a := range s.all() {
		a.end(errDraining)
	}
}

// A replica that has had no leader for shedAfter may be the only one that is cut off, so it sends its
// agents to try another. It does so slowly, since all replicas do the same while etcd is down.
const (
	shedAfter      = 10 * time.Second
	shedEachSecond = 0.1
)

// ShedWhenCutOff sends agents away while this replica has no leader, until ctx ends.
func (s *Server) ShedWhenCutOff(ctx context.Context) {
	for sleep(ctx, time.Second) {
		s.mu.Lock()
		cutOff := s.leader == nil && time.Since(s.lost) > shedAfter
		s.mu.Unlock()
		if !cutOff {
			continue
		}
		for _, a := range s.all() {
			if rand.Float64() < shedEachSecond {
				a.end(errNoLeader)
			}
		}
	}
}

// sleep waits, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
