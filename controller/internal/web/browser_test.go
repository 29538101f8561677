package web

import (
	"fmt"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/testenv/browser"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// reader is an administrator with the page of a world in a browser.
type reader struct {
	*browser.Tab
	t      *testing.T
	server *httptest.Server
}

func read(t *testing.T, tab *browser.Tab, w *world) reader {
	r := reader{tab, t, httptest.NewServer(w.handler())}
	t.Cleanup(r.server.Close)
	r.Go(r.server.URL + "/#token=" + w.token(time.Hour))
	r.until("location.origin + location.hash", r.server.URL)
	r.Wait("Your link shows jobs")
	return r
}

// until waits for an expression to have a value that holds some text.
func (r reader) until(expression, want string) {
	r.t.Helper()
	testenv.Eventually(r.t, expression+" to hold "+want, func() bool { return strings.Contains(r.Eval(expression), want) })
}

func (r reader) verdict(want string) {
	r.t.Helper()
	r.until(`document.getElementById("verdict").textContent`, want)
}

// follow gives the focus to the first link with some text in a part of the page, and clicks it.
func (r reader) follow(part, text string) {
	r.t.Helper()
	r.until(fmt.Sprintf(`((a) => (a.focus(), a.click(), "done"))([...document.querySelectorAll(%q)].find((a) => a.textContent == %q))`, part+" a", text), "done")
}

// point moves the mouse to a place in an element, given in pixels from its top left corner.
func (r reader) point(selector string, x, y float64, events ...string) {
	r.Eval(fmt.Sprintf(`document.querySelector(%q).scrollIntoView({block: "center"})`, selector))
	edge := func(side string) float64 {
		at, _ := strconv.ParseFloat(r.Eval(fmt.Sprintf(`document.querySelector(%q).getBoundingClientRect().%s`, selector, side)), 64)
		return at
	}
	x, y = x+edge("left"), y+edge("top")
	for _, event := range append([]string{"mouseMoved"}, events...) {
		r.Call("Input.dispatchMouseEvent", map[string]any{"type": event, "x": x, "y": y, "button": "left", "clickCount": 1}, nil)
	}
}

func (r reader) resize(width, height int) {
	r.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
}

func (r reader) lacks(phrases ...string) {
	r.t.Helper()
	text := r.Wait("ostler")
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			r.t.Errorf("the page says %q:\n%s", phrase, text)
		}
	}
}

func TestPageInChromium(t *testing.T) {
	tab := browser.Open(t, 1400, 900)
	dragonfly := "dragonfly: {groups: 4, chassis: 3, slots: 8, slot_bandwidth: 2GB/s, chassis_bandwidth: 2GB/s, global_links: 2, global_bandwidth: 2GB/s}"
	for name, s := range map[string]*site.Site{"torus": sitetest.Small(), "no-routers": direct(t, dragonfly, ",group,chassis,slot", ",0,0,0")} {
		t.Log(name)
		w := newWorld(t, s)
		r := read(t, tab, w)
		r.verdict("All is well")
		if len(s.Routers) == 0 {
			r.lacks("Routers", "roll-out")
		} else {
			checkRouters(r, w)
		}
		checkVerdict(r, w)
		r.Screenshot(name)
		checkPhone(r, name)
		checkThePast(r, w)
		checkTipAndSorting(r, w)
		checkJobs(r, w)
		r.Screenshot(name + "-job")
		checkStaleness(r, w)
	}
	r := read(t, tab, newWorld(t, direct(t, "flat: true", "", "")))
	r.lacks("Links")
	r = read(t, tab, newWorld(t, preset(t, "fat-tree")))
	r.Wait("each switch of the tree")
	checkFullSize(t, tab)
	for _, request := range tab.Requests {
		if !strings.HasPrefix(request, "http://127.0.0.1:") && !strings.HasPrefix(request, "data:") {
			t.Errorf("the page asked for %.100s, want nothing but the controller", request)
		}
	}
}

func checkRouters(r reader, w *world) {
	name := w.routers[0].GetName()
	w.change(func() { w.routers[0] = &pb.RouterStatus{Name: name, State: "up"} })
	r.verdict("Unknown: no word from 1 router")
	r.Wait(", 1 unknown", name)
	w.change(func() {
		w.routers[0] = &pb.RouterStatus{Name: name, State: "down"}
		dead := w.site.Resource(site.KindRouter, 0)
		w.state.Load[dead] = 1.51 * w.site.Bandwidth(dead)
		e := w.fault("router-not-up", name, "down: it answers no ping", time.Minute, 0)
		e.ClientCount, e.Clients = 12, "n[1-12]"
	})
	r.verdict(name + ": not up")
	began := r.Eval(fmt.Sprintf("new Date(%d).toTimeString().slice(0, 8)", w.began.Add(-time.Minute).UnixMilli()))
	for _, want := range []string{"it answers no ping", began, "12 clients (n[1-12])", "advice keeps off it", markup} {
		r.until(`document.getElementById("findings").innerText`, want)
	}
	r.lacks("151%")
	w.change(func() { w.frozen = true })
	r.Wait("if a router dies, ostler will not move traffic off it")
	w.change(func() {
		w.routers[0], w.frozen, w.findings, w.events = &pb.RouterStatus{Name: name, State: "up", Reporting: true}, false, nil, nil
		w.state.Load[w.site.Resource(site.KindRouter, 0)] = 0
	})
}

