package flow

import (
	"cmp"
	"math"
	"slices"
)

// filler finds weighted max-min rates: it raises all flows together, and stops those that meet a full resource.
type filler struct {
	left    []float64 // by resource: capacity that no settled flow takes
	queues  []queue   // by resource
	members []int32   // the flows of each queue, back to back
	touched []int32
	heap    []limit
	order   []*flow
}

// queue is the flows of one fill that cross a resource.
type queue struct {
	weight     float64 // of those that are still rising
	rising     int32
	first, end int32 // in members
}

// limit is the level at which a resource fills, or, for an id below zero, at which flow ^id has all it wants.
type limit struct {
	level float64
	id    int32
}

func newFiller(capacity []float64) filler {
	return filler{left: slices.Clone(capacity), queues: make([]queue, len(capacity))}
}

// fill gives each flow a rate of at most its cap out of what is left of the resources numbered from first up to
// end, takes that rate from all that it crosses, and sorts the flows by rate over weight.
func (p *filler) fill(flows []*flow, first, end int) {
	p.index(flows)
	p.heap, p.order = p.heap[:0], p.order[:0]
	for _, r := range p.touched {
		if int(r) >= first && int(r) < end {
			p.heap = append(p.heap, limit{p.level(r), r})
		}
	}
	for i, f := range flows {
		if !math.IsInf(f.cap, 1) || end-first < len(p.left) {
			p.heap = append(p.heap, limit{f.cap / f.weight, ^int32(i)})
		}
	}
	for i := len(p.heap)/2 - 1; i >= 0; i-- {
		p.sink(i)
	}
	level := 0.0
	for len(p.order) < len(flows) {
		top := p.heap[0]
		switch {
		case top.id < 0:
			level = max(level, top.level)
			p.stop(flows[^top.id], level)
		case p.queues[top.id].rising == 0:
		case p.level(top.id) > top.level: // some of its flows have stopped elsewhere since it was queued
			p.heap[0].level = p.level(top.id)
			p.sink(0)
			continue
		default:
			level = max(level, top.level)
			q := p.queues[top.id]
			for _, i := range p.members[q.first:q.end] {
				p.stop(flows[i], level)
			}
		}
		last := len(p.heap) - 1
		p.heap[0], p.heap = p.heap[last], p.heap[:last]
		p.sink(0)
	}
	copy(flows, p.order)
	clear(p.order)
	for _, r := range p.touched {
		p.queues[r] = queue{}
	}
}

func (p *filler) level(r int32) float64 { return max(p.left[r], 0) / max(p.queues[r].weight, 1e-300) }

// index lists the flows by resource.
func (p *filler) index(flows []*flow) {
	p.touched = p.touched[:0]
	for _, f := range flows {
		f.settled = false
		for _, u := range f.uses {
			q := &p.queues[u.resource]
			if q.rising == 0 {
				p.touched = append(p.touched, u.resource)
			}
			q.rising++
			q.weight += f.weight * float64(u.share)
		}
	}
	total := int32(0)
	for _, r := range p.touched {
		q := &p.queues[r]
		q.first, q.end, total = total, total, total+q.rising
	}
	p.members = slices.Grow(p.members[:0], int(total))[:total]
	for i, f := range flows {
		for _, u := range f.uses {
			q := &p.queues[u.resource]
			p.members[q.end] = int32(i)
			q.end++
		}
	}
}

func (p *filler) stop(f *flow, level float64) {
	if f.settled {
		return
	}
	f.settled, f.rate = true, min(level*f.weight, f.cap)
	p.order = append(p.order, f)
	for _, u := range f.uses {
		q := &p.queues[u.resource]
		q.rising--
		q.weight -= f.weight * float64(u.share)
		p.left[u.resource] -= f.rate * float64(u.share)
	}
}

// sink restores the heap below i. container/heap would allocate for each entry.
func (p *filler) sink(i int) {
	for h := p.heap; ; {
		child := 2*i + 1
		if child+1 < len(h) && cmp.Less(h[child+1].level, h[child].level) {
			child++
		}
		if child >= len(h) || h[i].level <= h[child].level {
			return
		}
		h[i], h[child], i = h[child], h[i], child
	}
}
