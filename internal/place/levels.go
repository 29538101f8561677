package place

import (
	"math"
	"sort"

	"ostler.example/ostler/internal/site"
)

// queue is a heap of small numbers by key, lowest first.
type queue []entry

type entry struct {
	key   float64
	id    int32
	taken int32
}

func (q queue) init() {
	for i := len(q)/2 - 1; i >= 0; i-- {
		q.sink(i)
	}
}

func (q queue) sink(i int) {
	for {
		child := 2*i + 1
		if child+1 < len(q) && q[child+1].key < q[child].key {
			child++
		}
		if child >= len(q) || q[child].key >= q[i].key {
			return
		}
		q[i], q[child] = q[child], q[i]
		i = child
	}
}

// rekey changes the key of the first entry. An infinite key marks an entry that is spent.
func (q queue) rekey(key float64) {
	q[0].key = key
	q.sink(0)
}

var never = math.Inf(1)

// dealer hands out a bin's OSTs one stripe at a time, always the one with the lowest key.
type dealer struct {
	bin     *bin
	servers queue
	osts    []queue // by server
	// ostKey and serverKey price one more stripe beyond those taken; serverKey has that of its best OST.
	ostKey    func(ost *binOST, taken int32) float64
	serverKey func(server *binServer, taken int32, ost float64) float64
}

func (d *dealer) start() {
	entries := make(queue, len(d.bin.servers)+d.bin.osts)
	d.servers, entries = entries[:len(d.bin.servers)], entries[len(d.bin.servers):]
	d.osts = make([]queue, len(d.bin.servers))
	for i := range d.bin.servers {
		server := &d.bin.servers[i]
		d.osts[i], entries = entries[:len(server.osts)], entries[len(server.osts):]
		for j := range server.osts {
			d.osts[i][j] = entry{key: d.ostKey(&server.osts[j], 0), id: int32(j)}
		}
		d.osts[i].init()
		d.servers[i] = entry{key: d.serverKey(server, 0, d.osts[i][0].key), id: int32(i)}
	}
	d.servers.init()
}

// deal returns the next OST and its key, which is never once the bin is spent.
func (d *dealer) deal() (*binOST, float64) {
	top := &d.servers[0]
	key, server, osts := top.key, &d.bin.servers[top.id], d.osts[top.id]
	if key == never {
		return nil, never
	}
	ost := &server.osts[osts[0].id]
	top.taken++
	osts[0].taken++
	osts.rekey(d.ostKey(ost, osts[0].taken))
	d.servers.rekey(d.serverKey(server, top.taken, osts[0].key))
	return ost, key
}

// levels holds the least time in which a bin takes each number of stripes. Dealing each to the OST
// and server that finish soonest is exact, since the limits on OSTs nest within those on servers.
type levels struct {
	dealer
	streams float64
	times   []float64 // times[n] is for n stripes
}

// newLevels is for stripes of so many streams each.
func newLevels(b *bin, limits limits, streams float64) *levels {
	l := &levels{streams: streams, times: make([]float64, 1, 16), dealer: dealer{
		bin: b,
		ostKey: func(ost *binOST, taken int32) float64 {
			if !limits.fits(ost, taken) {
				return never
			}
			return ost.time(taken+1, streams)
		},
		serverKey: func(server *binServer, taken int32, ost float64) float64 {
			return max(server.time(taken+1, streams), ost)
		},
	}}
	l.start()
	return l
}

// at returns the time for n stripes, or never if they do not fit.
func (l *levels) at(n int) float64 {
	for n >= len(l.times) {
		_, time := l.deal()
		if time == never {
			return never
		}
		for i := range l.bin.routers {
			time = max(time, l.bin.routers[i].time(int32(len(l.times)), l.streams))
		}
		l.times = append(l.times, time)
	}
	return l.times[n]
}

// within returns how many stripes the bin takes in the given time, up to most.
func (l *levels) within(time float64, most int) int {
	for len(l.times) <= most && l.times[len(l.times)-1] <= time && l.at(len(l.times)) != never {
		continue
	}
	return min(most, sort.Search(len(l.times), func(n int) bool { return l.times[n] > time })-1)
}

// filling gives stripes to bins one at a time, each to the bin with the lowest key. A bin's key follows from the time
// in which it and its controller would be done with one more stripe, whatever the links do.
type filling struct {
	*request
	levels       []*levels
	key          func(bin *bin, stripes int32, time float64) float64
	bins         queue
	onController []int
	keys         []float64 // keys[n] is that of the n-th stripe
}

// soonestFirst returns a filling whose keys are the least times that storage needs for each number of stripes.
func (r *request) soonestFirst(all []*levels) *filling {
	return r.newFilling(all, func(_ *bin, _ int32, time float64) float64 { return time })
}

func (r *request) newFilling(all []*levels, key func(*bin, int32, float64) float64) *filling {
	f := &filling{r, all, key, make(queue, len(all)), make([]int, len(r.site.Controllers)), []float64{0}}
	for i := range f.bins {
		f.bins[i].id = int32(i)
	}
	return f
}

// at gives out stripes up to the n-th and returns its key, or never if they do not all fit.
func (f *filling) at(n int) float64 {
	for n >= len(f.keys) {
		first := &f.bins[0]
		if first.key == never {
			return never
		}
		levels := f.levels[first.id]
		time, controller := levels.at(int(first.taken)+1), levels.bin.controller
		if controller != site.None {
			time = max(time, float64(f.onController[controller]+1)/f.most(f.site.Resource(site.KindController, int(controller))))
		}
		// The key is stale if this bin or another of its controller has taken a stripe since it was set.
		if key := f.key(levels.bin, first.taken+1, time); key > first.key {
			f.bins.rekey(key)
			continue
		}
		f.keys = append(f.keys, first.key)
		first.taken++
		if controller != site.None {
			f.onController[controller]++
		}
	}
	return f.keys[n]
}
