package place

import "slices"

// Any prices at all give a bound. Each stripe must pay at least its cheapest choice, and in a given
// time the resources can sell only so much; if that is less, no plan is done in that time.

// boundByLoads takes prices from how busy settling left each resource.
func (s *search) boundByLoads() {
	if s.best.time < s.lower*nearFloor || !s.canBound() {
		return
	}
	_, reference := s.span()
	prices := s.zeroPrices()
	for i := range prices {
		if s.timeOf(i) > reference*0.9 {
			prices[i] = 1
		}
	}
	s.boundBy(prices, s.budget)
}

func (s *search) zeroPrices() []float64 {
	s.prices = append(s.prices[:0], make([]float64, len(s.resources))...)
	return s.prices
}

// boundByWeights takes prices from the weights of a repair that failed.
func (s *search) boundByWeights() {
	if s.proven() || !s.canBound() || s.sweepWork > s.budget {
		return
	}
	heaviest := 1.0
	for i := range s.resources {
		heaviest = max(heaviest, s.resources[i].weight)
	}
	// The best prices are often alike on one cut through the network and zero elsewhere,
	// so every other attempt rounds the weights to that.
	s.attempts++
	least := (heaviest - 1) / [...]float64{50, 4, 200, 12, 20, 40}[s.attempts%6]
	prices := s.zeroPrices()
	for i := range prices {
		if prices[i] = max(s.resources[i].weight-1-float64(least), 0); s.attempts%2 == 1 && prices[i] > 0 {
			prices[i] = 1
		}
	}
	s.boundBy(prices, s.budget)
}

// canBound reports whether there is a solution to bound. With spare nodes, a sweep over every choice would cost too much.
func (s *search) canBound() bool {
	return s.spare == nil && s.best.time != never && s.ctx.Err() == nil
}

// boundBy raises the lower bound by some prices, unless that would take more than so much work.
// It returns the origins whose routes it has traced for that.
func (s *search) boundBy(prices []float64, work int64) []int32 {
	payers := s.payers(prices)
	if s.sweepWork/int64(len(s.origins))*int64(len(payers)) > work {
		return nil
	}
	s.raiseLower(prices, payers)
	return payers
}

func (s *search) raiseLower(prices []float64, payers []int32) {
	owed, owedByBytes := s.leastPayment(prices, payers)
	var priced []int
	sales := 0.0
	for i, price := range prices {
		if price > 0 {
			// Files that are cut in another way may have more streams, and win all of a resource whose load yields.
			r := &s.resources[i]
			slowness := r.slowness
			if r.wait != never {
				slowness = min(slowness, r.alone)
			}
			priced, sales = append(priced, i), sales+price/slowness
		}
	}
	if sales == 0 {
		return
	}
	if !s.mixed {
		s.relaxed = max(s.relaxed, owedByBytes/sales)
	}
	tooShort := func(time float64) bool {
		sold := 0.0
		for _, i := range priced {
			sold += float64(prices[i] * s.limitAt(i, time))
		}
		s.work += int64(4 * len(priced))
		return sold < owed*(1-1e-9)
	}
	if !tooShort(s.lower * (1 + tolerance)) {
		return
	}
	for high := s.best.time; high > s.lower*(1+tolerance/4); {
		if middle := (s.lower + high) / 2; tooShort(middle) {
			s.lower = middle
		} else {
			high = middle
		}
	}
}

// payers returns the origins whose first stripe crosses a resource with a price. The others have a choice
// that costs nothing, so their routes need no tracing.
func (s *search) payers(prices []float64) (payers []int32) {
	priced := func(h hop) bool { return int(h.resource) < len(prices) && prices[h.resource] > 0 }
	for i := range s.origins {
		origin := &s.origins[i]
		c := s.choices[origin.stripes[0]]
		route := s.route(origin.source, c.way)
		s.work += int64(len(route) / 2)
		if prices[c.bin] > 0 || slices.ContainsFunc(s.beyond[c.bin], priced) || slices.ContainsFunc(route, priced) {
			payers = append(payers, int32(i))
		}
	}
	return payers
}

// leastPayment sums the cheapest choice of the payers' stripes: as planned, and by the bytes that they really hold.
func (s *search) leastPayment(prices []float64, payers []int32) (planned, byBytes float64) {
	for dest := range s.destCost {
		s.destCost[dest] = never
	}
	for b := range s.bins {
		price := prices[b]
		for _, h := range s.beyond[b] {
			price += prices[h.resource]
		}
		s.destCost[s.bins[b].dest] = min(s.destCost[s.bins[b].dest], price*whole)
	}
	for _, at := range payers {
		origin, least := &s.origins[at], never
		for _, w := range s.open {
			cost := s.destCost[s.ways[w].dest]
			if cost >= least {
				continue
			}
			route := s.route(origin.source, w)
			for _, h := range route {
				if int(h.resource) < len(prices) {
					cost += float64(prices[h.resource] * float64(h.load))
				}
			}
			if s.work += int64(len(route) + 4); len(route) > 0 {
				least = min(least, cost)
			}
		}
		planned += float64(least * float64(len(origin.stripes)))
		byBytes += float64(least*origin.bytes) / float64(s.unit)
	}
	return planned, byBytes
}
