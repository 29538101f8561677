// Package jobs advises jobs, books them in one ledger of capacity, and advises them again
// when the machine changes under them.
package jobs

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Routing is what jobs need from the owner of routers and routes.
type Routing interface {
	Overlay(*site.State)
	Changed() <-chan struct{}
	CanSteer() error
	Steer(ctx context.Context, jobID string, rules []job.Steering, lifetime time.Duration) error
	Unsteer(jobID string)
	Steered(jobID string) bool
	Record(ctx context.Context, who, what string) error
}

// Options are a site's settings. Zero values stand for the defaults.
type Options struct {
	// TTL is how long a job lives after its last call, watch or I/O, unless it asks otherwise.
	TTL time.Duration
	// MinGain is the modelled gain over Lustre's default below which advice abstains.
	MinGain float64
	// MoveGain is the modelled gain that is worth new advice for a running job.
	MoveGain float64
	// UserJobs and UserFiles bound what an ordinary user has booked at one time.
	UserJobs, UserFiles int
}

var defaults = Options{TTL: 24 * time.Hour, MinGain: 0.05, MoveGain: 0.1, UserJobs: 1000, UserFiles: 2_000_000}

// AddFlags adds a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&o.TTL, "job-ttl", defaults.TTL, "how long a job lives after its last call, watch or I/O")
	flags.Float64Var(&o.MinGain, "min-gain", defaults.MinGain, "abstain below this modelled gain over Lustre's default; -1 never abstains")
	flags.Float64Var(&o.MoveGain, "move-gain", defaults.MoveGain, "the modelled gain that is worth new advice for a running job")
	flags.IntVar(&o.UserJobs, "user-jobs", defaults.UserJobs, "how many jobs a user may have booked")
	flags.IntVar(&o.UserFiles, "user-files", defaults.UserFiles, "how many files a user's booked jobs may have")
}

// Config is what a Manager needs. Metrics and Log may be nil.
type Config struct {
	Fleet   *fleet.Fleet
	Routing Routing
	Store   store.KV
	Metrics prometheus.Registerer
	Log     *slog.Logger
	Options Options
}

// Manager serves the JobService for one leader's term.
type Manager struct {
	pb.UnimplementedJobServiceServer
	config    Config
	site      *site.Site
	bandwidth []float64 // by resource
	opened    time.Time
	metrics   *metrics
	ids       idLocks
	// New requests, advice that must be replaced, and advice that might be bettered wait in separate lanes.
	requests, repairs, reviews lanes
	repairDesks, reviewDesks   [sizeClasses]*desk
	granting                   sync.Mutex
	// unresumed holds the stored jobs that Open has left for Run to book.
	unresumed []*booking

	mu       sync.Mutex
	running  map[string]*booking
	finished []*pb.JobStatus // oldest first
	ledger   ledger
	doubted  map[doubt]time.Time // until when
	grants   []uint32
	// strays holds ids whose last write failed, so that the store may differ from memory.
	strays map[string]bool
}

// Open returns a manager with the jobs that are stored. Run must be called for them to be looked after.
func Open(ctx context.Context, config Config) (*Manager, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	o := &config.Options
	o.TTL, o.MinGain, o.MoveGain = cmp.Or(o.TTL, defaults.TTL), cmp.Or(o.MinGain, defaults.MinGain), cmp.Or(o.MoveGain, defaults.MoveGain)
	o.UserJobs, o.UserFiles = cmp.Or(o.UserJobs, defaults.UserJobs), cmp.Or(o.UserFiles, defaults.UserFiles)
	s := config.Fleet.Site()
	m := &Manager{
		config:      config,
		site:        s,
		opened:      time.Now(),
		bandwidth:   s.Bandwidths(),
		requests:    newLanes(),
		repairs:     newLanes(),
		reviews:     newLanes(),
		repairDesks: newDesks(false, [...]int{48, 8, 2}),
		reviewDesks: newDesks(true, [...]int{6, 2, 1}),
		running:     map[string]*booking{},
		ledger:      newLedger(s),
		doubted:     map[doubt]time.Time{},
		strays:      map[string]bool{},
	}
	m.metrics = newMetrics(m)
	if err := m.load(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

// Run reviews jobs, expires them and renews their steering until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	var workers sync.WaitGroup
	workers.Go(func() { m.resumeRest(ctx); m.reviewJobs(ctx, &workers) })
	workers.Go(func() {
		every(ctx, time.Second, func() { m.expire(ctx); m.saveProgress(ctx, time.Now()); m.mendStrays(ctx) })
	})
	workers.Go(func() { every(ctx, time.Second, func() { m.renewSteering(ctx, &workers) }) })
	workers.Wait()
	// What jobs have moved since it was last stored would be lost to the next leader.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for m.saveProgress(last, time.Now().Add(time.Hour)) {
	}
}

func every(ctx context.Context, period time.Duration, work func()) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for {
		work()
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

// Booked is a running job. Nothing in it may be changed.
type Booked struct {
	ID     string
	Spec   job.Spec
	Advice *job.Advice
	Status *pb.JobStatus
}

// Running lists the running jobs by id.
func (m *Manager) Running() []Booked {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []Booked
	for _, id := range slices.Sorted(maps.Keys(m.running)) {
		b := m.running[id]
		list = append(list, Booked{id, b.spec, b.plan.advice, b.status()})
	}
	return list
}

// Finished lists the last jobs that ended, oldest first. They may not be changed.
func (m *Manager) Finished() []*pb.JobStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.finished)
}

// Count is the number of running jobs.
func (m *Manager) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.running)
}
