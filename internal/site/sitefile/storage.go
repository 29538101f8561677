package sitefile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// addServers numbers the servers with OSTs first, then the standbys, then those for metadata only.
// That order does not depend on which file system lists a standby, so Marshal keeps it.
func (b *builder) addServers() error {
	for _, withOSTs := range []bool{true, false} {
		for _, fs := range b.doc.Filesystems {
			for _, server := range fs.Servers {
				server.Bandwidth = cmp.Or(server.Bandwidth, fs.ServerBandwidth)
				if server.Bandwidth <= 0 {
					return server.Pos.Errorf("bandwidth", "server %.60s needs a bandwidth above zero; give it here, or as server_bandwidth for its file system", server.Name)
				}
				if withOSTs == (len(server.OSTs) > 0) {
					if err := b.addServer(server); err != nil {
						return err
					}
				}
			}
		}
	}
	for _, fs := range b.doc.Filesystems {
		for _, m := range fs.Metadata {
			if err := b.addServer(objectServer{Pos: m.Pos, Name: m.Name, Net: m.Net, Leaf: m.Leaf, NIDs: m.NIDs}); err != nil {
				return err
			}
			b.Servers[b.servers[m.Name]].Metadata = true
		}
	}
	return nil
}

// addServer adds a server, or checks a further mention of one, which may leave out what is known.
func (b *builder) addServer(doc objectServer) error {
	server, key, err := b.parseServer(doc)
	if err != nil {
		return doc.Pos.Errorf(key, "%w", err)
	}
	if id, known := b.servers[doc.Name]; known {
		first := b.Servers[id]
		if doc.Net != "" && server.Net != first.Net || doc.Leaf != "" && server.Leaf != first.Leaf ||
			doc.Controller != "" && server.Controller != first.Controller || doc.Bandwidth > 0 && server.Bandwidth != first.Bandwidth ||
			len(doc.NIDs) > 0 && !slices.Equal(server.NIDs, first.NIDs) {
			return doc.Pos.Errorf("name", "server %s is described differently on line %d; make the two agree, or rename one", doc.Name, b.serverEntries[id].Line("name"))
		}
		return nil
	}
	if len(b.Servers) == MaxServers {
		return doc.Pos.Errorf("name", "the site has more than %d servers, the limit", MaxServers)
	}
	if server.Net == site.None {
		if err := b.attach(&server); err != nil {
			return doc.Pos.Errorf("name", "%w", err)
		}
	} else if server.Bandwidth > 0 {
		b.Nets[server.Net].Managed = true
	}
	b.servers[doc.Name] = site.ServerID(len(b.Servers))
	b.Servers, b.serverEntries = append(b.Servers, server), append(b.serverEntries, doc.Pos)
	return nil
}

// attach makes a server a node of the fabric. The two are one host, with one list of NIDs.
func (b *builder) attach(server *site.Server) error {
	id, ok := b.Node(server.Name)
	if !ok {
		return fmt.Errorf("server %s has no net and is not in the nodes file; give its net if routers lead to it, or else add it there", server.Name)
	}
	node := &b.Nodes[id]
	if len(node.NIDs) == 0 {
		node.NIDs = server.NIDs
	} else if len(server.NIDs) > 0 && !slices.Equal(server.NIDs, node.NIDs) {
		return fmt.Errorf("server %s has other NIDs as a node, %v; give them in one place", server.Name, node.NIDs)
	}
	server.Node, server.NIDs = id, node.NIDs
	return nil
}

