package place

import (
	"context"
	"sync"

	"ostler.example/ostler/internal/site"
)

// Score is how a plan fares in the model.
type Score struct {
	// Rate is Total over the time that the Bottleneck needs, in bytes per second.
	Rate       float64
	Bottleneck site.Resource
	// Bytes holds each resource that the job crosses once, with the bytes that cross it as its Share.
	Bytes []site.Use
	// Total is the number of bytes that the job moves.
	Total float64
}

// sums adds up amounts by a dense index, and remembers which are in use and in what order.
type sums struct {
	amount []float64
	used   []int32
}

// size makes empty sums ready for indices up to n.
func (s *sums) size(n int) {
	if len(s.amount) < n {
		s.amount = make([]float64, n)
	}
}

// add takes an amount above zero.
func (s *sums) add(index int32, amount float64) {
	if s.amount[index] == 0 {
		s.used = append(s.used, index)
	}
	s.amount[index] += float64(amount)
}

// drain visits the sums and empties them.
func (s *sums) drain(visit func(index int32, amount float64)) {
	for _, index := range s.used {
		visit(index, s.amount[index])
		s.amount[index] = 0
	}
	s.used = s.used[:0]
}

// tally sums a plan's bytes by resource. It holds a node's bytes back by lane and a place's by
// gateway, so that each path is traced once for all the files that share it.
type tally struct {
	resources, osts, lanes, gateways sums
}

// tallies saves clearing an entry for each of the site's resources whenever a small job is scored.
var tallies = sync.Pool{New: func() any { return new(tally) }}

// score finds a plan's bandwidth. It fails if a node has no live route to one of its OSTs.
func (r *request) score(ctx context.Context, p *plan) (Score, error) {
	t := tallies.Get().(*tally)
	defer tallies.Put(t)
	t.resources.size(r.site.Resources())
	t.osts.size(len(r.site.OSTs))
	t.lanes.size(len(r.first))
	t.gateways.size(len(r.site.Nodes))

	var err error
	node := p.ranks[0]
	leave := func(next site.NodeID) {
		t.lanes.drain(func(lane int32, bytes float64) {
			if err == nil {
				err = r.tallyLane(t, p, node, lane, bytes)
			}
		})
		if next == site.None || r.site.Nodes[next].Place != r.site.Nodes[node].Place {
			r.tallyPaths(t, node)
		}
		if node = next; err == nil {
			err = ctx.Err()
		}
	}
	r.flows(p, func(f flow) {
		if f.node != node {
			leave(f.node)
		}
		t.osts.add(int32(f.ost), f.bytes)
		t.lanes.add(r.laneOf(f.ost), f.bytes)
	})
	leave(site.None)

	score := Score{}
	var uses [3]site.Use
	t.osts.drain(func(ost int32, bytes float64) {
		score.Total += bytes
		for _, use := range r.state.StoragePath(uses[:0], site.OSTID(ost)) {
			t.resources.add(int32(use.Resource), bytes)
		}
	})
	longest := 0.0
	score.Bytes = make([]site.Use, 0, len(t.resources.used))
	t.resources.drain(func(index int32, bytes float64) {
		resource := site.Resource(index)
		score.Bytes = append(score.Bytes, site.Use{Resource: resource, Share: bytes})
		if seconds := bytes / r.state.Available(resource); seconds > longest {
			longest, score.Bottleneck = seconds, resource
		}
	})
	if err != nil {
		return Score{}, err
	}
	if longest > 0 {
		score.Rate = score.Total / longest
	}
	return score, nil
}

func (r *request) tallyLane(t *tally, p *plan, node site.NodeID, lane int32, bytes float64) error {
	server := r.server(lane)
	routers, reached := r.gateways(node, lane)
	if !reached {
		return r.noRoute(node, r.site.Nets[server.Net].Name)
	}
	t.resources.add(int32(r.port(node)), bytes)
	if server.Net == site.None {
		t.gateways.add(int32(server.Node), bytes)
		return nil
	}
	if steered, ok := p.steering[steerKey{node, server.Net}]; ok {
		routers = steered
	}
	bytes /= float64(len(routers))
	var uses [2]site.Use
	for _, id := range routers {
		router := &r.site.Routers[id]
		t.gateways.add(int32(router.Node), bytes)
		t.resources.add(int32(r.site.Resource(site.KindRouter, int(id))), bytes)
		for _, use := range r.site.LeafPath(uses[:0], router.Leaf, server.Leaf, r.direction, 1) {
			t.resources.add(int32(use.Resource), bytes)
		}
	}
	return nil
}

func (r *request) tallyPaths(t *tally, node site.NodeID) {
	t.gateways.drain(func(gateway int32, bytes float64) {
		t.resources.add(int32(r.gatewayPort(site.NodeID(gateway), r.direction)), bytes)
		for _, hop := range r.links(r.site.Nodes[node].Place, site.NodeID(gateway), r.direction) {
			t.resources.add(int32(hop.Link), bytes*hop.Share)
		}
	})
}
