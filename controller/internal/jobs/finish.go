package jobs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// keptFinished is how many ended jobs can still be listed.
const keptFinished = 1000

// Release implements the JobService.
func (m *Manager) Release(ctx context.Context, asked *pb.ReleaseRequest) (*pb.ReleaseResponse, error) {
	ids := []string{asked.GetJobId()}
	if asked.GetWithSteps() {
		m.mu.Lock()
		for id := range m.running {
			if strings.HasPrefix(id, asked.GetJobId()+":") {
				ids = append(ids, id)
			}
		}
		m.mu.Unlock()
	}
	response := &pb.ReleaseResponse{}
	for _, id := range ids {
		if err := m.ids.lock(ctx, id); err != nil {
			return nil, asStatus(err)
		}
		ended, err := m.release(ctx, id)
		m.ids.unlock(id)
		if err != nil {
			return nil, err
		}
		if ended {
			response.Released++
		}
	}
	return response, nil
}

func (m *Manager) release(ctx context.Context, id string) (ended bool, err error) {
	m.mu.Lock()
	b, stray := m.running[id], m.strays[id]
	m.mu.Unlock()
	switch {
	case b == nil && stray: // else a new leader might find the job after its release was confirmed
		return false, m.write(ctx, id, deletions(id)...)
	case b == nil || !auth.Caller(ctx).Owns(b.owner):
		return false, nil
	}
	return true, m.end(ctx, b, pb.JobState_JOB_STATE_RELEASED)
}

// expire ends the jobs that nobody has asked about or watched, and that did no I/O, for their whole ttl.
func (m *Manager) expire(ctx context.Context) {
	m.mu.Lock()
	var due []*booking
	for _, b := range m.running {
		if b.watchers == 0 && time.Since(b.touched) > cmp.Or(b.ttl, m.config.Options.TTL) && m.ids.tryLock(b.id) {
			due = append(due, b)
		}
	}
	m.mu.Unlock()
	var err error
	for _, b := range due {
		if err == nil { // after one failure the rest wait for the next round
			err = m.end(ctx, b, pb.JobState_JOB_STATE_EXPIRED)
		}
		m.ids.unlock(b.id)
	}
}

// end stores a job as finished and frees what it held. It needs the id's lock.
func (m *Manager) end(ctx context.Context, b *booking, state pb.JobState) error {
	m.mu.Lock()
	record := b.status()
	record.State, record.Ended, record.Promise = state, timestamppb.Now(), 0
	changes := append(deletions(b.id), finishedChange(record))
	var forgotten []*pb.JobStatus
	// Jobs that end together choose the same record to drop, so each may drop a few.
	for _, oldest := range m.finished[:min(8, max(0, len(m.finished)+1-keptFinished))] {
		if oldest.GetJobId() != b.id {
			forgotten, changes = append(forgotten, oldest), append(changes, store.Change{Key: finishedPrefix + oldest.GetJobId()})
		}
	}
	m.mu.Unlock()
	if err := m.write(ctx, b.id, changes...); err != nil {
		return err
	}

	m.mu.Lock()
	m.ledger.swap(b.hold, nil)
	b.hold = nil
	delete(m.running, b.id)
	close(b.superseded)
	m.finished = append(slices.DeleteFunc(m.finished, func(s *pb.JobStatus) bool {
		return s.GetJobId() == b.id || slices.Contains(forgotten, s)
	}), record)
	m.mu.Unlock()
	if steers(b.plan.advice) {
		m.config.Routing.Unsteer(b.id)
	}
	m.metrics.ended(record)
	return nil
}

// finishedAt finds an id among the finished jobs, or returns -1. It needs Manager.mu.
func (m *Manager) finishedAt(id string) int {
	return slices.IndexFunc(m.finished, func(s *pb.JobStatus) bool { return s.GetJobId() == id })
}
