// Package api is a replica's gRPC front. It holds the agents' streams across changes of leader,
// and brings their reports and every other call to the leader, here or on another replica.
//
// A report goes from its agent's session (agents.go) to the leader's Hub (hub.go), by way of a relay if this
// replica follows (relay.go). Directives return through an outbox (outbox.go). Other calls take dispatch.go.
package api

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// Server is one replica's API. Lead and Follow, one at a time, tell it where the leader is.
type Server struct {
	log *slog.Logger
	// warnings bounds the logging that agents can cause.
	warnings *rate.Limiter
	health   *health.Server
	metrics  metrics

	mu       sync.Mutex
	leader   *leader       // It is nil while there is none.
	changed  chan struct{} // It is closed when leader changes.
	lost     time.Time     // This is when leader last became nil.
	sessions map[uint64]*session
	lastID   uint64
	draining bool
}

// leader is how this replica reaches the leader of one term.
type leader struct {
	// ctx ends with the term, or when the relay to its leader breaks.
	ctx context.Context
	// roles lists every node that is not a compute node.
	roles map[string]string
	// post passes on what an agent did. It may wait for room, until ctx ends.
	post func(*pb.AgentEvent)

	// hub is set if this replica leads, and conn if another does.
	hub  *Hub
	conn *grpc.ClientConn
}

type metrics struct {
	reports, throttled, forwarded prometheus.Counter
	refused                       *prometheus.CounterVec
}

// New registers on a gRPC server the agents' and replicas' services, health, reflection,
// and the given services, which each term's Backend implements.
func New(server *grpc.Server, services []*grpc.ServiceDesc, registry prometheus.Registerer, log *slog.Logger) *Server {
	s := &Server{
		log:      log,
		warnings: rate.NewLimiter(1, 20),
		health:   health.NewServer(),
		changed:  make(chan struct{}),
		sessions: map[uint64]*session{},
	}
	s.register(registry)
	s.setLeader(nil)
	pb.RegisterAgentServiceServer(server, agentService{Server: s})
	pb.RegisterPeerServiceServer(server, peerService{Server: s})
	healthpb.RegisterHealthServer(server, s.health)
	reflection.Register(server)
	for _, service := range services {
		server.RegisterService(s.routeToLeader(service), nil)
	}
	return s
}

func (s *Server) register(registry prometheus.Registerer) {
	factory := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, value func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(value())
		})
	}
	s.metrics = metrics{
		reports:   counter("ostler_replica_reports_total", "Reports that agents sent to this replica."),
		throttled: counter("ostler_replica_reports_delayed_total", "Reports that waited because their agent sent too much."),
		forwarded: counter("ostler_replica_forwarded_calls_total", "Calls that this replica passed on to the leader."),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "ostler_replica_refusals_total", Help: "Agents' streams that this replica ended, by gRPC code.",
		}, []string{"code"}),
	}
	gauge("ostler_replica_agents", "Agents' streams that this replica holds.", func() int { return len(s.sessions) })
	gauge("ostler_leader", "Whether this replica leads.", func() int { return count(s.leader != nil && s.leader.hub != nil) })
	gauge("ostler_has_leader", "Whether this replica leads or reaches the leader.", func() int { return count(s.leader != nil) })
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// warn logs a problem that an agent caused, unless too many have been logged lately.
func (s *Server) warn(message string, args ...any) {
	if s.warnings.Allow() {
		s.log.Warn(message, args...)
	}
}

func (s *Server) setLeader(l *leader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.leader, s.changed = l, make(chan struct{})
	serving := healthpb.HealthCheckResponse_SERVING
	if l == nil {
		s.lost, serving = time.Now(), healthpb.HealthCheckResponse_NOT_SERVING
	}
	s.health.SetServingStatus("", serving)
}

// current returns the leader, or nil, and a channel that is closed when that changes.
func (s *Server) current() (*leader, <-chan struct{}) {
	s.mu.Lock()
	l, changed := s.leader, s.changed
	s.mu.Unlock()
	// A leader whose lease has run out counts as none at once, since another replica may already lead.
	if l == nil || l.ctx.Err() != nil || l.hub != nil && !l.hub.held() {
		return nil, changed
	}
	return l, changed
}

// serve registers every connected agent with a leader, and sends it all calls until its context ends.
func (s *Server) serve(l *leader) {
	s.setLeader(l)
	for _, agent := range s.inOrder(l) {
		agent.post(l, nil)
	}
	<-l.ctx.Done()
	s.setLeader(nil)
}

// Ready reports whether calls reach a leader, and the replica is not shutting down.
func (s *Server) Ready() bool {
	l, _ := s.current()
	s.mu.Lock()
	defer s.mu.Unlock()
	return l != nil && !s.draining
}

// WaitReady waits for a leader, and reports false if ctx ended first.
func (s *Server) WaitReady(ctx context.Context) bool {
	for {
		l, changed := s.current()
		if l != nil {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
