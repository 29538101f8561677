package telemetry

import (
	"errors"
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// A few clients time their own reads and writes. All of them would swamp the leader, and tell it no more.
const (
	timersWanted = 16
	// timerPatience is how long a timer may do no I/O before a node that has traffic takes its place.
	timerPatience = time.Minute
	// leastTraffic is the load of a node's port from which it may be doing I/O.
	leastTraffic = 1e6
	maxTimings   = 3 // of one OST in one report, which is one of each kind of work
)

// timers is the clients that have that duty.
type timers struct {
	// active holds when each was appointed, or last gave a timing.
	active map[string]time.Time
	// next is the slot at which the search for new ones goes on, so that all nodes have their turn.
	next     int
	searched time.Time
}

// Times reports whether a node is to time its reads and writes. Ready.Surveys names the nodes for which that changes.
func (t *Tracker) Times(name string) bool {
	_, times := t.timers.active[name]
	return times
}

func (t *Tracker) endTiming(name string) {
	if t.Times(name) {
		delete(t.timers.active, name)
		t.health.ForgetClient(name)
	}
}

func (t *Tracker) assignTimers(now time.Time) {
	if within(t.timers.searched, 5*time.Second, now) {
		return
	}
	t.timers.searched = now
	var idle []string
	for name, active := range t.timers.active {
		if !within(active, timerPatience, now) {
			idle = append(idle, name)
		}
	}
	slices.Sort(idle)
	first := t.timers.next
	for i := 0; i < len(t.nodes) && len(t.timers.active)-len(idle) < timersWanted; i++ {
		slot := (first + i) % len(t.nodes)
		n := t.nodes[slot]
		if n == nil || !n.Connected || len(n.Filesystems) == 0 || n.Outdated() || t.Times(n.Name) {
			continue
		}
		if len(t.timers.active) == timersWanted {
			if t.quiet(n) {
				continue
			}
			t.endTiming(idle[0])
			t.ready.Surveys[idle[0]], idle = t.duties(idle[0]), idle[1:]
		}
		t.timers.active[n.Name], t.timers.next = now, slot+1
		t.ready.Surveys[n.Name] = t.duties(n.Name)
	}
}

// quiet reports whether a node's port is known to carry next to nothing.
func (t *Tracker) quiet(n *Node) bool {
	if n.ID == site.None {
		return false
	}
	in, out := t.site.Resource(site.KindEject, int(n.ID)), t.site.Resource(site.KindInject, int(n.ID))
	return t.heard[out] != 0 && t.load[in]+t.load[out] < leastTraffic
}

// timed collects the timings in one node's report.
type timed struct{ ofDisks, ofClient []osthealth.Timed }

// takeTimings believes an OST's own server, and the clients that were asked.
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

func (t *Tracker) observe(now time.Time, n *Node, timings timed) {
	for _, timing := range slices.Concat(timings.ofDisks, timings.ofClient) {
		t.health.Update(timing.OST, t.osts[timing.OST].facts(now))
	}
	t.health.Observe(now, "", timings.ofDisks)
	if len(timings.ofClient) > 0 {
		t.health.Observe(now, n.Name, timings.ofClient)
		t.timers.active[n.Name] = now
	}
}

func (o *ost) facts(now time.Time) osthealth.Facts {
	facts := osthealth.Facts{OSTState: o.OSTState, Medium: o.medium, Degraded: o.Degraded}
	if within(o.heard, fresh, now) {
		facts.Load, facts.Reads, facts.LoadKnown = o.Read+o.Write, o.Read, true
	}
	return facts
}

// judgeOSTs brings each OST's health up to date, and with it the capacity that plans count on.
func (t *Tracker) judgeOSTs(now time.Time) {
	for id := range t.osts {
		t.health.Update(site.OSTID(id), t.osts[id].facts(now))
	}
	if t.health.Tick(now, t.pools) {
		t.revision++
	}
	for i := range t.osts {
		id, o := site.OSTID(i), &t.osts[i]
		health := t.health.Health(id)
		if was, is := o.Health.Verdict == osthealth.Slow, health.Verdict == osthealth.Slow; is && !was {
			t.logf("%s is slow: %s", describeOST(t.site, id), health.Reason)
		} else if was && !is {
			t.logf("%s was slow, and is now %s", describeOST(t.site, id), health.Verdict)
		}
		o.Health, o.Bandwidth, o.ReadBandwidth = health, health.Bandwidth, health.ReadBandwidth
	}
}

// SetFirstTrial sets how long a slow OST may be idle before it is first tried again.
func (t *Tracker) SetFirstTrial(pause time.Duration) { t.health.FirstTrial = pause }

// SetOrders takes the OSTs that administrators have drained or avoided. Plans keep off those at once,
// whether or not an agent sets their flags.
func (t *Tracker) SetOrders(now time.Time, settings *osthealth.Settings) {
	for i := range t.osts {
		id, o := site.OSTID(i), &t.osts[i]
		name := osthealth.Name(t.site, id)
		o.Avoided, o.Drained = settings.Avoided[name], settings.Drained[name]
		t.updateStatus(now, id)
	}
	t.revision++
	t.judgeOSTs(now)
}
