package osthealth

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
)

func TestSlowIsToldFromBusyAndFromIdle(t *testing.T) {
	for name, tt := range map[string]struct {
		load load
		want Verdict
	}{
		"like the rest":                    {light, Well},
		"idle":                             {idle, Idle},
		"busy":                             {busy, Busy},
		"a queue of hundreds":              {load{400, 4 << 20, 1.7}, Busy},
		"larger requests":                  {load{1, 16 << 20, 0.12}, Well},
		"small requests that each seek":    {load{1, 4 << 10, 0.2}, Idle},
		"one row higher in the histogram":  {light.times(2), Well},
		"ten times slower":                 {light.times(10), Slow},
		"ten times slower, and backed up":  {busy.times(10), Slow},
		"as much load, in a longer queue":  {load{8, 4 << 20, 0.32}, Slow},
		"four times slower, larger writes": {load{1, 8 << 20, 0.256}, Slow},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, newSite(4, 4))
			r.loads[3], r.loads[9] = tt.load, busy
			r.run(time.Minute)
			r.wantVerdict(3, tt.want)
			r.wantVerdict(9, Busy)
			if avoided := r.health[3].Avoid != ""; avoided != (tt.want == Slow) {
				t.Errorf("it is %+v", r.health[3])
			}
		})
	}
}

func TestLoadWithoutTimingsIsUnknownUnlessItShowsTheSpeed(t *testing.T) {
	s := newSite(4, 4)
	rated := s.OSTs[3].Bandwidth
	s.OSTs[3].ReadBandwidth = 2 * rated
	for _, tt := range []struct {
		reads, writes float64
		want          Verdict
	}{{0, 0, Idle}, {0, 0.3, Unknown}, {0, 1, Busy}, {1, 0, Unknown}, {2, 0, Busy}} {
		r := newRig(t, s)
		r.facts[3].Reads, r.facts[3].Load = tt.reads*rated, (tt.reads+tt.writes)*rated
		r.Update(3, r.facts[3])
		r.Tick(r.now, nil)
		if got := r.Health(3).Verdict; got != tt.want {
			t.Errorf("with reads of %g and writes of %g times its write bandwidth, it is %s, want %s", tt.reads, tt.writes, got, tt.want)
		}
	}
}

func TestASlowOSTHasItsMeasuredCapacityAlsoForTheNextLeader(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[3] = light.times(10)
	r.run(time.Minute)
	next := newRig(t, r.site)
	next.now, next.loads[3] = r.now, idle
	next.Restore(r.now, 3, r.Memory(3))
	next.run(interval)
	for _, h := range []Health{r.health[3], next.health[3]} {
		if math.Abs(h.Bandwidth/(rated/10)-1) > 0.01 || h.ReadBandwidth != h.Bandwidth || h.Avoid == "" || h.Since != r.health[3].Since {
			t.Errorf("it is %+v, want it avoided with a tenth of its bandwidth", h)
		}
	}
}

func TestAShortStallIsForgiven(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	for range 20 {
		r.loads[3] = light.times(20)
		r.run(20 * time.Second)
		r.wantAvoided()
		r.loads[3] = light
		r.run(20 * time.Second)
	}
}

func TestDisksAreNotComparedWithFlash(t *testing.T) {
	for name, tell := range map[string]func(r *rig, id int){
		"by the server": func(r *rig, id int) { r.facts[id].Medium = Disk },
		"by the site":   func(r *rig, id int) { r.site.OSTs[id].Bandwidth = rated / 4 },
		"by a pool": func(r *rig, id int) {
			r.pools = map[site.Pool][]int{{Filesystem: "fs", Name: "disk"}: {12, 13, 14, 15}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, newSite(4, 4))
			for id := 12; id < 16; id++ {
				tell(r, id)
				r.loads[id] = light.times(8)
			}
			r.run(2 * time.Minute)
			r.wantAvoided()
			r.loads[13] = light.times(80)
			r.run(time.Minute)
			r.wantAvoided(13)
		})
	}
}

