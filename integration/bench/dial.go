package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/lustre/lnetsim"
)

// dialFrom makes a node's connections. They come from a loopback address that has the node's number, since one
// address has too few ports for a whole machine. A router's fall silent with it: the controller gets no reset.
func dialFrom(node *lnetsim.Node, number int) func(context.Context, string) (net.Conn, error) {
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
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil || !node.Router {
			return conn, err
		}
		return mortalConn{conn, node}, nil
	}
}

type mortalConn struct {
	net.Conn
	node *lnetsim.Node
}

func (c mortalConn) Write(data []byte) (int, error) {
	if c.node.Silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
