package leader

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"

	"ostler.example/ostler/internal/ledger"
)

// jobMetrics makes every series at the start, so that their number never depends on the jobs.
type jobMetrics struct {
	running, promised                  prometheus.Gauge
	requests, pushes, endings, layouts *prometheus.CounterVec
	latency, gainLow, gainHigh         prometheus.Histogram
	accuracy                           *prometheus.HistogramVec
}

func newJobMetrics(registry prometheus.Registerer) *jobMetrics {
	factory := promauto.With(registry)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	histogram := func(name, help string, buckets ...float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	gains := []float64{1.05, 1.25, 1.5, 2, 3, 5, 10}
	m := &jobMetrics{
		running: factory.NewGauge(prometheus.GaugeOpts{Name: "ostler_jobs", Help: "Running jobs."}),
		promised: factory.NewGauge(prometheus.GaugeOpts{
			Name: "ostler_promised_bytes_per_second", Help: "Modelled bandwidth that is set aside for jobs and does not show in the counters.",
		}),
		requests: counter("ostler_advice_requests_total", "Requests for advice.", "outcome", "planned", "abstained", "repeated", "refused", "failed"),
		pushes: counter("ostler_advice_pushed_total", "New advice for running jobs: after a lost router or OST, others' load, or for a gain.", "cause",
			string(ledger.Loss), string(ledger.Load), string(ledger.Gain)),
		endings:  counter("ostler_jobs_ended_total", "Jobs that ended.", "how", string(ledger.Released), string(ledger.Expired)),
		layouts:  counter("ostler_files_total", "Files whose layouts launchers read back.", "layout", "as_planned", "deviating"),
		latency:  histogram("ostler_advice_duration_seconds", "Time to plan, book and store a job.", 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10),
		gainLow:  histogram("ostler_advice_gain_ratio", "The low end of the advice's modelled gain over Lustre's default.", gains...),
		gainHigh: histogram("ostler_advice_gain_high_ratio", "The high end of the advice's modelled gain over Lustre's default.", gains...),
		accuracy: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "ostler_job_measured_to_predicted_ratio",
			Help:    "A finished job's rate in job_stats over the model's, by whether its layouts were applied.",
			Buckets: []float64{0.1, 0.25, 0.5, 0.75, 0.9, 1.1, 1.5, 2, 4},
		}, []string{"applied"}),
	}
	m.accuracy.WithLabelValues("true")
	m.accuracy.WithLabelValues("false")
	return m
}

func (m *jobMetrics) setTotals(jobs int, promised float64) {
	m.running.Set(float64(jobs))
	m.promised.Set(promised)
}

// advised counts a request as refused if that was the request's fault, and as failed if it was the machine's or the controller's.
func (m *jobMetrics) advised(reply ledger.Reply, code codes.Code, took time.Duration) {
	outcome := "planned"
	switch {
	case code == codes.InvalidArgument || code == codes.ResourceExhausted || code == codes.PermissionDenied:
		outcome = "refused"
	case code != codes.OK:
		outcome = "failed"
	case reply.Repeated:
		outcome = "repeated"
	case reply.Advice.Abstain:
		outcome = "abstained"
	}
	m.requests.WithLabelValues(outcome).Inc()
	if code != codes.OK || reply.Repeated {
		return
	}
	m.latency.Observe(took.Seconds())
	if gain := reply.Advice.Gain; gain.High > 0 {
		m.gainLow.Observe(gain.Low)
		m.gainHigh.Observe(gain.High)
	}
}

func (m *jobMetrics) readBack(files ledger.Tally) {
	m.layouts.WithLabelValues("as_planned").Add(float64(files.AsPlanned))
	m.layouts.WithLabelValues("deviating").Add(float64(files.Deviating))
}

func (m *jobMetrics) updated(u ledger.Update) {
	if u.Cause != "" {
		m.pushes.WithLabelValues(string(u.Cause)).Inc()
	}
	if u.State == ledger.Running {
		return
	}
	m.endings.WithLabelValues(string(u.State)).Inc()
	// A job that did not follow its advice is compared with the model of Lustre's default.
	applied, expected := u.AsPlanned > u.Deviating, u.Advice.Default
	if applied {
		expected = u.Advice.Predicted
	}
	if u.Rate() > 0 && expected > 0 {
		m.accuracy.WithLabelValues(strconv.FormatBool(applied)).Observe(u.Rate() / expected)
	}
}
