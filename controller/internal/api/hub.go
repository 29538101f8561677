package api

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// Agents is the leader's side of the agents' streams, for one term.
type Agents interface {
	// Post queues an event for the leader's loop. The other methods are called only within such events.
	Post(event func(now time.Time))
	// Safely runs work, and returns an error if it panics.
	Safely(work func()) error
	// Register sends the agent its welcome, or refuses it. It may be called again, without Disconnect, when a node
	// has a new stream.
	Register(now time.Time, registration *pb.Registration) error
	Report(now time.Time, node string, report *pb.Report) error
	Disconnect(now time.Time, node string)
}

// Backend is what a leader serves in one term.
type Backend struct {
	// Agents is nil while there is no site.
	Agents Agents
	// Roles has the role of every node that is not a compute node.
	Roles map[string]string
	// Services holds the implementation of each service by its full name.
	Services map[string]any
	// OfferSite implements that call of the PeerService.
	OfferSite func(pb.PeerService_OfferSiteServer) error
}

// Hub connects the leader of one term with the agents on all replicas, its own included.
// It passes their events to the leader's loop, and queues the leader's directives for the replica that holds each.
type Hub struct {
	ctx     context.Context
	held    func() bool
	server  *Server
	backend Backend

	// streams holds each node's newest stream by its name. Only the leader's loop uses it.
	streams map[string]agentStream
	// replicas holds the *outbox of each replica as a key.
	replicas sync.Map
}

// agentStream says where a node's agent is connected.
type agentStream struct {
	replica *outbox
	session uint64
}

// NewHub returns the hub of a term that lasts as long as ctx. Nothing is sent or served unless held reports
// that the lease is running, which keeps a leader quiet when it wakes from a long pause.
func (s *Server) NewHub(ctx context.Context, held func() bool) *Hub {
	return &Hub{ctx: ctx, held: held, server: s, streams: map[string]agentStream{}}
}

// Lead serves the backend until the hub's term ends.
func (s *Server) Lead(hub *Hub, backend Backend) {
	hub.backend = backend
	// The leader's own agents are served like those of any other replica, but without a relay.
	here := hub.join()
	l := &leader{ctx: hub.ctx, roles: backend.Roles, hub: hub, post: func(event *pb.AgentEvent) { hub.post(here, event) }}
	var delivering sync.WaitGroup
	defer delivering.Wait()
	delivering.Go(func() {
		_ = hub.drain(hub.ctx, here, func(batch *pb.RelayResponse) error { s.deliver(l, batch); return nil })
	})
	s.serve(l)
}

// live reports whether this leader may still send. After a long pause the lease may have run out before ctx ends.
func (h *Hub) live() bool { return h.ctx.Err() == nil && h.held() }

// Send gives an agent a directive, which the caller must not change afterwards. It is for the leader's loop, and
// never waits. A directive for a node that is not connected is dropped.
func (h *Hub) Send(node string, directive *pb.ConnectResponse) {
	if stream, connected := h.streams[node]; connected {
		stream.replica.add(&pb.AgentDirective{Node: node, Session: stream.session, Directive: directive})
	}
}

// Broadcast is Send for every registered agent, at the cost of one message for each replica.
func (h *Hub) Broadcast(directive *pb.ConnectResponse) {
	for replica := range h.replicas.Range {
		replica.(*outbox).addForAll(directive)
	}
}

// join adds a replica, and returns the queue of its directives.
func (h *Hub) join() *outbox {
	replica := newOutbox()
	h.replicas.Store(replica, nil)
	return replica
}

// leave disconnects the agents of a replica that is gone, after the events that it has already posted.
func (h *Hub) leave(replica *outbox) {
	h.replicas.Delete(replica)
	if h.backend.Agents == nil {
		return
	}
	h.backend.Agents.Post(func(now time.Time) {
		for node, stream := range h.streams {
			if stream.replica == replica {
				delete(h.streams, node)
				h.backend.Agents.Disconnect(now, node)
			}
		}
	})
}

// drain sends a replica its directives as they come, until ctx ends or send fails.
func (h *Hub) drain(ctx context.Context, replica *outbox, send func(*pb.RelayResponse) error) error {
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-replica.wake:
		}
		for batch := replica.take(); batch != nil && h.live(); batch = replica.take() {
			if err := send(batch); err != nil {
				return err
			}
		}
	}
}

// post queues what an agent did for the leader's loop. If that causes a panic, the agent's stream is ended.
func (h *Hub) post(from *outbox, event *pb.AgentEvent) {
	agents := h.backend.Agents
	if agents == nil {
		return
	}
	agents.Post(func(now time.Time) {
		if err := agents.Safely(func() { h.handle(now, from, event) }); err != nil {
			from.refuse(event.GetNode(), event.GetSession(), err)
		}
	})
}

func (h *Hub) handle(now time.Time, from *outbox, event *pb.AgentEvent) {
	node, stream := event.GetNode(), agentStream{from, event.GetSession()}
	switch {
	case event.GetRegistration() != nil:
		h.register(now, stream, event.GetRegistration())
	case h.streams[node] != stream: // The node has a newer stream, or this one was refused.
	case event.GetDisconnected():
		delete(h.streams, node)
		h.backend.Agents.Disconnect(now, node)
	case event.GetReport() != nil:
		if err := h.backend.Agents.Report(now, node, event.GetReport()); err != nil {
			h.server.warn("ignoring a bad report", "node", node, "error", err)
		}
	}
}

// register makes a stream its node's, in place of any older one, if the leader accepts the registration.
func (h *Hub) register(now time.Time, stream agentStream, registration *pb.Registration) {
	node := registration.GetName()
	old, hadOne := h.streams[node]
	h.streams[node] = stream // The welcome must find it there.
	err := h.backend.Agents.Register(now, registration)
	if err == nil {
		if hadOne {
			old.replica.refuse(node, old.session, status.Errorf(codes.Aborted, "another agent has registered as %s", node))
		}
		return
	}
	h.server.warn("refusing an agent", "node", node, "error", err)
	stream.replica.refuse(node, stream.session, err)
	// A refused registration must not displace the stream that the node already had.
	delete(h.streams, node)
	if hadOne {
		h.streams[node] = old
	}
}
