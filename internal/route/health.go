package route

import (
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Limits tunes a Monitor. Times are seconds.
type Limits struct {
	Silence     float64 // without a report, before a router counts as silent; longer for one that reports less often
	Reping      float64 // between rounds of pings of a router that stays in doubt
	SickAfter   float64 // of symptoms, before a router is demoted
	HoldDown    float64 // of good health before a return; it doubles with each recent fall
	MaxHoldDown float64
	Forgive     float64 // in service, after which earlier falls are forgotten
	Grace       float64 // that a new leader waits for routers' agents to find it
	Settle      float64 // the same, after a mass silence
}

// DefaultLimits suits routers that report twice a second.
func DefaultLimits() Limits {
	return Limits{Silence: 1.1, Reping: 2, SickAfter: 5, HoldDown: 30, MaxHoldDown: 600, Forgive: 1800, Grace: 30, Settle: 5}
}

// Health is what must be kept of a router from one leader to the next.
type Health struct {
	State  site.RouterState // up, suspect or down
	Reason string
	// Confirmed says that the router is out because it reported a fault or was drained, and not on suspicion. Such a
	// router does not count towards the limit on how many suspicion may take out: see capped.
	Confirmed bool
	// Falls is how often it has left service lately. Each time doubles its hold-down.
	Falls int
	// Expected says that it has had an agent. Without one it never reports, so its silence means nothing.
	Expected bool
	// Interval is the time between its reports, as its agent gives it, or 0 if that is unknown.
	Interval float64
}

// Transition is a router's change of state.
type Transition struct {
	Router site.RouterID
	State  site.RouterState
	Reason string
	Onset  float64 // when the trouble may have begun
}

// Work is what a Monitor wants done. Each round of pings is answered by a call of Pinged,
// and each end-to-end check by a call of Checked.
type Work struct {
	Ping, Check []site.RouterID
}

// Monitor decides which routers are fit for service. It is not safe for use by several goroutines.
type Monitor struct {
	site        *site.Site
	limits      Limits
	routers     []monitored
	transitions []Transition
	massSilence bool
	// serverHeard is when each server's agent last reported, by ServerID.
	serverHeard []float64
	// Until graceEnd, a router that has not been heard since graceStart is not judged by its silence.
	graceStart, graceEnd float64
}

// never is earlier than any time, so the time since it exceeds every limit.
var never = math.Inf(-1)

const (
	// silentAfter is how many of its own intervals a router may stay quiet: two missed reports, and a little.
	silentAfter = 2.2
	// returnWithin is how many of its own intervals a router's agent needs to connect again and report.
	returnWithin = 4
	// peerMemory is how many seconds a router's symptoms go on excusing those of others. Traffic that is
	// moved off one router takes its drops along to the next.
	peerMemory = 60
	// serverMemory is how many seconds a silent server goes on excusing its routers' symptoms. By then its
	// OSTs have failed over, or it is only its agent that has stopped.
	serverMemory = 600
)

type monitored struct {
	Health
	drained  bool
	symptoms Symptoms
	// complaints is how many nodes' LNet holds it to be down.
	complaints int
	// pings is the verdict of the last round, or Undecided once that is out of date.
	pings      Verdict
	pingDetail string
	checkNote  string // why the last check did not pass
	// skipHold spares an undrained router its hold-down, unless it fails its check.
	skipHold bool
	// pingedWhileLate says that the last round of pings began when the router had missed a report but was not yet in
	// doubt. roundObsolete says that it has reported since such a round began, so the verdict is ignored.
	pingedWhileLate, roundObsolete bool

	// These are times. Each of the first four is never if it does not apply.
	heard, sickSince, lastSick, wellSince, upSince float64
	// These are infinite while a round or a check is under way, so that no second one starts.
	nextPing, nextCheck float64
}

// NewMonitor starts a leader's watch. Routers that saved does not name are up.
func NewMonitor(s *site.Site, limits Limits, now float64, saved map[site.RouterID]Health) *Monitor {
	m := &Monitor{site: s, limits: limits, routers: make([]monitored, len(s.Routers)), graceStart: now, graceEnd: now + limits.Grace}
	m.serverHeard = slices.Repeat([]float64{never}, len(s.Servers))
	for id := range m.routers {
		health, ok := saved[site.RouterID(id)]
		if !ok {
			health.State = site.RouterUp
		}
		m.routers[id] = monitored{Health: health, heard: never, sickSince: never, lastSick: never, wellSince: never, upSince: now, nextPing: now, nextCheck: now}
	}
	return m
}

// Health returns a router's state and the reason for it.
func (m *Monitor) Health(id site.RouterID) Health { return m.routers[id].Health }

// Reporting says whether a router's last report is recent.
func (m *Monitor) Reporting(now float64, id site.RouterID) bool {
	return now-m.routers[id].heard <= m.silence(id)
}

// silence is how long a router may go without a report.
func (m *Monitor) silence(id site.RouterID) float64 {
	return max(m.limits.Silence, silentAfter*m.routers[id].Interval)
}

// SetInterval takes the time between a router's reports. Every limit on its silence follows from it.
func (m *Monitor) SetInterval(id site.RouterID, seconds float64) { m.routers[id].Interval = seconds }

// ServerReported notes that a server was alive just now.
func (m *Monitor) ServerReported(now float64, id site.ServerID) { m.serverHeard[id] = now }

// MassSilence reports whether so many routers are silent that the fault is more likely the controller's.
func (m *Monitor) MassSilence() bool { return m.massSilence }

// Transitions returns the changes of state since it was last called.
func (m *Monitor) Transitions() []Transition {
	taken := m.transitions
	m.transitions = nil
	return taken
}

// Observe takes a router's own report. A fault in it puts the router down at once.
func (m *Monitor) Observe(now float64, id site.RouterID, symptoms Symptoms) {
	r := &m.routers[id]
	if r.pingedWhileLate && !math.IsInf(r.nextPing, 1) {
		// The pause after a round for a late report must not put off a round for a real silence.
		r.nextPing = now
	}
	r.roundObsolete = r.pingedWhileLate
	if r.pingedWhileLate || !m.Reporting(now, id) {
		r.pings = Undecided // The pings were about a silence that has now ended.
	}
	r.heard, r.Expected, r.symptoms = now, true, symptoms
	if symptoms.Sickness == "" {
		r.sickSince = never
	} else {
		r.lastSick = now
		if r.sickSince == never {
			r.sickSince = now
		}
	}
	m.judge(now, id)
}

// Complain sets how many nodes' LNet holds a router to be down. One alone changes nothing, since the fault may be that
// node's own. Two or more have the router pinged.
func (m *Monitor) Complain(id site.RouterID, nodes int) { m.routers[id].complaints = nodes }

// Pinged takes the verdict of a round of pings. The detail says who got no answer.
func (m *Monitor) Pinged(now float64, id site.RouterID, verdict Verdict, detail string) {
	r := &m.routers[id]
	r.nextPing = now + m.limits.Reping
	if r.roundObsolete {
		r.nextPing = now
	}
	// No verdict is taken during a mass silence, when the fault is more likely in the controller's own network.
	if verdict == Undecided || m.massSilence || r.roundObsolete {
		return
	}
	r.pings, r.pingDetail = verdict, detail
	if verdict == Passed && !m.Reporting(now, id) {
		r.symptoms, r.sickSince = Symptoms{}, never // Its last report is older than this answer.
	}
	m.judge(now, id)
}

// Checked takes the verdict of an end-to-end check, the only way back into service.
func (m *Monitor) Checked(now float64, id site.RouterID, verdict Verdict, detail string) {
	r := &m.routers[id]
	r.nextCheck, r.checkNote = now+m.limits.Reping, detail
	switch {
	case verdict == Failed:
		r.wellSince, r.skipHold = never, false
	// Due is asked again because the router may have failed, or been drained, while the check ran.
	case verdict == Passed && m.Due(now, id):
		r.State, r.Reason, r.Confirmed = site.RouterUp, "", false
		r.upSince, r.wellSince, r.skipHold, r.checkNote = now, never, false, ""
		m.transitions = append(m.transitions, Transition{id, site.RouterUp, detail, now})
	}
	m.judge(now, id)
}

// SetDrained says whether an administrator has taken a router out. One that is given back
// has no hold-down, but is checked before it is used.
func (m *Monitor) SetDrained(now float64, id site.RouterID, drained bool) {
	r := &m.routers[id]
	if r.drained && !drained {
		r.skipHold = true
	}
	r.drained = drained
	if drained && r.State == site.RouterUp {
		r.State, r.Confirmed = site.RouterSuspect, true
	}
	m.judge(now, id)
}

// Tick judges every router by the time that has passed, and returns the pings and checks that should start now.
func (m *Monitor) Tick(now float64) (work Work) {
	m.watchForMassSilence(now)
	fewLate := m.fewLate(now)
	for i := range m.routers {
		id, r := site.RouterID(i), &m.routers[i]
		m.judge(now, id)
		if m.massSilence || r.drained {
			continue
		}
		if now >= r.nextPing && (m.inDoubt(now, id) || fewLate && m.late(now, id)) {
			r.pingedWhileLate, r.roundObsolete = !m.inDoubt(now, id), false
			work.Ping, r.nextPing = append(work.Ping, id), math.Inf(1)
		}
		if now >= r.nextCheck && m.Due(now, id) {
			work.Check, r.nextCheck = append(work.Check, id), math.Inf(1)
		}
	}
	return work
}

// silent reports whether a router should have been heard by now. One that has not reported since this leader began, or
// since a mass silence ended, first gets time for its agent to connect again.
func (m *Monitor) silent(now float64, id site.RouterID) bool {
	r := &m.routers[id]
	return r.Expected && !m.Reporting(now, id) && (r.heard >= m.graceStart || now >= max(m.graceEnd, m.graceStart+returnWithin*r.Interval))
}

// late reports whether a router has missed a report, though it may not be silent yet. Pinging it already lets the wait
// for its silence and the pings' timeout overlap, which shortens a failover.
func (m *Monitor) late(now float64, id site.RouterID) bool {
	r := &m.routers[id]
	return r.State == site.RouterUp && r.heard >= m.graceStart && now-r.heard > m.silence(id)*2/3
}

// fewLate reports whether so few routers are late that the delay is unlikely to be the controller's own.
func (m *Monitor) fewLate(now float64) bool {
	const most = 4
	var late, prompt int
	for i := range m.routers {
		if id := site.RouterID(i); m.late(now, id) {
			late++
		} else if m.Reporting(now, id) {
			prompt++
		}
	}
	return late <= min(most, prompt)
}

// inDoubt reports whether a router needs pings: it is silent, it failed its last round, several nodes hold it to be
// down, or it is out and has no agent, so that only pings can show its recovery.
func (m *Monitor) inDoubt(now float64, id site.RouterID) bool {
	r := &m.routers[id]
	return m.silent(now, id) || r.pings == Failed && !r.pingedWhileLate || r.complaints > 1 || !r.Expected && r.State != site.RouterUp
}

// watchForMassSilence notes when most routers in service, and at least three, are silent at once. That ends only when
// enough of them really report, and the rest then get Settle seconds to follow.
func (m *Monitor) watchForMassSilence(now float64) {
	var expected, quiet, overdue int
	for i := range m.routers {
		id, r := site.RouterID(i), &m.routers[i]
		if !r.Expected || r.State != site.RouterUp {
			continue
		}
		expected++
		if m.silent(now, id) {
			overdue++
		}
		if !m.Reporting(now, id) {
			quiet++
		}
	}
	mass := overdue >= 3 && 2*overdue > expected
	if m.massSilence {
		mass = quiet >= 3 && 2*quiet > expected
	}
	if m.massSilence && !mass {
		m.graceStart, m.graceEnd = now, now+m.limits.Settle
	}
	m.massSilence = mass
}

// judge weighs all evidence on one router, the strongest first. It can take the router out of service, but only Checked
// puts it back.
func (m *Monitor) judge(now float64, id site.RouterID) {
	r := &m.routers[id]
	reporting := m.Reporting(now, id)
	sick, excuse := reporting && r.sickSince != never && now-r.sickSince >= m.limits.SickAfter, ""
	if sick && r.State == site.RouterUp {
		excuse = m.excuse(now, id)
	}
	switch {
	case r.symptoms.Fault != "":
		m.takeOut(now, id, site.RouterDown, true, r.symptoms.Fault)
	case r.pings == Failed && reporting && r.pingedWhileLate:
		// The router was pinged ahead of time and is not silent yet. If it reports, Observe discards this
		// verdict. If it stays quiet, a later call finds it silent and takes it out without another round.
	case r.pings == Failed && reporting:
		m.takeOut(now, id, site.RouterSuspect, false, "it reports no fault, but "+r.pingDetail)
	case r.pings == Failed:
		m.takeOut(now, id, site.RouterDown, false, "it is silent, and "+r.pingDetail)
	case excuse != "":
		r.Reason = r.symptoms.Sickness + "; kept in service, since " + excuse
	case sick:
		m.takeOut(now, id, site.RouterSuspect, false, r.symptoms.Sickness)
	case r.State != site.RouterUp:
		m.recover(now, id, reporting && r.sickSince == never || !reporting && r.pings == Passed)
	case reporting || !r.Expected:
		r.Reason = ""
	case m.massSilence:
		r.Reason = "most routers are silent, so none is judged by its silence"
	case r.pings == Passed:
		r.Reason = "its agent is silent, but it answers pings"
	default:
		r.Reason = "its agent is silent"
	}
	if r.State == site.RouterUp && now-r.upSince >= m.limits.Forgive {
		r.Falls = 0
	}
}

// excuse says why a router's drops or lack of credits may not be its own fault, or returns "".
// LNet counts the messages that it cannot deliver to a dead server or client as the router's drops,
// and they hold its buffers meanwhile. Moving that traffic to another router would only spread the harm.
func (m *Monitor) excuse(now float64, id site.RouterID) string {
	nets, since := m.site.Routers[id].Nets, m.routers[id].sickSince
	for server, heard := range m.serverHeard {
		if heard < since && now-heard < serverMemory && slices.Contains(nets, m.site.Servers[server].Net) {
			return "server " + m.site.Servers[server].Name + " has not reported since that began"
		}
	}
	// A dead server troubles the routers of its own net, and a dead client those of many nets.
	elsewhere := 0
	for other := range m.routers {
		if other == int(id) || now-m.routers[other].lastSick > peerMemory {
			continue
		}
		elsewhere++
		if elsewhere > 1 || slices.ContainsFunc(m.site.Routers[other].Nets, func(net site.NetID) bool { return slices.Contains(nets, net) }) {
			return "other routers show the same, which points at a server or a client"
		}
	}
	return ""
}

// takeOut makes a router suspect or down. Unless the fault is confirmed, a router that is up stays so during a mass
// silence, or if one of its nets cannot spare it.
func (m *Monitor) takeOut(now float64, id site.RouterID, state site.RouterState, confirmed bool, reason string) {
	r := &m.routers[id]
	r.wellSince, r.checkNote = never, ""
	if r.State == site.RouterUp {
		if !confirmed && m.massSilence {
			return
		}
		if net, capped := m.capped(id); capped && !confirmed {
			r.Reason = fmt.Sprintf("%s; kept in service, since suspicion may take no more of %s's routers", reason, m.site.Nets[net].Name)
			return
		}
		r.Falls++
		r.skipHold = false
	}
	if r.State != state && r.State != site.RouterDown { // A router that is down never improves to suspect.
		r.State = state
		// The trouble may have begun right after its last report, so a failover is timed from then.
		onset := now
		if r.heard >= m.graceStart {
			onset = r.heard
		}
		m.transitions = append(m.transitions, Transition{id, state, reason, onset})
	}
	r.Reason, r.Confirmed = reason, confirmed
}

// capped finds a managed net that cannot spare a router on suspicion, which may be mistaken. Suspicion takes at most
// half of a net's routers. It takes the last of several only if the router also serves a net whose traffic can move to
// another. A net with a single router sets no limit.
func (m *Monitor) capped(id site.RouterID) (net site.NetID, capped bool) {
	last, helps := site.NetID(site.None), false
	for _, net := range m.site.Routers[id].Nets {
		routers := m.site.Nets[net].Routers
		if !m.site.Nets[net].Managed || len(routers) == 1 {
			continue
		}
		var up, suspected int
		for _, other := range routers {
			if r := &m.routers[other]; r.State == site.RouterUp {
				up++
			} else if !r.Confirmed && !r.drained {
				suspected++
			}
		}
		switch {
		case suspected >= len(routers)/2:
			return net, true
		case up == 1:
			last = net
		default:
			helps = true
		}
	}
	return last, last != site.None && !helps
}

// Needed reports whether one of a router's managed nets has no router in service.
func (m *Monitor) Needed(id site.RouterID) bool {
	return slices.ContainsFunc(m.site.Routers[id].Nets, func(net site.NetID) bool {
		return m.site.Nets[net].Managed && !slices.ContainsFunc(m.site.Nets[net].Routers, func(other site.RouterID) bool {
			return m.routers[other].State == site.RouterUp
		})
	})
}

// recover times how long a router that is out has been well. Any relapse starts its hold-down again.
func (m *Monitor) recover(now float64, id site.RouterID, well bool) {
	r := &m.routers[id]
	switch {
	case !well:
		r.wellSince = never
		return
	case r.wellSince == never:
		r.wellSince = now
	}
	r.Reason = "it looks well, and awaits an end-to-end check"
	if !m.Due(now, id) {
		r.Reason = fmt.Sprintf("it looks well, and is held down for %g s before an end-to-end check", m.holdDown(id))
	}
	if r.checkNote != "" {
		r.Reason += "; last time, " + r.checkNote
	}
}

// Due reports whether a router that is out has been well for long enough to be checked.
func (m *Monitor) Due(now float64, id site.RouterID) bool {
	r := &m.routers[id]
	return r.State != site.RouterUp && !r.drained && r.wellSince != never && now-r.wellSince >= m.holdDown(id)
}

// holdDown is how long a router must be well before it is checked. It doubles with each recent fall, so that a flapping
// router does not keep changing every table. A net that has no router left does not wait.
func (m *Monitor) holdDown(id site.RouterID) float64 {
	r := &m.routers[id]
	if r.skipHold || m.Needed(id) {
		return 0
	}
	return min(math.Ldexp(m.limits.HoldDown, max(r.Falls-1, 0)), max(m.limits.MaxHoldDown, m.limits.HoldDown))
}
