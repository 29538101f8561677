package fabric

import (
	"slices"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

const maxAxes = 8

// TorusAxis is one axis of a torus; without Wrap it is a mesh's.
type TorusAxis struct {
	Pos       textfile.Pos
	Name      string        `yaml:"axis,required" doc:"The axis, and its column in the nodes file."`
	Size      int           `yaml:"size,required" doc:"The number of coordinates."`
	Wrap      bool          `yaml:"wrap,required" doc:"Whether a link joins the two ends."`
	Bandwidth textfile.Rate `yaml:"bandwidth,required" doc:"Of each link, each way."`
}

// torus numbers directions 2*axis for the positive way and 2*axis+1 for the negative,
// and links sender*len(directions)+direction.
type torus struct {
	grid
	strides    []int
	directions []string
	order      []int
	rates      []float64 // by axis
	changed    map[Link]float64
	detours    map[Link][]Link // for each link that is down
}

func newTorus(c Config) (unfinished, error) {
	if len(c.Torus) > maxAxes {
		return nil, c.Pos.Errorf("torus", "the torus has %d axes; the limit is %d", len(c.Torus), maxAxes)
	}
	t := &torus{grid: grid{config: c, places: 1}, changed: map[Link]float64{}}
	for _, axis := range c.Torus {
		taken := func(name string) bool { return strings.EqualFold(name, axis.Name) }
		switch err := textfile.CheckName(axis.Name); {
		case err != nil:
			return nil, axis.Pos.Errorf("axis", "%w", err)
		case slices.ContainsFunc(t.axes, func(a Axis) bool { return taken(a.Name) }), taken("name"), taken("role"), taken("nids"):
			return nil, axis.Pos.Errorf("axis", "another axis or column is named %s; rename this axis", axis.Name)
		case axis.Size < 1 || axis.Size > MaxPlaces/t.places:
			return nil, axis.Pos.Errorf("size", "axis %s has size %d; sizes start at 1, and their product may be %d at most", axis.Name, axis.Size, MaxPlaces)
		case axis.Bandwidth <= 0:
			return nil, axis.Pos.Errorf("bandwidth", "axis %s needs a bandwidth above zero", axis.Name)
		}
		t.places *= axis.Size
		t.axes = append(t.axes, Axis{axis.Name, axis.Size, axis.Wrap})
		t.rates = append(t.rates, float64(axis.Bandwidth))
		t.directions = append(t.directions, axis.Name+"+", axis.Name+"-")
	}
	stride := t.places
	for _, axis := range t.axes {
		stride /= axis.Size
		t.strides = append(t.strides, stride)
	}
	order := c.Order
	if len(order) == 0 {
		order = t.directions
	}
	for _, name := range order {
		if direction := t.direction(name); direction >= 0 && !slices.Contains(t.order, direction) {
			t.order = append(t.order, direction)
		}
	}
	if len(order) != len(t.directions) || len(t.order) != len(t.directions) {
		return nil, c.Pos.Errorf("order", "order must name each of %s once", strings.Join(t.directions, ", "))
	}
	return t, nil
}

func (t *torus) direction(name string) int {
	return slices.IndexFunc(t.directions, func(d string) bool { return strings.EqualFold(d, name) })
}

func (t *torus) Kind() string               { return "torus" }
func (t *torus) Links() int                 { return t.places * len(t.directions) }
func (t *torus) Direction(link Link) string { return t.directions[int(link)%len(t.directions)] }

func (t *torus) Bandwidth(link Link) float64 {
	if rate, ok := t.changed[link]; ok {
		return rate
	}
	axis := uint32(link) % uint32(len(t.directions)) / 2
	if ring := t.axes[axis].Wrap && t.axes[axis].Size > 1; !ring {
		if from, to := t.Ends(link); from == to {
			return 0
		}
	}
	return t.rates[axis]
}

// Ends returns the sender twice for a number that stands for no cable, as at the edge of a mesh.
func (t *torus) Ends(link Link) (from, to Place) {
	place, direction := int(link)/len(t.directions), int(link)%len(t.directions)
	axis, stride := t.axes[direction/2], t.strides[direction/2]
	at := place / stride % axis.Size
	next := at + 1 - 2*(direction%2)
	if axis.Wrap {
		next = (next + axis.Size) % axis.Size
	} else if next < 0 || next == axis.Size {
		next = at
	}
	return Place(place), Place(place + (next-at)*stride)
}

func (t *torus) LinkFrom(sender Place, name string) (Link, bool) {
	direction := t.direction(name)
	if direction < 0 {
		return 0, false
	}
	link := Link(int(sender)*len(t.directions) + direction)
	from, to := t.Ends(link)
	return link, from != to
}

// offsets returns where from is on each axis, and the signed steps to go: the short way, and on a tie the positive.
func (t *torus) offsets(from, to Place) (at, steps [maxAxes]int32) {
	a, b := uint32(from), uint32(to)
	for i := len(t.axes) - 1; i >= 0; i-- {
		size := uint32(t.axes[i].Size)
		at[i] = int32(a % size)
		delta := int32(b%size) - at[i]
		a, b = a/size, b/size
		if t.axes[i].Wrap {
			if delta < 0 {
				delta += int32(size)
			}
			if delta > int32(size/2) {
				delta -= int32(size)
			}
		}
		steps[i] = delta
	}
	return at, steps
}

func (t *torus) Path(dst []Hop, from, to Place) []Hop {
	at, steps := t.offsets(from, to)
	start, directions := len(dst), len(t.directions)
	first := int(from) * directions // This is the first link of the place that the path has reached.
	for _, direction := range t.order {
		axis, sign := direction>>1, 1-2*(direction&1)
		count := int(steps[axis]) * sign
		if count <= 0 {
			continue
		}
		// The links along an axis are evenly numbered, but for one jump where the path wraps round the ring.
		size, stride := t.axes[axis].Size, sign*t.strides[axis]*directions
		last := int(at[axis])
		if sign > 0 {
			last = size - 1 - last
		}
		dst = slices.Grow(dst, count)[:len(dst)+count]
		leg, jump := dst[len(dst)-count:], stride-size*stride
		for i := range leg {
			leg[i] = Hop{Link(first + direction), 1}
			step := stride
			if i == last {
				step = jump
			}
			first += step
		}
	}
	if len(t.detours) > 0 && slices.ContainsFunc(dst[start:], func(h Hop) bool { return t.detours[h.Link] != nil }) {
		return t.reroute(dst[:start], slices.Clone(dst[start:]))
	}
	return dst
}

// reroute appends a path with each dead link replaced by its detour, less any loops that this makes.
func (t *torus) reroute(dst, path []Hop) []Hop {
	start := len(dst)
	for _, hop := range path {
		links := t.detours[hop.Link]
		if links == nil {
			links = []Link{hop.Link}
		}
		for _, link := range links {
			_, to := t.Ends(link)
			if loop := slices.IndexFunc(dst[start:], func(h Hop) bool { return int(h.Link)/len(t.directions) == int(to) }); loop >= 0 {
				dst = dst[:start+loop]
			} else {
				dst = append(dst, Hop{link, 1})
			}
		}
	}
	return dst
}

func (t *torus) Distance(from, to Place) (hops int) {
	if len(t.detours) > 0 {
		var path [64]Hop
		return len(t.Path(path[:0], from, to))
	}
	_, steps := t.offsets(from, to)
	for _, n := range steps[:len(t.axes)] {
		hops += int(max(n, -n))
	}
	return hops
}

func (t *torus) setBandwidth(link Link, rate float64) { t.changed[link] = rate }

func (t *torus) finish() {
	t.detours = map[Link][]Link{}
	for link, rate := range t.changed {
		if rate == 0 {
			t.detours[link] = t.shortest(t.Ends(link))
		}
	}
}

// shortest searches the live links, trying directions in the fabric's order. A path must exist.
func (t *torus) shortest(from, to Place) []Link {
	paths := map[Place][]Link{from: {}}
	for queue := []Place{from}; paths[to] == nil; queue = queue[1:] {
		for _, direction := range t.order {
			link := Link(int(queue[0])*len(t.directions) + direction)
			if _, next := t.Ends(link); paths[next] == nil && t.Bandwidth(link) > 0 {
				paths[next], queue = append(slices.Clip(paths[queue[0]]), link), append(queue, next)
			}
		}
	}
	return paths[to]
}
