package preset

import "fmt"

const lumiHead = `# In the shape of LUMI (EuroHPC, at CSC), after its user guide of October 2024 and its course of May 2024.
# Published there: the compute nodes, their ports and groups, the bandwidth between partitions, each file system's
# servers, OSTs, size and peak, and a default of one stripe.
# Guesses: the storage's groups, every node's switch, the servers' names and pairs, and the OSTs' numbering.
# Left out: the MDSs and the login nodes.
version: 1
name: lumi
fabric:
  injection: 25GB/s # a LUMI-C node's one port
  dragonfly:
    routing: adaptive
    groups: 38 # LUMI-C is 0-7 and LUMI-G 8-31; guess: LUMI-P is 32-35 and LUMI-F 36-37
    slots: 32
    slot_bandwidth: 25GB/s # guess: one cable
    global_links: 2 # between a compute group and a LUMI-P file system
    global_bandwidth: 25GB/s
    small_groups:
      - {groups: [0-7, 32-37], slots: 16}
    bundles: # the published totals, taken as both ways together, over the pairs of groups
      - {between: [0-7], links: 16}
      - {between: [8-31], links: 20}
      - {between: [0-7], and: [8-31, 36-37], links: 4}
      - {between: [8-31], and: [36-37], links: 3}
      - {between: [32-37], links: 1}
nodes: nodes.csv
ports:
  - {nodes: "nid[005000-007977]", bandwidth: 100GB/s} # LUMI-G's four ports
  - {nodes: "p[1-4]oss[00-15],f1oss[00-71]", bandwidth: 50GB/s} # guess: two ports
client_bandwidth: 25GB/s # guess: one port's worth; measure it with IOR on one node
failover:
  - {servers: "p[1-4]oss[00-15],f1oss[00-71]", set_size: 2}
filesystems:`

func lumi(f *files) {
	f.line(lumiHead)
	f.nodes.WriteString(dragonflyColumns)
	for group := range 8 {
		f.fillGroup("nid%06d", "compute", 1000+256*group, 256, group, 16)
	}
	for i := range 24 {
		count := 124
		if i == 23 {
			count = 126
		}
		f.fillGroup("nid%06d", "compute", 5000+124*i, count, 8+i, 32)
	}
	for n := 1; n <= 4; n++ {
		f.line(`  - name: lustrep%d
    ost_bandwidth: 7.5GB/s # 240 GB/s over 32 OSTs
    ost_capacity: 562TB # 18 PB
    server_bandwidth: 15GB/s # guess: both of its OSTs at once
    layout: [{stripe_count: 1, stripe_size: 1MiB}]
    servers:`, n)
		for i := range 16 {
			f.line("      - {name: p%doss%02d, osts: [%s]}", n, i, indices(2*i, 2, 1))
		}
		f.fillGroup(fmt.Sprintf("p%doss%%02d", n), "server", 0, 16, 31+n, 16)
	}
	f.line(`  - name: lustref1
    ost_bandwidth: 27.8GB/s # 2 TB/s over 72 OSTs
    ost_capacity: 121TiB
    server_bandwidth: 27.8GB/s # guess
    layout: [{stripe_count: 1, stripe_size: 1MiB}] # guess: as on LUMI-P
    servers:`)
	for i := range 72 {
		f.line("      - {name: f1oss%02d, osts: [%d]}", i, i)
	}
	for half := range 2 {
		f.fillGroup("f1oss%02d", "server", 36*half, 36, 36+half, 16)
	}
}

const frontierHead = `# In the shape of Frontier and its file system Orion (OLCF), after OLCF's user guide and storage pages of July 2026
# and Glenn Lockwood's notes of October 2024. Published there: the cabinets, ports and groups, the servers and their
# pairs, the tiers' sizes and peaks, the pools, the default layout, and the rules for striping.
# Guesses: the OSTs of each tier and their numbering, every node's switch, and all names.
# Left out: the MDSs, and the routers for other clusters.
version: 1
name: frontier
fabric:
  injection: 100GB/s # a compute node's four ports
  dragonfly:
    routing: adaptive
    groups: 82 # 77 cabinets of 128 nodes, then five groups of storage
    slots: 32
    slot_bandwidth: 25GB/s
    global_links: 2 # guess, for the storage's groups
    global_bandwidth: 25GB/s
    small_groups:
      - {groups: [77-81], slots: 16}
    bundles:
      - {between: [0-76], links: 4}
nodes: nodes.csv
ports:
  - {nodes: "oss[000-449]", bandwidth: 50GB/s}
client_bandwidth: 25GB/s # guess: one port's worth; measure it with IOR on one node
failover:
  - {servers: "oss[000-449]", set_size: 2}
filesystems:
  - name: orion
    ost_bandwidth: 5.1GB/s # 4.6 TB/s over 900 disk OSTs
    ost_read_bandwidth: 6.1GB/s # 5.5 TB/s
    ost_capacity: 754TB # 679 PB
    server_bandwidth: 32GB/s # guess: about all three of its OSTs at once
    osts:
      - {indices: [900-1349], bandwidth: 22.2GB/s, capacity: 25TB} # 10 TB/s and 11.5 PB over 450 flash OSTs
    pools:
      capacity: [0-899]
      performance: [900-1349]
    plain_pool: capacity
    max_stripes: 450
    layout:
      - {end: 256KiB, on_mdt: true}
      - {end: 8MiB, stripe_count: 1, stripe_size: 1MiB, pool: performance, extension_size: 64MiB}
      - {end: 128GiB, stripe_count: 1, stripe_size: 1MiB, pool: capacity, extension_size: 16GiB}
      - {stripe_count: 8, stripe_size: 1MiB, pool: capacity, extension_size: 256GiB}
    servers:`

func frontier(f *files) {
	const cabinets, servers, storageGroups = 77, 450, 5
	f.line(frontierHead)
	f.nodes.WriteString(dragonflyColumns)
	for group := range cabinets {
		f.fillGroup("frontier%05d", "compute", 1+128*group, 128, group, 32)
	}
	// The pairs go to the storage groups in turn. Were neighbouring OSTs in one group,
	// a plan could gain over round robin from this guess alone.
	for i := range servers {
		pair := i / 2
		f.line("      - {name: oss%03d, osts: [%s]}", i, indices(i, 3, servers))
		fmt.Fprintf(&f.nodes, "oss%03d,server,%d,0,%d\n", i, cabinets+pair%storageGroups, (2*(pair/storageGroups)+i%2)%16)
	}
}

const dragonflyColumns = "name,role,group,chassis,slot\n"

// fillGroup spreads count nodes, numbered from first, evenly over the switches of a dragonfly's group.
func (f *files) fillGroup(nameFormat, role string, first, count, group, slots int) {
	for i := range count {
		fmt.Fprintf(&f.nodes, nameFormat+",%s,%d,0,%d\n", first+i, role, group, i*slots/count)
	}
}
