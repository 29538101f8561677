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
	damaged                         bool              // some link is down
	switches                        []dragonflySwitch // by Place
	globalLinks                     []Link            // by sender's group, receiver's group and number
}

// dragonflySwitch spares Path its divisions and searches.
type dragonflySwitch struct {
	group, chassis, slot int
	firstLocal           Link // its links within the group follow this one, by receiver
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
		group, chassis, slot := int(place)/size, int(place)%size/d.slots, int(place)%d.slots
		d.switches = append(d.switches, dragonflySwitch{group: group, chassis: chassis, slot: slot})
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
	d.indexLinks()
	return d, nil
}

func (d *dragonfly) indexLinks() {
	for place := range Place(d.places) {
		d.switches[place].firstLocal, _ = d.between(place, d.at(d.switches[place].group, 0, 0))
	}
	for a := range d.groups {
		for b := range d.groups {
			for n := range d.globals {
				link, _ := d.between(d.gateway(a, b, n), d.gateway(b, a, n)) // unused where a is b
				d.globalLinks = append(d.globalLinks, link)
			}
		}
	}
}

// localLink joins two switches of a group that share a chassis or a slot.
func (d *dragonfly) localLink(from, to Place) Link {
	a, b := &d.switches[from], &d.switches[to]
	before := b.chassis // receivers in earlier chassis
	if b.chassis == a.chassis {
		before += b.slot
	} else if b.chassis > a.chassis {
		before += d.slots - 1
	}
	if to > from {
		before--
	}
	return a.firstLocal + Link(before)
}

func (d *dragonfly) at(group, chassis, slot int) Place {
	return Place((group*d.chassis+chassis)*d.slots + slot)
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
	source, target := d.switches[from].group, d.switches[to].group
	start := len(dst)
	if source == target {
		return d.local(dst, start, from, to, 1, true)
	}
	globals, total := make([]Hop, 0, 32), 0.0
	for _, link := range d.globalLinks[(source*d.groups+target)*d.globals:][:d.globals] {
		if rate := d.Bandwidth(link); rate > 0 {
			globals, total = append(globals, Hop{link, rate}), total+rate
		}
	}
	if len(globals) == 0 {
		return d.graph.Path(dst, from, to)
	}
	for i := range globals {
		globals[i].Share /= total
		dst = d.local(dst, start, from, d.edges[globals[i].Link].from, globals[i].Share, true)
	}
	for _, global := range globals {
		dst = add(dst, start, global, d.damaged)
	}
	if !d.damaged {
		start = len(dst) // the second group's links cannot have come up before
	}
	for _, global := range globals {
		dst = d.local(dst, start, d.edges[global.Link].to, to, global.Share, false)
	}
	return dst
}

// local adds a share of a flow within one group to dst[start:]. The paths to or from different gateways
// have only the links at the flow's own end in common: the first if it is leaving, else the last.
func (d *dragonfly) local(dst []Hop, start int, from, to Place, share float64, leaving bool) []Hop {
	if from == to {
		return dst
	}
	sender, receiver := &d.switches[from], &d.switches[to]
	var links [4]Link
	count := 1
	if sender.chassis == receiver.chassis || sender.slot == receiver.slot {
		links[0] = d.localLink(from, to)
	} else {
		a, b := from+Place(receiver.slot-sender.slot), to+Place(sender.slot-receiver.slot)
		links, count = [4]Link{d.localLink(from, a), d.localLink(from, b), d.localLink(a, to), d.localLink(b, to)}, 4
	}
	if d.damaged && slices.ContainsFunc(links[:count], func(link Link) bool { return d.Bandwidth(link) == 0 }) {
		for _, hop := range d.graph.Path(nil, from, to) {
			dst = add(dst, start, Hop{hop.Link, hop.Share * share}, true)
		}
		return dst
	}
	if count == 1 {
		return add(dst, start, Hop{links[0], share}, true)
	}
	for i, link := range links {
		dst = add(dst, start, Hop{link, share / 2}, d.damaged || leaving == (i < 2))
	}
	return dst
}

// add appends a hop, or joins it to an earlier one in dst[start:] if it may be a repeat.
func add(dst []Hop, start int, hop Hop, mayRepeat bool) []Hop {
	for i := start; mayRepeat && i < len(dst); i++ {
		if dst[i].Link == hop.Link {
			dst[i].Share += float64(hop.Share) // not fused with the caller's product
			return dst
		}
	}
	return append(dst, hop)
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
