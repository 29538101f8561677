package ledger

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/telemetry"
)

// largeMachine is Blue Waters with every link measured, and 500 jobs of 128 ranks that all show in job_stats.
type largeMachine struct {
	*Ledger
	b       *testing.B
	now     time.Time
	site    *site.Site
	tracker *telemetry.Tracker
	compute []string
	// reports holds what each node and server sends in one interval.
	reports map[string]*telemetry.Report
}

func newLargeMachine(b *testing.B) *largeMachine {
	m := &largeMachine{b: b, now: time.Unix(1e9, 0), site: must(sitefile.Load("preset:blue-waters")), reports: map[string]*telemetry.Report{}}
	m.tracker, m.Ledger = telemetry.New(m.now, m.site), New(m.now, m.site, Options{MinGain: job.AnyGain}, nil, Past{})
	network := &telemetry.Report{Sent: new(1e6), Received: new(1e6)}
	for _, direction := range []string{"x+", "x-", "y+", "y-", "z+", "z-"} {
		network.Links = append(network.Links, telemetry.LinkRate{Direction: direction, Arriving: 1e6})
	}
	for _, node := range m.site.Nodes {
		m.reports[node.Name] = network
		if node.Role == site.RoleCompute {
			m.compute = append(m.compute, node.Name)
		}
	}
	m.Observe(m.snapshot())

	const rateOfAFile = 4e6
	jobsOn := map[int][]telemetry.JobRate{}
	for n := range 500 {
		task := m.ask(n)
		m.Done(m.now, task, task.Run(b.Context()))
		ready, _ := m.Ready()
		m.Stored(m.now, ready.Writes[0], nil)
		for _, index := range ostsOf(task.advice) {
			jobsOn[index] = append(jobsOn[index], telemetry.JobRate{ID: fmt.Sprint(n), Write: rateOfAFile, Bytes: 5 * rateOfAFile})
		}
	}
	for _, server := range m.site.Servers {
		m.reports[server.Name] = &telemetry.Report{}
	}
	for _, id := range m.site.Filesystems[0].OSTs {
		ost := m.site.OSTs[id]
		report := m.reports[m.site.Servers[ost.Server].Name]
		report.OSTs = append(report.OSTs, telemetry.OSTReport{
			Filesystem: m.site.Filesystems[0].Name, Index: ost.Index, Source: telemetry.FromServer,
			Write: new(rateOfAFile * float64(len(jobsOn[ost.Index]))), Jobs: jobsOn[ost.Index],
		})
	}
	for name := range m.reports {
		_, _, _ = m.tracker.Register(m.now, telemetry.Registration{Name: name})
	}
	m.report()
	m.Observe(m.snapshot())
	return m
}

// ask starts the launch of the nth job, and returns its task.
func (m *largeMachine) ask(n int) *Task {
	nodes := hostlist.Compress(m.compute[32*n : 32*n+32])
	spec := job.Spec{Filesystem: m.site.Filesystems[0].Name, Nodes: nodes, RanksPerNode: 4, BytesPerRank: 1 << 30, StripeCount: 1, Effort: 1}
	request := &Request{ID: fmt.Sprint(n), StatsID: fmt.Sprint(n), Spec: spec}
	must(0, request.Check())
	m.Advise(m.now, &Call{Caller: admin, Context: m.b.Context()}, request)
	ready, _ := m.Ready()
	return ready.Tasks[0]
}

func (m *largeMachine) report() {
	for name, report := range m.reports {
		must(0, m.tracker.Report(m.now, name, report))
	}
}

func (m *largeMachine) snapshot() *telemetry.Snapshot {
	return m.tracker.Snapshot(m.now, func(*site.State) {})
}

// interval is all that the tracker and the ledger do in the 5 s between two reports of a node.
// The jobs keep making files, so their promises keep changing.
func (m *largeMachine) interval() {
	m.report()
	for _, b := range m.running {
		b.Promise = 1
	}
	for range reportInterval / TickEvery {
		m.now = m.now.Add(TickEvery)
		if m.now.Nanosecond() == 0 {
			m.tracker.Tick(m.now)
		}
		if m.tracker.SnapshotDue(m.now) {
			m.Observe(m.snapshot())
		}
		m.Tick(m.now)
	}
	m.Ready()
}

// BenchmarkBlueWaters shows what the leader's loop spends on reports and snapshots, and what a launch costs.
// The ledger's own part of a launch is "launch" less "plan", and consists of "forecast" and "trace".
func BenchmarkBlueWaters(b *testing.B) {
	m := newLargeMachine(b)
	run := func(name string, work func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			before := cpuTime()
			for b.Loop() {
				work()
			}
			b.ReportMetric((cpuTime()-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
	run("reports", m.report)
	run("snapshot", func() { m.snapshot() })
	latest := m.snapshot()
	run("observe", func() { m.Observe(latest) })
	state := m.Forecast().State()
	var task *Task
	run("launch", func() {
		task = m.ask(500)
		must(0, task.Run(b.Context()))
		m.Done(m.now, task, context.Canceled) // The job is not booked, so each launch finds the same machine.
	})
	run("plan", func() { must(place.Plan(b.Context(), state, task.spec, task.options)) })
	run("trace", func() { must(trace(state, state, task.spec, task.advice, nil)) })
	run("forecast", func() {
		forecast := m.borrowForecast()
		m.addPromises(forecast, &Request{})
		forecast.State()
		m.spareForecasts = append(m.spareForecasts, forecast)
	})
	run("interval", m.interval)
}

// cpuTime is what the process has used, garbage collection included.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
