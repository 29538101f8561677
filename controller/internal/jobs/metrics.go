package jobs

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// outcome is what became of a request for advice.
type outcome string

const (
	planned   outcome = "planned"
	abstained outcome = "abstained"
	repeated  outcome = "repeated"
	refused   outcome = "refused" // the request's fault
	failed    outcome = "failed"  // the machine's or the controller's
)

// cause is why a running job got new advice.
type cause string

const (
	causeLoss cause = "loss"
	causeLoad cause = "load"
	causeGain cause = "gain"
)

// metrics makes every series at the start, so that their number never depends on the jobs.
type metrics struct {
	requests, pushes, endings, layouts *prometheus.CounterVec
	latency, gain                      prometheus.Histogram
	accuracy                           *prometheus.HistogramVec
}

func newMetrics(m *Manager) *metrics {
	factory := promauto.With(m.config.Metrics)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vector.WithLabelValues(value)
		}
		return vector
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "ostler_jobs", Help: "Running jobs."}, func() float64 { return float64(m.Count()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "ostler_promised_bytes_per_second", Help: "Modelled bandwidth that is set aside for jobs and does not show in the counters.",
	}, func() (sum float64) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, b := range m.running {
			if b.hold != nil {
				sum += b.hold.rate
			}
		}
		return sum
	})
	accuracy := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "ostler_job_measured_to_predicted_ratio",
		Help:    "A finished job's rate in job_stats over the model's, by whether its layouts were applied.",
		Buckets: []float64{0.1, 0.25, 0.5, 0.75, 0.9, 1.1, 1.5, 2, 4},
	}, []string{"applied"})
	accuracy.WithLabelValues("true")
	accuracy.WithLabelValues("false")
	return &metrics{
		requests: counter("ostler_advice_requests_total", "Requests for advice.", "outcome",
			string(planned), string(abstained), string(repeated), string(refused), string(failed)),
		pushes: counter("ostler_advice_pushed_total", "New advice for running jobs: after a lost router or OST, others' load, or for a gain.", "cause",
			string(causeLoss), string(causeLoad), string(causeGain)),
		endings: counter("ostler_jobs_ended_total", "Jobs that ended.", "how", "released", "expired"),
		layouts: counter("ostler_files_total", "Files whose layouts launchers read back.", "layout", "as_planned", "deviating"),
		latency: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "ostler_advice_duration_seconds", Help: "Time to plan, book and store a job.",
			Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10},
		}),
		gain: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "ostler_advice_gain_ratio", Help: "Modelled bandwidth of the advice over that of Lustre's default.",
			Buckets: []float64{1.05, 1.25, 1.5, 2, 3, 5, 10},
		}),
		accuracy: accuracy,
	}
}

func (m *metrics) advised(result outcome, advice *job.Advice, took time.Duration) {
	m.requests.WithLabelValues(string(result)).Inc()
	if result == planned || result == abstained {
		m.latency.Observe(took.Seconds())
		if advice.Default > 0 {
			m.gain.Observe(advice.Predicted / advice.Default)
		}
	}
}

func (m *metrics) pushed(why cause) { m.pushes.WithLabelValues(string(why)).Inc() }

func (m *metrics) files(asPlanned, deviating uint32) {
	m.layouts.WithLabelValues("as_planned").Add(float64(asPlanned))
	m.layouts.WithLabelValues("deviating").Add(float64(deviating))
}

func (m *metrics) ended(record *pb.JobStatus) {
	how := "released"
	if record.GetState() == pb.JobState_JOB_STATE_EXPIRED {
		how = "expired"
	}
	m.endings.WithLabelValues(how).Inc()
	// A job that did not follow its advice is compared with the model of Lustre's default.
	applied, expected := record.GetFilesAsPlanned() > record.GetFilesDeviating(), record.GetAdvice().GetDefaultBytesPerSecond()
	if applied {
		expected = record.GetAdvice().GetPredictedBytesPerSecond()
	}
	if record.MeasuredBytesPerSecond != nil && expected > 0 {
		m.accuracy.WithLabelValues(strconv.FormatBool(applied)).Observe(record.GetMeasuredBytesPerSecond() / expected)
	}
}
