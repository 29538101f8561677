package fabric

import (
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// dragonfly keeps traffic to minimal paths.
type dragonfly struct {
	grid
	graph
	groups, chassis int
	slots           []int             // by group
	starts          []Place           // by group: its first switch
	switches        []dragonflySwitch // by Place
	globalLinks     [][]Link          // by sender's group, then receiver's
	damaged         bool              // some link is down
	sharedGateways  bool              // some switch has several links to one group
}

// dragonflySwitch spares Path its divisions and searches.
type dragonflySwitch struct {
	group, chassis, slot int
	firstLocal           Link // its links within the group follow this one, by receiver
}

func newDragonfly(c Config) (unfinished, error) {
	spec := c.Dragonfly
	if err := spec.check(); err != nil {
		return nil, err
	}
	slots, err := spec.slotsByGroup()
	if err != nil {
		return nil, err
	}
	counts, err := spec.linksByPair()
	if err != nil {
		return nil, err
	}
	d := &dragonfly{groups: spec.Groups, chassis: spec.chassis(), slots: slots}
	for group := range d.groups {
		d.starts = append(d.starts, Place(len(d.switches)))
		for i := range d.size(group) {
			d.switches = append(d.switches, dragonflySwitch{group: group, chassis: i / slots[group], slot: i % slots[group]})
		}
	}
	d.grid = grid{c, []Axis{{Name: "group", Size: d.groups}, {Name: "chassis", Size: d.chassis}, {Name: "slot", Size: spec.Slots}}, len(d.switches)}
	var edges []edge
	link := func(from, to Place, rate textfile.Rate) {
		if from != to {
			edges = append(edges, edge{from, to, float64(rate)})
		}
	}
	for place, s := range d.switches {
		for other := range slots[s.group] {
			link(Place(place), d.at(s.group, s.chassis, other), spec.SlotBandwidth)
		}
		for other := range d.chassis {
			link(Place(place), d.at(s.group, other, s.slot), spec.ChassisBandwidth)
		}
	}
	for pair, count := range counts {
		for n := range count {
			from, to := d.cable(pair, n, count)
			link(from, to, spec.GlobalBandwidth)
		}
	}
	d.graph = newGraph(d.places, edges)
	d.indexLinks(counts)
	return d, nil
}

func (d *dragonfly) indexLinks(counts []int) {
	for place := range Place(d.places) {
		d.switches[place].firstLocal, _ = d.between(place, d.starts[d.switches[place].group])
	}
	d.globalLinks = make([][]Link, len(counts))
	for pair, count := range counts {
		var links []Link
		for n := range count {
			link, _ := d.between(d.cable(pair, n, count))
			links = append(links, link)
		}
		d.globalLinks[pair] = slices.Compact(links) // Cables between the same two switches are one link.
		d.sharedGateways = d.sharedGateways || count > d.size(pair/d.groups)
	}
}

func (d *dragonfly) size(group int) int { return d.chassis * d.slots[group] }

func (d *dragonfly) Locate(coordinates []int) (Place, error) {
	if _, err := d.grid.Locate(coordinates); err != nil {
		return 0, err
	}
	group, chassis, slot := coordinates[0], coordinates[1], coordinates[2]
	if slot >= d.slots[group] {
		return 0, fmt.Errorf("slot=%d is outside 0-%d in group %d; correct it, or small_groups in the site file", slot, d.slots[group]-1, group)
	}
	return d.at(group, chassis, slot), nil
}

func (d *dragonfly) Coordinates(place Place) []int {
	s := &d.switches[place]
	return []int{s.group, s.chassis, s.slot}
}

func (d *dragonfly) PlaceName(place Place) string { return coordinatesName(d.Coordinates(place)) }

// localLink joins two switches of a group that share a chassis or a slot.
func (d *dragonfly) localLink(from, to Place) Link {
	a, b := &d.switches[from], &d.switches[to]
	before := b.chassis // receivers in earlier chassis
	if b.chassis == a.chassis {
		before += b.slot
	} else if b.chassis > a.chassis {
		before += d.slots[a.group] - 1
	}
	if to > from {
		before--
	}
	return a.firstLocal + Link(before)
}

func (d *dragonfly) at(group, chassis, slot int) Place {
	return d.starts[group] + Place(chassis*d.slots[group]+slot)
}

// cable returns the ends of the nth of the count cables between a pair of groups. Sites seldom know their cabling,
// so the cables to each group are taken to be spaced evenly over the switches.
func (d *dragonfly) cable(pair, n, count int) (from, to Place) {
	gateway := func(group, other int) Place {
		if other > group {
			other--
		}
		return d.starts[group] + Place((other+n*d.size(group)/count)%d.size(group))
	}
	a, b := pair/d.groups, pair%d.groups
	return gateway(a, b), gateway(b, a)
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
	for _, link := range d.globalLinks[source*d.groups+target] {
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
		dst = add(dst, start, Hop{link, share / 2}, d.damaged || d.sharedGateways || leaving == (i < 2))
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
