package web

import (
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/testenv/browser"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// markup is a job's id that would show as bold, and lose its tags, if the page took it for HTML.
const markup = `<b id="made">7</b>&amp;?x=#`

// fixture is a machine with two jobs, whose traffic is all that is measured. Its first router is drained when the flag is set.
func fixture(t testing.TB, s *site.Site, drained *atomic.Bool) *Machine {
	state := site.NewState(s)
	var compute []string
	for _, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			compute = append(compute, node.Name)
		}
	}
	var running []ledger.Status
	for i, id := range []string{"plain", markup} {
		spec := job.Spec{Filesystem: s.Filesystems[0].Name, Nodes: hostlist.Compress(compute[4*i : 4*i+4]), BytesPerRank: 1 << 30}
		advice, err := place.Plan(t.Context(), state, spec, place.Options{Effort: 1})
		if err != nil {
			t.Fatal(err)
		}
		score, err := place.Evaluate(state, spec, advice)
		if err != nil {
			t.Fatal(err)
		}
		advice.Abstain, advice.Gain = false, job.Gain{Low: 1.25, High: 5.39}
		for _, use := range score.Bytes {
			state.Load[use.Resource] += use.Share / duration(score) / 2
		}
		running = append(running, ledger.Status{
			ID: id, Owner: new(uint32(987654321)), State: ledger.Running, Nodes: 4, Progress: ledger.Progress{Started: time.Now()},
			Advice: advice, Request: &ledger.Request{Spec: spec},
		})
	}
	return &Machine{
		Site:     s,
		Measured: func() (*site.State, func(site.Resource) bool) { return state, func(site.Resource) bool { return true } },
		Jobs:     func() []ledger.Status { return slices.Clone(running) },
		Status: func() *pb.GetStatusResponse {
			status := &pb.GetStatusResponse{Agents: []*pb.AgentCount{{Role: "server", Registered: 4, Connected: 4}}}
			if drained.Load() {
				status.FindingCount, status.Findings = 1, []*pb.Finding{{Kind: "router-not-up", Subject: "router r", Detail: "drained: by private-name: private note"}}
			}
			return status
		},
		Routing: func() Routes {
			summary := Routes{Routers: &pb.ListRoutersResponse{}}
			for range s.Routers {
				summary.Routers.Routers = append(summary.Routers.Routers, &pb.RouterStatus{State: "up"})
			}
			if drained.Load() {
				summary.Routers.Routers[0] = &pb.RouterStatus{State: "drained", Reason: "by private-name: private note"}
				summary.Changes = []*pb.RouteChange{{Time: timestamppb.Now(), Who: "private-name", What: "apply plan 1, from /home/private/routes.csv: private note"}}
			}
			return summary
		},
	}
}

