package apply

import (
	"cmp"
	"time"

	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// desiredState is the routes and rules that this node should have, with the resources from which they were computed.
type desiredState struct {
	// routes holds the rules too. It is nil if the resources do not fit together yet.
	routes   *pb.RouteShare
	received time.Time
	// from and set are the resources, as held and as decoded. A state that an earlier process left has none.
	from []*held
	set  resource.Set
}

// computeDesired takes one resource of each of resource.RouteKinds. The result has no routes while they are of
// different sites, as they are for a moment after the site has changed.
func computeDesired(from []*held) (d desiredState, err error) {
	d.from, d.set = from, resource.Set{Routers: &resource.Routers{}, Health: &resource.Health{}, Plan: &resource.Plan{}, Orders: &resource.Orders{}}
	into := map[resource.Kind]any{
		resource.KindRouters: d.set.Routers, resource.KindHealth: d.set.Health, resource.KindPlan: d.set.Plan, resource.KindOrders: d.set.Orders,
	}
	// The desired state is as new as the newest of its resources.
	var version *pb.Version
	var orders *held
	for _, h := range from {
		err = cmp.Or(err, resource.Decode(h.body.Data, into[h.kind]))
		if newer(h.version, version) {
			version = h.version
		}
		if h.received.After(d.received) {
			d.received = h.received
		}
		if h.kind == resource.KindOrders {
			orders = h
		}
	}
	if err != nil || !d.set.Fits() {
		return d, err
	}
	if err := d.set.Check(); err != nil {
		return d, err
	}
	// Routers that were lent to a job must not come back into force because some other resource has changed.
	if expired(orders.expires, d.received) {
		d.set.Orders.Loans = nil
	}
	d.routes = &pb.RouteShare{Version: version, Apply: d.set.Plan.Apply && !d.set.Health.Frozen}
	if !d.routes.Apply {
		return d, nil
	}
	// This is where a dead router loses its place: DesiredRoutes ranks it behind every live one.
	nets, rules := d.set.DesiredRoutes()
	for _, net := range nets {
		d.routes.Nets = append(d.routes.Nets, addressNet(d.set, net))
	}
	d.routes.Rules, err = addressRules(d.set, rules, orders.expires.Sub(d.received))
	return d, err
}
