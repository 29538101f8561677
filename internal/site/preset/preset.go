// Package preset generates the site files of published machines, and of a small modern one to copy from.
package preset

import (
	"bytes"
	"fmt"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/textfile"
)

// Preset is a site that ostler carries with it.
type Preset struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	write   func(*files)
}

// All lists the presets by name.
func All() []Preset {
	return []Preset{
		{"blue-waters", "Cray XE6/XK7 at NCSA: 27,648 nodes on a Gemini torus, 576 routers, three file systems", blueWaters},
		{"fat-tree", "A made-up modern cluster to copy from: 256 nodes, 2:1 uplinks, servers on the fabric", fatTree},
		{"frontier", "In the shape of Frontier at OLCF: 9,856 nodes on a Slingshot dragonfly, 1,350 OSTs in two pools", frontier},
		{"jaguar-direct", "Cray XT5 at ORNL: 18,688 clients on a SeaStar torus, with 96 servers as its nodes", jaguarDirect},
		{"jaguar-routed", "Jaguar reaching Spider's 192 servers through 192 routers, by projection", jaguarRouted},
		{"kraken", "Cray XT5 at NICS: 8,253 clients, 48 servers on the torus, 336 OSTs", kraken},
		{"lumi", "In the shape of LUMI at CSC: 5,026 nodes on a Slingshot dragonfly, five file systems of one stripe by default", lumi},
		{"red-storm", "Sandia's Red Storm: 12,960 clients on a mesh, 160 servers, 80 shared controllers", redStorm},
	}
}

// Files returns a preset's site.yaml and the CSV files that it names. Guesses are marked in comments.
func Files(name string) (map[string][]byte, error) {
	var names []string
	for _, preset := range All() {
		names = append(names, preset.Name)
		if preset.Name != name {
			continue
		}
		var f files
		preset.write(&f)
		bundle := map[string][]byte{"site.yaml": f.site.Bytes(), "nodes.csv": f.nodes.Bytes()}
		if f.routes.Len() > 0 {
			bundle["routes.csv"] = append([]byte("net,priority,routers,clients\n"), f.routes.Bytes()...)
		}
		return bundle, nil
	}
	return nil, fmt.Errorf("there is no preset %.40q; %s", name, textfile.Suggest(name, names))
}

type files struct{ site, nodes, routes bytes.Buffer }

// line adds a line to site.yaml.
func (f *files) line(format string, args ...any) { fmt.Fprintf(&f.site, format+"\n", args...) }

func (f *files) route(net string, priority int, routers []int, clients string) {
	fmt.Fprintf(&f.routes, "%s,%d,%q,%q\n", net, priority, nodeList(routers), clients)
}

// crayNodes writes a node for each NID of a three-dimensional machine. Those that roles lacks compute,
// and those with an empty role are left out.
func (f *files) crayNodes(count int, roles map[int]string, place func(nid int) (x, y, z int)) {
	f.nodes.WriteString("name,role,x,y,z\n")
	for nid := range count {
		role, special := roles[nid]
		if !special {
			role = "compute"
		} else if role == "" {
			continue
		}
		x, y, z := place(nid)
		fmt.Fprintf(&f.nodes, "%s,%s,%d,%d,%d\n", nodeName(nid), role, x, y, z)
	}
}

// box numbers the places of a machine with these y and z sizes, z varying fastest.
func box(sizeY, sizeZ int) func(nid int) (x, y, z int) {
	return func(nid int) (x, y, z int) { return nid / sizeZ / sizeY, nid / sizeZ % sizeY, nid % sizeZ }
}

func nodeName(nid int) string { return fmt.Sprintf("nid%05d", nid) }

func nodeList(nids []int) string {
	names := make([]string, len(nids))
	for i, nid := range nids {
		names[i] = nodeName(nid)
	}
	return hostlist.Compress(names)
}

// scatter picks count of the numbers below total, one from each equal stretch. The offsets within
// the stretches vary, so that the picks do not line up along an axis.
func scatter(count, total int) []int {
	picks := make([]int, count)
	for i := range picks {
		start, end := i*total/count, (i+1)*total/count
		picks[i] = start + (i*i*7+i*13)%(end-start)
	}
	return picks
}

// indices writes the OST indices of a server that has every stride-th one.
func indices(first, count, stride int) string {
	return strings.TrimSuffix(fmt.Sprintf("%d-%d/%d", first, first+(count-1)*stride, stride), "/1")
}
