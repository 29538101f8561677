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
	unit    int64
	stripes int
	sizes   []float64 // the bytes of each stripe of shared files, which may differ
	// evenness is the smallest stripe's share of unit.
	evenness float64

	// perOST is the most stripes that an OST may hold. If distinct, it may also hold only one of each file.
	perOST   int
	distinct bool
	levels   []*levels // by bin
	widths   []*levels // by bin, if distinct: the time for one file's stripes alone

	// storageTime and portTime are the least that OSTs and servers, and the nodes' own ports, need.
	storageTime, portTime float64

	seats  []seat
	seatOf []int32 // by stripe
	// mixed is true if some stripe's bytes come from several nodes.
	mixed bool
	// spare holds the nodes that might write in place of those seated, where the job asks for a choice.
	spare []site.NodeID
}

// seat is one node's stripes, or those that the same nodes share in the same parts.
type seat struct {
	node    site.NodeID
	nodes   []site.NodeID // if there are several
	source  *source
	stripes []int32
	bytes   float64
}

func (p *problem) fileOf(stripe int32) int32 { return stripe / int32(p.count) }

// floor is a time that no plan of this shape beats.
func (p *problem) floor() float64 { return max(p.storageTime, p.portTime) }

// rate turns a time of the search into the job's bandwidth.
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

func (n *network) allLevels(unit int64, perOST int) []*levels {
	all := make([]*levels, len(n.bins))
	for b := range all {
		all[b] = newLevels(&n.bins[b], unit, perOST)
	}
	return all
}

// newProblem sizes up storage for a shape; its storageTime is never if the files do not fit.
func (n *network) newProblem(s shape, portSeconds float64) *problem {
	p := &problem{network: n, shape: s, unit: n.unit(s), stripes: n.files * s.count, storageTime: never}
	p.portTime = portSeconds / float64(p.unit)
	p.perOST, p.distinct = n.stacking(s)
	p.levels = n.allLevels(p.unit, p.perOST)
	if times := n.storageTimes(p.levels, p.stripes); len(times) > p.stripes {
		p.storageTime = times[p.stripes]
	}
	if p.distinct {
		p.widths = n.allLevels(p.unit, 1)
	}
	n.work += int64(30*p.stripes + 10*n.usableCount())
	first, end := n.fileRanks(n.files - 1)
	smallest := slotBytes(int64(end-first)*n.spec.BytesPerRank, s.size, s.count, s.count-1)
	p.evenness = float64(smallest) / float64(p.unit)
	return p
}

// seatRanks groups the stripes by where their bytes come from.
func (p *problem) seatRanks(ranks []site.NodeID) {
	p.seatOf, p.seats = make([]int32, p.stripes), nil
	byNode := map[site.NodeID]int32{}
	seatFor := func(node site.NodeID) int32 {
		if _, ok := byNode[node]; !ok {
			byNode[node], p.seats = int32(len(p.seats)), append(p.seats, seat{node: node, source: p.sourceOf(node)})
		}
		return byNode[node]
	}
	if p.shared() {
		p.seatShared(ranks, seatFor)
	} else {
		for file, node := range ranks {
			at := seatFor(node)
			p.seats[at].bytes += float64(p.spec.BytesPerRank)
			for slot := range p.count {
				p.seatOf[file*p.count+slot] = at
			}
		}
	}
	counts, all := make([]int, len(p.seats)), make([]int32, p.stripes)
	for _, at := range p.seatOf {
		counts[at]++
	}
	for at, count := range counts {
		p.seats[at].stripes, all = all[:0:count], all[count:]
	}
	for stripe, at := range p.seatOf {
		p.seats[at].stripes = append(p.seats[at].stripes, int32(stripe))
	}
}

func (p *problem) seatShared(ranks []site.NodeID, seatFor func(site.NodeID) int32) {
	type sender struct {
		node  site.NodeID
		bytes float32
	}
	p.sizes = make([]float64, p.stripes)
	byParts := map[string]int32{}
	senders := make([][]sender, p.count)
	var spreader spreader
	var key []byte
	for file := range p.files {
		p.spread(&spreader, ranks, file, extent{0, endOfFile, p.size, make([]site.OSTID, p.count)}, func(rank, slot int, bytes float64) {
			senders[slot] = append(senders[slot], sender{ranks[rank], float32(bytes)})
			p.sizes[file*p.count+slot] += bytes
		})
		for slot, from := range senders {
			stripe := file*p.count + slot
			senders[slot], p.work = from[:0], p.work+int64(20*len(from))
			if len(from) <= 1 {
				first, _ := p.fileRanks(file)
				from = append(from, sender{node: ranks[first]})
				p.seatOf[stripe] = seatFor(from[0].node)
				p.seats[p.seatOf[stripe]].bytes += p.sizes[stripe]
				continue
			}
			key = key[:0]
			for _, s := range from {
				key = binary.LittleEndian.AppendUint64(key, uint64(s.node)<<32|uint64(math.Float32bits(s.bytes)))
			}
			if _, ok := byParts[string(key)]; !ok {
				mixed := seat{node: from[0].node, source: &source{}}
				for _, s := range from {
					mixed.nodes = append(mixed.nodes, s.node)
					mixed.source.parts = append(mixed.source.parts, part{p.sourceOf(s.node), float64(s.bytes) / p.sizes[stripe]})
				}
				mixed.source.parts = p.sampleParts(mixed.source.parts, max(int(p.effort(400_000))/p.stripes/p.tableWays, 8))
				byParts[string(key)], p.seats, p.mixed = int32(len(p.seats)), append(p.seats, mixed), true
			}
			p.seatOf[stripe] = byParts[string(key)]
		}
	}
}

// sampleParts lets about the given number of parts stand for all, since each costs a path on every way.
// A part that lacks a route to some lane is always kept, so that the lane stays closed.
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
func (r *request) portSeconds(ranks []site.NodeID) float64 {
	seconds := 0.0
	sorted := slices.Sorted(slices.Values(ranks))
	for from, to := 0, 0; from < len(sorted); from = to {
		for to < len(sorted) && sorted[to] == sorted[from] {
			to++
		}
		seconds = max(seconds, float64(to-from)*float64(r.spec.BytesPerRank)/r.state.Available(r.port(sorted[from])))
	}
	return seconds
}
