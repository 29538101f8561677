package jobs

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// booking is a running job. Its request never changes; the rest is guarded by Manager.mu.
type booking struct {
	*request
	progress

	plan *plan
	// earlier holds older advice whose files the job may still be writing: the last that a launcher
	// followed, and the one before the present one.
	earlier []*job.Advice
	hold    *hold
	// superseded is closed, and replaced, at new advice. It stays closed once the job has ended or been replaced.
	superseded chan struct{}

	// versionHeld is the highest version that a watcher says it has, which after a restore is above the stored one.
	versionHeld uint64

	watchers int
	touched  time.Time
	steered  time.Time // when its rules were last renewed
	// unsteered is when its rules were found not to be in force, or zero while they are.
	unsteered time.Time
	layouts   layouts
	review    review
	saveBy    time.Time // zero while the store has its progress
}

// progress is what a job has done so far, in its stored form.
type progress struct {
	Started  time.Time `json:"started"`
	MaySteer bool      `json:"may_steer,omitempty"`
	// Promise is the share of its predicted bandwidth that is still set aside for it.
	Promise float64 `json:"promise"`
	// Followed is the newest advice for which a launcher has reported layouts.
	Followed  uint64 `json:"followed,omitempty"`
	AsPlanned uint32 `json:"as_planned,omitempty"`
	Deviating uint32 `json:"deviating,omitempty"`
	// Moved is its bytes in job_stats, and BusySeconds the time in which it moved them.
	Moved       uint64  `json:"moved,omitempty"`
	BusySeconds float64 `json:"busy_seconds,omitempty"`
	// Written is what it has written since its present advice was given.
	Written uint64 `json:"written,omitempty"`
	// Accepted and AcceptedBooked are those of its review, if the advice has been weighed under load and kept.
	Accepted       float64 `json:"accepted,omitempty"`
	AcceptedBooked float64 `json:"accepted_booked,omitempty"`
}

// saveWithin asks for the job's progress to be stored no later than this.
func (b *booking) saveWithin(wait time.Duration) {
	if due := time.Now().Add(wait); b.saveBy.IsZero() || due.Before(b.saveBy) {
		b.saveBy = due
	}
}

func (b *booking) status() *pb.JobStatus {
	status := &pb.JobStatus{
		JobId:          b.id,
		OwnerUid:       b.owner,
		State:          pb.JobState_JOB_STATE_RUNNING,
		Advice:         wire.Summary(b.plan.advice),
		Nodes:          uint32(b.nodes),
		Files:          uint32(b.files),
		Started:        timestamppb.New(b.Started),
		FilesAsPlanned: b.AsPlanned,
		FilesDeviating: b.Deviating,
		MeasuredBytes:  b.Moved,
		Promise:        b.Promise,
		Steered:        steers(b.plan.advice) && b.unsteered.IsZero(),
	}
	status.Advice.Writers = ""
	if b.BusySeconds > 0 && b.Moved > 0 {
		status.MeasuredBytesPerSecond = new(float64(b.Moved) / b.BusySeconds)
	}
	return status
}

// idLocks lets one caller at a time plan, store or end the job of an id. Its zero value is ready.
type idLocks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (l *idLocks) lock(ctx context.Context, id string) error {
	for {
		released := l.take(id)
		if released == nil {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *idLocks) tryLock(id string) bool { return l.take(id) == nil }

// take locks an id and returns nil, or returns what its holder will close.
func (l *idLocks) take(id string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if released, ok := l.held[id]; ok {
		return released
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[id] = make(chan struct{})
	return nil
}

func (l *idLocks) unlock(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[id])
	delete(l.held, id)
}
