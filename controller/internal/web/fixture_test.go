package web

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// markup is a job's id that would show as bold, and lose its tags, if the page took it for HTML.
// Like all that the public must not see here, it has the word "private".
const markup = `<b id="made">private</b>&amp;?x=#`

// world stands in for a leader whose machine a test changes. It hides nothing from any caller, so the page must.
type world struct {
	pb.UnimplementedHistoryServiceServer
	store.KV
	t       testing.TB
	site    *site.Site
	service *Service
	began   time.Time

	// mu is held while a view is drawn, so holding it stops the controller.
	mu    sync.Mutex
	state *site.State
	used  []float64
	reads float64 // of every OST, which then writes nothing
	// amend, if set, changes what the leader says of each OST.
	amend    func(*pb.OstStatus)
	routers  []*pb.RouterStatus
	frozen   bool
	findings []*pb.Finding
	events   []*pb.Event
	booked   []ledger.Status
	top      []*pb.TopJob
	stored   map[string][]byte
	refusal  error
}

// newWorld returns a machine that is well, with two booked jobs and a day of history.
func newWorld(t testing.TB, s *site.Site) *world {
	w := &world{t: t, site: s, began: time.Now(), state: site.NewState(s), used: slices.Repeat([]float64{0.4}, len(s.OSTs)), stored: map[string][]byte{}}
	var compute []string
	for _, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			compute = append(compute, node.Name)
		}
	}
	for i, id := range []string{"private-plain", markup} {
		spec := job.Spec{Filesystem: s.Filesystems[0].Name, Nodes: hostlist.Compress(compute[4*i : 4*i+4]), BytesPerRank: 1 << 30}
		advice, err := place.Plan(t.Context(), site.NewState(s), spec, place.Options{Effort: 1})
		if err != nil {
			t.Fatal(err)
		}
		advice.Abstain, advice.Gain, advice.Reason = false, job.Gain{Low: 1.25, High: 5.39}, ""
		w.booked = append(w.booked, ledger.Status{
			ID: id, State: ledger.Running, Nodes: 4, Progress: ledger.Progress{Started: w.began}, Advice: advice, Request: &ledger.Request{Spec: spec},
		})
		w.top = append(w.top, &pb.TopJob{JobId: id, WriteBytesPerSecond: 2e9 / float64(i+1), OstCount: 3, Osts: []*pb.TopPart{{Name: w.ost(0)}}})
	}
	for r := range w.state.Load {
		w.state.Load[r] = s.Bandwidth(site.Resource(r)) * float64(r%7) / 20
	}
	for _, router := range s.Routers {
		w.routers = append(w.routers, &pb.RouterStatus{Name: router.Name, State: "up", Reporting: true})
	}
	w.lead()
	return w
}

func (w *world) ost(id int) string { return osthealth.Name(w.site, site.OSTID(id)) }

// lead starts a term from what is stored.
func (w *world) lead() {
	service, err := Open(w.t.Context(), &Machine{
		Site: w.site, History: w, OSTs: w.listOSTs, Jobs: func() []ledger.Status { return slices.Clone(w.booked) },
		Measured: func() (*site.State, func(site.Resource) bool) {
			return w.state.Clone(), func(site.Resource) bool { return true }
		},
		Status: func(context.Context, *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
			return &pb.GetStatusResponse{Findings: w.findings, FindingCount: uint32(len(w.findings))}, nil
		},
		Routing: func() Routes {
			change := &pb.RouteChange{Time: timestamppb.New(w.began), Who: "private-name", What: "apply /home/private/routes.csv"}
			return Routes{&pb.ListRoutersResponse{Routers: w.routers}, &pb.Rollout{Frozen: w.frozen}, []*pb.RouteChange{change}}
		},
		Report: func(context.Context, *pb.GetReportRequest) (*pb.GetReportResponse, error) {
			kinds := []*pb.ReportKind{{Name: markup, Stopped: true}}
			return &pb.GetReportResponse{Verdict: "Advice gains.", Ratio: &pb.Ratio{Estimate: 1.4, Low: 1.1, High: 1.8}, Kinds: kinds}, nil
		},
		Loads: func(at time.Time) []float64 {
			if time.Since(at) > day {
				return nil
			}
			return w.state.Load
		},
	}, w, "")
	if err != nil {
		w.t.Fatal(err)
	}
	w.service = service
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	w.service.facts = nil
}

