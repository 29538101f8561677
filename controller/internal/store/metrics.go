package store

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	clientv3 "go.etcd.io/etcd/client/v3"
)

type metrics struct {
	up, full, size, used, quota       prometheus.Gauge
	writes, failures, bytes, reclaims prometheus.Counter
	seconds                           prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) *metrics {
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &metrics{
		up:       gauge("ostler_etcd_up", "Whether a quorum of etcd answered this replica's last request."),
		full:     gauge("ostler_etcd_full", "Whether etcd refuses writes because it has reached its quota."),
		size:     gauge("ostler_etcd_size_bytes", "Size of etcd's database file, which counts against its quota."),
		used:     gauge("ostler_etcd_used_bytes", "Part of etcd's database file that is in use."),
		quota:    gauge("ostler_etcd_quota_bytes", "etcd's quota, or 0 if it does not say."),
		reclaims: counter("ostler_etcd_reclaims_total", "Times that this replica found etcd full and tried to make room."),
		writes:   counter("ostler_etcd_writes_total", "Transactions that this replica has committed."),
		failures: counter("ostler_etcd_write_failures_total", "Transactions that failed or whose outcome is unknown."),
		bytes:    counter("ostler_etcd_written_bytes_total", "Bytes of the values in committed transactions."),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "ostler_etcd_write_seconds", Help: "Time that a transaction took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}),
	}
}

func (m *metrics) reached(err error) {
	if err == nil || errors.Is(err, ErrFormat) {
		m.up.Set(1)
	} else if !errors.Is(err, context.Canceled) {
		m.up.Set(0)
	}
}

func (m *metrics) wrote(operations []clientv3.Op, took time.Duration, err error) {
	m.seconds.Observe(took.Seconds())
	if err != nil {
		m.failures.Inc()
		return
	}
	m.writes.Inc()
	for _, operation := range operations {
		m.bytes.Add(float64(len(operation.ValueBytes())))
	}
}
