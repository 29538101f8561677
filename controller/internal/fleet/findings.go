package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	paceSamples = 6 // reports with I/O before an OST is compared with others
	slowFactor  = 3
)

// pace is a moving average of an OST's service time, and of the load under which it was measured.
type pace struct {
	secondsPerMebibyte, load float64
	samples                  int
}

func (p *pace) add(secondsPerMebibyte, load float64) {
	if !(secondsPerMebibyte > 0) || math.IsInf(secondsPerMebibyte, 0) {
		return
	}
	p.samples++
	weight := 1 / float64(min(p.samples, 2*paceSamples))
	p.secondsPerMebibyte += weight * (secondsPerMebibyte - p.secondsPerMebibyte)
	p.load += weight * (load - p.load)
}

// Findings lists what an administrator should look at: OSTs first, then agents by name.
func (f *Fleet) Findings() []*pb.Finding {
	f.mu.Lock()
	defer f.mu.Unlock()
	var findings []*pb.Finding
	for i := range f.site.Filesystems {
		findings = append(findings, f.ostFindings(&f.site.Filesystems[i])...)
	}
	ofOSTs := len(findings)
	for name, a := range f.agents {
		if len(a.warnings) > 0 {
			findings = append(findings, &pb.Finding{Kind: "site-mismatch", Subject: name, Detail: strings.Join(a.warnings, "; ")})
		}
		for _, c := range a.collectors {
			if a.connected && failing(c) {
				findings = append(findings, &pb.Finding{Kind: "collector-failing", Subject: name,
					Detail: fmt.Sprintf("%s: %s: %s", c.GetName(), stateName(c.GetState()), c.GetDetail())})
			}
		}
	}
	slices.SortStableFunc(findings[ofOSTs:], func(a, b *pb.Finding) int { return cmp.Compare(a.GetSubject(), b.GetSubject()) })
	return findings
}

func stateName(state pb.CollectorState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "COLLECTOR_STATE_"))
}

func (f *Fleet) ostFindings(fs *site.Filesystem) (findings []*pb.Finding) {
	// Times are scaled by each OST's bandwidth in the site, so that a disk among flash is not slow for being a disk.
	scaled := func(id site.OSTID) float64 { return f.osts[id].pace.secondsPerMebibyte * f.site.OSTs[id].Bandwidth }
	var times, loads []float64
	for _, id := range fs.OSTs {
		if p := f.osts[id].pace; p.samples >= paceSamples {
			times, loads = append(times, scaled(id)), append(loads, p.load)
		}
	}
	slices.Sort(times)
	slices.Sort(loads)
	for _, id := range fs.OSTs {
		add := func(kind, detail string) {
			findings = append(findings, &pb.Finding{Kind: kind, Subject: f.site.Describe(f.site.Resource(site.KindOST, int(id))), Detail: detail})
		}
		o := &f.osts[id]
		if o.status != site.OSTActive {
			add("ost-unusable", fmt.Sprintf("it is %s, and gets no new files", o.status))
		}
		if o.syncJournal {
			add("sync-journal", fmt.Sprintf("it commits its journal synchronously, which can cost most of its write bandwidth; "+
				"on %s run: lctl set_param obdfilter.%s-OST%04x.sync_journal=0", f.site.Servers[o.server].Name, fs.Name, f.site.OSTs[id].Index))
		}
		// An OST that is slow because it is given more work is busy, not faulty.
		if n := len(times); n >= 3 && o.pace.samples >= paceSamples && scaled(id) > slowFactor*times[n/2] && o.pace.load <= 1.5*loads[n/2] {
			add("slow-ost", fmt.Sprintf("it takes %.1f times as long for each MiB as its siblings' median, at %s; check its disks",
				scaled(id)/times[n/2], units.Rate(o.pace.load)))
		}
	}
	return findings
}
