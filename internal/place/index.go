package place

import (
	"math/bits"

	"ostler.example/ostler/internal/site"
)

// index draws the mobile stripes, and notes which of them cross each resource that is nearly full.
func (s *search) index() {
	if s.mobile == nil || len(s.mobile) < s.stripes {
		s.mobile = s.chance.shuffled(s.stripes)
		s.bit = append(s.bit[:0], make([]int32, s.stripes)...)
		for bit, stripe := range s.mobile {
			if s.bit[stripe] = int32(bit); bit >= maxMobile {
				s.bit[stripe] = site.None
			}
		}
		s.mobile = s.mobile[:min(s.stripes, maxMobile)]
		s.work += int64(2 * s.stripes)
	}
	s.words, s.crossing = int32(ceilDiv(len(s.mobile), 64)), s.crossing[:0]
	s.rows = append(s.rows[:0], make([]int32, len(s.resources))...)
	s.crossing = append(s.crossing, 0) // no row starts at 0
	for i := range s.resources {
		if r := &s.resources[i]; r.load > 0 && r.load > r.limit*0.7 {
			s.addRow(int32(i))
		}
	}
	for _, stripe := range s.mobile {
		s.track(stripe, true)
	}
}

func (s *search) addRow(index int32) {
	s.rows[index] = int32(len(s.crossing))
	s.crossing = append(s.crossing, make([]uint64, s.words)...)
	s.work += int64(s.words / 4)
}

// track enters a placed stripe in the index, or takes it out. It does nothing while settling.
func (s *search) track(stripe int32, in bool) {
	c := s.choices[stripe]
	if s.mobile == nil || c == nowhere {
		return
	}
	route := s.route(s.origins[s.originOf[stripe]].source, c.way)
	if missing := len(s.resources) - len(s.rows); missing > 0 {
		s.rows = append(s.rows, make([]int32, missing)...)
	}
	word, mask := int32(0), uint64(0)
	if bit := s.bit[stripe]; bit != site.None {
		word, mask = bit>>6, 1<<(bit&63)
	}
	for _, hops := range [3][]hop{route, {{resource: c.bin}}, s.beyond[c.bin]} {
		for _, h := range hops {
			if r := &s.resources[h.resource]; in && r.load > r.limit {
				// A row begun now lacks the stripes that were there before, until the next round.
				if s.check(h.resource); s.rows[h.resource] == 0 {
					s.addRow(h.resource)
				}
			}
			if row := s.rows[h.resource]; row != 0 && in {
				s.crossing[row+word] |= mask
			} else if row != 0 {
				s.crossing[row+word] &^= mask
			}
		}
	}
	s.work += int64(len(route) + 10)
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
	row, count := s.crossing[s.rows[index]:][:s.words], 0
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
