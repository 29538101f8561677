package apply

import (
	"time"

	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Offer hands over a share as if it had been worked out from a plan of its version, at a site without routers.
func (a *Applier) Offer(share *pb.RouteShare) {
	set := resource.Set{Routers: &resource.Routers{}, Health: &resource.Health{}, Plan: &resource.Plan{Server: true}, Orders: &resource.Orders{}}
	a.next.Store(&offer{share, time.Now(), []*held{{kind: resource.KindPlan, version: share.GetVersion()}}, set})
	signal(a.inbox.arrived)
}
