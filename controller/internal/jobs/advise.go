package jobs

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Advise implements the JobService.
func (m *Manager) Advise(asked *pb.AdviseRequest, stream grpc.ServerStreamingServer[pb.AdviseResponse]) error {
	started := time.Now()
	advice, outcome, err := m.advise(stream.Context(), asked)
	m.metrics.advised(outcome, advice, time.Since(started))
	if err != nil {
		return asStatus(err)
	}
	for part := range wire.Parts(excerpt(advice, asked.GetNode(), asked.GetSummaryOnly())) {
		if err := stream.Send(&pb.AdviseResponse{Part: part}); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) advise(ctx context.Context, asked *pb.AdviseRequest) (*job.Advice, outcome, error) {
	caller := auth.Caller(ctx)
	if spec := asked.GetSpec(); spec != nil && spec.GetFilesystem() == "" && len(m.site.Filesystems) > 0 {
		spec.Filesystem = m.site.Filesystems[0].Name
	}
	r, err := readRequest(asked)
	if err == nil {
		err = r.setOwner(caller)
	}
	if err != nil {
		return nil, refused, err
	}
	if r.id != "" {
		if err := m.ids.lock(ctx, r.id); err != nil {
			return nil, failed, err
		}
		defer m.ids.unlock(r.id)
	}

	m.mu.Lock()
	old := m.running[r.id]
	if old != nil && !caller.Owns(old.owner) {
		m.mu.Unlock()
		return nil, refused, status.Errorf(codes.PermissionDenied, "the job id %s is another user's; choose another", r.id)
	}
	// A scheduler that names another owner takes the id back from a user who sat on it.
	if old != nil && (asked.OwnerUid == nil || old.owner != nil && *old.owner == *r.owner) {
		if r.owner = old.owner; r.asks(old.request) {
			defer m.mu.Unlock()
			old.touched = time.Now()
			return old.plan.advice, repeated, nil
		}
	}
	err = m.checkQuota(r, caller)
	m.mu.Unlock()
	if err == nil {
		err = auth.MayPlan(ctx)
	}
	if err != nil {
		return nil, refused, err
	}

	var advice *job.Advice
	if r.id == "" {
		advice, err = m.preview(ctx, r)
	} else {
		advice, err = m.book(ctx, r, old)
	}
	switch code := status.Code(asStatus(err)); {
	case code == codes.InvalidArgument || code == codes.ResourceExhausted:
		return nil, refused, err
	case err != nil:
		return nil, failed, err
	case advice.Abstain:
		return advice, abstained, nil
	}
	return advice, planned, nil
}

// preview plans without booking or steering anything.
func (m *Manager) preview(ctx context.Context, r *request) (*job.Advice, error) {
	p, err := m.propose(ctx, planning{spec: r.spec, lane: m.requests.of(r.size), owner: r.owner})
	if err != nil {
		return nil, err
	}
	m.withdraw(p)
	if steers(p.advice) {
		p.advice.Warnings = append(p.advice.Warnings, "no rule was applied, since the request has no job id")
	}
	return p.advice, nil
}

// book plans and stores a job, in place of an old one of the same id if that is not nil. It needs the id's lock.
func (m *Manager) book(ctx context.Context, r *request, old *booking) (*job.Advice, error) {
	caller := auth.Caller(ctx)
	b := &booking{request: r, progress: progress{Started: time.Now().UTC(), Promise: 1, MaySteer: caller.Admin}}
	p, err := m.proposeSteered(ctx, b, planning{spec: r.spec, lane: m.requests.of(r.size), owner: r.owner, self: old})
	if err != nil {
		return nil, err
	}

	m.mu.Lock()
	p.advice.JobID, p.advice.Version = r.id, m.nextVersion(r.id)
	if old != nil && old.owner == r.owner { // the same job, in a new phase
		b.Started, b.Moved, b.BusySeconds = old.Started, old.Moved, old.BusySeconds
		b.AsPlanned, b.Deviating, b.review.seen = old.AsPlanned, old.Deviating, old.review.seen
		if len(r.notes) == 0 {
			r.notes = old.notes
		}
	}
	err = m.checkQuota(r, caller) // again, for the user's jobs that were booked meanwhile
	m.mu.Unlock()

	if err == nil && steers(p.advice) && caller.Admin {
		if err = m.config.Routing.Record(ctx, caller.String(), fmt.Sprintf("steered job %s with %d rules", r.id, len(p.advice.Steering))); err != nil {
			err = notStored(err)
		}
	}
	if err == nil {
		err = m.writeJob(ctx, r, b.progress, p.advice)
	}
	if err != nil {
		m.withdraw(p)
		m.restoreSteering(r.id, p.advice)
		return nil, err
	}

	m.mu.Lock()
	if old != nil {
		m.ledger.swap(old.hold, nil)
		close(old.superseded)
	}
	m.adopt(b, p, nil)
	b.touched, b.steered = time.Now(), time.Now()
	m.running[r.id] = b
	m.mu.Unlock()
	if old != nil && !steers(p.advice) {
		m.config.Routing.Unsteer(r.id)
	}
	return p.advice, nil
}

// nextVersion is above every version that the id is known to have had. It needs Manager.mu.
func (m *Manager) nextVersion(id string) uint64 {
	if b := m.running[id]; b != nil {
		return max(b.plan.advice.Version, b.versionHeld) + 1
	}
	if at := m.finishedAt(id); at >= 0 {
		return m.finished[at].GetAdvice().GetVersion() + 1
	}
	return 1
}

// excerpt is an advice with only one node's files, or none. Shared files concern every node.
func excerpt(whole *job.Advice, node string, summaryOnly bool) *job.Advice {
	if node == "" && !summaryOnly {
		return whole
	}
	part := *whole
	part.Steering = nil
	if summaryOnly {
		part.Files = nil
	} else if whole.Pattern != job.SharedFile {
		part.Files = nil
		for i := range whole.Files {
			if whole.Files[i].Node == node {
				part.Files = append(part.Files, whole.Files[i])
			}
		}
	}
	return &part
}
