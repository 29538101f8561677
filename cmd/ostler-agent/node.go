package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

// nodeFlags say who this node is, and where its files and tools are.
type nodeFlags struct {
	name, role                      string
	coordinates, coordinatesCommand string
	site                            string
	root, hostRoot                  string
	ports                           []string
}

func (n *nodeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&n.name, "name", "", "this node's `name` in the site (default: the host name, without its domain)")
	flags.StringVar(&n.role, "role", "", "this node's `role`: compute, router, server or service (default: as the site says)")
	flags.StringVar(&n.coordinates, "coordinates", "", "this node's place on the fabric, as `x,y,z` (default: as the site says)")
	flags.StringVar(&n.coordinatesCommand, "coordinates-command", "", "`command` that prints the coordinates; it is split at spaces and run without a shell")
	flags.StringVar(&n.site, "site", "", "site `file` in which to look up this node's role and coordinates")
	flags.StringSliceVar(&n.ports, "ports", nil, "this node's `devices` on the fabric, such as mlx5_0,mlx5_1 (default: all of the fastest kind)")
	flags.StringVar(&n.hostRoot, "host-root", "", "`folder` at which a container sees its host: read the files there, and run the host's tools in a chroot")
	flags.StringVar(&n.root, "root", "", "`folder` that stands for / in the paths of /sys and /proc, for tests; tools still come from PATH")
}

// fill puts the flags' meaning into an agent's configuration.
func (n *nodeFlags) fill(ctx context.Context, config *agent.Config) error {
	if roles := []string{"compute", "router", "server", "service"}; n.role != "" && !slices.Contains(roles, n.role) {
		return cli.Usagef("--role %q is none of %s", n.role, strings.Join(roles, ", "))
	}
	if n.coordinates != "" && n.coordinatesCommand != "" {
		return cli.Usagef("give --coordinates or --coordinates-command, not both")
	}
	root := cmp.Or(n.root, n.hostRoot, "/")
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a folder; correct --root or --host-root", root)
	}
	config.Name, config.Role, config.Ports = n.name, n.role, n.ports
	config.Root, config.Runner = lustre.Root(root), &lustre.Exec{HostRoot: n.hostRoot}

	var err error
	if n.coordinates != "" {
		config.Coordinates, err = parseCoordinates(n.coordinates)
		if err != nil {
			return cli.Usagef("--coordinates: %v", err)
		}
	}
	// Coordinates are only a check on the site, and no reason to leave a node without its agent.
	if words := strings.Fields(n.coordinatesCommand); len(words) > 0 {
		config.Coordinates, err = n.askCoordinates(ctx, words)
		if err != nil {
			config.Log.Warn("--coordinates-command failed; the site's coordinates are taken unchecked", "error", err)
		}
	}
	if n.site == "" {
		return nil
	}
	defer debug.FreeOSMemory() // a large site is many times the size of the agent
	return n.lookUp(config)
}

func (n *nodeFlags) askCoordinates(ctx context.Context, words []string) ([]int, error) {
	runner := &lustre.Exec{HostRoot: n.hostRoot, Timeout: 10 * time.Second, Extra: words[:1]}
	output, err := runner.Run(ctx, words[0], words[1:]...)
	err = cmp.Or(err, output.Err())
	if err != nil {
		return nil, err
	}
	return parseCoordinates(string(output.Stdout))
}

// parseCoordinates takes "3,0,7", "3 0 7", "(3, 0, 7)" or "x=3 y=0 z=7".
func parseCoordinates(text string) ([]int, error) {
	var coordinates []int
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",;()[] \t\r\n", r) }) {
		value, err := strconv.ParseUint(word[strings.LastIndex(word, "=")+1:], 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%.40q is not a coordinate; want whole numbers, such as 3,0,7", word)
		}
		coordinates = append(coordinates, int(value))
	}
	if len(coordinates) == 0 {
		return nil, errors.New("there are no coordinates; want whole numbers, such as 3,0,7")
	}
	return coordinates, nil
}

// lookUp takes from the site file what the flags have not given, and warns where they differ from it.
func (n *nodeFlags) lookUp(config *agent.Config) error {
	s, err := sitefile.Load(n.site)
	if err != nil {
		return err
	}
	if config.Name == "" {
		host, _ := os.Hostname()
		config.Name, _, _ = strings.Cut(host, ".")
	}
	role, coordinates := site.RoleServer, []int(nil)
	if id, ok := s.Node(config.Name); ok {
		role, coordinates = s.Nodes[id].Role, s.Fabric.Coordinates(s.Nodes[id].Place)
	} else if _, ok := s.Server(config.Name); !ok {
		return fmt.Errorf("%s has no node or server named %q; add it, or give the node's name with --name", n.site, config.Name)
	}
	if config.Role == "" {
		config.Role = string(role)
	} else if config.Role != string(role) {
		config.Log.Warn("this node's role disagrees with the site file", "file", n.site, "node", config.Role, "site", role)
	}
	if config.Coordinates == nil {
		config.Coordinates = coordinates
	} else if !slices.Equal(config.Coordinates, coordinates) {
		config.Log.Warn("this node's coordinates disagree with the site file", "file", n.site, "node", config.Coordinates, "site", coordinates)
	}
	return nil
}
