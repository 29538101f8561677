package leader

import (
	"context"
	"time"

	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// telemetryDriver keeps what agents report.
type telemetryDriver struct{ fleet *fleet.Fleet }

func openTelemetry(ctx context.Context, e env) (*telemetryDriver, error) {
	f := fleet.New(fleet.Config{Site: e.Site, Store: e.Store, Send: e.Loop.Send, Metrics: e.Metrics, Log: e.Log})
	if err := f.Load(ctx); err != nil {
		return nil, err
	}
	e.Loop.tasks.Go(func() { f.Run(ctx) })
	return &telemetryDriver{f}, nil
}

func (d *telemetryDriver) register(_ time.Time, registration *pb.Registration) (*pb.Welcome, error) {
	return d.fleet.Register(registration)
}

func (d *telemetryDriver) report(_ time.Time, node string, report *pb.Report) error {
	return d.fleet.Report(node, report)
}

func (d *telemetryDriver) disconnect(_ time.Time, node string) { d.fleet.Disconnect(node) }

// measured returns the machine as the counters show it. Any goroutine may call it, and may change the result.
func (d *telemetryDriver) measured() *site.State { return d.fleet.Measured() }

// redialTime is how long a client's agent may wait before it connects again.
func (d *telemetryDriver) redialTime() time.Duration { return d.fleet.RedialTime() }
