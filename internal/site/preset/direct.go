package preset

import "fmt"

const krakenHead = `# Kraken (Cray XT5 at NICS), after Crosby, "Performance Characteristics of the Lustre File System on the
# Cray XT5 with Respect to Application I/O Patterns", 2009. Published there: the torus, the counts,
# 30 GB/s in all, set by the servers, and that the servers are spread evenly along two axes.
# Guesses: which two axes, where the other service nodes stand, and all names.
version: 1
name: kraken
fabric: # guess: what was measured on Jaguar, which has the same network
  injection: 1705MB/s
  torus:
    - {axis: x, size: 22, wrap: true, bandwidth: 3020MB/s}
    - {axis: y, size: 16, wrap: true, bandwidth: 3020MB/s}
    - {axis: z, size: 24, wrap: true, bandwidth: 3020MB/s}
  order: [x+, y+, z+, x-, y-, z-]
nodes: nodes.csv
filesystems:
  - name: scratch
    ost_bandwidth: 180MB/s # guess: as on Jaguar
    ost_capacity: 7200GB
    server_bandwidth: 625MB/s # 30 GB/s over 48 servers
    max_stripes: 160 # the limit of Lustre 1.6
    servers:`

func kraken(f *files) {
	const sizeY, sizeZ, places, clients, servers = 16, 24, 22 * 16 * 24, 8253, 48
	f.line(krakenHead)
	roles := map[int]string{}
	for i := range servers {
		nid := i/6*2*sizeZ + i%6*4 // a grid of 8 by 6 in the plane x=0
		roles[nid] = "server"
		f.line("      - {name: %s, osts: [%s]}", nodeName(nid), indices(i, 7, servers))
	}
	for nid := 0; len(roles) < places-clients; nid++ {
		if roles[nid] == "" {
			roles[nid] = "service"
		}
	}
	f.crayNodes(places, roles, box(sizeY, sizeZ))
}

const redStormHead = `# Red Storm (Sandia), after Laros, "Experiences with IO Performance Analysis on Red Storm", 2007.
# Published there: the counts, the links, and 195 MB/s through each of a server's two ports, which lead to
# controllers of four ports. Guesses: the mesh's shape, the servers' places at its two ends, and all names.
# Simplified: both of a server's ports lead to one controller here, and to two in the machine.
version: 1
name: red-storm
fabric:
  injection: 1100MB/s # guess
  torus:
    - {axis: x, size: 29, wrap: false, bandwidth: 2100MB/s}
    - {axis: y, size: 20, wrap: false, bandwidth: 2100MB/s}
    - {axis: z, size: 24, wrap: false, bandwidth: 2100MB/s}
nodes: nodes.csv
controllers:
  - {names: "ddn[00-79]", bandwidth: 800MB/s}
filesystems:
  - name: scratch
    ost_bandwidth: 195MB/s
    server_bandwidth: 400MB/s # two ports of 2 Gb/s
    servers:`

func redStorm(f *files) {
	const sizeY, sizeZ, plane, places, servers = 20, 24, 20 * 24, 29 * 20 * 24, 160
	f.line(redStormHead)
	roles := map[int]string{}
	for i := range plane {
		roles[i], roles[places-plane+i] = "service", "service"
	}
	for i, spot := range scatter(servers, 2*plane) {
		nid := spot/plane*(places-plane) + spot%plane
		roles[nid] = "server"
		f.line("      - {name: %s, controller: ddn%02d, osts: [%s]}", nodeName(nid), i/2, indices(i, 2, servers))
	}
	f.crayNodes(places, roles, box(sizeY, sizeZ))
}

func fatTree(f *files) {
	f.site.WriteString(`# A made-up cluster to copy from; every figure is a guess at a typical one.
# 256 nodes with 200 Gb/s ports stand on eight leaves, and the servers on two more. There are no routers.
version: 1
name: fat-tree
lustre: {clients: 2.15.8, servers: 2.15.8}
fabric:
  injection: 200Gb/s
  tree:
    # 32 nodes share 4 x 4 cables, so the uplinks are oversubscribed 2:1.
    - {switches: "leaf[1-8]", uplinks: "spine[1-4]", bandwidth: 800Gb/s}
    - {switches: "storage[1-2]", uplinks: "spine[1-4]", bandwidth: 200Gb/s}
nodes: nodes.csv
nids:
  - {nodes: "cn[001-256]", nid: "10.1.[1-8].[1-32]@o2ib"}
  - {nodes: "oss[1-8],mds[1-2]", nid: "10.1.100.[1-10]@o2ib"}
controllers:
  - {names: "array[1-4]", bandwidth: 40GB/s}
filesystems:
  - name: scratch
    ost_bandwidth: 6GB/s
    ost_capacity: 120TiB
    server_bandwidth: 22GB/s
    overstriping: true
    reserve: 5%
    layout:
      - {end: 1GiB, stripe_count: 1, stripe_size: 1MiB}
      - {end: 64GiB, stripe_count: 4, stripe_size: 4MiB}
      - {stripe_count: 16, stripe_size: 16MiB}
    pools:
      flash: [0-7]
      disk: [8-31]
    metadata:
      - {name: mds1}
      - {name: mds2}
    servers:
`)
	for i := range 8 {
		f.line("      - {name: oss%d, controller: array%d, osts: [%s]}", 1+i, 1+i/2, indices(i, 4, 8))
	}
	f.line("    osts:\n      - {indices: [0-7], bandwidth: 12GB/s, capacity: 30TiB}")
	f.nodes.WriteString("name,role,switch\n")
	for leaf := range 8 {
		fmt.Fprintf(&f.nodes, "cn[%03d-%03d],compute,leaf%d\n", 32*leaf+1, 32*leaf+32, leaf+1)
	}
	f.nodes.WriteString("oss[1-4],server,storage1\noss[5-8],server,storage2\nmds1,server,storage1\nmds2,server,storage2\nlogin[1-2],service,storage1\n")
}
