package outage_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/routing"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// hub joins agents' streams to the leader of the moment, over links that can be slow.
type hub struct {
	pb.UnimplementedAgentServiceServer
	site *site.Site

	mu      sync.Mutex
	term    context.Context
	manager *routing.Manager
	links   map[string]*link
	delays  map[string]time.Duration
}

// link is one stream. Each direction delivers in order, every message after its own delay.
type link struct {
	stream   pb.AgentService_ConnectServer
	up, down chan delivery
}

type delivery struct {
	due     time.Time
	deliver func()
}

func newHub(s *site.Site) *hub {
	return &hub{site: s, links: map[string]*link{}, delays: map[string]time.Duration{}}
}

func (h *hub) lead(term context.Context, manager *routing.Manager) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.term, h.manager = term, manager
	clear(h.links)
}

func (h *hub) setDelay(node string, delay time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.delays[node] = delay
}

func (h *hub) send(node string, directive *pb.ConnectResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.links[node]; l != nil {
		l.down <- delivery{time.Now().Add(h.delays[node]), func() { _ = l.stream.Send(directive) }}
	}
}

func carry(ctx context.Context, queue <-chan delivery) {
	for {
		select {
		case d := <-queue:
			select {
			case <-time.After(time.Until(d.due)):
				d.deliver()
			case <-ctx.Done():
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (h *hub) Connect(stream pb.AgentService_ConnectServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	name, role := first.GetRegistration().GetName(), site.RoleServer
	if id, ok := h.site.Node(name); ok {
		role = h.site.Nodes[id].Role
	}
	l := &link{stream, make(chan delivery, 1024), make(chan delivery, 1024)}
	h.mu.Lock()
	term, manager := h.term, h.manager
	if term == nil || term.Err() != nil {
		h.mu.Unlock()
		return errors.New("there is no leader")
	}
	h.links[name] = l
	h.mu.Unlock()
	h.send(name, &pb.ConnectResponse{Welcome: &pb.Welcome{Site: h.site.Name, Role: string(role)}})
	manager.Register(first.GetRegistration())

	ctx, cancel := context.WithCancel(term)
	go func() {
		defer cancel()
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			h.mu.Lock()
			l.up <- delivery{time.Now().Add(h.delays[name]), func() { manager.Report(name, request.GetReport()) }}
			h.mu.Unlock()
		}
	}()
	var carrying sync.WaitGroup
	carrying.Go(func() { carry(ctx, l.up) })
	carrying.Go(func() { carry(ctx, l.down) })
	carrying.Wait()

	h.mu.Lock()
	current := h.links[name] == l
	if current {
		delete(h.links, name)
	}
	h.mu.Unlock()
	if current {
		manager.Disconnect(name)
	}
	return errors.New("the stream has ended")
}