func preset(t testing.TB, name string) *site.Site {
	s, err := sitefile.Load("preset:" + name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// direct returns a site without routers on a fabric; at gives a node's coordinates under the columns.
func direct(t *testing.T, fabric, columns, at string) *site.Site {
	return sitetest.Parse(t, "version: 1\nname: direct\nfabric: {injection: 5GB/s, "+fabric+"}\nnodes: nodes.csv\n"+
		"filesystems:\n  - {name: fs, ost_bandwidth: 1GB/s, server_bandwidth: 4GB/s, servers: [{name: oss, osts: [0-7]}]}\n",
		"name,role"+columns+"\nn[1-8],compute"+at+"\noss,server"+strings.ReplaceAll(at, "0", "1")+"\n", "")
}

func TestPageInChromium(t *testing.T) {
	var shown atomic.Pointer[Replica]
	var drained atomic.Bool
	server := httptest.NewServer(Handler(func() Replica { return *shown.Load() }))
	defer server.Close()
	tab := browser.Open(t, 1400, 900)
	show := func(replica Replica, phrases ...string) string {
		t.Helper()
		shown.Store(&replica)
		tab.Go(server.URL)
		return tab.Wait(phrases...)
	}
	lead := func(s *site.Site) Replica { return Replica{Ready: true, Machine: fixture(t, s, &drained)} }

	show(Replica{}, "No leader")
	show(Replica{Ready: true}, "No site yet")
	show(Replica{Ready: true, Leader: "other:7467"}, "This replica follows", "other:7467")
	show(lead(preset(t, "fat-tree")), "each switch of the tree", "there are no routers", "held back by")
	tab.Screenshot("tree")
	dragonfly := "dragonfly: {groups: 4, chassis: 3, slots: 8, slot_bandwidth: 2GB/s, chassis_bandwidth: 2GB/s, global_links: 2, global_bandwidth: 2GB/s}"
	show(lead(direct(t, dragonfly, ",group,chassis,slot", ",0,0,0")), "each switch of the dragonfly", "held back by")
	tab.Screenshot("dragonfly")
	show(lead(direct(t, "flat: true", "", "")), "describes no links", "held back by")
	tab.Screenshot("flat")
	show(lead(preset(t, "jaguar-routed")), "192 of 192", "held back by")
	t.Logf("drawing 19,200 places took %s ms", tab.Eval(`performance.getEntriesByName("draw")[0].duration.toFixed()`))
	tab.Screenshot("jaguar")

	// From here on the page is not loaded again.
	shown.Store(new(lead(sitetest.Small())))
	tab.Wait("ostler small", "All is well", markup, "1.25 to 5.39×")
	tab.Eval(`[...document.querySelectorAll("#jobs button")].find((b) => b.value != "plain").click()`)
	tab.Wait("Paths of job " + markup)
	if made := tab.Eval(`document.getElementById("made")`); made != "null" {
		t.Errorf("a job's id became %s, want it to stay text", made)
	}
	if label := tab.Eval(`document.querySelector("#links canvas").ariaLabel`); !strings.Contains(label, "the highest is x ") {
		t.Errorf("the map of links is described as %q, want its busiest place", label)
	}
	drained.Store(true)
	tab.Wait("1 thing needs attention", "router r: drained", "an administrator made a change: apply")
	tab.Screenshot("small")
	server.Close()
	tab.Wait("The controller does not answer")
	testenv.Eventually(t, "the old figures to fade", func() bool { return tab.Eval(`document.querySelector("main").className`) == "stale" })
	for _, request := range tab.Requests {
		if !strings.HasPrefix(request, server.URL+"/") {
			t.Errorf("the page asked for %s, want nothing but the controller", request)
		}
	}
}

func TestDataIsReadOnlyAndNamesNobody(t *testing.T) {
	var drained atomic.Bool
	drained.Store(true)
	machine := fixture(t, sitetest.Small(), &drained)
	handler := Handler(func() Replica { return Replica{Ready: true, Machine: machine} })
	for request, want := range map[string]int{
		"GET /": 200, "GET /page/state.json": 200, "GET /page/layout.json": 200, "GET /page/paths.json?job=" + url.QueryEscape(markup): 200,
		"GET /page/paths.json?job=gone": 404, "GET /other": 404, "GET /page/other.js": 404, "POST /": 405, "PUT /page/state.json": 405,
	} {
		method, target, _ := strings.Cut(request, " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, target, nil))
		if body := response.Body.String(); response.Code != want || strings.Contains(body, "private") || strings.Contains(body, "987654321") {
			t.Errorf("%s = %d, want %d and nobody's name, note or path:\n%.500s", request, response.Code, want, body)
		}
	}
}

func TestUnknownIsNotZero(t *testing.T) {
	s := sitetest.Small()
	state, known := site.NewState(s), make([]bool, s.Resources())
	known[s.Resource(site.KindOST, 0)], known[s.Resource(site.KindOST, 1)] = true, true
	state.AddOSTLoad(1, s.OSTs[1].Bandwidth/4)
	var out machineState
	out.addLoads(state, func(r site.Resource) bool { return known[r] })
	if got, want := out.OSTLoads[:3], (levels{0, 25, unknown}); !slices.Equal(got, want) || out.Places[0] != unknown || *out.Traffic != s.OSTs[1].Bandwidth/4 {
		t.Errorf("OST loads = %v, want %v; place 0 = %d, want unknown; traffic = %g", got, want, out.Places[0], *out.Traffic)
	}
}

func BenchmarkSnapshot(b *testing.B) {
	machine := fixture(b, preset(b, "blue-waters"), new(atomic.Bool))
	for b.Loop() {
		b.ReportMetric(float64(len(pack(newMachineState(machine)))), "bytes")
	}
}

func TestAJobsPathsAreTracedOnceUntilTheMachineChanges(t *testing.T) {
	var cache traced
	m := fixture(t, sitetest.Small(), &atomic.Bool{})
	first, _ := cache.of(m, "plain")
	if again, _ := cache.of(m, "plain"); &again[0] != &first[0] {
		t.Error("the paths were traced again on an unchanged machine")
	}
	state, fresh := m.Measured()
	state = state.Clone()
	state.Routers[0] = site.RouterDown
	m.Measured = func() (*site.State, func(site.Resource) bool) { return state, fresh }
	if after, _ := cache.of(m, "plain"); &after[0] == &first[0] {
		t.Error("the paths were not traced again after a router went down")
	}
}
