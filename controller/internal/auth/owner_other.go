//go:build !linux

package auth

import (
	"errors"
	"net/netip"
)

func socketOwner(_, _ netip.AddrPort) (uint32, error) {
	return 0, errors.New("only Linux tells who owns a TCP socket")
}
