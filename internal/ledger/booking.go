package ledger

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/learn"
)

// Record is what is stored of a running job. Only its Progress ever changes.
type Record struct {
	*Request
	Progress
	Advice *job.Advice
	// Earlier holds older advice whose files the job may still be writing, oldest first.
	Earlier []*job.Advice
}

// Progress is what a job has done so far. It is stored as JSON.
type Progress struct {
	Started  time.Time `json:"started"`
	MaySteer bool      `json:"may_steer,omitempty"`
	// Promise is the share of its predicted bandwidth that is still set aside for it.
	Promise float64 `json:"promise"`
	// Followed is the newest advice for which a launcher has reported layouts.
	Followed  uint64 `json:"followed,omitempty"`
	AsPlanned uint32 `json:"as_planned,omitempty"`
	Deviating uint32 `json:"deviating,omitempty"`
	// Reported holds what each reporter has added to those, if there are few. It is replaced, and never changed.
	Reported map[string]Tally `json:"reported,omitempty"`
	// Moved is its bytes in job_stats, and BusySeconds the time in which it moved them.
	Moved       uint64  `json:"moved,omitempty"`
	BusySeconds float64 `json:"busy_seconds,omitempty"`
	// Read is the part of Moved that it read.
	Read uint64 `json:"read,omitempty"`
	// Written is the bytes that it has written since its present advice was given.
	Written uint64 `json:"written,omitempty"`
}

// booking is a running job under one advice. New advice makes a new booking.
type booking struct {
	Record
	// footprint is nil for a stored job that this leader has not traced yet.
	footprint *footprint
	traffic   traffic
	review    reviewState
	steering  steeringState
	layouts   layouts
	// evidence is what launchers saw it write, from which its program's lesson is made.
	evidence learn.Evidence
	// light is set for a job that has no plan and is not stored.
	light bool

	// versionHeld is the highest version that a watcher says it has, which after a restore is above the stored one.
	versionHeld uint64
	// lastActive is the job's last sign of life, or for one that has ended the time of that.
	lastActive time.Time
	// saveBy is when its progress must be stored, or zero if the store has it.
	saveBy time.Time
}

// saveWithin has the job's progress stored no later than after a wait.
func (b *booking) saveWithin(now time.Time, wait time.Duration) {
	if due := now.Add(wait); !b.light && (b.saveBy.IsZero() || due.Before(b.saveBy)) {
		b.saveBy = due
	}
}

// stillWritten is the advice whose files the job may go on writing once its present advice is superseded.
// That is the present one, and the last that a launcher followed, or the first if no launcher has reported.
func (b *booking) stillWritten() []*job.Advice {
	earlier := slices.DeleteFunc(slices.Clone(b.Earlier), func(a *job.Advice) bool {
		return a.Version != b.Followed && (b.Followed != 0 || a != b.Earlier[0])
	})
	return append(earlier, b.Advice)
}

// State says whether a job is running, or how it ended.
type State string

// The states of a job.
const (
	Running  State = "running"
	Released State = "released"
	Expired  State = "expired"
)

// Status is what people are shown of a job.
type Status struct {
	ID    string
	Owner *uint32
	State State
	Progress
	Ended        time.Time
	Nodes, Files int
	Steered      bool
	// Advice lacks its lists once the job has ended, and Request is then nil.
	Advice  *job.Advice
	Request *Request
	// Notes outlast the job, though not this leader, so that its user can read why a hook could not help it.
	Notes map[string]string

	// late holds the reports of layouts that came after the end.
	late tallies
}

func (b *booking) status() Status {
	return Status{
		ID: b.ID, Owner: b.Owner, State: Running, Progress: b.Progress, Nodes: b.nodes, Files: b.files,
		Steered: steers(b.Advice) && b.steering.lostSince.IsZero(), Advice: b.Advice, Request: b.Request, Notes: b.Notes,
	}
}

// endedStatus leaves out the lists of files and the request, which may take megabytes.
func (b *booking) endedStatus(now time.Time, state State) Status {
	status, summary := b.status(), *b.Advice
	summary.Files, summary.Steering, summary.Writers = nil, nil, ""
	status.State, status.Ended, status.Promise, status.Advice, status.Request = state, now, 0, &summary, nil
	return status
}

// Rate is the job's bytes in job_stats over the time in which it moved any, or 0 if that is unknown.
func (s *Status) Rate() float64 {
	if s.BusySeconds == 0 {
		return 0
	}
	return float64(s.Moved) / s.BusySeconds
}
