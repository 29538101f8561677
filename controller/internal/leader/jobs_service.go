package leader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// This file has the JobService's calls other than Advise, which is in jobs.go.

// jobsAPage keeps a page far below gRPC's limit, explanations included.
const jobsAPage = 200

func callerOf(ctx context.Context) ledger.Caller {
	who := auth.Caller(ctx)
	return ledger.Caller{Name: who.String(), UID: who.UID, Scheduler: who.Scheduler, Admin: who.Admin}
}

var errorCodes = map[ledger.Kind]codes.Code{
	ledger.Invalid: codes.InvalidArgument, ledger.Denied: codes.PermissionDenied, ledger.NotFound: codes.NotFound,
	ledger.OverQuota: codes.ResourceExhausted, ledger.NotStored: codes.Unavailable,
}

// asStatus gives an error the gRPC code that tells a caller whether to try again.
func asStatus(err error) error {
	refusal, refused := errors.AsType[*ledger.Error](err)
	fault, faulty := errors.AsType[*job.Fault](err)
	switch {
	case refused:
		return status.Error(errorCodes[refusal.Kind], refusal.Message)
	case faulty && fault.Transient:
		return status.Error(codes.FailedPrecondition, fault.Error())
	case faulty:
		return status.Error(codes.InvalidArgument, fault.Error())
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	}
	return err
}

