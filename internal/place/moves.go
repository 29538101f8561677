package place

import "ostler.example/ostler/internal/site"

// cheapest returns the best choice for a lifted stripe among those that cost less than limit.
func (s *search) cheapest(stripe int32, limit float64) (best choice, cost float64) {
	idlest := s.priceDestinations(stripe)
	origin := s.originOf[stripe]
	source := s.origins[origin].source
	best, cost = nowhere, limit
	consider := func(index int32) {
		w := &s.ways[index]
		base := s.destCost[w.dest]
		if base >= cost {
			return
		}
		if pin := s.pin(origin, w); pin != nil && pin.stripes > 0 && pin.rule != w.rule {
			return
		}
		if w.rule != 0 && s.price(w.gate[:], base, cost) >= cost {
			return
		}
		if route := s.route(source, index); len(route) > 0 {
			if c := s.price(route, base, cost); c < cost {
				best, cost = choice{index, s.destBin[w.dest]}, c
			}
		}
	}
	at := s.chance.below(len(s.open))
	if s.sample < len(s.open) {
		if ways := s.openByDest[idlest]; len(ways) > 0 {
			consider(ways[s.chance.below(len(ways))])
		}
		// Nodes that share routes look at the same few ways, so that few are traced.
		window := random(s.round<<32 + uint64(s.site.Nodes[s.origins[origin].node].Place))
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
	s.open, s.openByDest = make([]int32, len(ways)), make([][]int32, len(s.first))
	for i, at := range s.chance.shuffled(len(ways)) {
		dest := s.ways[ways[at]].dest
		s.open[i], s.openByDest[dest] = ways[at], append(s.openByDest[dest], ways[at])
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
	return s.price(s.route(s.origins[s.originOf[stripe]].source, c.way), cost, never)
}

// priceDestinations finds the cheapest bin of each destination for a lifted stripe, and returns the cheapest destination.
func (s *search) priceDestinations(stripe int32) (idlest int32) {
	for w := range s.tableWays {
		s.destCost[s.ways[w].dest] = never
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
		if cost < s.destCost[known.dest] {
			s.destCost[known.dest], s.destBin[known.dest] = cost, int32(b)
		}
		if cost < least {
			least, idlest = cost, known.dest
		}
	}
	s.countSiblings(stripe, -1)
	s.work += int64(len(s.bins))
	return idlest
}

// knownCost saves pricing every bin for every stripe, since a move changes only two.
type knownCost struct {
	cost float64 // negative if it is not known
	dest int32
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

// regroup lifts some of an origin's stripes and places them afresh from the given node, if that is cheaper.
// It moves what cannot move one at a time: a writer, or the stripes that share a rule.
func (s *search) regroup(at int32, stripes []int32, node site.NodeID) bool {
	origin := &s.origins[at]
	oldNode, oldSource, budget := origin.node, origin.source, 0.0
	s.undo = s.undo[:0]
	for _, stripe := range stripes {
		s.track(stripe, false)
		c := s.lift(stripe)
		s.undo, budget = append(s.undo, c), budget+s.costOf(stripe, c)
	}
	if node != oldNode {
		origin.node, origin.source = node, s.sourceOf(node)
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
		origin.node, origin.source = oldNode, oldSource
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

// relocate tries an origin on one of the spare nodes.
func (s *search) relocate(origin int32) bool {
	for range 8 {
		if node := s.spare[s.chance.below(len(s.spare))]; !s.taken.Has(node) {
			return s.regroup(origin, s.origins[origin].stripes, node)
		}
	}
	return false
}
