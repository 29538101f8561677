package controller

import (
	"context"
	"net/http"

	"ostler.example/ostler/controller/internal/status"
	"ostler.example/ostler/controller/internal/web"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// page serves every path that handler does not name.
func (r *replica) page() http.Handler {
	return web.Handler(func() web.Replica {
		seen := web.Replica{Ready: r.api.Ready()}
		if t := r.term.Load(); t != nil {
			seen.Machine = t.shown
		} else if leader := r.following.Load(); leader != nil {
			seen.Leader = *leader
		}
		return seen
	})
}

// show returns the term as the page sees it.
func (t *term) show() *web.Machine {
	service := status.New(t.fleet, t.jobs, t.routing)
	return &web.Machine{
		Site: t.site, Measured: t.fleet.MeasuredNow, Routing: t.routing.Summary, Overlay: t.routing.Overlay,
		Running: t.jobs.Running, Finished: t.jobs.Finished,
		Status: func() *pb.GetStatusResponse {
			summary, _ := service.GetStatus(context.Background(), nil) // it does no I/O, and never fails
			return summary
		},
	}
}