func TestAnOSTOfASmallPoolIsJudgedButNotMarked(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.pools = map[site.Pool][]int{{Filesystem: "fs", Name: "pair"}: {2, 3}}
	r.loads[3] = light.times(10)
	r.run(time.Minute)
	r.wantVerdict(3, Slow)
	r.wantAvoided()
}

func TestAClientIsComparedOnlyWithItself(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.client = "near"
	r.run(time.Minute)
	r.client = "far"
	for id := range r.loads {
		r.loads[id] = idle
	}
	r.loads[0], r.loads[5], r.loads[10], r.loads[15] = light.times(10), light.times(10), light.times(10), light.times(10)
	r.run(2 * time.Minute)
	r.wantAvoided()
	r.loads[5] = light.times(50)
	r.run(time.Minute)
	r.wantAvoided(5)
}

func TestAClientThatWaitsBehindOthersFindsNothingSlow(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.run(interval)
	for range 24 {
		r.now = r.now.Add(interval)
		r.facts[3].Load = 0.6 * rated
		r.Update(3, r.facts[3])
		r.Observe(r.now, "n1", []Timed{{1, light.timing()}, {2, light.timing()}, {3, light.times(10).timing()}})
		r.Tick(r.now, nil)
	}
	r.wantVerdict(3, Well)
}

func TestItTakesTwoClientsToOverruleHealthyDisks(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[3] = load{1, 1 << 20, 0.03}
	for _, client := range []string{"n1", "n2"} {
		r.wantAvoided()
		for range 24 {
			r.run(interval)
			r.Observe(r.now, client, []Timed{{1, light.timing()}, {2, light.timing()}, {3, light.times(10).timing()}})
		}
	}
	r.wantAvoided(3)
}

func TestAnIdleSlowOSTIsTriedAgainLessAndLessOften(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[3] = light.times(10)
	r.run(time.Minute)
	for _, pause := range []time.Duration{10 * time.Minute, 20 * time.Minute, 40 * time.Minute} {
		r.loads[3] = idle
		r.run(pause)
		r.wantAvoided(3)
		r.run(interval)
		r.wantAvoided()
		r.wantVerdict(3, OnTrial)
		r.loads[3] = light.times(10)
		r.run(proofOnTrial)
		r.wantAvoided(3)
	}
	r.loads[3] = idle
	r.run(81 * time.Minute)
	r.loads[3] = light
	r.run(20 * time.Second)
	r.wantVerdict(3, Well)
}

func TestOnlyRequestsLikeThoseThatWereSlowClearAnOST(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[3] = light.times(10)
	r.run(time.Minute)
	r.loads = slices.Repeat([]load{{1, 4 << 10, 0.001}}, 16)
	r.run(5 * time.Minute)
	r.wantAvoided(3)
	r.loads = slices.Repeat([]load{light}, 16)
	r.run(20 * time.Second)
	r.wantAvoided(3)
	r.run(20 * time.Second)
	r.wantAvoided()
}

// The figures are those measured on real Lustre, where marking one of 8 OSTs helped if it was five times slower,
// and cost a job of 8 files time if it was 1.5 times slower.
func TestTheModelAgreesWithRealLustre(t *testing.T) {
	healthy := slices.Repeat([]float64{1}, 7)
	with := func(slowness float64) []float64 { return append([]float64{slowness}, healthy...) }
	if slow, marked := roundRobinTime(with(5), 16), roundRobinTime(healthy, 16); math.Abs(slow-10)+math.Abs(marked-3) > 1e-9 {
		t.Errorf("16 files take %g, and %g after the mark; want 10 and 3", slow, marked)
	}
	if slow, marked := roundRobinTime(with(1.5), 8), roundRobinTime(healthy, 8); math.Abs(slow-1.5)+math.Abs(marked-2) > 1e-9 {
		t.Errorf("8 files take %g, and %g after the mark; want 1.5 and 2", slow, marked)
	}
}

