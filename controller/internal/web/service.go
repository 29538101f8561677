package web

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

//go:embed view.html
var viewSource string

// viewTemplate is parsed when it is first needed, since every command of the binary would pay for it otherwise.
var viewTemplate = sync.OnceValue(func() *template.Template { return template.Must(template.New("view").Parse(viewSource)) })

// refresh is how long the facts of the present are reused, so that the loop's work does not grow with the number of readers.
const refresh = time.Second

// Machine is what a leader knows. Any goroutine may call its functions.
type Machine struct {
	Site *site.Site
	// Measured returns the machine, which must not be changed, and a test of whether a resource's load is known.
	Measured func() (state *site.State, fresh func(site.Resource) bool)
	Status   func(context.Context, *pb.GetStatusRequest) (*pb.GetStatusResponse, error)
	OSTs     func(context.Context, *pb.ListOstsRequest) (*pb.ListOstsResponse, error)
	Routing  func() Routes
	// Jobs lists the running and the finished jobs that were booked.
	Jobs    func() []ledger.Status
	History pb.HistoryServiceServer
	Report  func(context.Context, *pb.GetReportRequest) (*pb.GetReportResponse, error)
	// Loads returns each resource's load at a past time, with NaN where it is unknown, or nil if that time was not recorded.
	Loads func(at time.Time) []float64
}

// Routes is the state of routers and routes at a glance. Its readers share it, and must not change it.
type Routes struct {
	Routers *pb.ListRoutersResponse // in the site's order
	Rollout *pb.Rollout
	Changes []*pb.RouteChange // people's and the controller's own, newest first
}

// Service is the PageService of one term.
type Service struct {
	pb.UnimplementedPageServiceServer
	machine *Machine
	names   *names
	kv      store.KV
	url     string

	// issuing is held while tokens is replaced and stored.
	issuing sync.Mutex
	tokens  atomic.Pointer[tokens]

	// drawing is held by the one reader who is being served, so that all of them take at most a core. It guards facts.
	drawing chan struct{}
	facts   *facts
	tracer  tracer
}

// facts is the present, as all readers share it.
type facts struct {
	time   time.Time
	state  *site.State
	loads  []float64 // by resource, and NaN where unknown
	status *pb.GetStatusResponse
	osts   *pb.ListOstsResponse
	routes Routes
	jobs   func() []ledger.Status
	// readShares holds the share of each OST's load that is reads.
	readShares []float64
}

// Open loads the tokens that earlier leaders gave out. The url is where this replica serves the page.
func Open(ctx context.Context, machine *Machine, kv store.KV, url string) (*Service, error) {
	known, err := loadTokens(ctx, kv)
	if err != nil {
		return nil, fmt.Errorf("loading the page's tokens: %w", err)
	}
	s := &Service{machine: machine, names: newNames(machine.Site), kv: kv, url: url, drawing: make(chan struct{}, 1)}
	s.tokens.Store(&known)
	return s, nil
}

// GetPage implements the PageService.
func (s *Service) GetPage(ctx context.Context, request *pb.GetPageRequest) (*pb.GetPageResponse, error) {
	select {
	case s.drawing <- struct{}{}:
		defer func() { <-s.drawing }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if err := s.renewFacts(ctx); err != nil {
		return nil, err
	}
	expires := (*s.tokens.Load())[hashOf(request.GetToken())]
	admin := request.GetOpen() || time.Now().Before(expires)
	v := newView(auth.WithCaller(ctx, auth.Identity{Admin: admin, Scheduler: admin}), s, request.GetQuery(), admin)
	switch {
	case request.GetOpen():
	case admin:
		v.Access = "Your link shows jobs until " + v.clock(expires) + "."
	case len(request.GetToken()) > 0:
		v.Access = "Your link has expired, so jobs are hidden. “ostler page” prints a new one."
	default:
		v.Access = "Jobs are hidden. An administrator gets a link that shows them from “ostler page”."
	}
	v.build()
	var html bytes.Buffer
	if err := viewTemplate().Execute(&html, v); err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return &pb.GetPageResponse{Html: html.Bytes()}, nil
}

func (s *Service) renewFacts(ctx context.Context) (err error) {
	if s.facts != nil && time.Since(s.facts.time) < refresh {
		return nil
	}
	f := &facts{time: time.Now(), routes: s.machine.Routing(), jobs: sync.OnceValue(s.machine.Jobs)}
	f.status, err = s.machine.Status(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return err
	}
	f.osts, err = s.machine.OSTs(ctx, &pb.ListOstsRequest{})
	if err != nil {
		return err
	}
	f.readShares = make([]float64, len(s.names.osts))
	for _, ost := range f.osts.GetOsts() {
		if read := ost.GetReadBytesPerSecond(); read > 0 {
			f.readShares[s.names.all[ost.GetName()].id] = read / (read + ost.GetWriteBytesPerSecond())
		}
	}
	state, fresh := s.machine.Measured()
	f.state, f.loads = state, make([]float64, len(state.Load))
	for r, load := range state.Load {
		f.loads[r] = orUnknown(load, fresh(site.Resource(r)))
	}
	// What a dead router last reported is no load of the present.
	for id, router := range f.routes.Routers.GetRouters() {
		if router.GetState() == string(site.RouterDown) {
			f.loads[state.Site.Resource(site.KindRouter, id)] = unknown
		}
	}
	s.facts = f
	return nil
}
