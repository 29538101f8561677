package route_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

// watch drives a Monitor of the small site. Routers report twice a second unless they are mute,
// and pings and checks get their verdicts at once.
type watch struct {
	*route.Monitor
	t               *testing.T
	site            *site.Site
	now             float64
	interval        float64 // between routers' reports
	symptoms        map[string]route.Symptoms
	mute            map[string]bool
	pings, checks   map[string]route.Verdict // Passed unless set
	pinged, checked map[string]int
}

func newWatch(t *testing.T, saved map[site.RouterID]route.Health) *watch {
	s := sitetest.Small()
	return &watch{Monitor: route.NewMonitor(s, route.DefaultLimits(), 0, saved), t: t, site: s, interval: 0.5,
		symptoms: map[string]route.Symptoms{}, mute: map[string]bool{}, pings: map[string]route.Verdict{}, checks: map[string]route.Verdict{},
		pinged: map[string]int{}, checked: map[string]int{}}
}

func (w *watch) pass(seconds float64) {
	verdict := func(set map[string]route.Verdict, name string) route.Verdict {
		if v, ok := set[name]; ok {
			return v
		}
		return route.Passed
	}
	for end := w.now + seconds; w.now < end; {
		w.now += 0.5
		for id, router := range w.site.Routers {
			if !w.mute[router.Name] && math.Mod(w.now, w.interval) == 0 {
				w.SetInterval(site.RouterID(id), w.interval)
				w.Observe(w.now, site.RouterID(id), w.symptoms[router.Name])
			}
		}
		work := w.Tick(w.now)
		for _, id := range work.Ping {
			name := w.site.Routers[id].Name
			w.pinged[name]++
			w.Pinged(w.now, id, verdict(w.pings, name), "nobody reaches it")
		}
		for _, id := range work.Check {
			name := w.site.Routers[id].Name
			w.checked[name]++
			w.Checked(w.now, id, verdict(w.checks, name), "")
		}
	}
}

func (w *watch) kill(names ...string) {
	for _, name := range names {
		w.mute[name], w.pings[name] = true, route.Failed
	}
}

func (w *watch) revive(name string) {
	delete(w.mute, name)
	delete(w.pings, name)
	delete(w.symptoms, name)
}

func (w *watch) id(name string) site.RouterID { id, _ := w.site.Router(name); return id }

func (w *watch) expect(name string, state site.RouterState, reason string) {
	w.t.Helper()
	if h := w.Health(w.id(name)); h.State != state || !strings.Contains(h.Reason, reason) {
		w.t.Fatalf("at %g s %s is %s (%s), want %s (%s)", w.now, name, h.State, h.Reason, state, reason)
	}
}

func TestOwnFaultActsAtOnceAndUncapped(t *testing.T) {
	w := newWatch(t, nil)
	for _, name := range []string{"nid020", "nid052", "nid084", "nid116"} {
		w.Observe(0, w.id(name), route.Symptoms{Fault: "its link is down"})
		w.expect(name, site.RouterDown, "its link is down")
	}
	w.expect("nid010", site.RouterUp, "")
}

func TestSilenceIsNotDeath(t *testing.T) {
	for name, tt := range map[string]struct {
		verdict route.Verdict
		state   site.RouterState
		reason  string
	}{
		"only its agent died": {route.Passed, site.RouterUp, "answers pings"},
		"nobody can ping it":  {route.Undecided, site.RouterUp, "its agent is silent"},
		"it died":             {route.Failed, site.RouterDown, "nobody reaches it"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatch(t, nil)
			w.pass(1)
			w.mute["nid042"], w.pings["nid042"] = true, tt.verdict
			w.pass(1)
			w.expect("nid042", site.RouterUp, "")
			w.pass(0.5)
			w.expect("nid042", tt.state, tt.reason)
			w.pass(100)
			w.expect("nid042", tt.state, tt.reason)
		})
	}
}

