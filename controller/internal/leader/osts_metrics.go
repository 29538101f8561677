package leader

import (
	"cmp"
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/internal/osthealth"
)

// ostMetrics reads the latest snapshot at each scrape.
type ostMetrics struct{ driver *ostsDriver }

var (
	ostLabels       = []string{"filesystem", "ost"}
	ostCapacityDesc = prometheus.NewDesc("ostler_ost_capacity_bytes_per_second",
		"What an OST can write: the site's figure, less what slowness or a doubled-up server takes.", ostLabels, nil)
	ostFillDesc   = prometheus.NewDesc("ostler_ost_until_full_seconds", "How long an OST's space lasts at its recent rate; +Inf unless it is seen to fill.", ostLabels, nil)
	ostMarkedDesc = prometheus.NewDesc("ostler_ost_marked", "1 if ostler has marked an OST degraded by its own judgement, and has read that back.", ostLabels, nil)
	ostFlagsDesc  = prometheus.NewDesc("ostler_ost_flags",
		"Flags that ostler has set and read back: marked by its own judgement, or avoided or drained by an administrator.", []string{"filesystem", "why"}, nil)
	ostsToAvoidDesc = prometheus.NewDesc("ostler_osts_to_avoid", "OSTs that ostler has marked, or would if marks were enabled.", []string{"filesystem"}, nil)
	ostsPendingDesc = prometheus.NewDesc("ostler_ost_flags_pending", "OSTs whose flags have not been as ostler wants them for 30 seconds.", nil, nil)
)

func (m ostMetrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{ostCapacityDesc, ostFillDesc, ostMarkedDesc, ostFlagsDesc, ostsToAvoidDesc, ostsPendingDesc} {
		out <- desc
	}
}

func (m ostMetrics) Collect(out chan<- prometheus.Metric) {
	s := m.driver.telemetry.snapshot()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	one := func(yes bool) float64 {
		if yes {
			return 1
		}
		return 0
	}
	gauge(ostsPendingDesc, float64(len(m.driver.findings())))
	for _, fs := range s.State.Site.Filesystems {
		var toAvoid, marked, avoided, drained float64
		for _, id := range fs.OSTs {
			o, index := &s.OSTs[id], strconv.Itoa(s.State.Site.OSTs[id].Index)
			gauge(ostCapacityDesc, ostCapacity(s, id), fs.Name, index)
			gauge(ostFillDesc, cmp.Or(o.Health.DaysUntilFull, math.Inf(1))*24*3600, fs.Name, index)
			gauge(ostMarkedDesc, one(o.Degraded == osthealth.Marked), fs.Name, index)
			toAvoid += one(o.Health.Avoid != "")
			marked += one(o.Degraded == osthealth.Marked)
			avoided += one(o.Degraded == osthealth.Kept)
			drained += one(o.NoCreate == osthealth.Kept)
		}
		gauge(ostsToAvoidDesc, toAvoid, fs.Name)
		gauge(ostFlagsDesc, marked, fs.Name, "marked")
		gauge(ostFlagsDesc, avoided, fs.Name, "avoided")
		gauge(ostFlagsDesc, drained, fs.Name, "drained")
	}
}
