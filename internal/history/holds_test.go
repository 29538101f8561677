package history

import (
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
)

func TestTimeBesideASilentOSTIsCounted(t *testing.T) {
	r := newRig(t)
	r.jobs["7"], r.inactive = load{writes: on(10e6)}, map[int]bool{3: true}
	r.run(time.Minute)
	if s := r.job("7"); s.UnseenSeconds != 0 {
		t.Errorf("while all servers report, %g s are unseen", s.UnseenSeconds)
	}
	for range 60 {
		r.clock = r.clock.Add(Step)
		if err := r.tracker.Report(r.clock, "oss1", r.reports(Step.Seconds())["oss1"]); err != nil {
			t.Fatal(err)
		}
		r.tracker.Tick(r.clock)
		r.Add(&Sample{Snapshot: r.tracker.Snapshot(r.clock, func(*site.State) {})})
	}
	if s := r.job("7"); s.UnseenSeconds < 60 || s.UnseenSeconds > 120 {
		t.Errorf("after two minutes in which one server reported, %g s are unseen", s.UnseenSeconds)
	}
}
