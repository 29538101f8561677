package osthealth

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

const (
	// A new mark must promise jobs gainToMark, and one that is there stays while they gain gainToKeep.
	gainToMark, gainToKeep = 1.15, 1.02
	// urgentlyFull is the share of its space from which a full OST goes before slow ones.
	urgentlyFull = 0.95
)

// choice is one decision on which OSTs to avoid.
type choice struct {
	*Monitor
	// was says which were to be avoided before.
	was []bool
	// room is how many more each pool may lose, and troubled says that most of its OSTs look bad.
	room     []int
	troubled []bool
	// demands is that of each server, less the OSTs that have been chosen.
	demands []float64
}

// choose sets each OST's Avoid and Spared, and reports whether other OSTs are to be avoided than before.
func (m *Monitor) choose() (changed bool) {
	c := choice{Monitor: m, was: make([]bool, len(m.osts)), demands: m.demands()}
	var full []site.OSTID
	for id := range m.health {
		h := &m.health[id]
		c.was[id], h.Avoid, h.Spared = h.Avoid != "", "", ""
		if h.Overfull && m.osts[id].open() {
			full = append(full, site.OSTID(id))
		}
	}
	c.measureRoom()
	used := func(id site.OSTID) float64 {
		share, _ := Used(m.osts[id].OSTState)
		if c.was[id] { // Two that are about as full must not take turns.
			share += 0.02
		}
		return share
	}
	slices.SortStableFunc(full, func(a, b site.OSTID) int { return cmp.Compare(used(b), used(a)) })
	for ; len(full) > 0 && used(full[0]) >= urgentlyFull; full = full[1:] {
		c.take(full[0], m.whyOverfull(full[0]))
	}
	for _, g := range m.groups {
		c.chooseSlow(g)
	}
	for _, id := range full {
		c.take(id, m.whyOverfull(id))
	}
	for id := range m.health {
		changed = changed || c.was[id] != (m.health[id].Avoid != "")
	}
	return changed
}

// open reports whether Lustre would give the OST new files if ostler did not mark it.
func (f *Facts) open() bool {
	return f.Status == site.OSTActive || f.Status == site.OSTDegraded && f.Degraded == Marked
}

// measureRoom allows a quarter of each pool to be degraded, by ostler or by others. Beyond that,
// Lustre uses degraded OSTs anyway for files that are striped over all.
func (c *choice) measureRoom() {
	for _, p := range c.pools {
		var usable, degraded, bad int
		for _, id := range p.members {
			o, h := &c.osts[id], &c.health[id]
			switch {
			case o.open():
				usable++
				if h.Slowness > 0 || h.Overfull || o.Server != c.site.OSTs[id].Server || o.suspect() {
					bad++
				}
			case o.Status == site.OSTDegraded:
				usable, degraded, bad = usable+1, degraded+1, bad+1
			}
		}
		c.room, c.troubled = append(c.room, usable/4-degraded), append(c.troubled, 2*bad > usable)
	}
}

// suspect reports whether the OST is at least half way to being found slow.
func (s *speed) suspect() bool {
	all := s.all()
	return slices.ContainsFunc(all[:], func(e *evidence) bool { return e.score >= proof/2 })
}

// take has an OST avoided if every pool that it is in allows that, and reports whether it did.
func (c *choice) take(id site.OSTID, why string) bool {
	o, h := &c.osts[id], &c.health[id]
	if h.Avoid != "" {
		return false
	}
	for _, p := range o.pools {
		if c.troubled[p] && !c.was[id] {
			h.Spared = fmt.Sprintf("most OSTs of %s look bad at once", c.pools[p])
			return false
		}
		if c.room[p] <= 0 {
			h.Spared = fmt.Sprintf("more than a quarter of %s would be degraded", c.pools[p])
			return false
		}
	}
	for _, p := range o.pools {
		c.room[p]--
	}
	h.Avoid, h.Spared = why, ""
	c.demands[o.Server] -= c.site.OSTs[id].Bandwidth
	return true
}

