package rollout

import (
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/telemetry"
)

// blueWaters returns a Machine for which every node of Blue Waters applies routes and has settled.
func blueWaters(b *testing.B) *Machine {
	s, err := sitefile.Load("preset:blue-waters")
	if err != nil {
		b.Fatal(err)
	}
	limits := route.DefaultLimits()
	limits.Silence = 1e6
	m, err := New(time.Unix(1e9, 0), Config{Site: s, Limits: limits, Nodes: slices.Values([]*telemetry.Node{}), Stored: map[string][]byte{settingsKey: []byte(`{"applying": true}`)}})
	if err != nil {
		b.Fatal(err)
	}
	for i := range m.nodes {
		m.Connect(m.now, &telemetry.Node{Connected: true, Registration: telemetry.Registration{Name: m.nodes[i].name, MayApply: true, Protocol: resource.Protocol}})
	}
	for !m.Progress(m.now).Settled {
		for _, task := range tick(m).Tasks {
			task.Compute()
			task.Finish(m.now)
		}
		acknowledge(m, resource.RouteKinds...)
	}
	return m
}

func tick(m *Machine) Ready {
	m.Tick(m.now.Add(reviewEvery))
	return m.Ready()
}

func acknowledge(m *Machine, kinds ...resource.Kind) {
	for _, n := range m.managedNodes {
		for _, kind := range kinds {
			m.Acknowledge(m.now, n.name, Ack{Kind: kind, Accepted: n.versions[kind].sent, Applied: n.versions[kind].sent})
		}
		m.ReportTable(m.now, n.name, Table{UDSP: true})
	}
}

// BenchmarkBlueWaters times the Machine's own work, without gRPC. All but the tasks and the audit is on the leader's loop.
func BenchmarkBlueWaters(b *testing.B) {
	m := blueWaters(b)
	kill := func(id site.RouterID) {
		m.monitor = route.NewMonitor(m.site, m.limits, m.seconds(), nil)
		m.RouterReport(m.now, m.site.Routers[id].Name, route.Vitals{NotForwarding: true}, 0)
	}
	b.Run("from a dead router to its broadcast", func(b *testing.B) {
		for id := site.RouterID(0); b.Loop(); id = 1 - id {
			kill(id)
			if len(tick(m).Broadcast) > 1 {
				b.Fatal("it took several resources")
			}
			m.failovers = nil
		}
	})
	b.Run("every node's answer to that", func(b *testing.B) {
		for b.Loop() {
			acknowledge(m, resource.KindHealth)
		}
	})
	b.Run("a status", func(b *testing.B) {
		for b.Loop() {
			m.Progress(m.now)
			m.Routers(m.now)
		}
	})
	b.Run("an audit", func(b *testing.B) {
		for b.Loop() {
			m.Snapshot(m.now).Audit(&m.inForce)
		}
	})
	b.Run("the task that groups clients", func(b *testing.B) {
		for b.Loop() {
			m.Snapshot(m.now).group(true)
		}
	})
	for id := range 36 {
		m.routers[16*id].drain.Ordered = m.now
	}
	var tasks []Task
	b.Run("a tick with 36 drains", func(b *testing.B) {
		for b.Loop() {
			m.reviewDue, m.drainCheck = true, recurring{}
			tasks = tick(m).Tasks
		}
	})
	b.Run("the task that checks them", func(b *testing.B) {
		for b.Loop() {
			tasks[0].Compute()
		}
	})
}