// fault adds an event that began some time ago, and a finding unless it has ended.
func (w *world) fault(kind, subject, reason string, ago, length time.Duration) *pb.Event {
	e := &pb.Event{
		Kind: kind, Subject: subject, Reason: reason, Action: "advice keeps off it", Time: timestamppb.New(w.began.Add(-ago)), JobCount: 1, Jobs: []string{markup},
	}
	if length > 0 {
		e.Ended = timestamppb.New(w.began.Add(length - ago))
	} else {
		w.findings = append(w.findings, &pb.Finding{Kind: kind, Subject: subject, Detail: reason})
	}
	w.events = append(w.events, e)
	return e
}

func (w *world) token(lifetime time.Duration) string {
	made, err := w.service.CreatePageToken(w.t.Context(), &pb.CreatePageTokenRequest{Lifetime: durationpb.New(lifetime)})
	if err != nil {
		w.t.Fatal(err)
	}
	return made.GetToken()
}

func (w *world) handler() http.Handler {
	return Handler(func(ctx context.Context, request *pb.GetPageRequest) (*pb.GetPageResponse, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.refusal != nil {
			return nil, w.refusal
		}
		return w.service.GetPage(ctx, request)
	})
}

// get returns the HTML of a view.
func (w *world) get(query, token string) string {
	request, response := httptest.NewRequest(http.MethodGet, "/page/view?"+query, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	w.handler().ServeHTTP(response, request)
	if response.Code != http.StatusOK {
		w.t.Fatalf("?%s = %d: %s", query, response.Code, response.Body)
	}
	return response.Body.String()
}

func (w *world) Get(_ context.Context, key string) ([]byte, error) { return w.stored[key], nil }

func (w *world) Apply(_ context.Context, changes ...store.Change) error {
	for _, change := range changes {
		w.stored[change.Key] = change.Value
	}
	return nil
}

func (w *world) listOSTs(context.Context, *pb.ListOstsRequest) (*pb.ListOstsResponse, error) {
	list := &pb.ListOstsResponse{}
	for id, ost := range w.site.OSTs {
		list.Osts = append(list.Osts, &pb.OstStatus{
			Name: w.ost(id), Filesystem: w.site.Filesystems[ost.Filesystem].Name, Server: w.site.Servers[ost.Server].Name, State: "active", Verdict: "ok",
			CapacityBytesPerSecond: ost.Bandwidth, UsedRatio: new(w.used[id]), ReadBytesPerSecond: new(w.reads),
		})
		if w.amend != nil {
			w.amend(list.Osts[id])
		}
	}
	list.Osts[0].Avoided = new("avoided by private-name: private note")
	return list, nil
}

func (w *world) GetTop(context.Context, *pb.GetTopRequest) (*pb.GetTopResponse, error) {
	return &pb.GetTopResponse{Jobs: w.top}, nil
}

func (w *world) GetWhy(_ context.Context, request *pb.GetWhyRequest) (*pb.GetWhyResponse, error) {
	if !strings.Contains(request.GetJobId(), "private") {
		return nil, status.Error(codes.NotFound, "job_stats has shown no such job")
	}
	return &pb.GetWhyResponse{
		Verdict: "A slow OST held it back.", Timeline: points(w.began.Add(-time.Hour), w.began),
		Causes: []*pb.Cause{{Kind: "slow-ost", Subject: w.ost(0), Evidence: "its disks took ten times as long", Remedy: "check its disks", Share: 0.8}},
	}, nil
}

func (w *world) GetLoad(_ context.Context, request *pb.GetLoadRequest) (*pb.GetLoadResponse, error) {
	return &pb.GetLoadResponse{Points: points(request.GetFrom().AsTime(), request.GetTo().AsTime())}, nil
}

// points has one a minute, which for a day is more than the history keeps.
func points(from, to time.Time) (all []*pb.LoadPoint) {
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		write := 1e9 * (2 + math.Sin(seconds(t)/600))
		all = append(all, &pb.LoadPoint{
			From: timestamppb.New(t), To: timestamppb.New(t.Add(time.Minute)), BytesPerSecond: write + 5e8, ReadBytesPerSecond: 5e8, WriteBytesPerSecond: write,
		})
	}
	return all
}

