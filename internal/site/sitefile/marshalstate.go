package sitefile

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// MarshalState writes what sets a state apart from an idle, healthy one, so that ParseState returns
// the same state bit for bit. Loads below zero, which only rounding leaves, are written as none,
// and so are the streams of an idle resource.
func MarshalState(state *site.State) ([]byte, error) {
	s := state.Site
	for r, load := range state.Load {
		if sum := load + state.Streams[r].Count; math.IsNaN(sum) || math.IsInf(sum, 0) {
			return nil, fmt.Errorf("the load of %s is %v in %v streams", s.Describe(site.Resource(r)), load, state.Streams[r].Count)
		}
	}
	load := func(kind site.Kind, id int) textfile.Rate {
		return textfile.Rate(max(0, state.Load[s.Resource(kind, id)]))
	}
	count := func(kind site.Kind, id int) streams {
		known := state.Streams[s.Resource(kind, id)]
		if load(kind, id) == 0 || known.Count <= 0 {
			return streams{}
		}
		return streams(known)
	}
	portOf := func(name string, out, in site.Kind, id int) portState {
		return portState{Name: name, Out: load(out, id), In: load(in, id), OutStreams: count(out, id), InStreams: count(in, id)}
	}
	doc := stateDocument{Version: formatVersion, LoadMayEnd: state.LoadMayEnd}
	for link := range fabric.Link(s.Fabric.Links()) {
		if from, _ := s.Fabric.Ends(link); load(site.KindLink, int(link)) > 0 && isNamed(s.Fabric, link) {
			doc.Links = append(doc.Links, linkState{At: fabric.Address(s.Fabric, from), Direction: s.Fabric.Direction(link),
				Load: load(site.KindLink, int(link)), Streams: count(site.KindLink, int(link))})
		}
	}
	for id, node := range s.Nodes {
		if port := portOf(node.Name, site.KindInject, site.KindEject, id); port.Out+port.In > 0 {
			doc.Nodes = append(doc.Nodes, port)
		}
	}
	for id, leaf := range s.Leaves {
		if port := portOf(leaf.Name, site.KindUplink, site.KindDownlink, id); port.Out+port.In > 0 {
			doc.Leaves = append(doc.Leaves, port)
		}
	}
	for id, router := range s.Routers {
		entry := routerState{Name: router.Name, State: unlessDefault(state.Routers[id], routerStates), Load: load(site.KindRouter, id), Streams: count(site.KindRouter, id)}
		if entry.State != "" || entry.Load > 0 {
			doc.Routers = append(doc.Routers, entry)
		}
	}
	// implied holds the loads that a reader will derive from the OSTs'.
	implied := site.NewState(s)
	implied.OSTs = state.OSTs
	for id := range s.OSTs {
		entry := ostEntry(state, id)
		entry.Load, entry.Streams = load(site.KindOST, id), count(site.KindOST, id)
		implied.AddOSTLoad(site.OSTID(id), float64(entry.Load))
		if entry != (ostState{Filesystem: entry.Filesystem, Index: entry.Index}) {
			doc.OSTs = append(doc.OSTs, entry)
		}
	}
	differs := func(kind site.Kind, id int) bool {
		return float64(load(kind, id)) != implied.Load[s.Resource(kind, id)]
	}
	for id, server := range s.Servers {
		routers, known := state.ServerRouters[site.ServerID(id)]
		entry := serverState{Name: server.Name, Routers: routerNames(s, routers), Pinned: known && len(routers) == 0, Streams: count(site.KindServer, id)}
		if differs(site.KindServer, id) {
			entry.Load = new(load(site.KindServer, id))
		}
		if known || entry.Load != nil || entry.Streams.Count > 0 {
			doc.Servers = append(doc.Servers, entry)
		}
	}
	for id, controller := range s.Controllers {
		if differs(site.KindController, id) || count(site.KindController, id).Count > 0 {
			doc.Controllers = append(doc.Controllers, controllerState{Name: controller.Name, Load: load(site.KindController, id), Streams: count(site.KindController, id)})
		}
	}
	byName := func(a, b site.Pool) int {
		return cmp.Or(cmp.Compare(a.Filesystem, b.Filesystem), cmp.Compare(a.Name, b.Name))
	}
	for _, pool := range slices.SortedFunc(maps.Keys(state.Pools), byName) {
		if s.Filesystem(pool.Filesystem) != nil {
			doc.Pools = append(doc.Pools, poolState{Filesystem: pool.Filesystem, Name: pool.Name, OSTs: spansOf(state.Pools[pool])})
		}
	}
	if state.Routes != s.Routes {
		doc.Routes = routesOf(s, state.Routes)
	}
	return textfile.EncodeYAML(doc), nil
}

// isNamed reports whether a file can name a link. Some numbers stand for no cable, as at the edge of a mesh.
func isNamed(f fabric.Fabric, link fabric.Link) bool {
	from, _ := f.Ends(link)
	found, ok := f.LinkFrom(from, f.Direction(link))
	return ok && found == link
}

func ostEntry(state *site.State, id int) ostState {
	s := state.Site
	ost, now := s.OSTs[id], state.OSTs[id]
	entry := ostState{Filesystem: s.Filesystems[ost.Filesystem].Name, Index: ost.Index,
		State: unlessDefault(now.Status, ostStatuses), Promised: textfile.Size(max(0, now.Promised))}
	if now.Server != ost.Server {
		entry.Server = s.Servers[now.Server].Name
	}
	if now.Capacity != ost.Capacity {
		entry.Capacity = new(textfile.Size(max(0, now.Capacity)))
	}
	if now.Bandwidth > 0 {
		entry.Bandwidth = new(textfile.Rate(now.Bandwidth))
	}
	if now.ReadBandwidth > 0 {
		entry.ReadBandwidth = new(textfile.Rate(now.ReadBandwidth))
	}
	if now.Free >= 0 {
		entry.Free = new(textfile.Size(now.Free))
	}
	return entry
}

func unlessDefault[T ~string](value T, choices []T) string {
	if value == choices[0] {
		return ""
	}
	return string(value)
}
