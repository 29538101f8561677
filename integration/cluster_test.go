package integration

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// cluster is three replicas, which serve examples/small without TLS, on three members of etcd.
type cluster struct{ *rig.Cluster }

func startCluster(t *testing.T, config rig.ClusterConfig) cluster {
	t.Helper()
	config.Dir, config.Etcd = t.TempDir(), built(t, "deploy/etcd", "")
	if config.Ostler == "" {
		config.Ostler = binary(t, "ostler")
	}
	config.ControllerArgs = append(config.ControllerArgs, "--site", example(t, "small/site.yaml"))
	// No test cuts the power, and on a busy disk one sync can outlast a lease.
	config.EtcdArgs = append(config.EtcdArgs, "--unsafe-no-fsync")
	started, err := rig.StartCluster(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		started.Close()
		for _, p := range started.Processes() {
			if log := p.Log(); t.Failed() {
				t.Logf("%s:\n%s", filepath.Base(p.LogFile), log[max(0, len(log)-4000):])
			}
		}
	})
	return cluster{started}
}

// leader waits until one replica leads and the others that run follow it.
func (c cluster) leader(t *testing.T) (leader *rig.Replica) {
	t.Helper()
	testenv.Eventually(t, "there is one leader", func() bool { leader = c.Leader(); return leader != nil })
	return leader
}

func (c cluster) others(than *rig.Replica) []*rig.Replica {
	return slices.DeleteFunc(slices.Clone(c.Replicas), func(r *rig.Replica) bool { return r == than })
}

func mustStart(t *testing.T, p *rig.Process) {
	t.Helper()
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
}

// simulateAgents runs real agents, which apply routes, on simulated nodes until the test ends.
func simulateAgents(t *testing.T, machine *simnode.Machine, controllers []string, names ...string) {
	var agents sync.WaitGroup
	t.Cleanup(agents.Wait)
	for _, name := range names {
		node := machine.Node(name)
		agents.Go(func() {
			if err := agent.Run(t.Context(), agent.Config{
				Name: name, Root: node, Runner: node, Apply: true, Interval: 500 * time.Millisecond,
				Client: transport.Client{Controllers: controllers, Insecure: true},
			}); err != nil {
				t.Error(err)
			}
		})
	}
}

// smallJob asks for advice for eight nodes of examples/small, which write smallJobBytes in all.
// It never abstains, so that its space is always booked.
func smallJob(id string) *pb.AdviseRequest {
	return &pb.AdviseRequest{JobId: id, Spec: &pb.JobSpec{
		Filesystem: "scratch", Nodes: "nid[024-031]", Pattern: "file-per-process", BytesPerRank: smallJobBytes / 8, MinGain: new(0.0),
	}}
}

const smallJobBytes = 8 << 30

// renamedSite returns the files of examples/small under another name.
func renamedSite(t *testing.T, name string) sitefile.Bundle {
	files, err := sitefile.ReadBundle(example(t, "small/site.yaml"))
	if err != nil {
		t.Error(err)
		return nil
	}
	files["site.yaml"] = []byte(strings.Replace(string(files["site.yaml"]), "name: small", "name: "+name, 1))
	return files
}

// writeRenamedSite puts renamedSite in a folder, and returns the path of its site.yaml.
func writeRenamedSite(t *testing.T, dir, name string) string {
	t.Helper()
	for file, text := range renamedSite(t, name) {
		if err := os.WriteFile(filepath.Join(dir, file), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "site.yaml")
}

// liveState returns a controller's snapshot.
func liveState(ctx context.Context, conn *grpc.ClientConn) (*site.State, error) {
	stream, err := pb.NewAdminServiceClient(conn).GetSnapshot(ctx, &pb.GetSnapshotRequest{})
	files, state := sitefile.Bundle{}, []byte{}
	for err == nil {
		var response *pb.GetSnapshotResponse
		if response, err = stream.Recv(); response.GetSite() != nil {
			files[response.Site.Name] = append(files[response.Site.Name], response.Site.Data...)
		}
		state = append(state, response.GetState()...)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	parsed, err := sitefile.Parse(files)
	if err != nil {
		return nil, err
	}
	return sitefile.ParseState(parsed, "state.yaml", state)
}

// insist repeats a call until it succeeds. On a loaded machine a leader can lose its lease at any time.
func insist[T any](t *testing.T, what string, call func(context.Context) (T, error)) (answer T) {
	t.Helper()
	var err error
	defer func() {
		if err != nil {
			t.Logf("%s: %v", what, err)
		}
	}()
	testenv.Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		answer, err = call(ctx)
		return err == nil
	})
	return answer
}

func applySite(ctx context.Context, conn *grpc.ClientConn, files sitefile.Bundle, expectedDigest string) error {
	stream, err := pb.NewAdminServiceClient(conn).ApplySite(ctx)
	if err != nil {
		return err
	}
	for name, data := range files {
		if stream.Send(&pb.ApplySiteRequest{ExpectedDigest: expectedDigest, Site: &pb.FileChunk{Name: name, Data: data}}) != nil {
			break // CloseAndRecv has the reason
		}
	}
	_, err = stream.CloseAndRecv()
	return err
}
