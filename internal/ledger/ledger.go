// Package ledger advises jobs, books what they are promised, and advises them again when the machine changes.
//
// # The model
//
// A launcher asks for advice with a Request. The ledger has it planned, and if the request has an id it books the
// job: it stores the advice, and promises the job the bandwidth and space that the plan needs. The job's footprint
// says where that is, as the share of its bytes that crosses each link, router and OST. Later jobs are planned against
// the measured loads with those promises on top, so they go elsewhere even before the first job shows in any counter.
//
// Each snapshot of the machine is compared with each footprint. If a job has lost a router or an OST, or others'
// traffic holds it back, it gets a review, which may end in new advice. Files do not move, so that is for its next files.
// A booking ends when the job is released, or when nothing has been heard of it for too long.
//
// # The state machine
//
// A Ledger has no clock, lock or goroutine. Its one owner gives it events, each with the time, and after each
// takes a Ready: the plans to compute, the writes to store, the rules to set and the answers to give.
// The outcome of each of those comes back as another event.
//
// # The files
//
// Start with advise.go, which has a launch's whole way from the call to the answer, and promises.go, which makes the
// state that it is planned against. A running job is the matter of observe.go, review.go and release.go.
// Each of the other files has one side matter. The files in testdata give the rules as scenarios.
package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/holdout"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/learn"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// Options are a site's settings. Zero values stand for the Defaults.
type Options struct {
	// TTL is how long a job lives after its last call, watch or I/O, unless it asks otherwise.
	TTL time.Duration
	// MinGain is the modelled gain below which advice abstains, or job.AnyGain. A job's own outranks it.
	MinGain float64
	// MoveGain is the modelled gain that is worth new advice for a running job.
	MoveGain float64
	// UserJobs and UserFiles bound what an ordinary user has booked at one time.
	UserJobs, UserFiles int
	// Holdout is the share of the jobs that would be advised which are left to Lustre's default.
	Holdout float64
}

// Defaults are the options of a site that sets none.
var Defaults = Options{TTL: 24 * time.Hour, MinGain: place.DefaultMinGain, MoveGain: 0.1, UserJobs: 1000, UserFiles: 2_000_000}

// Routes is what the ledger asks of the owner of routes.
type Routes interface {
	// CanSteer says why no job can be steered now, or returns nil.
	CanSteer() error
	// Steered reports whether a job's rules are in force.
	Steered(jobID string) bool
}

// Past is what earlier leaders stored.
type Past struct {
	Running  []Record
	Finished []Status
	Lessons  []learn.Lesson
	Samples  []holdout.Sample
	// Grants lists the users whose jobs may be steered.
	Grants []uint32
	// Secret keys the draw of the jobs that are held out. Every leader must have the same, and no user may know it.
	Secret []byte
}

// Ledger holds the jobs of one leader's term.
type Ledger struct {
	site    *site.Site
	options Options
	routes  Routes
	ready   Ready

	running  []*booking // in the order of their ids
	finished []*Status  // oldest first
	// changes holds the one change that is under way for each job id.
	changes map[string]*change
	queue   queue
	// unsure holds the ids whose last write failed, so that the store may differ from memory.
	unsure map[string]bool
	// watchers counts each job's open watches, which keep it from expiring.
	watchers map[string]int
	// lightJobs counts the running jobs that are light (see light.go), and lightJobsOf counts each user's.
	lightJobs   int
	lightJobsOf map[user]int
	grants      []uint32

	// snapshot is the latest. By resource, loads holds its fresh loads, and lost says which new files cannot use.
	snapshot *telemetry.Snapshot
	loads    []float32
	lost     []bool
	// ostStreams holds the streams in each OST's measured load. Forecasts share it, so it is replaced and never changed.
	ostStreams []site.Streams
	// refusals holds until when each OST that refused a file is avoided.
	refusals map[refusal]time.Time

	// promises holds each job's promise as it stands in sums.
	promises       map[*footprint]promise
	sums           promiseSums
	spareForecasts []*Forecast

	// lessons holds what programs' earlier runs did. The jobs in justEnded, oldest first, have yet to be added to it.
	lessons   *learn.Memory
	justEnded []*booking
	// samples holds the jobs that the report compares. Those in outcomes, by Request.jobName, are still being measured.
	samples  *holdout.Book
	outcomes map[string]*outcome
	secret   []byte
	// nextCleanup is when old lessons and samples are next looked for.
	nextCleanup time.Time
}

