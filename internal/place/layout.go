package place

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// plan is where every rank runs and where its bytes go.
type plan struct {
	nodes   []site.NodeID // by sender
	writers []site.NodeID // in rank order, if they were chosen
	// layout appends a file's extents.
	layout   func(dst []extent, file int) []extent
	steering map[steerKey][]site.RouterID
	// components is set unless the layout is plain. The extents are then theirs, one for one.
	components []job.Component
	// named says that the OSTs of the first extent are the plan's choice. All others are only Lustre's likely pick.
	named bool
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

// flows visits all of a plan's I/O. Each node's flows come together.
func (r *request) flows(p *plan, visit func(flow)) {
	var extents []extent
	var spreader spreader
	var runs []job.Run
	order := byNode(p.nodes)
	for at := 0; at < len(p.nodes); {
		sender := order(at)
		node := p.nodes[sender]
		if !r.shared() {
			extents, at = p.layout(extents[:0], sender), at+1
			for _, e := range extents {
				for slot, ost := range e.osts {
					if bytes := e.held(r.spec.BytesPerRank, slot); bytes > 0 {
						visit(flow{sender, node, ost, float64(bytes)})
					}
				}
			}
			continue
		}
		file := r.fileOfRank(r.runs[sender].First)
		for runs = runs[:0]; at < len(p.nodes) && p.nodes[order(at)] == node && order(at) < int(r.fileRun[file+1]); at++ {
			runs = append(runs, r.runs[order(at)])
		}
		extents = p.layout(extents[:0], file)
		for _, e := range extents {
			if len(e.osts) > 0 {
				r.spread(&spreader, runs, file, e, func(slot int, bytes float64) { visit(flow{runs[0].First, node, e.osts[slot], bytes}) })
			}
		}
	}
}

// byNode returns an order of the senders in which each node's come together, as a function of the position.
func byNode(nodes []site.NodeID) func(at int) int {
	if slices.IsSorted(nodes) {
		return func(at int) int { return at }
	}
	keys := make([]int64, len(nodes))
	for sender, node := range nodes {
		keys[sender] = int64(node)<<32 | int64(sender)
	}
	slices.Sort(keys)
	return func(at int) int { return int(int32(keys[at])) }
}

// spread visits the bytes that some runs of ranks have in each slot of a shared file's extent.
func (r *request) spread(s *spreader, runs []job.Run, file int, e extent, visit func(slot int, bytes float64)) {
	first, end := r.fileRanks(file)
	ranks, block := int64(end-first), r.spec.BytesPerRank
	turn, turns := block, int64(1)
	if r.spec.Strided {
		turn, turns = r.spec.TransferSize, block/r.spec.TransferSize
	}
	round, partial := e.size*int64(len(e.osts)), e.start > 0 || e.end < ranks*block
	// A rank's turns fall on the same slots again after period, and the ranks of a run do after cycle.
	period := min(turns, round/gcd(round, ranks*turn))
	cycle := func(run job.Run) int64 {
		switch {
		case run.Step == 1:
			return 1
		case partial || turn*turns != block:
			return int64(run.Count)
		}
		return min(int64(run.Count), round/gcd(round, int64(run.Step)*turn))
	}
	// Where following every piece would take too long, they are so many that each rank is on all slots alike.
	// The file's first run decides for all, so that no byte is counted twice.
	followed := max(1<<18/int64(r.fileRun[file+1]-r.fileRun[file])/int64(r.files), 4*int64(len(e.osts)))
	if period*cycle(r.runs[r.fileRun[file]]) > followed || turns > 1 && partial {
		count := 0
		for _, run := range runs {
			count += run.Count
		}
		for slot := range e.osts {
			if bytes := e.held(ranks*block, slot); bytes > 0 {
				visit(slot, float64(bytes)*float64(count)/float64(ranks))
			}
		}
		return
	}
	s.reset(e)
	for _, run := range runs {
		// Consecutive ranks make one piece, as wide as they are many.
		pieces, width, distinct := int64(run.Count), int64(1), cycle(run)
		if run.Step == 1 {
			pieces, width = width, pieces
		}
		for j := range distinct {
			rank, times := int64(run.First-first)+j*int64(run.Step), ceilDiv(pieces-j, distinct)
			for i := range period {
				s.add((i*ranks+rank)*turn, width*turn, times*ceilDiv(turns-i, period))
			}
			rest := block - turns*turn
			s.add(turns*ranks*turn+rank*rest, width*rest, times)
		}
	}
	s.drain(func(slot int, bytes int64) { visit(slot, float64(bytes)) })
}

// spreader sums ranges of a file by slot, in constant time for each range however long it is.
type spreader struct {
	extent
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
