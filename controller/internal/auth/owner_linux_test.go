package auth

import (
	"net"
	"os"
	"testing"
)

func TestOnlyAnOpenSocketHasAnOwner(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				t.Skipf("this host lacks that loopback address: %v", err)
			}
			defer listener.Close()
			client, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			from, to := client.LocalAddr().(*net.TCPAddr).AddrPort(), listener.Addr().(*net.TCPAddr).AddrPort()
			if uid, err := socketOwner(from, to); err != nil || int(uid) != os.Geteuid() {
				t.Errorf("an open socket belongs to %d, %v; want %d", uid, err, os.Geteuid())
			}
			client.Close()
			if uid, err := socketOwner(from, to); err == nil {
				t.Errorf("a closed socket belongs to %d", uid)
			}
			if uid, err := socketOwner(to, to); err == nil {
				t.Errorf("a listener passed for a connection of %d", uid)
			}
			listener.Close()
			if uid, err := socketOwner(to, to); err == nil {
				t.Errorf("a socket that does not exist belongs to %d", uid)
			}
		})
	}
}
