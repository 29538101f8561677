package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
)

// DiscoveryTools are the programs that Discover runs besides Lustre's own.
var DiscoveryTools = []string{"sinfo", "getent"}

// Discover builds a flat site from what the Lustre client that it runs on can see. It changes nothing,
// and of its commands only those that list routes need root. Host is the client's name.
func Discover(ctx context.Context, runner lustre.Runner, host string, options Options) (*Result, error) {
	m := newMachine(options)
	// run reads a command's output even if it failed, as `lfs df` does when one OST is down.
	run := func(read func(*machine, []byte) error, command string, args ...string) error {
		words := strings.Fields(command)
		output, err := runner.Run(ctx, words[0], append(words[1:], args...)...)
		if err == nil && len(bytes.TrimSpace(output.Stdout)) == 0 {
			err = output.Err()
		} else if err == nil {
			err = read(m, output.Stdout)
			if err == nil {
				addOnce(&m.Read, command)
			}
		}
		if err != nil {
			return fmt.Errorf("`%s`: %w", command, err)
		}
		return nil
	}

	errDevices := run(readDevices, "lctl dl -t")
	errImports := run(readImports, "lctl get_param osc.*.import mdc.*.import")
	if errImports != nil {
		// An ordinary user may read this where Lustre keeps the imports for root.
		_ = run(readConnections, "lctl get_param osc.*.ost_conn_uuid")
	}
	errSpace := run(readDF, "lfs df -v")
	if len(m.filesystems) == 0 {
		return nil, errors.Join(errors.New("this node has no Lustre file system mounted; run this on a client, or name the files to import"),
			errDevices, errImports, errSpace)
	} else if errSpace != nil {
		m.need("the OSTs' sizes and states: %v", errSpace)
	}
	for _, fs := range m.filesystems {
		// Pools, names and the version are refinements, so their commands may fail unremarked.
		_ = run(func(_ *machine, text []byte) error {
			return eachLine(text, func(line string) error {
				if strings.HasPrefix(line, fs.name+".") {
					_ = run(readPools, "lfs pool_list", line)
				}
				return nil
			})
		}, "lfs pool_list", fs.name)
	}
	_ = run(func(m *machine, text []byte) error { m.version = lustre.ParseVersion(text); return nil }, "lctl get_param -n version")
	errExport := run(readLnetctl, "lnetctl export")
	if len(m.routes) == 0 {
		// An export leaves out a table that is too long for lnetctl to list.
		errTable := run(readRouteTable, strings.Join(lnetctl.RoutesFile, " "))
		if errExport != nil && errTable != nil {
			m.need("the routes, if routers lead to the servers: %v; run this as root", errExport)
		}
	}
	if addresses := m.addresses(); len(addresses) > 0 {
		_ = run(readHosts, "getent hosts", addresses...)
	}

	if m.Nodes == "" {
		_ = run(func(m *machine, text []byte) error { m.Nodes = string(text); return nil }, "sinfo -h -o %N")
	}
	if m.Nodes == "" {
		m.need("the other compute nodes, as Slurm did not list them: give them with --nodes")
	}
	self, err := m.add(shortName(host), site.RoleCompute)
	if err != nil {
		return nil, err
	}
	_ = run(func(m *machine, text []byte) error {
		for word := range strings.FieldsSeq(string(text)) {
			if parsed, err := nid.Parse(word); err == nil && parsed.Net != "lo" {
				addOnce(&self.nids, parsed.String())
				m.hosts[parsed.Address] = self.name // a server may mount its own file system
			}
		}
		return nil
	}, "lctl list_nids")
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return m.finish()
}

// addresses lists the IP addresses of the servers and routers.
func (m *machine) addresses() []string {
	found := map[string]bool{}
	note := func(text string) {
		address, _, _ := strings.Cut(text, "@")
		if _, err := netip.ParseAddr(address); err == nil {
			found[address] = true
		}
	}
	for _, r := range m.routes {
		note(r.gateway)
	}
	for _, server := range m.serverNIDs() {
		note(server)
	}
	return slices.Sorted(maps.Keys(found))
}
