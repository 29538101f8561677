package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func bookSmallJob(t *testing.T, id string, addresses ...string) *job.Advice {
	t.Helper()
	launcher := remote.New(dial(t, addresses...))
	return insist(t, "job "+id+" is booked", func(ctx context.Context) (*job.Advice, error) { return launcher.Advise(ctx, smallJob(id)) })
}

func wantRunning(t *testing.T, id string, want bool, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		launcher := remote.New(dial(t, address))
		if got := insist(t, "job "+id+" is looked up", func(ctx context.Context) (bool, error) { return launcher.Running(ctx, id) }); got != want {
			t.Fatalf("%s says that job %s is running: %t", address, id, got)
		}
	}
}

// waitApplied waits until this many clients have read their newest share back from LNet.
func waitApplied(t *testing.T, clients uint32, addresses ...string) {
	t.Helper()
	routes := pb.NewRouteServiceClient(dial(t, addresses...))
	insist(t, "the agents have applied their routes", func(ctx context.Context) (any, error) {
		got, err := routes.GetRollout(ctx, &pb.GetRolloutRequest{})
		if err == nil && got.GetRollout().GetClients().GetApplied() != clients {
			err = fmt.Errorf("the rollout is %v", got)
		}
		return nil, err
	})
}

func turnApplyingOn(t *testing.T, addresses ...string) {
	t.Helper()
	routes := pb.NewRouteServiceClient(dial(t, addresses...))
	insist(t, "applying is on", func(ctx context.Context) (*pb.SetApplyingResponse, error) {
		return routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true})
	})
}

func (c cluster) etcdClient(t *testing.T, files transport.Files) *clientv3.Client {
	t.Helper()
	secured, err := files.ClientConfig()
	if err != nil {
		t.Fatal(err)
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Members[0].Address}, TLS: secured, Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func (c cluster) waitMetric(t *testing.T, name string, want float64) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(name, " is ", want, " on every replica"), func() bool {
		return !slices.ContainsFunc(c.Replicas, func(r *rig.Replica) bool {
			got, ok := rig.Scrape(r.HTTP)[name]
			return !ok || got != want
		})
	})
}

func TestReplicasSurviveTheirLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, rig.ClusterConfig{})
	machine := simnode.New(sitetest.Small(), lnetsim.Options{})
	for i, address := range c.Addresses() {
		simulateAgents(t, machine, []string{address}, fmt.Sprint("nid02", 4+i))
		bookSmallJob(t, fmt.Sprint("by-", i), address)
		wantRunning(t, fmt.Sprint("by-", i), true, c.Addresses()...)
	}
	turnApplyingOn(t, c.Addresses()...)
	waitApplied(t, 3, c.Addresses()...)

	t.Run("killed", func(t *testing.T) {
		dead := c.leader(t)
		survivors := c.others(dead)
		dead.Kill()
		bookSmallJob(t, "after-kill", survivors[0].Address)
		wantRunning(t, "by-0", true, survivors[1].Address)
		waitApplied(t, 2, survivors[0].Address)
		mustStart(t, &dead.Process)
		waitApplied(t, 3, dead.Address)
	})

	t.Run("paused past its lease", func(t *testing.T) {
		paused := c.leader(t)
		other := c.others(paused)[0].Address
		paused.Signal(syscall.SIGSTOP)
		bookSmallJob(t, "during-pause", other)
		insist(t, "a job is released", func(ctx context.Context) (any, error) {
			return nil, remote.New(dial(t, other)).Release(ctx, "by-1", false)
		})
		paused.Signal(syscall.SIGCONT)
		bookSmallJob(t, "on-waking", paused.Address)
		for id, running := range map[string]bool{"during-pause": true, "on-waking": true, "by-1": false} {
			wantRunning(t, id, running, c.Addresses()...)
		}
		waitApplied(t, 3, other)
	})

	t.Run("rolling restart", func(t *testing.T) {
		var launches atomic.Int64
		var launchers sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		defer launchers.Wait()
		defer stop()
		for i := range 3 {
			launcher := remote.New(dial(t, c.Addresses()...))
			launchers.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					id := fmt.Sprintf("rolling-%d-%d", i, n)
					launch, cancel := context.WithTimeout(t.Context(), time.Minute)
					_, err := launcher.Advise(launch, smallJob(id))
					if err == nil {
						err = launcher.Release(launch, id, false)
					}
					if cancel(); err != nil {
						t.Errorf("launch %s failed: %v", id, err)
					}
					launches.Add(1)
					time.Sleep(10 * time.Millisecond)
				}
			})
		}
		for _, r := range c.Replicas {
			before := launches.Load()
			if exit := r.Stop(); exit != 0 {
				t.Errorf("a replica ended with status %d", exit)
			}
			mustStart(t, &r.Process)
			c.leader(t)
			testenv.Eventually(t, "launches go on", func() bool { return launches.Load() > before+10 })
		}
	})
}

