package osthealth

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

const (
	rated    = 1e9
	interval = 5 * time.Second
)

// newSite has one file system, with so many servers that each have so many OSTs and can just carry them.
func newSite(servers, each int) *site.Site {
	s := &site.Site{Fabric: sitetest.Small().Fabric, Filesystems: []site.Filesystem{{Name: "fs"}}}
	for server := range servers {
		s.Servers = append(s.Servers, site.Server{Name: fmt.Sprint("oss", server), Bandwidth: float64(each) * rated})
		for range each {
			s.OSTs = append(s.OSTs, site.OST{Index: len(s.OSTs), Server: site.ServerID(server), Bandwidth: rated})
		}
	}
	s.Index()
	return s
}

// load is what an OST does in an interval: requests of a size at a depth, each of which takes so long.
type load struct{ depth, size, seconds float64 }

var (
	light = load{1, 4 << 20, 0.032}
	busy  = load{32, 4 << 20, 0.14}
	idle  = load{}
)

func (l load) times(slowness float64) load { return load{l.depth, l.size, l.seconds * slowness} }

func (l load) timing() Timing {
	requests := math.Ceil(l.depth * interval.Seconds() / l.seconds)
	return Timing{Writes, requests, requests * l.size, requests * l.seconds, interval.Seconds(), l.depth}
}

// rig is a monitor with a clock, whose OSTs all have a light load and are half full until a test says otherwise.
type rig struct {
	*Monitor
	t     *testing.T
	now   time.Time
	loads []load
	facts []Facts
	// client, if it is set, gives the timings in place of the disks.
	client string
	pools  map[site.Pool][]int
}

func newRig(t *testing.T, s *site.Site) *rig {
	r := &rig{Monitor: NewMonitor(s), t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), loads: slices.Repeat([]load{light}, len(s.OSTs))}
	for _, o := range s.OSTs {
		r.facts = append(r.facts, Facts{OSTState: site.OSTState{Status: site.OSTActive, Server: o.Server, Capacity: 1e14, Free: 5e13}, LoadKnown: true})
	}
	return r
}

func (r *rig) run(span time.Duration) {
	for end := r.now.Add(span); r.now.Before(end); {
		r.now = r.now.Add(interval)
		var timings []Timed
		for id, l := range r.loads {
			r.facts[id].Load = 0
			if l != idle {
				timings = append(timings, Timed{site.OSTID(id), l.timing()})
				r.facts[id].Load = l.timing().Bytes / interval.Seconds()
			}
			r.Update(site.OSTID(id), r.facts[id])
		}
		r.Tick(r.now, r.pools)
		r.Observe(r.now, r.client, timings)
		r.Tick(r.now, r.pools)
	}
}

func (r *rig) fill(id int, share float64) { r.facts[id].Free = int64((1 - share) * 1e14) }

func (r *rig) avoided() (ids []int) {
	for id, h := range r.health {
		if h.Avoid != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *rig) wantAvoided(want ...int) {
	r.t.Helper()
	if got := r.avoided(); !slices.Equal(got, want) {
		r.t.Errorf("OSTs %v are avoided, want %v", got, want)
	}
}

func (r *rig) wantVerdict(id int, want Verdict) {
	r.t.Helper()
	if got := r.health[id]; got.Verdict != want {
		r.t.Errorf("OST %d is %+v, want %s", id, got, want)
	}
}
