package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"ostler.example/ostler/controller/internal/api"
	"ostler.example/ostler/controller/internal/leader"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/web"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// services are those that only a leader can answer.
var services = []*grpc.ServiceDesc{
	&pb.AdminService_ServiceDesc, &pb.HistoryService_ServiceDesc, &pb.JobService_ServiceDesc,
	&pb.OstService_ServiceDesc, &pb.RouteService_ServiceDesc, &pb.StatusService_ServiceDesc,
	&pb.PageService_ServiceDesc,
}

// term is what the HTTP server shows of the present term. A term is one leader's time with one site:
// a new leader or a new site starts another, which loads everything afresh from etcd.
type term struct {
	registry *prometheus.Registry
}

const (
	// sweepEvery is how often the chunks of unfinished writes are cleared away.
	sweepEvery = 10 * time.Minute
	// flushTime is how long a term that is ended on purpose may take to store what it has put off.
	flushTime = time.Second
)

// lead runs one term after another, until ctx or the leadership ends or a term cannot start.
func (r *replica) lead(ctx context.Context, leadership *store.Leadership) error {
	for ctx.Err() == nil && leadership.Context().Err() == nil {
		if err := r.runTerm(ctx, leadership); err != nil {
			return err
		}
	}
	return nil
}

// runTerm loads the site and the stored state, and serves them until the leadership or eligible ends,
// or the site is replaced.
func (r *replica) runTerm(eligible context.Context, leadership *store.Leadership) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, end := context.WithCancel(leadership.Context())
	defer end()
	stopOpening := context.AfterFunc(eligible, end)
	defer stopOpening()

	began := time.Now()
	kv, err := leadership.NewTerm(ctx)
	if err != nil {
		return err
	}
	current, record, err := r.openSite(ctx, kv)
	if err != nil {
		return r.unreadable(err)
	}
	hub := r.api.NewHub(ctx, leadership.Held)
	admin := &adminService{db: r.db, kv: kv, current: current, endTerm: end, log: r.log}
	backend := api.Backend{Services: map[string]any{pb.AdminService_ServiceDesc.ServiceName: admin}, OfferSite: admin.receiveOffer}
	switch {
	case current == nil && r.db.Embedded():
		return fmt.Errorf("%s holds no site yet; give --site FILE", r.config.DataDir)
	case current == nil:
		r.log.Warn("leading without a site; give one with `ostler site apply`")
	default:
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "ostler_term", Help: "The leader's term, which rises with each new leader or site.",
		}, func() float64 { return float64(kv.Term().Number) }))
		l, err := leader.Open(ctx, leader.Config{
			Site: current.site, Store: kv, Term: kv.Term(), Agents: hub, Metrics: registry, Log: r.log,
			Routing: r.config.Routing, Jobs: r.config.Jobs, MarkLifetime: r.config.MarkLifetime,
		})
		if err != nil {
			return r.unreadable(err)
		}
		page, err := web.Open(ctx, l.Page(), kv, r.pageURL)
		if err != nil {
			return r.unreadable(err)
		}
		backend.Services[pb.PageService_ServiceDesc.ServiceName] = page
		tasks.Go(l.Run)
		// A change of site ends the term in which it is made, so it is this term that adds it to the record of changes.
		if record.What != "" {
			if err := l.Record(ctx, record.Who, record.What); err != nil {
				return err
			}
			record.Who, record.What = "", ""
			if err := kv.Apply(ctx, record.change()); err != nil {
				return err
			}
		}
		admin.view = l.View
		admin.endTerm = func() {
			flushing, cancel := context.WithTimeout(ctx, flushTime)
			defer cancel()
			l.Flush(flushing)
			end()
		}
		backend.Agents, backend.Roles = l, rolesOf(current.site)
		maps.Copy(backend.Services, l.Services())
		r.term.Store(&term{registry})
		defer r.term.Store(nil)
		r.log.Info("leading", "site", current.site.Name, "epoch", kv.Term().Epoch, "term", kv.Term().Number, "took", time.Since(began).Round(time.Millisecond))
	}
	admin.record = record
	// From here on there is state to store, so a replica that is told to stop ends its term in good order.
	stopOpening()
	defer context.AfterFunc(eligible, admin.endTerm)()
	tasks.Go(func() { r.sweep(ctx, kv) })
	r.api.Lead(hub, backend)
	return nil
}

// openSite returns the term's site, or nil if there is none yet, once this replica's --site file has been considered.
func (r *replica) openSite(ctx context.Context, kv store.KV) (*parsedSite, siteRecord, error) {
	record, err := readSiteRecord(ctx, kv)
	if offer := r.offer.Load(); offer != nil && err == nil {
		record, err = offer.consider(ctx, kv, record, r.log)
	}
	if err != nil {
		return nil, record, err
	}
	r.offer.Store(nil)
	current, err := r.currentSite(ctx, kv, record)
	return current, record, err
}

// unreadable adds what to do to an error from loading the stored data.
func (r *replica) unreadable(err error) error {
	if r.db.Embedded() {
		return fmt.Errorf("%w; if the data is damaged, %s", err, store.Remedy(r.config.DataDir))
	}
	return fmt.Errorf("%w; if the data is damaged, stop every replica and restore a backup with `ostler restore --replace`", err)
}

// rolesOf returns the role of every node that is not a compute node, and so needs a certificate of its own.
func rolesOf(s *site.Site) map[string]string {
	roles := map[string]string{}
	for _, node := range s.Nodes {
		if node.Role != site.RoleCompute {
			roles[node.Name] = string(node.Role)
		}
	}
	for _, server := range s.Servers {
		roles[server.Name] = string(site.RoleServer)
	}
	return roles
}

// sweep clears away what interrupted writes of large values left in etcd.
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
