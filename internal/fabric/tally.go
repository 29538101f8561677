package fabric

import "slices"

// Traffic is some bytes, and the streams that move them.
type Traffic struct{ Bytes, Streams float64 }

// Times returns a share of the traffic. The conversions keep compilers from fusing the products with a later sum.
func (t Traffic) Times(share float64) Traffic {
	return Traffic{float64(t.Bytes * share), float64(t.Streams * share)}
}

// Add adds other traffic to this.
func (t *Traffic) Add(other Traffic) {
	t.Bytes += other.Bytes
	t.Streams += other.Streams
}

// LinkTraffic is what crosses one link.
type LinkTraffic struct {
	Link Link
	Traffic
}

// Tally sums the traffic of many paths by link. The zero value is ready for Start. It serves one goroutine.
//
// On a torus a path is a few straight legs. The tally notes only where on its ring each leg begins and ends,
// and adds up each ring once at the end, so a path costs the same however long it is.
type Tally struct {
	fabric Fabric
	torus  *torus // is nil unless all paths are straight legs
	// position holds, by link, its place in links plus 1. On a torus it holds where a ring starts in steps instead,
	// plus 1, under the ring's link at coordinate 0.
	position []int32
	links    []LinkTraffic
	hops     []Hop
	rings    []Link
	steps    []step
}

// step is by how much a link's traffic exceeds that of the link at the coordinate below.
type step struct {
	Traffic
	// legs tells an idle link from a busy one, which the traffic cannot, as rounding leaves a little of it behind.
	legs int
}

// Start begins a sum over a fabric. The sum before it must have ended with Finish.
func (t *Tally) Start(f Fabric) {
	t.fabric, t.torus, t.links = f, nil, t.links[:0]
	if torus, ok := f.(*torus); ok && len(torus.detours) == 0 {
		t.torus = torus
	}
	if len(t.position) < f.Links() {
		t.position = make([]int32, f.Links())
	}
}

// Add counts traffic on the path between two places, and returns the number of links on that path.
func (t *Tally) Add(from, to Place, sent Traffic) (links int) {
	if t.torus != nil {
		return t.addLegs(from, to, sent)
	}
	t.hops = t.fabric.Path(t.hops[:0], from, to)
	for _, hop := range t.hops {
		if t.position[hop.Link] == 0 {
			t.links = append(t.links, LinkTraffic{Link: hop.Link})
			t.position[hop.Link] = int32(len(t.links))
		}
		t.links[t.position[hop.Link]-1].Add(sent.Times(hop.Share))
	}
	return len(t.hops)
}

func (t *Tally) addLegs(from, to Place, sent Traffic) (links int) {
	torus, place := t.torus, int(from)
	at, offsets := torus.offsets(from, to)
	for _, direction := range torus.order {
		axis, backwards := direction>>1, direction&1
		count := int(offsets[axis]) * (1 - 2*backwards)
		if count <= 0 {
			continue
		}
		size, stride, here := torus.axes[axis].Size, torus.strides[axis], int(at[axis])
		origin := place - here*stride
		ring := t.ring(Link(origin*len(torus.directions)+direction), size)
		// The leg's links are those of the coordinates from low up to high, which may wrap round the ring.
		low := wrap(here-backwards*(count-1), size)
		high := low + count
		if high > size {
			ring[0].add(sent, 1)
			high -= size
		}
		ring[low].add(sent, 1)
		ring[high].add(Traffic{-sent.Bytes, -sent.Streams}, -1)
		place, links = origin+wrap(here+int(offsets[axis]), size)*stride, links+count
	}
	return links
}

// wrap brings a coordinate that is less than a whole turn outside a ring back onto it.
func wrap(coordinate, size int) int {
	if coordinate < 0 {
		coordinate += size
	}
	if coordinate >= size {
		coordinate -= size
	}
	return coordinate
}

func (s *step) add(sent Traffic, legs int) {
	s.Add(sent)
	s.legs += legs
}

// ring returns the steps of the ring that has the given link at coordinate 0, and a spare one after them.
func (t *Tally) ring(first Link, size int) []step {
	if t.position[first] == 0 {
		t.position[first] = int32(len(t.steps) + 1)
		t.rings, t.steps = append(t.rings, first), append(t.steps, make([]step, size+1)...)
	}
	return t.steps[t.position[first]-1:][:size+1]
}

// Finish ends the sum. It returns each link that has traffic once, in a list that is valid until the next Start.
func (t *Tally) Finish() []LinkTraffic {
	for _, sum := range t.links {
		t.position[sum.Link] = 0
	}
	links := slices.Grow(t.links, len(t.steps))
	for _, first := range t.rings {
		directions := len(t.torus.directions)
		axis := int(first) % directions / 2
		size, stride := t.torus.axes[axis].Size, t.torus.strides[axis]*directions
		var sum step
		for i, change := range t.ring(first, size)[:size] {
			sum.add(change.Traffic, change.legs)
			if sum.legs > 0 {
				links = append(links, LinkTraffic{first + Link(i*stride), sum.Traffic})
			}
		}
		t.position[first] = 0
	}
	t.fabric, t.torus, t.links, t.rings, t.steps = nil, nil, links, t.rings[:0], t.steps[:0]
	return links
}
