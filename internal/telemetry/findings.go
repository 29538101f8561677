package telemetry

import (
	"fmt"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// Finding is something that an administrator should look at.
type Finding struct{ Kind, Subject, Detail string }

// Findings lists what is wrong with OSTs, and then with agents by name.
func (s *Snapshot) Findings() (findings []Finding) {
	machine := s.State.Site
	for i, o := range s.OSTs {
		state, described := s.State.OSTs[i], machine.OSTs[i]
		add := func(kind, format string, args ...any) {
			findings = append(findings, Finding{kind, describeOST(machine, site.OSTID(i)), fmt.Sprintf(format, args...)})
		}
		if state.Status != site.OSTActive {
			add("ost-unusable", "it is %s, and gets no new files", state.Status)
		}
		if o.SyncJournal {
			add("sync-journal", "it commits its journal synchronously, which can cost most of its write bandwidth; "+
				"on %s run: lctl set_param obdfilter.%s-OST%04x.sync_journal=0",
				machine.Servers[state.Server].Name, machine.Filesystems[described.Filesystem].Name, described.Index)
		}
		if o.Slowness > 0 {
			add("slow-ost", "it takes %.1f times as long for each MiB as its siblings' median, so plans count on %s; check its disks",
				o.Slowness, units.Rate(state.Bandwidth))
		}
	}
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
