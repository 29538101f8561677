package routing

import (
	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var (
	routersDesc = prometheus.NewDesc("ostler_routers", "Routers in each state.", []string{"state"}, nil)
	netDesc     = prometheus.NewDesc("ostler_net_routers_up", "Routers in service for each storage net.", []string{"net"}, nil)
	silenceDesc = prometheus.NewDesc("ostler_router_mass_silence", "1 while so many routers are silent that none is judged by its silence.", nil, nil)
	frozenDesc  = prometheus.NewDesc("ostler_routes_frozen", "1 while all changes to routes are frozen.", nil, nil)
	nodesDesc   = prometheus.NewDesc("ostler_route_nodes",
		"Connected nodes that apply routes, and those whose newest share is sent, accepted and applied.", []string{"side", "stage"}, nil)
	lagDesc     = prometheus.NewDesc("ostler_route_rollout_lag_seconds", "How long the oldest share has waited to be applied.", nil, nil)
	steeredDesc = prometheus.NewDesc("ostler_route_steered_jobs", "Jobs that have steering rules.", nil, nil)
)

type metrics struct {
	manager  *Manager
	failover prometheus.Histogram
}

func (m *Manager) registerMetrics() error {
	m.metrics = &metrics{m, prometheus.NewHistogram(prometheus.HistogramOpts{
		Name:    "ostler_router_failover_seconds",
		Help:    "From a failed router's last report until every node that used it has read back its new table.",
		Buckets: []float64{0.25, 0.5, 1, 2, 2.5, 3, 5, 10, 30, 60},
	})}
	if m.config.Metrics == nil {
		return nil
	}
	return m.config.Metrics.Register(m.metrics)
}

// Describe implements prometheus.Collector.
func (c *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{routersDesc, netDesc, silenceDesc, frozenDesc, nodesDesc, lagDesc, steeredDesc} {
		out <- desc
	}
	c.failover.Describe(out)
}

// Collect implements prometheus.Collector.
func (c *metrics) Collect(out chan<- prometheus.Metric) {
	m := c.manager
	m.mu.Lock()
	states, rollout, massSilence := m.states, m.rollout(), m.monitor.MassSilence()
	m.mu.Unlock()
	gauge := func(desc *prometheus.Desc, value uint32, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	counts := map[site.RouterState]uint32{site.RouterUp: 0, site.RouterSuspect: 0, site.RouterDown: 0, site.RouterDraining: 0, site.RouterDrained: 0}
	for _, state := range states {
		counts[state]++
	}
	for state, count := range counts {
		gauge(routersDesc, count, string(state))
	}
	for _, net := range m.site.Nets {
		var up uint32
		for _, id := range net.Routers {
			up += one(states[id] == site.RouterUp)
		}
		if len(net.Routers) > 0 {
			gauge(netDesc, up, net.Name)
		}
	}
	for side, nodes := range map[string]*pb.RolloutCounts{"client": rollout.GetClients(), "server": rollout.GetServers()} {
		gauge(nodesDesc, nodes.GetApplying(), side, "applying")
		gauge(nodesDesc, nodes.GetSent(), side, "sent")
		gauge(nodesDesc, nodes.GetAccepted(), side, "accepted")
		gauge(nodesDesc, nodes.GetApplied(), side, "applied")
	}
	gauge(silenceDesc, one(massSilence))
	gauge(frozenDesc, one(rollout.GetFrozen()))
	gauge(steeredDesc, rollout.GetSteeredJobs())
	out <- prometheus.MustNewConstMetric(lagDesc, prometheus.GaugeValue, rollout.GetLagSeconds())
	c.failover.Collect(out)
}
