package controller

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var writeFixture = flag.Bool("write-fixture", false, "make the fixture of the present format; never remake that of a released one")

func fixture(format int) string { return fmt.Sprintf("testdata/format-%d.backup", format) }

func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// runInProcess runs a controller until the test ends, and returns a connection to it.
func runInProcess(t *testing.T, config Config) *grpc.ClientConn {
	t.Helper()
	ready, ended := make(chan string, 1), make(chan error, 1)
	config.Listen, config.Log = "127.0.0.1:0", slog.New(slog.NewTextHandler(t.Output(), nil))
	config.Ready = func(address, _ string) { ready <- address }
	ctx, stop := context.WithCancel(context.Background())
	go func() { ended <- Run(ctx, config) }()
	select {
	case err := <-ended:
		stop()
		t.Fatalf("the controller ended: %v", err)
		return nil
	case address := <-ready:
		conn := got(transport.Client{Controllers: []string{address}, Insecure: true}.Dial())(t)
		t.Cleanup(func() {
			conn.Close()
			stop()
			if err := <-ended; err != nil {
				t.Error(err)
			}
		})
		return conn
	}
}

// fixtureJobs has the ranks of each job. The larger one's advice is stored in chunks.
var fixtureJobs = map[string]uint32{"small": 8, "large": 16000}

func makeFixture(t *testing.T) {
	ctx := t.Context()
	conn := runInProcess(t, Config{DataDir: t.TempDir(), Site: "../examples/small/site.yaml"})
	agent := got(pb.NewAgentServiceClient(conn).Connect(ctx))(t)
	got(0, agent.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: &pb.Registration{Name: "nid024", AgentVersion: "fixture"}}}))(t)
	got(agent.Recv())(t)
	routes, launcher := pb.NewRouteServiceClient(conn), remote.New(conn)
	got(routes.ApplyPlan(ctx, &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_Policy{Policy: "leaf"}, Reason: "the fixture's plan"}))(t)
	got(routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true, Nodes: "nid[024-025]"}))(t)
	got(routes.Drain(ctx, &pb.DrainRequest{Routers: "nid042", Reason: "the fixture's drain"}))(t)
	for id, ranks := range map[string]uint32{"small": fixtureJobs["small"], "large": fixtureJobs["large"], "finished": 8} {
		got(launcher.Advise(ctx, &pb.AdviseRequest{JobId: id, OwnerUid: new(uint32(1234)), Notes: map[string]string{"note": id}, Spec: &pb.JobSpec{
			Filesystem: "scratch", Nodes: "nid[024-031]", RanksPerNode: ranks / 8, Pattern: "file-per-process", BytesPerRank: 64 << 20,
		}}))(t)
	}
	got(0, launcher.Release(ctx, "finished", false))(t)

	// Registrations are stored a little later.
	testenv.Eventually(t, "the backup has the agent", func() bool {
		var backup []byte
		stream := got(pb.NewAdminServiceClient(conn).Backup(ctx, &pb.BackupRequest{}))(t)
		for part, err := stream.Recv(); !errors.Is(err, io.EOF); part, err = stream.Recv() {
			backup = append(backup, got(part, err)(t).GetData()...)
		}
		got(0, os.WriteFile(fixture(store.Format), backup, 0o644))(t)
		text := got(io.ReadAll(got(gzip.NewReader(bytes.NewReader(backup)))(t)))(t)
		return bytes.Contains(text, []byte("data/fleet/agents/")) && bytes.Contains(text, []byte("chunks/"))
	})
}

// TestEveryStoredFormat starts this release on the data of each format that there has been.
func TestEveryStoredFormat(t *testing.T) {
	if *writeFixture {
		makeFixture(t)
	}
	for format := 1; format <= store.Format; format++ {
		t.Run(filepath.Base(fixture(format)), func(t *testing.T) {
			ctx, config := t.Context(), Config{DataDir: t.TempDir()}
			got(Restore(ctx, config, fixture(format), false))(t)
			conn := runInProcess(t, config)

			for id, ranks := range fixtureJobs {
				current := got(remote.New(conn).Current(ctx, id, ""))(t)
				status := got(pb.NewJobServiceClient(conn).GetJob(ctx, &pb.GetJobRequest{JobId: id}))(t).GetJob()
				if current.Advice.Ranks != int(ranks) || len(current.Advice.Files) != int(ranks) || current.Notes["note"] != id ||
					current.Spec.GetNodes() != "nid[024-031]" || status.GetOwnerUid() != 1234 || status.GetState() != pb.JobState_JOB_STATE_RUNNING {
					t.Errorf("job %s came back with %d files, the notes %v and the status %v", id, len(current.Advice.Files), current.Notes, status)
				}
			}
			if ended := got(pb.NewJobServiceClient(conn).GetJob(ctx, &pb.GetJobRequest{JobId: "finished"}))(t); ended.GetJob().GetState() != pb.JobState_JOB_STATE_RELEASED {
				t.Errorf("the finished job is %v", ended)
			}
			routes := pb.NewRouteServiceClient(conn)
			rollout := got(routes.GetRollout(ctx, &pb.GetRolloutRequest{}))(t).GetRollout()
			if rollout.GetPlan() != 1 || !strings.Contains(rollout.GetSource(), "leaf") || !strings.Contains(rollout.GetApplying(), "nid[024-025]") {
				t.Errorf("the rollout is %v", rollout)
			}
			for _, router := range got(routes.ListRouters(ctx, &pb.ListRoutersRequest{}))(t).GetRouters() {
				if strings.HasPrefix(router.GetState(), "drain") != (router.GetName() == "nid042") {
					t.Errorf("a router is %v", router)
				}
			}
			record := got(routes.ListChanges(ctx, &pb.ListChangesRequest{}))(t).GetChanges()
			for _, what := range []string{"applied the site small", "the fixture's plan", "the fixture's drain"} {
				if !slices.ContainsFunc(record, func(c *pb.RouteChange) bool { return strings.Contains(c.GetWhat(), what) }) {
					t.Errorf("the record lacks %q: %v", what, record)
				}
			}
			agents := got(pb.NewStatusServiceClient(conn).ListAgents(ctx, &pb.ListAgentsRequest{}))(t).GetAgents()
			if len(agents) != 1 || agents[0].GetRegistration().GetAgentVersion() != "fixture" {
				t.Errorf("the agents are %v", agents)
			}
		})
	}
}
