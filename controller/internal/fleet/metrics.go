package fleet

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	nodesDesc      = describe("ostler_nodes", "Nodes in the site.", "role")
	agentsDesc     = describe("ostler_agents", "Agents that have registered, by whether they are connected now.", "role", "state")
	mismatchDesc   = describe("ostler_agents_mismatched", "Agents whose role or coordinates disagree with the site.")
	collectorsDesc = describe("ostler_collectors", "Collectors of connected agents, by state.", "state")
	linksDesc      = describe("ostler_link_utilization_ratio", "Load over bandwidth of the links that are measured now. It is a snapshot: do not take its rate.")
	routerDesc     = describe("ostler_router_load_bytes_per_second", "What a router forwards; absent if unknown.", "router")
	routerUseDesc  = describe("ostler_router_utilization_ratio", "A router's load over its bandwidth; absent if unknown.", "router")
	ostsDesc       = describe("ostler_osts", "OSTs by state.", "filesystem", "state")
	ostLoadDesc    = describe("ostler_ost_load_bytes_per_second", "What an OST reads and writes; absent if unknown.", "filesystem", "ost")
	ostFullDesc    = describe("ostler_ost_used_ratio", "The share of an OST's space that is not free; absent if unknown.", "filesystem", "ost")
	findingsDesc   = describe("ostler_ost_findings", "OSTs that are far slower than their siblings, or commit their journal synchronously.", "kind")

	ostStatuses = []site.OSTStatus{site.OSTActive, site.OSTDegraded, site.OSTInactive, site.OSTReadOnly, site.OSTClosed, site.OSTFull}
	linkBuckets = []float64{0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 1}
)

// metrics reads the fleet at each scrape. Its series depend on the site alone, never on jobs.
type metrics struct {
	fleet           *Fleet
	whole, rejected prometheus.Counter
}

func newMetrics(f *Fleet) *metrics {
	reports := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "ostler_reports_total", Help: "Agents' reports, by whether all of one was taken or a part was rejected.",
	}, []string{"result"})
	m := &metrics{f, reports.WithLabelValues("taken"), reports.WithLabelValues("rejected")}
	if f.config.Metrics != nil {
		f.config.Metrics.MustRegister(reports, m)
	}
	return m
}

func (m *metrics) report(err error) {
	if err == nil {
		m.whole.Inc()
	} else {
		m.rejected.Inc()
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{nodesDesc, agentsDesc, mismatchDesc, collectorsDesc, linksDesc,
		routerDesc, routerUseDesc, ostsDesc, ostLoadDesc, ostFullDesc, findingsDesc} {
		out <- desc
	}
}

// batch gathers series under the fleet's lock, to be sent once it is released.
type batch []prometheus.Metric

func (b *batch) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	*b = append(*b, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	var b batch
	for _, count := range m.fleet.Counts() {
		b.gauge(nodesDesc, float64(count.GetNodes()), count.GetRole())
		b.gauge(agentsDesc, float64(count.GetConnected()), count.GetRole(), "connected")
		b.gauge(agentsDesc, float64(count.GetRegistered()-count.GetConnected()), count.GetRole(), "away")
	}
	m.fleet.mu.Lock()
	now := m.fleet.now()
	m.agents(&b)
	m.network(&b, now)
	m.osts(&b, now)
	m.fleet.mu.Unlock()
	for _, metric := range b {
		out <- metric
	}
}

func (m *metrics) agents(b *batch) {
	mismatched, states := 0.0, map[pb.CollectorState]float64{}
	for _, a := range m.fleet.agents {
		mismatched += float64(min(len(a.warnings), 1))
		for _, c := range a.collectors {
			if a.connected {
				states[c.GetState()]++
			}
		}
	}
	b.gauge(mismatchDesc, mismatched)
	for state := pb.CollectorState_COLLECTOR_STATE_OK; state <= pb.CollectorState_COLLECTOR_STATE_TIMED_OUT; state++ {
		b.gauge(collectorsDesc, states[state], stateName(state))
	}
}

func (m *metrics) network(b *batch, now moment) {
	f, s := m.fleet, m.fleet.site
	count, sum, below := uint64(0), 0.0, make([]uint64, len(linkBuckets))
	for link := range fabric.Link(s.Fabric.Links()) {
		if !f.heard[link].within(fresh, now) {
			continue
		}
		use := f.load[link] / s.Fabric.Bandwidth(link)
		count, sum = count+1, sum+use
		for i, bound := range linkBuckets {
			if use <= bound {
				below[i]++
			}
		}
	}
	buckets := map[float64]uint64{}
	for i, bound := range linkBuckets {
		buckets[bound] = below[i]
	}
	*b = append(*b, prometheus.MustNewConstHistogram(linksDesc, count, sum, buckets))
	for id, router := range s.Routers {
		if r := s.Resource(site.KindRouter, id); f.heard[r].within(fresh, now) {
			b.gauge(routerDesc, f.load[r], router.Name)
			b.gauge(routerUseDesc, f.load[r]/router.Bandwidth, router.Name)
		}
	}
}

func (m *metrics) osts(b *batch, now moment) {
	f, kinds := m.fleet, map[string]float64{}
	for i := range f.site.Filesystems {
		fs, counts := &f.site.Filesystems[i], map[site.OSTStatus]float64{}
		for _, id := range fs.OSTs {
			o, index := &f.osts[id], strconv.Itoa(f.site.OSTs[id].Index)
			counts[o.status]++
			if o.heard.within(fresh, now) {
				b.gauge(ostLoadDesc, o.load, fs.Name, index)
			}
			if o.capacity > 0 && o.free >= 0 {
				b.gauge(ostFullDesc, 1-float64(o.free)/float64(o.capacity), fs.Name, index)
			}
		}
		for _, status := range ostStatuses {
			b.gauge(ostsDesc, counts[status], fs.Name, string(status))
		}
		for _, finding := range f.ostFindings(fs) {
			kinds[finding.GetKind()]++
		}
	}
	for _, kind := range []string{"slow-ost", "sync-journal"} {
		b.gauge(findingsDesc, kinds[kind], kind)
	}
}
