package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/lustre/lnetsim"
)

// handshakes bounds those under way in this process. Thousands that shared a core would all time out together,
// which on nodes of their own they would not.
var handshakes = make(chan struct{}, 192)

const (
	handshakeWait = 10 * time.Second
	// greetingWrites is enough for TLS's handshake and the start of HTTP/2's.
	greetingWrites = 3
)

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
		select {
		case handshakes <- struct{}{}:
		case <-time.After(handshakeWait):
			return nil, errors.New("too many of the process's agents are connecting")
		}
		greeted := sync.OnceFunc(func() { <-handshakes })
		conn, err := dialer.DialContext(ctx, "tcp", cmp.Or(favourite, address))
		if err != nil && favourite != "" {
			conn, err = dialer.DialContext(ctx, "tcp", address)
		}
		if err != nil {
			greeted()
			return nil, err
		}
		return &nodeConn{Conn: conn, node: node, greeted: greeted}, nil
	}
}

type nodeConn struct {
	net.Conn
	node    *lnetsim.Node
	writes  atomic.Int64
	greeted func()
}

func (c *nodeConn) Write(data []byte) (int, error) {
	if c.writes.Add(1) == greetingWrites {
		c.greeted()
	}
	if c.node.Router && c.node.Silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (c *nodeConn) Close() error {
	c.greeted()
	return c.Conn.Close()
}
