// Package remotetest is a job service that does as a test tells it, over real gRPC on loopback.
package remotetest

import (
	"context"
	"net"
	"path"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Service holds one job at a time. In version v of its advice, file f lies on OST 100*v+f.
type Service struct {
	pb.UnimplementedJobServiceServer
	// Client reaches the service.
	Client transport.Client

	server *grpc.Server

	mutex   sync.Mutex
	changed chan struct{}
	request *pb.AdviseRequest
	version uint64
	calls   []string
	reports []*pb.ReportLayoutsRequest
	fault   func(context.Context) error
}

// Start serves until the test ends.
func Start(t testing.TB) *Service {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Service{Client: transport.Client{Controllers: []string{listener.Addr().String()}, Insecure: true}, changed: make(chan struct{}), version: 1}
	s.server = grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := s.admit(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return handle(service, stream)
		}))
	pb.RegisterJobServiceServer(s.server, s)
	go func() { _ = s.server.Serve(listener) }() // it returns at Stop
	t.Cleanup(s.server.Stop)
	return s
}

func (s *Service) admit(ctx context.Context, method string) error {
	s.mutex.Lock()
	s.calls = append(s.calls, path.Base(method))
	fault := s.fault
	s.mutex.Unlock()
	if fault != nil {
		return fault(ctx)
	}
	return nil
}

func (s *Service) change(apply func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Fail runs fault before every call and in every open watch, which end with its error. Nil ends the faults.
func (s *Service) Fail(fault func(context.Context) error) { s.change(func() { s.fault = fault }) }

// Push issues the next version of the advice.
func (s *Service) Push() { s.change(func() { s.version++ }) }

// Calls returns the names of the methods called so far.
func (s *Service) Calls() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.calls)
}

// Reports returns the reports of layouts so far.
func (s *Service) Reports() []*pb.ReportLayoutsRequest {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.reports)
}

// Booked returns the running job's request, or nil.
func (s *Service) Booked() *pb.AdviseRequest {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.request
}

func (s *Service) advice(id, node string) (*job.Advice, *pb.AdviseRequest, error) {
	s.mutex.Lock()
	request, version := s.request, s.version
	s.mutex.Unlock()
	if request == nil || request.JobId != id {
		return nil, nil, status.Error(codes.NotFound, "no such job")
	}
	advice, err := plan(request, version, node)
	return advice, request, err
}

// plan chooses the last nodes as writers.
func plan(request *pb.AdviseRequest, version uint64, node string) (*job.Advice, error) {
	spec := wire.SpecFromProto(request.Spec)
	spec.Filesystem = "scratch"
	ranks, err := spec.RankNodes()
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	nodes, _ := hostlist.Expand(spec.Nodes) // RankNodes has checked it
	advice := &job.Advice{JobID: request.JobId, Version: version, Filesystem: spec.Filesystem, Pattern: spec.Pattern, Ranks: len(ranks), Predicted: 2e9, Default: 1e9}
	if spec.Writers > 0 {
		nodes = nodes[len(nodes)-spec.Writers:]
		advice.Writers = hostlist.Compress(nodes)
	}
	_, _, files, _ := spec.Count()
	for file := range files {
		rank := job.FirstRank(file, files, len(ranks))
		if node == "" || node == nodes[ranks[rank]] || spec.Pattern == job.SharedFile {
			advice.Files = append(advice.Files, job.File{Rank: rank, Node: nodes[ranks[rank]], OSTs: []int{100*int(version) + file}, StripeSize: 1 << 20})
		}
	}
	return advice, nil
}

func send(advice *job.Advice, send func(*pb.AdvicePart) error) error {
	for part := range wire.Parts(advice) {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

// Advise implements the service.
func (s *Service) Advise(request *pb.AdviseRequest, stream pb.JobService_AdviseServer) error {
	var version uint64
	s.change(func() {
		version = s.version
		if request.JobId != "" {
			s.request = request
		}
	})
	advice, err := plan(request, version, request.Node)
	if err != nil {
		return err
	}
	return send(advice, func(part *pb.AdvicePart) error { return stream.Send(&pb.AdviseResponse{Part: part}) })
}

// GetAdvice implements the service.
func (s *Service) GetAdvice(request *pb.GetAdviceRequest, stream pb.JobService_GetAdviceServer) error {
	advice, booked, err := s.advice(request.JobId, request.Node)
	if err != nil {
		return err
	}
	return send(advice, func(part *pb.AdvicePart) error {
		return stream.Send(&pb.GetAdviceResponse{Part: part, Spec: booked.Spec, Notes: booked.Notes})
	})
}

// Watch implements the service.
func (s *Service) Watch(request *pb.WatchRequest, stream pb.JobService_WatchServer) error {
	for after, first := request.AfterVersion, true; ; first = false {
		s.mutex.Lock()
		changed, fault := s.changed, s.fault
		s.mutex.Unlock()
		advice, _, err := s.advice(request.JobId, "")
		switch {
		case fault != nil:
			return fault(stream.Context())
		case err != nil && first:
			return err
		case err != nil:
			return nil
		case advice.Version > after:
			after = advice.Version
			if err := send(advice, func(part *pb.AdvicePart) error { return stream.Send(&pb.WatchResponse{Part: part}) }); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return nil
		}
	}
}

// ReportLayouts implements the service.
func (s *Service) ReportLayouts(_ context.Context, request *pb.ReportLayoutsRequest) (*pb.ReportLayoutsResponse, error) {
	s.change(func() { s.reports = append(s.reports, request) })
	return &pb.ReportLayoutsResponse{}, nil
}

// Release implements the service.
func (s *Service) Release(context.Context, *pb.ReleaseRequest) (*pb.ReleaseResponse, error) {
	s.change(func() { s.request = nil })
	return &pb.ReleaseResponse{}, nil
}
