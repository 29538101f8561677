package fabric

import "strings"

// The directions of an adaptive dragonfly's links: those of each switch, then those of each group.
const (
	switchOut = "out"
	switchIn  = "in"
	groupOut  = "group-out"
	groupIn   = "group-in"
)

// adaptive is a dragonfly whose traffic detours round a busy cable, through another switch or another group.
// No single cable can then be a bottleneck, only all those of a switch or a group together, so each of its links
// stands for such a set. A link starts and ends at its switch, or at the first switch of its group.
//
// What detours take from the groups that they pass through is left out. The model thus errs towards a fabric
// with room, in which a plan can claim no gain from avoiding congestion that the machine may not have.
type adaptive struct {
	*dragonfly
	// totals holds the bandwidth out of and into each switch, and then each group.
	totals []float64
}

func newAdaptive(d *dragonfly) *adaptive {
	a := &adaptive{dragonfly: d, totals: make([]float64, 2*(d.places+d.groups))}
	for _, e := range d.edges {
		a.totals[a.ofSwitch(e.from)] += e.bandwidth
		a.totals[a.ofSwitch(e.to)+1] += e.bandwidth
		if a.ofGroup(e.from) != a.ofGroup(e.to) {
			a.totals[a.ofGroup(e.from)] += e.bandwidth
			a.totals[a.ofGroup(e.to)+1] += e.bandwidth
		}
	}
	return a
}

// ofSwitch and ofGroup return the link out of a place's switch or group. The next link leads in.
func (a *adaptive) ofSwitch(place Place) Link { return Link(2 * place) }
func (a *adaptive) ofGroup(place Place) Link  { return Link(2 * (a.places + a.switches[place].group)) }

func (a *adaptive) Links() int                  { return len(a.totals) }
func (a *adaptive) Bandwidth(link Link) float64 { return a.totals[link] }

func (a *adaptive) Ends(link Link) (from, to Place) {
	place := Place(link / 2)
	if int(place) >= a.places {
		place = a.starts[int(place)-a.places]
	}
	return place, place
}

func (a *adaptive) Direction(link Link) string {
	if int(link/2) < a.places {
		return [...]string{switchOut, switchIn}[link%2]
	}
	return [...]string{groupOut, groupIn}[link%2]
}

// LinkFrom finds a group's links from any of its switches.
func (a *adaptive) LinkFrom(sender Place, direction string) (Link, bool) {
	switch strings.ToLower(direction) {
	case switchOut:
		return a.ofSwitch(sender), true
	case switchIn:
		return a.ofSwitch(sender) + 1, true
	case groupOut:
		return a.ofGroup(sender), a.groups > 1
	case groupIn:
		return a.ofGroup(sender) + 1, a.groups > 1
	}
	return 0, false
}

func (a *adaptive) Path(dst []Hop, from, to Place) []Hop {
	if from == to {
		return dst
	}
	dst = append(dst, Hop{a.ofSwitch(from), 1})
	if a.ofGroup(from) != a.ofGroup(to) {
		dst = append(dst, Hop{a.ofGroup(from), 1}, Hop{a.ofGroup(to) + 1, 1})
	}
	return append(dst, Hop{a.ofSwitch(to) + 1, 1})
}
