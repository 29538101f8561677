package integration

import (
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestLiveSiteCheckFlagsSlowAndSynchronousOSTs(t *testing.T) {
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	ostler(t, controller.with("site", "check")...) // a healthy site has no finding

	stream, err := pb.NewAgentServiceClient(dial(t, controller.Address)).Connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	send := func(request *pb.ConnectRequest) {
		if err := stream.Send(request); err != nil {
			t.Fatal(err)
		}
	}
	send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: &pb.Registration{Name: "oss1", Role: "server"}}})
	report := &pb.Report{}
	for index, seconds := range map[uint32]float64{0: 1, 4: 1, 8: 10, 12: 1} {
		report.Osts = append(report.Osts, &pb.OstReport{Filesystem: "scratch", Index: index,
			Witness: pb.OstWitness_OST_WITNESS_SERVER, State: pb.OstState_OST_STATE_ACTIVE,
			ReadBytesPerSecond: new(0.0), WrittenBytesPerSecond: new(10e6), SyncJournal: new(index == 12),
			Timings: []*pb.OstTiming{{Work: pb.OstWork_OST_WORK_WRITES, Requests: 25, Bytes: 1e8, Seconds: seconds, Depth: 1, IntervalSeconds: 10}}})
	}
	testenv.Eventually(t, "site check exits 1 with the budget and both findings", func() bool {
		for range 3 {
			send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Report{Report: report}})
		}
		result := tryOstler(t, controller.with("site", "check")...)
		words := strings.Join(strings.Fields(result.Stdout), " ")
		return result.Exit == 1 && strings.Contains(words, "Limit: servers, at 12 GB/s") &&
			strings.Contains(words, "slow-ost OST 8 of scratch") && strings.Contains(words, "sync-journal OST 12 of scratch")
	})
}
