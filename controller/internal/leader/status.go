package leader

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/web"
	"ostler.example/ostler/internal/history"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	maxFindings = 100
	maxBusiest  = 5
	maxChanges  = 10
	// agentsAPage keeps a page below gRPC's limit, although each agent may carry its collectors' messages.
	agentsAPage = 100
)

// statusService sums up the snapshot, the routes and the jobs for people.
type statusService struct {
	pb.UnimplementedStatusServiceServer
	*Leader
}

func (l *Leader) statusService() statusService { return statusService{Leader: l} }

// Page returns the term as the web page sees it.
func (l *Leader) Page() *web.Machine {
	return &web.Machine{
		Site: l.site, Routing: l.routes.summary, Jobs: l.jobs.all, History: l.history, Report: l.jobs.GetReport,
		Status: l.statusService().GetStatus, OSTs: ostService{ostsDriver: l.osts}.ListOsts,
		Measured: func() (*site.State, func(site.Resource) bool) {
			s := l.telemetry.snapshot()
			return s.State, s.Fresh
		},
		Loads: func(at time.Time) (loads []float64) {
			l.history.read(func(h *history.History) { loads, _ = h.Loads(at) })
			return loads
		},
	}
}

// GetStatus implements the StatusService.
func (l statusService) GetStatus(ctx context.Context, _ *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	var running int
	err := l.Do(ctx, func(now time.Time) {
		l.telemetry.refresh(now)
		running, _ = l.jobs.ledger.Totals()
	})
	if err != nil {
		return nil, err
	}
	s, routes := l.telemetry.snapshot(), l.routes.summary()
	status := &pb.GetStatusResponse{
		Site: l.site.Name, ControllerVersion: version.Version, Agents: countAgents(s), Routers: map[string]uint32{}, Osts: map[string]uint32{},
		RunningJobs: uint32(running), Busiest: busiest(s), Rollout: routes.Rollout,
	}
	if auth.Caller(ctx).Admin { // The record names other users and their jobs.
		status.Changes = routes.Changes[:min(len(routes.Changes), maxChanges)]
	}
	var findings []telemetry.Finding
	for _, router := range routes.Routers.GetRouters() {
		status.Routers[router.GetState()]++
		if router.GetState() != string(site.RouterUp) {
			reason := routerReasonFor(auth.Caller(ctx), router.GetState(), router.GetReason())
			findings = append(findings, telemetry.Finding{Kind: "router-not-up", Subject: "router " + router.GetName(), Detail: router.GetState() + ": " + reason})
		} else if !router.GetReporting() {
			status.UnreportedRouters++
		}
	}
	for id, ost := range s.State.OSTs {
		status.Osts[string(ost.Status)]++
		if ost.Status == site.OSTActive && !s.Fresh(l.site.Resource(site.KindOST, id)) {
			status.UnreportedOsts++
		}
	}
	findings = slices.Concat(findings, l.osts.findings(), s.Findings())
	status.FindingCount = uint32(len(findings))
	// A long list is cut kind by kind, so that one slow OST is not lost among a thousand failing collectors.
	listed := map[string]int{}
	for _, f := range findings {
		listed[f.Kind]++
		if len(findings) <= maxFindings || listed[f.Kind] <= maxFindings/10 {
			status.Findings = append(status.Findings, &pb.Finding{Kind: f.Kind, Subject: f.Subject, Detail: f.Detail})
		}
	}
	return status, nil
}

// utilization is the share of a resource that its load takes. An OST's reads count against what it can read.
func utilization(s *telemetry.Snapshot, r site.Resource) float64 {
	state := s.State
	if id := int(r - state.Site.Resource(site.KindOST, 0)); id >= 0 {
		return s.OSTs[id].Read/state.Capacity(r, site.Read) + s.OSTs[id].Write/state.Capacity(r, site.Write)
	}
	return state.Load[r] / state.Capacity(r, site.Write)
}

// countAgents gives the nodes and the agents of each role.
func countAgents(s *telemetry.Snapshot) (list []*pb.AgentCount) {
	counts := map[site.Role]*pb.AgentCount{}
	for _, role := range []site.Role{site.RoleCompute, site.RoleRouter, site.RoleServer, site.RoleService} {
		counts[role] = &pb.AgentCount{Role: string(role)}
		list = append(list, counts[role])
	}
	for _, node := range s.State.Site.Nodes {
		counts[node.Role].Nodes++
	}
	for _, server := range s.State.Site.Servers {
		if server.Node == site.None {
			counts[site.RoleServer].Nodes++
		}
	}
	for n := range s.Nodes() {
		counts[n.Role].Registered++
		if n.Connected {
			counts[n.Role].Connected++
		}
	}
	return list
}

// busiest leaves out loads that are only remembered, and the last words of dead routers.
func busiest(s *telemetry.Snapshot) []*pb.ResourceLoad {
	state := s.State
	current := func(r site.Resource) bool {
		kind, id := state.Site.Identify(r)
		return s.Fresh(r) && (kind != site.KindRouter || state.Routers[id] != site.RouterDown)
	}
	use := func(r site.Resource) float64 { return utilization(s, r) }
	var top []site.Resource // the busiest first
	for i, load := range state.Load {
		if r := site.Resource(i); load > 0 && (len(top) < maxBusiest || use(r) > use(top[maxBusiest-1])) && current(r) {
			top = append(top[:min(len(top), maxBusiest-1)], r)
			slices.SortStableFunc(top, func(a, b site.Resource) int { return cmp.Compare(use(b), use(a)) })
		}
	}
	return convertAll(top, func(r site.Resource) *pb.ResourceLoad {
		return &pb.ResourceLoad{Resource: state.Site.Describe(r), BytesPerSecond: state.Load[r], Utilization: use(r)}
	})
}

// ListAgents implements the StatusService.
func (l statusService) ListAgents(_ context.Context, asked *pb.ListAgentsRequest) (*pb.ListAgentsResponse, error) {
	page := &pb.ListAgentsResponse{}
	for n := range l.telemetry.snapshot().Nodes() {
		if n.Name <= asked.GetPageToken() || asked.GetTroubled() && !n.Troubled() {
			continue
		}
		agent := &pb.AgentStatus{Registration: registrationToProto(n.Registration), Connected: n.Connected, Warnings: n.Warnings, Rejected: n.Rejected}
		if n.Outdated() {
			agent.Warnings = append(slices.Clip(n.Warnings), "the agent needs an upgrade: it reports, but leaves the node's routes as they are")
		}
		for _, c := range n.Collectors {
			state := pb.CollectorState(pb.CollectorState_value[collectorPrefix+strings.ToUpper(c.State)])
			agent.Collectors = append(agent.Collectors, &pb.CollectorStatus{Name: c.Name, State: state, Detail: c.Detail})
		}
		if !n.LastReport.IsZero() {
			agent.LastReport = timestamppb.New(n.LastReport)
		}
		page.Agents = append(page.Agents, agent)
		if len(page.Agents) == agentsAPage {
			page.NextPageToken = n.Name
			break
		}
	}
	return page, nil
}
