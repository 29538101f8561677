// Package ledger advises jobs, books what they are promised, and advises them again when the machine changes.
//
// A Ledger is a state machine with no clock, lock or goroutine. Its one owner gives it events, each with the
// time, and after each takes a Ready: the plans to compute, the writes to store, the rules to set and the
// answers to give. The outcome of each of those comes back as another event.
//
// A job's way is in change.go: it waits in queue.go, is planned in task.go against promises.go, may be steered,
// is stored, and only then is answered. From then on observe.go compares it with each snapshot, and review.go
// decides on new advice. A job that asks for nothing takes the short way of light.go. What a job did goes to lessons.go,
// for its next run, and to outcomes.go, for the report. The files in testdata tell the same as scenarios.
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

// Ledger holds the jobs of one leader's term.
type Ledger struct {
	options  Options
	routes   Routes
	site     *site.Site
	snapshot *telemetry.Snapshot
	// loads holds the snapshot's fresh loads by resource, and lost its routers and OSTs that new files cannot use.
	loads []float32
	lost  []bool
	// ostStreams holds the streams in each OST's measured load. Forecasts share it, so it is replaced and never changed.
	ostStreams []site.Streams

	// promises holds each job's promise as it stands in sums.
	promises       map[*footprint]promise
	sums           promiseSums
	spareForecasts []*Forecast

	running  []*booking // by id
	finished []*Status  // oldest first
	// changes holds the one change that is under way for each job id.
	changes map[string]*change
	// unsure holds the ids whose last write failed, so that the store may differ from memory.
	unsure   map[string]bool
	watchers map[string]int
	// refusals holds until when each OST that refused a file is avoided.
	refusals map[refusal]time.Time
	grants   []uint32
	queue    queue
	ready    Ready

	// lightJobs counts the running jobs that are light, and lightJobsOf each user's.
	lightJobs   int
	lightJobsOf map[user]int
	memory      *learn.Memory
	// lingering holds the ended jobs that have not yet been learned from, oldest first.
	lingering []*booking
	book      *holdout.Book
	outcomes  map[string]*outcome // by the job's name
	secret    []byte
	expireAt  time.Time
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

// Update is a job's status after a change. Cause is set if the ledger itself gave new advice.
type Update struct {
	Status
	Cause Cause
}

// New returns a ledger with what earlier leaders stored. Observe must be its first event.
func New(now time.Time, options Options, routes Routes, running []Record, finished []Status) *Ledger {
	o, d := options, Defaults
	options = Options{cmp.Or(o.TTL, d.TTL), cmp.Or(o.MinGain, d.MinGain), cmp.Or(o.MoveGain, d.MoveGain), cmp.Or(o.UserJobs, d.UserJobs), cmp.Or(o.UserFiles, d.UserFiles), o.Holdout}
	l := &Ledger{
		options: options, routes: routes, queue: queue{headStart: min(len(running), headStart)},
		changes: map[string]*change{}, unsure: map[string]bool{}, watchers: map[string]int{}, refusals: map[refusal]time.Time{},
		lightJobsOf: map[user]int{},
	}
	for _, record := range running {
		l.running = append(l.running, &booking{Record: record, touched: now})
	}
	for _, status := range finished {
		l.finished = append(l.finished, &status)
	}
	slices.SortFunc(l.running, func(a, b *booking) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(l.finished, func(a, b *Status) int { return a.Ended.Compare(b.Ended) })
	l.Resume(Past{})
	return l
}

// Ready hands over what the events since the last call have left to do, if there is anything.
func (l *Ledger) Ready() (ready Ready, ok bool) {
	ready, l.ready = l.ready, Ready{}
	return ready, len(ready.Tasks)+len(ready.Writes)+len(ready.Steering)+len(ready.Replies)+len(ready.Updates)+len(ready.Warnings)+
		len(ready.Lessons)+len(ready.Samples) > 0
}

func (l *Ledger) reply(r Reply) {
	if r.Call != nil {
		l.ready.Replies = append(l.ready.Replies, r)
	}
}

func (l *Ledger) warnf(format string, args ...any) {
	l.ready.Warnings = append(l.ready.Warnings, fmt.Sprintf(format, args...))
}

// search returns where an id stands, or would stand, among the running jobs.
func (l *Ledger) search(id string) (at int, found bool) {
	return slices.BinarySearchFunc(l.running, id, func(b *booking, id string) int { return cmp.Compare(b.ID, id) })
}

// booking returns a running job, or nil.
func (l *Ledger) booking(id string) *booking {
	if at, found := l.search(id); found {
		return l.running[at]
	}
	return nil
}

// ended returns a finished job, or nil.
func (l *Ledger) ended(id string) *Status {
	if at := slices.IndexFunc(l.finished, func(s *Status) bool { return s.ID == id }); at >= 0 {
		return l.finished[at]
	}
	return nil
}
