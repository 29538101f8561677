package routing

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// recentChanges is how much of the record a Summary holds.
const recentChanges = 20

// Summary is the state of routing at a glance. It belongs to the caller.
type Summary struct {
	Routers *pb.ListRoutersResponse // in the site's order
	Rollout *pb.Rollout
	Changes []*pb.RouteChange // people's and the controller's own, newest first
}

// Summary takes one pass over the nodes, and no I/O.
func (m *Manager) Summary() Summary {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Summary{m.listRouters(), m.rollout(), m.record.newest(recentChanges)}
}

// ListRouters implements pb.RouteServiceServer.
func (m *Manager) ListRouters(context.Context, *pb.ListRoutersRequest) (*pb.ListRoutersResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listRouters(), nil
}

// GetRollout implements pb.RouteServiceServer.
func (m *Manager) GetRollout(context.Context, *pb.GetRolloutRequest) (*pb.GetRolloutResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &pb.GetRolloutResponse{Rollout: m.rollout()}, nil
}

func (m *Manager) listRouters() *pb.ListRoutersResponse {
	list := &pb.ListRoutersResponse{MassSilence: m.monitor.MassSilence(), Flagged: m.problems(m.complaint)}
	for id := range m.routers {
		list.Routers = append(list.Routers, m.routerStatus(site.RouterID(id)))
	}
	return list
}

func (m *Manager) routerStatuses(ids []site.RouterID) (statuses []*pb.RouterStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, id := range ids {
		statuses = append(statuses, m.routerStatus(id))
	}
	return statuses
}

func (m *Manager) routerStatus(id site.RouterID) *pb.RouterStatus {
	r, name := &m.routers[id], m.site.Routers[id].Name
	status := &pb.RouterStatus{Name: name, State: string(m.states[id]), Reason: m.monitor.Health(id).Reason, Reporting: m.monitor.Reporting(m.now(), id)}
	for _, net := range m.site.Routers[id].Nets {
		status.Nets = append(status.Nets, m.site.Nets[net].Name)
	}
	if !r.since.IsZero() {
		status.Since = timestamppb.New(r.since)
	}
	if status.Reporting && r.forwarded != nil {
		status.ForwardedBytesPerSecond = new(*r.forwarded)
	}
	if r.drain != nil {
		order := m.settings.Drains[name]
		status.Reason = strings.TrimSuffix("by "+order.Who+": "+order.Reason, ": ")
		if r.drain.Note != "" {
			status.Reason += "; " + r.drain.Note
		}
	}
	return status
}
