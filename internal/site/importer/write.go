package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

// assumedInjection is a port of 100 Gb/s.
const assumedInjection = 12500e6

// hardware holds the usual bandwidths for a kind of machine, in MB/s.
type hardware struct {
	injection, router, server, ost float64
	links                          [3]float64 // by axis; on a dragonfly, between slots, chassis and groups
}

var (
	seaStar = hardware{1705, 1500, 1250, 180, [3]float64{3020, 3020, 3020}}
	gemini  = hardware{5000, 2600, 3500, 500, [3]float64{9375, 4688, 9375}}
	aries   = hardware{10000, 5500, 6000, 3000, [3]float64{5250, 15750, 18750}}
	modern  = hardware{assumedInjection / 1e6, 11000, 11000, 3000, [3]float64{12500, 12500, 12500}}
)

// writer makes the text of a site file, so that each guess can be marked where it stands.
type writer struct {
	*machine
	*plan
	hardware hardware
	out      bytes.Buffer
}

func (w *writer) line(format string, args ...any) { fmt.Fprintf(&w.out, format+"\n", args...) }

// rate returns a part's bandwidth and, if it is assumed, the comment that says so.
func (w *writer) rate(part string, megabytes float64) (text, comment string) {
	if given := w.Bandwidths[part]; given > 0 {
		return units.ExactRate(given), ""
	}
	w.assume("the %s bandwidth, marked in site.yaml; --bandwidth %[1]s=RATE sets it", part)
	return units.ExactRate(megabytes * 1e6), " # assumed"
}

func (w *writer) rateLine(key, part string, megabytes float64) {
	text, comment := w.rate(part, megabytes)
	w.line("%s: %s%s", key, text, comment)
}

func (m *machine) write(p *plan) sitefile.Bundle {
	w := &writer{machine: m, plan: p, hardware: modern}
	w.line("version: 1\nname: %s", textfile.Quote(cmp.Or(m.Name, "imported")))
	if m.version != "" {
		w.line("lustre: {clients: %s}", textfile.Quote(m.version))
	}
	axes := w.writeFabric()
	w.line("nodes: nodes.csv")
	files := sitefile.Bundle{"nodes.csv": w.nodesCSV(axes)}
	if len(p.routes) > 0 {
		w.writeRouters()
		w.line("routes: routes.csv")
		files["routes.csv"] = w.routesCSV()
	}
	w.line("filesystems:")
	for _, fs := range m.filesystems {
		w.writeFilesystem(fs)
	}
	if state := w.stateYAML(); state != nil {
		files["state.yaml"] = state
	}
	head := "# Made by `ostler site import`. Check every line that is marked as assumed.\n"
	for _, text := range m.Assumed {
		if !strings.Contains(text, "--bandwidth") {
			head += "# Assumed: " + text + "\n"
		}
	}
	for _, text := range m.Needs {
		head += "# Still needs " + text + "\n"
	}
	files["site.yaml"] = append([]byte(head), w.out.Bytes()...)
	return files
}

// writeFabric returns the axes of the fabric that it wrote.
func (w *writer) writeFabric() []string {
	w.line("fabric:")
	switch {
	case w.tree != nil:
		w.writeTree()
		return []string{"switch"}
	case w.grid.nodes == 0:
		w.rateLine("  injection", "injection", w.hardware.injection)
		w.line("  flat: true")
		return nil
	case w.Shape == "dragonfly" || w.Shape == "" && w.grid.slotted == w.grid.nodes:
		w.writeDragonfly()
		return []string{"group", "chassis", "slot"}
	}
	size := w.grid.size
	w.hardware = seaStar
	if w.grid.plain {
		w.hardware = modern
	} else if len(w.nodes) > size[0]*size[1]*size[2] { // two nodes share a Gemini
		w.hardware = gemini
	}
	if w.Shape == "" && !w.grid.plain {
		w.assume("the coordinates are those of a torus; --shape says otherwise")
	}
	w.rateLine("  injection", "injection", w.hardware.injection)
	w.line("  torus:")
	axes := []string{"x", "y", "z"}
	for i, axis := range axes {
		text, comment := w.rate("link", w.hardware.links[i])
		w.line("    - {axis: %s, size: %d, wrap: %t, bandwidth: %s}%s", axis, size[i], w.Shape != "mesh", text, comment)
	}
	if w.hardware == seaStar {
		w.line("  order: [x+, y+, z+, x-, y-, z-] # assumed, as on SeaStar")
	}
	return axes
}

