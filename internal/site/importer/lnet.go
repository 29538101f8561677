package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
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

// readRoutesOption reads the value of LNet's routes option, bare or in a modprobe file.
func readRoutesOption(m *machine, text []byte) error {
	option := regexp.MustCompile(`\broutes=(?:"([^"]*)"|'([^']*)'|([^"]*))`)
	return eachLine(text, func(line string) error {
		if match := option.FindStringSubmatch(line); match != nil {
			line = match[1] + match[2] + match[3]
		} else if word := strings.Fields(line)[0]; word == "options" || word == "alias" || word == "install" || word == "softdep" || word == "blacklist" {
			return nil
		}
		for entry := range strings.SplitSeq(line, ";") {
			entry, _, _ = strings.Cut(entry, "#")
			if err := m.addRouteEntry(strings.Fields(entry)); err != nil {
				return err
			}
		}
		return nil
	})
}

// addRouteEntry reads NET [HOPS] GATEWAY[:PRIORITY]..., where NET may be a list in brackets.
func (m *machine) addRouteEntry(words []string) error {
	if len(words) == 0 {
		return nil
	}
	gateways := words[1:]
	if len(gateways) > 0 {
		if _, err := strconv.Atoi(gateways[0]); err == nil {
			gateways = gateways[1:]
		}
	}
	if len(gateways) == 0 {
		return fmt.Errorf("the route to %.40q has no gateway; write it like o2ib1 1 10.0.0.[1-4]@tcp", words[0])
	}
	for net := range strings.SplitSeq(strings.Trim(words[0], "[]"), ",") {
		for _, gateway := range gateways {
			address, rest, _ := strings.Cut(gateway, "@")
			gatewayNet, priority, _ := strings.Cut(rest, ":")
			if err := m.addRoutes(net, address+"@"+gatewayNet, priority); err != nil {
				return err
			}
		}
	}
	return nil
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

// readLnetctl reads the route and peer blocks of `lnetctl export` and `lnetctl route show`.
// It goes line by line, since an export may repeat a block, which YAML forbids.
func readLnetctl(m *machine, text []byte) error {
	var block string
	var record map[string]string
	var records []map[string]string
	var starts []int
	for number, line := range lines(text) {
		key, value, _ := strings.Cut(strings.TrimLeft(line, "- "), ":")
		value = strings.Trim(value, ` "'`)
		switch {
		case value == "" && line[0] != '-' && strings.Contains(" net route routing peer global buffers udsp numa statistics ", " "+key+" "):
			block, record = key, nil
		case block == "route":
			if line[0] == '-' || record == nil {
				record = map[string]string{}
				records, starts = append(records, record), append(starts, number)
			}
			record[key] = value
		case block == "peer" && (key == "primary nid" || key == "nid" && len(m.peers) > 0):
			if key == "primary nid" {
				m.peers = append(m.peers, nil)
			}
			if parsed, err := nid.Parse(value); err == nil {
				addOnce(&m.peers[len(m.peers)-1], parsed.String())
			}
		}
	}
	for i, record := range records {
		if record["priority"] == "" {
			m.assume("routes that give no priority have 0; `lnetctl export` gives them")
		}
		if err := m.addRoutes(record["net"], record["gateway"], record["priority"]); err != nil {
			return lineErrorf(starts[i], "%w", err)
		}
	}
	return nil
}

// readHosts learns the names of servers and routers from /etc/hosts or `getent hosts`.
func readHosts(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		words := strings.Fields(line)
		address, err := netip.ParseAddr(words[0])
		if err != nil || len(words) < 2 {
			return errors.New("the row needs an IP address and a name")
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
