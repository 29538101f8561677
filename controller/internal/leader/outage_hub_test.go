package leader_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/leader"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// hub joins agents' streams to the leader of the moment, over links that can be slow.
type hub struct {
	pb.UnimplementedAgentServiceServer

	mu     sync.Mutex
	term   context.Context
	leader *leader.Leader
	links  map[string]*link
	delays map[string]time.Duration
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

func newHub() *hub {
	return &hub{links: map[string]*link{}, delays: map[string]time.Duration{}}
}

func (h *hub) lead(term context.Context, l *leader.Leader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.term, h.leader = term, l
	clear(h.links)
}

func (h *hub) setDelay(node string, delay time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.delays[node] = delay
}

func (h *hub) Send(node string, directive *pb.ConnectResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.links[node]; l != nil {
		l.down <- delivery{time.Now().Add(h.delays[node]), func() { _ = l.stream.Send(directive) }}
	}
}

func (h *hub) Broadcast(directive *pb.ConnectResponse) {
	h.mu.Lock()
	nodes := slices.Sorted(maps.Keys(h.links))
	h.mu.Unlock()
	for _, node := range nodes {
		h.Send(node, directive)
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
	name, l := first.GetRegistration().GetName(), &link{stream, make(chan delivery, 1024), make(chan delivery, 1024)}
	h.mu.Lock()
	term, current := h.term, h.leader
	h.mu.Unlock()
	if term == nil {
		return errors.New("there is no leader")
	}
	err = current.Do(term, func(now time.Time) {
		h.mu.Lock()
		h.links[name] = l
		h.mu.Unlock()
		_ = current.Register(now, first.GetRegistration()) // Every agent's node is in the site.
	})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(term)
	go func() {
		defer cancel()
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			report := func(now time.Time) { _ = current.Report(now, name, request.GetReport()) }
			h.mu.Lock()
			l.up <- delivery{time.Now().Add(h.delays[name]), func() { current.Post(report) }}
			h.mu.Unlock()
		}
	}()
	var carrying sync.WaitGroup
	carrying.Go(func() { carry(ctx, l.up) })
	carrying.Go(func() { carry(ctx, l.down) })
	carrying.Wait()

	current.Post(func(now time.Time) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.links[name] == l {
			delete(h.links, name)
			current.Disconnect(now, name)
		}
	})
	return errors.New("the stream has ended")
}
