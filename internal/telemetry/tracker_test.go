package telemetry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

// rig is a tracker with a clock, and with the duties that its agents were last given.
type rig struct {
	*Tracker
	t      *testing.T
	now    time.Time
	duties map[string][]string
}

func newRig(t *testing.T, agents ...string) *rig { return newRigOn(t, sitetest.Small(), agents...) }

func newRigOn(t *testing.T, s *site.Site, agents ...string) *rig {
	r := &rig{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), duties: map[string][]string{}}
	r.Tracker = New(r.now, s)
	for _, name := range agents {
		if _, _, err := r.Register(r.now, Registration{Name: name, Protocol: 1}); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func (r *rig) report(node string, report *Report) {
	r.t.Helper()
	if err := r.Report(r.now, node, report); err != nil {
		r.t.Fatalf("report of %s: %v", node, err)
	}
}

func (r *rig) wait(span time.Duration) {
	r.now = r.now.Add(span)
	for name, filesystems := range r.Tick(r.now).Surveys {
		if _, had := r.duties[name]; had || len(filesystems) > 0 { // Others are only to time their requests.
			r.duties[name] = filesystems
		}
	}
}

func (r *rig) snapshot() *Snapshot { return r.Snapshot(r.now, func(*site.State) {}) }

func (r *rig) id(index int) site.OSTID {
	id, _ := r.site.OST(r.site.Filesystem("scratch"), index)
	return id
}

func (r *rig) ost(index int) site.OSTState { return r.snapshot().State.OSTs[r.id(index)] }

func (r *rig) loads() map[string]float64 {
	loads := map[string]float64{}
	for resource, load := range r.snapshot().State.Load {
		if load != 0 {
			loads[r.site.Describe(site.Resource(resource))] = load
		}
	}
	return loads
}

// next returns the next leader's tracker, which knows only the stored checkpoint.
func (r *rig) next() *rig {
	text, err := json.Marshal(r.Checkpoint(r.now))
	saved := &Checkpoint{}
	if err != nil || json.Unmarshal(text, saved) != nil {
		r.t.Fatalf("the checkpoint %s cannot be stored: %v", text, err)
	}
	next := newRig(r.t)
	next.now = r.now
	next.Restore(r.now, saved)
	return next
}

func ostReport(source Source, index int, status site.OSTStatus) *Report {
	return &Report{OSTs: []OSTReport{{Filesystem: "scratch", Index: index, Source: source, Status: status}}}
}

func trafficReport(write float64, streams int, jobs ...JobRate) *Report {
	return &Report{OSTs: []OSTReport{{Filesystem: "scratch", Source: FromServer, Status: active, Write: &write, Streams: streams, Jobs: jobs}}}
}

func linkReport(direction string, rate float64) *Report {
	return &Report{Links: []LinkRate{{direction, rate}}}
}

const active, degraded, inactive, closed = site.OSTActive, site.OSTDegraded, site.OSTInactive, site.OSTClosed

func TestArrivingTrafficLoadsTheNeighboursLinkOnce(t *testing.T) {
	r := newRig(t, "nid000", "nid001") // Both are at (0,0,0).
	r.report("nid000", linkReport("x+", 1e9))
	r.report("nid001", linkReport("x+", 1e9))
	if got := r.loads(); len(got) != 1 || got["link x- at (1,0,0)"] != 1e9 {
		t.Errorf("loads = %v, want 1e9 on link x- at (1,0,0) alone", got)
	}
}

func TestSilentLoadsAreRememberedThenForgotten(t *testing.T) {
	r := newRig(t, "nid000")
	r.report("nid000", linkReport("x+", 1e9))
	link := site.Resource(slices.Index(r.snapshot().State.Load, 1e9))
	if !r.snapshot().Fresh(link) {
		t.Error("a load that was just reported is not fresh")
	}
	r.wait(time.Minute)
	if len(r.loads()) != 1 || r.snapshot().Fresh(link) {
		t.Errorf("after a minute the load should be remembered but not fresh; loads = %v", r.loads())
	}
	r.wait(rememberFor)
	if got := r.loads(); len(got) != 0 {
		t.Errorf("loads = %v long after the last report, want none", got)
	}
}

func TestOnlyServersAndConnectionsHastenASnapshot(t *testing.T) {
	r := newRig(t, "nid000", "oss1")
	for name, tt := range map[string]struct {
		event func()
		due   bool
	}{
		"a client's report": {func() { r.report("nid000", linkReport("x+", 1e9)) }, false},
		"a server's report": {func() { r.report("oss1", trafficReport(1, 0)) }, true},
		"a lost connection": {func() { r.Disconnect(r.now, "nid000") }, true},
		"a second":          {func() { r.wait(time.Second) }, true},
	} {
		r.snapshot()
		tt.event()
		if got := r.SnapshotDue(r.now); got != tt.due {
			t.Errorf("after %s SnapshotDue = %t, want %t", name, got, tt.due)
		}
	}
}

func TestLaterEventsLeaveASnapshotAsItWas(t *testing.T) {
	play := func(r *rig, rate float64) {
		report := trafficReport(rate, 0, JobRate{ID: "7", Write: rate, Bytes: 1})
		report.Pools = map[string]map[string][]int{"scratch": {fmt.Sprint("p", rate): {1}}}
		r.report("oss1", report)
		r.report("nid000", linkReport("x+", rate))
	}
	left, changed := newRig(t, "oss1", "nid000"), newRig(t, "oss1", "nid000")
	play(left, 1)
	play(changed, 1)
	want, got := left.snapshot(), changed.snapshot()
	changed.wait(time.Second)
	play(changed, 2)
	changed.Disconnect(changed.now, "nid000")
	changed.snapshot()
	got.State.Site, got.State.Routes = want.State.Site, want.State.Routes
	if !reflect.DeepEqual(got, want) {
		t.Error("the snapshot has changed")
	}
}

func TestJobsRatesLastAndTheirBytesAreGivenOnce(t *testing.T) {
	r := newRig(t, "oss1")
	want := func(when string, rates, moved []IO) {
		t.Helper()
		if s := r.snapshot(); !slices.Equal(s.Jobs["7"], rates) || !slices.Equal(s.Moved["7"], moved) {
			t.Errorf("%s the job has the rates %v and moved %v, want %v and %v", when, s.Jobs["7"], s.Moved["7"], rates, moved)
		}
	}
	for _, rate := range []float64{10, 20} {
		r.report("oss1", trafficReport(5*rate, 0, JobRate{ID: "7", Read: rate, Write: 4 * rate, Bytes: 50}))
		want("after a report", []IO{{0, rate, 4 * rate}}, []IO{{0, 10, 40}})
		want("between reports", []IO{{0, rate, 4 * rate}}, nil)
	}
	r.wait(freshFor + time.Second)
	want("once the server is silent", nil, nil)
}

func TestStreamsAreCountedFromWhatServersKnow(t *testing.T) {
	booked := func(id string) float64 { return map[string]float64{"booked": 4}[id] }
	for name, tt := range map[string]struct {
		report       *Report
		alone, final site.Streams
	}{
		"nothing but the load": {trafficReport(100, 0), site.Streams{}, site.Streams{}},
		"exports":              {trafficReport(100, 9, JobRate{ID: "booked", Write: 100}), site.Streams{Count: 9}, site.Streams{Count: 9}},
		"ids that name hosts":  {trafficReport(100, 0, JobRate{ID: "1", Write: 95, Nodes: 3}), site.Streams{Count: 3}, site.Streams{Count: 3}},
		"a booked job":         {trafficReport(100, 0, JobRate{ID: "booked", Write: 100}), site.Streams{Count: 1, AtLeast: true}, site.Streams{Count: 4}},
		"and one that is not": {trafficReport(100, 0, JobRate{ID: "booked", Write: 50}, JobRate{ID: "2", Write: 50}),
			site.Streams{Count: 2, AtLeast: true}, site.Streams{Count: 5, AtLeast: true}},
	} {
		r := newRig(t, "oss1")
		r.report("oss1", tt.report)
		s := r.snapshot()
		if alone, final := s.State.Streams[r.site.Resource(site.KindOST, 0)], s.OSTs[0].CountStreams(booked); alone != tt.alone || final != tt.final {
			t.Errorf("%s: %v, and with the bookings %v; want %v and %v", name, alone, final, tt.alone, tt.final)
		}
	}
}

func TestBadReportsChangeNothingAndAreShown(t *testing.T) {
	for name, tt := range map[string]struct {
		node   string
		report *Report
	}{
		"not a number":           {"nid000", linkReport("x+", math.NaN())},
		"negative":               {"nid000", linkReport("x+", -1)},
		"a broken counter":       {"nid000", linkReport("x+", 1e19)},
		"no such direction":      {"nid000", linkReport("w+", 1)},
		"a client as a server":   {"nid000", ostReport(FromServer, 0, inactive)},
		"a client as an MDS":     {"nid000", ostReport(FromMetadata, 0, closed)},
		"an OSS as an MDS":       {"oss1", ostReport(FromMetadata, 0, closed)},
		"another server's OST":   {"oss2", ostReport(FromServer, 0, degraded)},
		"an OST that is unknown": {"oss1", ostReport(FromServer, 99, degraded)},
	} {
		r := newRig(t, "nid000", "oss1", "oss2")
		r.report("oss1", ostReport(FromServer, 0, active))
		err := r.Report(r.now, tt.node, tt.report)
		r.report(tt.node, &Report{})
		if n := r.snapshot().Node(tt.node); err == nil || n.Rejected != err.Error() || !n.Troubled() {
			t.Errorf("%s: the error is %v, and the node shows %q", name, err, n.Rejected)
		}
		if len(r.loads()) != 0 || r.ost(0).Status != active {
			t.Errorf("%s: loads = %v and OST 0 is %s, want an idle, healthy machine", name, r.loads(), r.ost(0).Status)
		}
		r.wait(rememberFor + time.Second)
		r.report(tt.node, &Report{})
		if r.Node(tt.node).Troubled() {
			t.Errorf("%s: the agent stays troubled", name)
		}
	}
}

func TestRegistrationIsCheckedAgainstTheSite(t *testing.T) {
	r := newRig(t)
	if _, _, err := r.Register(r.now, Registration{Name: "stranger"}); err == nil || r.Report(r.now, "nid000", &Report{}) == nil {
		t.Error("an unknown node was let in")
	}
	for _, wantChanged := range []bool{true, false} {
		n, changed, err := r.Register(r.now, Registration{Name: "nid000", ClaimedRole: "router", ClaimedCoordinates: []int32{1, 2, 3}})
		if err != nil || changed != wantChanged || n.Role != site.RoleCompute || !slices.Equal(n.Coordinates, []int32{0, 0, 0}) || len(n.Warnings) != 2 {
			t.Errorf("Register = %+v, %t, %v; want the site's role and place, two warnings and %t", n, changed, err, wantChanged)
		}
	}
	if got := r.snapshot().Findings(); len(got) != 1 || got[0].Kind != "site-mismatch" {
		t.Errorf("findings = %v, want the mismatch", got)
	}
}

func TestSourcesAreWeighed(t *testing.T) {
	type word struct {
		node   string
		source Source
		status site.OSTStatus
		after  time.Duration
	}
	for name, tt := range map[string]struct {
		words []word
		want  site.OSTStatus
	}{
		"only the MDS knows that it is closed": {[]word{{"mds1", FromMetadata, closed, 0}, {"oss1", FromServer, active, 0}}, closed},
		"the MDS opens it again":               {[]word{{"mds1", FromMetadata, closed, 0}, {"mds1", FromMetadata, active, 0}}, active},
		"silence mends nothing":                {[]word{{"oss1", FromServer, degraded, time.Hour}}, degraded},
		"a client outlives a silent server":    {[]word{{"oss1", FromServer, degraded, time.Minute}, {"nid000", FromClient, active, 0}}, active},
		"a lone client is believed":            {[]word{{"nid000", FromClient, inactive, 0}}, inactive},
		"but not against another":              {[]word{{"nid001", FromClient, active, 0}, {"nid000", FromClient, inactive, 0}}, active},
		"nor against the server":               {[]word{{"oss1", FromServer, active, 0}, {"nid000", FromClient, inactive, 0}}, active},
		"two clients agree": {[]word{{"nid001", FromClient, active, 0}, {"nid000", FromClient, inactive, 0},
			{"nid001", FromClient, inactive, 0}}, inactive},
		"a client that was not asked": {[]word{{"nid002", FromClient, degraded, 0}}, active},
	} {
		r := newRig(t, "nid000", "nid001", "nid002", "oss1", "mds1")
		r.mount("nid000", "nid001", "nid002")
		for _, w := range tt.words {
			r.report(w.node, ostReport(w.source, 0, w.status))
			r.wait(time.Second + w.after)
		}
		if got, next := r.ost(0).Status, r.next().ost(0).Status; got != tt.want || next != tt.want {
			t.Errorf("%s: OST 0 is %s, and %s for the next leader; want %s", name, got, next, tt.want)
		}
	}
}

func TestFailoverMovesTheOSTAndItsLoad(t *testing.T) {
	r := newRig(t, "oss1", "oss2")
	r.report("oss1", ostReport(FromServer, 0, inactive))
	r.report("oss2", trafficReport(1e8, 0))
	r.report("oss1", ostReport(FromServer, 0, inactive))
	for _, r := range []*rig{r, r.next()} {
		if got := r.loads(); r.ost(0).Status != active || got["server oss2"] != 1e8 || got["server oss1"] != 0 {
			t.Errorf("OST 0 is %s with loads %v, want it active on oss2", r.ost(0).Status, got)
		}
	}
}

func TestNoReportedPoolSpoilsAStateFile(t *testing.T) {
	r := newRig(t, "oss1")
	r.report("oss1", &Report{Pools: map[string]map[string][]int{"scratch": {"empty": nil, "": {1}, "null": {2}, "a: \u2028\"#": {3}}}})
	state := r.snapshot().State
	text, err := sitefile.MarshalState(state)
	if err != nil {
		t.Fatal(err)
	}
	read, err := sitefile.ParseState(r.site, "snapshot", text)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	if !read.LoadMayEnd {
		t.Errorf("the state file does not say that its loads may end:\n%s", text)
	}
	if _, ok := read.Pools[site.Pool{Filesystem: "scratch", Name: "empty"}]; !ok || !maps.EqualFunc(read.Pools, state.Pools, slices.Equal) {
		t.Errorf("the pools %v were read back as %v", state.Pools, read.Pools)
	}
}

func TestPoolsAreLimitedAcrossFilesystems(t *testing.T) {
	r, pools := newRig(t, "oss1"), map[string][]int{}
	r.pools[site.Pool{Filesystem: "home", Name: "flash"}] = nil
	for i := range maxPools {
		pools[fmt.Sprint("p", i)] = nil
	}
	if err := r.Report(r.now, "oss1", &Report{Pools: map[string]map[string][]int{"scratch": pools}}); err == nil || len(r.pools) != 1 {
		t.Errorf("%d pools are kept (%v), want 1", len(r.pools), err)
	}
}

func TestACheckpointsLinkIsRestoredUnlessTheSiteHasItDown(t *testing.T) {
	old := newRig(t, "nid000")
	old.report("nid000", linkReport("x+", 3e9))
	if got := old.next().loads(); got["link x- at (1,0,0)"] != 3e9 {
		t.Errorf("the next leader has the loads %v", got)
	}
	files := sitetest.SmallBundle()
	files["site.yaml"] = bytes.Replace(files["site.yaml"], []byte("fabric:\n"), []byte("fabric:\n  links: [{at: [1, 0, 0], direction: x-, down: true}]\n"), 1)
	s, err := sitefile.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	r := newRigOn(t, s)
	r.Restore(r.now, old.Checkpoint(r.now))
	if got := r.loads(); len(got) != 0 {
		t.Errorf("a link without bandwidth has a load: %v", got)
	}
}