// parseServer returns, with an error, the key at fault.
func (b *builder) parseServer(doc objectServer) (server site.Server, key string, err error) {
	server = site.Server{Name: doc.Name, Net: site.None, Node: site.None, Controller: site.None, Bandwidth: float64(doc.Bandwidth)}
	if err := textfile.CheckName(doc.Name); err != nil {
		return server, "name", err
	}
	server.Leaf, err = b.leaf(doc.Leaf)
	if err != nil {
		return server, "leaf", err
	}
	server.NIDs, err = parseNIDs(doc.NIDs)
	if err != nil {
		return server, "nids", err
	}
	var known bool
	if doc.Controller != "" {
		server.Controller, known = b.controllers[doc.Controller]
		if !known {
			return server, "controller", fmt.Errorf("controllers has no %.40q; %s", doc.Controller, suggest(doc.Controller, b.Controllers, controllerName))
		}
	}
	if doc.Net != "" {
		net, _ := nid.ParseNet(doc.Net)
		server.Net, known = b.nets[net]
		if !known {
			return server, "net", fmt.Errorf("no router serves net %.40q; add it to the nets of its routers, or leave net out if the server is a node of the fabric", doc.Net)
		}
		if len(server.NIDs) > 0 && !slices.ContainsFunc(server.NIDs, func(text string) bool { return nid.Net(text) == net }) {
			return server, "nids", fmt.Errorf("server %s has no NID on its net %s; correct one of the two", doc.Name, doc.Net)
		}
	}
	return server, "", nil
}

func (b *builder) addFilesystems() error {
	if len(b.doc.Filesystems) == 0 || len(b.doc.Filesystems) > 256 {
		return b.doc.Pos.Errorf("filesystems", "a site has 1 to 256 file systems")
	}
	for _, doc := range b.doc.Filesystems {
		fs := site.Filesystem{Name: doc.Name, MaxStripes: cmp.Or(doc.MaxStripes, maxStripes), Overstriping: doc.Overstriping, Reserve: defaultReserve, PlainPool: doc.PlainPool}
		switch err := textfile.CheckName(doc.Name); {
		case err != nil:
			return doc.Pos.Errorf("name", "%w", err)
		case b.Filesystem(doc.Name) != nil:
			return doc.Pos.Errorf("name", "file system %s is listed twice; join the two", doc.Name)
		case doc.OSTBandwidth <= 0:
			return doc.Pos.Errorf("ost_bandwidth", "ost_bandwidth must be above zero")
		case fs.MaxStripes < 1 || fs.MaxStripes > maxStripes:
			return doc.Pos.Errorf("max_stripes", "max_stripes must be 1 to %d, Lustre's limit", maxStripes)
		case doc.Reserve != nil:
			fs.Reserve = float64(*doc.Reserve)
		}
		for _, server := range doc.Metadata {
			if id := b.servers[server.Name]; !slices.Contains(fs.Metadata, id) {
				fs.Metadata = append(fs.Metadata, id)
			}
		}
		osts, err := b.addOSTs(doc)
		if err != nil {
			return err
		}
		fs.Pools, err = parsePools(doc, osts)
		if err != nil {
			return err
		}
		if fs.PlainPool != "" && len(fs.Pools[fs.PlainPool]) == 0 {
			return doc.Pos.Errorf("plain_pool", "file system %s has no pool %.40q with OSTs in it; list its OSTs under pools", doc.Name, fs.PlainPool)
		}
		fs.Layout, err = parseLayout(doc.Layout, fs.MaxStripes)
		if err != nil {
			return err
		}
		b.Filesystems = append(b.Filesystems, fs)
	}
	return nil
}

