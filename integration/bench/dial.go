package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/transport"
)

// simulatedOptions make up for a node's sharing a process and its cores with thousands of others.
func simulatedOptions(node *lnetsim.Node, number int, favourite string) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(dialFrom(node, number, favourite)),
		grpc.WithStreamInterceptor(queueToConnect),
		// An agent that waits for the processor must not take that for the controller's silence.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: transport.PingAfter, Timeout: 5 * time.Minute}),
	}
}

// connecting bounds the agents of this process that are making a connection. Thousands that shared a core would
// all time out together, which on nodes of their own they would not.
var connecting = make(chan struct{}, 192)

// queueToConnect relies on an agent's connection being made for its one stream. The wait counts in every figure.
func queueToConnect(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	select {
	case connecting <- struct{}{}:
		defer func() { <-connecting }()
		return open(ctx, desc, conn, method, options...)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// dialFrom makes a node's connections. They come from a loopback address that has the node's number, since one
// address has too few ports for a whole machine. A router's fall silent with it: the controller gets no reset.
func dialFrom(node *lnetsim.Node, number int, favourite string) func(context.Context, string) (net.Conn, error) {
	dialer := &net.Dialer{
		LocalAddr: &net.TCPAddr{IP: net.IPv4(127, byte(1+number>>16), byte(number>>8), byte(number))},
		Control: func(_, _ string, socket syscall.RawConn) (err error) {
			// Without this, each connection would take a port that no other address could use.
			failure := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) })
			return cmp.Or(failure, err)
		},
	}
	return func(ctx context.Context, address string) (net.Conn, error) {
		if node.Silent() {
			return nil, errors.New("the node has no power")
		}
		conn, err := dialer.DialContext(ctx, "tcp", cmp.Or(favourite, address))
		if err != nil && favourite != "" {
			conn, err = dialer.DialContext(ctx, "tcp", address)
		}
		if err != nil {
			return nil, err
		}
		return nodeConn{conn, node}, nil
	}
}

type nodeConn struct {
	net.Conn
	node *lnetsim.Node
}

func (c nodeConn) Write(data []byte) (int, error) {
	if c.node.Router && c.node.Silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
