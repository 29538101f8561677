package ledger

import (
	"fmt"
	"testing"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/telemetry"
)

// BenchmarkBlueWaters shows what the leader's loop spends on each snapshot, and what the promises add to each plan,
// with 500 jobs whose promises are all whole and every link measured.
func BenchmarkBlueWaters(b *testing.B) {
	s, now := must(sitefile.Load("preset:blue-waters")), time.Unix(1e9, 0)
	tracker, report := telemetry.New(now, s), &telemetry.Report{Sent: new(1e6), Received: new(1e6)}
	for _, direction := range []string{"x+", "x-", "y+", "y-", "z+", "z-"} {
		report.Links = append(report.Links, telemetry.LinkRate{Direction: direction, Arriving: 1e6})
	}
	var compute []string
	for _, node := range s.Nodes {
		_, _, _ = tracker.Register(now, telemetry.Registration{Name: node.Name})
		if err := tracker.Report(now, node.Name, report); err != nil {
			b.Fatal(err)
		}
		if node.Role == site.RoleCompute {
			compute = append(compute, node.Name)
		}
	}
	snapshot := func() *telemetry.Snapshot { return tracker.Snapshot(now, func(*site.State) {}) }
	l := New(now, Options{MinGain: job.AnyGain}, nil, nil, nil)
	l.Observe(snapshot())
	for i := range 500 {
		spec := job.Spec{Filesystem: s.Filesystems[0].Name, Nodes: hostlist.Compress(compute[32*i : 32*i+32]), RanksPerNode: 4, BytesPerRank: 1 << 30, StripeCount: 1, Effort: 1}
		request := &Request{ID: fmt.Sprint(i), Spec: spec}
		if err := request.Check(); err != nil {
			b.Fatal(err)
		}
		l.Advise(now, Launch{Call: 1, Caller: admin, Request: request})
		ready, _ := l.Ready()
		l.Done(now, ready.Tasks[0], ready.Tasks[0].Run(b.Context()))
		ready, _ = l.Ready()
		l.Stored(now, ready.Writes[0], nil)
	}
	latest := snapshot()
	for name, work := range map[string]func(){
		"report":   func() { _ = tracker.Report(now, compute[0], report) },
		"snapshot": func() { snapshot() },
		"observe":  func() { l.Observe(latest) },
		"forecast": func() { l.Forecast().State() },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}
