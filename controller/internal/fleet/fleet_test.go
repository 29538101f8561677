package fleet

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

type bench struct {
	*Fleet
	t      *testing.T
	store  *storetest.Memory
	duties map[string][]string
}

func newBench(t *testing.T, kv *storetest.Memory, agents ...string) *bench {
	b := &bench{t: t, store: kv, duties: map[string][]string{}}
	b.Fleet = New(Config{Site: sitetest.Small(), Store: kv, Send: func(node string, d *pb.ConnectResponse) {
		b.duties[node] = d.GetDuties().GetSurveyFilesystems()
	}})
	if err := b.Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, name := range agents {
		if _, err := b.Register(&pb.Registration{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func (b *bench) report(node string, report *pb.Report) {
	b.t.Helper()
	if err := b.Report(node, report); err != nil {
		b.t.Fatalf("report of %s: %v", node, err)
	}
}

// surveying makes these clients the surveyors of scratch.
func (b *bench) surveying(clients ...string) {
	for _, name := range clients {
		b.report(name, &pb.Report{Inventory: &pb.NodeInventory{Filesystems: []string{"scratch"}}})
	}
	b.assignSurveys()
}

func (b *bench) ost(index int) site.OSTState {
	id, _ := b.site.OST(b.site.Filesystem("scratch"), index)
	return b.Measured().OSTs[id]
}

func (b *bench) loads() map[string]float64 {
	loads := map[string]float64{}
	for r, load := range b.Measured().Load {
		if load != 0 {
			loads[b.site.Describe(site.Resource(r))] = load
		}
	}
	return loads
}

func ostReport(witness pb.OstWitness, index uint32, state pb.OstState) *pb.Report {
	return &pb.Report{Osts: []*pb.OstReport{{Filesystem: "scratch", Index: index, Witness: witness, State: state}}}
}

func linkReport(direction string, rate float64) *pb.Report {
	return &pb.Report{Links: []*pb.LinkRate{{Direction: direction, ArrivingBytesPerSecond: rate}}}
}

const (
	byServer, byMDS, byClient = pb.OstWitness_OST_WITNESS_SERVER, pb.OstWitness_OST_WITNESS_METADATA, pb.OstWitness_OST_WITNESS_CLIENT

	active, degraded = pb.OstState_OST_STATE_ACTIVE, pb.OstState_OST_STATE_DEGRADED
	inactive, closed = pb.OstState_OST_STATE_INACTIVE, pb.OstState_OST_STATE_CLOSED
)

func TestArrivingTrafficLoadsTheNeighboursLinkOnce(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "nid000", "nid001") // both at (0,0,0)
	b.report("nid000", linkReport("x+", 1e9))
	b.report("nid001", linkReport("x+", 1e9))
	if got := b.loads(); len(got) != 1 || got["link x- at (1,0,0)"] != 1e9 {
		t.Errorf("loads = %v, want 1e9 on link x- at (1,0,0) alone", got)
	}
}

func TestSilentLoadsAreRememberedThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000")
		b.report("nid000", linkReport("x+", 1e9))
		time.Sleep(time.Minute)
		if len(b.loads()) != 1 || slices.Contains(b.Observe(nil).Fresh, true) {
			t.Errorf("after a minute the load should be remembered but not fresh; loads = %v", b.loads())
		}
		time.Sleep(remembered)
		if got := b.loads(); len(got) != 0 {
			t.Errorf("loads = %v long after the last report, want none", got)
		}
	})
}

func TestObservationsFollowJobsRatesAndCountBytesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "oss1")
		var seen *Observation
		want := func(when string, traffic Traffic, moved ...Moved) {
			t.Helper()
			if seen = b.Observe(seen); *cmp.Or(seen.Jobs["7"], &Traffic{}) != traffic || !slices.Equal(seen.Moved["7"], moved) {
				t.Errorf("%s the job has %v, want %v", when, seen.Jobs["7"], traffic)
			}
		}
		for _, rate := range []float64{10, 20} {
			report := ostReport(byServer, 0, active)
			report.Osts[0].WrittenBytesPerSecond, report.Osts[0].Jobs = &rate, []*pb.JobRate{{JobId: "7", WrittenBytesPerSecond: rate, Bytes: 50}}
			b.report("oss1", report)
			want("after a report", Traffic{Rate: rate}, Moved{Written: 50})
			want("between reports", Traffic{Rate: rate})
		}
		time.Sleep(remembered + time.Second)
		want("long after the last report", Traffic{})
	})
}

func TestOnlyALargeMachinesComputeNodesAreToldToReturnSlowly(t *testing.T) {
	for nodes, want := range map[int]uint32{200: 0, 19_200: 38, 160_000: maxRedialSeconds} {
		s := sitetest.Small()
		for len(s.Nodes) < nodes {
			s.Nodes = append(s.Nodes, site.Node{Name: fmt.Sprint("extra", len(s.Nodes)), Role: site.RoleCompute})
		}
		s.Index()
		f := New(Config{Site: s})
		for name, want := range map[string]uint32{"nid000": want, "nid010": 0, "oss1": 0} {
			if welcome, err := f.Register(&pb.Registration{Name: name}); err != nil || welcome.GetRedialSeconds() != want {
				t.Errorf("among %d nodes, %s is welcomed with %v, %v; want %d s", nodes, name, welcome, err, want)
			}
		}
	}
}

func TestBadReportsChangeNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		node   string
		report *pb.Report
	}{
		"not a number":            {"nid000", linkReport("x+", math.NaN())},
		"negative":                {"nid000", linkReport("x+", -1)},
		"a broken counter":        {"nid000", linkReport("x+", 1e19)},
		"no such direction":       {"nid000", linkReport("w+", 1)},
		"a client as a server":    {"nid000", ostReport(byServer, 0, inactive)},
		"a client as an MDS":      {"nid000", ostReport(byMDS, 0, closed)},
		"an OSS as an MDS":        {"oss1", ostReport(byMDS, 0, closed)},
		"another server's OST":    {"oss2", ostReport(byServer, 0, degraded)},
		"an OST that is unknown":  {"oss1", ostReport(byServer, 99, degraded)},
		"an agent that is absent": {"nid002", linkReport("x+", 1)},
	} {
		b := newBench(t, &storetest.Memory{}, "nid000", "oss1", "oss2")
		b.report("oss1", ostReport(byServer, 0, active))
		if err := b.Report(tt.node, tt.report); err == nil {
			t.Errorf("%s: no error", name)
		}
		if troubled := b.Agents("", 10, true); tt.node != "nid002" && (len(troubled) != 1 || troubled[0].GetRejected() == "") {
			t.Errorf("%s: the troubled agents are %v, want %s with the reason", name, troubled, tt.node)
		}
		if len(b.loads()) != 0 || b.ost(0).Status != site.OSTActive {
			t.Errorf("%s: loads = %v and OST 0 is %s, want an idle, healthy machine", name, b.loads(), b.ost(0).Status)
		}
	}
}

func TestRegistrationIsCheckedAgainstTheSite(t *testing.T) {
	b := newBench(t, &storetest.Memory{})
	if _, err := b.Register(&pb.Registration{Name: "stranger"}); err == nil {
		t.Error("an unknown node was let in")
	}
	welcome, err := b.Register(&pb.Registration{Name: "nid000", Role: "router", Coordinates: []int32{1, 2, 3}})
	if err != nil || welcome.GetRole() != "compute" || !slices.Equal(welcome.GetCoordinates(), []int32{0, 0, 0}) || len(welcome.GetWarnings()) != 2 {
		t.Errorf("Register = %v, %v; want the site's role and place, and two warnings", welcome, err)
	}
	if got := b.Findings(); len(got) != 1 || got[0].GetKind() != "site-mismatch" {
		t.Errorf("findings = %v, want the mismatch", got)
	}
}

func TestWitnessesAreWeighed(t *testing.T) {
	type word struct {
		node    string
		witness pb.OstWitness
		state   pb.OstState
		after   time.Duration
	}
	for name, tt := range map[string]struct {
		words []word
		want  site.OSTStatus
	}{
		"only the MDS knows that it is closed": {[]word{{"mds1", byMDS, closed, 0}, {"oss1", byServer, active, 0}}, site.OSTClosed},
		"the MDS opens it again":               {[]word{{"mds1", byMDS, closed, 0}, {"mds1", byMDS, active, 0}}, site.OSTActive},
		"silence mends nothing":                {[]word{{"oss1", byServer, degraded, time.Hour}}, site.OSTDegraded},
		"a client outlives a silent server":    {[]word{{"oss1", byServer, degraded, time.Minute}, {"nid000", byClient, active, 0}}, site.OSTActive},
		"a lone client is believed":            {[]word{{"nid000", byClient, inactive, 0}}, site.OSTInactive},
		"but not against another":              {[]word{{"nid001", byClient, active, 0}, {"nid000", byClient, inactive, 0}}, site.OSTActive},
		"nor against the server":               {[]word{{"oss1", byServer, active, 0}, {"nid000", byClient, inactive, 0}}, site.OSTActive},
		"two clients agree": {[]word{{"nid001", byClient, active, 0}, {"nid000", byClient, inactive, 0},
			{"nid001", byClient, inactive, 0}}, site.OSTInactive},
		"a client that was not asked": {[]word{{"nid002", byClient, degraded, 0}}, site.OSTActive},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t, &storetest.Memory{}, "nid000", "nid001", "nid002", "oss1", "mds1")
			b.surveying("nid000", "nid001", "nid002")
			for _, w := range tt.words {
				b.report(w.node, ostReport(w.witness, 0, w.state))
				time.Sleep(time.Second + w.after)
			}
			if b.reviewOSTs(); b.ost(0).Status != tt.want {
				t.Errorf("%s: OST 0 is %s, want %s", name, b.ost(0).Status, tt.want)
			}
		})
	}
}