func TestALateRouterIsPingedButNotJudgedBeforeItIsSilent(t *testing.T) {
	w := newWatch(t, nil)
	w.pass(1)
	w.kill("nid042")
	w.pass(1)
	w.expect("nid042", site.RouterUp, "")
	w.mute["nid042"] = false
	w.pass(10)
	if w.expect("nid042", site.RouterUp, ""); w.pinged["nid042"] != 1 {
		t.Errorf("a router that missed two reports was pinged %d times, want once", w.pinged["nid042"])
	}

	for _, router := range w.site.Routers {
		w.mute[router.Name] = true
	}
	if w.pass(1); len(w.pinged) != 1 || w.pinged["nid042"] != 1 {
		t.Errorf("with every router late, the pings are %v; want no more", w.pinged)
	}
}

func TestReturnNeedsHoldDownAndCheck(t *testing.T) {
	w := newWatch(t, nil)
	w.pass(1)
	w.kill("nid042")
	w.pass(3)
	w.revive("nid042")
	w.checks["nid042"] = route.Failed
	w.pass(29)
	w.expect("nid042", site.RouterDown, "held down for 30 s")
	if w.checked["nid042"] != 0 {
		t.Error("it was checked during its hold-down")
	}
	w.pass(100)
	w.expect("nid042", site.RouterDown, "")
	delete(w.checks, "nid042")
	w.pass(31)
	w.expect("nid042", site.RouterUp, "")
}

func TestFlappingDoublesTheHoldDownUntilForgiven(t *testing.T) {
	w := newWatch(t, nil)
	outFor := func() float64 {
		w.symptoms["nid042"] = route.Symptoms{Fault: "down"}
		w.pass(0.5)
		w.revive("nid042")
		start := w.now + 0.5
		for w.Health(w.id("nid042")).State != site.RouterUp {
			w.pass(0.5)
		}
		return w.now - start
	}
	var got []float64
	for range 7 {
		got = append(got, outFor())
	}
	w.pass(1801)
	if got, want := append(got, outFor()), []float64{30, 60, 120, 240, 480, 600, 600, 30}; !slices.Equal(got, want) {
		t.Errorf("hold-downs are %v, want %v", got, want)
	}
}

func TestANetWithoutRoutersTakesTheFirstBack(t *testing.T) {
	w := newWatch(t, nil)
	for _, name := range []string{"nid020", "nid052", "nid084", "nid116"} {
		w.symptoms[name] = route.Symptoms{Fault: "down"}
	}
	w.pass(1)
	w.revive("nid084")
	w.pass(0.5)
	w.expect("nid084", site.RouterUp, "")
}

func TestLastingSicknessDemotes(t *testing.T) {
	w := newWatch(t, nil)
	w.symptoms["nid042"] = route.Symptoms{Sickness: "it drops"}
	w.pass(4)
	w.revive("nid042")
	w.pass(1)
	w.symptoms["nid042"] = route.Symptoms{Sickness: "it drops"}
	w.pass(4)
	w.expect("nid042", site.RouterUp, "")
	w.pass(2)
	w.expect("nid042", site.RouterSuspect, "it drops")
}

func TestSuspicionTakesHalfOfANetAtMost(t *testing.T) {
	w := newWatch(t, nil)
	w.pass(1)
	w.kill("nid020", "nid052", "nid084")
	w.pass(5)
	w.expect("nid020", site.RouterDown, "")
	w.expect("nid052", site.RouterDown, "")
	w.expect("nid084", site.RouterUp, "suspicion may take no more of o2ib2's routers")
	w.revive("nid020")
	w.pass(35)
	w.expect("nid084", site.RouterDown, "silent")
}

func TestAMetadataNetKeepsNoDeadRouterInService(t *testing.T) {
	w := newWatch(t, nil)
	w.symptoms["nid010"] = route.Symptoms{Fault: "down"}
	w.pass(1)
	w.kill("nid074")
	w.pass(3)
	w.expect("nid074", site.RouterDown, "silent")
}

