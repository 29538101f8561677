package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxAuditBytes keeps the names in an audit's findings within one message.
const maxAuditBytes = 3 << 20

// routeService answers the RouteService. Whatever takes long is done on the caller's goroutine, with a snapshot.
type routeService struct {
	pb.UnimplementedRouteServiceServer
	*routesDriver
	orders orderQueue
}

var routeCodes = map[error]codes.Code{
	rollout.ErrInvalid: codes.InvalidArgument, rollout.ErrNotFound: codes.NotFound, rollout.ErrRefused: codes.FailedPrecondition,
	rollout.ErrDamaged: codes.DataLoss, rollout.ErrNotStored: codes.Unavailable,
}

// routeError gives an error of the machine its gRPC code.
func routeError(err error) error {
	if code, known := routeCodes[errors.Unwrap(err)]; known {
		return status.Error(code, err.Error())
	}
	return err
}

func (s routeService) snapshot(ctx context.Context) (snapshot *rollout.Snapshot, err error) {
	err = s.loop.Do(ctx, func(now time.Time) { snapshot = s.machine.Snapshot(now) })
	return snapshot, err
}

// change makes the change that decide returns, if any, and returns once that is stored and in force.
func (s routeService) change(ctx context.Context, reason string, decide func(*rollout.Snapshot, rollout.Author) (*rollout.Change, error)) error {
	return routeError(s.orders.inTurn(ctx, reason, func(author rollout.Author) error {
		snapshot, err := s.snapshot(ctx)
		if err != nil {
			return err
		}
		change, err := decide(snapshot, author)
		if change == nil {
			return err
		}
		return s.loop.Await(ctx, func(now time.Time, done func(error)) {
			s.await(now, s.machine.Propose(now, author, change), func(_ time.Time, err error) { done(err) })
		})
	}))
}

func (s routeService) ListRouters(ctx context.Context, _ *pb.ListRoutersRequest) (response *pb.ListRoutersResponse, err error) {
	err = s.loop.Do(ctx, func(now time.Time) { response = s.routersMessage(now) })
	if err != nil {
		return nil, err
	}
	for _, router := range response.GetRouters() {
		router.Reason = routerReasonFor(auth.Caller(ctx), router.GetState(), router.GetReason())
	}
	return response, nil
}

func (s routeService) GetRollout(ctx context.Context, _ *pb.GetRolloutRequest) (response *pb.GetRolloutResponse, err error) {
	err = s.loop.Do(ctx, func(now time.Time) { response = &pb.GetRolloutResponse{Rollout: s.rolloutMessage(now)} })
	return response, err
}

func (s routeService) ListChanges(ctx context.Context, request *pb.ListChangesRequest) (response *pb.ListChangesResponse, err error) {
	err = s.loop.Do(ctx, func(time.Time) { response = &pb.ListChangesResponse{Changes: s.history(int(request.GetLimit()))} })
	return response, err
}

func (s routeService) GetAudit(ctx context.Context, _ *pb.GetAuditRequest) (*pb.GetAuditResponse, error) {
	snapshot, err := s.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	findings, tables := snapshot.Audit(s.inForce.Load())
	response, size := &pb.GetAuditResponse{Tables: uint32(tables)}, 0
	for _, f := range findings[:min(len(findings), rollout.MaxFindings)] {
		size += len(f.Nodes)
		if size > maxAuditBytes {
			f.Nodes = route.Abridge(f.Nodes)
		}
		response.Findings = append(response.Findings, &pb.RouteFinding{
			Kind: f.Kind, Severity: string(f.Severity), Nets: f.Nets, Nodes: f.Nodes, Count: uint32(f.Count), Message: f.Message, Fix: f.Fix,
		})
	}
	return response, nil
}