// sendAdvice sends an advice in parts, since a large one is over gRPC's limit on a message.
func sendAdvice(advice *job.Advice, send func(*pb.AdvicePart) error) error {
	for part := range wire.Parts(advice) {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}

// excerpt is an advice with only one node's files, or with none. Shared files concern every node.
func excerpt(whole *job.Advice, node string, summaryOnly bool) *job.Advice {
	if node == "" && !summaryOnly {
		return whole
	}
	part := *whole
	part.Steering, part.Files = nil, nil
	for i := range whole.Files {
		if !summaryOnly && (whole.Files[i].Node == node || whole.Pattern == job.SharedFile) {
			part.Files = append(part.Files, whole.Files[i])
		}
	}
	return &part
}

// GetAdvice implements the JobService.
func (d *jobsDriver) GetAdvice(asked *pb.GetAdviceRequest, stream grpc.ServerStreamingServer[pb.GetAdviceResponse]) error {
	ctx, found := stream.Context(), ledger.Status{}
	err := d.do(ctx, func(now time.Time) (err error) {
		found, err = d.ledger.Fetch(now, callerOf(ctx), asked.GetJobId())
		return err
	})
	if err != nil {
		return err
	}
	spec := found.Request.Spec
	spec.Existing = nil
	return sendAdvice(excerpt(found.Advice, asked.GetNode(), false), func(part *pb.AdvicePart) error {
		if part.GetSummary() == nil {
			return stream.Send(&pb.GetAdviceResponse{Part: part})
		}
		return stream.Send(&pb.GetAdviceResponse{Part: part, Spec: wire.SpecToProto(spec), Notes: found.Request.Notes})
	})
}

// Watch implements the JobService. A slow watcher skips to the newest advice, and delays nobody.
func (d *jobsDriver) Watch(asked *pb.WatchRequest, stream grpc.ServerStreamingServer[pb.WatchResponse]) error {
	ctx, id, sent := stream.Context(), asked.GetJobId(), asked.GetAfterVersion()
	caller, watching := callerOf(ctx), false
	defer func() {
		if watching {
			d.Loop.Post(func(now time.Time) { d.ledger.Unwatch(now, id) })
		}
	}()
	for {
		var advice *job.Advice
		var updated chan struct{}
		err := d.do(ctx, func(time.Time) error {
			found, err := d.ledger.Job(caller, id)
			if found.State != ledger.Running && (watching || err == nil) {
				return nil // The job has ended.
			}
			if !watching {
				if err := d.ledger.Watch(caller, id, sent); err != nil {
					return err
				}
			}
			if d.updated[id] == nil {
				d.updated[id] = make(chan struct{})
			}
			watching, advice, updated = true, found.Advice, d.updated[id]
			return nil
		})
		if err != nil || advice == nil {
			return err
		}
		if advice.Version > sent {
			sent, err = advice.Version, sendAdvice(advice, func(part *pb.AdvicePart) error { return stream.Send(&pb.WatchResponse{Part: part}) })
		}
		if err == nil {
			_, err = await(ctx, d.Loop, updated)
		}
		if err != nil {
			return err
		}
	}
}

// ReportLayouts implements the JobService.
func (d *jobsDriver) ReportLayouts(ctx context.Context, m *pb.ReportLayoutsRequest) (*pb.ReportLayoutsResponse, error) {
	report := &ledger.LayoutReport{
		ID: m.GetJobId(), Version: m.GetVersion(), Reporter: m.GetReporter(), AsPlanned: m.GetAsPlanned(),
		Deviations: convertAll(m.GetDeviations(), wire.FileFromProto), Refused: convertAll(m.GetRefusedOsts(), toInt),
		Written: wire.WrittenFromProto(m.GetWritten()),
	}
	slices.Sort(report.Refused)
	return &pb.ReportLayoutsResponse{}, d.do(ctx, func(now time.Time) error {
		added, err := d.ledger.ReportLayouts(now, callerOf(ctx), report)
		d.metrics.readBack(added)
		return err
	})
}

// Release implements the JobService.
func (d *jobsDriver) Release(ctx context.Context, asked *pb.ReleaseRequest) (*pb.ReleaseResponse, error) {
	ids, response := []string{asked.GetJobId()}, &pb.ReleaseResponse{}
	for i := 0; i < len(ids); i++ {
		reply, err := d.call(ctx, func(now time.Time, call *ledger.Call) {
			if i == 0 && asked.GetWithSteps() {
				ids = append(ids, d.ledger.Steps(ids[0])...)
			}
			d.ledger.Release(now, call, ids[i])
		})
		if err != nil {
			return nil, err
		}
		if reply.Released {
			response.Released++
		}
	}
	return response, nil
}

// GetJob implements the JobService.
func (d *jobsDriver) GetJob(ctx context.Context, asked *pb.GetJobRequest) (*pb.GetJobResponse, error) {
	var found ledger.Status
	err := d.do(ctx, func(time.Time) (err error) {
		found, err = d.ledger.Job(callerOf(ctx), asked.GetJobId())
		return err
	})
	if err != nil {
		return nil, err
	}
	return &pb.GetJobResponse{Job: jobToProto(found), Notes: found.Notes}, nil
}

// ListJobs implements the JobService.
func (d *jobsDriver) ListJobs(ctx context.Context, asked *pb.ListJobsRequest) (*pb.ListJobsResponse, error) {
	var list []ledger.Status
	err := d.Loop.Do(ctx, func(time.Time) {
		list = d.ledger.Jobs(callerOf(ctx), asked.GetPageToken(), asked.GetFinished(), jobsAPage+1)
	})
	response := &pb.ListJobsResponse{Jobs: convertAll(list[:min(len(list), jobsAPage)], jobToProto)}
	if len(list) > jobsAPage {
		response.NextPageToken = list[jobsAPage-1].ID
	}
	return response, err
}

// SetSteeringGrant implements the JobService.
func (d *jobsDriver) SetSteeringGrant(ctx context.Context, asked *pb.SetSteeringGrantRequest) (*pb.SetSteeringGrantResponse, error) {
	d.granting.Lock()
	defer d.granting.Unlock()
	grants := slices.DeleteFunc(slices.Clone(d.grants), func(uid uint32) bool { return uid == asked.GetUid() })
	what := fmt.Sprintf("took steering from uid %d", asked.GetUid())
	if asked.GetGranted() {
		grants, what = append(grants, asked.GetUid()), fmt.Sprintf("granted steering to uid %d", asked.GetUid())
		slices.Sort(grants)
	}
	stored := make(chan error, 1)
	done := func(_ time.Time, err error) {
		if err == nil {
			d.ledger.SetGrants(grants)
		} else { // The write is still being tried, and must not take effect later.
			d.Loop.Write(nil, store.Change{Key: grantsKey, Value: must(json.Marshal(d.grants))})
		}
		stored <- err
	}
	d.Loop.Post(func(now time.Time) {
		// The record comes first, so that no grant is ever without one.
		d.routes.record(now, auth.Caller(ctx).String(), what, func(now time.Time, err error) {
			if err != nil {
				done(now, err)
				return
			}
			d.Loop.Write(done, store.Change{Key: grantsKey, Value: must(json.Marshal(grants))})
		})
	})
	// The outcome is awaited even if the caller has gone, since the next change starts from it.
	failure, err := await(context.Background(), d.Loop, stored)
	switch {
	case err != nil:
		return nil, err
	case failure != nil:
		return nil, status.Errorf(codes.Unavailable, "the controller cannot store the change: %v", failure)
	}
	d.grants = grants
	return &pb.SetSteeringGrantResponse{}, nil
}

// ListSteeringGrants implements the JobService.
func (d *jobsDriver) ListSteeringGrants(context.Context, *pb.ListSteeringGrantsRequest) (*pb.ListSteeringGrantsResponse, error) {
	d.granting.Lock()
	defer d.granting.Unlock()
	return &pb.ListSteeringGrantsResponse{Uids: d.grants}, nil
}

// view returns measured load with what is promised on top of it. Any goroutine may call it.
func (d *jobsDriver) view() *site.State {
	var forecast *ledger.Forecast
	err := d.do(context.Background(), func(time.Time) error { forecast = d.ledger.Forecast(); return nil })
	if err != nil {
		return d.telemetry.measured()
	}
	return forecast.State()
}

// all lists every running and finished job, or none once the term has ended. Any goroutine may call it.
func (d *jobsDriver) all() (list []ledger.Status) {
	_ = d.Loop.Do(context.Background(), func(time.Time) { list = d.ledger.Jobs(ledger.Caller{Scheduler: true}, "", true, math.MaxInt) })
	return list
}
