package fabric

import (
	"cmp"
	"slices"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// Dragonfly describes groups of switches with links between every two groups. Within a group, the
// switches of a chassis are all linked, and so are those in the same slot of every chassis (as on Aries).
// With one chassis, a group is all-to-all (as on Slingshot).
type Dragonfly struct {
	Pos              textfile.Pos
	Groups           int           `yaml:"groups,required" doc:"The number of groups."`
	Chassis          int           `yaml:"chassis" doc:"Chassis in a group; 1 if left out."`
	Slots            int           `yaml:"slots,required" doc:"Switches in a chassis."`
	SlotBandwidth    textfile.Rate `yaml:"slot_bandwidth" doc:"Between two switches of a chassis."`
	ChassisBandwidth textfile.Rate `yaml:"chassis_bandwidth" doc:"Between the same slot of two chassis."`
	GlobalLinks      int           `yaml:"global_links" doc:"Links between every two groups; 1 if left out."`
	GlobalBandwidth  textfile.Rate `yaml:"global_bandwidth" doc:"Of each of them."`
}

type dragonfly struct {
	grid
	graph
	groups, chassis, slots, globals int
	damaged                         bool // some link is down
}

func newDragonfly(c Config) (unfinished, error) {
	spec := c.Dragonfly
	d := &dragonfly{groups: spec.Groups, chassis: cmp.Or(spec.Chassis, 1), slots: spec.Slots, globals: cmp.Or(spec.GlobalLinks, 1)}
	if min(d.groups, d.chassis, d.slots) < 1 || max(d.groups, d.chassis, d.slots) > MaxSwitches || d.groups*d.chassis*d.slots > MaxSwitches {
		return nil, spec.Pos.Errorf("", "groups, chassis and slots start at 1, and their product may be %d at most", MaxSwitches)
	}
	size := d.chassis * d.slots
	switch {
	case d.globals < 1 || d.globals > size:
		return nil, spec.Pos.Errorf("global_links", "global_links must be 1 to %d, the switches of a group; give parallel cables as one link of their total bandwidth", size)
	case d.groups*(size*(d.chassis+d.slots-2)+(d.groups-1)*d.globals) > maxGraphLinks:
		return nil, spec.Pos.Errorf("", "the dragonfly has more than %d links, the limit", maxGraphLinks)
	case d.slots > 1 && spec.SlotBandwidth <= 0:
		return nil, spec.Pos.Errorf("slot_bandwidth", "the dragonfly needs a slot_bandwidth above zero")
	case d.chassis > 1 && spec.ChassisBandwidth <= 0:
		return nil, spec.Pos.Errorf("chassis_bandwidth", "the dragonfly needs a chassis_bandwidth above zero")
	case d.groups > 1 && spec.GlobalBandwidth <= 0:
		return nil, spec.Pos.Errorf("global_bandwidth", "the dragonfly needs a global_bandwidth above zero")
	}
	d.grid = grid{c, []Axis{{Name: "group", Size: d.groups}, {Name: "chassis", Size: d.chassis}, {Name: "slot", Size: d.slots}}, d.groups * size}
	var edges []edge
	link := func(from, to Place, rate textfile.Rate) {
		if from != to {
			edges = append(edges, edge{from, to, float64(rate)})
		}
	}
	for place := range Place(d.places) {
		group, chassis, slot := d.split(place)
		for other := range d.slots {
			link(place, d.at(group, chassis, other), spec.SlotBandwidth)
		}
		for other := range d.chassis {
			link(place, d.at(group, other, slot), spec.ChassisBandwidth)
		}
	}
	for a := range d.groups {
		for b := range d.groups {
			for n := 0; n < d.globals && a != b; n++ {
				link(d.gateway(a, b, n), d.gateway(b, a, n), spec.GlobalBandwidth)
			}
		}
	}
	d.graph = newGraph(d.places, edges)
	return d, nil
}

func (d *dragonfly) at(group, chassis, slot int) Place {
	return Place((group*d.chassis+chassis)*d.slots + slot)
}

func (d *dragonfly) split(place Place) (group, chassis, slot int) {
	return int(place) / d.slots / d.chassis, int(place) / d.slots % d.chassis, int(place) % d.slots
}

// gateway is the switch of a group that has its nth link to another. Sites seldom know their cabling,
// so the links to each group are taken to be spaced evenly over the switches.
func (d *dragonfly) gateway(group, other, n int) Place {
	size := d.chassis * d.slots
	if other > group {
		other--
	}
	return Place(group*size + (other+n*size/d.globals)%size)
}

func (d *dragonfly) Kind() string               { return "dragonfly" }
func (d *dragonfly) Direction(link Link) string { return d.PlaceName(d.edges[link].to) }

func (d *dragonfly) LinkFrom(sender Place, direction string) (Link, bool) {
	receiver, err := Find(d, strings.FieldsFunc(direction, func(r rune) bool { return strings.ContainsRune("(, )", r) }))
	if err != nil {
		return 0, false
	}
	return d.between(sender, receiver)
}

func (d *dragonfly) finish() {
	d.graph.finish()
	d.damaged = slices.ContainsFunc(d.edges, func(e edge) bool { return e.bandwidth == 0 })
}

// Path spreads a flow over the minimal paths, which are those with at most one global link.
// If none is left between two groups, it takes the shortest paths of any kind.
func (d *dragonfly) Path(dst []Hop, from, to Place) []Hop {
	source, _, _ := d.split(from)
	target, _, _ := d.split(to)
	if source == target {
		return d.local(dst, len(dst), from, to, 1)
	}
	globals, total := make([]Hop, 0, 32), 0.0
	for n := range d.globals {
		if link, _ := d.between(d.gateway(source, target, n), d.gateway(target, source, n)); d.Bandwidth(link) > 0 {
			globals, total = append(globals, Hop{link, d.Bandwidth(link)}), total+d.Bandwidth(link)
		}
	}
	if len(globals) == 0 {
		return d.graph.Path(dst, from, to)
	}
	start := len(dst)
	for _, global := range globals {
		dst = d.local(dst, start, from, d.edges[global.Link].from, global.Share/total)
	}
	for _, global := range globals {
		dst = merge(dst, start, global.Link, global.Share/total)
	}
	if !d.damaged {
		start = len(dst) // the second group's links cannot have come up before
	}
	for _, global := range globals {
		dst = d.local(dst, start, d.edges[global.Link].to, to, global.Share/total)
	}
	return dst
}

// local merges a share of a flow within one group into dst[start:].
func (d *dragonfly) local(dst []Hop, start int, from, to Place, share float64) []Hop {
	if from == to {
		return dst
	}
	var hops []Hop
	group, chassis, slot := d.split(from)
	_, toChassis, toSlot := d.split(to)
	hop := func(a, b Place, share float64) Hop { link, _ := d.between(a, b); return Hop{link, share} }
	if chassis == toChassis || slot == toSlot {
		hops = []Hop{hop(from, to, 1)}
	} else {
		a, b := d.at(group, chassis, toSlot), d.at(group, toChassis, slot)
		hops = []Hop{hop(from, a, 0.5), hop(from, b, 0.5), hop(a, to, 0.5), hop(b, to, 0.5)}
	}
	if d.damaged && slices.ContainsFunc(hops, func(h Hop) bool { return d.Bandwidth(h.Link) == 0 }) {
		hops = d.graph.Path(nil, from, to)
	}
	for _, h := range hops {
		dst = merge(dst, start, h.Link, h.Share*share)
	}
	return dst
}

func merge(dst []Hop, start int, link Link, share float64) []Hop {
	for i := start; i < len(dst); i++ {
		if dst[i].Link == link {
			dst[i].Share += share
			return dst
		}
	}
	return append(dst, Hop{link, share})
}

// Distance is the mean over the paths that a flow takes, rounded.
func (d *dragonfly) Distance(from, to Place) int {
	var path [128]Hop
	hops := 0.5
	for _, hop := range d.Path(path[:0], from, to) {
		hops += hop.Share
	}
	return int(hops)
}
