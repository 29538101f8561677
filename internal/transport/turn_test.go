package transport

import (
	"context"
	"crypto/tls"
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
	if _, err := pki.IssueAll(dir, []pki.Order{{Stem: "a", Kind: pki.Controller, Name: "a", Hosts: []string{"a", "b", "c"}}}, time.Hour, false); err != nil {
		t.Fatal(err)
	}
	issued := time.Now()
	files := Files{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, "a.crt"), Key: filepath.Join(dir, "a.key")}
	certificate, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		t.Fatal(err)
	}
	// A replica refuses a certificate only after the client's part of the handshake is over.
	refuse := func(conn net.Conn, greeted *atomic.Int64) {
		if tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2"}}).Handshake() == nil {
			greeted.Add(1)
		}
		conn.Close()
	}
	for name, c := range map[string]struct {
		crowd, hangsUp bool
		refuses        bool
		after          time.Duration
		greeted        int64
	}{
		"a launcher takes the quickest": {after: time.Second, greeted: 3},
		"an agent waits for a slow one": {crowd: true, after: turnLength - time.Second, greeted: 1},
		"but not for ever":              {crowd: true, after: turnLength + time.Second, greeted: 3},
		"nor for one that refuses it":   {crowd: true, refuses: true, after: 50 * time.Millisecond, greeted: 3},
		"and not for one that hangs up": {crowd: true, hangsUp: true, after: 50 * time.Millisecond, greeted: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(issued))
				replicas := bufconn.Listen(1 << 16)
				defer replicas.Close()
				var greeted atomic.Int64
				go func() {
					for conn, err := replicas.Accept(); err == nil; conn, err = replicas.Accept() {
						go func() {
							if c.refuses {
								refuse(conn, &greeted)
							} else if _, err := conn.Read(make([]byte, 1)); err == nil {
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
