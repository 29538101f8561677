package telemetry

import (
	"errors"
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// A slow OST has a low load, just as an idle one has. Only the time that its requests take tells them apart.
// Servers time their disks, and this file also picks the clients that time their own requests.

// A few clients time their own reads and writes. All of them would swamp the leader, and tell it no more.
const (
	timingClientsWanted = 16
	// leastTraffic is the load of a node's port from which it may be doing I/O.
	leastTraffic = 1e6
	maxTimings   = 3 // of one OST in one report, which is one of each kind of work
)

// timingClients holds the clients that have that duty.
type timingClients struct {
	// active holds when each was appointed, or last gave a timing.
	active map[string]time.Time
	// next is the slot at which the search for new clients goes on, so that all nodes have their turn.
	next     int
	searched time.Time
}

// Times reports whether a node is to time its reads and writes. Ready.Surveys names the nodes for which that changes.
func (t *Tracker) Times(name string) bool {
	_, times := t.timing.active[name]
	return times
}

func (t *Tracker) endTiming(name string) {
	if t.Times(name) {
		delete(t.timing.active, name)
		t.health.ForgetClient(name)
	}
}

// assignTiming fills the free places, and gives the place of a client that does no I/O to one whose port has traffic.
// The search may pass over every node, so it is made only once in an interval of reports.
func (t *Tracker) assignTiming(now time.Time) {
	if within(t.timing.searched, 5*time.Second, now) {
		return
	}
	t.timing.searched = now
	var idle []string
	for name, active := range t.timing.active {
		if !within(active, swapEvery, now) {
			idle = append(idle, name)
		}
	}
	slices.Sort(idle)
	first := t.timing.next
	for i := 0; i < len(t.nodes) && len(t.timing.active)-len(idle) < timingClientsWanted; i++ {
		slot := (first + i) % len(t.nodes)
		n := t.nodes[slot]
		if n == nil || !n.Connected || len(n.Filesystems) == 0 || n.Outdated() || t.Times(n.Name) {
			continue
		}
		if len(t.timing.active) == timingClientsWanted {
			if t.quiet(n) {
				continue
			}
			t.endTiming(idle[0])
			t.ready.Surveys[idle[0]], idle = t.duties(idle[0]), idle[1:]
		}
		t.timing.active[n.Name], t.timing.next = now, slot+1
		t.ready.Surveys[n.Name] = t.duties(n.Name)
	}
}

// quiet reports whether a node's port is known to carry next to nothing.
func (t *Tracker) quiet(n *Node) bool {
	if n.ID == site.None {
		return false
	}
	in, out := t.site.Resource(site.KindEject, int(n.ID)), t.site.Resource(site.KindInject, int(n.ID))
	return t.measuredAt[out] != 0 && t.load[in]+t.load[out] < leastTraffic
}

// timed collects the timings in one node's report.
type timed struct{ ofDisks, ofClient []osthealth.Timed }

// takeTimings keeps the timings of an OST's own server, and of the clients that were asked.
func (t *Tracker) takeTimings(n *Node, id site.OSTID, report *OSTReport, into *timed) error {
	if len(report.Timings) > maxTimings || slices.ContainsFunc(report.Timings, func(t osthealth.Timing) bool { return !t.Valid() }) {
		return errors.New("the timings of " + describeOST(t.site, id) + " make no sense")
	}
	for _, timing := range report.Timings {
		if report.Source == FromServer && n.Server == t.osts[id].Server {
			into.ofDisks = append(into.ofDisks, osthealth.Timed{OST: id, Timing: timing})
		} else if report.Source == FromClient && t.Times(n.Name) {
			into.ofClient = append(into.ofClient, osthealth.Timed{OST: id, Timing: timing})
		}
	}
	return nil
}

// giveTimings gives one report's timings to the monitor of health, after the loads that they were taken under.
func (t *Tracker) giveTimings(now time.Time, n *Node, timings timed) {
	for _, timing := range slices.Concat(timings.ofDisks, timings.ofClient) {
		t.health.Update(timing.OST, t.osts[timing.OST].facts(now))
	}
	t.health.Observe(now, "", timings.ofDisks)
	if len(timings.ofClient) > 0 {
		t.health.Observe(now, n.Name, timings.ofClient)
		t.timing.active[n.Name] = now
	}
}
