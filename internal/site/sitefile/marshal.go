package sitefile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// Marshal writes a site as site.yaml, nodes.csv and, if it has routers, routes.csv.
// For a site that came from files, Parse returns an equal one, with the same IDs.
func Marshal(s *site.Site) (Bundle, error) {
	doc := siteDocument{Version: formatVersion, Name: s.Name, ReturnPath: string(s.ReturnPath), Fabric: s.Fabric.Config(), Nodes: "nodes.csv"}
	doc.Fabric.Injection, doc.ClientBandwidth = textfile.Rate(s.Injection), textfile.Rate(s.ClientBandwidth)
	doc.Ports, doc.Failover = portsOf(s), failoverOf(s)
	if s.ClientVersion+s.ServerVersion != "" {
		doc.Lustre = &versions{Clients: s.ClientVersion, Servers: s.ServerVersion}
	}
	for run := range runs(s.Leaves, func(a, b site.Leaf) bool { return a.Uplink == b.Uplink }) {
		doc.Leaves = append(doc.Leaves, leafGroup{Names: hostlist.Compress(namesOf(run, leafName)), Uplink: textfile.Rate(run[0].Uplink)})
	}
	for run := range runs(s.Controllers, func(a, b site.Controller) bool { return a.Bandwidth == b.Bandwidth }) {
		doc.Controllers = append(doc.Controllers, controllerGroup{Names: hostlist.Compress(namesOf(run, controllerName)), Bandwidth: textfile.Rate(run[0].Bandwidth)})
	}
	alike := func(a, b site.Router) bool {
		return a.Leaf == b.Leaf && a.Bandwidth == b.Bandwidth && slices.Equal(a.Nets, b.Nets)
	}
	for run := range runs(s.Routers, alike) {
		doc.Routers = append(doc.Routers, routerGroup{Names: hostlist.Compress(namesOf(run, routerName)), Nets: netNames(s, run[0].Nets),
			Leaf: nameAt(s.Leaves, run[0].Leaf, leafName), Bandwidth: textfile.Rate(run[0].Bandwidth)})
	}
	for i := range s.Filesystems {
		if len(s.Filesystems[i].OSTs) == 0 {
			return nil, fmt.Errorf("file system %s has no OSTs", s.Filesystems[i].Name)
		}
		doc.Filesystems = append(doc.Filesystems, filesystemOf(s, i))
	}
	bundle := Bundle{doc.Nodes: marshalNodes(s)}
	if len(s.Routers) > 0 {
		doc.Routes = "routes.csv"
		bundle[doc.Routes] = MarshalRoutes(s, s.Routes)
	}
	bundle[mainFile] = textfile.EncodeYAML(doc)
	return bundle, nil
}

func portsOf(s *site.Site) (groups []portGroup) {
	names := map[float64][]string{}
	for _, node := range s.Nodes {
		if node.Injection > 0 {
			names[node.Injection] = append(names[node.Injection], node.Name)
		}
	}
	for _, rate := range slices.Sorted(maps.Keys(names)) {
		groups = append(groups, portGroup{Nodes: hostlist.Compress(names[rate]), Bandwidth: textfile.Rate(rate)})
	}
	return groups
}

func marshalNodes(s *site.Site) []byte {
	hasNIDs := slices.ContainsFunc(s.Nodes, func(n site.Node) bool { return len(n.NIDs) > 0 })
	records := [][]string{nodeColumns(s.Fabric)}
	if hasNIDs {
		records[0] = append(records[0], "nids")
	}
	for _, node := range s.Nodes {
		record := append([]string{node.Name, string(node.Role)}, fabric.Address(s.Fabric, node.Place)...)
		if hasNIDs {
			record = append(record, strings.Join(node.NIDs, " "))
		}
		records = append(records, record)
	}
	return csvOf(records)
}

