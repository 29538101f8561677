package jobs

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// pageSize keeps a page far below gRPC's limit, explanations included.
const pageSize = 200

// GetJob implements the JobService.
func (m *Manager) GetJob(ctx context.Context, asked *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b, err := m.find(ctx, asked.GetJobId()); err == nil {
		return &pb.GetJobResponse{Job: b.status(), Notes: b.notes}, nil
	}
	if at := m.finishedAt(asked.GetJobId()); at >= 0 && auth.Caller(ctx).Owns(m.finished[at].OwnerUid) {
		return &pb.GetJobResponse{Job: m.finished[at]}, nil
	}
	return nil, status.Errorf(codes.NotFound, "you have no job %.140q; `ostler jobs --all` lists them", asked.GetJobId())
}

// ListJobs implements the JobService.
func (m *Manager) ListJobs(ctx context.Context, asked *pb.ListJobsRequest) (*pb.ListJobsResponse, error) {
	type entry struct {
		id     string
		status func() *pb.JobStatus
	}
	var entries []entry
	caller := auth.Caller(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, b := range m.running {
		if id > asked.GetPageToken() && caller.Owns(b.owner) {
			entries = append(entries, entry{id, b.status})
		}
	}
	for _, record := range m.finished {
		if id := record.GetJobId(); asked.GetFinished() && id > asked.GetPageToken() && caller.Owns(record.OwnerUid) && m.running[id] == nil {
			entries = append(entries, entry{id, func() *pb.JobStatus { return record }})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.id, b.id) })
	response := &pb.ListJobsResponse{}
	if len(entries) > pageSize {
		entries, response.NextPageToken = entries[:pageSize], entries[pageSize-1].id
	}
	for _, e := range entries {
		response.Jobs = append(response.Jobs, e.status())
	}
	return response, nil
}
