package rig

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

var reservations struct {
	sync.Mutex
	sockets []net.PacketConn
}

// Address returns a free loopback address that stays free while its server is down for a restart.
//
// A port that the kernel chose could meanwhile go to any outgoing connection, so this one lies below
// the kernel's range. Holding the UDP port of that number keeps other test processes off it.
func Address() (string, error) {
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(10000))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			reservation.Close()
			continue
		}
		reservations.Lock()
		reservations.sockets = append(reservations.sockets, reservation)
		reservations.Unlock()
		return address, listener.Close()
	}
	return "", errors.New("found no free port on 127.0.0.1 between 20000 and 29999")
}
