package preset

import (
	"fmt"
	"strings"
)

const blueWatersHead = `# Blue Waters (NCSA), after Sisneros and Chadalavada, "Analysis of the Blue Waters File System
# Architecture for Application I/O Performance", 2013. Published there: the counts and bandwidth of the
# routers, groups of four routers for three servers with a secondary group, and the file systems' totals.
# Guesses: where the routers stand, which groups back each other, all names and addresses,
# and that every other node computes.
version: 1
name: blue-waters
lustre: {clients: 2.15.8, servers: 2.15.8} # guess: today's release, so that every feature can be tried
fabric:
  injection: 5000MB/s # guess
  torus: # Gemini's rates by cable; guess: no link is faster
    - {axis: x, size: 24, wrap: true, bandwidth: 9375MB/s}
    - {axis: y, size: 24, wrap: true, bandwidth: 4688MB/s}
    - {axis: z, size: 24, wrap: true, bandwidth: 9375MB/s}
nodes: nodes.csv
routes: routes.csv`

func blueWaters(f *files) {
	const side, nodes, groupSize, groupServers, serverOSTs = 24, 27648, 4, 3, 4
	// The slides give 576 routers in all, which is what the object servers' groups add up to,
	// and also two for each MDS. Those six are added here.
	const groups, metadataRouters = 144, 6
	spots := scatter(groups*groupSize+metadataRouters, nodes)
	roles := map[int]string{}
	for _, nid := range spots {
		roles[nid] = "router"
	}
	f.crayNodes(nodes, roles, func(nid int) (x, y, z int) { return nid / 2 / side / side, nid / 2 / side % side, nid / 2 % side })
	everyone := fmt.Sprintf("nid[00000-%05d]", nodes-1)

	// A group's routers stand a quarter of the machine apart, and groups 2n and 2n+1 back each other.
	members := func(group int) (nids []int) {
		for i := range groupSize {
			nids = append(nids, spots[group+i*groups])
		}
		return nids
	}
	net := func(group int) string { return fmt.Sprint("o2ib", 1+group) }
	var routers, nids strings.Builder
	for group := range groups {
		list := nodeList(members(group))
		fmt.Fprintf(&routers, "\n  - {names: %q, nets: [%s, %s], leaf: leaf%02d, bandwidth: 2000MB/s}", list, net(group), net(group^1), group/2)
		fmt.Fprintf(&nids, "\n  - {nodes: %q, nid: \"10.10.%d.[101-104]@%s\"}", list, group, net(group))
		fmt.Fprintf(&nids, "\n  - {nodes: %q, nid: \"10.10.%d.[111-114]@%s\"}", list, group^1, net(group^1))
		f.route(net(group), 0, members(group), everyone)
		f.route(net(group), 1, members(group^1), everyone)
	}
	for i := range metadataRouters / 2 {
		pair := spots[groups*groupSize+2*i:][:2]
		fmt.Fprintf(&routers, "\n  - {names: %q, nets: [o2ib%d], bandwidth: 2000MB/s}", nodeList(pair), 1001+i)
		fmt.Fprintf(&nids, "\n  - {nodes: %q, nid: \"10.11.%d.[101-102]@o2ib%d\"}", nodeList(pair), i, 1001+i)
		f.route(fmt.Sprint("o2ib", 1001+i), 0, pair, everyone)
	}
	f.line("%s\nnids:\n  - {nid: \"{n}@gni\"}%s\nrouters:%s\nfilesystems:", blueWatersHead, &nids, &routers)

	first := 0
	for i, fs := range []struct {
		name   string
		groups int
	}{{"scratch", 120}, {"home", 12}, {"projects", 12}} {
		f.line("  - name: %s", fs.name)
		f.line("    ost_bandwidth: 680MB/s # scratch's 980 GB/s over its 1,440 OSTs")
		f.line("    ost_capacity: 14500GB # about its 21 PB over the same")
		f.line("    server_bandwidth: 2720MB/s # guess: what its four OSTs give")
		f.line("    metadata:\n      - {name: %s-mds, net: o2ib%d, nids: [10.11.%d.1@o2ib%[2]d]}\n    servers:", fs.name, 1001+i, i)
		for server := range fs.groups * groupServers {
			group := first + server/groupServers
			f.line("      - {name: %s-oss%03d, net: %s, leaf: leaf%02d, nids: [10.10.%d.%d@%[3]s], osts: [%[7]s]}",
				fs.name, server, net(group), group/2, group, 1+server%groupServers, indices(server, serverOSTs, fs.groups*groupServers))
		}
		first += fs.groups
	}
}
