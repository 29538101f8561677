package leader

import (
	"context"

	"ostler.example/ostler/controller/internal/status"
	"ostler.example/ostler/controller/internal/web"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func (l *Leader) statusService() pb.StatusServiceServer {
	return status.New(l.telemetry.fleet, l.jobs.manager, l.routes.manager)
}

// Page returns the term as the web page sees it.
func (l *Leader) Page() *web.Machine {
	service := l.statusService()
	return &web.Machine{
		Site: l.site, Measured: l.telemetry.fleet.MeasuredNow, Routing: l.routes.manager.Summary, Overlay: l.routes.overlay,
		Running: l.jobs.manager.Running, Finished: l.jobs.manager.Finished,
		Status: func() *pb.GetStatusResponse {
			summary, _ := service.GetStatus(context.Background(), nil) // it does no I/O, and never fails
			return summary
		},
	}
}
