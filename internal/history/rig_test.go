package history

import (
	"maps"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/telemetry"
)

// load is what a job does in every second.
type load struct {
	uid *uint32
	// writes holds bytes by OST index, in requests of a MiB unless request says otherwise.
	writes  map[int]float64
	request float64
	// operations each take opSeconds.
	operations, opSeconds float64
}

// rig feeds a history through a real tracker, with the loads and the faults that a test sets.
type rig struct {
	*History
	t       testing.TB
	tracker *telemetry.Tracker
	clock   time.Time
	newest  *telemetry.Snapshot
	stored  map[string][]byte
	writes  int

	jobs     map[string]load
	unlisted float64 // bytes a second on every OST that carry no job id
	slowness map[int]float64
	inactive map[int]bool
	moved    map[int]string // the server that has taken an OST over
	down     []string       // routers
	reason   string         // of every router
	bookings []Booking
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, clock: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), stored: map[string][]byte{}, jobs: map[string]load{}}
	r.History = New(sitetest.Small())
	r.tracker = telemetry.New(r.clock, r.site)
	for _, server := range r.site.Servers {
		if _, _, err := r.tracker.Register(r.clock, telemetry.Registration{Name: server.Name, Protocol: 1}); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

// on returns the same rate on each of some OSTs, or on all 16.
func on(rate float64, indices ...int) map[int]float64 {
	writes := map[int]float64{}
	for index := range 16 {
		if indices == nil || slices.Contains(indices, index) {
			writes[index] = rate
		}
	}
	return writes
}

// capacity is the bandwidth of an OST.
func (r *rig) capacity() float64 { return r.site.OSTs[0].Bandwidth }

func (r *rig) run(span time.Duration) {
	for range span / Step {
		r.step(Step)
	}
}

func (r *rig) step(span time.Duration) {
	r.clock = r.clock.Add(span)
	for name, report := range r.reports(span.Seconds()) {
		if err := r.tracker.Report(r.clock, name, report); err != nil {
			r.t.Fatal(err)
		}
	}
	r.tracker.Tick(r.clock)
	r.newest = r.tracker.Snapshot(r.clock, func(state *site.State) {
		for _, name := range r.down {
			id, _ := r.site.Router(name)
			state.Routers[id] = site.RouterDown
		}
	})
	for index, slowness := range r.slowness {
		id, _ := r.site.OST(&r.site.Filesystems[0], index)
		r.newest.OSTs[id].Health = osthealth.Health{Verdict: osthealth.Slow, Slowness: slowness, Reason: "its disks are slow"}
	}
	r.Add(&Sample{Snapshot: r.newest, Counts: []Counts{{r.newest.Moved, r.newest.Operations}}, Bookings: r.bookings,
		RouterReasons: slices.Repeat([]string{r.reason}, len(r.site.Routers))})
	r.save(false)
}

func (r *rig) reports(seconds float64) map[string]*telemetry.Report {
	mdt, ids := telemetry.MDT{Filesystem: "scratch"}, slices.Sorted(maps.Keys(r.jobs))
	for _, id := range ids {
		if l := r.jobs[id]; l.operations > 0 {
			count := l.operations * seconds
			mdt.Jobs = append(mdt.Jobs, telemetry.JobOperations{ID: id, UID: l.uid, Rate: l.operations, Count: count, Seconds: count * l.opSeconds})
		}
	}
	reports := map[string]*telemetry.Report{"mds1": {MDTs: []telemetry.MDT{mdt}}}
	add := func(server string, view telemetry.OSTReport) {
		if reports[server] == nil {
			reports[server] = &telemetry.Report{}
		}
		reports[server].OSTs = append(reports[server].OSTs, view)
	}
	for _, ost := range r.site.OSTs {
		server := r.site.Servers[ost.Server].Name
		view := telemetry.OSTReport{Filesystem: "scratch", Index: ost.Index, Source: telemetry.FromServer, Status: site.OSTInactive}
		if r.inactive[ost.Index] {
			add(server, view)
			continue
		} else if to := r.moved[ost.Index]; to != "" {
			server = to
		}
		view.Status, view.Write = site.OSTActive, new(r.unlisted)
		for _, id := range ids {
			l := r.jobs[id]
			if rate := l.writes[ost.Index]; rate > 0 {
				if l.request == 0 {
					l.request = 1 << 20
				}
				*view.Write += rate
				view.Jobs = append(view.Jobs, telemetry.JobRate{
					ID: id, UID: l.uid, Write: rate, Bytes: uint64(rate * seconds), Requests: uint64(rate*seconds/l.request + 0.5),
				})
			}
		}
		add(server, view)
	}
	return reports
}

func (r *rig) save(atOnce bool) {
	for _, w := range r.Save(atOnce) {
		r.writes++
		r.stored[w.Key] = w.Value()
		if r.stored[w.Key] == nil {
			delete(r.stored, w.Key)
		}
	}
}

// crash has another leader start from what is stored.
func (r *rig) crash() {
	r.History = New(r.site)
	if err := r.Restore(r.stored); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) job(id string) Summary {
	r.t.Helper()
	s, found := r.Job(id)
	if !found {
		r.t.Fatalf("job %s is not remembered", id)
	}
	return s
}

func (r *rig) top(q TopQuery) *Top {
	r.t.Helper()
	if q.Sees == nil {
		q.Sees = func(*uint32) bool { return true }
	}
	top, err := r.Top(r.newest, q)
	if err != nil {
		r.t.Fatal(err)
	}
	return top
}