func (s routeService) ApplyPlan(ctx context.Context, request *pb.ApplyPlanRequest) (*pb.ApplyPlanResponse, error) {
	table, source, err := s.requestedTable(ctx, request)
	if err != nil {
		return nil, err
	}
	var outcome rollout.Outcome
	err = s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, _ rollout.Author) (change *rollout.Change, err error) {
		change, outcome, err = snapshot.ApplyPlan(table, source, request.GetDryRun())
		return change, err
	})
	if err != nil {
		return nil, err
	}
	return &pb.ApplyPlanResponse{Plan: outcome.Plan, Change: outcome.Summary, Note: outcome.Note}, nil
}

func (s routeService) requestedTable(ctx context.Context, request *pb.ApplyPlanRequest) (table *site.Table, source string, err error) {
	if request.GetTableGzip() != nil {
		name := rollout.Plain(request.GetFileName(), 200)
		text, err := textfile.Clean(name, request.GetTableGzip())
		if err == nil {
			table, err = sitefile.ParseRoutes(s.site, name, text)
		}
		if err != nil {
			return nil, "", status.Error(codes.InvalidArgument, err.Error())
		}
		return table, "file " + name, nil
	}
	policy, err := route.ParsePolicy(request.GetPolicy())
	if err != nil {
		return nil, "", status.Error(codes.InvalidArgument, rollout.Plain(err.Error(), rollout.MaxReason))
	}
	state := s.measured()
	s.overlay(state)
	// Routers that are out keep their place in the plan: failover leaves them, and brings them back.
	state.Routers = slices.Repeat([]site.RouterState{site.RouterUp}, len(state.Routers))
	table, err = route.Plan(ctx, state, policy)
	if err != nil {
		return nil, "", status.FromContextError(err).Err()
	}
	return table, "policy " + string(policy), nil
}

func (s routeService) Rollback(ctx context.Context, request *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	var outcome rollout.Outcome
	err := s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, _ rollout.Author) (change *rollout.Change, err error) {
		change, outcome, err = snapshot.Rollback()
		return change, err
	})
	if err != nil {
		return nil, err
	}
	return &pb.RollbackResponse{Plan: outcome.Plan, Change: outcome.Summary, Note: outcome.Note}, nil
}

func (s routeService) SetApplying(ctx context.Context, request *pb.SetApplyingRequest) (*pb.SetApplyingResponse, error) {
	response := &pb.SetApplyingResponse{}
	err := s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, _ rollout.Author) (change *rollout.Change, err error) {
		change, response.Applying, err = snapshot.SetApplying(request.GetOn(), request.GetNodes())
		return change, err
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (s routeService) SetFrozen(ctx context.Context, request *pb.SetFrozenRequest) (*pb.SetFrozenResponse, error) {
	err := s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, _ rollout.Author) (*rollout.Change, error) {
		return snapshot.SetFrozen(request.GetFrozen()), nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.SetFrozenResponse{}, nil
}

func (s routeService) Drain(ctx context.Context, request *pb.DrainRequest) (*pb.DrainResponse, error) {
	ids, err := rollout.FindRouters(s.site, request.GetRouters())
	if err == nil {
		err = s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, by rollout.Author) (*rollout.Change, error) {
			return snapshot.Drain(by, ids)
		})
	}
	if err != nil {
		return nil, routeError(err)
	}
	return &pb.DrainResponse{Routers: s.routerStatuses(ids)}, nil
}

func (s routeService) Undrain(ctx context.Context, request *pb.UndrainRequest) (*pb.UndrainResponse, error) {
	ids, err := rollout.FindRouters(s.site, request.GetRouters())
	if err == nil {
		err = s.change(ctx, request.GetReason(), func(snapshot *rollout.Snapshot, _ rollout.Author) (*rollout.Change, error) {
			return snapshot.Undrain(ids), nil
		})
	}
	if err != nil {
		return nil, routeError(err)
	}
	return &pb.UndrainResponse{Routers: s.routerStatuses(ids)}, nil
}

func (s routeService) routerStatuses(ids []site.RouterID) (statuses []*pb.RouterStatus) {
	all := s.summary().Routers.GetRouters()
	for _, id := range ids {
		statuses = append(statuses, all[id])
	}
	return statuses
}
