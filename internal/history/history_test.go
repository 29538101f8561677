package history

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
)

var alice, bob = new(uint32(1000)), new(uint32(2000))

func near(got, want float64) bool { return math.Abs(got-want) <= 0.01*want }

func TestTop(t *testing.T) {
	r := newRig(t)
	r.unlisted = 1e6
	r.jobs = map[string]load{
		"wide": {uid: alice, writes: on(10e6)}, "narrow": {uid: bob, writes: map[int]float64{3: 50e6, 7: 20e6}},
		"find": {uid: alice, operations: 900},
	}
	r.run(10 * time.Second)
	for name, tt := range map[string]struct {
		query TopQuery
		want  string
	}{
		"by bandwidth": {TopQuery{}, "wide 160/0, narrow 70/0, find 0/900, rest 16/0"},
		"by metadata":  {TopQuery{Sort: "metadata", Limit: 2}, "find 0/900, wide 160/0, rest 86/0"},
		"by user":      {TopQuery{By: "user"}, "1000 160/900, 2000 70/0, rest 16/0"},
		"by OST":       {TopQuery{By: "ost", Limit: 2}, "scratch-OST0003 61/0, scratch-OST0007 31/0, rest 154/900"},
		"by server":    {TopQuery{By: "server", Limit: 1}, "oss4 114/0, rest 132/900"},
		"an MDS":       {TopQuery{By: "server", Sort: "metadata", Limit: 1}, "mds1 0/900, rest 246/0"},
		"on one OST":   {TopQuery{OST: "scratch-OST0000"}, "wide 160/0, rest 86/900"},
		"for a user":   {TopQuery{Sees: func(uid *uint32) bool { return *uid == *bob }}, "narrow 70/0, rest 176/900"},
		"in the past":  {TopQuery{At: r.clock.Add(-5 * time.Second)}, "wide 160/0, narrow 70/0, find 0/900, rest 16/0"},
	} {
		top := r.top(tt.query)
		var rows []string
		for _, row := range append(top.Rows, Row{Name: "rest", Rates: top.Rest}) {
			rows = append(rows, fmt.Sprintf("%s %.0f/%.0f", row.Name, row.Bytes()/1e6, row.Operations))
		}
		if got := strings.Join(rows, ", "); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
	if got, want := r.top(TopQuery{}).Rows[1].Parts, []Part{{"scratch-OST0003", 50e6}, {"scratch-OST0007", 20e6}}; !slices.Equal(got, want) {
		t.Errorf("the narrow job loads %v, want %v", got, want)
	}
	if got, want := r.top(TopQuery{By: "server"}).Rows[0].Parts, []Part{{"narrow", 70e6}, {"wide", 40e6}}; !slices.Equal(got, want) {
		t.Errorf("oss4 has %v, want %v", got, want)
	}
	for _, by := range []string{"job", "user", "ost", "server"} {
		rows := r.top(TopQuery{By: by, Sees: func(uid *uint32) bool { return *uid == *bob }}).Rows
		if text := fmt.Sprint(rows); strings.Contains(text, "wide") || strings.Contains(text, "find") || strings.Contains(text, "{1000") {
			t.Errorf("by %s, one user is shown another: %s", by, text)
		}
	}
	if _, err := r.Top(r.newest, TopQuery{At: r.clock.Add(-time.Hour)}); !errors.Is(err, ErrForgotten) {
		t.Errorf("before the first sample: got %v, want %v", err, ErrForgotten)
	}
}

func TestWhatHoldsAJobBack(t *testing.T) {
	for name, tt := range map[string]struct {
		play func(r *rig)
		want string // the job's holds, the gravest first
	}{
		"nothing": {func(r *rig) { r.jobs["job"] = load{writes: on(10e6), operations: 20} }, ""},
		"a log file makes small requests, but few": {func(r *rig) { r.jobs["job"] = load{writes: on(1000, 0), request: 500} }, ""},
		"a slow OST":                      {func(r *rig) { r.jobs["job"], r.slowness = load{writes: on(10e6)}, map[int]float64{5: 10} }, "slow-ost scratch-OST0005"},
		"a slow OST that it does not use": {func(r *rig) { r.jobs["job"], r.slowness = load{writes: on(10e6, 1)}, map[int]float64{5: 10} }, ""},
		"an OST that is found slow just after it": {func(r *rig) {
			r.jobs["job"] = load{writes: on(10e6)}
			r.run(10 * time.Second)
			r.jobs = nil
			r.run(40 * time.Second)
			r.slowness = map[int]float64{5: 10}
		}, "slow-ost? scratch-OST0005"},
		"an OST that turns slow long after it": {func(r *rig) {
			r.jobs["job"] = load{writes: on(10e6)}
			r.run(10 * time.Second)
			r.jobs = nil
			r.run(3 * time.Minute)
			r.slowness = map[int]float64{5: 10}
		}, ""},
		"a slow OST is graver than a neighbour": {func(r *rig) {
			r.jobs["job"], r.jobs["hog"], r.slowness = load{writes: on(10e6)}, load{writes: on(0.9*r.capacity(), 2)}, map[int]float64{5: 10}
		}, "slow-ost scratch-OST0005, busy-neighbour scratch-OST0002 hog"},
		"a neighbour with room to spare": {func(r *rig) {
			r.jobs["job"], r.jobs["hog"] = load{writes: on(10e6)}, load{writes: on(0.4*r.capacity(), 2)}
		}, ""},
		"a neighbour that fills the server": {func(r *rig) {
			r.jobs["job"], r.jobs["hog"] = load{writes: on(10e6, 0)}, load{writes: on(r.site.Servers[0].Bandwidth/3, 4, 8, 12)}
		}, "busy-neighbour oss1 hog"},
		"a neighbour on the MDT": {func(r *rig) {
			r.jobs["job"], r.jobs["hog"] = load{operations: 10, opSeconds: 0.02}, load{operations: 20000, opSeconds: 0.02}
		}, "busy-neighbour scratch-MDT0000 hog"},
		"one stripe":            {func(r *rig) { r.jobs["job"] = load{writes: on(0.95*r.capacity(), 2)} }, "few-stripes scratch-OST0002"},
		"every OST, all full":   {func(r *rig) { r.jobs["job"] = load{writes: on(0.95 * r.capacity())} }, ""},
		"small requests":        {func(r *rig) { r.jobs["job"] = load{writes: on(1e6), request: 4096} }, "small-requests"},
		"many small files":      {func(r *rig) { r.jobs["job"] = load{writes: on(1e5), request: 4096, operations: 800} }, "metadata, small-requests"},
		"many files, but large": {func(r *rig) { r.jobs["job"] = load{writes: on(50e6), operations: 200} }, ""},
		"its router is lost": {func(r *rig) {
			r.jobs["job"], r.down = load{writes: on(10e6)}, []string{"nid010"}
			r.bookings = []Booking{{ID: "job", StatsID: "job", Nodes: "nid[000-007]"}}
		}, "lost-router nid010"},
		"another's router is lost": {func(r *rig) {
			r.jobs["job"], r.down = load{writes: on(10e6)}, []string{"nid106"}
			r.bookings = []Booking{{ID: "job", StatsID: "job", Nodes: "nid[000-007]"}}
		}, ""},
		"a router is lost, and its nodes are unknown": {func(r *rig) { r.jobs["job"], r.down = load{writes: on(10e6)}, []string{"nid106"} }, "lost-router? nid106"},
		"a router to other OSTs is lost":              {func(r *rig) { r.jobs["job"], r.down = load{writes: on(10e6, 2)}, []string{"nid106"} }, ""},
		"a router was lost long ago": {func(r *rig) {
			r.down = []string{"nid010"}
			r.run(5 * time.Minute)
			r.crash()
			r.jobs["job"] = load{writes: on(10e6)}
		}, ""},
		"an outage that it waits for": {func(r *rig) {
			r.jobs["job"] = load{writes: on(10e6, 1)}
			r.run(10 * time.Second)
			r.inactive = map[int]bool{1: true}
			r.run(10 * time.Minute)
			r.inactive = nil
		}, "lost-ost scratch-OST0001"},
		"a failover": {func(r *rig) {
			r.moved = map[int]string{1: "oss1", 5: "oss1", 9: "oss1", 13: "oss1"}
			r.jobs["job"] = load{writes: on(r.site.Servers[0].Bandwidth / 8)}
		}, "failover oss1"},
		"one stripe on a doubled-up server": {func(r *rig) {
			r.moved = map[int]string{1: "oss1", 5: "oss1", 9: "oss1", 13: "oss1"}
			r.jobs["job"] = load{writes: on(0.95*r.capacity(), 1)}
		}, "few-stripes scratch-OST0001"},
	} {
		r := newRig(t)
		tt.play(r)
		r.run(20 * time.Second)
		holds := r.job("job").Holds
		slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(b.Gravity(), a.Gravity()) })
		var got []string
		for _, h := range holds {
			if h.Unsure {
				h.Kind += "?"
			}
			got = append(got, strings.TrimSpace(fmt.Sprint(h.Kind, " ", h.Subject, " ", h.Neighbour)))
		}
		if got := strings.Join(got, ", "); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestAJobsUser(t *testing.T) {
	r := newRig(t)
	r.bookings = []Booking{{ID: "mine", StatsID: "7", Owner: bob}, {ID: "step", StatsID: "8", Owner: bob}}
	for _, l := range []load{{uid: new(uint32(0)), operations: 5}, {uid: alice, writes: on(10e6)}, {uid: bob, writes: on(1e6)}} {
		r.jobs = map[string]load{"7": l, "8": {writes: on(1e6)}}
		r.run(10 * time.Second)
	}
	if s := r.job("7"); *s.Owner() != *alice || s.Booking != "" {
		t.Errorf("job 7 is of %d and booked as %q, want of the user who did most of it, and not booked", *s.Owner(), s.Booking)
	}
	if s, _ := r.Booked("step"); s.ID != "8" || *s.Owner() != *bob || !s.Running {
		t.Errorf("the booking has %+v, want job 8, running, and of its owner", s)
	}
}

func TestASummaryOutlastsPausesAndLeaders(t *testing.T) {
	r := newRig(t)
	start := r.clock
	burst := func() {
		r.jobs = map[string]load{"7": {uid: alice, writes: on(100e6, 1, 2), operations: 10}}
		r.run(time.Minute)
		r.jobs = nil
		r.run(10 * time.Second)
	}
	burst()
	r.crash()
	burst()
	r.step(2 * time.Hour)
	if len(r.open) > 0 || r.job("7").Running {
		t.Errorf("after two idle hours the job is still followed")
	}
	r.crash()
	burst()
	s := r.job("7")
	var plotted float64
	for _, p := range s.Points() {
		plotted += p.Bytes * p.To.Sub(p.From).Seconds()
	}
	if s.Written != 36e9 || !near(plotted, 36e9) || s.Operations != 1800 || s.BusySeconds != 180 || s.OSTs != 2 ||
		!near(s.RequestBytes(), 1<<20) || !s.First.Equal(start) || *s.UID != *alice || len(s.Timeline) > timelinePoints {
		t.Errorf("three minutes at 200 MB/s gave %+v, with %g bytes on its timeline", s, plotted)
	}
	r.step(2 * time.Hour)
	r.crash()
	r.step(6 * day)
	r.job("7")
	r.step(2 * day)
	r.save(true)
	if _, found := r.Job("7"); found || len(r.stored) > 2 {
		t.Errorf("after eight days the job is remembered (%v), with %d stored values", found, len(r.stored))
	}
}

func TestEvents(t *testing.T) {
	r := newRig(t)
	r.jobs["7"] = load{writes: on(10e6)}
	r.run(10 * time.Second)
	began := r.clock.Add(Step)
	r.slowness, r.down = map[int]float64{5: 10}, []string{"nid042"}
	for _, r.reason = range []string{"its link is down", "it looks well again"} {
		r.run(10 * time.Second)
	}
	r.down = nil
	r.run(20 * time.Second)
	// The next leader takes a while to find the OST slow again.
	r.crash()
	r.slowness = nil
	r.run(20 * time.Second)
	r.slowness = map[int]float64{5: 10}
	r.run(2 * time.Minute)

	events := r.Events(time.Time{}, time.Time{}, "", 10)
	if len(events) != 2 {
		t.Fatalf("got %+v, want two events", events)
	}
	if e := events[0]; e.Kind != slowOST || e.Subject != "scratch-OST0005" || !e.Time.Equal(began) || !e.Ended.IsZero() ||
		!slices.Equal(e.Jobs, []string{"7"}) || e.Reason == "" || !strings.Contains(e.Action, "not marked") {
		t.Errorf("the slow OST has %+v", e)
	}
	if e := events[1]; e.Kind != routerNotUp || e.Ended.Sub(e.Time) != 20*time.Second || e.Reason != "down: its link is down" ||
		e.JobCount != 1 || e.ClientCount != 30 || !strings.HasPrefix(e.Clients, "nid[032-") {
		t.Errorf("the router has %+v", e)
	}
	for after, want := range map[time.Duration]int{-time.Second: 0, 10 * time.Second: 2, time.Minute: 1} {
		if got := r.Events(began.Add(after), began.Add(after), "", 10); len(got) != want {
			t.Errorf("%s after the faults began there were %d, want %d", after, len(got), want)
		}
	}
}

func TestADayIsKeptInFewFrames(t *testing.T) {
	r := newRig(t)
	var peak time.Time
	for hour := range 26 {
		r.jobs = map[string]load{"base": {writes: on(1e6)}}
		if hour == 5 {
			peak, r.jobs["peak"] = r.clock.Add(30*time.Minute), load{writes: on(80e6, 3)}
		}
		for range time.Hour / longestStep {
			r.step(longestStep)
		}
	}
	points, _ := r.Series("ost", "scratch-OST0003", time.Time{}, time.Time{})
	var bytes float64
	for i, p := range points {
		bytes += p.Bytes * p.To.Sub(p.From).Seconds()
		if i > 0 && !p.From.Equal(points[i-1].To) {
			t.Fatalf("there is a gap before %v", p.From)
		}
	}
	kept := r.clock.Sub(r.Oldest())
	if want := 1e6*kept.Seconds() + 80e6*3600; len(points) > 245 || kept < day || kept > day+11*time.Minute || !near(bytes, want) {
		t.Errorf("%d points cover %s and %g bytes, want a day and %g", len(points), kept, bytes, want)
	}
	if row := r.top(TopQuery{At: peak}).Rows[0]; row.Name != "peak" || !near(row.Write, 80e6) || row.Parts[0].Name != "scratch-OST0003" {
		t.Errorf("20 hours ago the busiest was %+v", row)
	}
	loads, _ := r.Loads(peak)
	if server := loads[r.site.Resource(site.KindServer, 3)]; !near(server, 84e6) || !math.IsNaN(loads[0]) {
		t.Errorf("20 hours ago oss4 had %g, and a link that nobody measured %g", server, loads[0])
	}
	if most := 26*60 + 10; r.writes > most {
		t.Errorf("%d writes in 26 hours, want at most %d: one a minute", r.writes, most)
	}
}

func TestAFloodOfJobsPushesOutNoRealOne(t *testing.T) {
	r := newRig(t)
	r.slight.maxBatches = 20
	r.jobs["real"] = load{writes: on(100e6)}
	r.run(Step)
	for round := range 12 {
		r.jobs = map[string]load{}
		for i := range 1500 {
			r.jobs[fmt.Sprint(round, ".", i)] = load{operations: 1}
		}
		r.step(20 * time.Second)
	}
	r.save(true)
	r.crash()
	r.job("real")
	r.job("11.0")
	if len(r.open) > maxOpenJobs || len(r.stored) > 25 || len(r.slight.newest) > 21*batchSize {
		t.Errorf("%d jobs are open and %d archived, in %d values", len(r.open), len(r.slight.newest), len(r.stored))
	}
}

func TestDamageLosesOnlyItself(t *testing.T) {
	r := newRig(t)
	r.jobs["7"] = load{writes: on(100e6)}
	r.run(Step)
	r.stored[lastingEventsKey], r.stored[r.finished.key(3)] = []byte("?"), []byte("?")
	r.History = New(r.site)
	if err := r.Restore(r.stored); err == nil || !strings.Contains(err.Error(), lastingEventsKey) {
		t.Errorf("Restore = %v, want an error that names the key", err)
	}
	r.job("7")
}
