package osthealth

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
)

func TestTheLifeOfAMark(t *testing.T) {
	s, now := newSite(1, 4), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	m, settings, frozen := NewMarks(s, time.Minute, nil), (&Settings{}).Clone(), false
	health, flags := make([]Health, 4), slices.Repeat([]Flag{Clear}, 4)
	step := func(after time.Duration, wantSent, wantEvent string) {
		t.Helper()
		now = now.Add(after)
		ready := m.Tick(now, settings, frozen, func(id site.OSTID) (*Health, Flag) { return &health[id], flags[id] })
		sent, event := "nothing", ""
		if ready.Send != nil {
			var marks resource.Marks
			if err := resource.Decode(ready.Send.Data, &marks); err != nil {
				t.Fatal(err)
			}
			sent = strings.Join(marks.Degraded, " ")
		}
		for _, e := range ready.Events {
			event += map[bool]string{true: "set: ", false: "lifted: "}[e.Set] + e.Reason
		}
		if sent != wantSent || event != wantEvent {
			t.Errorf("it sends %q and records %q, want %q and %q", sent, event, wantSent, wantEvent)
		}
	}
	health[1].Avoid = "slow"
	step(0, "", "")
	step(time.Hour, "nothing", "")
	settings.Enabled["fs"] = true
	step(time.Second, "fs-OST0001", "")
	flags[1] = Marked
	step(time.Second, "nothing", "set: slow")
	step(15*time.Second, "fs-OST0001", "")

	m = NewMarks(s, time.Minute, m.All())
	step(time.Second, "fs-OST0001", "")

	frozen, health[1].Avoid, health[2].Avoid = true, "", "full"
	step(15*time.Second, "fs-OST0001", "")
	frozen = false
	step(time.Second, "fs-OST0002", "")
	flags[1] = Clear
	step(time.Second, "nothing", "lifted: it has recovered")

	flags[2] = Foreign
	step(time.Second, "nothing", "")
	frozen, settings.Enabled["fs"] = true, false
	step(time.Second, "", "")
	if len(m.All()) > 0 {
		t.Errorf("it still keeps %v", m.All())
	}
}

func TestTheLastOfAPoolIsNotClosed(t *testing.T) {
	s := newSite(1, 4)
	s.Filesystems[0].Pools = map[string][]int{"flash": {0, 1}}
	state, settings := &site.State{Site: s, OSTs: slices.Repeat([]site.OSTState{{Status: site.OSTDegraded}}, 4)}, (&Settings{}).Clone()
	settings.Drained["fs-OST0000"] = Order{}
	if err := settings.CheckDrain(state, []site.OSTID{0}); err != nil {
		t.Errorf("one of two: %v", err)
	}
	state.OSTs[1].Status = site.OSTInactive
	if err := settings.CheckDrain(state, []site.OSTID{0}); err == nil || !strings.Contains(err.Error(), "pool fs.flash") {
		t.Errorf("the last that works: got %v, want it refused", err)
	}
	settings.Drained["fs-OST0002"] = Order{}
	if err := settings.CheckDrain(state, []site.OSTID{2}); err != nil {
		t.Errorf("one outside that pool: %v", err)
	}
}
