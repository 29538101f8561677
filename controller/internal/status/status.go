// Package status sums up the fleet, the routes and the jobs for people.
package status

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/controller/internal/jobs"
	"ostler.example/ostler/controller/internal/routing"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	maxFindings = 100
	maxBusiest  = 5
	maxChanges  = 10
	agentsAPage = 200 // each may carry 32 collectors' messages
)

// Service implements the StatusService.
type Service struct {
	pb.UnimplementedStatusServiceServer
	fleet   *fleet.Fleet
	jobs    *jobs.Manager
	routing *routing.Manager
}

// New returns the service for one leader's term.
func New(f *fleet.Fleet, j *jobs.Manager, r *routing.Manager) *Service {
	return &Service{fleet: f, jobs: j, routing: r}
}

// GetStatus implements the StatusService.
func (s *Service) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	state, routes := s.fleet.Measured(), s.routing.Summary()
	status := &pb.GetStatusResponse{
		Site:              state.Site.Name,
		ControllerVersion: version.Version,
		Agents:            s.fleet.Counts(),
		Routers:           map[string]uint32{},
		Osts:              map[string]uint32{},
		RunningJobs:       uint32(s.jobs.Count()),
		Busiest:           busiest(state),
		Rollout:           routes.Rollout,
	}
	if auth.Caller(ctx).Admin { // the record names other users and their jobs
		status.Changes = routes.Changes[:min(len(routes.Changes), maxChanges)]
	}
	for _, router := range routes.Routers.GetRouters() {
		if status.Routers[router.GetState()]++; router.GetState() != string(site.RouterUp) {
			status.Findings = append(status.Findings,
				&pb.Finding{Kind: "router-not-up", Subject: "router " + router.GetName(), Detail: router.GetState() + ": " + router.GetReason()})
		}
	}
	for _, ost := range state.OSTs {
		status.Osts[string(ost.Status)]++
	}
	status.Findings = append(status.Findings, s.fleet.Findings()...)
	status.FindingCount = uint32(len(status.Findings))
	// A long list is cut kind by kind, so that one slow OST is not lost among a thousand failing collectors.
	seen := map[string]int{}
	status.Findings = slices.DeleteFunc(status.Findings, func(f *pb.Finding) bool {
		seen[f.GetKind()]++
		return status.FindingCount > maxFindings && seen[f.GetKind()] > maxFindings/6
	})
	return status, nil
}

func busiest(state *site.State) (loads []*pb.ResourceLoad) {
	use := func(r site.Resource) float64 { return state.Load[r] / state.Site.Bandwidth(r) }
	var top []site.Resource // the busiest first
	for i, load := range state.Load {
		if r := site.Resource(i); load > 0 && (len(top) < maxBusiest || use(r) > use(top[maxBusiest-1])) {
			top = append(top[:min(len(top), maxBusiest-1)], r)
			slices.SortStableFunc(top, func(a, b site.Resource) int { return cmp.Compare(use(b), use(a)) })
		}
	}
	for _, r := range top {
		loads = append(loads, &pb.ResourceLoad{Resource: state.Site.Describe(r), BytesPerSecond: state.Load[r], Utilization: use(r)})
	}
	return loads
}

// ListAgents implements the StatusService.
func (s *Service) ListAgents(_ context.Context, asked *pb.ListAgentsRequest) (*pb.ListAgentsResponse, error) {
	page := &pb.ListAgentsResponse{Agents: s.fleet.Agents(asked.GetPageToken(), agentsAPage, asked.GetTroubled())}
	if len(page.Agents) == agentsAPage {
		page.NextPageToken = page.Agents[agentsAPage-1].GetRegistration().GetName()
	}
	return page, nil
}
