package controller

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/leader"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/transport"
)

// Config is a controller's settings. All but DataDir or Etcd may be left at their zero values.
type Config struct {
	// Site is a site file, or "preset:NAME". It is taken at the first start, and whenever it describes another
	// machine than at the last one. Otherwise the stored site holds.
	Site string

	// DataDir is where the embedded etcd keeps its data. It is not used with Etcd.
	DataDir string
	// Etcd lists the members of an etcd cluster, which replicas share. Their keys start with EtcdPrefix.
	Etcd       []string
	EtcdPrefix string
	EtcdTLS    transport.Files
	// Lease is how long a silent leader stays the leader. It must be whole seconds, and at least two.
	Lease time.Duration

	// Listen is the gRPC address, and Advertise is where other replicas reach it.
	Listen, Advertise string
	// HTTP is the address of the metrics, the probes and the page; empty serves none.
	HTTP string
	// OpenPage shows jobs to every reader of the page, as Insecure does.
	OpenPage bool
	// TLS secures Listen. Without it, Listen must be on loopback, where the kernel says which user calls.
	// Insecure allows any address without TLS, and lets anyone do anything.
	TLS      transport.Files
	Insecure bool
	Auth     auth.Config

	Routing leader.RouteOptions
	Jobs    ledger.Options
	// MarkLifetime is how long a mark on an OST lasts without a controller; zero stands for the default.
	MarkLifetime time.Duration

	Log *slog.Logger
	// Ready is called once, when calls are first answered, with the addresses that were bound.
	Ready func(grpcAddress, httpAddress string)
}

const (
	defaultListen = "127.0.0.1:" + transport.DefaultPort
	defaultLease  = 3 * time.Second
)

// AddFlags adds a flag for each setting.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Site, "site", "", "site `file`, or preset:NAME; needed at the first start")
	c.AddStorageFlags(flags)
	flags.DurationVar(&c.Lease, "lease", defaultLease, "how long a silent leader stays the leader")
	flags.StringVar(&c.Listen, "listen", defaultListen, "`address` of the gRPC API")
	flags.StringVar(&c.Advertise, "advertise", "", "`address` at which other replicas reach this one (default: --listen, or this host's name)")
	flags.StringVar(&c.HTTP, "http", "127.0.0.1:7468", "`address` of /metrics, /healthz, /readyz and the page; empty for none")
	flags.BoolVar(&c.OpenPage, "open-page", false, "show jobs to everyone who reaches the page, and not only with a link from ostler page")
	flags.BoolVar(&c.Insecure, "insecure", false, "serve without TLS on any address, and let anyone do anything")
	c.TLS.AddFlags(flags, "tls")
	c.Auth.AddFlags(flags)
	c.Routing.AddFlags(flags)
	leader.JobFlags(flags, &c.Jobs)
	flags.DurationVar(&c.MarkLifetime, "mark-lifetime", osthealth.DefaultLifetime,
		"how long a mark on an OST lasts without a controller, and a slow OST is idle before it is first tried again")
}

// AddStorageFlags adds only the flags that say where the data is, which are all that Restore reads.
func (c *Config) AddStorageFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.DataDir, "data-dir", "/var/lib/ostler", "`folder` of the embedded etcd")
	flags.StringSliceVar(&c.Etcd, "etcd", nil, "`addresses` of an etcd cluster's members, to use in place of the embedded etcd")
	flags.StringVar(&c.EtcdPrefix, "etcd-prefix", store.DefaultPrefix, "`prefix` of this installation's keys in etcd")
	c.EtcdTLS.AddFlags(flags, "etcd")
}

func loopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// complete fills in defaults and checks what needs no file or socket.
func (c *Config) complete() error {
	c.Listen, c.Lease, c.Log = cmp.Or(c.Listen, defaultListen), cmp.Or(c.Lease, defaultLease), cmp.Or(c.Log, slog.Default())
	for flag, address := range map[string]string{"--listen": c.Listen, "--advertise": c.Advertise, "--http": c.HTTP} {
		if _, _, err := net.SplitHostPort(address); err != nil && address != "" {
			return fmt.Errorf("%s %q is no address; write it as HOST:PORT", flag, address)
		}
	}
	if c.Lease < 2*time.Second || c.Lease%time.Second != 0 {
		return fmt.Errorf("--lease %s is not one that etcd grants; give whole seconds, and at least 2s", c.Lease)
	}
	if c.MarkLifetime != 0 && (c.MarkLifetime < 2*time.Second || c.MarkLifetime > 24*time.Hour) {
		return fmt.Errorf("--mark-lifetime %s is outside 2s to 24h; 'ostler osts avoid' sets a mark that stays", c.MarkLifetime)
	}
	return nil
}

// serverTLS returns nil for a controller that may serve without TLS.
func (c *Config) serverTLS() (*tls.Config, error) {
	switch given := c.TLS != (transport.Files{}); {
	case given && c.Insecure:
		return nil, errors.New("--insecure and the --tls flags contradict each other; leave one out")
	case given:
		return c.TLS.ServerConfig()
	case c.Insecure || loopback(c.Listen):
		return nil, nil
	}
	return nil, fmt.Errorf("--listen %s is open to other hosts, and without TLS any of them could change routes; "+
		"give --tls-ca, --tls-cert and --tls-key (`ostler certs` makes them), or --insecure", c.Listen)
}

func (c *Config) storage() (config store.Config, err error) {
	config = store.Config{DataDir: c.DataDir, Endpoints: c.Etcd, Prefix: c.EtcdPrefix, Log: c.Log}
	secured := c.EtcdTLS != transport.Files{}
	for _, endpoint := range c.Etcd {
		endpoint = strings.TrimSpace(endpoint)
		switch plain := strings.HasPrefix(endpoint, "http://"); {
		case endpoint == "":
			return config, errors.New("--etcd has an empty address; write it as HOST:PORT,HOST:PORT")
		case plain && secured:
			return config, fmt.Errorf("--etcd %s would not use the --etcd certificates; write https://", endpoint)
		case !plain && !secured && !c.Insecure && !loopback(endpoint) && !strings.HasPrefix(endpoint, "https://"):
			return config, fmt.Errorf("--etcd %s would be reached without TLS; give --etcd-ca, --etcd-cert and --etcd-key, or write http://%[1]s", endpoint)
		}
	}
	if secured && len(c.Etcd) > 0 {
		config.TLS, err = c.EtcdTLS.ClientConfig()
	}
	return config, err
}

// advertised returns where other replicas reach a listener.
func (c *Config) advertised(bound net.Addr) (string, error) {
	if c.Advertise != "" {
		return c.Advertise, nil
	}
	host, _, _ := net.SplitHostPort(c.Listen)
	_, port, err := net.SplitHostPort(bound.String())
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, port), err
}