// New returns a ledger that goes on from what earlier leaders stored. Observe must be its first event.
func New(now time.Time, s *site.Site, options Options, routes Routes, past Past) *Ledger {
	options.TTL = cmp.Or(options.TTL, Defaults.TTL)
	options.MinGain, options.MoveGain = cmp.Or(options.MinGain, Defaults.MinGain), cmp.Or(options.MoveGain, Defaults.MoveGain)
	options.UserJobs, options.UserFiles = cmp.Or(options.UserJobs, Defaults.UserJobs), cmp.Or(options.UserFiles, Defaults.UserFiles)
	l := &Ledger{
		site: s, options: options, routes: routes, grants: past.Grants, secret: past.Secret,
		changes: map[string]*change{}, queue: queue{headStart: min(len(past.Running), headStart)},
		unsure: map[string]bool{}, watchers: map[string]int{}, lightJobsOf: map[user]int{},
		loads: make([]float32, s.Resources()), lost: make([]bool, s.Resources()), refusals: map[refusal]time.Time{},
		sums:     promiseSums{bandwidth: make([]promised, s.Resources()), space: make([]int64, len(s.OSTs))},
		outcomes: map[string]*outcome{}, ostStreams: make([]site.Streams, len(s.OSTs)),
	}
	for _, record := range past.Running {
		l.running = append(l.running, &booking{Record: record, lastActive: now})
	}
	for _, status := range past.Finished {
		l.finished = append(l.finished, &status)
	}
	slices.SortFunc(l.running, func(a, b *booking) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(l.finished, func(a, b *Status) int { return a.Ended.Compare(b.Ended) })
	l.lessons = learn.NewMemory(past.Lessons, func(key learn.Key, lesson *learn.Lesson) {
		l.ready.Lessons = append(l.ready.Lessons, LessonChange{key, lesson})
	})
	l.samples = holdout.NewBook(past.Samples, func(name string, sample *holdout.Sample) {
		l.ready.Samples = append(l.ready.Samples, SampleChange{name, sample})
	})
	l.resumeOutcomes()
	return l
}

// Ready is what the ledger's owner must do. Each list is in order.
type Ready struct {
	// Tasks are to be run on workers, and then given to Done.
	Tasks []*Task
	// Writes are to be stored, and then given to Stored.
	Writes []*Write
	// Steering is to be set on the servers, and then given to Steered.
	Steering []*Steering
	Replies  []Reply
	// Updates tell of jobs that have new advice or have ended.
	Updates []Update
	// Lessons and Samples are to be stored. Nothing waits for that.
	Lessons []LessonChange
	Samples []SampleChange
	// Warnings are sentences for the controller's log.
	Warnings []string
}

// Ready hands over what the events since the last call have left to do, if there is anything.
func (l *Ledger) Ready() (ready Ready, ok bool) {
	ready, l.ready = l.ready, Ready{}
	return ready, len(ready.Tasks)+len(ready.Writes)+len(ready.Steering)+len(ready.Replies)+len(ready.Updates)+len(ready.Warnings)+
		len(ready.Lessons)+len(ready.Samples) > 0
}

// Call is a request that the ledger answers later, in a Reply.
type Call struct {
	Caller
	// Context ends when the caller gives up. The ledger only asks whether it has, and never waits for it.
	Context context.Context
	// Deadline is when the caller will give up, or zero.
	Deadline time.Time
	// Admit may refuse a call for advice, and is asked only if that needs a plan. It may be nil.
	Admit func() error
	// Answer is for the ledger's owner, to pass the Reply on with.
	Answer func(Reply)
}

// Reply answers a call.
type Reply struct {
	Call *Call
	Err  error
	// Advice answers Advise, and Repeated says that the job already had it.
	Advice   *job.Advice
	Repeated bool
	// Released answers Release.
	Released bool
}

// reply answers a call, if there is one. Changes that the ledger itself begins have none.
func (l *Ledger) reply(call *Call, r Reply) {
	if call != nil {
		r.Call = call
		l.ready.Replies = append(l.ready.Replies, r)
	}
}

// Write is one atomic change to what is stored of a job.
type Write struct {
	ID string
	// Record replaces all of the running job, Progress only that part, and Delete removes it.
	Record   *Record
	Progress *Progress
	Delete   bool
	// Finished stores the id's status among the finished jobs, and Forget removes that.
	Finished *Status
	Forget   bool

	// done goes on once the outcome is known. It is nil if nothing waits for that.
	done func(now time.Time, err error)
}

// Update is a job's status after a change. Cause is set if the ledger itself gave new advice.
type Update struct {
	Status
	Cause Cause
}

func (l *Ledger) warnf(format string, args ...any) {
	l.ready.Warnings = append(l.ready.Warnings, fmt.Sprintf(format, args...))
}
