package apply_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// named returns the next share, which names a table by its digest and may spell it out.
func (r *rig) named(table string, spelt bool) *pb.RouteShare {
	share := r.share(table)
	share.Nets[0].Digest = uint64(crc32.ChecksumIEEE([]byte(table)))
	if share.NetDigests = []uint64{share.Nets[0].Digest}; !spelt {
		share.Nets = nil
	}
	return share
}

func TestAShareMayLeaveOutTheNetsThatTheAgentHolds(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		share := r.named("r1=0 r2=10", false)
		r.offer(share)
		r.wantNoChanges()
		report := r.applier.Take()
		if lacking := report.GetLacking(); !slices.Equal(lacking.GetDigests(), share.NetDigests) || lacking.GetVersion().GetSequence() != 1 ||
			report.GetRoutes().GetAccepted() != nil {
			r.Errorf("a share of an unknown net is answered with %v", report)
		}
		r.offer(r.named("r1=0 r2=10", true))
		r.wantApplied()

		frozen := r.share("")
		frozen.Apply, frozen.Nets = false, nil
		r.offer(frozen)
		r.byHand("route del --net tcp1 --gateway " + near("r2"))
		r.offer(r.named("r1=0 r2=10", false))
		r.wantTable("r1=0 r2=10")
		r.wantApplied()
	})
}

func TestARestartedAgentFinishesAShareThatLeftOutItsNets(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.failing("route add", errPretend)
		r.offer(r.named("r1=0 r3=10", true))
		r.offer(r.named("r1=0 r3=10", false))
		r.restart()
		r.wait(10 * time.Second)
		r.wantTable("r1=0 r3=10")
		r.wantApplied()
	})
}

// addNets gives the node a route through r1 to each of many more nets.
func (r *rig) addNets(count int) {
	routes := r.server.Routes()
	for i := range count {
		routes = append(routes, lnetctl.Route{Net: fmt.Sprint("o2ib", 1+i), Gateway: near("r1")})
	}
	r.server.Install(routes...)
}

func TestALargeTableIsSpeltOutOnlyWhenAskedFor(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.addNets(100)
		r.wait(10 * time.Second)
		brief := r.status()
		r.applier.SendTable()
		var routes []lnetctl.Route
		for _, route := range r.status().GetRoutes() {
			routes = append(routes, lnetctl.Route{Net: route.Net, Gateway: route.Gateway, Priority: route.Priority, Up: route.Up})
		}
		if digest := lnetctl.DigestOf(routes); len(brief.Routes) > 0 || len(routes) != 102 || !slices.Equal(brief.TableDigest, digest[:]) {
			r.Errorf("the status is %v, and then has %d routes of the digest %x", brief, len(routes), digest)
		}
	})
}

func TestALargeTableIsWatchedLessOften(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.addNets(1100)
		r.offer(r.share("r1=0 r2=10"))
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
		share := r.share("r1=0 r2=10")
		share.Nets = append(share.Nets, &pb.NetRoutes{Net: "o2ib1", Gateways: []*pb.Gateway{{Nid: near("r1")}}})
		r.setIntercept(func(command string) error {
			if strings.HasPrefix(command, "route add --net tcp1") {
				r.byHand("route del --net o2ib1 --gateway " + near("r1"))
			}
			return nil
		})
		r.offer(share)
		if !slices.ContainsFunc(r.server.Routes(), func(route lnetctl.Route) bool { return route.Net == "o2ib1" }) {
			r.Error("the route that was deleted from a net which needed no work is not back")
		}
	})
}