func TestMassSilenceJudgesNobody(t *testing.T) {
	w := newWatch(t, nil)
	w.pass(1)
	silent := []string{"nid010", "nid042", "nid074", "nid020", "nid052"}
	w.kill(silent...)
	w.pass(100)
	if moved := w.Transitions(); !w.MassSilence() || len(moved) > 0 || len(w.pinged) > 0 {
		t.Fatalf("mass silence is %t, with transitions %v and pings %v; want true and none", w.MassSilence(), moved, w.pinged)
	}
	for _, name := range silent[1:] {
		w.revive(name)
	}
	w.pass(4)
	w.expect("nid010", site.RouterUp, "")
	w.pass(2)
	w.expect("nid010", site.RouterDown, "silent")
}

func TestANewLeaderWaits(t *testing.T) {
	s := sitetest.Small()
	expected, _ := s.Router("nid042")
	down, _ := s.Router("nid020")
	w := newWatch(t, map[site.RouterID]route.Health{
		expected: {State: site.RouterUp, Expected: true},
		down:     {State: site.RouterDown, Reason: "as it was", Expected: true},
	})
	w.kill("nid042", "nid020", "nid106")
	w.pass(29)
	w.expect("nid042", site.RouterUp, "")
	w.expect("nid020", site.RouterDown, "as it was")
	w.pass(2)
	w.expect("nid042", site.RouterDown, "silent")
	w.expect("nid106", site.RouterUp, "") // it has never had an agent
}

func TestComplaintsHaveARouterPingedButOneDoesNot(t *testing.T) {
	w := newWatch(t, nil)
	w.pings["nid042"] = route.Failed
	w.Complain(w.id("nid042"), 1)
	w.pass(10)
	w.expect("nid042", site.RouterUp, "")
	w.Complain(w.id("nid042"), 2)
	w.pass(1)
	w.expect("nid042", site.RouterSuspect, "it reports no fault, but nobody reaches it")
}

func TestAnUndrainedRouterIsCheckedWithoutHoldDown(t *testing.T) {
	w := newWatch(t, nil)
	w.SetDrained(0, w.id("nid042"), true)
	w.pass(100)
	w.SetDrained(w.now, w.id("nid042"), false)
	w.expect("nid042", site.RouterSuspect, "awaits an end-to-end check")
	w.pass(0.5)
	w.expect("nid042", site.RouterUp, "")
}

func TestJudge(t *testing.T) {
	type tally = route.Tally
	all := func(answered, unanswered int) tally {
		return tally{Asked: answered + unanswered, Done: answered + unanswered, Answered: answered, Unanswered: unanswered}
	}
	for name, tt := range map[string]struct {
		clients, servers tally
		elapsed          float64
		verdict          route.Verdict
		over             bool
	}{
		"all answered":                  {all(3, 0), all(2, 0), 0, route.Passed, true},
		"one client is cut off":         {all(2, 1), all(2, 0), 1, route.Passed, true},
		"the far side is dark":          {all(3, 0), all(0, 2), 1, route.Failed, true},
		"one node on each side":         {all(0, 1), all(0, 1), 1, route.Failed, true},
		"a lone node":                   {all(0, 1), tally{}, 1, route.Undecided, true},
		"a lone server against clients": {all(3, 0), all(0, 1), 1, route.Passed, true},
		"nobody to ask":                 {tally{}, tally{}, 0, route.Undecided, true},
		"two fail at once":              {tally{Asked: 3, Done: 2, Unanswered: 2}, tally{Asked: 2}, 0.1, route.Undecided, false},
		"the third stays away":          {tally{Asked: 3, Done: 2, Unanswered: 2}, tally{Asked: 2}, 1, route.Failed, true},
		"nobody reports":                {tally{Asked: 3}, tally{Asked: 2}, 5, route.Undecided, true},
	} {
		if verdict, over := route.Judge(tt.clients, tt.servers, tt.elapsed); verdict != tt.verdict || over != tt.over {
			t.Errorf("%s: Judge gives %v, %t; want %v, %t", name, verdict, over, tt.verdict, tt.over)
		}
	}
}

