package route

import (
	"math"
	"slices"
)

// assignment is a transportation problem with many sources and few sinks: send every source's
// supply to sinks that have room for it, at the least cost. There must be room enough.
type assignment struct {
	sinks  int
	supply []int32 // by source
	room   []int32 // by sink
	cost   []int32 // of one unit, by source and then sink
}

// solve returns the flow, laid out like cost, and each sink's price: every unit goes to a sink
// where cost plus price is least.
//
// It starts each source at its cheapest sink, and then pushes each overflow along the cheapest chain of
// moves to a sink with room. Chains are found among the sinks alone, so the sources cost only heap operations.
func (a *assignment) solve() (flow, prices []int32) {
	n := a.sinks
	flow, prices = make([]int32, len(a.cost)), make([]int32, n)
	spare, members := slices.Clone(a.room), make([][]int32, n)
	for source, supply := range a.supply {
		row, best := a.cost[source*n:(source+1)*n], 0
		for sink, cost := range row {
			if cost < row[best] || cost == row[best] && spare[sink] > spare[best] {
				best = sink
			}
		}
		flow[source*n+best], spare[best], members[best] = supply, spare[best]-supply, append(members[best], int32(source))
	}

	// moves[from][to] holds the sources at from, cheapest to move first. It is built when first needed.
	moves := make([][]moveHeap, n)
	move := func(source int32, from, to int) int64 {
		return int64(a.cost[int(source)*n+to]-a.cost[int(source)*n+from])<<32 | int64(source)
	}
	cheapest := func(from, to int) (source, cost int32) {
		if moves[from] == nil {
			moves[from] = make([]moveHeap, n)
			for other := range n {
				moves[from][other] = make(moveHeap, 0, len(members[from])*5/4)
				for _, member := range members[from] {
					moves[from][other].push(move(member, from, other))
				}
			}
		}
		for h := &moves[from][to]; len(*h) > 0; h.pop() {
			if top := (*h)[0]; flow[int(int32(top))*n+from] > 0 {
				return int32(top), int32(top >> 32)
			}
		}
		return -1, 0
	}

	distance, via, mover, settled := make([]int32, n), make([]int, n), make([]int32, n), make([]bool, n)
	for start := range n {
		for spare[start] < 0 {
			for sink := range n {
				distance[sink], settled[sink] = math.MaxInt32, false
			}
			distance[start] = 0
			at := start
			for spare[at] <= 0 {
				settled[at] = true
				next := -1
				for to := range n {
					if settled[to] {
						continue
					}
					if source, cost := cheapest(at, to); source >= 0 {
						if d := distance[at] + cost + prices[to] - prices[at]; d < distance[to] {
							distance[to], via[to], mover[to] = d, at, source
						}
					}
					if next < 0 || distance[to] < distance[next] || distance[to] == distance[next] && spare[to] > spare[next] {
						next = to
					}
				}
				at = next
			}
			units := min(-spare[start], spare[at])
			for to := at; to != start; to = via[to] {
				units = min(units, flow[int(mover[to])*n+via[to]])
			}
			for to := at; to != start; to = via[to] {
				source := mover[to]
				if flow[int(source)*n+to] == 0 {
					members[to] = append(members[to], source)
					for other := range moves[to] {
						moves[to][other].push(move(source, to, other))
					}
				}
				flow[int(source)*n+to] += units
				flow[int(source)*n+via[to]] -= units
			}
			spare[start], spare[at] = spare[start]+units, spare[at]-units
			for sink := range n {
				if settled[sink] {
					prices[sink] += distance[at] - distance[sink]
				}
			}
		}
	}
	return flow, prices
}

// moveHeap is a min-heap of a cost in the upper half and a source in the lower.
// container/heap would allocate for each of the millions of pushes.
type moveHeap []int64

func (h *moveHeap) push(value int64) {
	*h = append(*h, value)
	for s, i := *h, len(*h)-1; i > 0 && s[(i-1)/2] > s[i]; i = (i - 1) / 2 {
		s[i], s[(i-1)/2] = s[(i-1)/2], s[i]
	}
}

func (h *moveHeap) pop() {
	s := *h
	s[0], s = s[len(s)-1], s[:len(s)-1]
	for i, child := 0, 1; child < len(s); i, child = child, 2*child+1 {
		if child+1 < len(s) && s[child+1] < s[child] {
			child++
		}
		if s[i] <= s[child] {
			break
		}
		s[i], s[child] = s[child], s[i]
	}
	*h = s
}
