package jobs

import (
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxWatchers bounds one job's watches, each of which is sent all of every advice.
const maxWatchers = 64

// GetAdvice implements the JobService.
func (m *Manager) GetAdvice(asked *pb.GetAdviceRequest, stream grpc.ServerStreamingServer[pb.GetAdviceResponse]) error {
	m.mu.Lock()
	b, err := m.find(stream.Context(), asked.GetJobId())
	if err != nil {
		m.mu.Unlock()
		return err
	}
	b.touched = time.Now()
	advice := b.plan.advice
	m.mu.Unlock()

	spec := b.spec
	spec.Existing = nil
	response := &pb.GetAdviceResponse{Spec: wire.SpecToProto(spec), Notes: b.notes}
	for response.Part = range wire.Parts(excerpt(advice, asked.GetNode(), false)) {
		if err := stream.Send(response); err != nil {
			return err
		}
		response = &pb.GetAdviceResponse{}
	}
	return nil
}

// Watch implements the JobService. A slow watcher skips to the newest advice, and delays nobody.
func (m *Manager) Watch(asked *pb.WatchRequest, stream grpc.ServerStreamingServer[pb.WatchResponse]) error {
	ctx, sent := stream.Context(), asked.GetAfterVersion()
	for first := true; ; first = false {
		m.mu.Lock()
		b, err := m.find(ctx, asked.GetJobId())
		if err != nil {
			at := m.finishedAt(asked.GetJobId())
			ended := !first || at >= 0 && auth.Caller(ctx).Owns(m.finished[at].OwnerUid)
			m.mu.Unlock()
			if ended {
				return nil
			}
			return err
		}
		if first && b.watchers >= maxWatchers {
			m.mu.Unlock()
			return status.Errorf(codes.ResourceExhausted, "job %s has its limit of %d watchers; let each node call GetAdvice instead", b.id, maxWatchers)
		}
		if sent < math.MaxUint32 { // more is no version, but a wish to hear only of the job's end
			b.versionHeld = max(b.versionHeld, sent)
		}
		b.watchers++
		advice, superseded := b.plan.advice, b.superseded
		m.mu.Unlock()

		if advice.Version > sent {
			sent = advice.Version
			for part := range wire.Parts(advice) {
				if err = stream.Send(&pb.WatchResponse{Part: part}); err != nil {
					break
				}
			}
		}
		if err == nil {
			select {
			case <-superseded:
			case <-ctx.Done():
				err = asStatus(ctx.Err())
			}
		}

		m.mu.Lock()
		b.watchers, b.touched = b.watchers-1, time.Now()
		m.mu.Unlock()
		if err != nil {
			return err
		}
	}
}
