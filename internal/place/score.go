package place

import (
	"context"
	"sync"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Score is how a plan fares in the model.
type Score struct {
	// Rate is Total over the time that the Bottleneck needs, in bytes per second, with other jobs' load firm.
	Rate       float64
	Bottleneck site.Resource
	// Yielding is the rate if that load gives way. The two are the same where its streams are known.
	Yielding float64
	// Bytes holds each resource that the job crosses once, with the bytes that cross it as its Share.
	Bytes []site.Use
	// Streams holds the job's own streams on each of those resources.
	Streams []float64
	// Total is the number of bytes that the job moves.
	Total float64
	// Slowdown is the factor by which contention for locks has lowered both rates.
	Slowdown float64

	// unloaded is the time that the job needs once other jobs' I/O has ended. The load of links is left as it is,
	// since it may be MPI traffic that never ends.
	unloaded float64
	// overflows says that some OST has no room for what the job puts on it.
	overflows bool
	// crossed is the number of resources that the job crosses.
	crossed int
}

// Under returns the rate under one reading of other jobs' load.
func (s Score) Under(reading site.Reading) float64 {
	if reading == site.Yielding {
		return s.Yielding
	}
	return s.Rate
}

// Over returns the range of this rate over another, such as the default's. It is unknown if that has none.
func (s Score) Over(other Score) job.Gain {
	if other.Rate == 0 {
		return job.Gain{}
	}
	firm, yielding := s.Rate/other.Rate, s.Yielding/other.Yielding
	return job.Gain{Low: min(firm, yielding), High: max(firm, yielding)}
}

// sums adds up traffic by a dense index, and remembers which indices are in use and in what order.
type sums struct {
	amount []fabric.Traffic
	used   []int32
}

// size makes empty sums ready for indices up to n.
func (s *sums) size(n int) {
	if len(s.amount) < n {
		s.amount = make([]fabric.Traffic, n)
	}
}

// add takes bytes above zero.
func (s *sums) add(index int32, amount fabric.Traffic) {
	sum := &s.amount[index]
	if sum.Bytes == 0 {
		s.used = append(s.used, index)
	}
	sum.Add(amount)
}

// drain visits the sums and empties them.
func (s *sums) drain(visit func(index int32, amount fabric.Traffic)) {
	for _, index := range s.used {
		visit(index, s.amount[index])
		s.amount[index] = fabric.Traffic{}
	}
	s.used = s.used[:0]
}

// tally sums a plan's bytes by resource. It holds a node's bytes back by destination and a place's by
// gateway, so that each path is traced once for all the files that share it.
type tally struct {
	links fabric.Tally
	// resources has all but the links.
	resources, osts, destinations, gateways sums
	// lastNode holds, by OST, the last node to have a stream to it.
	lastNode []site.NodeID
}

// tallies saves clearing an entry for each of the site's resources whenever a small job is scored.
var tallies = sync.Pool{New: func() any { return new(tally) }}

// score finds a plan's bandwidth. It fails if a node has no live route to one of its OSTs.
// The score has Bytes and Streams only if the request lists uses.
func (r *request) score(ctx context.Context, p *plan) (Score, error) {
	t := tallies.Get().(*tally)
	defer tallies.Put(t)
	t.links.Start(r.site.Fabric)
	t.resources.size(r.site.Resources())
	t.osts.size(len(r.site.OSTs))
	t.destinations.size(len(r.first))
	t.gateways.size(len(r.site.Nodes))
	t.lastNode = t.lastNode[:0]
	for range r.site.OSTs {
		t.lastNode = append(t.lastNode, site.None)
	}

	var err error
	node := p.nodes[0]
	leave := func(next site.NodeID) {
		t.destinations.drain(func(dest int32, sent fabric.Traffic) {
			if err == nil {
				err = r.tallyRouters(t, p, node, dest, sent)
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
		sent := fabric.Traffic{Bytes: f.bytes}
		r.scoring++
		if t.lastNode[f.ost] != node {
			t.lastNode[f.ost], sent.Streams = node, 1
		}
		t.osts.add(int32(f.ost), sent)
		if r.skipNetwork {
			t.resources.add(int32(r.port(node)), sent)
		} else {
			t.destinations.add(r.destOf(f.ost), sent)
		}
	})
	leave(site.None)

	score := Score{Slowdown: r.slowdown(p.layout(nil, 0))}
	var uses [3]site.Use
	t.osts.drain(func(ost int32, sent fabric.Traffic) {
		score.Total += sent.Bytes
		score.overflows = score.overflows || sent.Bytes > float64(r.room(site.OSTID(ost)))
		for _, use := range r.state.StoragePath(uses[:0], site.OSTID(ost)) {
			t.resources.add(int32(use.Resource), sent)
		}
	})
	r.findBottleneck(&score, t)
	if err != nil {
		return Score{}, err
	}
	return score, nil
}

// findBottleneck sets a score's rates from the traffic on each resource, and empties the tally.
func (r *request) findBottleneck(score *Score, t *tally) {
	links, loads := t.links.Finish(), r.state.Load
	score.crossed = len(t.resources.used) + len(links)
	if r.listUses {
		score.Bytes, score.Streams = make([]site.Use, 0, score.crossed), make([]float64, 0, score.crossed)
	}
	var firm, yielding, unloaded float64
	visit := func(resource site.Resource, sent fabric.Traffic, loadMayEnd bool) {
		if r.listUses {
			score.Bytes, score.Streams = append(score.Bytes, site.Use{Resource: resource, Share: sent.Bytes}), append(score.Streams, sent.Streams)
		}
		seconds := sent.Bytes / r.sharing.Available(resource, sent.Streams, site.Firm)
		if seconds > firm {
			firm, score.Bottleneck = seconds, resource
		}
		if seconds > yielding { // A load that yields never leaves less than a firm one.
			yielding = max(yielding, sent.Bytes/r.sharing.Available(resource, sent.Streams, site.Yielding))
		}
		if seconds > unloaded && loadMayEnd && loads[resource] > 0 {
			seconds = sent.Bytes / r.state.Capacity(resource, r.direction)
		}
		unloaded = max(unloaded, seconds)
	}
	t.resources.drain(func(index int32, sent fabric.Traffic) { visit(site.Resource(index), sent, true) })
	// Nearly all of the resources are links, and few of those come near being the bottleneck. A link is passed over
	// if it would be done sooner than something else even if it were the narrowest and its load were firm.
	narrowest, harmless := r.site.NarrowestLink(), min(yielding, unloaded)
	for _, link := range links {
		if r.listUses || link.Bytes > harmless*narrowest*site.LeastShare && link.Bytes > harmless*(narrowest-loads[link.Link]) {
			visit(site.Resource(link.Link), link.Traffic, false)
			harmless = min(yielding, unloaded)
		}
	}
	if firm > 0 {
		score.Rate, score.Yielding = score.Total/firm/score.Slowdown, score.Total/yielding/score.Slowdown
		score.unloaded = unloaded * score.Slowdown
	}
}

// slowdown is the lock contention of the job's first file, given its extents: the mean of theirs, by bytes.
func (r *request) slowdown(extents []extent) float64 {
	var slowed, all float64
	for _, e := range extents {
		if length := min(e.end, r.fileSize()) - e.start; length > 0 && len(e.osts) > 0 {
			slowed += float64(float64(length) * r.contention(length, shape{len(e.osts), e.size}))
			all += float64(length)
		}
	}
	if all == 0 {
		return 1
	}
	return slowed / all
}

// contention is the job's for so many bytes of a file in one shape.
func (r *request) contention(length int64, s shape) float64 {
	_, writers := r.fileRanks(0)
	piece := r.spec.BytesPerRank
	if r.spec.Strided {
		piece = r.spec.TransferSize
	}
	return r.spec.Contention(int(min(int64(writers), ceilDiv(length, piece))), int(min(int64(s.count), ceilDiv(length, s.size))), s.size)
}

func (r *request) tallyRouters(t *tally, p *plan, node site.NodeID, dest int32, sent fabric.Traffic) error {
	server := r.server(dest)
	routers, reached := r.gateways(node, dest)
	if !reached {
		return r.noRoute(node, r.site.Nets[server.Net].Name)
	}
	t.resources.add(int32(r.port(node)), sent)
	if server.Net == site.None {
		t.gateways.add(int32(server.Node), sent)
		return nil
	}
	if steered, ok := p.steering[steerKey{node, server.Net}]; ok {
		routers = steered
	}
	sent = sent.Times(1 / float64(len(routers)))
	var uses [2]site.Use
	for _, id := range routers {
		router := &r.site.Routers[id]
		t.gateways.add(int32(router.Node), sent)
		t.resources.add(int32(r.site.Resource(site.KindRouter, int(id))), sent)
		for _, use := range r.site.LeafPath(uses[:0], router.Leaf, server.Leaf, r.direction, 1) {
			t.resources.add(int32(use.Resource), sent)
		}
	}
	return nil
}

func (r *request) tallyPaths(t *tally, node site.NodeID) {
	t.gateways.drain(func(gateway int32, sent fabric.Traffic) {
		t.resources.add(int32(r.gatewayPort(site.NodeID(gateway), r.direction)), sent)
		from, to := r.ends(r.site.Nodes[node].Place, site.NodeID(gateway), r.direction)
		r.scoring += int64(2*t.links.Add(from, to, sent) + 2)
	})
}
