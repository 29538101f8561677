package transport

import (
	"context"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"ostler.example/ostler/internal/pki"
)

func TestACrowdGreetsOneReplicaAtATime(t *testing.T) {
	dir := t.TempDir()
	if _, err := pki.IssueAll(dir, []pki.Order{{Stem: "a", Kind: pki.Node, Name: "a"}}, time.Hour, false); err != nil {
		t.Fatal(err)
	}
	files := Files{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, "a.crt"), Key: filepath.Join(dir, "a.key")}
	for name, c := range map[string]struct {
		crowd, hangsUp bool
		after          time.Duration
		greeted        int64
	}{
		"a launcher takes the quickest":           {after: time.Second, greeted: 3},
		"an agent waits for a slow one":           {crowd: true, after: turnLength - time.Second, greeted: 1},
		"but not for ever":                        {crowd: true, after: turnLength + time.Second, greeted: 3},
		"and not for one that has turned it away": {crowd: true, hangsUp: true, after: 50 * time.Millisecond, greeted: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				replicas := bufconn.Listen(1 << 16)
				defer replicas.Close()
				var greeted atomic.Int64
				go func() {
					for conn, err := replicas.Accept(); err == nil; conn, err = replicas.Accept() {
						go func() {
							if _, err := conn.Read(make([]byte, 1)); err == nil {
								if greeted.Add(1); c.hangsUp {
									conn.Close()
								}
							}
						}()
					}
				}()
				conn, err := Client{Controllers: []string{"a", "b", "c"}, TLS: files, Crowd: c.crowd}.Dial(
					grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return replicas.DialContext(ctx) }))
				if err != nil {
					t.Fatal(err)
				}
				defer conn.Close()
				conn.Connect()
				if time.Sleep(c.after); greeted.Load() != c.greeted {
					t.Errorf("after %v it has greeted %d replicas, want %d", c.after, greeted.Load(), c.greeted)
				}
			})
		})
	}
}