// addOSTs adds a file system's OSTs by rising index, and returns them by index.
func (b *builder) addOSTs(doc filesystem) (map[int]*site.OST, error) {
	osts := map[int]*site.OST{}
	for _, server := range doc.Servers {
		for _, index := range expand(server.OSTs) {
			if other := osts[index]; other != nil {
				return nil, server.Pos.Errorf("osts", "OST %d is already on %s; list it once, under its usual server", index, b.Servers[other.Server].Name)
			}
			osts[index] = &site.OST{Filesystem: len(b.Filesystems), Index: index, Server: b.servers[server.Name],
				Bandwidth: float64(doc.OSTBandwidth), ReadBandwidth: float64(doc.OSTReadBandwidth), Capacity: int64(doc.OSTCapacity)}
		}
	}
	if len(osts) == 0 {
		return nil, doc.Pos.Errorf("servers", "file system %s has no OSTs; list each server's under osts", doc.Name)
	} else if len(b.OSTs)+len(osts) > MaxOSTs {
		return nil, doc.Pos.Errorf("servers", "the site has more than %d OSTs, the limit", MaxOSTs)
	}
	seen := map[int]bool{}
	for _, group := range doc.OSTs {
		for _, index := range expand(group.Indices) {
			ost := osts[index]
			if ost == nil || seen[index] {
				return nil, group.Pos.Errorf("indices", "OST %d is on no server of %s, or is listed twice here; remove it", index, doc.Name)
			}
			seen[index] = true
			if group.Bandwidth > 0 || group.ReadBandwidth > 0 { // The file system's figure for reads is that of other OSTs.
				ost.ReadBandwidth = float64(group.ReadBandwidth)
			}
			ost.Bandwidth, ost.Capacity = cmp.Or(float64(group.Bandwidth), ost.Bandwidth), cmp.Or(int64(group.Capacity), ost.Capacity)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(osts)) {
		b.OSTs = append(b.OSTs, *osts[index])
	}
	return osts, nil
}

func parsePools(doc filesystem, osts map[int]*site.OST) (map[string][]int, error) {
	if len(doc.Pools) == 0 {
		return nil, nil
	} else if len(doc.Pools) > 256 {
		return nil, doc.Pos.Errorf("pools", "file system %s has more than 256 pools, the limit", doc.Name)
	}
	pools := map[string][]int{}
	for _, name := range slices.Sorted(maps.Keys(doc.Pools)) {
		if err := textfile.CheckName(name); err != nil {
			return nil, doc.Pos.Errorf("pools", "%w", err)
		}
		indices := expand(doc.Pools[name])
		slices.Sort(indices)
		for i, index := range indices {
			if osts[index] == nil || i > 0 && index == indices[i-1] {
				return nil, doc.Pos.Errorf("pools", "pool %s has OST %d, which is on no server of %s or is listed twice; remove it", name, index, doc.Name)
			}
		}
		pools[name] = indices
	}
	return pools, nil
}

func parseLayout(components []component, maxCount int) (layout []site.Component, err error) {
	const stripeUnit = 64 << 10
	var start int64
	for i, doc := range components {
		c := site.Component{End: cmp.Or(int64(doc.End), -1), StripeCount: doc.StripeCount, StripeSize: int64(doc.StripeSize), Pool: doc.Pool, OnMDT: doc.OnMDT,
			ExtensionSize: int64(doc.ExtensionSize)}
		if !c.OnMDT {
			c.StripeCount, c.StripeSize = cmp.Or(c.StripeCount, 1), cmp.Or(c.StripeSize, 1<<20)
		}
		switch last := i == len(components)-1; {
		case last != (c.End == -1):
			return nil, doc.Pos.Errorf("end", "every component but the last needs an end; the last has none, since it runs to the end of the file")
		case !last && (c.End <= start || c.End%stripeUnit != 0):
			return nil, doc.Pos.Errorf("end", "end must be past the end of the component before, and a multiple of 64KiB")
		case c.OnMDT && (i > 0 || last):
			return nil, doc.Pos.Errorf("on_mdt", "only the first of several components can be on the MDT")
		case c.StripeCount < -1 || c.StripeCount > maxCount:
			return nil, doc.Pos.Errorf("stripe_count", "stripe_count must be 1 to %d, or -1 for all OSTs", maxCount)
		case c.StripeSize%stripeUnit != 0 || c.StripeSize >= 4<<30:
			return nil, doc.Pos.Errorf("stripe_size", "stripe_size must be a multiple of 64KiB below 4GiB; write MiB, not MB")
		case c.ExtensionSize != 0 && (c.OnMDT || c.ExtensionSize%stripeUnit != 0):
			return nil, doc.Pos.Errorf("extension_size", "extension_size is for a component on OSTs, and must be a multiple of 64KiB; write MiB, not MB")
		case c.Pool != "" && textfile.CheckName(c.Pool) != nil:
			return nil, doc.Pos.Errorf("pool", "%w", textfile.CheckName(c.Pool))
		}
		layout, start = append(layout, c), c.End
	}
	return layout, nil
}
