package apply_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// addNets gives the node a route through r1 to each of many more nets.
func (r *rig) addNets(count int) {
	routes := r.server.Routes()
	for i := range count {
		routes = append(routes, lnetctl.Route{Net: fmt.Sprint("o2ib", 1+i), Gateway: near("r1")})
	}
	r.server.Install(routes...)
}

func TestALargeTableIsWatchedLessOften(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.addNets(1100)
		r.give(r.desired("r1=0 r2=10"))
		r.wait(time.Until(time.Now().Truncate(25 * time.Second).Add(51 * time.Second)))
		r.byHand("route del --net tcp1 --gateway " + near("r2"))
		r.wait(23 * time.Second)
		r.wantTable("r1=0")
		r.wait(2 * time.Second)
		r.wantTable("r1=0 r2=10")
	})
}

func TestAChangeByHandDuringAPassIsUndone(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.addNets(1)
		routes := r.desired("r1=0 r2=10")
		routes.Nets = append(routes.Nets, &pb.NetRoutes{Net: "o2ib1", Gateways: []*pb.Gateway{{Nid: near("r1")}}})
		r.setIntercept(func(command string) error {
			if strings.HasPrefix(command, "route add --net tcp1") {
				r.byHand("route del --net o2ib1 --gateway " + near("r1"))
			}
			return nil
		})
		r.give(routes)
		if !slices.ContainsFunc(r.server.Routes(), func(route lnetctl.Route) bool { return route.Net == "o2ib1" }) {
			r.Error("the route that was deleted from a net which needed no work is not back")
		}
	})
}
