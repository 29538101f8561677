package integration

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func (c *controllerProcess) wantSite(t *testing.T, want string) {
	t.Helper()
	conn := dial(t, c.Address)
	if got := insist(t, "there is a snapshot", func(ctx context.Context) (*site.State, error) { return liveState(ctx, conn) }); got.Site.Name != want {
		t.Fatalf("the controller's site is %s, want %s", got.Site.Name, want)
	}
}

func TestWhichSiteHolds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startController(t, "--site", writeRenamedSite(t, dir, "first"))
	simulateAgents(t, simnode.New(sitetest.Small(), lnetsim.Options{}), []string{c.Address}, "nid024")
	connected := func() bool { return c.metric("ostler_agents", `state="connected"`) == 1 }
	testenv.Eventually(t, "the agent is connected", connected)
	bookSmallJob(t, "kept", c.Address)

	applied := writeRenamedSite(t, t.TempDir(), "applied")
	if diff := ostler(t, c.with("site", "apply", "--dry-run", applied)...); !strings.Contains(diff, "applied") {
		t.Errorf("the differences are %q", diff)
	}
	c.wantSite(t, "first")
	ostler(t, c.with("site", "apply", applied)...)
	c.wantSite(t, "applied")
	testenv.Eventually(t, "the agent is registered again", connected)
	if streams := c.metric("grpc_server_started_total", `grpc_method="Connect"`); streams != 1 {
		t.Errorf("the agent has opened %v streams", streams)
	}

	c.restart(t)
	c.wantSite(t, "applied")
	writeRenamedSite(t, dir, "first # and a comment")
	c.restart(t)
	c.wantSite(t, "applied")
	for _, name := range []string{"edited", "first"} {
		writeRenamedSite(t, dir, name)
		c.restart(t)
		c.wantSite(t, name)
	}
	c.Args = c.Args[:slices.Index(c.Args, "--site")]
	c.restart(t)
	c.wantSite(t, "first")
	wantRunning(t, "kept", true, c.Address)

	record, err := pb.NewRouteServiceClient(dial(t, c.Address)).ListChanges(t.Context(), &pb.ListChangesRequest{})
	var who []string
	for _, change := range record.GetChanges() {
		if strings.HasPrefix(change.GetWhat(), "applied the site") {
			who = append(who, strings.Fields(change.GetWho())[0])
		}
	}
	if want := []string{"--site", "--site", "uid", "--site"}; !slices.Equal(who, want) {
		t.Errorf("sites were recorded as applied by %q (%v), want %q", who, err, want)
	}
}

func TestAFollowersChangedSiteFileIsTakenAtOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, rig.ClusterConfig{})
	leader, dir := c.leader(t), t.TempDir()
	follower, conn := c.others(leader)[0], dial(t, leader.Address)
	follower.Args = append(follower.Args, "--site", filepath.Join(dir, "site.yaml"))
	// The second file is the first one put back, which the other two replicas still have.
	for _, name := range []string{"edited", "small"} {
		writeRenamedSite(t, dir, name)
		follower.Stop()
		mustStart(t, &follower.Process)
		testenv.Eventually(t, "the site is "+name, func() bool {
			state, err := liveState(t.Context(), conn)
			return err == nil && state.Site.Name == name
		})
	}
}

func TestControllerRefusesABadOrStaleSite(t *testing.T) {
	t.Parallel()
	c := startController(t, "--site", example(t, "small/site.yaml"))
	conn := dial(t, c.Address)
	bad := renamedSite(t, "bad")
	bad["routes.csv"] = append(bad["routes.csv"], "o2ib1,0,nid999,nid024\n"...)
	if err := applySite(t.Context(), conn, bad, ""); err == nil || !strings.Contains(err.Error(), "routes.csv:") {
		t.Errorf("a site with an unknown router got %v", err)
	}
	if err := applySite(t.Context(), conn, renamedSite(t, "stale"), "another digest"); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("a site that was compared with another got %v", err)
	}
	c.restart(t)
	c.wantSite(t, "small")
}

func TestSnapshotGivesTheLiveAnswer(t *testing.T) {
	t.Parallel()
	c := startController(t, "--site", example(t, "small/site.yaml"))
	bookSmallJob(t, "neighbour", c.Address)
	dir := t.TempDir()
	spec := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(spec, []byte("filesystem: scratch\nnodes: nid[032-035]\npattern: file-per-process\nbytes_per_rank: 1GiB\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The neighbour's promise fades with time, so the two agree only while it stands still.
	testenv.Eventually(t, "offline and live advice agree", func() bool {
		dir = filepath.Join(dir, "again")
		ostler(t, c.with("snapshot", dir)...)
		live := ostler(t, c.with("advise", "--job", spec, "-o", "json")...)
		return live == ostler(t, "advise", "--site", dir+"/site.yaml", "--state", dir+"/state.yaml", "--job", spec, "-o", "json")
	})
	if got := tryOstler(t, c.with("snapshot", dir)...); got.Exit != 1 || !strings.Contains(got.Stderr, "not empty") {
		t.Errorf("a snapshot over another: %+v", got)
	}
}

func TestControllerTellsOperatorsHowItIs(t *testing.T) {
	t.Parallel()
	systemd, err := net.ListenPacket("unixgram", "@ostler-test-"+freeAddress(t))
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	c := startController(t, "--site", example(t, "small/site.yaml"))
	c.Env = []string{"NOTIFY_SOCKET=" + systemd.LocalAddr().String()}
	c.restart(t)
	message := make([]byte, 100)
	_ = systemd.SetReadDeadline(time.Now().Add(time.Minute))
	if n, _, err := systemd.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Errorf("systemd was told %q, %v", message[:n], err)
	}

	conn := dial(t, c.Address)
	if got, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); got.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("gRPC health is %v, %v", got, err)
	}
	reflection, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	if err == nil {
		err = reflection.Send(&reflectionpb.ServerReflectionRequest{
			MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "ostler.v1.JobService"},
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, err := reflection.Recv(); got.GetFileDescriptorResponse() == nil {
		t.Errorf("reflection answered %v, %v", got, err)
	}
	if _, err := rig.Get(c.HTTP, "/healthz"); err != nil {
		t.Error(err)
	}
	metrics := rig.Scrape(c.HTTP)
	for _, name := range []string{"ostler_leader", "ostler_etcd_up", "ostler_routers", "grpc_server_handled_total", "etcd_server_has_leader", "process_resident_memory_bytes"} {
		if metrics.Sum(name) == 0 {
			t.Errorf("%s is missing or zero", name)
		}
	}
	if exit := c.Stop(); exit != 0 {
		t.Errorf("SIGTERM ended it with status %d", exit)
	}
}
