// Package transport connects programs to controllers, and keeps the settings that both ends must share.
package transport

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// DefaultPort is the controller's gRPC port.
const DefaultPort = "7467"

// PingAfter is how long a client lets a connection be silent before it asks whether the controller lives.
const PingAfter = 30 * time.Second

// Client says how to reach the controllers.
type Client struct {
	// Controllers holds host:port addresses of replicas, any of which will do.
	Controllers []string
	Insecure    bool
	TLS         Files
	// MungeSocket is where munged listens; empty is its default. MUNGE is used when there is no certificate.
	MungeSocket string
	// Options override those that Dial sets, as simulated nodes need.
	Options []grpc.DialOption

	secured credentials.TransportCredentials // It is set by Prepare.
}

// AddFlags adds --controller and the flags that secure the connection.
func (c *Client) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&c.Controllers, "controller", nil, "controller `addresses`, as host:port,...")
	flags.BoolVar(&c.Insecure, "insecure", false, "talk to the controller without TLS")
	flags.StringVar(&c.MungeSocket, "munge-socket", "", "munged's socket `path`, if not its default")
	c.TLS.AddFlags(flags, "tls")
}

// Prepare checks the settings, which must not change afterwards. Later calls of Dial read TLS files only if they have changed.
func (c *Client) Prepare() (err error) {
	if _, err := c.addresses(); err != nil {
		return err
	}
	c.secured, err = c.credentials()
	return err
}

func (c Client) addresses() (addresses []resolver.Address, err error) {
	for _, address := range c.Controllers {
		if strings.TrimSpace(address) == "" {
			continue // A stray comma must not name this host.
		}
		host, port, err := SplitAddress(address)
		if err != nil {
			return nil, fmt.Errorf("--controller: %w", err)
		}
		addresses = append(addresses, resolver.Address{Addr: net.JoinHostPort(host, port), ServerName: host})
	}
	if len(addresses) == 0 {
		return nil, errors.New("no controller is named; give --controller HOST:PORT or set OSTLER_CONTROLLER")
	}
	return addresses, nil
}

// Dial returns a connection that is made at its first use, and remade whenever it breaks.
func (c Client) Dial(extra ...grpc.DialOption) (*grpc.ClientConn, error) {
	addresses, err := c.addresses()
	if err != nil {
		return nil, err
	}
	// gRPC tries addresses in order, so unshuffled every node would choose the same replica.
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	replicas := manual.NewBuilderWithScheme("ostler")
	replicas.InitialState(resolver.State{Addresses: addresses})

	if c.secured == nil {
		c.secured, err = c.credentials()
		if err != nil {
			return nil, err
		}
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(c.secured),
		grpc.WithResolvers(replicas),
		grpc.WithNoProxy(),
		grpc.WithChainUnaryInterceptor(c.explainCall),
		grpc.WithChainStreamInterceptor(c.explainStream),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.5, MaxDelay: 10 * time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingAfter, Timeout: 15 * time.Second}),
	}
	if !c.Insecure && c.TLS.Cert == "" {
		options = append(options, grpc.WithPerRPCCredentials(mungeProof{c.MungeSocket}))
	}
	conn, err := grpc.NewClient("ostler:///controller", slices.Concat(options, extra, c.Options)...)
	if err != nil {
		return nil, fmt.Errorf("controller %s: %w", strings.Join(c.Controllers, ","), err)
	}
	return conn, nil
}

// Backoff is how long a controller waits before it tries again, after so many failures in a row.
// It doubles from 20 ms to about a second.
func Backoff(failures int) time.Duration { return 20 * time.Millisecond << min(failures, 6) }

// SplitAddress reads HOST or HOST:PORT, where an IPv6 host needs brackets only before a port.
func SplitAddress(address string) (host, port string, err error) {
	address = strings.TrimSpace(address)
	host, port, err = net.SplitHostPort(address)
	if err != nil {
		host, port = address, DefaultPort
		if strings.HasPrefix(host, "[") {
			host = strings.TrimSuffix(host[1:], "]")
		}
	}
	_, notIP := netip.ParseAddr(host)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || notIP != nil && strings.ContainsAny(host, ":/[] ") {
		return "", "", fmt.Errorf("%.100q is no address; write HOST or HOST:PORT, and part several with commas", address)
	}
	return host, port, nil
}

// ServerOptions returns a controller's side of the settings that Dial uses, but for its credentials.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// An agent that is merely short of CPU is cheaper to wait for than to take in again. A dead one holds up
		// drains and roll-outs for as long, but no failover. The timeout also bounds unacknowledged writes.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
	}
}
