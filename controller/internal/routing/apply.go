package routing

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// ApplyPlan implements pb.RouteServiceServer.
func (m *Manager) ApplyPlan(ctx context.Context, request *pb.ApplyPlanRequest) (*pb.ApplyPlanResponse, error) {
	table, source, err := m.requestedTable(ctx, request)
	if err != nil {
		return nil, err
	}
	// The plan is taken from its stored form, so that the next leader is sure to find the same.
	p := &plan{source: source, stored: &storedPlan{Source: source, Table: pack(m.site, table)}}
	if err := m.unpack(p); err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	response := &pb.ApplyPlanResponse{}
	err = m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		var changes []route.Change
		m.unlocked(func(current *plan) { changes = route.Diff(m.site, current.index, p.index) })
		response.Plan, response.Change = m.current.id, route.Summarize(m.site, changes)
		if len(changes) == 0 {
			return "", nil
		}
		p.id = next.LastPlan + 1
		if problem := m.rulesProblem(p, func(n *node) bool { return n.MayApply }); problem != "" {
			return "", status.Errorf(codes.FailedPrecondition, "%s. Without the rules it would move no file data. "+
				"Run agents that may apply routes on those servers, or choose a policy that treats all clients alike, such as leaf", problem)
		}
		if response.Note = m.whyWaiting(p); request.GetDryRun() {
			return "", nil
		}
		response.Plan, p.stored.ID, next.LastPlan, next.adding = p.id, p.id, p.id, p
		next.Plans = append(next.Plans[max(len(next.Plans)+1-keptPlans, 0):], p.id)
		return fmt.Sprintf("apply plan %d, from %s (%s)", p.id, source, response.Change), nil
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

// unlocked does slow work in the middle of an edit without holding up failover.
// The current plan stays as it is meanwhile, since only an edit changes it.
func (m *Manager) unlocked(work func(current *plan)) {
	current := m.current
	m.mu.Unlock()
	defer m.mu.Lock()
	work(current)
}

func (m *Manager) requestedTable(ctx context.Context, request *pb.ApplyPlanRequest) (table *site.Table, source string, err error) {
	if request.GetTableGzip() != nil {
		name := plain(request.GetFileName(), 200)
		text, err := textfile.Clean(name, request.GetTableGzip())
		if err == nil {
			table, err = sitefile.ParseRoutes(m.site, name, text)
		}
		if err != nil {
			return nil, "", status.Error(codes.InvalidArgument, err.Error())
		}
		return table, "file " + name, nil
	}
	policy, err := route.ParsePolicy(request.GetPolicy())
	if err != nil {
		return nil, "", status.Error(codes.InvalidArgument, plain(err.Error(), maxReason))
	}
	// Routers that are out keep their place in the plan: failover leaves them, and brings them back.
	state := m.state()
	state.Routers = slices.Repeat([]site.RouterState{site.RouterUp}, len(state.Routers))
	if table, err = route.Plan(ctx, state, policy); err != nil {
		return nil, "", status.FromContextError(err).Err()
	}
	return table, "policy " + string(policy), nil
}

const overruledNote = "the site's own UDSP rules win over the plan for the clients that they name; delete them, and ostler's take their place"

// overruled reports whether a server has rules of the site's own that were not made for a plan.
func overruled(n *node, p *plan) bool { return p.id != 0 && n.rules.foreignKey() != "" }

// whyWaiting says why nodes would not follow a plan yet, or returns "".
func (m *Manager) whyWaiting(p *plan) string {
	switch {
	case m.settings.Frozen:
		return "all changes are frozen; nodes will follow after 'ostler routes thaw'"
	case !m.settings.Applying && m.settings.Exceptions == "":
		return "applying is off; nodes will follow after 'ostler routes enable'"
	}
	if problem := m.serversProblem(p); problem != "" {
		return "clients will only add standby routes for now: " + problem
	}
	if own := slices.DeleteFunc(slices.Clone(m.followers), func(n *node) bool { return !overruled(n, p) }); len(own) > 0 {
		return route.Abridge(names(own)) + ": " + overruledNote
	}
	return ""
}

// Rollback implements pb.RouteServiceServer.
func (m *Manager) Rollback(ctx context.Context, request *pb.RollbackRequest) (*pb.RollbackResponse, error) {
	response := &pb.RollbackResponse{}
	err := m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		if len(next.Plans) == 0 {
			return "", status.Error(codes.FailedPrecondition, "there is nothing to roll back: the plan is the site file's own table")
		}
		next.Plans = next.Plans[:len(next.Plans)-1]
		p := m.plans[next.plan()]
		var err error
		// A plan that is not yet unpacked is held by no client, so nothing else looks at it.
		m.unlocked(func(current *plan) {
			if err = m.unpack(p); err == nil {
				response.Change = route.Summarize(m.site, route.Diff(m.site, current.index, p.index))
			}
		})
		if err != nil {
			return "", status.Errorf(codes.DataLoss, "the stored route plan %d is damaged: %v", next.plan(), err)
		}
		response.Plan, response.Note = p.id, m.whyWaiting(p)
		return fmt.Sprintf("roll back to plan %d, from %s (%s)", p.id, p.source, response.Change), nil
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}
