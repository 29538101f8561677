package place

// linkLoads holds the network's loads in bytes. It serves the search for existing files,
// whose moves carry several OSTs at once, which bins cannot express.
type linkLoads struct {
	*network
	wayOf []int32 // by destination
	curve *curve
	scale float64
}

func (n *network) newLinkLoads() *linkLoads {
	b := &linkLoads{network: n, wayOf: make([]int32, len(n.first))}
	for w := range n.tableWays {
		b.wayOf[n.ways[w].dest] = int32(w)
	}
	n.empty(1)
	return b
}

// aim sets the prices for a pass, from 0 on, around a time in seconds.
func (b *linkLoads) aim(pass int, seconds float64) {
	b.curve, b.scale = &curves()[schedule[min(pass, len(schedule)-1)]], 1/seconds
}

// send adds bytes between a source and a destination to the network, or with negative bytes removes them.
func (b *linkLoads) send(from *source, dest int32, bytes float64) {
	route := b.route(from, b.wayOf[dest])
	for _, h := range route {
		r := &b.resources[h.resource]
		r.load = max(r.load+float64(bytes*float64(h.load)), 0)
	}
	b.work += int64(len(route) + 4)
}

// sendCost prices what send would add; it is never if there is no live route.
func (b *linkLoads) sendCost(from *source, dest int32, bytes float64) float64 {
	route := b.route(from, b.wayOf[dest])
	if len(route) == 0 {
		return never
	}
	cost := 0.0
	for _, h := range route {
		r, load := &b.resources[h.resource], float64(bytes*float64(h.load))
		cost += float64(load * r.slowness * b.curve.at((r.load+load)*r.slowness*b.scale))
	}
	b.work += int64(len(route) + 4)
	return cost
}

// networkSeconds is the time that the busiest link or router needs.
func (b *linkLoads) networkSeconds() (seconds float64) {
	for i := range b.resources {
		seconds = max(seconds, b.resources[i].load*b.resources[i].slowness)
	}
	b.work += int64(len(b.resources))
	return seconds
}
