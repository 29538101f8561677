package route

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// cheapestByTrial tries every sink for every unit.
func cheapestByTrial(a *assignment, units []int, room []int32) int32 {
	if len(units) == 0 {
		return 0
	}
	best := int32(math.MaxInt32 / 2)
	for sink := range a.sinks {
		if room[sink] > 0 {
			room[sink]--
			best = min(best, a.cost[units[0]*a.sinks+sink]+cheapestByTrial(a, units[1:], room))
			room[sink]++
		}
	}
	return best
}

func TestAssignmentMatchesBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		a := assignment{sinks: 1 + random.IntN(4)}
		var units []int
		for source := range 1 + random.IntN(4) {
			a.supply = append(a.supply, 1+random.Int32N(2))
			units = append(units, slices.Repeat([]int{source}, int(a.supply[source]))...)
			for range a.sinks {
				a.cost = append(a.cost, random.Int32N(6))
			}
		}
		a.room = make([]int32, a.sinks)
		for range len(units) + random.IntN(2) {
			a.room[random.IntN(a.sinks)]++
		}

		flow, prices := a.solve()
		var total int32
		sent, received := make([]int32, len(a.supply)), make([]int32, a.sinks)
		for i, n := range flow {
			source, sink := i/a.sinks, i%a.sinks
			total, sent[source], received[sink] = total+n*a.cost[i], sent[source]+n, received[sink]+n
			for other := range a.sinks {
				if n < 0 || n > 0 && a.cost[i]+prices[sink] > a.cost[source*a.sinks+other]+prices[other] {
					t.Fatalf("%+v: flow %v does not go by the prices %v", a, flow, prices)
				}
			}
			if received[sink] > a.room[sink] {
				t.Fatalf("%+v: flow %v overfills sink %d", a, flow, sink)
			}
		}
		if want := cheapestByTrial(&a, units, slices.Clone(a.room)); total != want || !slices.Equal(sent, a.supply) {
			t.Fatalf("%+v: flow %v costs %d, want all of the supply sent for %d", a, flow, total, want)
		}
	}
}