func TestAFailoverIsMarkedOnlyWhereJobsGain(t *testing.T) {
	for name, tt := range map[string]struct {
		serverBandwidth float64
		want            []int
	}{"twice slower": {2 * rated, []int{0, 1}}, "a little slower": {3.5 * rated, nil}, "no slower": {4 * rated, nil}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(8, 2)
			s.Servers[1].Bandwidth = tt.serverBandwidth
			r := newRig(t, s)
			r.facts[0].Server, r.facts[1].Server = 1, 1
			r.run(time.Minute)
			r.wantAvoided(tt.want...)
			if got, want := r.health[2].Crowding, 4*rated/tt.serverBandwidth; math.Abs(got-want) > 1e-9 {
				t.Errorf("the server's own OST is %g times slower, want %g", got, want)
			}
			r.facts[0].Server, r.facts[1].Server = 0, 0
			r.run(interval)
			r.wantAvoided()
		})
	}
}

func TestAFullOSTIsMarkedByItsSpaceAlone(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[3] = idle
	for _, step := range []struct {
		used float64
		want []int
	}{{0.78, nil}, {0.82, []int{3}}, {0.78, []int{3}}, {0.7, nil}} {
		r.fill(3, step.used)
		r.run(interval)
		r.wantAvoided(step.want...)
	}
	for id := range r.facts {
		r.fill(id, 0.94)
	}
	r.fill(3, 0.97)
	r.run(interval)
	r.wantAvoided()
}

func TestDaysUntilFull(t *testing.T) {
	r := newRig(t, newSite(1, 4))
	r.run(interval)
	for hour := 1; hour <= 48; hour++ {
		r.now = r.now.Add(time.Hour - interval)
		r.fill(3, 0.5+0.05*float64(hour)/24)
		r.run(interval)
	}
	if filling, steady := r.health[3].DaysUntilFull, r.health[2].DaysUntilFull; math.Abs(filling-8) > 0.01 || steady != 0 {
		t.Errorf("the OSTs are full in %g and %g days, want 8 and never", filling, steady)
	}
}

func TestAtMostAQuarterOfAPoolIsDegraded(t *testing.T) {
	s := newSite(8, 4)
	s.Filesystems[0].Pools = map[string][]int{"small": {0, 1, 2, 3, 4, 5, 6, 7}}
	r := newRig(t, s)
	r.fill(1, 0.9)
	r.fill(2, 0.99)
	r.fill(3, 0.96)
	r.run(interval)
	r.wantAvoided(2, 3)
	if got := r.health[1].Spared; !strings.Contains(got, "a quarter of pool fs.small") {
		t.Errorf("the third is spared since %q", got)
	}
	// ostler's own marks change nothing, but somebody else's takes one's place.
	r.facts[2].Status, r.facts[2].Degraded = site.OSTDegraded, Marked
	r.run(interval)
	r.wantAvoided(2, 3)
	r.facts[7].Status, r.facts[7].Degraded = site.OSTDegraded, Foreign
	r.run(interval)
	r.wantAvoided(2)
}

func TestNothingNewIsMarkedWhenMostLookBad(t *testing.T) {
	r := newRig(t, newSite(4, 4))
	r.loads[15] = light.times(100)
	r.run(time.Minute)
	r.site.Servers[3].Bandwidth = 100 * rated
	for id := range 4 {
		r.loads[id], r.facts[id+4].Server = light.times(10), 3
	}
	r.run(2 * time.Minute)
	r.wantAvoided(15)
	if got := r.health[0]; got.Verdict != Slow || !strings.Contains(got.Spared, "look bad at once") {
		t.Errorf("a slow OST is %+v, want it spared", got)
	}
}

func BenchmarkAnIntervalOf2016OSTs(b *testing.B) {
	r := newRig(nil, newSite(288, 7))
	for id := 0; id < len(r.loads); id += 100 {
		r.loads[id] = light.times(10)
	}
	r.run(time.Minute)
	for b.Loop() {
		r.run(interval)
	}
}
