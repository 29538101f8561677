package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"ostler.example/ostler/controller/internal/api"
	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/controller/internal/jobs"
	"ostler.example/ostler/controller/internal/routing"
	"ostler.example/ostler/controller/internal/status"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/web"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// services are those that only a leader can answer.
var services = []*grpc.ServiceDesc{
	&pb.AdminService_ServiceDesc, &pb.JobService_ServiceDesc, &pb.RouteService_ServiceDesc, &pb.StatusService_ServiceDesc,
}

// term is what one leader knows about one site. A new leader or a new site starts a new term,
// with everything loaded afresh from etcd.
type term struct {
	site     *site.Site
	registry *prometheus.Registry
	fleet    *fleet.Fleet
	routing  *routing.Manager
	jobs     *jobs.Manager
	shown    *web.Machine
}

// sweepEvery is how often the chunks of unfinished writes are cleared away.
const sweepEvery = 10 * time.Minute

// lead runs one term after another, until ctx or the office ends or a term cannot start.
func (r *replica) lead(ctx context.Context, office *store.Office) error {
	for ctx.Err() == nil && office.Context().Err() == nil {
		if err := r.runTerm(ctx, office); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) runTerm(willing context.Context, office *store.Office) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, end := context.WithCancel(office.Context())
	defer end()
	defer context.AfterFunc(willing, end)()

	began := time.Now()
	kv, err := office.NewTerm(ctx)
	if err != nil {
		return err
	}
	current, record, err := r.sites.load(ctx, kv)
	if err != nil {
		return err
	}
	board := r.api.NewSwitchboard(ctx, office.Held)
	admin := &adminService{db: r.db, kv: kv, current: current, endTerm: end}
	backend := api.Backend{Services: map[string]any{pb.AdminService_ServiceDesc.ServiceName: admin}}
	switch {
	case current == nil && r.db.Embedded():
		return fmt.Errorf("%s holds no site yet; give --site FILE", r.config.DataDir)
	case current == nil:
		r.log.Warn("leading without a site; give one with `ostler site apply`")
	default:
		t, err := r.openTerm(ctx, kv, current.site, board)
		if err != nil {
			return err
		}
		if record.What != "" {
			if err := t.routing.Record(ctx, record.Who, record.What); err != nil {
				return err
			}
			record.Who, record.What = "", ""
			if err := kv.Apply(ctx, record.change()); err != nil {
				return err
			}
		}
		admin.view = t.jobs.View
		t.addTo(&backend)
		tasks.Go(func() { t.fleet.Run(ctx) })
		tasks.Go(func() { t.routing.Run(ctx) })
		tasks.Go(func() { t.jobs.Run(ctx) })
		t.shown = t.show()
		r.term.Store(t)
		defer r.term.Store(nil)
		r.log.Info("leading", "site", t.site.Name, "epoch", kv.Term().Epoch, "term", kv.Term().Number, "took", time.Since(began).Round(time.Millisecond))
	}
	admin.record = record
	tasks.Go(func() { r.sweep(ctx, kv) })
	r.api.Lead(board, backend)
	return nil
}

func (r *replica) openTerm(ctx context.Context, kv *store.Writer, s *site.Site, board *api.Switchboard) (t *term, err error) {
	t = &term{site: s, registry: prometheus.NewRegistry()}
	t.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ostler_term", Help: "The leader's term, which rises with each new leader or site.",
	}, func() float64 { return float64(kv.Term().Number) }))
	t.fleet = fleet.New(fleet.Config{Site: s, Store: kv, Send: board.Send, Metrics: t.registry, Log: r.log})
	if err := t.fleet.Load(ctx); err != nil {
		return nil, fmt.Errorf("loading the agents: %w", err)
	}
	t.routing, err = routing.Open(ctx, routing.Config{
		Site: s, Store: kv, Term: kv.Term(), Send: board.Send, Measured: t.fleet.Measured, Metrics: t.registry, Log: r.log,
		Options: r.config.Routing, RedialTime: t.fleet.RedialTime(),
	})
	if err != nil {
		return nil, fmt.Errorf("loading the routes: %w", err)
	}
	t.jobs, err = jobs.Open(ctx, jobs.Config{Fleet: t.fleet, Routing: t.routing, Store: kv, Metrics: t.registry, Log: r.log, Options: r.config.Jobs})
	if err != nil {
		return nil, fmt.Errorf("loading the jobs: %w", err)
	}
	return t, nil
}

func (t *term) addTo(backend *api.Backend) {
	backend.Agents, backend.Roles = t, map[string]string{}
	for _, node := range t.site.Nodes {
		if node.Role != site.RoleCompute {
			backend.Roles[node.Name] = string(node.Role)
		}
	}
	for _, server := range t.site.Servers {
		backend.Roles[server.Name] = string(site.RoleServer)
	}
	backend.Services[pb.JobService_ServiceDesc.ServiceName] = t.jobs
	backend.Services[pb.RouteService_ServiceDesc.ServiceName] = t.routing
	backend.Services[pb.StatusService_ServiceDesc.ServiceName] = status.New(t.fleet, t.jobs, t.routing)
}

// Register implements api.Agents.
func (t *term) Register(registration *pb.Registration) (*pb.Welcome, error) {
	welcome, err := t.fleet.Register(registration)
	if err == nil {
		t.routing.Register(registration)
	}
	return welcome, err
}

// Report implements api.Agents. Routing sees even a faulty report, or one broken counter would make a router look silent.
func (t *term) Report(node string, report *pb.Report) error {
	t.routing.Report(node, report)
	return t.fleet.Report(node, report)
}

// Disconnect implements api.Agents.
func (t *term) Disconnect(node string) {
	t.fleet.Disconnect(node)
	t.routing.Disconnect(node)
}

func (r *replica) sweep(ctx context.Context, kv *store.Writer) {
	for {
		if err := kv.Sweep(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrDeposed) {
			r.log.Warn("could not clear away unfinished writes", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepEvery):
		}
	}
}
