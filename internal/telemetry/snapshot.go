package telemetry

import (
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// Snapshot is the machine at one moment. Nothing in it ever changes, so any goroutine may read it.
type Snapshot struct {
	Time time.Time
	// State holds the measured loads, with every job's traffic in them. A load that nobody has
	// reported for some minutes is 0 there, and Fresh tells that from an idle resource.
	State *site.State
	OSTs  []OST // by OSTID
	MDTs  []MDT // by name; only those that report
	// Jobs holds what job_stats shows, in bytes per second, by its ids.
	Jobs map[string][]IO
	// Moved holds the bytes that those jobs have moved since the snapshot before this one.
	Moved map[string][]IO
	// Operations holds the metadata operations that each job has made in the same time.
	Operations map[string]float64
	// ServersReported says that OSTs' traffic, and so Jobs, may differ from the snapshot before this one.
	ServersReported bool
	registry

	fresh []bool // by resource
	// routerLow holds each router's lowest load of the last seconds, by RouterID.
	routerLow []float64
}

// IO is one job's reads and writes on one OST.
type IO struct {
	OST         site.OSTID
	Read, Write float64
}

// OST is what is known of an OST beyond its site.OSTState.
type OST struct {
	// Read and Write are its last rates, and Streams the number of clients that made them, or 0.
	Read, Write float64
	Streams     int
	// Jobs is job_stats in its server's last report, and EarlierJobs that in the one before. Other nodes report
	// later in each interval than servers do, so their counters may still show the earlier traffic.
	Jobs, EarlierJobs []JobRate
	SyncJournal       bool
	// Health holds its verdict, with the reason and since when, and whether ostler wants it marked.
	Health osthealth.Health
	// Degraded and NoCreate are its flags as its server last read them.
	Degraded, NoCreate osthealth.Flag
	// Avoided and Drained are administrators' orders to keep those flags set.
	Avoided, Drained osthealth.Order
}

// Explained is the share of a load whose streams must be known for their count to stand for all of it.
const Explained = 0.9

// CountStreams returns the streams in the OST's load. The server's count of active clients is best. Failing that,
// each job in job_stats has as many as its ids name hosts, or as booked says of it, or else at least one.
func (o *OST) CountStreams(booked func(statsID string) float64) site.Streams {
	if o.Streams > 0 {
		return site.Streams{Count: float64(o.Streams)}
	}
	var count, counted float64
	for _, job := range o.Jobs {
		nodes := float64(job.Nodes)
		if nodes == 0 {
			nodes = booked(job.ID)
		}
		if nodes > 0 {
			counted += job.Read + job.Write
		}
		count += max(nodes, 1)
	}
	return site.Streams{Count: count, AtLeast: count > 0 && counted < Explained*(o.Read+o.Write)}
}

// Fresh reports whether a resource's load was measured just now, and is not remembered or unknown.
func (s *Snapshot) Fresh(r site.Resource) bool { return s.fresh[r] }

// SteadyLoad is a resource's load, but for a router its lowest of the last seconds. Routers report ten times
// as often as servers, so their newest load may be that of a job which job_stats does not show yet.
func (s *Snapshot) SteadyLoad(r site.Resource) float64 {
	if id := int(r - s.State.Site.Resource(site.KindRouter, 0)); id >= 0 && id < len(s.routerLow) {
		return min(s.State.Load[r], s.routerLow[id])
	}
	return s.State.Load[r]
}

// recentLow keeps the lowest rate of the last 6 to 12 seconds, which always span a report of job_stats.
// It does so in two windows, of which the current one replaces the previous when it is full.
type recentLow struct {
	current, previous float64
	started           time.Time
}

func (m *recentLow) add(now time.Time, rate float64) {
	if !within(m.started, 6*time.Second, now) {
		m.previous, m.current, m.started = m.current, rate, now
	}
	m.current = min(m.current, rate)
}

func (m *recentLow) value() float64 { return min(m.current, m.previous) }
