package api

import (
	"context"
	"net"
	"sync/atomic"
	"time"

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
	return y.TransportCredentials.ServerHandshake(&yieldingConn{conn, origin{Addr: conn.RemoteAddr(), hurry: make(chan struct{}, 1)}})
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
	// asked is when the agent was last sent pings or routes, whose results are never routine.
	asked atomic.Pointer[time.Time]
	hurry chan struct{}
}

// answerTime covers a ping that times out, or a change of routes.
const answerTime = 3 * time.Second

func (c *yieldingConn) RemoteAddr() net.Addr { return &c.origin }

func (c *yieldingConn) Read(data []byte) (int, error) {
	length, err := c.Conn.Read(data)
	if asked := c.origin.asked.Load(); c.origin.routine.Load() && (asked == nil || time.Since(*asked) > answerTime) {
		garbage.Yield(c.origin.hurry)
	}
	return length, err
}

// originOf returns that of a call's connection. Without TLS it is one that no connection heeds.
func originOf(ctx context.Context) *origin {
	if from, ok := peer.FromContext(ctx); ok {
		if o, ok := from.Addr.(*origin); ok {
			return o
		}
	}
	return &origin{}
}

func (o *origin) expectAnswer() {
	o.asked.Store(new(time.Now()))
	select {
	case o.hurry <- struct{}{}:
	default:
	}
}
