package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
)

const maxRoutes = 262_144

type route struct {
	net, gateway string
	priority     int
}

// addRoutes adds a route through each NID of a range.
func (m *machine) addRoutes(net, gateways, priority string) error {
	net, err := nid.ParseNet(net)
	if err != nil {
		return err
	}
	rank, err := numbers(cmp.Or(priority, "0"))
	if err != nil {
		return fmt.Errorf("priority: %w", err)
	}
	nids, err := nid.Expand(gateways)
	if len(nids) > sitefile.MaxRouters || len(m.routes)+len(nids) > maxRoutes {
		return fmt.Errorf("there are more than %d routers or %d routes, the limits; check the range %.60q", sitefile.MaxRouters, maxRoutes, gateways)
	}
	for _, gateway := range nids {
		m.routes = append(m.routes, route{net, gateway, rank[0]})
	}
	return err
}

// readRouteTable reads the kernel's routes file and `lctl show_route`.
func readRouteTable(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		switch words := strings.Fields(line); {
		case !strings.Contains(line, "@"):
			return nil
		case len(words) == 9 && words[0] == "net":
			return m.addRoutes(words[1], words[5], words[8])
		case len(words) == 5:
			return m.addRoutes(words[0], words[4], words[2])
		case len(words) == 4: // before Lustre 2.5 there were no priorities
			return m.addRoutes(words[0], words[3], "")
		}
		return errors.New("the row needs a net, hops, a priority, a state and a router")
	})
}

var (
	yamlComment = regexp.MustCompile(`\s#.*`)
	// yamlPair matches a key and its value, on a line of their own or between braces.
	yamlPair = regexp.MustCompile(`([-{]?)[\s"']*(\w[\w ()-]*?)["']?\s*:(?:\s+(?:! )?["']?((?:\[[\d,/ -]*\]|[^\s,{}\["'])*)|$)`)
	// lnetctlBlocks are the keys that start a file's blocks.
	lnetctlBlocks = strings.Fields("net ip2nets route routing peer global buffers udsp numa statistics discover ping")
)

// readLnetctl reads the route and peer blocks of lnet.conf, `lnetctl export` and `lnetctl route show`.
// It goes line by line, since an export may repeat a block, which YAML forbids.
func readLnetctl(m *machine, text []byte) error {
	var block string
	record, start := map[string]string{}, 0
	endRecord := func() error {
		if len(record) == 0 {
			return nil
		} else if record["priority"] == "" {
			m.assume("routes that give no priority have 0; `lnetctl export` gives them")
		}
		defer clear(record)
		// A priority of -1 asks lnetctl for the default.
		if err := m.addRoutes(record["net"], record["gateway"], strings.TrimPrefix(record["priority"], "-1")); err != nil {
			return lineErrorf(start, "%w", err)
		}
		return nil
	}
	for number, line := range lines(text) {
		pairs := yamlPair.FindAllStringSubmatch(yamlComment.ReplaceAllString(line, ""), maxRoutes)
		if line == "-" {
			pairs = [][]string{{"", "-", "", ""}}
		}
		for i, pair := range pairs {
			opens, key, value := pair[1] != "", pair[2], pair[3]
			startsBlock := i == 0 && !opens && value == "" && slices.Contains(lnetctlBlocks, key)
			if startsBlock || opens {
				if err := endRecord(); err != nil {
					return err
				}
			}
			switch {
			case startsBlock:
				block = key
			case block == "route" && key != "":
				if len(record) == 0 {
					start = number
				}
				record[key] = value
			case block == "peer" && (key == "primary nid" || key == "nid" && len(m.peers) > 0):
				if len(m.peers) > sitefile.MaxNodes {
					return lineErrorf(number, "there are more than %d peers, the limit; check that this is the right file", sitefile.MaxNodes)
				} else if key == "primary nid" {
					m.peers = append(m.peers, nil)
				}
				if parsed, err := nid.Parse(value); err == nil {
					addOnce(&m.peers[len(m.peers)-1], parsed.String())
				}
			}
		}
	}
	return endRecord()
}

// routesConfLine matches "NET: { gateway: NIDS, ... }". Lustre's script parts words at colons, commas and spaces alike.
var (
	routesConfLine     = regexp.MustCompile(`^(\w+)[\s:]*\{\s*gateway[\s:]+([^@]+@\w+)([^}]*)\}`)
	routesConfPriority = regexp.MustCompile(`\bpriority[\s:]+([^\s,]+)|$`)
)

// readRoutesConf reads /etc/lnet_routes.conf, the file of lustre_routes_config.
func readRoutesConf(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		match := routesConfLine.FindStringSubmatch(line)
		if match == nil {
			return errors.New("the line is no route; write it like o2ib1: { gateway: 10.0.0.[1-4]@tcp, priority: 1 }")
		}
		return m.addRoutes(match[1], match[2], routesConfPriority.FindStringSubmatch(match[3])[1])
	})
}

// readHosts learns the names of servers and routers from /etc/hosts or `getent hosts`.
func readHosts(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		address, err := netip.ParseAddr(words[0])
		if err != nil {
			return errors.New("the row needs an IP address and a name")
		} else if len(words) == 1 {
			return nil // the resolver passes over an address without a name too
		}
		// An interface is often named after its host: oss1-ib0.
		name := interfaceSuffix.ReplaceAllString(shortName(words[1]), "")
		if m.hosts[address.String()] == "" && textfile.CheckName(name) == nil {
			m.hosts[address.String()] = name
		}
		return nil
	})
}

var interfaceSuffix = regexp.MustCompile(`-(ib|hsn|opa|eth)\d*$`)
