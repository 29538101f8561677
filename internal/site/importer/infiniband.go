package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// laneRates holds the data that one lane carries, in Gb/s, after its encoding.
var laneRates = map[string]float64{"SDR": 2, "DDR": 4, "QDR": 8, "FDR10": 10, "FDR": 13.64, "EDR": 25, "HDR": 50, "NDR": 100, "XDR": 200}

type ibSwitch struct{ guid, description string }

// ibPort is a cable as seen from a switch.
type ibPort struct {
	from, to, description string
	rate                  float64
}

// readIbnetdiscover reads the switches' records only, since they list every cable.
func readIbnetdiscover(m *machine, text []byte) error {
	if len(m.cabled.switches) > 0 {
		return errors.New("a site has one fabric; give only the ibnetdiscover of the one that the clients use for Lustre")
	}
	header := regexp.MustCompile(`^(Switch|Ca|Rt)\s+\d+\s+"([^"]+)"(?:\s*#\s*"(.*)")?`)
	port := regexp.MustCompile(`^\[\d+\][^"]*"([^"]+)"\[\d+\][^#]*#\s*"(.*)" lid \d+ (\d+)x(\w+)`)
	var switches []ibSwitch
	var ports []ibPort
	current := ""
	err := eachLine(text, func(line string) error {
		if match := header.FindStringSubmatch(line); match != nil {
			current = ""
			if match[1] == "Switch" {
				current, switches = match[2], append(switches, ibSwitch{match[2], match[3]})
			}
		} else if line[0] == '[' && current != "" {
			match := port.FindStringSubmatch(line)
			if match == nil {
				return errors.New(`the cable is not like [1] "S-guid"[2] # "name" lid 3 4xEDR; run ibnetdiscover again, without options`)
			}
			lanes, _ := strconv.Atoi(match[3])
			if lanes == 0 || lanes > 12 || laneRates[match[4]] == 0 {
				return fmt.Errorf("the speed %sx%s is unknown; write the nearest of SDR to XDR in its place", match[3], match[4])
			}
			ports = append(ports, ibPort{current, match[1], match[2], float64(lanes) * laneRates[match[4]] * 125e6})
		}
		return nil
	})
	if err != nil {
		return err
	} else if len(switches) == 0 {
		return errors.New("it lists no switch; leave it out for a flat site")
	}
	if err := m.addIBSwitches(switches, ports); err != nil {
		return err
	}
	return m.addIBHosts(ports)
}

func (m *machine) addIBSwitches(switches []ibSwitch, ports []ibPort) error {
	// A managed switch calls itself "MF0;name:model/U1".
	nameOf := func(s ibSwitch) string {
		name, _, _ := strings.Cut(strings.TrimPrefix(s.description, "MF0;"), ":")
		return name
	}
	uses, n := map[string]int{}, &m.cabled
	for _, s := range switches {
		uses[nameOf(s)]++
	}
	n.aliases = map[string]string{}
	for _, s := range switches {
		n.aliases[s.guid] = nameOf(s)
		if uses[nameOf(s)] > 1 || textfile.CheckName(nameOf(s)) != nil {
			n.aliases[s.guid] = s.guid
		}
		if err := n.addSwitch(n.aliases[s.guid]); err != nil {
			return err
		}
	}
	rates := map[[2]string]float64{}
	for _, p := range ports {
		if strings.HasPrefix(p.to, "S-") && n.aliases[p.to] == "" {
			return fmt.Errorf("switch %s is cabled to %.40s, which has no record; copy the whole file", n.aliases[p.from], p.to)
		}
		rates[[2]string{p.from, p.to}] += p.rate
	}
	for _, p := range ports {
		if upper := n.aliases[p.to]; upper != "" {
			n.connect(cable{lower: n.aliases[p.from], upper: upper, rate: rates[[2]string{p.from, p.to}]})
		}
	}
	return nil
}

// addIBHosts takes a host's name from its adapters' descriptions, such as "cn017 mlx5_0".
func (m *machine) addIBHosts(ports []ibPort) error {
	described := regexp.MustCompile(`^(\S+)(?: ((?:HCA-|mlx\d_|hfi\d_|qib|ib)\w+))?$`)
	type adapter struct{ host, device, leaf string }
	var adapters []adapter
	var devices []string
	speeds, owners := map[float64]int{}, map[string]map[string]bool{}
	ports = slices.DeleteFunc(slices.Clone(ports), func(p ibPort) bool {
		return !strings.HasPrefix(p.to, "H-") || strings.Contains(p.description, "Aggregation Node")
	})
	for _, p := range ports {
		speeds[p.rate]++
		if owners[p.description] == nil {
			owners[p.description] = map[string]bool{}
		}
		owners[p.description][p.to] = true
	}
	for _, p := range ports {
		match := described.FindStringSubmatch(p.description)
		// A description that several adapters share is an image's default, not a name.
		if match == nil || len(owners[p.description]) > 1 || shortName(match[1]) == "localhost" || textfile.CheckName(shortName(match[1])) != nil {
			m.cabled.hosts = append(m.cabled.hosts, attachment{p.to, m.cabled.aliases[p.from], true})
		} else {
			adapters = append(adapters, adapter{shortName(match[1]), match[2], m.cabled.aliases[p.from]})
			if match[2] != "" {
				devices = append(devices, match[2])
			}
		}
	}
	slices.Sort(devices)
	if m.Adapter != "" && !slices.Contains(devices, m.Adapter) {
		return fmt.Errorf("no host has the adapter %.40q that --adapter names; %s", m.Adapter, textfile.Suggest(m.Adapter, slices.Compact(devices)))
	}
	rank := func(a adapter) string {
		if a.device == m.Adapter {
			return ""
		}
		return fmt.Sprintf("%20s", a.device) // so that mlx5_2 comes before mlx5_10
	}
	slices.SortStableFunc(adapters, func(a, b adapter) int { return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(rank(a), rank(b))) })
	var several []string
	for i, a := range adapters {
		if i > 0 && a.host == adapters[i-1].host {
			continue
		}
		m.cabled.hosts = append(m.cabled.hosts, attachment{host: a.host, leaf: a.leaf})
		if i+1 < len(adapters) && adapters[i+1].host == a.host && rank(a) != "" {
			several = append(several, a.host)
		}
	}
	if len(several) > 0 {
		m.assume("hosts with several adapters (%s) use the first for Lustre; --adapter picks another", some(several))
	}
	for _, rate := range slices.Sorted(maps.Keys(speeds)) {
		if speeds[rate] > speeds[m.cabled.injection] {
			m.cabled.injection = rate
		}
	}
	if len(speeds) > 1 {
		m.assume("every host's port has the commonest of the %d speeds in the fabric", len(speeds))
	}
	return nil
}
