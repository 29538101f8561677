package preset

import (
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/hostlist"
)

const jaguarHead = `# Jaguar XT5 and Spider (ORNL), after Dillow et al., "Enhancing I/O throughput via efficient routing and
# placement for large-scale parallel file systems", 2011. Bandwidths are as measured there.
# Guesses: where the I/O nodes and the other service nodes stand, all names, and the order of the OSTs.
version: 1
name: %s
fabric:
  injection: 1705MB/s
  torus:
    - {axis: x, size: 25, wrap: true, bandwidth: 3020MB/s}
    - {axis: y, size: 32, wrap: true, bandwidth: 3020MB/s}
    - {axis: z, size: 24, wrap: true, bandwidth: 3020MB/s}
  order: [x+, y+, z+, x-, y-, z-]
nodes: nodes.csv
nids:
  - {nid: "{n}@ptl"}`

const (
	jaguarPlaces  = 25 * 32 * 24
	jaguarIONodes = 192
	spiderOSTs    = 7 // of a server
)

// jaguarNodes writes the nodes and returns the I/O nodes, of which the first count have the given role.
// The torus has 512 places beyond the 18,688 clients; half hold service nodes, and half stay empty.
func jaguarNodes(f *files, role string, count int) (ioNodes []int) {
	roles := map[int]string{}
	for i, blade := range scatter(128, jaguarPlaces/4) {
		roles[4*blade], roles[4*blade+1], roles[4*blade+2], roles[4*blade+3] = "service", "", "", "service"
		if i%4 != 3 {
			ioNodes = append(ioNodes, 4*blade, 4*blade+3)
		}
	}
	var chosen []int
	for nids := range slices.Chunk(ioNodes, jaguarIONodes/count) {
		roles[nids[0]], chosen = role, append(chosen, nids[0])
	}
	// The four nodes of a blade lie along y.
	f.crayNodes(jaguarPlaces, roles, func(nid int) (x, y, z int) { return nid / 768, nid%768/96*4 + nid%4, nid / 4 % 24 })
	return chosen
}

func jaguarDirect(f *files) {
	const servers = 96
	f.line(jaguarHead, "jaguar-direct")
	f.line("controllers:\n  - {names: \"singlet[00-%d]\", bandwidth: 2500MB/s}\nfilesystems:", servers/2-1)
	spiderFilesystem(f, "widow1")
	for i, nid := range jaguarNodes(f, "server", servers) {
		f.line("      - {name: %s, controller: singlet%02d, osts: [%s]}", nodeName(nid), i/2, indices(i, spiderOSTs, servers))
	}
}

func jaguarRouted(f *files) {
	const leaves, perLeaf = 32, 6
	routers := jaguarNodes(f, "router", jaguarIONodes)
	f.line(jaguarHead, "jaguar-routed")
	f.line("leaves:\n  - {names: \"leaf[00-%d]\", uplink: 18000MB/s} # twelve uplinks; guess: 1500MB/s each, as on a storage port", leaves-1)
	f.line("controllers:\n  - {names: \"singlet[00-%d]\", bandwidth: 2800MB/s} # with the later firmware", jaguarIONodes/2-1)
	f.line("routes: routes.csv # a net for each server, with one router; guess: the leaf's other five back it up")
	f.line("routers: # guess: each forwards what one InfiniBand port carries")
	everyone := nodesOfRole(f, "compute", "service")
	for leaf := range leaves {
		var nids []int
		var nets []string
		for i := range perLeaf {
			nids, nets = append(nids, routers[leaf+i*leaves]), append(nets, fmt.Sprint("o2ib", 1+leaf+i*leaves))
		}
		f.line("  - {names: %q, nets: [%s], leaf: leaf%02d, bandwidth: 1500MB/s}", nodeList(nids), strings.Join(nets, ", "), leaf)
		for i, net := range nets {
			f.route(net, 0, nids[i:i+1], everyone)
			f.route(net, 1, slices.Concat(nids[:i], nids[i+1:]), everyone)
		}
	}
	f.line("filesystems: # guess: widow1 has one server of each controller")
	for _, fs := range []struct {
		name          string
		first, stride int
	}{{"widow1", 0, 2}, {"widow2", 1, 4}, {"widow3", 3, 4}} {
		spiderFilesystem(f, fs.name)
		servers := jaguarIONodes / fs.stride
		for i := range servers {
			n := fs.first + i*fs.stride
			f.line("      - {name: oss%03d, net: o2ib%d, leaf: leaf%02d, controller: singlet%02d, osts: [%s]}", n, 1+n, n%leaves, n/2, indices(i, spiderOSTs, servers))
		}
	}
}

func spiderFilesystem(f *files, name string) {
	f.line("  - name: %s\n    ost_bandwidth: 180MB/s\n    ost_capacity: 8TB\n    server_bandwidth: 1500MB/s # one InfiniBand port\n    servers:", name)
}

// nodesOfRole lists the nodes written so far that have one of the roles.
func nodesOfRole(f *files, roles ...string) string {
	var names []string
	for line := range strings.Lines(f.nodes.String()) {
		if cells := strings.SplitN(line, ",", 3); slices.Contains(roles, cells[1]) {
			names = append(names, cells[0])
		}
	}
	return hostlist.Compress(names)
}