func (c *choice) giveBack(id site.OSTID) {
	for _, p := range c.osts[id].pools {
		c.room[p]++
	}
	c.health[id].Avoid, c.health[id].Spared = "", "jobs would not gain by it (modelled)"
	c.demands[c.osts[id].Server] += c.site.OSTs[id].Bandwidth
}

// chooseSlow takes a group's slow and doubled-up OSTs, the worst first, as far as jobs gain. One step may gain
// nothing until the next is taken too, as when two OSTs are equally slow. Of a doubled-up server it takes only
// the OSTs that it has taken over, all in one step, which gives its own their speed back.
func (c *choice) chooseSlow(g *group) {
	var candidates []site.OSTID
	for _, id := range g.members {
		o, h := &c.osts[id], &c.health[id]
		if o.open() && h.Avoid == "" && (h.Verdict == Slow || h.Verdict == DoubledUp && o.Server != c.site.OSTs[id].Server) {
			candidates = append(candidates, id)
		}
	}
	if len(candidates) == 0 {
		return
	}
	rank := func(id site.OSTID) float64 {
		slowness := max(c.health[id].Slowness, c.health[id].Crowding)
		if c.was[id] {
			return 1.5 * slowness
		}
		return slowness
	}
	slices.SortStableFunc(candidates, func(a, b site.OSTID) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(c.osts[a].Server, c.osts[b].Server))
	})
	var unproven []site.OSTID
	// Hundreds of candidates are taken several at a step, since each step looks at the whole group.
	before, stride := c.jobTime(g), 1+len(candidates)/32
	for i, id := range candidates {
		if c.take(id, c.health[id].Reason) {
			unproven = append(unproven, id)
		}
		if next := i + 1; next < len(candidates) && (next%stride != 0 ||
			c.health[id].Verdict == DoubledUp && c.osts[candidates[next]].Server == c.osts[id].Server) {
			continue
		}
		needed := gainToKeep
		if slices.ContainsFunc(unproven, func(id site.OSTID) bool { return !c.was[id] }) {
			needed = gainToMark
		}
		if after := c.jobTime(g); before >= needed*after {
			before, unproven = after, nil
		}
	}
	for _, id := range unproven {
		c.giveBack(id)
	}
}

// jobTime models how long jobs take on the OSTs that Lustre would now choose among a group's peers. It is the
// geometric mean over jobs that write from an eighth as many equal files as there are peers to four times as many.
func (c *choice) jobTime(g *group) float64 {
	var slowness []float64
	for _, id := range g.peers {
		if c.osts[id].open() && c.health[id].Avoid == "" {
			slowness = append(slowness, max(c.health[id].Slowness, c.crowding(id, c.demands)))
		}
	}
	if len(slowness) == 0 {
		return math.Inf(1)
	}
	slices.SortFunc(slowness, func(a, b float64) int { return cmp.Compare(b, a) })
	const sizes = 6
	product := 1.0
	for size := range sizes {
		product *= roundRobinTime(slowness, max(len(g.peers)<<size/8, 1))
	}
	return math.Pow(product, 1.0/sizes)
}

// roundRobinTime is the mean time until the last of some files is written, where one file takes a healthy OST 1.
// Each OST gets an equal number, and the rest fall on any. So leaving an OST out has its price: where every OST
// had one file, one now has two. The slowest OST comes first.
func roundRobinTime(slowness []float64, files int) (mean float64) {
	each, rest := float64(files/len(slowness)), float64(files%len(slowness))
	least, unseen := each*slowness[0], 1.0 // Unseen is the chance that no slower OST has one of the rest.
	for i, s := range slowness {
		chance := unseen * min(rest/float64(len(slowness)-i), 1)
		mean, unseen = mean+chance*max((each+1)*s, least), unseen-chance
	}
	return mean + unseen*least
}
