package main

import (
	"fmt"
	"math"
	"strings"

	"ostler.example/ostler/internal/site/sitefile"
)

// The shape of the machine's storage side.
const (
	storageNets   = 8
	routersPerNet = 6
	serversPerNet = 6
	backups       = 2
	otherAgents   = storageNets * (routersPerNet + serversPerNet)
)

func routerName(net, index int) string { return fmt.Sprint("router", net*routersPerNet+index) }

// failoverSite returns a torus with so many agents in all. Each client has one router of each net and
// two backups, and servers follow that choice by rules, so a death changes routes and rules alike.
func failoverSite(agents int) (bundle sitefile.Bundle, names []string) {
	const routers = storageNets * routersPerNet
	clients := agents - otherAgents
	side := int(math.Ceil(math.Cbrt(float64(clients))))
	var document, nodes, routes strings.Builder

	nodes.WriteString("name,role,x,y,z\n")
	addNode := func(name, role string, place int) {
		names = append(names, name)
		fmt.Fprintf(&nodes, "%s,%s,%d,%d,%d\n", name, role, place/side/side, place/side%side, place%side)
	}
	for i := range routers {
		addNode(fmt.Sprint("router", i), "router", (i%routersPerNet*storageNets+i/routersPerNet)*clients/routers)
	}
	for i := range clients {
		addNode(fmt.Sprint("client", i), "compute", i)
	}

	document.WriteString("version: 1\nname: failover\nlustre: {clients: 2.15.8, servers: 2.15.8}\nreturn_path: pinned\n")
	document.WriteString("nodes: nodes.csv\nroutes: routes.csv\nfabric:\n  injection: 5GB/s\n  torus:\n")
	for _, axis := range "xyz" {
		fmt.Fprintf(&document, "    - {axis: %c, size: %d, wrap: true, bandwidth: 4GB/s}\n", axis, side)
	}
	var nids, routerGroups, servers strings.Builder
	fmt.Fprintf(&nids, "  - {nodes: \"router[0-%d]\", nid: \"[1-%d]@gni\"}\n", routers-1, routers)
	fmt.Fprintf(&nids, "  - {nodes: \"client[0-%d]\", nid: \"[100-%d]@gni\"}\n", clients-1, 99+clients)
	routes.WriteString("net,priority,routers,clients\n")
	for net := range storageNets {
		own, name := fmt.Sprintf("router[%d-%d]", net*routersPerNet, (net+1)*routersPerNet-1), fmt.Sprint("o2ib", net+1)
		fmt.Fprintf(&nids, "  - {nodes: %q, nid: \"10.%d.1.[1-%d]@%s\"}\n", own, net, routersPerNet, name)
		fmt.Fprintf(&routerGroups, "  - {names: %q, nets: [%s], bandwidth: 2GB/s}\n", own, name)
		for i := range serversPerNet {
			index := net*serversPerNet + i
			names = append(names, fmt.Sprint("oss", index))
			fmt.Fprintf(&servers, "      - {name: oss%d, net: %s, nids: [10.%d.0.%d@%[2]s], osts: [%[1]d]}\n", index, name, net, i+1)
		}
		for i := range routersPerNet {
			for rank := range 1 + backups {
				fmt.Fprintf(&routes, "%s,%d,%s,client[%d-%d]\n", name, 10*rank, routerName(net, (i+rank)%routersPerNet),
					i*clients/routersPerNet, (i+1)*clients/routersPerNet-1)
			}
		}
	}
	fmt.Fprintf(&document, "nids:\n%srouters:\n%sfilesystems:\n  - name: scratch\n    ost_bandwidth: 1GB/s\n    server_bandwidth: 3GB/s\n    servers:\n%s",
		&nids, &routerGroups, &servers)
	return sitefile.Bundle{"site.yaml": []byte(document.String()), "nodes.csv": []byte(nodes.String()), "routes.csv": []byte(routes.String())}, names
}
