package telemetry

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// timedReport has four OSTs of oss1, of which number 8 takes eight times as long.
func timedReport(source Source) *Report {
	report := &Report{}
	for index, seconds := range map[int]float64{0: 0.5, 4: 0.5, 8: 4, 12: 0.5} {
		report.OSTs = append(report.OSTs, OSTReport{
			Filesystem: "scratch", Index: index, Source: source, Status: active, Write: new(1e7),
			Timings: []osthealth.Timing{{Work: osthealth.Writes, Requests: 12, Bytes: 5e7, Seconds: seconds, Interval: 5, Depth: 1}},
		})
	}
	return report
}

func (r *rig) wantFindings(want ...string) {
	r.t.Helper()
	var got []string
	for _, finding := range r.snapshot().Findings() {
		got = append(got, finding.Kind+" "+finding.Subject)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("findings = %q, want %q", got, want)
	}
}

func TestASlowOSTHasItsMeasuredBandwidthUntilItIsTriedAgain(t *testing.T) {
	r := newRig(t, "oss1")
	for range 8 {
		r.report("oss1", timedReport(FromServer))
		r.wait(5 * time.Second)
	}
	r.wantFindings("slow-ost OST 8 of scratch")
	marked := ostReport(FromServer, 8, degraded)
	marked.OSTs[0].Degraded = osthealth.Marked
	r.report("oss1", marked)
	r.wait(time.Second)
	r.wantFindings("ost-marked OST 8 of scratch", "slow-ost OST 8 of scratch")
	for _, r := range []*rig{r, r.next()} {
		if slow, well := r.ost(8).Bandwidth, r.ost(0).Bandwidth; math.Abs(slow-1e8) > 1 || well != 0 || r.snapshot().OSTs[r.id(8)].Health.Avoid == "" {
			t.Errorf("the slow OST has %g and another %g; want an eighth of 8e8 and avoided, and none", slow, well)
		}
	}
	r.wait(osthealth.DefaultLifetime)
	if got := r.ost(8).Bandwidth; got != 0 {
		t.Errorf("long after its last I/O the OST has %g, want it tried again", got)
	}
}

func TestOnlyClientsThatWereAskedAreBelieved(t *testing.T) {
	r := newRig(t, "oss1", "nid000")
	untimed := timedReport(FromServer)
	for i := range untimed.OSTs {
		untimed.OSTs[i].Timings = nil
	}
	for _, want := range [][]string{nil, {"slow-ost OST 8 of scratch"}} {
		for range 10 {
			r.report("oss1", untimed)
			r.report("nid000", timedReport(FromClient))
			r.wait(5 * time.Second)
		}
		r.wantFindings(want...)
		r.report("nid000", &Report{Inventory: &Inventory{Filesystems: []string{"scratch"}}})
	}
	nonsense := timedReport(FromServer)
	nonsense.OSTs[0].Timings[0].Seconds = math.NaN()
	if err := r.Report(r.now, "oss1", nonsense); err == nil {
		t.Error("a time that is no number was taken")
	}
}

func TestIdleTimersGiveWayToNodesWithTraffic(t *testing.T) {
	r := newRig(t)
	var names []string
	for _, n := range r.site.Nodes {
		if n.Role == site.RoleCompute && len(names) < timingClientsWanted+4 {
			names = append(names, n.Name)
			if _, _, err := r.Register(r.now, Registration{Name: n.Name, Protocol: 1}); err != nil {
				t.Fatal(err)
			}
			r.report(n.Name, &Report{Inventory: &Inventory{Filesystems: []string{"scratch"}}, Sent: new(0.0)})
		}
	}
	last := names[len(names)-1]
	r.wait(time.Second)
	r.report(last, &Report{Sent: new(1e8)})
	for _, want := range []bool{false, true} {
		r.wait(40 * time.Second)
		if got := fmt.Sprint(len(r.timing.active), r.Times(last)); got != fmt.Sprint(timingClientsWanted, want) {
			t.Errorf("the number of timers, and whether the busy node is one: %s, want %d %v", got, timingClientsWanted, want)
		}
	}
}

func TestAFullOSTAndAFailoverAreFindings(t *testing.T) {
	r := newRig(t, "oss1", "oss2")
	full := ostReport(FromServer, 4, active)
	full.OSTs[0].Capacity, full.OSTs[0].Free = new(uint64(100)), new(uint64(4))
	r.report("oss1", full)
	r.report("oss2", trafficReport(1e8, 0))
	r.wait(time.Second)
	r.wantFindings("ost-nearly-full OST 4 of scratch", "failover server oss2")
}
