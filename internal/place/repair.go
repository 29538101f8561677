package place

import (
	"math"

	"ostler.example/ostler/internal/site"
)

// maxMobile bounds the stripes that one round of repairs may move, and with that its index.
const maxMobile = 8192

// These were tuned on jobs of many sizes on tori; results change little within a factor of two of each.
const (
	// tries is how many stripes are asked to leave a resource before its weight grows by the factor bump.
	tries = 2
	bump  = 1.2
	// Weights keep the share decay of what they have gained, once in at least decaySteps steps.
	decay      = 0.98
	decaySteps = 200
	// wander is how many bumps come to one move of any stripe at all.
	wander = 8
	// firstGain is the most by which one round aims below the best time.
	firstGain = 0.02
	// firstPatience is the work for each stripe that the first round may take.
	firstPatience = 300
)

// repairs is the state of a search that aims at a time.
type repairs struct {
	target float64
	// mobile holds the stripes that may move, and bit each stripe's place in it, or None.
	mobile, bit []int32
	// crossing holds rows of so many words, with a bit for each mobile stripe that crosses a resource.
	// rows holds where each resource's row starts, or 0 for one that is far from full.
	crossing []uint64
	words    int32
	rows     []int32
	// over holds every overloaded resource, and some that were; listed marks them.
	over   []int32
	listed []bool
	// steps counts attempts to relieve a resource, and indexed is their count when the index was built.
	steps, indexed int
	attempts       int // at a bound
	group          []int32
	prices         []float64 // by resource, for a bound
	// sweepWork is about what it takes to trace and price every way of every origin.
	sweepWork int64
}

// improve aims at ever shorter times. It asks for a large gain first, and for less when that fails.
func (s *search) improve() {
	if s.proven() || s.spent() {
		return
	}
	s.boundByLoads()
	s.startWeights()
	eager := firstPatience*int64(s.stripes) + 10*int64(len(s.resources))
	gain, patience, improved := firstGain, eager, s.work
	for !s.proven() && !s.spent() {
		target := max(s.best.time*(1-gain), s.lower*(1+tolerance/2))
		if s.best.time == never {
			target = s.lower * 1e3
		}
		s.aim(target)
		reached := s.relieveAll(patience)
		if time, _ := s.span(); time < s.best.time {
			if time < s.best.time*0.999 {
				improved = s.work
			}
			s.keep(time)
		}
		if reached {
			gain = min(max(2*gain, firstGain/8), firstGain)
			continue
		}
		s.boundByWeights()
		gain, patience = max(gain/3, 2*tolerance), min(patience*3/2, 16*eager)
		// With little left to gain, a long time without progress is reason enough to stop.
		if s.best.time < s.lower*nearFloor && s.work-improved > s.idleWork() {
			return
		}
	}
}

// idleWork is how long a search near its bound goes on without progress.
// One that steers has a far larger budget, and rules to thin out afterwards.
func (s *search) idleWork() int64 {
	if s.pins != nil {
		return s.budget / 10
	}
	return s.budget / 4
}

// startWeights ends settling. Each resource starts with a weight that says how contested it was.
func (s *search) startWeights() {
	s.curve = nil
	_, reference := s.span()
	steep := &curves()[2]
	for i := range s.resources {
		s.resources[i].weight = 1 + steep.at(s.timeOf(i)/reference)
	}
	s.onNew = func(index int32) {
		s.resources[index].weight = max(s.resources[index].weight, 1)
		s.resources[index].limit = s.limitAt(int(index), s.target)
	}
}

func (s *search) timeOf(index int) float64 {
	r := &s.resources[index]
	if index < len(s.bins) {
		return min(s.levels[index].at(int(r.load/whole)), s.best.time, s.lower*1e3)
	}
	return r.time(r.load)
}

// limitAt is the most load that a resource takes in the given time.
func (s *search) limitAt(index int, time float64) float64 {
	if index < len(s.bins) {
		return whole * float64(s.levels[index].within(time, s.stripes))
	}
	grain := float64(max(s.grain[index], 1))
	r := &s.resources[index]
	return grain * math.Floor(max(time/(r.slowness*grain), (time-r.wait)/(r.alone*grain)))
}