func (w *world) ListEvents(_ context.Context, request *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	return &pb.ListEventsResponse{Events: slices.DeleteFunc(slices.Clone(w.events), func(e *pb.Event) bool {
		return request.GetSubject() != "" && e.GetSubject() != request.GetSubject() ||
			request.GetTo() != nil && e.GetTime().AsTime().After(request.GetTo().AsTime()) ||
			e.GetEnded() != nil && e.GetEnded().AsTime().Before(request.GetFrom().AsTime())
	})}, nil
}

// direct returns a site without routers on a fabric; at gives a node's coordinates under the columns.
func direct(t testing.TB, fabric, columns, at string) *site.Site {
	return sitetest.Parse(t, "version: 1\nname: direct\nfabric: {injection: 5GB/s, "+fabric+"}\nnodes: nodes.csv\n"+
		"filesystems:\n  - {name: fs, ost_bandwidth: 1GB/s, server_bandwidth: 4GB/s, servers: [{name: oss, osts: [0-7]}]}\n",
		"name,role"+columns+"\nn[1-8],compute"+at+"\noss,server"+strings.ReplaceAll(at, "0", "1")+"\n", "")
}

func preset(t testing.TB, name string) *site.Site {
	s, err := sitefile.Load("preset:" + name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// fullSize is a torus of 19,200 nodes with 2,016 OSTs, 5,000 jobs and 2,000 events.
func fullSize(t testing.TB) *world {
	var nodes, servers strings.Builder
	for i := range 19_200 {
		role := "compute"
		if i%60 == 59 && i/60 < 288 {
			role = "server"
			fmt.Fprintf(&servers, "{name: n%d, osts: [%d-%d]}, ", i, i/60*7, i/60*7+6)
		}
		fmt.Fprintf(&nodes, "n%d,%s,%d,%d,%d\n", i, role, i/(32*24), i/24%32, i%24)
	}
	const axis = "{axis: %s, size: %d, wrap: true, bandwidth: 4GB/s}"
	w := newWorld(t, sitetest.Parse(t, fmt.Sprintf("version: 1\nname: large\nfabric: {injection: 5GB/s, torus: ["+axis+", "+axis+", "+axis+"]}\nnodes: nodes.csv\n"+
		"filesystems:\n  - {name: fs, ost_bandwidth: 1GB/s, server_bandwidth: 4GB/s, servers: [%s]}\n", "x", 25, "y", 32, "z", 24, &servers),
		"name,role,x,y,z\n"+nodes.String(), ""))
	for i := range 5000 {
		another := w.booked[0]
		another.ID = fmt.Sprint(i)
		w.booked = append(w.booked, another)
		if len(w.top) < maxTop {
			w.top = append(w.top, &pb.TopJob{JobId: another.ID, WriteBytesPerSecond: 1e6})
		}
	}
	for i := range maxEvents {
		w.fault("slow-ost", w.ost(i), "its disks are slow", time.Duration(i+2)*40*time.Second, time.Minute)
	}
	return w
}
