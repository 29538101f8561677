package routing

import (
	"fmt"
	"testing"

	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// titanManager returns a Manager for which all of Titan's agents are connected and hold a policy's plan.
func titanManager(b *testing.B, policy string) *Manager {
	s, err := sitefile.Load(testenv.Shared(b, "sites", "titan", "site.yaml"))
	if err != nil {
		b.Fatal(err)
	}
	m, err := Open(b.Context(), Config{Site: s, Store: &storetest.Memory{}})
	if err != nil {
		b.Fatal(err)
	}
	for id, node := range s.Nodes {
		nids := []string{fmt.Sprint(id, "@gni")}
		if router, ok := s.Router(node.Name); ok {
			nids = append(nids, fmt.Sprintf("10.1.%d.%d@%s", router/200, 1+router%200, s.Nets[s.Routers[router].Nets[0]].Name))
		}
		m.Register(&pb.Registration{Name: node.Name, Nids: nids, MayApply: true})
	}
	for _, server := range s.Servers {
		m.Register(&pb.Registration{Name: server.Name, MayApply: true})
		m.Report(server.Name, &pb.Report{Routes: &pb.RouteStatus{Readable: true, UdspSupported: true}})
	}
	if _, err := m.SetApplying(b.Context(), &pb.SetApplyingRequest{On: true}); err != nil {
		b.Fatal(err)
	}
	if policy != "site" {
		if _, err := m.ApplyPlan(b.Context(), &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_Policy{Policy: policy}}); err != nil {
			b.Fatal(err)
		}
	}
	for _, n := range m.clients {
		n.holds = m.current
	}
	m.regroup()
	m.step()
	return m
}

// BenchmarkFailover times the controller's own part: from a router's change of state to a share for every node that uses it.
func BenchmarkFailover(b *testing.B) {
	for _, policy := range []string{"site", "leaf", "balanced"} {
		b.Run(policy, func(b *testing.B) {
			m, shares, next := titanManager(b, policy), 0, site.RouterID(0)
			for b.Loop() {
				m.monitor = route.NewMonitor(m.site, m.limits, m.now(), nil)
				m.Report(m.site.Routers[next].Name, &pb.Report{Router: &pb.RouterReport{Forwarding: new(false)}})
				shares, next = len(m.step()), 1-next
			}
			b.ReportMetric(float64(shares), "shares")
		})
	}
}

// BenchmarkRegroup times the work that clients cause by joining or by taking a new plan.
func BenchmarkRegroup(b *testing.B) {
	for _, policy := range []string{"site", "balanced"} {
		b.Run(policy, func(b *testing.B) {
			m := titanManager(b, policy)
			for b.Loop() {
				m.shares.ranges = nil
				m.regroup()
				m.step()
			}
		})
	}
}

func BenchmarkReportOfATable(b *testing.B) {
	m := titanManager(b, "site")
	client := m.clients[0]
	status := &pb.RouteStatus{Readable: true}
	for _, net := range client.wanted.nets {
		for _, gateway := range net.message.GetGateways() {
			status.Routes = append(status.Routes, &pb.Route{Net: net.message.GetNet(), Gateway: gateway.GetNid(), Priority: gateway.GetPriority(), Up: true})
		}
	}
	for b.Loop() {
		m.Report(client.name, &pb.Report{Routes: status})
	}
}
