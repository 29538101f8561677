package place

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/site"
)

// fullnessBias is how much busier an OST seems for being fuller: with 10% more of its space in use
// than the emptiest, it is taken for 80% slower. That holds only among OSTs that cost the plan nothing.
const fullnessBias = 8

// nameOSTs gives each stripe an OST of its bin, such that storage needs no more than the given time.
// It reports false if the stripes do not fit.
func (p *problem) nameOSTs(choices []choice, time float64) ([]site.OSTID, bool) {
	inBin := make([][]int32, len(p.bins))
	for stripe, c := range choices {
		inBin[c.bin] = append(inBin[c.bin], int32(stripe))
	}
	osts := make([]site.OSTID, len(choices))
	for b, stripes := range inBin {
		if len(stripes) > 0 && !p.nameBin(&p.bins[b], stripes, time, osts) {
			return nil, false
		}
	}
	return osts, true
}

// namedTime is the time that the OSTs and servers need for stripes that have been given their OSTs.
func (p *problem) namedTime(osts []site.OSTID) (time float64) {
	stripes := make([]int32, len(p.site.OSTs))
	for _, ost := range osts {
		stripes[ost]++
	}
	for _, b := range p.bins {
		for _, server := range b.servers {
			sum := int32(0)
			for _, ost := range server.osts {
				time, sum = max(time, ost.time(stripes[ost.id], p.streams)), sum+stripes[ost.id]
			}
			time = max(time, server.time(sum, p.streams))
		}
	}
	return time
}

func (p *problem) nameBin(b *bin, stripes []int32, time float64, osts []site.OSTID) bool {
	// The stripes are in order, so each file's come together.
	var files [][]int32
	perOST := p.perOST
	if p.distinct {
		for rest := stripes; len(rest) > 0; {
			n := 1
			for n < len(rest) && p.fileOf(rest[n]) == p.fileOf(rest[0]) {
				n++
			}
			files, rest = append(files, rest[:n]), rest[n:]
		}
		perOST = len(files)
	}
	dealt := p.deal(b, len(stripes), perOST, time)
	if len(dealt) < len(stripes) {
		if dealt = p.deal(b, len(stripes), perOST, never); len(dealt) < len(stripes) {
			return false
		}
	}
	if len(files) > 0 && len(files) < len(stripes) {
		return p.nameDistinct(b, files, dealt, osts)
	}
	if p.sizes != nil {
		slices.SortStableFunc(stripes, func(a, b int32) int { return cmp.Compare(p.sizes[b], p.sizes[a]) })
	}
	for i, stripe := range stripes {
		osts[stripe] = dealt[i].id
	}
	return true
}

// preference ranks storage that would be busy for some time, lowest first. Each job breaks ties its own way.
func (p *problem) preference(busy, fullness float64, ost site.OSTID) float64 {
	chance := random(p.seed + uint64(p.site.OSTs[ost].Index))
	tie := float64(chance.below(1<<20)) / (1 << 40)
	return busy * (1 + float64(tie) + float64(fullnessBias*fullness))
}

// deal picks up to n OSTs, with repeats, that finish within the time: the idle and the empty first.
func (p *problem) deal(b *bin, n, perOST int, time float64) []*binOST {
	d := dealer{
		bin: b,
		ostKey: func(ost *binOST, taken int32) float64 {
			busy := ost.time(taken+1, p.streams)
			if int(taken) >= perOST || !p.fits(ost, taken) || busy > time {
				return never
			}
			if p.reading == site.Yielding {
				busy = float64(taken+1) / ost.left // Of the OSTs that will do if loads yield, the best are those that will if not.
			}
			return p.preference(busy, ost.fullness, ost.id)
		},
		serverKey: func(server *binServer, taken int32, ost float64) float64 {
			busy := server.time(taken+1, p.streams)
			if busy > time {
				return never
			}
			return busy + ost
		},
	}
	d.start()
	dealt := make([]*binOST, 0, n)
	for len(dealt) < n {
		ost, _ := d.deal()
		if ost == nil {
			break
		}
		dealt = append(dealt, ost)
	}
	return dealt
}

// nameDistinct shares the dealt OSTs out so that no file has one twice. Each file takes those with
// the most turns left, which succeeds whenever anything does. Otherwise it takes the least busy others.
func (p *problem) nameDistinct(b *bin, files [][]int32, dealt []*binOST, osts []site.OSTID) bool {
	turns := map[*binOST]int32{}
	for _, ost := range dealt {
		turns[ost]++
	}
	var all []*binOST
	var owed queue
	key := func(ost *binOST, taken int32) float64 {
		switch {
		case taken < turns[ost]:
			return float64(taken - turns[ost])
		case int64(taken+1)*p.unit > ost.room:
			return never
		}
		return ost.time(taken+1, p.streams)
	}
	for i := range b.servers {
		for j := range b.servers[i].osts {
			ost := &b.servers[i].osts[j]
			all, owed = append(all, ost), append(owed, entry{key: key(ost, 0), id: int32(len(all))})
		}
	}
	owed.init()
	slices.SortStableFunc(files, func(a, b []int32) int { return len(b) - len(a) })
	for _, stripes := range files {
		// Each OST taken is parked behind the heap until the file is done.
		heap := owed
		for _, stripe := range stripes {
			if len(heap) == 0 || heap[0].key == never {
				return false
			}
			last := len(heap) - 1
			osts[stripe] = all[heap[0].id].id
			heap[0], heap[last] = heap[last], heap[0]
			heap = heap[:last]
			heap.sink(0)
		}
		for i := len(heap); i < len(owed); i++ {
			owed[i].taken++
			owed[i].key = key(all[owed[i].id], owed[i].taken)
			for child := i; child > 0 && owed[child].key < owed[(child-1)/2].key; child = (child - 1) / 2 {
				owed[child], owed[(child-1)/2] = owed[(child-1)/2], owed[child]
			}
		}
	}
	return true
}
