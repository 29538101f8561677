package fabric

import (
	"math"
	"math/rand/v2"
	"testing"
)

// One tally serves all of the fabrics in turn, as it does in the planner.
func TestATallyIsTheSumOfItsPaths(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	var tally Tally
	for _, text := range []string{
		torusOf(true, 7, 4, 6), torusOf(true, 1, 5), twoSpines, torusOf(false, 3, 5, 2), torusOf(true, 2, 2, 2, 3), aries, "flat: true",
		torusOf(true, 5, 4, 3) + "order: [z-, x+, y+, z+, x-, y-]",
		torusOf(true, 4, 4) + "links: [{at: [1, 1], direction: x+, down: true}]",
	} {
		f := build(t, text)
		for _, paths := range []int{1, 5, 300} {
			want := map[Link]Traffic{}
			tally.Start(f)
			for range paths {
				from, to := Place(random.IntN(f.Places())), Place(random.IntN(f.Places()))
				sent := Traffic{1 + 1e6*random.Float64(), 1.0 / 3}
				path := f.Path(nil, from, to)
				for _, hop := range path {
					sum := want[hop.Link]
					sum.Add(sent.Times(hop.Share))
					want[hop.Link] = sum
				}
				if links := tally.Add(from, to, sent); links != len(path) {
					t.Errorf("Add(%d, %d) counts %d links, want %d in\n%s", from, to, links, len(path), text)
				}
			}
			got := tally.Finish()
			if len(got) != len(want) {
				t.Errorf("%d paths cross %d links, want %d in\n%s", paths, len(got), len(want), text)
			}
			for _, link := range got {
				if sum := want[link.Link]; math.Abs(link.Bytes-sum.Bytes) > 1e-6 || math.Abs(link.Streams-sum.Streams) > 1e-9 {
					t.Errorf("link %d has %v, want %v in\n%s", link.Link, link.Traffic, sum, text)
				}
			}
		}
	}
}
