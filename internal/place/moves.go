package place

import "ostler.example/ostler/internal/site"

// cheapest returns the best choice for a lifted stripe among those that cost less than limit.
func (s *search) cheapest(stripe int32, limit float64) (best choice, cost float64) {
	idlest := s.priceLanes(stripe)
	seat := s.seatOf[stripe]
	source := s.seats[seat].source
	best, cost = nowhere, limit
	consider := func(index int32) {
		w := &s.ways[index]
		base := s.laneCost[w.lane]
		if base >= cost {
			return
		}
		if pin := s.pin(seat, w); pin != nil && pin.stripes > 0 && pin.rule != w.rule {
			return
		}
		if w.rule != 0 && s.price(w.gate[:], base, cost) >= cost {
			return
		}
		if route := s.route(source, index); len(route) > 0 {
			if c := s.price(route, base, cost); c < cost {
				best, cost = choice{index, s.laneBin[w.lane]}, c
			}
		}
	}
	at := s.chance.below(len(s.open))
	if s.sample < len(s.open) {
		if ways := s.openByLane[idlest]; len(ways) > 0 {
			consider(ways[s.chance.below(len(ways))])
		}
		// Nodes that share routes look at the same few ways, so that few are traced.
		window := random(s.round<<32 + uint64(s.site.Nodes[s.seats[seat].node].Place))
		at = window.below(len(s.open))
	}
	looked := 0
	for ; looked < len(s.open) && (looked < s.sample || cost == never); looked++ {
		if at++; at == len(s.open) {
			at = 0
		}
		consider(s.open[at])
	}
	s.work += int64(2*looked + 10)
	return best, cost
}

// setOpen says which ways may be chosen. They are shuffled, so that any few in a row are a fair sample.
func (s *search) setOpen(ways []int32) {
	s.open, s.openByLane = make([]int32, len(ways)), make([][]int32, len(s.first))
	for i, at := range s.chance.shuffled(len(ways)) {
		lane := s.ways[ways[at]].lane
		s.open[i], s.openByLane[lane] = ways[at], append(s.openByLane[lane], ways[at])
	}
}

// costOf prices one choice for a lifted stripe.
func (s *search) costOf(stripe int32, c choice) float64 {
	if c == nowhere {
		return never
	}
	s.countSiblings(stripe, 1)
	cost := s.binCost(c.bin)
	s.countSiblings(stripe, -1)
	return s.price(s.route(s.seats[s.seatOf[stripe]].source, c.way), cost, never)
}

// priceLanes finds the cheapest bin of each lane for a lifted stripe, and returns the cheapest lane.
func (s *search) priceLanes(stripe int32) (idlest int32) {
	for w := range s.tableWays {
		s.laneCost[s.ways[w].lane] = never
	}
	s.countSiblings(stripe, 1)
	least := never
	for b := range s.binCosts {
		known := &s.binCosts[b]
		cost := known.cost
		if s.siblings[b] > 0 || known.shared {
			cost = s.binCost(int32(b))
		} else if cost < 0 {
			cost = s.binCost(int32(b))
			known.cost = cost
		}
		if cost < s.laneCost[known.lane] {
			s.laneCost[known.lane], s.laneBin[known.lane] = cost, int32(b)
		}
		if cost < least {
			least, idlest = cost, known.lane
		}
	}
	s.countSiblings(stripe, -1)
	s.work += int64(len(s.bins))
	return idlest
}

// knownCost saves pricing every bin for every stripe, since a move changes only two.
type knownCost struct {
	cost float64 // negative if it is not known
	lane int32
	// shared is true where another bin's load changes the cost.
	shared bool
}

// forgetCosts is for when prices have changed.
func (s *search) forgetCosts() {
	for b := range s.binCosts {
		s.binCosts[b].cost = -1
	}
}

func (s *search) countSiblings(stripe, sign int32) {
	if !s.distinct {
		return
	}
	first := int(s.fileOf(stripe)) * s.count
	for _, c := range s.choices[first : first+s.count] {
		if c != nowhere {
			s.siblings[c.bin] += sign
		}
	}
	s.work += int64(s.count)
}

// regroup lifts some of a seat's stripes and places them afresh from the given node, if that is cheaper.
// It moves what cannot move one at a time: a writer, or the stripes that share a rule.
func (s *search) regroup(at int32, stripes []int32, node site.NodeID) bool {
	seat := &s.seats[at]
	oldNode, oldSource, budget := seat.node, seat.source, 0.0
	s.undo = s.undo[:0]
	for _, stripe := range stripes {
		s.track(stripe, false)
		c := s.lift(stripe)
		s.undo, budget = append(s.undo, c), budget+s.costOf(stripe, c)
	}
	if node != oldNode {
		seat.node, seat.source = node, s.sourceOf(node)
	}
	placed := 0
	for _, stripe := range stripes {
		c, cost := s.cheapest(stripe, budget)
		if c == nowhere {
			break
		}
		s.put(stripe, c)
		if placed++; budget != never {
			budget -= cost
		}
	}
	moved := placed == len(stripes)
	if !moved {
		for _, stripe := range stripes[:placed] {
			s.lift(stripe)
		}
		seat.node, seat.source = oldNode, oldSource
		for i, stripe := range stripes {
			s.put(stripe, s.undo[i])
		}
	} else if node != oldNode {
		s.taken.Remove(oldNode)
		s.taken.Add(node)
	}
	for _, stripe := range stripes {
		s.track(stripe, true)
	}
	return moved
}

// relocate tries a seat on one of the spare nodes.
func (s *search) relocate(seat int32) bool {
	for range 8 {
		if node := s.spare[s.chance.below(len(s.spare))]; !s.taken.Has(node) {
			return s.regroup(seat, s.seats[seat].stripes, node)
		}
	}
	return false
}
