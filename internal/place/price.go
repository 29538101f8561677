package place

import (
	"math"
	"sync"
)

// curve is a table of x to some power, indexed by the leading bits of x. It is built by multiplying
// alone, since math.Pow and math.Exp round differently on different processors.
type curve [curveSteps]float64

const (
	curveShift = 52 - 9          // 512 steps for each doubling
	curveStart = (1023 - 6) << 9 // the index of 1/64
	curveSteps = 10 << 9         // up to 16
	curveFloor = 1e-9            // keeps a preference for short routes, and keeps clear of denormal numbers
	curveTop   = curveSteps - 1
)

// curves holds the powers 2, 4, 8 and so on to 128.
var curves = sync.OnceValue(func() *[7]curve {
	all := new([7]curve)
	for i := range curveSteps {
		x := math.Float64frombits(uint64(curveStart+i) << curveShift)
		for power := range all {
			x = max(float64(x*x), 1e-100)
			all[power][i] = x + curveFloor
		}
	}
	return all
})

func (c *curve) at(x float64) float64 {
	index := int(math.Float64bits(x)>>curveShift) - curveStart
	if index > curveTop {
		return float64(c[curveTop] * min(x, 1e30))
	}
	return c[max(index, 0)]
}

// While repairing, a stripe pays a resource's weight for the load that it puts beyond the limit.
// For the rest it pays usageShare of what the weight has gained, so that it keeps off contested
// resources even when they have room.
const (
	usageShare = 0.25
	restWeight = 0.95
)

// price adds a route's price to cost. It may stop early once that reaches limit.
func (s *search) price(route []hop, cost, limit float64) float64 {
	resources, priced := s.resources, len(route)
	if curve := s.curve; curve != nil {
		for i, h := range route {
			r := &resources[h.resource]
			slowness, load := r.slowness*s.scale, r.load+float64(h.load)
			time := load * slowness
			if shared := (float64(load*r.alone) + r.wait) * s.scale; shared < time {
				slowness, time = r.alone*s.scale, shared
			}
			if cost += float64(float64(h.load) * slowness * curve.at(time)); cost >= limit {
				priced = i + 1
				break
			}
		}
	} else {
		for i, h := range route {
			if cost += resources[h.resource].strain(float64(h.load)); cost >= limit {
				priced = i + 1
				break
			}
		}
	}
	s.work += int64(priced + 4)
	return cost
}

// strain is the price of adding load while repairing.
func (r *resource) strain(load float64) float64 {
	cost := float64(load * usageShare * (r.weight - restWeight))
	if over := r.load + load - r.limit; over > 0 {
		if over > load {
			over = load
		}
		cost += float64(over * r.weight)
	}
	return cost
}

// binCost is the price of one more stripe in a bin, for the file whose siblings are counted.
func (s *search) binCost(b int32) (cost float64) {
	r, width := &s.resources[b], 0.0
	if s.distinct {
		if width = s.widths[b].at(int(s.siblings[b]) + 1); width == never {
			return never
		}
	}
	if s.curve == nil {
		if width > s.target {
			return never
		}
		return s.price(s.beyond[b], r.strain(whole), never)
	}
	// A bin stands for several servers, each of which would have had a price of its own.
	slowness := whole * r.slowness * s.scale * float64(len(s.bins[b].servers))
	time := max(s.levels[b].at(int(r.load/whole)+1), width)
	cost = float64(slowness * (s.curve.at(time*s.scale) + float64(s.toll*s.bins[b].fullness)))
	return s.price(s.beyond[b], cost, never)
}