func TestReplicasSurviveEtcd(t *testing.T) {
	t.Parallel()
	c := startCluster(t, rig.ClusterConfig{EtcdArgs: []string{"--quota-backend-bytes", fmt.Sprint(8 << 20)}})
	var changes atomic.Int64
	machine := simnode.New(sitetest.Small(), lnetsim.Options{Changed: func(*lnetsim.Node, lnetsim.Change) { changes.Add(1) }})
	simulateAgents(t, machine, c.Addresses(), "nid024")
	turnApplyingOn(t, c.Addresses()...)
	waitApplied(t, 1, c.Addresses()...)
	bookSmallJob(t, "before", c.Addresses()...)
	settled := changes.Load()

	// The stand-in build has a Lustre, so that the launcher gets as far as asking.
	launchGoesOn := func(t *testing.T) {
		t.Helper()
		dir := t.TempDir()
		if _, err := layouttest.New(dir, "scratch"); err != nil {
			t.Fatal(err)
		}
		launch := exec.CommandContext(t.Context(), built(t, "cmd/ostler", "standin"), "run", "--controller", strings.Join(c.Addresses(), ","), "--insecure",
			"--timeout", "1s", "--nodes", "nid[024-031]", "--files", dir+"/mnt/data.{rank}", "--", "echo", "launched")
		launch.Env = append(rig.Environment(), layouttest.Variable+"="+dir)
		if output, err := launch.CombinedOutput(); err != nil || !strings.Contains(string(output), "launched") || !strings.Contains(string(output), "controller") {
			t.Fatalf("the launch ended with %v, and should have run after a word on the controller:\n%s", err, output)
		}
	}
	recovers := func(t *testing.T) {
		t.Helper()
		bookSmallJob(t, strings.ReplaceAll(t.Name(), "/", "-"), c.Addresses()...)
		wantRunning(t, "before", true, c.Addresses()...)
		waitApplied(t, 1, c.Addresses()...)
		if n := changes.Load() - settled; n != 0 {
			t.Errorf("the node's routes were changed %d times", n)
		}
	}

	recovered := t.Run("unreachable", func(t *testing.T) {
		for _, m := range c.Members {
			m.Kill()
		}
		c.waitMetric(t, "ostler_etcd_up", 0)
		c.waitMetric(t, "ostler_has_leader", 0)
		if _, err := rig.Get(c.Replicas[0].HTTP, "/readyz"); err == nil {
			t.Error("a replica without a leader is ready")
		}
		launchGoesOn(t)
		for _, m := range c.Members {
			mustStart(t, &m.Process)
		}
		recovers(t)
	})

	if !recovered {
		return
	}

	t.Run("full", func(t *testing.T) {
		client, written := c.etcdClient(t, c.EtcdTLS), 0
		testenv.Eventually(t, "another tenant has filled etcd", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			_, err := client.Put(ctx, fmt.Sprint("/tenant/", written), strings.Repeat("x", 1<<20))
			written++
			return err != nil && strings.Contains(err.Error(), "space exceeded")
		})
		testenv.Eventually(t, "a replica reports it", func() bool {
			return slices.ContainsFunc(c.Replicas, func(r *rig.Replica) bool { return rig.Scrape(r.HTTP)["ostler_etcd_reclaims_total"] > 0 })
		})
		// Deleting frees nothing and lifts no alarm until somebody compacts and defragments.
		insist(t, "the tenant has left", func(ctx context.Context) (any, error) { return client.Delete(ctx, "/tenant/", clientv3.WithPrefix()) })
		recovers(t)
		c.waitMetric(t, "ostler_etcd_full", 0)
	})

	t.Run("of a newer format", func(t *testing.T) {
		client := c.etcdClient(t, c.EtcdTLS)
		insist(t, "the format is raised", func(ctx context.Context) (any, error) { return client.Put(ctx, "/other/meta", `{"format": 2}`) })
		got := tryOstler(t, append([]string{"controller", "--etcd-prefix", "/other", "--listen", "127.0.0.1:0", "--http", ""}, c.EtcdFlags()...)...)
		if got.Exit != 1 || !strings.Contains(got.Stderr, "format version 2 and this ostler reads up to version 1") {
			t.Errorf("got %+v", got)
		}
	})
}

