package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/agent/internal/collect"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	defaultInterval       = 5 * time.Second
	defaultRouterInterval = 500 * time.Millisecond
	leastInterval         = 10 * time.Millisecond
)

var roles = []string{"compute", "router", "server", "service"}

// Config says who an agent is, what it reads and where it reports. Only Client is required.
type Config struct {
	// Name is the node's name in the site. Empty means the host name, without its domain.
	Name string
	// Role is compute, router, server or service. Role and Coordinates are checked against the
	// controller's site, which holds; left empty, they take its word.
	Role        string
	Coordinates []int

	// Client says how to reach the controllers.
	Client transport.Client
	// Interval is the time between reports, 5 s if zero.
	// RouterInterval is that between a router's reports of its health and load, 0.5 s if zero.
	Interval, RouterInterval time.Duration

	// Root is the node's root folder; nil means this machine's. OSTs can be marked only in a lustre.Setter.
	Root fs.FS
	// Runner runs the node's tools; nil means this machine's.
	Runner lustre.Runner
	// Ports names the node's devices on the fabric, such as mlx5_0. Empty means all of the fastest kind.
	Ports []string

	// Apply lets the agent change the node's routes, and its OSTs' flags, when the controller asks.
	Apply bool
	// StateDir is where the agent remembers what it has changed; empty remembers nothing past its exit.
	StateDir string

	// HTTP is an address on which to serve /metrics; empty serves nothing.
	HTTP string
	// Log may be nil, for no log.
	Log *slog.Logger
	// Ready, if set, is called once the agent has started, whether or not a controller can be reached.
	Ready func()
}

// complete fills in the defaults and checks the rest.
func (c Config) complete() (Config, error) {
	if c.Name == "" {
		host, err := os.Hostname()
		if err != nil {
			return c, fmt.Errorf("%w; give the node's name with --name", err)
		}
		c.Name, _, _ = strings.Cut(host, ".")
	}
	if c.Role != "" && !slices.Contains(roles, c.Role) {
		return c, fmt.Errorf("the role %q is none of %s", c.Role, strings.Join(roles, ", "))
	}
	c.Interval = cmp.Or(c.Interval, defaultInterval)
	c.RouterInterval = min(cmp.Or(c.RouterInterval, defaultRouterInterval), c.Interval)
	if c.RouterInterval < leastInterval {
		return c, errors.New("an interval must be at least " + leastInterval.String())
	}
	if c.Root == nil {
		c.Root = lustre.Root("/")
	}
	if c.Runner == nil {
		c.Runner = &lustre.Exec{}
	}
	if c.Log == nil {
		c.Log = slog.New(slog.DiscardHandler)
	}
	return c, nil
}

func (c *Config) newSampler() *collect.Sampler {
	sampler := collect.NewSampler(collect.Node{Root: c.Root, Runner: c.Runner, Ports: c.Ports})
	sampler.SetRole(c.Role)
	return sampler
}

func (c *Config) registration(inventory *pb.NodeInventory) *pb.Registration {
	registration := &pb.Registration{
		Name:          c.Name,
		Role:          c.Role,
		Nids:          inventory.GetNids(),
		AgentVersion:  version.Version,
		LustreVersion: inventory.GetLustreVersion(),
		MayApply:      c.Apply,
		Protocol:      resource.Protocol,
	}
	for _, coordinate := range c.Coordinates {
		registration.Coordinates = append(registration.Coordinates, int32(coordinate))
	}
	return registration
}