// aim sets each resource's limit to what it takes in the target time.
func (s *search) aim(target float64) {
	if target == s.target && len(s.mobile) == s.stripes && s.steps < s.indexed+s.stripes/4 {
		return
	}
	s.indexed = s.steps
	s.target, s.over = target, s.over[:0]
	s.listed = append(s.listed[:0], make([]bool, len(s.resources))...)
	for i := range s.resources {
		s.resources[i].limit = s.limitAt(i, target)
		s.check(int32(i))
	}
	s.work += int64(4 * len(s.resources))
	s.forgetCosts()
	s.index()
}

// relieveAll moves stripes until nothing is overloaded, and reports whether it got there within
// the given work. Tracing new routes does not count towards that, since it is not lost.
func (s *search) relieveAll(patience int64) bool {
	stop := s.work - s.tracing + patience
	if !s.narrow() {
		return false
	}
	for len(s.over) > 0 {
		at := s.chance.below(len(s.over))
		index := s.over[at]
		if r := &s.resources[index]; r.load <= r.limit {
			s.listed[index], s.over[at] = false, s.over[len(s.over)-1]
			s.over = s.over[:len(s.over)-1]
			continue
		}
		if s.work-s.tracing >= stop || s.spent() || !s.relieve(index) {
			s.indexed = -s.stripes
			return false
		}
		if s.steps++; s.steps%max(decaySteps, len(s.resources)/16) == 0 {
			for i := range s.resources {
				s.resources[i].weight = 1 + float64(decay*(s.resources[i].weight-1))
			}
			s.work += int64(len(s.resources) / 2)
			s.forgetCosts()
		}
	}
	return true
}

// narrow moves the stripes that make a file wider than its bin's fast enough OSTs.
func (s *search) narrow() bool {
	if !s.distinct {
		return true
	}
	for first := int32(0); int(first) < s.stripes; first += int32(s.count) {
		s.countSiblings(first, 1)
		s.group = s.group[:0]
		for stripe := first; stripe < first+int32(s.count); stripe++ {
			b := s.choices[stripe].bin
			if s.widths[b].at(int(s.siblings[b])) > s.target {
				s.group = append(s.group, stripe)
			}
			s.siblings[b]--
		}
		for i := range s.group {
			if !s.regroup(s.originOf[s.group[i]], s.group[i:i+1], s.origins[s.originOf[s.group[i]]].node) {
				return false
			}
		}
	}
	return true
}

// relieve tries to move load off a resource, and failing that raises its weight.
// It reports false if no mobile stripe crosses it.
func (s *search) relieve(index int32) bool {
	s.round = uint64(s.steps)
	for range tries {
		stripe := s.anyCrossing(index)
		if stripe == site.None {
			return false
		}
		origin := s.originOf[stripe]
		moved := false
		switch pin := s.pin(origin, &s.ways[s.choices[stripe].way]); {
		case s.spare != nil && s.chance.below(1+len(s.origins[origin].stripes)) == 0:
			moved = s.relocate(origin)
		case pin != nil && pin.stripes > 1 && s.chance.below(int(pin.stripes)+1) == 0:
			moved = s.regroup(origin, s.pinnedWith(stripe), s.origins[origin].node)
		default:
			moved = s.move(stripe)
		}
		if moved {
			return true
		}
	}
	r := &s.resources[index]
	r.weight = min(float64(r.weight*bump), 1e9)
	s.forgetCosts()
	// A stripe that is in nobody's way may still free what another needs.
	if s.chance.below(wander) == 0 {
		s.move(s.mobile[s.chance.below(len(s.mobile))])
	}
	return true
}

// move gives a stripe its cheapest choice, and reports whether that is a new one.
func (s *search) move(stripe int32) bool {
	old := s.lift(stripe)
	c, _ := s.cheapest(stripe, s.costOf(stripe, old)*(1+1e-9))
	if c == nowhere || c == old {
		s.put(stripe, old)
		return false
	}
	s.choices[stripe] = old
	s.track(stripe, false)
	s.put(stripe, c)
	s.track(stripe, true)
	return true
}

// pinnedWith returns the stripes of the same origin that go to the same net.
func (s *search) pinnedWith(stripe int32) []int32 {
	s.group = s.group[:0]
	for _, other := range s.origins[s.originOf[stripe]].stripes {
		if s.ways[s.choices[other].way].net == s.ways[s.choices[stripe].way].net {
			s.group = append(s.group, other)
		}
	}
	return s.group
}
