package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"ostler.example/ostler/agent/internal/collect"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("ostler_agent_"+name, help, labels, nil)
}

var (
	buildInfo      = describe("build_info", "Always 1.", "version")
	connected      = describe("connected", "Whether a controller has welcomed the agent.")
	registrations  = describe("registrations_total", "Times that a controller has welcomed the agent.")
	collectorState = describe("collector_state", "1 for the state that a collector is in, 0 for the others.", "collector", "state")
	linkRate       = describe("link_arriving_bytes_per_second", "Traffic that arrives from the neighbour in a direction.", "direction")
	portRate       = describe("port_bytes_per_second", "Traffic of the node's ports on the fabric.", "direction")
	routerRate     = describe("router_forwarded_bytes_per_second", "Traffic that this LNet router forwards.")
	interfaceUp    = describe("router_interface_up", "Whether an interface of this LNet router is up.", "nid")
	ostRate        = describe("ost_bytes_per_second", "Traffic of an OST that this node serves.", "ost", "direction")
)

// metrics shows the agent's latest measurements; a scrape reads nothing from the node.
// A nil *metrics takes observations and does nothing.
type metrics struct {
	// lifetime is how long a measurement is shown. One that is not renewed has become unknown.
	lifetime time.Duration

	mu            sync.Mutex
	connected     bool
	registrations int
	statuses      []*pb.CollectorStatus
	measured      map[series]measurement
}

type series struct {
	desc   *prometheus.Desc
	labels [2]string
}

type measurement struct {
	metric prometheus.Metric
	at     time.Time
}

// listen binds the agent's HTTP address, and returns a function that serves it until ctx ends.
func (a *agent) listen(ctx context.Context) (serve func(), err error) {
	listener, err := net.Listen("tcp", a.config.HTTP)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	a.metrics = &metrics{lifetime: 5 * a.config.Interval / 2, measured: map[series]measurement{}}
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.metrics, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4, DisableCompression: true}))
	// Being cut off from the controller is not ill health: a restart would mend nothing.
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10}
	a.config.Log.Info("serving metrics", "address", listener.Addr().String())
	return func() {
		context.AfterFunc(ctx, func() { server.Close() })
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.config.Log.Error("metrics are no longer served", "error", err)
		}
	}, nil
}

func (m *metrics) setConnected(connected bool) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.connected = connected
	if connected {
		m.registrations++
	}
}

func (m *metrics) observe(report *pb.Report, statuses []*pb.CollectorStatus) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.statuses = statuses
	for _, link := range report.GetLinks() {
		m.set(linkRate, link.GetArrivingBytesPerSecond(), link.GetDirection())
	}
	if port := report.GetPort(); port != nil {
		m.set(portRate, port.GetSentBytesPerSecond(), "sent")
		m.set(portRate, port.GetReceivedBytesPerSecond(), "received")
	}
	if router := report.GetRouter(); router != nil && router.ForwardedBytesPerSecond != nil {
		m.set(routerRate, router.GetForwardedBytesPerSecond())
	}
	for _, ni := range report.GetRouter().GetInterfaces() {
		m.set(interfaceUp, oneIf(ni.GetUp()), ni.GetNid())
	}
	for _, ost := range report.GetOsts() {
		if ost.ReadBytesPerSecond != nil {
			name := lustre.Target{Filesystem: ost.GetFilesystem(), Kind: lustre.KindOST, Index: int(ost.GetIndex())}.String()
			m.set(ostRate, ost.GetReadBytesPerSecond(), name, "read")
			m.set(ostRate, ost.GetWrittenBytesPerSecond(), name, "write")
		}
	}
}

func (m *metrics) set(desc *prometheus.Desc, value float64, labels ...string) {
	key := series{desc: desc}
	copy(key.labels[:], labels)
	if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
		m.measured[key] = measurement{metric, time.Now()}
	}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{buildInfo, connected, registrations, collectorState, linkRate, portRate, routerRate, interfaceUp, ostRate} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	out <- prometheus.MustNewConstMetric(buildInfo, prometheus.GaugeValue, 1, version.Version)
	out <- prometheus.MustNewConstMetric(connected, prometheus.GaugeValue, oneIf(m.connected))
	out <- prometheus.MustNewConstMetric(registrations, prometheus.CounterValue, float64(m.registrations))
	for _, status := range m.statuses {
		for state := pb.CollectorState_COLLECTOR_STATE_OK; state <= pb.CollectorState_COLLECTOR_STATE_TIMED_OUT; state++ {
			name := strings.ReplaceAll(collect.StateName(state), " ", "_")
			out <- prometheus.MustNewConstMetric(collectorState, prometheus.GaugeValue, oneIf(state == status.GetState()), status.GetName(), name)
		}
	}
	for key, measured := range m.measured {
		if time.Since(measured.at) > m.lifetime {
			delete(m.measured, key)
		} else {
			out <- measured.metric
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