func filesystemOf(s *site.Site, number int) filesystem {
	fs := &s.Filesystems[number]
	doc := filesystem{Name: fs.Name, MaxStripes: fs.MaxStripes, Overstriping: fs.Overstriping, Reserve: new(share(fs.Reserve)), PlainPool: fs.PlainPool}
	for _, c := range fs.Layout {
		doc.Layout = append(doc.Layout, component{End: textfile.Size(max(0, c.End)), StripeCount: c.StripeCount,
			StripeSize: textfile.Size(c.StripeSize), Pool: c.Pool, OnMDT: c.OnMDT, ExtensionSize: textfile.Size(c.ExtensionSize)})
	}
	if len(fs.Pools) > 0 {
		doc.Pools = map[string][]span{}
		for name, indices := range fs.Pools {
			doc.Pools[name] = spansOf(indices)
		}
	}
	for _, id := range fs.Metadata {
		server := serverOf(s, id)
		doc.Metadata = append(doc.Metadata, metadataServer{Name: server.Name, Net: server.Net, Leaf: server.Leaf, NIDs: server.NIDs})
	}

	var osts []site.OST
	indices, serving := map[site.ServerID][]int{}, map[site.ServerID]bool{}
	usual := s.OSTs[fs.OSTs[0]]
	for _, id := range fs.OSTs {
		ost := s.OSTs[id]
		osts, indices[ost.Server] = append(osts, ost), append(indices[ost.Server], ost.Index)
		if ost.Capacity == 0 {
			usual.Capacity = 0 // an exception cannot say that a capacity is unknown
		}
	}
	doc.OSTBandwidth, doc.OSTCapacity = textfile.Rate(usual.Bandwidth), textfile.Size(usual.Capacity)
	doc.OSTReadBandwidth = textfile.Rate(usual.ReadBandwidth)
	alike := func(a, b site.OST) bool {
		return a.Bandwidth == b.Bandwidth && a.ReadBandwidth == b.ReadBandwidth && a.Capacity == b.Capacity
	}
	for run := range runs(osts, alike) {
		if !alike(run[0], usual) {
			var group []int
			for _, ost := range run {
				group = append(group, ost.Index)
			}
			doc.OSTs = append(doc.OSTs, ostGroup{Indices: spansOf(group), Bandwidth: textfile.Rate(run[0].Bandwidth),
				ReadBandwidth: textfile.Rate(run[0].ReadBandwidth), Capacity: textfile.Size(run[0].Capacity)})
		}
	}

	for _, ost := range s.OSTs {
		serving[ost.Server] = true
	}
	for id := range site.ServerID(len(s.Servers)) {
		if server := serverOf(s, id); len(indices[id]) > 0 || number == 0 && !serving[id] && server.Bandwidth > 0 {
			server.OSTs = spansOf(indices[id])
			doc.Servers = append(doc.Servers, server)
		}
	}
	return doc
}

func serverOf(s *site.Site, id site.ServerID) objectServer {
	server := s.Servers[id]
	return objectServer{Name: server.Name, Net: nameAt(s.Nets, server.Net, netName), Leaf: nameAt(s.Leaves, server.Leaf, leafName),
		Controller: nameAt(s.Controllers, server.Controller, controllerName), NIDs: server.NIDs, Bandwidth: textfile.Rate(server.Bandwidth)}
}

func netNames(s *site.Site, nets []site.NetID) []string {
	return namesOf(nets, func(id site.NetID) string { return s.Nets[id].Name })
}

// nameAt returns "" for site.None.
func nameAt[T any, ID ~int32](items []T, id ID, name func(T) string) string {
	if id == site.None {
		return ""
	}
	return name(items[id])
}

// runs yields the longest stretches of neighbours that are alike.
func runs[T any](items []T, alike func(a, b T) bool) func(yield func([]T) bool) {
	return func(yield func([]T) bool) {
		for start, i := 0, 1; i <= len(items); i++ {
			if i == len(items) || !alike(items[start], items[i]) {
				if !yield(items[start:i]) {
					return
				}
				start = i
			}
		}
	}
}
