package place

import (
	"math"
	"math/bits"

	"ostler.example/ostler/internal/site"
)

// maxMobile bounds the stripes that one round of repairs may move, and with that its index.
const maxMobile = 8192

var (
	bump      = 0.1
	decay     = 0.9
	decayStep = 200
	tries     = 2
	initial   = 2.0
	wander    = 8
)

// repairs is the state of a search that aims at a time.
type repairs struct {
	target float64
	// mobile holds the stripes that may move, and bit each stripe's place in it, or None.
	mobile, bit []int32
	// crossing holds, by resource, a bit for each mobile stripe that crosses it.
	crossing [][]uint64
	// over holds every overloaded resource, and some that were; listed marks them.
	over   []int32
	listed []bool
	steps  int
	group  []int32
	// sweepWork is about what it takes to price every way of every seat.
	sweepWork int64
}

// improve aims at ever shorter times. It asks for a large gain first, and for less when that fails.
func (s *search) improve() {
	if s.proven() || s.spent() {
		return
	}
	s.startWeights()
	gain := 0.02
	for !s.proven() && !s.spent() {
		target := max(min(s.best.time, s.lower*1e3)*(1-gain), s.lower*(1+tolerance/2))
		if s.best.time == never {
			target = s.lower * 1e3
		}
		if s.repair(target, s.work+max((s.stop-s.work)/6, 20*int64(s.stripes), 20_000)) {
			time, _ := s.span()
			s.keep(time)
			continue
		}
		if time, _ := s.span(); time < s.best.time {
			s.keep(time)
		}
		s.boundByWeights()
		gain = max(gain/4, 2*tolerance)
	}
}

// startWeights ends settling. Each resource starts with a weight that says how contested it was.
func (s *search) startWeights() {
	s.curve = nil
	_, reference := s.span()
	steep := &curves()[2]
	for i := range s.resources {
		s.resources[i].weight = 1 + float64(initial*steep.at(s.timeOf(i)/reference))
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
	return r.load * r.slowness
}

// limitAt is the most load that a resource takes in the given time.
func (s *search) limitAt(index int, time float64) float64 {
	if index < len(s.bins) {
		return whole * float64(s.levels[index].within(time, s.stripes))
	}
	grain := float64(max(s.grain[index], 1))
	return grain * math.Floor(time/(s.resources[index].slowness*grain))
}

// repair moves stripes until nothing needs longer than target, and reports whether it got there.
func (s *search) repair(target float64, stop int64) bool {
	s.target, s.over = target, s.over[:0]
	s.listed = append(s.listed[:0], make([]bool, len(s.resources))...)
	for i := range s.resources {
		s.resources[i].limit = s.limitAt(i, target)
		s.check(int32(i))
	}
	s.work += int64(4 * len(s.resources))
	if s.mobile == nil || len(s.mobile) < s.stripes {
		s.index()
	}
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
		if s.work >= stop || s.spent() || !s.relieve(index) {
			return false
		}
		if s.steps++; s.steps%max(decayStep, len(s.resources)/16) == 0 {
			for i := range s.resources {
				s.resources[i].weight = 1 + float64(decay*(s.resources[i].weight-1))
			}
			s.work += int64(len(s.resources))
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
			if !s.regroup(s.seatOf[s.group[i]], s.group[i:i+1], s.seats[s.seatOf[s.group[i]]].node) {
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
		seat := s.seatOf[stripe]
		moved := false
		switch pin := s.pin(seat, &s.ways[s.choices[stripe].way]); {
		case s.spare != nil && s.chance.below(1+len(s.seats[seat].stripes)) == 0:
			moved = s.relocate(seat)
		case pin != nil && pin.stripes > 1 && s.chance.below(int(pin.stripes)+1) == 0:
			moved = s.regroup(seat, s.pinnedWith(stripe), s.seats[seat].node)
		default:
			moved = s.move(stripe)
		}
		if moved {
			return true
		}
	}
	r := &s.resources[index]
	r.weight = min(float64(r.weight*(1+bump)), 1e9)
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

// pinnedWith returns the stripes of the same seat that go to the same net.
func (s *search) pinnedWith(stripe int32) []int32 {
	s.group = s.group[:0]
	for _, other := range s.seats[s.seatOf[stripe]].stripes {
		if s.ways[s.choices[other].way].net == s.ways[s.choices[stripe].way].net {
			s.group = append(s.group, other)
		}
	}
	return s.group
}

// index draws the mobile stripes and notes what each crosses.
func (s *search) index() {
	for _, row := range s.crossing {
		clear(row)
	}
	s.mobile = s.chance.shuffled(s.stripes)
	s.bit = append(s.bit[:0], make([]int32, s.stripes)...)
	for bit, stripe := range s.mobile {
		if s.bit[stripe] = int32(bit); bit >= maxMobile {
			s.bit[stripe] = site.None
		}
	}
	s.mobile = s.mobile[:min(s.stripes, maxMobile)]
	for _, stripe := range s.mobile {
		s.track(stripe, true)
	}
	s.work += int64(4 * s.stripes)
}

// track enters a placed stripe in the index, or takes it out. It does nothing while settling.
func (s *search) track(stripe int32, in bool) {
	c := s.choices[stripe]
	if s.mobile == nil || c == nowhere {
		return
	}
	route := s.route(s.seats[s.seatOf[stripe]].source, c.way)
	if missing := len(s.resources) - len(s.crossing); missing > 0 {
		s.crossing = append(s.crossing, make([][]uint64, missing)...)
	}
	bit := s.bit[stripe]
	mark := func(index int32) {
		if in {
			s.check(index)
		}
		if bit == site.None {
			return
		}
		if s.crossing[index] == nil {
			s.crossing[index] = make([]uint64, ceilDiv(len(s.mobile), 64))
		}
		if word := &s.crossing[index][bit>>6]; in {
			*word |= 1 << (bit & 63)
		} else {
			*word &^= 1 << (bit & 63)
		}
	}
	for _, h := range route {
		mark(h.resource)
	}
	if mark(c.bin); s.controllers[c.bin] != site.None {
		mark(s.controllers[c.bin])
	}
	s.work += int64(2 * len(route))
}

// check lists a resource if it is overloaded.
func (s *search) check(index int32) {
	if r := &s.resources[index]; r.load <= r.limit {
		return
	}
	if missing := len(s.resources) - len(s.listed); missing > 0 {
		s.listed = append(s.listed, make([]bool, missing)...)
	}
	if !s.listed[index] {
		s.listed[index], s.over = true, append(s.over, index)
	}
}

// anyCrossing draws one of the mobile stripes that cross a resource, or returns None.
func (s *search) anyCrossing(index int32) int32 {
	if int(index) >= len(s.crossing) {
		return site.None
	}
	row, count := s.crossing[index], 0
	for _, word := range row {
		count += bits.OnesCount64(word)
	}
	s.work += int64(len(row) + 10)
	skip := s.chance.below(count)
	for i, word := range row {
		if ones := bits.OnesCount64(word); skip >= ones {
			skip -= ones
			continue
		}
		for range skip {
			word &= word - 1
		}
		return s.mobile[i<<6+bits.TrailingZeros64(word)]
	}
	return site.None
}