func TestFailoverMovesTheOSTAndItsLoad(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "oss1", "oss2")
	b.report("oss1", ostReport(byServer, 0, inactive))
	taken := ostReport(byServer, 0, active)
	taken.Osts[0].WrittenBytesPerSecond = new(1e8)
	b.report("oss2", taken)
	b.report("oss1", ostReport(byServer, 0, inactive))
	if got := b.loads(); b.ost(0).Status != site.OSTActive || got["server oss2"] != 1e8 || got["server oss1"] != 0 {
		t.Errorf("OST 0 is %s with loads %v, want it active on oss2", b.ost(0).Status, got)
	}
}

func TestANewLeaderKnowsRegistrationsFaultsAndLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000", "mds1")
		time.Sleep(3 * time.Second)
		b.report("nid000", linkReport("x+", 3e9))
		b.report("mds1", ostReport(byMDS, 5, closed))
		for range 1000 {
			b.report("nid000", linkReport("y+", 1))
			if err := b.save(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		if got := b.store.Writes(); got != 2 {
			t.Errorf("%d writes for 1,000 reports, want one of registrations and one checkpoint", got)
		}
		next := newBench(t, b.store)
		if agents := next.Agents("", 10, false); len(agents) != 2 || agents[0].GetConnected() {
			t.Errorf("agents = %v, want two that are away", agents)
		}
		if next.ost(5).Status != site.OSTClosed || next.loads()["link x- at (1,0,0)"] != 3e9 {
			t.Errorf("OST 5 is %s and loads are %v after the restart", next.ost(5).Status, next.loads())
		}
	})
}

func TestSlowAndSynchronousOSTsAreFound(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "oss1")
	for range paceSamples {
		report := &pb.Report{}
		for index, o := range map[uint32]struct{ seconds, load float64 }{0: {0.002, 1e8}, 4: {0.002, 1e8}, 8: {0.02, 5e7}, 12: {0.002, 1e8}} {
			report.Osts = append(report.Osts, &pb.OstReport{Filesystem: "scratch", Index: index, Witness: byServer, State: active,
				WrittenBytesPerSecond: &o.load, SecondsPerMebibyte: &o.seconds, SyncJournal: new(index == 12)})
		}
		b.report("oss1", report)
	}
	var got []string
	for _, finding := range b.Findings() {
		got = append(got, finding.GetKind()+" "+finding.GetSubject())
	}
	if want := "slow-ost OST 8 of scratch; sync-journal OST 12 of scratch"; strings.Join(got, "; ") != want {
		t.Errorf("findings = %q, want %q", got, want)
	}
}

func TestNoReportedPoolSpoilsTheSnapshot(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "oss1")
	pools := []*pb.Pool{{Name: "empty"}, {Name: "", Osts: []uint32{1}}, {Name: "null", Osts: []uint32{2}}, {Name: "a: \u2028\"#", Osts: []uint32{3}}}
	_ = b.Report("oss1", &pb.Report{Pools: []*pb.FilesystemPools{{Filesystem: "scratch", Pools: pools}}})
	state := b.Measured()
	text, err := sitefile.MarshalState(state)
	if err != nil {
		t.Fatal(err)
	}
	read, err := sitefile.ParseState(b.site, "snapshot", text)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	if _, ok := read.Pools[site.Pool{Filesystem: "scratch", Name: "empty"}]; !ok || !maps.EqualFunc(read.Pools, state.Pools, slices.Equal) {
		t.Errorf("the pools %v were read back as %v", state.Pools, read.Pools)
	}
}

func TestPoolsAreLimitedAcrossFilesystems(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "oss1")
	b.pools[site.Pool{Filesystem: "home", Name: "flash"}] = nil
	list := &pb.FilesystemPools{Filesystem: "scratch"}
	for i := range maxPools {
		list.Pools = append(list.Pools, &pb.Pool{Name: fmt.Sprint("p", i)})
	}
	if err := b.Report("oss1", &pb.Report{Pools: []*pb.FilesystemPools{list}}); err == nil || len(b.pools) != 1 {
		t.Errorf("%d pools are kept (%v), want 1", len(b.pools), err)
	}
}

func TestALinkThatANewSiteHasDownKeepsNoLoad(t *testing.T) {
	files := sitetest.SmallBundle()
	files["site.yaml"] = bytes.Replace(files["site.yaml"], []byte("fabric:\n"), []byte("fabric:\n  links: [{at: [1, 0, 0], direction: x-, down: true}]\n"), 1)
	s, err := sitefile.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	f := New(Config{Site: s})
	f.restore(&checkpoint{Time: time.Now(), Links: []savedLink{{[]int{1, 0, 0}, "x-", 1e9}}})
	if load := slices.Max(f.Measured().Load); load != 0 {
		t.Errorf("a link without bandwidth carries %g", load)
	}
}
