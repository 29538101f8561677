package web

import (
	"fmt"
	"html"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var hrefs = regexp.MustCompile(`href="\?([^"]*)"`)

// TestOnlyATokenShowsJobs follows links until it has seen each kind of view, now and in the past.
func TestOnlyATokenShowsJobs(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	w.routers[0] = &pb.RouterStatus{Name: w.routers[0].GetName(), State: "drained", Reason: "by private-name: private note"}
	w.fault("router-not-up", w.routers[0].GetName(), "drained: by private-name: private note", time.Hour, 0)
	w.fault("slow-ost", w.ost(0), "its disks are slow", time.Hour, 0)
	w.findings = append(w.findings, &pb.Finding{Kind: "collector-failing", Subject: "n1", Detail: "job_stats: failed: job_id: private"})
	expired, valid := w.token(time.Nanosecond), w.token(time.Hour)
	w.lead()
	if strings.Contains(string(w.stored[tokensKey]), valid) {
		t.Error("the store holds a token that works")
	}
	seen := map[string]bool{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		page := w.get(queue[0], valid)
		if strings.Contains(page, `<b id=`) || strings.Contains(page, "Not found") || strings.Contains(page, "NaN") || strings.Contains(page, "ZgotmplZ") {
			t.Errorf("?%s has a user's markup, is a dead link or has no number:\n%s", queue[0], page)
		}
		query, _ := url.ParseQuery(queue[0])
		for _, token := range []string{"", expired, valid + "x"} {
			// The links that step through time repeat the job that the reader asked for.
			public := strings.ReplaceAll(html.UnescapeString(w.get(queue[0], token)), "job="+url.QueryEscape(query.Get("job"))+`"`, "")
			if strings.Contains(public, "private") {
				t.Errorf("?%s with the token %q shows a job, a name or a note:\n%s", queue[0], token, public)
			}
		}
		if query.Has("job") && !strings.Contains(page, "What held it back") {
			t.Errorf("?%s does not show the job to an administrator", queue[0])
		}
		for _, match := range hrefs.FindAllStringSubmatch(page, -1) {
			next := html.UnescapeString(match[1])
			q, _ := url.ParseQuery(next)
			kind := fmt.Sprint(q.Get("view"), q.Has("at"), q.Has("job"), q.Has("ost"), q.Has("router"), q.Has("server"), q.Has("filesystem"))
			if !seen[kind] {
				seen[kind], queue = true, append(queue, next)
			}
		}
	}
	if len(seen) < 22 {
		t.Errorf("links led to %d kinds of view, want each of the eleven now and in the past: %v", len(seen), seen)
	}
	if !strings.Contains(w.get("", expired), "Your link has expired") {
		t.Error("a reader is not told that their link has expired")
	}
}

func TestTokensAreShortLived(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	for _, lifetime := range []time.Duration{0, -time.Hour, maxLifetime + time.Second} {
		if _, err := w.service.CreatePageToken(t.Context(), &pb.CreatePageTokenRequest{Lifetime: durationpb.New(lifetime)}); err == nil {
			t.Errorf("a token for %v was made", lifetime)
		}
	}
}

func TestNothingCanBeChanged(t *testing.T) {
	handler := newWorld(t, sitetest.Small()).handler()
	for request, want := range map[string]int{"GET /": 200, "GET /other": 404, "GET /page/other.js": 404, "POST /": 405, "PUT /page/view": 405} {
		method, target, _ := strings.Cut(request, " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, target, nil))
		if response.Code != want {
			t.Errorf("%s = %d, want %d", request, response.Code, want)
		}
	}
}

func TestOddAddressesGetAnAnswer(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	token := w.token(time.Hour)
	for query, want := range map[string]string{
		"at=yesterday": "names no time in the past", "at=2999-01-01T00:00:00Z": "names no time in the past", "at=2001-01-01T00:00:00Z": "Unknown: no word from",
		"ost=%3Cb%3E": "no ost named “&lt;b&gt;”", "view=other": "no view named", "job=%ff": "no such job", "find=+" + w.ost(3): "OST " + w.ost(3),
		"view=osts&from-osts=-5&sort-osts=other&width=-1&zone=../x&span=1y": w.ost(15), "view=osts&from-osts=99999999": w.ost(15), "zone=Asia/Tokyo": "JST",
	} {
		if page := w.get(query, token); !strings.Contains(page, want) {
			t.Errorf("?%s lacks %q:\n%s", query, want, page)
		}
	}
}

func TestReadsAreSetAgainstTheReadBandwidth(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	load := w.site.OSTs[0].Bandwidth
	w.state.OSTs[0].ReadBandwidth, w.state.Load[w.site.Resource(site.KindOST, 0)] = 2*load, load
	for reads, want := range map[float64]string{0: "at full load", load: "All is well"} {
		w.change(func() { w.reads = reads })
		if !strings.Contains(w.get("", ""), want) {
			t.Errorf("with reads of %g in a load of %g, the page does not say %q", reads, load, want)
		}
	}
}

func TestAFullOSTIsNotWellForLackOfAFinding(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	w.change(func() { w.used[3], w.used[4] = 0.95, 0.999 })
	if page := w.get("", ""); !strings.Contains(page, "14 of 16") {
		t.Errorf("two full OSTs count as well:\n%s", page)
	}
}

func TestAnOSTWithLoadAloneIsUnknown(t *testing.T) {
	w := newWorld(t, sitetest.Small())
	for want, amend := range map[string]func(*pb.OstStatus){
		"on speed":          func(o *pb.OstStatus) { o.Verdict = "unknown" },
		"on space":          func(o *pb.OstStatus) { o.UsedRatio = nil },
		"on speed or space": func(o *pb.OstStatus) { o.Verdict, o.UsedRatio = "unknown", nil },
	} {
		w.change(func() {
			w.amend = func(o *pb.OstStatus) {
				if o.GetName() == w.ost(3) {
					amend(o)
				}
			}
		})
		if page := w.get("", ""); !strings.Contains(page, `"Unknown: no word from 1 OST `+want+`"`) || !strings.Contains(page, "15 of 16, 1 unknown") {
			t.Errorf("the page does not say that it has no word from one OST %s:\n%.200s", want, page)
		}
	}
}

func TestUnknownFiguresSortLast(t *testing.T) {
	for descending, want := range map[bool]string{false: "2 10 –", true: "10 2 –"} {
		table := newTable("#Load")
		table.Rows = [][]cell{{whole(unknown)}, {whole(10)}, {whole(2)}}
		table.sort(0, descending)
		if got := fmt.Sprintf("%s %s %s", table.Rows[0][0].text(), table.Rows[1][0].text(), table.Rows[2][0].text()); got != want {
			t.Errorf("descending %t: got %s, want %s", descending, got, want)
		}
	}
}

func TestAJobsPathsAreTracedOnceUntilTheMachineChanges(t *testing.T) {
	var cache tracer
	w := newWorld(t, sitetest.Small())
	traced := func(state *site.State) (p *paths) {
		testenv.Eventually(t, "the paths", func() bool { p = cache.of(state, &w.booked[0]); return p != nil })
		return p
	}
	first, changed := traced(w.state), w.state.Clone()
	if !first.advised.feasible || traced(w.state.Clone()) != first {
		t.Error("the paths were not traced, or were traced again on an unchanged machine")
	}
	changed.Routers[0] = site.RouterDown
	if traced(changed) == first {
		t.Error("the paths were not traced again after a router went down")
	}
}

func BenchmarkView(b *testing.B) {
	w := fullSize(b)
	token := w.token(time.Hour)
	for _, name := range []string{"", "osts", "jobs", "events"} {
		b.Run("view="+name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(w.get("span=24h&view="+name, token))), "bytes")
			}
		})
	}
}
