package place

import (
	"encoding/binary"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// problem is a job of one shape, cut into stripes that each need a way and a bin.
// Stripe number file*count+slot is that slot of that file. All are planned as if they held unit bytes.
type problem struct {
	*network
	shape
	limits
	stripes int
	sizes   []float64 // the bytes of each stripe of shared files, which may differ
	// evenness is the smallest stripe's share of unit.
	evenness float64
	// streams is about how many nodes have bytes in one stripe.
	streams float64

	// If distinct, an OST may hold only one stripe of each file.
	distinct bool
	levels   []*levels // by bin
	widths   []*levels // by bin, if distinct and once searched: the time for one file's stripes alone

	// storageTime and portTime are the least that the bins, and the nodes' own ports, need.
	storageTime, portTime float64
	// networkTime is the least that links and routers need, as far as the searches of other shapes have proved.
	networkTime float64

	// dealt is the plan of tryDealing, once that has been made.
	dealt *scored

	origins  []origin
	originOf []int32 // by stripe
	// mixed is true if some stripe's bytes come from several nodes.
	mixed bool
	// spare holds the nodes that might write in place of those of the origins, where the job asks for a choice.
	spare []site.NodeID
}

// origin is where some stripes come from: one node, or several that share each of those stripes in the same parts.
type origin struct {
	node    site.NodeID
	nodes   []site.NodeID // if there are several
	source  *source
	stripes []int32
	bytes   float64
}

func (p *problem) fileOf(stripe int32) int32 { return stripe / int32(p.count) }

// floor is a time that no plan of this shape beats.
func (p *problem) floor() float64 { return max(p.storageTime, p.portTime) }

// rate turns a time of the search into the job's bandwidth, leaving contention for locks aside.
func (p *problem) rate(time float64) float64 { return float64(p.total()) / (time * float64(p.unit)) }

// stacking says how many stripes of a shape an OST may hold, and whether each must be another file's.
func (n *network) stacking(s shape) (perOST int, distinct bool) {
	usable := n.usableCount()
	switch {
	case n.fs.Overstriping && (s.count > usable || n.shared() && n.files == 1):
		return math.MaxInt32, false
	case n.files == 1 || n.shared() && n.files*s.count <= usable:
		return 1, false
	}
	return n.files, s.count > 1
}

func (n *network) usableCount() (count int) {
	for _, b := range n.bins {
		count += b.osts
	}
	return count
}

func (n *network) allLevels(limits limits, streams float64) []*levels {
	all := make([]*levels, len(n.bins))
	for b := range all {
		all[b] = newLevels(&n.bins[b], limits, streams)
	}
	return all
}

// newProblem sizes up storage for a shape; its storageTime is never if the files do not fit.
func (n *network) newProblem(s shape, portSeconds float64) *problem {
	p := &problem{network: n, shape: s, limits: limits{unit: n.unit(s)}, stripes: n.files * s.count, streams: n.streamsOf(s)}
	p.portTime = portSeconds / float64(p.unit)
	p.perOST, p.distinct = n.stacking(s)
	if usable := n.usableCount(); !n.unbalanced {
		p.even = ceilDiv(p.stripes, usable)
		p.spared, p.all = p.even*usable-p.stripes, p.stripes
	}
	p.levels = n.allLevels(p.limits, p.streams)
	p.storageTime = n.soonestFirst(p.levels).at(p.stripes)
	n.work += int64(30*p.stripes + 10*n.usableCount())
	first, end := n.fileRanks(n.files - 1)
	smallest := slotBytes(int64(end-first)*n.spec.BytesPerRank, s.size, s.count, s.count-1)
	p.evenness = float64(smallest) / float64(p.unit)
	return p
}

// streamsOf estimates how many nodes have bytes in one stripe of a shape.
func (r *request) streamsOf(s shape) float64 {
	if !r.shared() {
		return 1
	}
	_, ranks := r.fileRanks(0)
	nodes := min(int(r.fileRun[1]), r.writing())
	touched := ceilDiv(int64(ceilDiv(ranks, nodes))*r.spec.BytesPerRank, s.size)
	if r.spec.Strided && ranks%s.count == 0 {
		touched = min(touched, int64(ceilDiv(ranks, nodes)))
	}
	return max(float64(nodes)*float64(min(touched, int64(s.count)))/float64(s.count), 1)
}

// findOrigins groups the stripes by where their bytes come from.
func (p *problem) findOrigins(nodes []site.NodeID) {
	p.originOf, p.origins = make([]int32, p.stripes), nil
	byNode := map[site.NodeID]int32{}
	originFor := func(node site.NodeID) int32 {
		if _, ok := byNode[node]; !ok {
			byNode[node], p.origins = int32(len(p.origins)), append(p.origins, origin{node: node, source: p.sourceOf(node)})
		}
		return byNode[node]
	}
	if p.shared() {
		p.findSharedOrigins(nodes, originFor)
	} else {
		for file, node := range nodes {
			at := originFor(node)
			p.origins[at].bytes += float64(p.spec.BytesPerRank)
			for slot := range p.count {
				p.originOf[file*p.count+slot] = at
			}
		}
	}
	counts, all := make([]int, len(p.origins)), make([]int32, p.stripes)
	for _, at := range p.originOf {
		counts[at]++
	}
	for at, count := range counts {
		p.origins[at].stripes, all = all[:0:count], all[count:]
	}
	for stripe, at := range p.originOf {
		p.origins[at].stripes = append(p.origins[at].stripes, int32(stripe))
	}
}

func (p *problem) findSharedOrigins(nodes []site.NodeID, originFor func(site.NodeID) int32) {
	type sender struct {
		node  site.NodeID
		bytes float32
	}
	// In this plan the number of each stripe stands in place of its OST.
	numbers := make([]site.OSTID, p.stripes)
	for stripe := range numbers {
		numbers[stripe] = site.OSTID(stripe)
	}
	p.sizes = make([]float64, p.stripes)
	senders := make([][]sender, p.stripes)
	p.flows(&plan{nodes: nodes, layout: plainLayout(numbers, p.count, p.size)}, func(f flow) {
		senders[f.ost] = append(senders[f.ost], sender{f.node, float32(f.bytes)})
		p.sizes[f.ost] += f.bytes
	})
	byParts := map[string]int32{}
	var key []byte
	for stripe, from := range senders {
		p.work += int64(20 * len(from))
		if len(from) <= 1 {
			from = append(from, sender{node: nodes[p.fileRun[stripe/p.count]]})
			p.originOf[stripe] = originFor(from[0].node)
			p.origins[p.originOf[stripe]].bytes += p.sizes[stripe]
			continue
		}
		key = key[:0]
		for _, s := range from {
			key = binary.LittleEndian.AppendUint64(key, uint64(s.node)<<32|uint64(math.Float32bits(s.bytes)))
		}
		if _, ok := byParts[string(key)]; !ok {
			mixed := origin{node: from[0].node, source: &source{}}
			for _, s := range from {
				mixed.nodes = append(mixed.nodes, s.node)
				mixed.source.parts = append(mixed.source.parts, part{p.sourceOf(s.node), float64(s.bytes) / p.sizes[stripe]})
			}
			mixed.source.parts = p.sampleParts(mixed.source.parts, max(int(p.effort(400_000))/p.stripes/p.tableWays, 8))
			byParts[string(key)], p.origins, p.mixed = int32(len(p.origins)), append(p.origins, mixed), true
		}
		p.originOf[stripe] = byParts[string(key)]
	}
}

// sampleParts lets about the given number of parts stand for all, since each costs a path on every way.
// A part that lacks a route to some destination is always kept, so that the destination stays closed.
func (n *network) sampleParts(parts []part, most int) []part {
	if len(parts) <= most {
		return parts
	}
	chance := random(n.seed + uint64(parts[0].source.node))
	var kept []part
	for group := range slices.Chunk(parts, ceilDiv(len(parts), most)) {
		drawn := part{source: group[chance.below(len(group))].source}
		for _, p := range group {
			if p.source.cutOff {
				kept = append(kept, p)
			} else {
				drawn.share += p.share
			}
		}
		if drawn.share > 0 {
			kept = append(kept, drawn)
		}
	}
	return kept
}

// portSeconds is the time that the slowest of the nodes' own ports needs.
func (r *request) portSeconds(nodes []site.NodeID) (seconds float64) {
	order, ranks := byNode(nodes), 0
	for at := range nodes {
		node := nodes[order(at)]
		ranks += r.ranksOf(order(at))
		if at+1 == len(nodes) || nodes[order(at+1)] != node {
			seconds, ranks = max(seconds, float64(ranks)*float64(r.spec.BytesPerRank)/r.most(r.port(node))), 0
		}
	}
	return seconds
}
