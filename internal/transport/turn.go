package transport

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// turnLength is how long a replica that has accepted a connection may take to greet it before another is tried too.
const turnLength = 5 * time.Second

// inTurn keeps one client from shaking hands with several replicas at once. gRPC tries a further address after
// each 250 ms, which would triple the work of replicas that are slow because a whole machine is connecting.
// A replica that accepts no connection still costs only those 250 ms.
type inTurn struct {
	credentials.TransportCredentials
	turn chan struct{}
}

func (t inTurn) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	release := func() {}
	select {
	case t.turn <- struct{}{}:
		release = sync.OnceFunc(func() { <-t.turn })
	case <-time.After(turnLength):
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	secured, info, err := t.TransportCredentials.ClientHandshake(ctx, authority, conn)
	if err != nil {
		release()
		return nil, nil, err
	}
	// The turn lasts, since HTTP/2's greeting is yet to come, and with it the replica's verdict on the certificate.
	return turnConn{secured, release}, info, nil
}

func (t inTurn) Clone() credentials.TransportCredentials { return t }

type turnConn struct {
	net.Conn
	release func()
}

func (c turnConn) Close() error {
	c.release()
	return c.Conn.Close()
}
