package sitefile

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

// Diff describes what changes between two sites, in lines that start with + (added), - (removed) or
// ~ (changed). Things that change alike share a line. The order of things in the files is no change.
func Diff(old, updated *site.Site) []string {
	lines := diffFabric(old, updated)
	before, after := inventory(old), inventory(updated)
	kinds := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(kinds)
	for _, kind := range slices.Compact(kinds) {
		lines = append(lines, diffKind(kind, before[kind], after[kind])...)
	}
	return append(lines, diffRoutes(old, updated)...)
}

// thing is a name and its properties, as keys and values in turn.
type thing struct {
	name       string
	properties []string
}

func inventory(s *site.Site) map[string][]thing {
	things := map[string][]thing{}
	add := func(kind, name string, properties ...string) {
		things[kind] = append(things[kind], thing{name, properties})
	}
	add("site", "settings", "name", s.Name, "return_path", string(s.ReturnPath), "clients' Lustre", s.ClientVersion, "servers' Lustre", s.ServerVersion,
		"client_bandwidth", optionalRate(s.ClientBandwidth))
	for _, n := range s.Nodes {
		add("node", n.Name, "role", string(n.Role), "place", s.Fabric.PlaceName(n.Place), "NIDs", strings.Join(n.NIDs, " "), "ports", optionalRate(n.Injection))
	}
	for _, r := range s.Routers {
		add("router", r.Name, "nets", strings.Join(slices.Sorted(slices.Values(netNames(s, r.Nets))), " "),
			"leaf", nameAt(s.Leaves, r.Leaf, leafName), "bandwidth", units.ExactRate(r.Bandwidth))
	}
	for _, l := range s.Leaves {
		add("leaf", l.Name, "uplink", units.ExactRate(l.Uplink))
	}
	for _, c := range s.Controllers {
		add("controller", c.Name, "bandwidth", units.ExactRate(c.Bandwidth))
	}
	for id := range s.Servers {
		v := serverOf(s, site.ServerID(id))
		partners := serverNames(s, s.Partners(site.ServerID(id)))
		slices.Sort(partners)
		add("server", v.Name, "net", v.Net, "leaf", v.Leaf, "controller", v.Controller, "bandwidth", v.Bandwidth.String(), "NIDs", strings.Join(v.NIDs, " "),
			"failover", hostlist.Compress(partners))
	}
	for _, fs := range s.Filesystems {
		metadata := serverNames(s, fs.Metadata)
		slices.Sort(metadata)
		add("file system", fs.Name, "max_stripes", strconv.Itoa(fs.MaxStripes), "overstriping", strconv.FormatBool(fs.Overstriping), "plain_pool", fs.PlainPool,
			"reserve", share(fs.Reserve).String(), "metadata", hostlist.Compress(metadata), "layout", strings.Join(namesOf(fs.Layout, describeComponent), "; "))
		for _, name := range slices.Sorted(maps.Keys(fs.Pools)) {
			add(fs.Name+" pool", name, "OSTs", fmt.Sprint(spansOf(fs.Pools[name])))
		}
		for _, id := range fs.OSTs {
			ost := s.OSTs[id]
			add(fs.Name+" OST", strconv.Itoa(ost.Index), "server", s.Servers[ost.Server].Name,
				"bandwidth", units.ExactRate(ost.Bandwidth), "read_bandwidth", optionalRate(ost.ReadBandwidth), "capacity", units.ExactSize(ost.Capacity))
		}
	}
	return things
}

func optionalRate(rate float64) string {
	if rate == 0 {
		return ""
	}
	return units.ExactRate(rate)
}

func describeComponent(c site.Component) string {
	text := fmt.Sprintf("%d x %s", c.StripeCount, units.ExactSize(c.StripeSize))
	if c.OnMDT {
		text = "MDT"
	}
	if c.Pool != "" {
		text += " in " + c.Pool
	}
	if c.ExtensionSize > 0 {
		text += " by " + units.ExactSize(c.ExtensionSize)
	}
	if c.End > 0 {
		text += " up to " + units.ExactSize(c.End)
	}
	return text
}

// maxChanges bounds the lines for one kind of thing, as when every node has moved.
const maxChanges = 40

