// Package telemetry turns agents' registrations and reports into one view of the machine.
//
// A Tracker takes them in, and hands out an immutable Snapshot that any number of readers may share.
// It has no clock, lock or goroutine: one caller owns it, and gives it the time with each event.
package telemetry

import (
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

const (
	// fresh is how long a rate counts as a present measurement, which is a little over three missed reports.
	fresh = 20 * time.Second
	// remembered is how long plans go on assuming the last rate of a resource whose agent is silent.
	remembered = 5 * time.Minute
	// snapshotEvery is how old a snapshot may grow. One of a large machine takes megabytes, and nodes report only every 5 s.
	snapshotEvery = time.Second
)

// Tracker holds what agents have reported.
type Tracker struct {
	site      *site.Site
	bandwidth []float64 // by resource
	registry
	serverByNID map[string]site.ServerID

	// load holds the rates of links, ports and routers by resource. Heard holds when each was reported, as
	// the time since the epoch or 0 for never, which takes a third of the memory of a time.Time.
	load      []float64
	heard     []time.Duration
	epoch     time.Time
	routerLow []minimum // by RouterID
	osts      []ost     // by OSTID
	mdts      []MDT     // by name
	pools     map[site.Pool][]int
	surveys   []survey // by file system
	health    *osthealth.Monitor
	timers    timers

	// jobs is job_stats by job, as in the last snapshot. It is nil once a server has reported anew.
	jobs map[string][]IO
	// moved and operations gather the counts in job_stats for the next snapshot.
	moved      map[string][]IO
	operations map[string]float64
	// revision rises when an OST changes its state, its server or its capacity.
	revision uint64
	// nextSnapshot is when a snapshot is due. News that should not wait sets it to the zero time.
	nextSnapshot time.Time
	ready        Ready
}

// Ready is what the owner of a Tracker must do after a Tick.
type Ready struct {
	// Surveys holds the file systems that an agent is to survey from now on, for each agent whose duty has changed.
	Surveys map[string][]string
	// Log holds sentences for the controller's log.
	Log []string
}

// New returns a tracker that has heard nothing.
func New(now time.Time, s *site.Site) *Tracker {
	t := &Tracker{
		site: s, bandwidth: s.Bandwidths(), registry: newRegistry(s), serverByNID: map[string]site.ServerID{},
		load: make([]float64, s.Resources()), heard: make([]time.Duration, s.Resources()),
		epoch:     now.Add(-time.Hour), // A checkpoint's loads lie in the past.
		routerLow: make([]minimum, len(s.Routers)), osts: make([]ost, len(s.OSTs)), pools: map[site.Pool][]int{},
		surveys: make([]survey, len(s.Filesystems)), moved: map[string][]IO{}, operations: map[string]float64{},
		health: osthealth.NewMonitor(s), timers: timers{active: map[string]time.Time{}},
	}
	for id, o := range s.OSTs {
		t.osts[id].OSTState = site.OSTState{Status: site.OSTActive, Server: o.Server, Capacity: o.Capacity, Free: -1}
	}
	for i := range t.surveys {
		t.surveys[i].timedOut = map[string]time.Time{}
	}
	for id, server := range s.Servers {
		for _, nid := range server.NIDs {
			t.serverByNID[nid] = site.ServerID(id)
		}
	}
	return t
}

// Tick does what the passing of time calls for. Call it about once a second.
func (t *Tracker) Tick(now time.Time) Ready {
	for id := range t.osts {
		t.updateStatus(now, site.OSTID(id))
		if o := &t.osts[id]; len(o.Jobs)+len(o.EarlierJobs) > 0 && !within(o.heard, fresh, now) {
			o.Jobs, o.EarlierJobs, t.jobs, t.nextSnapshot = nil, nil, nil, time.Time{}
		}
	}
	t.mdts = slices.DeleteFunc(t.mdts, func(m MDT) bool { return !within(m.heard, fresh, now) })
	t.judgeOSTs(now)
	t.assignSurveys(now)
	t.assignTimers(now)
	ready := t.ready
	t.ready = Ready{}
	return ready
}

// Revision rises whenever an OST changes its state, its server or its capacity, which a plan must not miss.
func (t *Tracker) Revision() uint64 { return t.revision }

func (t *Tracker) logf(format string, args ...any) {
	t.ready.Log = append(t.ready.Log, fmt.Sprintf(format, args...))
}

// within reports whether something happened no longer ago than span. The zero time is never.
func within(then time.Time, span time.Duration, now time.Time) bool {
	return !then.IsZero() && now.Sub(then) <= span
}

func describeOST(s *site.Site, id site.OSTID) string {
	return s.Describe(s.Resource(site.KindOST, int(id)))
}
