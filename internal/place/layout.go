package place

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// plan is where every rank runs and where its bytes go.
type plan struct {
	ranks   []site.NodeID
	writers []site.NodeID // in rank order, if they were chosen
	// layout appends a file's extents.
	layout   func(dst []extent, file int) []extent
	steering map[steerKey][]site.RouterID
	// progressive says that the extents are those of the site's components, one for one.
	progressive bool
}

type steerKey struct {
	client site.NodeID
	net    site.NetID
}

// extent is a range of a file, striped over OSTs. One without OSTs is on the MDT or holds no data.
type extent struct {
	start, end int64
	size       int64 // of a stripe
	osts       []site.OSTID
}

const endOfFile = math.MaxInt64

// plainLayout gives each file count consecutive entries of osts.
func plainLayout(osts []site.OSTID, count int, size int64) func([]extent, int) []extent {
	return func(dst []extent, file int) []extent {
		return append(dst, extent{0, endOfFile, size, osts[file*count : (file+1)*count]})
	}
}

// slotBytes is how many of a file's first offset bytes lie in one slot of its list of OSTs.
func slotBytes(offset, size int64, count, slot int) int64 {
	round := size * int64(count)
	return offset/round*size + min(max(offset%round-int64(slot)*size, 0), size)
}

// held is how many bytes of a file of the given length lie in one slot of the extent.
func (e extent) held(length int64, slot int) int64 {
	if len(e.osts) == 1 {
		return min(length, e.end) - min(length, e.start)
	}
	return slotBytes(min(length, e.end), e.size, len(e.osts), slot) - slotBytes(min(length, e.start), e.size, len(e.osts), slot)
}

// flow is the bytes between one node and one OST for one file.
type flow struct {
	rank  int // the node's first in the file
	node  site.NodeID
	ost   site.OSTID
	bytes float64
}

// flows visits all of a plan's I/O. A node's flows for one file come together.
func (r *request) flows(p *plan, visit func(flow)) {
	var extents []extent
	var spreader spreader
	for file := range r.files {
		extents = p.layout(extents[:0], file)
		for _, e := range extents {
			if r.shared() && len(e.osts) > 0 {
				r.spread(&spreader, p.ranks, file, e, func(rank, slot int, bytes float64) {
					visit(flow{rank, p.ranks[rank], e.osts[slot], bytes})
				})
				continue
			}
			for slot, ost := range e.osts {
				if bytes := e.held(r.spec.BytesPerRank, slot); bytes > 0 {
					visit(flow{file, p.ranks[file], ost, float64(bytes)})
				}
			}
		}
	}
}

// spread visits the bytes that each node has in each slot of a shared file's extent.
func (r *request) spread(s *spreader, nodes []site.NodeID, file int, e extent, visit func(rank, slot int, bytes float64)) {
	first, end := r.fileRanks(file)
	ranks, block := int64(end-first), r.spec.BytesPerRank
	// Sorting node and rank as one number brings each node's ranks together.
	s.order = s.order[:0]
	for rank := first; rank < end; rank++ {
		s.order = append(s.order, int64(nodes[rank])<<32|int64(rank))
	}
	slices.Sort(s.order)
	s.reset(e)
	turn, turns := block, int64(1)
	if r.spec.Strided {
		turn, turns = r.spec.TransferSize, block/r.spec.TransferSize
	}
	// A rank's turns fall on the same slots again after this many.
	round := e.size * int64(len(e.osts))
	period := min(turns, round/gcd(round, ranks*turn))
	// Where following every turn would take too long, they are so many that each rank is on all slots alike.
	const maxTurns = 4 << 20
	alike := turns > 1 && (period*int64(len(nodes)) > max(maxTurns, int64(len(nodes))) || e.start > 0 || e.end < ranks*block)
	for from := 0; from < len(s.order); {
		to, leader := from, int(int32(s.order[from]))
		for to < len(s.order) && s.order[to]>>32 == s.order[from]>>32 {
			to++
		}
		if alike {
			for slot := range e.osts {
				if bytes := e.held(ranks*block, slot); bytes > 0 {
					visit(leader, slot, float64(bytes)*float64(to-from)/float64(ranks))
				}
			}
			from = to
			continue
		}
		for ; from < to; from++ {
			rank := int64(int(int32(s.order[from])) - first)
			for i := range period {
				s.add((i*ranks+rank)*turn, turn, (turns-i+period-1)/period)
			}
			rest := block - turns*turn
			s.add(turns*ranks*turn+rank*rest, rest, 1)
		}
		s.drain(func(slot int, bytes int64) { visit(leader, slot, float64(bytes)) })
	}
}

// spreader sums ranges of a file by slot, in constant time for each range however long it is.
type spreader struct {
	extent
	order []int64
	all   int64   // bytes in every slot
	below []int64 // bytes in every slot below this one
	at    []int64 // bytes in this slot alone
}

func (s *spreader) reset(e extent) {
	s.extent = e
	s.below = append(s.below[:0], make([]int64, len(e.osts))...)
	s.at = append(s.at[:0], make([]int64, len(e.osts))...)
}

// add counts a range the given number of times, as far as it lies in the extent.
func (s *spreader) add(offset, length, times int64) {
	if from, to := max(offset, s.start), min(offset+length, s.end); from < to {
		s.addPrefix(to, times)
		s.addPrefix(from, -times)
	}
}

func (s *spreader) addPrefix(offset, times int64) {
	stripe, count := offset/s.size, int64(len(s.osts))
	s.all += stripe / count * s.size * times
	s.below[stripe%count] += s.size * times
	s.at[stripe%count] += offset % s.size * times
}

// drain visits the slots that hold bytes, and empties them.
func (s *spreader) drain(visit func(slot int, bytes int64)) {
	for slot := len(s.at) - 1; slot >= 0; slot-- {
		if bytes := s.all + s.at[slot]; bytes > 0 {
			visit(slot, bytes)
		}
		s.all += s.below[slot]
		s.at[slot], s.below[slot] = 0, 0
	}
	s.all = 0
}

func gcd[N int32 | int64](a, b N) N {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func ceilDiv[N int | int64](a, b N) N { return (a + b - 1) / b }
