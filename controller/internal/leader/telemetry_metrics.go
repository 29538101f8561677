package leader

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// telemetryMetrics reads the latest snapshot at each scrape. Its series depend on the site alone, and never on jobs.
type telemetryMetrics struct {
	snapshot        func() *telemetry.Snapshot
	taken, rejected prometheus.Counter
}

var snapshotDescs = map[string]*prometheus.Desc{}

func describeSnapshot(name, help string, labels ...string) *prometheus.Desc {
	snapshotDescs[name] = prometheus.NewDesc(name, help, labels, nil)
	return snapshotDescs[name]
}

var (
	nodesDesc      = describeSnapshot("ostler_nodes", "Nodes in the site.", "role")
	agentsDesc     = describeSnapshot("ostler_agents", "Agents that have registered, by whether they are connected now.", "role", "state")
	mismatchDesc   = describeSnapshot("ostler_agents_mismatched", "Agents whose role or coordinates disagree with the site.")
	collectorsDesc = describeSnapshot("ostler_collectors", "Collectors of connected agents, by state.", "state")
	linksDesc      = describeSnapshot("ostler_link_utilization_ratio", "Load over bandwidth of the links that are measured now. It is a snapshot: do not take its rate.")
	routerLoadDesc = describeSnapshot("ostler_router_load_bytes_per_second", "What a router forwards; absent if unknown.", "router")
	routerUseDesc  = describeSnapshot("ostler_router_utilization_ratio", "A router's load over its bandwidth; absent if unknown.", "router")
	ostsDesc       = describeSnapshot("ostler_osts", "OSTs by state.", "filesystem", "state")
	ostLoadDesc    = describeSnapshot("ostler_ost_load_bytes_per_second", "What an OST reads and writes; absent if unknown.", "filesystem", "ost")
	ostUseDesc     = describeSnapshot("ostler_ost_utilization_ratio", "An OST's reads over what it can read, plus its writes over what it can write; absent if unknown.", "filesystem", "ost")
	ostFullDesc    = describeSnapshot("ostler_ost_used_ratio", "The share of an OST's space that is not free; absent if unknown.", "filesystem", "ost")
	findingsDesc   = describeSnapshot("ostler_ost_findings", "OSTs that are far slower than their peers or commit their journal synchronously, and servers that have taken over another's.", "kind")
)

func newTelemetryMetrics(registry prometheus.Registerer, snapshot func() *telemetry.Snapshot) *telemetryMetrics {
	reports := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ostler_reports_total", Help: "Agents' reports, by whether all of one was taken or a part was rejected.",
	}, []string{"result"})
	m := &telemetryMetrics{snapshot, reports.WithLabelValues("taken"), reports.WithLabelValues("rejected")}
	registry.MustRegister(reports, m)
	return m
}

func (m *telemetryMetrics) reported(err error) {
	if err == nil {
		m.taken.Inc()
	} else {
		m.rejected.Inc()
	}
}

func (m *telemetryMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range snapshotDescs {
		out <- desc
	}
}

func (m *telemetryMetrics) Collect(out chan<- prometheus.Metric) {
	s := m.snapshot()
	machine := s.State.Site
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, count := range countAgents(s) {
		gauge(nodesDesc, float64(count.GetNodes()), count.GetRole())
		gauge(agentsDesc, float64(count.GetConnected()), count.GetRole(), "connected")
		gauge(agentsDesc, float64(count.GetRegistered()-count.GetConnected()), count.GetRole(), "away")
	}
	collectors, findings := map[string]float64{}, map[string]float64{}
	for n := range s.Nodes() {
		for _, c := range n.Collectors {
			if n.Connected {
				collectors[c.State]++
			}
		}
	}
	for _, state := range telemetry.CollectorStates {
		gauge(collectorsDesc, collectors[state], state)
	}
	for _, finding := range s.Findings() {
		findings[finding.Kind]++
	}
	gauge(mismatchDesc, findings["site-mismatch"])
	for _, kind := range []string{"slow-ost", "sync-journal", "failover"} {
		gauge(findingsDesc, findings[kind], kind)
	}

	out <- linkUtilization(s)
	for id, router := range machine.Routers {
		if r := machine.Resource(site.KindRouter, id); s.Fresh(r) {
			gauge(routerLoadDesc, s.State.Load[r], router.Name)
			gauge(routerUseDesc, s.State.Load[r]/router.Bandwidth, router.Name)
		}
	}
	for _, fs := range machine.Filesystems {
		counts := map[site.OSTStatus]float64{}
		for _, id := range fs.OSTs {
			ost, index := s.State.OSTs[id], strconv.Itoa(machine.OSTs[id].Index)
			counts[ost.Status]++
			if r := machine.Resource(site.KindOST, int(id)); s.Fresh(r) {
				gauge(ostLoadDesc, s.State.Load[r], fs.Name, index)
				gauge(ostUseDesc, utilization(s, r), fs.Name, index)
			}
			if ost.Capacity > 0 && ost.Free >= 0 {
				gauge(ostFullDesc, 1-float64(ost.Free)/float64(ost.Capacity), fs.Name, index)
			}
		}
		for _, status := range ostStatuses {
			gauge(ostsDesc, counts[status], fs.Name, string(status))
		}
	}
}

func linkUtilization(s *telemetry.Snapshot) prometheus.Metric {
	bounds := []float64{0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 1}
	count, sum, below := uint64(0), 0.0, make([]uint64, len(bounds))
	for link := range site.Resource(s.State.Site.Fabric.Links()) {
		if !s.Fresh(link) {
			continue
		}
		use := s.State.Load[link] / s.State.Site.Bandwidth(link)
		count, sum = count+1, sum+use
		for i, bound := range bounds {
			if use <= bound {
				below[i]++
			}
		}
	}
	buckets := map[float64]uint64{}
	for i, bound := range bounds {
		buckets[bound] = below[i]
	}
	return prometheus.MustNewConstHistogram(linksDesc, count, sum, buckets)
}
