// Package leader is what the elected controller does during one term.
//
// One goroutine, the Loop, owns all state. The files telemetry.go, routes.go, osts.go, jobs.go and history.go each
// drive one state machine: they turn reports and calls into events, and carry out what the machine decides.
// No policy belongs here.
package leader

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Config is what a leader needs for one term. All of it is required.
type Config struct {
	Site *site.Site
	// Store is read while the term is opened. From then on only Loop.Write uses it.
	Store   store.KV
	Term    store.Term
	Agents  Agents
	Metrics prometheus.Registerer
	Log     *slog.Logger

	Routing RouteOptions
	Jobs    ledger.Options
	// MarkLifetime is how long a mark on an OST outlasts the leader's last word; zero stands for the default.
	MarkLifetime time.Duration
}

// env is what each driver is opened with.
type env struct {
	Config
	Loop *Loop
}

// Leader is one term's loop and the state machines that run on it.
type Leader struct {
	*Loop
	site      *site.Site
	telemetry *telemetryDriver
	routes    *routesDriver
	osts      *ostsDriver
	jobs      *jobsDriver
	history   *historyDriver
}

// Open loads what earlier leaders stored, for a term that lasts as long as ctx. Nothing is sent or answered until Run.
func Open(ctx context.Context, config Config) (l *Leader, err error) {
	l = &Leader{Loop: NewLoop(ctx, config.Store, config.Agents, config.Log), site: config.Site}
	e := env{config, l.Loop}
	l.telemetry, err = openTelemetry(ctx, e)
	if err != nil {
		return nil, fmt.Errorf("loading the agents: %w", err)
	}
	l.routes, err = openRoutes(ctx, e, l.telemetry)
	if err != nil {
		return nil, fmt.Errorf("loading the routes: %w", err)
	}
	l.osts, err = openOSTs(ctx, e, l.telemetry, l.routes)
	if err != nil {
		return nil, fmt.Errorf("loading the OSTs' marks: %w", err)
	}
	l.jobs, err = openJobs(ctx, e, l.telemetry, l.routes)
	if err != nil {
		return nil, fmt.Errorf("loading the jobs: %w", err)
	}
	l.history = openHistory(e, l.telemetry, l.routes, l.jobs)
	return l, nil
}

// Flush stores what has been put off, before a term is ended on purpose.
func (l *Leader) Flush(ctx context.Context) {
	l.Loop.Flush(ctx) // Jobs and routes come first, since the time may not be enough for all.
	l.history.flush(ctx)
	l.Loop.Flush(ctx)
}

// Services returns the implementation of each gRPC service by its full name. Call it once.
func (l *Leader) Services() map[string]any {
	return map[string]any{
		pb.HistoryService_ServiceDesc.ServiceName: l.history,
		pb.JobService_ServiceDesc.ServiceName:     l.jobs,
		pb.OstService_ServiceDesc.ServiceName:     ostService{ostsDriver: l.osts, orders: make(orderQueue, 1)},
		pb.RouteService_ServiceDesc.ServiceName:   routeService{routesDriver: l.routes, orders: make(orderQueue, 1)},
		pb.StatusService_ServiceDesc.ServiceName:  l.statusService(),
	}
}

// Register welcomes an agent, or says why not. It runs on the loop, as do Report and Disconnect.
func (l *Leader) Register(now time.Time, registration *pb.Registration) error {
	welcome, err := l.telemetry.register(now, registration)
	if err != nil {
		return err
	}
	// The welcome must come first, since an agent forgets at that point whatever it was told before.
	node := registration.GetName()
	l.Send(node, &pb.ConnectResponse{Welcome: welcome})
	l.routes.machine.Connect(now, l.telemetry.tracker.Node(node))
	l.osts.send(node)
	return nil
}

// Report takes in what an agent measured and applied, and says what was wrong with it.
// The routes see even a faulty report, or one broken counter would make a router look silent.
func (l *Leader) Report(now time.Time, node string, report *pb.Report) error {
	err := l.telemetry.report(now, node, report)
	l.routes.report(now, node, report)
	l.osts.report(node, report)
	return err
}

// Disconnect notes that an agent's stream has ended.
func (l *Leader) Disconnect(now time.Time, node string) {
	l.telemetry.disconnect(now, node)
	l.routes.machine.Disconnect(now, l.telemetry.tracker.Node(node))
}

// Record adds a line to the record of changes, and waits until it is stored.
func (l *Leader) Record(ctx context.Context, who, what string) error {
	return l.Await(ctx, func(now time.Time, done func(error)) {
		l.routes.record(now, who, what, func(_ time.Time, err error) { done(err) })
	})
}

// View returns the machine as a new job finds it. Any goroutine may call it, and may change the result.
func (l *Leader) View() *site.State { return l.jobs.view() }
