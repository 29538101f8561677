package auth

import (
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// LocalCredentials are for a server on loopback without TLS. They ask the kernel which user owns the other end
// of each connection, so callers are known with no set-up, and any gRPC client can call in plain text.
func LocalCredentials() credentials.TransportCredentials {
	return localCredentials{insecure.NewCredentials()}
}

type localCredentials struct {
	credentials.TransportCredentials
}

// localPeer is the user at the other end of a connection, or why that is unknown.
type localPeer struct {
	credentials.AuthInfo
	uid uint32
	err error
}

// ServerHandshake accepts even a connection whose owner is unknown, so that its calls can be told why they are refused.
func (c localCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(conn)
	if err != nil {
		return nil, nil, err
	}
	caller := localPeer{AuthInfo: info}
	caller.uid, caller.err = socketOwner(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	return conn, caller, nil
}

func (c localCredentials) Clone() credentials.TransportCredentials { return c }
