package telemetry

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// Finding is something that an administrator should look at.
type Finding struct{ Kind, Subject, Detail string }

// Findings lists what is wrong with OSTs, then with servers, and then with agents by name.
func (s *Snapshot) Findings() (findings []Finding) {
	for id := range s.OSTs {
		findings = s.appendOSTFindings(findings, site.OSTID(id))
	}
	findings = append(findings, s.failovers()...)
	for n := range s.Nodes() {
		if len(n.Warnings) > 0 {
			findings = append(findings, Finding{"site-mismatch", n.Name, strings.Join(n.Warnings, "; ")})
		}
		for _, c := range n.Collectors {
			if n.Connected && c.Failing() {
				findings = append(findings, Finding{"collector-failing", n.Name, fmt.Sprintf("%s: %s: %s", c.Name, c.State, c.Detail)})
			}
		}
	}
	return findings
}

func (s *Snapshot) appendOSTFindings(findings []Finding, id site.OSTID) []Finding {
	machine, o, state := s.State.Site, &s.OSTs[id], s.State.OSTs[id]
	add := func(kind, format string, args ...any) {
		findings = append(findings, Finding{kind, describeOST(machine, id), fmt.Sprintf(format, args...)})
	}
	if o.Degraded == osthealth.Marked {
		add("ost-marked", "ostler has marked it degraded, so that Lustre gives it no new files: %s", cmp.Or(o.Health.Avoid, "the mark is due to be lifted"))
	}
	// Anybody may see findings on the page, so they leave out who gave an order and why.
	if why, _ := s.WhyUnusable(id); why != "" {
		add("ost-unusable", "it gets no new files: %s", why)
	}
	if o.SyncJournal {
		add("sync-journal", "it commits its journal synchronously, which can cost most of its write bandwidth; "+
			"on %s run: lctl set_param obdfilter.%s.sync_journal=0", machine.Servers[state.Server].Name, osthealth.Name(machine, id))
	}
	if o.Health.Verdict == osthealth.Slow {
		add("slow-ost", "%s, so plans count on %s; check its disks and its server", o.Health.Reason, units.Rate(min(state.Bandwidth, state.ReadBandwidth)))
	}
	if used, _ := osthealth.Used(state); used >= osthealth.NearlyFull || o.Health.Overfull {
		detail := fmt.Sprintf("it is %.0f%% full", 100*used)
		if days := o.Health.DaysUntilFull; days > 0 && days < 100 {
			detail += fmt.Sprintf(", and will be full in %.1f days", days)
		}
		if o.Health.Overfull {
			detail += fmt.Sprintf("; its peers are %.0f%% full, and 'ostler osts list' says how to even that out", 100*o.Health.UsualUsed)
		}
		add("ost-nearly-full", "%s", detail)
	}
	return findings
}

// WhyUnusable says why an OST gets no new files, unless that is by ostler's own mark, and by which order if any.
func (s *Snapshot) WhyUnusable(id site.OSTID) (why string, by osthealth.Order) {
	switch o, status := &s.OSTs[id], s.State.OSTs[id].Status; {
	case o.Drained.Given():
		return "drained", o.Drained
	case status != site.OSTActive && status != site.OSTDegraded:
		return "it is " + string(status), by
	case o.Avoided.Given():
		return "avoided", o.Avoided
	case status == site.OSTDegraded && o.Degraded != osthealth.Marked:
		return "it is degraded", by
	}
	return "", by
}

// WhyAvoided says why an OST should get no new files, whether or not Lustre has been told. It is empty for most.
func (s *Snapshot) WhyAvoided(id site.OSTID) string {
	why, order := s.WhyUnusable(id)
	if order.Given() {
		return why + " by " + order.String()
	}
	return cmp.Or(why, s.OSTs[id].Health.Avoid)
}

// failovers has a finding for each server that has OSTs which the site gives to another.
func (s *Snapshot) failovers() (findings []Finding) {
	machine := s.State.Site
	guests, crowding := make([][]site.OSTID, len(machine.Servers)), make([]float64, len(machine.Servers))
	for id, o := range s.State.OSTs {
		crowding[o.Server] = math.Max(crowding[o.Server], s.OSTs[id].Health.Crowding)
		if o.Server != machine.OSTs[id].Server {
			guests[o.Server] = append(guests[o.Server], site.OSTID(id))
		}
	}
	for server, osts := range guests {
		if len(osts) == 0 {
			continue
		}
		var names []string
		for _, id := range osts[:min(len(osts), 8)] {
			names = append(names, osthealth.Name(machine, id))
		}
		if len(osts) > len(names) {
			names = append(names, fmt.Sprintf("and %d more", len(osts)-len(names)))
		}
		detail := fmt.Sprintf("it has taken over %s from %s", strings.Join(names, ", "), machine.Servers[machine.OSTs[osts[0]].Server].Name)
		if crowding[server] >= 1.05 {
			detail += fmt.Sprintf(", which makes all of its OSTs up to %.1f times slower (modelled)", crowding[server])
		}
		findings = append(findings, Finding{"failover", "server " + machine.Servers[server].Name, detail + "; fail back, or correct the site"})
	}
	return findings
}
