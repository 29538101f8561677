package apply

import (
	"context"
	"errors"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// maxPings is how many orders are heeded at once; a controller asks a node for a few.
	maxPings        = 1024
	maxRunningPings = 8
	maxPingSeconds  = 30
)

// pinger runs the controller's pings beside the work on the table, so that neither waits for the other.
type pinger struct {
	tool    lnetctl.Tool
	outbox  *outbox
	ordered chan struct{}

	mu      sync.Mutex
	orders  []*pb.Ping
	started map[uint64]*pb.Ping
}

func (p *pinger) order(orders []*pb.Ping) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.orders = orders[:min(len(orders), maxPings)]
	started := map[uint64]*pb.Ping{}
	for _, order := range p.orders {
		if earlier := p.started[order.GetId()]; earlier != nil && earlier.GetNid() == order.GetNid() {
			started[order.GetId()] = earlier
		}
	}
	p.started = started
	signal(p.ordered)
}

// next marks and returns an order that has not been started, or nil.
func (p *pinger) next() *pb.Ping {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, order := range p.orders {
		if order != nil && p.started[order.Id] == nil {
			p.started[order.Id] = order
			return order
		}
	}
	return nil
}

func (p *pinger) run(ctx context.Context) {
	finished := make(chan struct{})
	for running := 0; ; {
		for running < maxRunningPings {
			order := p.next()
			if order == nil {
				break
			}
			running++
			go func() {
				p.ping(ctx, order)
				finished <- struct{}{}
			}()
		}
		select {
		case <-p.ordered:
		case <-finished:
			running--
		case <-ctx.Done():
			for range running {
				<-finished
			}
			return
		}
	}
}

func (p *pinger) ping(ctx context.Context, order *pb.Ping) {
	nids, err := p.tool.Ping(ctx, order.Nid, time.Duration(min(order.TimeoutSeconds, maxPingSeconds))*time.Second)
	result := &pb.PingResult{Id: order.Id, Nids: nids}
	if err == nil {
		result.Outcome = pb.PingOutcome_PING_OUTCOME_ANSWERED
	} else if errors.Is(err, lnetctl.ErrUnanswered) {
		result.Outcome = pb.PingOutcome_PING_OUTCOME_UNANSWERED
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A new controller may have given the same id to another ping.
	if p.started[order.Id] == order {
		p.outbox.addPing(result)
	}
}
