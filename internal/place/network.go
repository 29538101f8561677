package place

import (
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// whole is the load of one stripe. Loads are whole numbers, so adding and removing them never drifts;
// this one divides evenly among up to 16 routers and is exact in a float32.
const whole = 720720 * 16

// maxCachedHops bounds the memory that traced routes take, at 8 bytes each.
const maxCachedHops = 8 << 20

// hop is the load that one stripe puts on one resource.
type hop struct {
	resource int32
	load     float32
}

// resource is the search's view of one thing that bytes queue for.
type resource struct {
	load float64
	// slowness is the time that a unit of load takes on what others leave.
	slowness float64
	// Where others give way, a unit takes only alone, and the load as a whole wait more. Else wait is never.
	alone, wait float64
	// limit is the load that it may take in the time aimed at, and weight what passing it costs.
	limit, weight float64
}

// time is how long the resource takes over a load.
func (r *resource) time(load float64) float64 {
	time := float64(load * r.slowness)
	if shared := float64(load*r.alone) + r.wait; shared < time {
		return shared
	}
	return time
}

// way is a destination together with a choice of routers for it.
type way struct {
	dest int32
	net  site.NetID
	// rule numbers the net's choice of routers. It is 0, with no routers, for the tables' own.
	rule    int32
	routers []site.RouterID
	// gate is the first hop of every route on a steered way, which is known without tracing one.
	gate [1]hop
}

// source is where a stripe's bytes come from: one node, or for a shared file several.
// Nodes that have the same place and routes share one.
type source struct {
	place fabric.Place
	// gateways holds the tables' routers for each destination of the network in turn, each list ended by None.
	gateways []site.RouterID
	node     site.NodeID
	cutOff   bool    // from some destination
	parts    []part  // if there are several nodes
	routes   [][]hop // by way; nil until traced, and empty if there is no live route
}

type part struct {
	source *source
	share  float64
}

// network traces routes on demand, and numbers the resources that they cross from 0.
// The bins come first, and are on no route. Nodes' own ports are left out, since no choice of OST moves them.
type network struct {
	*request
	bins []bin
	// beyond holds what a stripe in each bin crosses besides the bin: its controller, and its server if it is part of one.
	beyond    [][]hop
	ways      []way // first the tables' way to each destination that has a bin
	tableWays int

	*buffers
	// streams is the number of streams of one stripe in the latest search.
	streams float64
	// onNew prepares a resource that appears in the middle of a search.
	onNew func(index int32)

	byNode  map[site.NodeID]*source
	byPlace map[fabric.Place][]*source
	cached  []*source
	hopsIn  int
	merged  []int32
	scratch []site.RouterID

	// work counts steps of about one resource priced; it stands in for time, the same on any machine.
	work int64
	// tracing is the part of the work that went into tracing routes.
	tracing int64
}

func (r *request) newNetwork(bins []bin) *network {
	n := &network{
		request: r, bins: bins, streams: 1, buffers: r.borrowed.borrow(r.site.Resources()),
		byNode: map[site.NodeID]*source{}, byPlace: map[fabric.Place][]*source{},
	}
	seen := make([]bool, len(r.first))
	for _, b := range n.bins {
		n.append(supply{left: b.rate, full: b.rate, others: never}, whole)
		if !seen[b.dest] {
			seen[b.dest], n.ways = true, append(n.ways, way{dest: b.dest, net: r.server(b.dest).Net})
		}
	}
	n.tableWays = len(n.ways)
	n.beyond = make([][]hop, len(bins))
	for i, b := range bins {
		cross := func(kind site.Kind, id int) {
			index := n.number(r.site.Resource(kind, id))
			n.beyond[i], n.grain[index] = append(n.beyond[i], hop{index, whole}), whole
		}
		if b.controller != site.None {
			cross(site.KindController, int(b.controller))
		}
		if b.partial {
			cross(site.KindServer, int(r.state.OSTs[b.servers[0].osts[0].id].Server))
		}
	}
	return n
}

func (n *network) append(s supply, grain int32) int32 {
	n.resources = append(n.resources, resource{slowness: 1 / (s.left * whole), alone: 1 / (s.full * whole), wait: s.others / (n.streams * s.full)})
	n.others = append(n.others, s.others)
	n.grain, n.merging = append(n.grain, grain), append(n.merging, 0)
	return int32(len(n.resources) - 1)
}

// empty takes all load off the resources, for a search whose stripes have so many streams each.
func (n *network) empty(streams float64) {
	n.streams, n.onNew = streams, nil
	for i := range n.resources {
		r := &n.resources[i]
		r.load, r.wait = 0, n.others[i]*r.alone*whole/streams
	}
}

func (n *network) number(id site.Resource) int32 {
	if n.local[id] == 0 {
		n.local[id] = n.append(n.supply(id), 0) + 1
	}
	return n.local[id] - 1
}

// sourceOf returns the source of a single node.
func (n *network) sourceOf(node site.NodeID) *source {
	if s, ok := n.byNode[node]; ok {
		return s
	}
	n.scratch = n.scratch[:0]
	cutOff := false
	for _, w := range n.ways[:n.tableWays] {
		if w.net != site.None {
			routers, reached := n.gateways(node, w.dest)
			cutOff = cutOff || !reached
			n.scratch = append(append(n.scratch, routers...), site.None)
			n.work += int64(len(n.state.Routes.Rows[w.net]) + 4*len(routers))
		}
	}
	place := n.site.Nodes[node].Place
	at := slices.IndexFunc(n.byPlace[place], func(s *source) bool { return slices.Equal(s.gateways, n.scratch) })
	if at < 0 {
		at = len(n.byPlace[place])
		n.byPlace[place] = append(n.byPlace[place], &source{place: place, node: node, cutOff: cutOff, gateways: slices.Clone(n.scratch)})
	}
	n.work += 100
	n.byNode[node] = n.byPlace[place][at]
	return n.byPlace[place][at]
}

// route returns what a stripe from a source crosses on a way, or nothing if there is no live route.
func (n *network) route(s *source, w int32) []hop {
	if int(w) < len(s.routes) && s.routes[w] != nil {
		return s.routes[w]
	}
	return n.trace(s, w)
}

func (n *network) trace(s *source, w int32) []hop {
	// The nodes' own routes come first, since tracing one uses the same scratch space.
	theirs := make([][]hop, len(s.parts))
	for i, p := range s.parts {
		theirs[i] = n.route(p.source, w)
	}
	if n.hopsIn > maxCachedHops {
		for _, cached := range n.cached {
			cached.routes = nil
		}
		n.cached, n.hopsIn = n.cached[:0], 0
	}
	if s.routes == nil {
		n.cached = append(n.cached, s)
	}
	if missing := len(n.ways) - len(s.routes); missing > 0 {
		s.routes = append(s.routes, make([][]hop, missing)...)
		n.hopsIn += 3 * missing
	}
	reached := len(s.parts) > 0 || n.merge(s, &n.ways[w])
	for i, p := range s.parts {
		reached = reached && len(theirs[i]) > 0
		n.blend(theirs[i], p.share)
	}
	if n.arena == nil || cap(n.arena)-len(n.arena) < len(n.merged) {
		n.arena = make([]hop, 0, max(len(n.merged), min(2*cap(n.arena), 512<<10), 2<<10))
	}
	start := len(n.arena)
	for _, index := range n.merged {
		// Rounding down keeps the search's bounds true.
		if load := int32(float64(n.merging[index]*whole) + 1e-3); reached && load > 0 {
			n.arena = append(n.arena, hop{index, float32(load)})
			if grain := n.grain[index]; grain != load && grain != 1 {
				if n.grain[index] = gcd(load, grain); n.grain[index] != grain && n.onNew != nil {
					n.onNew(index)
				}
			}
		}
		n.merging[index] = 0
	}
	n.merged = n.merged[:0]
	s.routes[w] = n.arena[start:len(n.arena):len(n.arena)]
	n.hopsIn += len(s.routes[w])
	return s.routes[w]
}

// blend adds a share of one node's route to the route being traced.
func (n *network) blend(route []hop, share float64) {
	share /= whole
	for _, h := range route {
		if n.merging[h.resource] == 0 {
			n.merged = append(n.merged, h.resource)
		}
		n.merging[h.resource] += float64(share * float64(h.load))
	}
	work := int64(len(route)/2 + 5)
	n.work, n.tracing = n.work+work, n.tracing+work
}

// merge adds one node's stripe to the route being traced. Routers come before links:
// they are the likelier to be full, which lets pricing give up on a route early.
func (n *network) merge(s *source, w *way) bool {
	server := n.server(w.dest)
	routers, reached := n.gateways(s.node, w.dest)
	if !reached {
		return false // a lent router carries only the data, and requests still need a route
	}
	if w.net == site.None {
		n.mergePath(s, server.Node, 1)
		return true
	}
	if w.rule != 0 {
		routers = w.routers
	}
	share := 1 / float64(len(routers))
	var uses [2]site.Use
	for _, id := range routers {
		n.cross(n.site.Resource(site.KindRouter, int(id)), share)
		for _, use := range n.site.LeafPath(uses[:0], n.site.Routers[id].Leaf, server.Leaf, n.direction, 1) {
			n.cross(use.Resource, share)
		}
	}
	for _, id := range routers {
		n.mergePath(s, n.site.Routers[id].Node, share)
	}
	return true
}

func (n *network) mergePath(s *source, gateway site.NodeID, share float64) {
	n.cross(n.gatewayPort(gateway, n.direction), share)
	hops := n.links(s.place, gateway, n.direction)
	for _, h := range hops {
		n.cross(site.Resource(h.Link), share*h.Share)
	}
	work := int64(40 + 4*len(hops))
	n.work, n.tracing = n.work+work, n.tracing+work
}

func (n *network) cross(id site.Resource, share float64) {
	index := n.number(id)
	if n.merging[index] == 0 {
		n.merged = append(n.merged, index)
	}
	n.merging[index] += float64(share)
}