func checkVerdict(r reader, w *world) {
	busy := w.site.Resource(site.KindOST, 1)
	w.change(func() { w.state.Load[busy] = w.site.Bandwidth(busy) })
	r.verdict(w.ost(1) + ": at full load")
	w.change(func() {
		w.state.Load[busy], w.used[2] = 0, 0.999
		w.fault("ost-nearly-full", w.ost(2), "it is nearly full", time.Minute, 0)
		w.fault("slow-ost", w.ost(3), "its disks took ten times as long", 3*time.Hour, time.Hour)
	})
	r.verdict(w.ost(2) + ": nearly full")
	r.Wait("99.9%")
}

func checkPhone(r reader, name string) {
	r.resize(360, 740)
	defer r.resize(1400, 900)
	r.until(`[...document.querySelectorAll("#findings td")].every((td) => {
		const box = td.getBoundingClientRect();
		return box.width > 0 && box.right <= innerWidth && box.bottom + scrollY <= innerHeight;
	}) && document.documentElement.scrollWidth <= innerWidth`, "true")
	r.Screenshot(name + "-phone")
}

func checkThePast(r reader, w *world) {
	r.Eval(`document.querySelector("#events tbody tr:last-child td:nth-child(3) a").click()`)
	r.verdict(w.ost(3) + ": slow")
	r.until("location.search", "at=")
	r.follow("#steps", "−1 h")
	r.verdict("No fault is on record")
	r.follow("#steps", "Now")
	r.verdict("nearly full")
	r.point("#load .plot", 200, 80, "mousePressed", "mouseReleased")
	r.verdict("No fault is on record")
	r.Eval("history.back()")
	r.verdict("nearly full")
}

func checkTipAndSorting(r reader, w *world) {
	first := w.site.Resource(site.KindOST, 0)
	r.follow("#tabs", "OSTs")
	r.Wait("Days until full")
	r.point("#ost-maps canvas", 3, 3)
	for _, percent := range []int{37, 81} {
		w.change(func() { w.state.Load[first] = w.site.Bandwidth(first) * float64(percent) / 100 })
		r.until(`document.getElementById("tip").innerText`, fmt.Sprintf("%s: %d%%", w.ost(0), percent))
	}
	r.follow("#osts th", "Load")
	r.until(`document.querySelector("#osts td").textContent + location.search + document.activeElement.textContent`, w.ost(0)+"?sort-osts=-load&view=ostsLoad")
	r.point("#ost-maps canvas", 3, 3, "mousePressed", "mouseReleased")
	r.Wait("OST " + w.ost(0))
}

func checkJobs(r reader, w *world) {
	r.follow("#tabs", "Gain")
	r.Wait("Advice gains.", "1.40 times (1.10 to 1.80)", "measured to lose", markup)
	r.follow("#tabs", "Jobs")
	r.Wait("Jobs that asked for advice")
	r.Eval(`document.querySelector("#top td a").focus()`)
	w.change(func() { w.top[0], w.top[1] = w.top[1], w.top[0] })
	r.until(`document.querySelector("#top td").textContent`, markup)
	if focused := r.Eval("document.activeElement.textContent"); focused != "private-plain" {
		r.t.Errorf("after the rows moved, the focus is on %.100q, want it on the same job", focused)
	}
	r.follow("#top", markup)
	r.until(`new URLSearchParams(location.search).get("job")`, markup)
	r.Eval(`document.body.dataset.old = "yes", location.reload()`)
	r.until("document.body.dataset.old", "undefined")
	text := r.Wait("Job "+markup, "What held it back", "check its disks", "1.25 to 5.39 times")
	r.until(`document.querySelector("#advised-paths canvas").ariaLabel`, "the highest is")
	if strings.Count(text, "Gain over") != 1 || r.Eval(`document.getElementById("made")`) != "null" {
		r.t.Errorf("want one gain, and the job's id as text:\n%s", text)
	}
}

func checkStaleness(r reader, w *world) {
	w.change(func() {
		r.verdict("Out of date since")
		r.Wait("The controller does not answer")
	})
	r.verdict("nearly full")
	w.change(func() { w.refusal = ErrNoLeader })
	r.Wait("This replica reaches no leader")
	r.server.Close()
	r.Wait("The controller does not answer")
	r.until(`document.querySelector("main").className`, "stale")
	r.lacks("TypeError")
}

// checkFullSize bounds what the browser has to hold, since times depend on the machine that runs the test.
func checkFullSize(t *testing.T, tab *browser.Tab) {
	r := read(t, tab, fullSize(t))
	r.follow("#load", "24h")
	r.until(`document.querySelector("#load [aria-current]").textContent`, "24h")
	r.Screenshot("full-size")
	for _, view := range []string{"OSTs", "Jobs", "Events", "Overview"} {
		r.follow("#tabs", view)
		r.until("document.title", view)
		elements, _ := strconv.Atoi(r.Eval(`document.querySelectorAll("*").length`))
		t.Logf("%s: %d elements, drawn in %s ms", view, elements, r.Eval(`performance.getEntriesByName("draw")[0].duration.toFixed()`))
		if elements == 0 || elements > 3000 {
			t.Errorf("%s has %d elements, want at most 3,000", view, elements)
		}
	}
}