func (w *writer) writeDragonfly() {
	if w.Shape == "" {
		w.assume("the coordinates are a Cray XC's group, chassis and slot, since they follow cage and slot; --shape says otherwise")
	}
	w.hardware = aries
	size := w.grid.size
	w.rateLine("  injection", "injection", aries.injection)
	w.line("  dragonfly:\n    routing: adaptive\n    groups: %d\n    chassis: %d\n    slots: %d", size[0], size[1], size[2])
	w.rateLine("    slot_bandwidth", "link", aries.links[0])
	w.rateLine("    chassis_bandwidth", "link", aries.links[1])
	// An XC's group has ports for 240 optical cables, and few machines use them all.
	w.line("    global_links: %d # assumed", max(1, min(12, size[1]*size[2], 240/max(1, size[0]-1))))
	w.rateLine("    global_bandwidth", "link", aries.links[2])
}

func (w *writer) writeTree() {
	if measured := w.tree.injection; measured > 0 && w.Bandwidths["injection"] == 0 {
		w.line("  injection: %s", units.ExactRate(measured))
	} else {
		w.rateLine("  injection", "injection", w.hardware.injection)
	}
	w.line("  tree:")
	if len(w.tree.cables) == 0 {
		w.line("    - {switches: %s}", textfile.Quote(w.tree.switches[0]))
	}
	for _, group := range groupBy(w.tree.cables, func(c cable) cable { c.upper = ""; return c }) {
		c, uplinks := group[0], []string{}
		for _, member := range group {
			uplinks = append(uplinks, member.upper)
		}
		slices.Sort(uplinks)
		text, comment := units.ExactRate(c.rate), ""
		if c.assumed {
			text, comment = w.rate("link", c.rate/1e6)
			if comment != "" {
				comment += " not to be oversubscribed"
			}
		}
		w.line("    - {switches: %s, uplinks: %s, bandwidth: %s}%s", textfile.Quote(c.lower), textfile.Quote(hostlist.Compress(uplinks)), text, comment)
	}
}

func (w *writer) nodesCSV(axes []string) []byte {
	out := bytes.NewBufferString(strings.Join(slices.Concat([]string{"name", "role"}, axes, []string{"nids"}), ",") + "\n")
	for _, n := range w.nodes {
		number, err := strconv.Atoi(strings.TrimPrefix(n.name, "nid"))
		if err == nil && w.numberNet != "" && n.name == crayName(number) {
			addOnce(&n.nids, fmt.Sprint(number, "@", w.numberNet))
		}
		address := append(slices.Clone(n.address), make([]string, len(axes)-len(n.address))...)
		out.WriteString(strings.Join(slices.Concat([]string{n.name, string(n.role)}, address, []string{strings.Join(n.nids, " ")}), ",") + "\n")
	}
	return out.Bytes()
}

func (w *writer) writeRouters() {
	type router struct{ name, nets string }
	var routers []router
	for _, group := range groupBy(w.plan.routes, func(r route) string { return r.gateway }) {
		routers = append(routers, router{group[0].gateway, strings.Join(collect(group, func(r route) string { return r.net }), ", ")})
	}
	w.line("routers:")
	for _, group := range groupBy(routers, func(r router) string { return r.nets }) {
		text, comment := w.rate("router", w.hardware.router)
		names := hostlist.Compress(collect(group, func(r router) string { return r.name }))
		w.line("  - {names: %s, nets: [%s], bandwidth: %s}%s", textfile.Quote(names), group[0].nets, text, comment)
	}
}

func (w *writer) routesCSV() []byte {
	clients := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.role == site.RoleRouter || n.role == site.RoleServer })
	everyone := hostlist.Compress(slices.Sorted(slices.Values(collect(clients, func(n *node) string { return n.name }))))
	out := bytes.NewBufferString("net,priority,routers,clients\n")
	for _, group := range groupBy(w.plan.routes, func(r route) route { r.gateway = ""; return r }) {
		routers := hostlist.Compress(collect(group, func(r route) string { return r.gateway }))
		fmt.Fprintf(out, "%s,%d,\"%s\",\"%s\"\n", group[0].net, group[0].priority, routers, everyone)
	}
	return out.Bytes()
}