func TestExamine(t *testing.T) {
	s := sitetest.Small()
	id, _ := s.Router("nid042")
	interfaces := func(list string) (v route.Vitals) {
		for _, word := range strings.Fields(list) {
			v.Interfaces = append(v.Interfaces, route.Interface{NID: strings.TrimPrefix(word, "!"), Up: word[0] != '!'})
		}
		return v
	}
	for name, tt := range map[string]struct {
		vitals route.Vitals
		want   string
	}{
		"well":                      {interfaces("42@gni 10.1.0.102@o2ib1"), ""},
		"far side down":             {interfaces("0@lo 42@gni !10.1.0.102@o2ib1"), "it reports that 10.1.0.102@o2ib1 is down"},
		"near side down":            {interfaces("0@lo !42@gni 10.1.0.102@o2ib1"), "it reports that 42@gni is down"},
		"an interface is gone":      {interfaces("42@gni"), "it reports no interface on o2ib1"},
		"one of two rails down":     {interfaces("42@gni !10.1.0.102@o2ib1 10.1.0.202@o2ib1"), ""},
		"nets that it needs not":    {interfaces("!0@lo 42@gni 10.1.0.102@o2ib1 !192.168.0.1@tcp"), ""},
		"routing off":               {route.Vitals{NotForwarding: true}, "it reports that routing is off"},
		"nothing known":             {route.Vitals{Bytes: -1, Starved: true}, ""},
		"a few drops":               {route.Vitals{Messages: 5000, Drops: 20}, ""},
		"many drops":                {route.Vitals{Messages: 100, Drops: 20}, "it drops at least 5% of its messages"},
		"out of credits, flat out":  {route.Vitals{Starved: true, Bytes: 1.9e9}, ""},
		"out of credits, and stuck": {route.Vitals{Starved: true, Bytes: 1e6}, "it is out of credits while it forwards little"},
	} {
		for _, clientNets := range [][]string{{"gni"}, nil} {
			if got := route.Examine(s, id, s.Nodes[s.Routers[id].Node].NIDs, clientNets, tt.vitals); got.Fault+got.Sickness != tt.want {
				t.Errorf("%s, with client nets %v: got %+v, want %q", name, clientNets, got, tt.want)
			}
		}
	}
}

func TestFailoverFollowsTheRoutersOwnInterval(t *testing.T) {
	for _, interval := range []float64{0.5, 1, 1.5, 2, 5, 30} {
		w := newWatch(t, nil)
		w.interval = interval
		for w.now < 10*interval {
			if w.pass(0.5); w.MassSilence() || len(w.pinged) > 0 {
				t.Fatalf("with reports every %g s, healthy routers count as silent at %g s", interval, w.now)
			}
		}
		w.kill("nid042")
		w.pass(2 * interval)
		w.expect("nid042", site.RouterUp, "")
		w.pass(interval)
		w.expect("nid042", site.RouterDown, "silent")
	}
}

func TestADeadPeerMakesNoRouterSuspect(t *testing.T) {
	drops := route.Symptoms{Sickness: "it drops"}
	for name, routers := range map[string][]string{"a server": {"nid042", "nid106"}, "a client": {"nid042", "nid020", "nid052"}} {
		t.Run(name, func(t *testing.T) {
			w := newWatch(t, nil)
			for _, router := range routers {
				w.symptoms[router] = drops
			}
			w.pass(300)
			for _, router := range routers {
				w.expect(router, site.RouterUp, "other routers show the same")
			}
		})
	}
	t.Run("a server whose traffic takes one router", func(t *testing.T) {
		w := newWatch(t, nil)
		server, _ := w.site.Server("oss1")
		w.ServerReported(0, server)
		w.symptoms["nid042"] = drops
		w.pass(300)
		w.expect("nid042", site.RouterUp, "server oss1 has not reported")
		w.ServerReported(w.now, server)
		w.pass(0.5)
		w.expect("nid042", site.RouterSuspect, "it drops")
	})
}
