package fleet

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestTwoClientsSurveyAndALostOneIsReplaced(t *testing.T) {
	b := newBench(t, &storetest.Memory{}, "nid000", "nid001", "nid002", "nid003")
	b.surveying("nid001", "nid002", "nid003")
	if len(b.duties) != 2 || b.duties["nid001"] == nil || b.duties["nid002"] == nil {
		t.Fatalf("duties = %v, want the first two clients that have the mount", b.duties)
	}
	b.Disconnect("nid001")
	if b.assignSurveys(); b.duties["nid003"] == nil {
		t.Errorf("duties = %v, want nid003 to take over", b.duties)
	}
}

// surveyForAMinute has those of these clients report that have the duty.
func (b *bench) surveyForAMinute(working ...string) {
	time.Sleep(reliefEvery + time.Second)
	for _, name := range working {
		for _, filesystem := range b.duties[name] {
			b.agents[name].records[filesystem].reported = b.now()
		}
	}
	b.assignSurveys()
}

func TestBetterNodesThatReportNothingLeaveNoGapInTheSurvey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000", "nid001", "nid002", "nid003")
		b.surveying("nid000", "nid001")
		b.agents["nid002"].role, b.agents["nid003"].role = site.RoleService, site.RoleService
		b.surveying("nid002", "nid003")
		for minute := range 30 {
			b.surveyForAMinute("nid000", "nid001")
			if working := len(b.duties["nid000"]) + len(b.duties["nid001"]); working == 0 || minute > 15 && working != 2 {
				t.Fatalf("in minute %d, duties = %v", minute, b.duties)
			}
		}
		if _, tried := b.duties["nid002"]; !tried {
			t.Error("the service node was never tried")
		}
	})
}

// mountTwo has these clients mount scratch and a second file system, home.
func (b *bench) mountTwo(clients ...string) {
	both := *b.site
	both.Filesystems = append(slices.Clone(both.Filesystems[:1]), site.Filesystem{Name: "home"})
	b.site = &both
	for _, name := range clients {
		b.report(name, &pb.Report{Inventory: &pb.NodeInventory{Filesystems: []string{"home", "scratch"}}})
	}
	b.assignSurveys()
}

func TestSurveysAreSpreadOnceMoreClientsHaveConnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000", "nid001", "nid002", "nid003", "nid004")
		if b.mountTwo("nid000", "nid001"); len(b.duties["nid000"]) != 2 || len(b.duties["nid001"]) != 2 {
			t.Fatalf("duties = %v, want both file systems for the only two clients", b.duties)
		}
		b.mountTwo("nid002", "nid003", "nid004")
		for range 3 {
			b.surveyForAMinute("nid000", "nid001", "nid002", "nid003")
			if got, want := fmt.Sprint(b.duties), "map[nid000:[home] nid001:[scratch] nid002:[scratch] nid003:[home]]"; got != want {
				t.Fatalf("duties = %s, want %s", got, want)
			}
		}
	})
}

func TestAHungMountCostsASurveyorOnlyThatFileSystem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000")
		b.mountTwo("nid000")
		for range 5 {
			time.Sleep(time.Minute)
			b.report("nid000", ostReport(byClient, 0, active))
			b.assignSurveys()
		}
		if got := b.duties["nid000"]; !slices.Equal(got, []string{"scratch"}) {
			t.Errorf("it surveys %v, want only the file system on which it has reported", got)
		}
	})
}

func TestASurveyorThatSeesOnlyItsConnectionsIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, &storetest.Memory{}, "nid000", "nid001", "nid002")
		b.surveying("nid000", "nid001", "nid002")
		for range 5 {
			time.Sleep(time.Minute)
			b.report("nid000", ostReport(byClient, 0, active))
			b.report("nid001", ostReport(byClient, 0, pb.OstState_OST_STATE_UNSPECIFIED))
			b.report("nid001", ostReport(byClient, 1, pb.OstState_OST_STATE_INACTIVE))
			b.assignSurveys()
		}
		if got, want := fmt.Sprint(b.duties), "map[nid000:[scratch] nid001:[] nid002:[scratch]]"; got != want {
			t.Errorf("duties = %s, want %s", got, want)
		}
	})
}