func (w *writer) writeFilesystem(fs *filesystem) {
	w.line("  - name: %s", textfile.Quote(fs.name))
	w.rateLine("    ost_bandwidth", "ost", w.hardware.ost)
	w.rateLine("    server_bandwidth", "server", w.hardware.server)
	w.writeLayout(w.Layouts[fs.name])
	indices := slices.Sorted(maps.Keys(fs.osts))
	if len(fs.pools) > 0 {
		w.line("    pools:")
	}
	for _, name := range slices.Sorted(maps.Keys(fs.pools)) {
		w.line("      %s: %s", textfile.Quote(name), indexList(slices.Compact(slices.Sorted(slices.Values(fs.pools[name])))))
	}
	if len(fs.metadata) > 0 {
		w.line("    metadata:")
	}
	for _, text := range fs.metadata {
		w.line("      - {%s}", w.servers[text].fields())
	}
	w.line("    servers:")
	for _, group := range groupBy(indices, func(index int) *server { return w.servers[fs.osts[index].nid] }) {
		w.line("      - {%s, osts: %s}", w.servers[fs.osts[group[0]].nid].fields(), indexList(group))
	}
	sized := slices.DeleteFunc(indices, func(index int) bool { return fs.osts[index].capacity == 0 })
	if len(sized) > 0 {
		w.line("    osts:")
	}
	for _, group := range groupBy(sized, func(index int) int64 { return fs.osts[index].capacity }) {
		w.line("      - {indices: %s, capacity: %s}", indexList(group), units.ExactSize(fs.osts[group[0]].capacity))
	}
}

func (w *writer) writeLayout(components []job.Component) {
	if len(components) > 0 {
		w.line("    layout: # the root directory's default")
	}
	for _, c := range components {
		var fields []string
		add := func(applies bool, field string) {
			if applies {
				fields = append(fields, field)
			}
		}
		add(c.End > 0, "end: "+units.ExactSize(c.End))
		add(c.OnMDT, "on_mdt: true")
		add(!c.OnMDT, fmt.Sprint("stripe_count: ", cmp.Or(c.StripeCount, 1)))
		add(!c.OnMDT && c.StripeSize > 0, "stripe_size: "+units.ExactSize(c.StripeSize))
		add(c.Pool != "", "pool: "+textfile.Quote(c.Pool))
		add(c.ExtensionSize > 0, "extension_size: "+units.ExactSize(c.ExtensionSize))
		w.line("      - {%s}", strings.Join(fields, ", "))
	}
}

func (s *server) fields() string {
	text := "name: " + textfile.Quote(s.name)
	if s.net != "" {
		text += ", net: " + s.net
	}
	if len(s.nids) > 0 {
		text += ", nids: [" + strings.Join(collect(s.nids, textfile.Quote), ", ") + "]"
	}
	return text
}

// stateYAML returns nil if nothing is known of any OST.
func (w *writer) stateYAML() []byte {
	var out []byte
	for _, fs := range w.filesystems {
		for _, index := range slices.Sorted(maps.Keys(fs.osts)) {
			o, fields := fs.osts[index], ""
			if u := o.unreachable; u.byDevice || u.byImport || u.byConnection || u.byList {
				o.condition = lustre.Inactive
			}
			if o.condition != lustre.Active {
				fields += ", state: " + string(o.condition)
			}
			if o.capacity > 0 {
				fields += ", free: " + units.ExactSize(o.free)
			}
			if fields != "" {
				out = fmt.Appendf(out, "  - {filesystem: %s, index: %d%s}\n", textfile.Quote(fs.name), index, fields)
			}
		}
	}
	if out == nil {
		return nil
	}
	return append([]byte("# The OSTs as they were when the imported files were made.\nosts:\n"), out...)
}

func indexList(indices []int) string {
	ranges := hostlist.Compress(collect(indices, strconv.Itoa))
	return "[" + strings.ReplaceAll(strings.Trim(ranges, "[]"), ",", ", ") + "]"
}

func collect[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

// groupBy gathers the items with equal keys, in the order of each key's first item.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	known := map[K]int{}
	for _, item := range items {
		at, ok := known[key(item)]
		if !ok {
			at, known[key(item)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}
