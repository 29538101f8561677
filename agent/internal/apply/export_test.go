package apply

import (
	"time"

	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// SetDesired hands over a desired state as if it had been computed from a plan of its version, at a site without
// routers.
func (a *Applier) SetDesired(routes *pb.RouteShare) {
	set := resource.Set{Routers: &resource.Routers{}, Health: &resource.Health{}, Plan: &resource.Plan{Server: true}, Orders: &resource.Orders{}}
	a.next.Store(&desiredState{routes, time.Now(), []*held{{kind: resource.KindPlan, version: routes.GetVersion()}}, set})
	signal(a.inbox.arrived)
}
