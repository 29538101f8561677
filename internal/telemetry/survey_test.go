package telemetry

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

// mount has these clients mount every file system.
func (r *rig) mount(clients ...string) {
	for _, name := range clients {
		r.report(name, &Report{Inventory: &Inventory{Filesystems: []string{"home", "scratch"}}})
	}
	r.wait(0)
}

// surveyForAMinute has those of these clients report that have a duty.
func (r *rig) surveyForAMinute(working ...string) {
	for _, name := range working {
		for _, filesystem := range r.duties[name] {
			r.surveyor(filesystem, name).reported = r.now
		}
	}
	r.wait(swapEvery + time.Second)
}

func withHome() *site.Site {
	s := sitetest.Small()
	s.Filesystems = append(s.Filesystems, site.Filesystem{Name: "home"})
	return s
}

func TestTwoClientsSurveyAndALostOneIsReplaced(t *testing.T) {
	r := newRig(t, "nid000", "nid001", "nid002", "nid003")
	r.mount("nid001", "nid002", "nid003")
	if len(r.duties) != 2 || r.duties["nid001"] == nil || r.duties["nid002"] == nil {
		t.Fatalf("duties = %v, want the first two clients that have the mount", r.duties)
	}
	r.Disconnect(r.now, "nid001")
	r.wait(time.Second)
	if r.duties["nid003"] == nil {
		t.Errorf("duties = %v, want nid003 to take over", r.duties)
	}
}

func TestBetterNodesThatReportNothingLeaveNoGapInTheSurvey(t *testing.T) {
	r := newRig(t, "nid000", "nid001", "nid010", "nid020") // The last two are routers.
	r.mount("nid000", "nid001")
	r.mount("nid010", "nid020")
	for minute := range 30 {
		r.surveyForAMinute("nid000", "nid001")
		if working := len(r.duties["nid000"]) + len(r.duties["nid001"]); working == 0 || minute > 15 && working != 2 {
			t.Fatalf("in minute %d, duties = %v", minute, r.duties)
		}
	}
	if _, tried := r.duties["nid010"]; !tried {
		t.Error("the router was never tried")
	}
}

func TestSurveysAreSpreadOnceMoreClientsHaveConnected(t *testing.T) {
	r := newRigOn(t, withHome(), "nid000", "nid001", "nid002", "nid003", "nid004")
	r.mount("nid000", "nid001")
	if len(r.duties["nid000"]) != 2 || len(r.duties["nid001"]) != 2 {
		t.Fatalf("duties = %v, want both file systems for the only two clients", r.duties)
	}
	r.mount("nid002", "nid003", "nid004")
	for range 3 {
		r.surveyForAMinute("nid000", "nid001", "nid002", "nid003")
		if got, want := fmt.Sprint(r.duties), "map[nid000:[home] nid001:[scratch] nid002:[scratch] nid003:[home]]"; got != want {
			t.Fatalf("duties = %s, want %s", got, want)
		}
	}
}

func TestAHungMountCostsASurveyorOnlyThatFileSystem(t *testing.T) {
	r := newRigOn(t, withHome(), "nid000")
	r.mount("nid000")
	for range 5 {
		r.report("nid000", ostReport(FromClient, 0, active))
		r.wait(time.Minute)
	}
	if got := r.duties["nid000"]; !slices.Equal(got, []string{"scratch"}) {
		t.Errorf("it surveys %v, want only the file system on which it has reported", got)
	}
}

func TestASurveyorThatSeesOnlyItsConnectionsIsReplaced(t *testing.T) {
	r := newRig(t, "nid000", "nid001", "nid002")
	r.mount("nid000", "nid001", "nid002")
	for range 5 {
		r.report("nid000", ostReport(FromClient, 0, active))
		r.report("nid001", ostReport(FromClient, 0, ""))
		r.report("nid001", ostReport(FromClient, 1, inactive))
		r.wait(time.Minute)
	}
	if got, want := fmt.Sprint(r.duties), "map[nid000:[scratch] nid001:[] nid002:[scratch]]"; got != want {
		t.Errorf("duties = %s, want %s", got, want)
	}
}