func diffKind(kind string, before, after []thing) (lines []string) {
	type change struct{ sign, what string }
	var order []change
	names := map[change][]string{}
	note := func(c change, name string) {
		if names[c] == nil {
			order = append(order, c)
		}
		names[c] = append(names[c], name)
	}
	left := map[string][]string{}
	for _, t := range before {
		left[t.name] = t.properties
	}
	var changed [][2]thing
	for _, t := range after {
		if was, existed := left[t.name]; !existed {
			note(change{sign: "+"}, t.name)
		} else if !slices.Equal(was, t.properties) {
			changed = append(changed, [2]thing{{t.name, was}, t})
		}
		delete(left, t.name)
	}
	for _, t := range before {
		if left[t.name] != nil {
			note(change{sign: "-"}, t.name)
		}
	}
	for _, pair := range changed {
		was, now := pair[0].properties, pair[1].properties
		for i := 0; i < len(now); i += 2 {
			if was[i+1] != now[i+1] {
				note(change{"~", fmt.Sprintf(": %s %s -> %s", now[i], cmp.Or(was[i+1], "none"), cmp.Or(now[i+1], "none"))}, pair[0].name)
			}
		}
	}
	for _, c := range order[:min(len(order), maxChanges)] {
		lines = append(lines, fmt.Sprintf("%s %s %s%s", c.sign, kind, brief(names[c]), c.what))
	}
	if len(order) > maxChanges {
		lines = append(lines, fmt.Sprintf("~ %s: %d more changes", kind, len(order)-maxChanges))
	}
	return lines
}

func brief(names []string) string {
	list := hostlist.Compress(names)
	if len(list) > 120 {
		return fmt.Sprintf("%.100s... (%d in all)", list, len(names))
	}
	return list
}

func diffFabric(old, updated *site.Site) (lines []string) {
	text := func(s *site.Site) []string {
		config := s.Fabric.Config()
		config.Injection = textfile.Rate(s.Injection)
		return strings.Split(string(textfile.EncodeYAML(config)), "\n")
	}
	before, after := text(old), text(updated)
	only := func(sign string, these, others []string) {
		count := map[string]int{}
		for _, line := range others {
			count[line]++
		}
		for _, line := range these {
			count[line]--
			if count[line] < 0 {
				lines = append(lines, sign+" fabric "+strings.TrimLeft(line, " -"))
			}
		}
	}
	only("-", before, after)
	only("+", after, before)
	if len(lines) == 0 && !slices.Equal(old.Fabric.Axes(), updated.Fabric.Axes()) {
		lines = append(lines, "~ fabric: the order of its axes")
	}
	if len(lines) > maxChanges {
		lines = append(lines[:maxChanges], fmt.Sprintf("~ fabric: %d more changes", len(lines)-maxChanges))
	}
	return lines
}

// diffRoutes names, for each net, the clients of both sites whose routes to it differ.
func diffRoutes(old, updated *site.Site) (lines []string) {
	oldIDs := make([]site.NodeID, len(updated.Nodes))
	for id, node := range updated.Nodes {
		var existed bool
		oldIDs[id], existed = old.Node(node.Name)
		if !existed {
			oldIDs[id] = site.None
		}
	}
	type change struct {
		net     string
		clients []string
	}
	var changes []change
	for net := range updated.Nets {
		oldNet, existed := old.Net(updated.Nets[net].Name)
		if !existed {
			continue // the routers that gained it have a line
		}
		was, now := routeSums(old, oldNet), routeSums(updated, site.NetID(net))
		var clients []string
		for id, oldID := range oldIDs {
			if oldID != site.None && was[oldID] != now[id] {
				clients = append(clients, updated.Nodes[id].Name)
			}
		}
		if name := updated.Nets[net].Name; len(clients) > 0 {
			changes = append(changes, change{name, clients})
		}
	}
	for run := range runs(changes, func(a, b change) bool { return slices.Equal(a.clients, b.clients) }) {
		lines = append(lines, fmt.Sprintf("~ routes to %s change for %s", brief(namesOf(run, func(c change) string { return c.net })), brief(run[0].clients)))
	}
	return lines
}

var routeSeed = maphash.MakeSeed()

// routeSums digests each client's routes to a net, however the rows group them.
func routeSums(s *site.Site, net site.NetID) []uint64 {
	sums := make([]uint64, len(s.Nodes))
	for _, row := range s.Routes.Rows[net] {
		var sum uint64
		for _, router := range row.Routers {
			sum += maphash.String(routeSeed, s.Routers[router].Name+":"+strconv.Itoa(row.Priority))
		}
		for client := range row.Clients.All() {
			sums[client] += sum
		}
	}
	return sums
}
