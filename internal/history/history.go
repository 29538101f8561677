// Package history remembers the machine: a day of load by resource and job, and a week of events and of jobs' summaries.
//
// A History takes a Sample every Step. From each it makes a frame of rates (frame.go), which it merges into coarser ones
// as they age (load.go). It adds the frame to each job's Summary (jobs.go), notes what held the job back (holds.go), and
// follows faults from their start to their end (events.go). Summaries and events that are over go to bounded archives
// (archive.go), and stored.go says what the next leader needs of all that. The frames are not stored.
//
// It has no clock, lock or goroutine. Add and Save change it, and any number of its other methods may run at one time.
package history

import (
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

const (
	// Step is how often a History wants a sample. Servers report less often, so each of their reports is seen.
	Step = 2 * time.Second
	// longestStep is the most that one sample may stand for. Nothing is known of the rest of a longer gap.
	longestStep = 10 * time.Second

	day  = 24 * time.Hour
	week = 7 * day
)

// Sample is the machine at one moment, and what was counted since the sample before.
type Sample struct {
	*telemetry.Snapshot
	// Counts has an entry for every snapshot since the last sample's, up to and including this one.
	Counts []Counts
	// Bookings lists the jobs in the ledger.
	Bookings []Booking
	// RouterReasons says why each router is in its state, by RouterID. It may be empty.
	RouterReasons []string
	// Frozen says that ostler may change no routes.
	Frozen bool
}

// Counts is a snapshot's Moved and Operations.
type Counts struct {
	Moved      map[string][]telemetry.IO
	Operations map[string]float64
}

// History is what one leader remembers.
type History struct {
	site     *site.Site
	ostNames []string // by OSTID
	// started and now are the times of the first sample and of the newest.
	started, now time.Time

	tiers [len(grains)][]*frame // each oldest first

	open map[string]*openJob
	// Jobs that did next to nothing have an archive of their own, so that a flood of them pushes out no others.
	finished, slight archive[Summary]
	osts             []ostWatch    // by OSTID
	routers          []routerWatch // by RouterID
	rotated          time.Time

	lasting map[eventKey]*Event
	ended   archive[Event]

	jobsSaving, eventsSaving saving
}

// New returns a history that remembers nothing.
func New(s *site.Site) *History {
	h := &History{
		site: s, open: map[string]*openJob{}, lasting: map[eventKey]*Event{},
		osts: make([]ostWatch, len(s.OSTs)), routers: make([]routerWatch, len(s.Routers)),
		finished: newArchive[Summary]("jobs", 2048, 24<<20),
		slight:   newArchive[Summary]("slight-jobs", 1024, 4<<20),
		ended:    newArchive[Event]("events", 512, 4<<20),
	}
	for id := range s.OSTs {
		h.ostNames = append(h.ostNames, osthealth.Name(s, site.OSTID(id)))
	}
	return h
}

// Add takes the next sample.
func (h *History) Add(s *Sample) {
	from := h.now
	if h.started.IsZero() {
		h.started, from = s.Time, s.Time.Add(-Step)
	}
	if !s.Time.After(from) {
		return
	}
	if s.Time.Sub(from) > longestStep {
		from = s.Time.Add(-longestStep)
	}
	h.now = s.Time
	m := h.measure(s.Snapshot, from)
	jobs := h.addToJobs(s, m)
	h.followEvents(s, h.findHolds(s, m, jobs))
	h.keep(m.thinned())
	h.closeIdleJobs()
	for _, a := range h.archives() {
		a.trim(h.now.Add(-week))
	}
}