// A restore into a new folder starts etcd's revisions afresh, and the same backup is restored twice.
func TestAgentsFollowARestoredController(t *testing.T) {
	t.Parallel()
	c := startController(t, "--site", example(t, "small/site.yaml"))
	machine := simnode.New(sitetest.Small(), lnetsim.Options{})
	simulateAgents(t, machine, []string{c.Address}, "nid024")
	turnApplyingOn(t, c.Address)
	bookSmallJob(t, "saved", c.Address)
	backup := filepath.Join(t.TempDir(), "backup")
	ostler(t, c.with("backup", backup)...)
	if got := tryOstler(t, "restore", "--data-dir", c.DataDir, "--replace", backup); got.Exit != 1 || !strings.Contains(got.Stderr, "in use") {
		t.Fatalf("a restore under a running controller: %+v", got)
	}

	for range 2 {
		bookSmallJob(t, "unsaved", c.Address)
		c.restart(t)
		waitApplied(t, 1, c.Address)
		c.Kill()
		if err := os.RemoveAll(c.DataDir); err != nil {
			t.Fatal(err)
		}
		ostler(t, "restore", "--data-dir", c.DataDir, backup)
		c.restart(t)
		wantRunning(t, "saved", true, c.Address)
		wantRunning(t, "unsaved", false, c.Address)
		waitApplied(t, 1, c.Address)
	}
}

func TestABackupIsRestoredUnderReplicas(t *testing.T) {
	t.Parallel()
	c := startCluster(t, rig.ClusterConfig{})
	simulateAgents(t, simnode.New(sitetest.Small(), lnetsim.Options{}), c.Addresses(), "nid024")
	turnApplyingOn(t, c.Addresses()...)
	bookSmallJob(t, "saved", c.Addresses()...)
	backup := filepath.Join(t.TempDir(), "backup")
	testenv.Eventually(t, "a follower gives a backup", func() bool {
		return tryOstler(t, "backup", "--controller", c.others(c.leader(t))[0].Address, "--insecure", backup).Exit == 0
	})
	bookSmallJob(t, "unsaved", c.Addresses()...)

	restore := append([]string{"restore", "--replace", backup}, c.EtcdFlags()...)
	if got := tryOstler(t, restore...); got.Exit != 1 {
		t.Fatalf("a restore under running replicas: %+v", got)
	}
	for _, r := range c.Replicas {
		r.Stop()
	}
	ostler(t, restore...)
	for _, r := range c.Replicas {
		mustStart(t, &r.Process)
	}
	wantRunning(t, "saved", true, c.Addresses()...)
	wantRunning(t, "unsaved", false, c.Addresses()...)
	waitApplied(t, 1, c.Addresses()...)
}
