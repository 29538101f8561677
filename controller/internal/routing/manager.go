// Package routing is the leader's charge of routers and routes. It gathers evidence of routers' health,
// works out each node's share of the route plan, and follows each change until LNet shows it.
// The decisions themselves are package route's.
package routing

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Config is what a Manager needs. Only Site, Store and Send are required.
type Config struct {
	Site  *site.Site
	Store store.KV
	Term  store.Term
	// Send hands a directive to a node's stream without waiting. Directives are shared: it must not change them.
	Send func(node string, directive *pb.ConnectResponse)
	// Measured returns a state that the caller may change, with the links' loads.
	Measured func() *site.State
	Metrics  prometheus.Registerer
	Log      *slog.Logger
	Options  Options
	// RedialTime is how long a client's agent may wait before it connects again.
	RedialTime time.Duration
}

const (
	// tick is how late a silence or a deadline can be noticed.
	tick = 50 * time.Millisecond
	// surveyEvery limits how often all nodes are looked over; failover does not wait for it.
	surveyEvery = 250 * time.Millisecond
	// regroupEvery limits how often clients that join or take a new plan make every server's rules change.
	regroupEvery = time.Second
)

// Manager lives for one leader's term and one site. Its methods are safe for use by several goroutines.
type Manager struct {
	pb.UnimplementedRouteServiceServer

	config  Config
	site    *site.Site
	log     *slog.Logger
	limits  route.Limits
	started time.Time
	metrics *metrics

	wake, changed, unsaved chan struct{}
	// writing is held from before an administrator's change is checked until it is stored and in force.
	writing chan struct{}
	view    atomic.Pointer[view]

	mu       sync.Mutex
	settings settings
	plans    map[uint64]*plan
	current  *plan
	standby  int
	record   record
	dirty    [documents]bool

	fleet
	monitor *route.Monitor
	routers []router           // by RouterID
	states  []site.RouterState // health and drains together; replaced, never changed
	probes  probes
	shares  shares
	unread  unread
	jobs    map[string]*steering

	surveyDue  bool
	lastSurvey time.Time
	lastLeft   time.Time // of any agent
	failovers  []*failover
}

// view is what Overlay hands out.
type view struct {
	routers []site.RouterState
	table   *site.Table
	servers map[site.ServerID][]site.RouterID
}

// Open loads what earlier leaders stored. Nothing is sent until Run.
func Open(ctx context.Context, config Config) (*Manager, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	m := &Manager{
		config: config, site: config.Site, log: config.Log, limits: config.Options.limits(), started: time.Now(),
		wake: make(chan struct{}, 1), changed: make(chan struct{}, 1), unsaved: make(chan struct{}, 1), writing: make(chan struct{}, 1),
		fleet: newFleet(config.Site), routers: make([]router, len(config.Site.Routers)), jobs: map[string]*steering{},
	}
	m.shares.nets = make([]netView, len(m.site.Nets))
	m.view.Store(&view{table: m.site.Routes})
	if err := m.load(ctx); err != nil {
		return nil, err
	}
	m.indexRouters()
	m.publishStates()
	m.regroup()
	m.publishTable()
	select {
	case <-m.changed: // nobody has seen an earlier view
	default:
	}
	return m, m.registerMetrics()
}

// Run watches routers and sends shares until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var saver sync.WaitGroup
	defer saver.Wait()
	saver.Go(func() { m.keepSaving(ctx) })
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		for _, d := range m.step() {
			m.config.Send(d.node, d.message)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-m.wake:
		}
	}
}

type directive struct {
	node    string
	message *pb.ConnectResponse
}

func (m *Manager) step() []directive {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchRouters()
	m.expireJobs()
	questions := m.readUnread()
	outbox := append(m.dispatch(), questions...)
	m.confirmJobs()
	if m.surveyDue && time.Since(m.lastSurvey) >= surveyEvery {
		m.survey()
	}
	return m.pingOrders(outbox)
}

// now is the time as package route takes it.
func (m *Manager) now() float64 { return time.Since(m.started).Seconds() }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Report takes an agent's report. One that says nothing of routers, routes or pings costs nothing.
func (m *Manager) Report(name string, report *pb.Report) {
	if n := m.byName[name]; n != nil && n.server != site.None {
		m.mu.Lock()
		m.monitor.ServerReported(m.now(), n.server)
		m.mu.Unlock()
	}
	if report.GetRouter() == nil && report.GetRoutes() == nil && len(report.GetPings()) == 0 && report.GetInventory() == nil && report.GetLacking() == nil {
		return
	}
	n := m.byName[name]
	if n == nil {
		return
	}
	var real *table
	if n.router == site.None {
		real = m.tableOf(report.GetRoutes())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if inventory := report.GetInventory(); inventory != nil {
		m.learn(n, inventory.GetNids(), inventory.GetLustreVersion())
	}
	if n.router != site.None {
		if report.GetRouter() != nil {
			m.observe(n, report.GetRouter())
		}
		return
	}
	if report.GetRoutes() != nil {
		m.takeStatus(n, report.GetRoutes(), real)
	}
	if report.GetLacking() != nil {
		m.takeLacking(n, report.GetLacking())
	}
	for _, result := range report.GetPings() {
		m.takePing(n, result)
	}
}

// Overlay sets a state's routers, the route table in force and the servers' choice of routers.
func (m *Manager) Overlay(state *site.State) {
	v := m.view.Load()
	state.Routers, state.Routes = slices.Clone(v.routers), v.table
	state.ServerRouters = make(map[site.ServerID][]site.RouterID, len(v.servers))
	for server, routers := range v.servers {
		state.ServerRouters[server] = routers
	}
}

// Changed receives a value whenever Overlay would give something new. It serves one receiver.
func (m *Manager) Changed() <-chan struct{} { return m.changed }

func (m *Manager) publish(change func(*view)) {
	next := *m.view.Load()
	change(&next)
	m.view.Store(&next)
	signal(m.changed)
}

// state returns the machine as it is now, for a policy or an audit.
func (m *Manager) state() *site.State {
	state := site.NewState(m.site)
	if m.config.Measured != nil {
		state = m.config.Measured().Clone()
	}
	m.Overlay(state)
	return state
}
