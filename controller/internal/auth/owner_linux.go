package auth

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// socketID, diagRequest and diagAnswer are the structures of sock_diag(7). Ports and addresses are big-endian.
type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

type diagRequest struct {
	Header           unix.NlMsghdr
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	ID               socketID
}

type diagAnswer struct {
	Header        unix.NlMsghdr
	Family, State uint8
	_             [2]byte
	ID            socketID
	_             [3]uint32
	UID, Inode    uint32
}

// any32 stands for every state, and for a socket's cookie that is not known.
const any32 = ^uint32(0)

// socketOwner returns the user who opened this host's TCP socket that is connected from one address to the other.
// It needs no privilege, and the kernel finds the socket by a hash, however many there are.
func socketOwner(from, to netip.AddrPort) (uint32, error) {
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: any32, ID: socketID{Cookie: [2]uint32{any32, any32}}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if from.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], to.Port())
	copy(request.ID.Source[:], from.Addr().Unmap().AsSlice())
	copy(request.ID.Destination[:], to.Addr().Unmap().AsSlice())

	answer, err := askKernel(request)
	if err != nil {
		return 0, fmt.Errorf("sock_diag: %w", err)
	}
	// The kernel gives uid 0 for a socket that has been closed, and for one that is gone it may find
	// another user's listener on the same port. Neither may pass for the caller.
	if answer.State != unix.BPF_TCP_ESTABLISHED || answer.Inode == 0 {
		return 0, errors.New("the caller's socket is closed")
	}
	return answer.UID, nil
}

func askKernel(request diagRequest) (answer diagAnswer, err error) {
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return answer, err
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return answer, err
	}
	defer unix.Close(socket)
	// A connected socket takes messages from the kernel alone.
	if err := unix.Connect(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return answer, err
	}
	if _, err := unix.Write(socket, message); err != nil {
		return answer, err
	}
	// The kernel has answered by the time that the write returns.
	reply := make([]byte, 1024)
	length, _, err := unix.Recvfrom(socket, reply, unix.MSG_DONTWAIT)
	if err != nil {
		return answer, err
	}
	if _, err := binary.Decode(reply[:length], binary.NativeEndian, &answer); err != nil {
		return answer, err
	}
	if answer.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		// An error message holds a negated errno, and then the request.
		return answer, unix.Errno(-binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:]))
	}
	return answer, nil
}
