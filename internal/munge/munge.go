// Package munge seals and opens MUNGE credentials through the local munged.
//
// It speaks the daemon's socket protocol itself. libmunge needs cgo, and a process for each call
// would be too slow when every node of a large job asks at once.
package munge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"syscall"
	"time"
)

// DefaultSocket is where distributions have munged listen.
const DefaultSocket = "/var/run/munge/munge.socket.2"

// MaxCredential bounds a credential, and with it a payload.
const MaxCredential = 4096

const (
	magic           = 0x00606D4B
	protocolVersion = 4
	headerSize      = 11

	encodeRequest = 2
	decodeRequest = 4

	siteDefault = 1 // for the cipher, the MAC and compression
	anyone      = math.MaxUint32
)

// Refusal is munged's reason for not accepting a request, such as an expired or replayed credential.
type Refusal string

func (r Refusal) Error() string { return "munged: " + string(r) }

// Encode returns a credential that proves this process's user and carries the payload.
func Encode(ctx context.Context, socket, payload string) (string, error) {
	request := []byte{siteDefault, siteDefault, siteDefault, 0}
	for _, field := range []uint32{0 /* the site's lifetime */, anyone, anyone, uint32(len(payload))} {
		request = binary.BigEndian.AppendUint32(request, field)
	}
	reply, err := call(ctx, socket, encodeRequest, append(request, payload...))
	if err != nil {
		return "", err
	}
	credential := reply.take(int(reply.uint32()))
	return strings.TrimRight(string(credential), "\x00"), reply.err
}

// Decode returns who sealed a credential, and its payload. munged opens each credential only once.
func Decode(ctx context.Context, socket, credential string) (uid uint32, payload string, err error) {
	if len(credential) > MaxCredential {
		return 0, "", Refusal("the credential is too long")
	}
	request := binary.BigEndian.AppendUint32(nil, uint32(len(credential)+1))
	reply, err := call(ctx, socket, decodeRequest, append(append(request, credential...), 0))
	if err != nil {
		return 0, "", err
	}
	reply.take(3)            // cipher, MAC, compression
	reply.take(reply.byte()) // realm
	reply.take(4)            // lifetime
	reply.take(reply.byte()) // origin
	reply.take(8)            // times of sealing and opening
	uid = reply.uint32()
	reply.take(12) // group, and who may open it
	payload = string(reply.take(int(reply.uint32())))
	return uid, payload, reply.err
}

// call sends one request, and returns what follows the reply's status.
func call(ctx context.Context, socket string, kind byte, body []byte) (*fields, error) {
	if socket == "" {
		socket = DefaultSocket
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := dial(ctx, socket)
	if err != nil {
		return nil, fmt.Errorf("munged: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	message := append(binary.BigEndian.AppendUint32(nil, magic), protocolVersion, kind, 0)
	message = append(binary.BigEndian.AppendUint32(message, uint32(len(body))), body...)
	header := make([]byte, headerSize)
	_, err = conn.Write(message)
	if err == nil {
		_, err = io.ReadFull(conn, header)
	}
	if err != nil {
		return nil, fmt.Errorf("munged: %w", err)
	}
	size := binary.BigEndian.Uint32(header[7:])
	if binary.BigEndian.Uint32(header) != magic || header[4] != protocolVersion || header[5] != kind+1 || size > 4*MaxCredential {
		return nil, fmt.Errorf("%s does not answer as munged does", socket)
	}
	reply := &fields{rest: make([]byte, size)}
	if _, err := io.ReadFull(conn, reply.rest); err != nil {
		return nil, fmt.Errorf("munged: %w", err)
	}
	code := reply.byte()
	if reason := reply.take(reply.byte()); code != 0 {
		return nil, Refusal(strings.TrimRight(string(reason), "\x00"))
	}
	return reply, reply.err
}

// dial waits out a full backlog, which a burst of launches causes.
func dial(ctx context.Context, socket string) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if !errors.Is(err, syscall.EAGAIN) {
			return conn, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// fields reads a reply. Past its end it yields zeros and sets err.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) take(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.err = errors.New("munged: the reply is cut short")
		return make([]byte, 4)
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) byte() int      { return int(f.take(1)[0]) }
func (f *fields) uint32() uint32 { return binary.BigEndian.Uint32(f.take(4)) }
