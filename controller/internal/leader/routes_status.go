package leader

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/web"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// summarizeEvery is how old the summary may be. A change of a router's state or of the settings renews it at once.
	summarizeEvery = time.Second
	// recentChanges is how much of the record a summary holds.
	recentChanges = 20
)

// summary may be called by any goroutine.
func (d *routesDriver) summary() web.Routes { return *d.shown.Load() }

func (d *routesDriver) summarize(now time.Time) {
	d.shown.Store(&web.Routes{Routers: d.routersMessage(now), Rollout: d.rolloutMessage(now), Changes: d.history(recentChanges)})
	d.summaryDue, d.summarized = false, now
}

func (d *routesDriver) routersMessage(now time.Time) *pb.ListRoutersResponse {
	routers := d.machine.Routers(now)
	list := &pb.ListRoutersResponse{MassSilence: routers.MassSilence, Flagged: nodeProblems(routers.Flagged)}
	for id, r := range routers.All {
		status := &pb.RouterStatus{Name: d.site.Routers[id].Name, State: string(r.State), Reason: r.Reason, Reporting: r.Reporting}
		for _, net := range d.site.Routers[id].Nets {
			status.Nets = append(status.Nets, d.site.Nets[net].Name)
		}
		if !r.Since.IsZero() {
			status.Since = timestamppb.New(r.Since)
		}
		if r.Forwarded >= 0 {
			status.ForwardedBytesPerSecond = new(r.Forwarded)
		}
		list.Routers = append(list.Routers, status)
	}
	return list
}

// routerReasonFor keeps a drain's note from users, since it may name a user or a job as the record of changes does.
func routerReasonFor(caller auth.Identity, state, reason string) string {
	if !caller.Admin && (state == string(site.RouterDraining) || state == string(site.RouterDrained)) {
		return "by an administrator"
	}
	return reason
}

func (d *routesDriver) rolloutMessage(now time.Time) *pb.Rollout {
	counts := func(c rollout.Counts) *pb.RolloutCounts {
		return &pb.RolloutCounts{
			Nodes: c.Nodes, Connected: c.Connected, Applying: c.Applying, Sent: c.Sent, Accepted: c.Accepted, Applied: c.Applied, OnEarlierPlan: c.OnEarlierPlan,
		}
	}
	p := d.machine.Progress(now)
	return &pb.Rollout{
		Plan: p.Plan, Source: p.Source, Frozen: p.Frozen, Applying: p.Applying, Clients: counts(p.Clients), Servers: counts(p.Servers),
		Settled: p.Settled, LagSeconds: p.Lag.Seconds(), Problems: nodeProblems(p.Problems), SteeredJobs: uint32(p.SteeredJobs),
	}
}

func nodeProblems(problems []rollout.Problem) (messages []*pb.NodeProblem) {
	for _, p := range problems {
		messages = append(messages, &pb.NodeProblem{Nodes: p.Nodes, Problem: p.Text})
	}
	return messages
}

func (d *routesDriver) history(limit int) (changes []*pb.RouteChange) {
	for _, entry := range d.machine.History(limit) {
		changes = append(changes, &pb.RouteChange{Time: timestamppb.New(entry.Time), Who: entry.Who, What: entry.What, Automatic: entry.ID == 0})
	}
	return changes
}

var (
	routersDesc     = prometheus.NewDesc("ostler_routers", "Routers in each state.", []string{"state"}, nil)
	netRoutersDesc  = prometheus.NewDesc("ostler_net_routers_up", "Routers in service for each storage net.", []string{"net"}, nil)
	massSilenceDesc = prometheus.NewDesc("ostler_router_mass_silence", "1 while so many routers are silent that none is judged by its silence.", nil, nil)
	frozenDesc      = prometheus.NewDesc("ostler_routes_frozen", "1 while all changes to routes are frozen.", nil, nil)
	routeNodesDesc  = prometheus.NewDesc("ostler_route_nodes",
		"Connected nodes that apply routes, and those whose newest share is sent, accepted and applied.", []string{"side", "stage"}, nil)
	routeLagDesc    = prometheus.NewDesc("ostler_route_rollout_lag_seconds", "How long the oldest share has waited to be applied.", nil, nil)
	steeredJobsDesc = prometheus.NewDesc("ostler_route_steered_jobs", "Jobs that have steering rules.", nil, nil)
)

// routeMetrics shows the latest summary, so a scrape never waits for the loop.
type routeMetrics struct {
	driver   *routesDriver
	failover prometheus.Histogram
}

func newRouteMetrics(d *routesDriver) *routeMetrics {
	return &routeMetrics{d, prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "ostler_router_failover_seconds",
		Help:    "From a failed router's last report until every node that used it has read back its new table.",
		Buckets: []float64{0.25, 0.5, 1, 2, 2.5, 3, 5, 10, 30, 60},
	})}
}

// Describe implements prometheus.Collector.
func (c *routeMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{routersDesc, netRoutersDesc, massSilenceDesc, frozenDesc, routeNodesDesc, routeLagDesc, steeredJobsDesc} {
		out <- desc
	}
	c.failover.Describe(out)
}

// Collect implements prometheus.Collector.
func (c *routeMetrics) Collect(out chan<- prometheus.Metric) {
	summary := c.driver.summary()
	routers, progress := summary.Routers.GetRouters(), summary.Rollout
	gauge := func(desc *prometheus.Desc, value uint32, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	oneIf := map[bool]uint32{true: 1}
	counts := map[site.RouterState]uint32{site.RouterUp: 0, site.RouterSuspect: 0, site.RouterDown: 0, site.RouterDraining: 0, site.RouterDrained: 0}
	for _, router := range routers {
		counts[site.RouterState(router.GetState())]++
	}
	for state, count := range counts {
		gauge(routersDesc, count, string(state))
	}
	for _, net := range c.driver.site.Nets {
		var up uint32
		for _, id := range net.Routers {
			up += oneIf[routers[id].GetState() == string(site.RouterUp)]
		}
		if len(net.Routers) > 0 {
			gauge(netRoutersDesc, up, net.Name)
		}
	}
	for side, nodes := range map[string]*pb.RolloutCounts{"client": progress.GetClients(), "server": progress.GetServers()} {
		gauge(routeNodesDesc, nodes.GetApplying(), side, "applying")
		gauge(routeNodesDesc, nodes.GetSent(), side, "sent")
		gauge(routeNodesDesc, nodes.GetAccepted(), side, "accepted")
		gauge(routeNodesDesc, nodes.GetApplied(), side, "applied")
	}
	gauge(massSilenceDesc, oneIf[summary.Routers.GetMassSilence()])
	gauge(frozenDesc, oneIf[progress.GetFrozen()])
	gauge(steeredJobsDesc, progress.GetSteeredJobs())
	out <- prometheus.MustNewConstMetric(routeLagDesc, prometheus.GaugeValue, progress.GetLagSeconds())
	c.failover.Collect(out)
}
