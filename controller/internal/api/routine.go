package api

import (
	"context"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"ostler.example/ostler/internal/garbage"
)

// Yielding wraps a server's credentials, so that what compute nodes send waits during a garbage collection,
// while routers, servers and launches are served. It must wait below gRPC, whose own reading allocates.
func Yielding(secured credentials.TransportCredentials) credentials.TransportCredentials {
	return yielding{secured}
}

type yielding struct {
	credentials.TransportCredentials
}

func (y yielding) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return y.TransportCredentials.ServerHandshake(&yieldingConn{conn, origin{Addr: conn.RemoteAddr()}})
}

func (y yielding) Clone() credentials.TransportCredentials {
	return yielding{y.TransportCredentials.Clone()}
}

type yieldingConn struct {
	net.Conn
	origin origin
}

// origin is a connection's remote address, which is the one thing of it that gRPC shows to a call.
type origin struct {
	net.Addr
	routine atomic.Bool
}

func (c *yieldingConn) RemoteAddr() net.Addr { return &c.origin }

func (c *yieldingConn) Read(data []byte) (int, error) {
	length, err := c.Conn.Read(data)
	if c.origin.routine.Load() {
		garbage.Yield()
	}
	return length, err
}

// setRoutine says whether what comes over a call's connection can wait.
func setRoutine(ctx context.Context, routine bool) {
	if from, ok := peer.FromContext(ctx); ok {
		if o, ok := from.Addr.(*origin); ok {
			o.routine.Store(routine)
		}
	}
}
