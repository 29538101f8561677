// Package fleet turns agents' registrations and reports into one view of the machine.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// fresh is how long a rate counts as a present measurement: three missed reports, and a little.
	fresh = 20 * time.Second
	// remembered is how long plans go on assuming the last rate of a resource whose agent is silent.
	remembered = 5 * time.Minute
)

// Config is what a Fleet needs. Send must not block; Metrics and Log may be nil.
type Config struct {
	Site    *site.Site
	Store   store.KV
	Send    func(node string, directive *pb.ConnectResponse)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Fleet is what the leader knows from its agents. It is safe for use by several goroutines.
type Fleet struct {
	config    Config
	site      *site.Site
	bandwidth []float64 // by resource
	serverNID map[string]site.ServerID
	metrics   *metrics
	changed   chan struct{}
	born      time.Time // moments count from here

	mu     sync.Mutex
	agents map[string]*agent
	// load holds the rates of links, ports and routers by resource, and heard when each was reported.
	load      []float64
	heard     []moment
	routerLow []trough
	osts      []ost
	pools     map[site.Pool][]int
	surveyors map[string][]*agent // by file system
	relieved  moment              // when better surveyors were last looked for
	moved     map[string][]Moved  // by job_stats id, since the last Observe
	revision  uint64              // counts changes of OSTs' states and servers
	unsaved   unsaved
}

// moment is a time on the fleet's own steady clock. Zero is never.
type moment time.Duration

func (f *Fleet) now() moment { return moment(time.Since(f.born)) }

func (m moment) within(span time.Duration, now moment) bool {
	return m != 0 && time.Duration(now-m) <= span
}

// New returns a fleet that has heard nothing.
func New(config Config) *Fleet {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := config.Site
	f := &Fleet{
		config:    config,
		site:      s,
		bandwidth: s.Bandwidths(),
		serverNID: map[string]site.ServerID{},
		changed:   make(chan struct{}, 1),
		born:      time.Now().Add(-24 * time.Hour), // so that a checkpoint's moments can lie in the past
		agents:    map[string]*agent{},
		load:      make([]float64, s.Resources()),
		heard:     make([]moment, s.Resources()),
		routerLow: make([]trough, len(s.Routers)),
		osts:      make([]ost, len(s.OSTs)),
		pools:     map[site.Pool][]int{},
		surveyors: map[string][]*agent{},
		moved:     map[string][]Moved{},
	}
	for id, o := range s.OSTs {
		f.osts[id] = ost{server: o.Server, status: site.OSTActive, capacity: o.Capacity, free: -1}
	}
	for id, server := range s.Servers {
		for _, nid := range server.NIDs {
			f.serverNID[nid] = site.ServerID(id)
		}
	}
	f.metrics = newMetrics(f)
	return f
}

// Site returns the machine.
func (f *Fleet) Site() *site.Site { return f.site }

// Changed tells its one receiver that an OST's state or server has changed.
func (f *Fleet) Changed() <-chan struct{} { return f.changed }

// Run keeps the stored registrations and checkpoint, and the choice of surveyors, up to date until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		f.assignSurveys()
		f.reviewOSTs()
		err := f.save(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			f.config.Log.Warn("cannot store the fleet's state; will keep trying", "error", err)
		}
		failing = err != nil
	}
}
