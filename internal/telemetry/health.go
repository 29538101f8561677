package telemetry

import (
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// facts returns what the monitor of health needs to know of an OST.
func (o *ost) facts(now time.Time) osthealth.Facts {
	facts := osthealth.Facts{OSTState: o.OSTState, Medium: o.medium, Degraded: o.Degraded}
	if within(o.measuredAt, freshFor, now) {
		facts.Load, facts.Reads, facts.LoadKnown = o.Read+o.Write, o.Read, true
	}
	return facts
}

// judgeOSTs brings each OST's health up to date, and with it the capacity that plans count on.
func (t *Tracker) judgeOSTs(now time.Time) {
	for id := range t.osts {
		t.health.Update(site.OSTID(id), t.osts[id].facts(now))
	}
	changed := t.health.Tick(now, t.pools)
	if changed {
		t.revision++
	}
	for i := range t.osts {
		id, o := site.OSTID(i), &t.osts[i]
		health := t.health.Health(id)
		was, is := o.Health.Verdict == osthealth.Slow, health.Verdict == osthealth.Slow
		if is && !was {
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
