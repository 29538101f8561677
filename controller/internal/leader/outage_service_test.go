package leader_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "ostler.example/ostler/proto/ostler/v1"
)

func (w *world) must(lines ...string) {
	w.Helper()
	for _, line := range lines {
		if err := w.do(line); err != nil {
			w.Fatalf("%s: %v", line, err)
		}
	}
}

func TestRefusedOrdersHaveTheirCodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "2.17.0")
		w.must("start controller")
		_, badFile := w.routes.ApplyPlan(t.Context(), &pb.ApplyPlanRequest{FileName: "mine.csv",
			Plan: &pb.ApplyPlanRequest_TableGzip{TableGzip: []byte("net,priority,routers,clients\no2ib1,0,r9,c1\n")}})
		for _, tt := range []struct {
			err   error
			code  codes.Code
			words string
		}{
			{badFile, codes.InvalidArgument, "mine.csv:2"},
			{w.do("drain r["), codes.InvalidArgument, "r["},
			{w.do("drain r9"), codes.NotFound, `no router "r9"`},
			{w.do("roll back"), codes.FailedPrecondition, "nothing to roll back"},
		} {
			if status.Code(tt.err) != tt.code || !strings.Contains(tt.err.Error(), tt.words) {
				t.Errorf("got the error %v, want %v with %q", tt.err, tt.code, tt.words)
			}
		}
	})
}

func TestWithoutTheStoreOrdersFailButFailoverGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "2.17.0")
		w.must("start controller", "start agents all", "apply on all", "within 1m expect settled")
		w.store.Fail(errors.New("etcd is full"))
		if err := w.do("drain r3"); status.Code(err) != codes.Unavailable {
			t.Errorf("a drain is answered with %v", err)
		}
		w.must("power off r1", "within 3s expect data of c[1-2] and oss[1-2] through r2", "wait 5s")
		const want = `
# HELP ostler_routers Routers in each state.
# TYPE ostler_routers gauge
ostler_routers{state="down"} 1
ostler_routers{state="drained"} 0
ostler_routers{state="draining"} 0
ostler_routers{state="suspect"} 0
ostler_routers{state="up"} 5
`
		if err := testutil.GatherAndCompare(w.metrics, strings.NewReader(want), "ostler_routers"); err != nil {
			t.Error(err)
		}
		w.store.Fail(nil)
		w.must("wait 2m", "start controller", "expect routers r1 down", "expect routers r3 up")
	})
}
