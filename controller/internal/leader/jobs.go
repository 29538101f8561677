package leader

import (
	"context"

	"ostler.example/ostler/controller/internal/jobs"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// jobsDriver advises jobs and keeps their bookings.
type jobsDriver struct{ manager *jobs.Manager }

func openJobs(ctx context.Context, e env, telemetry *telemetryDriver, routes *routesDriver) (*jobsDriver, error) {
	m, err := jobs.Open(ctx, jobs.Config{
		Fleet: telemetry.fleet, Routing: routes.manager, Store: e.Store, Metrics: e.Metrics, Log: e.Log, Options: e.Jobs,
	})
	if err != nil {
		return nil, err
	}
	e.Loop.tasks.Go(func() { m.Run(ctx) })
	return &jobsDriver{m}, nil
}

func (d *jobsDriver) service() pb.JobServiceServer { return d.manager }

// view returns measured load with what is promised on top of it. Any goroutine may call it.
func (d *jobsDriver) view() *site.State { return d.manager.View() }
