package site

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/fabric"
)

// Direction is the way that file data moves.
type Direction string

// The directions of I/O.
const (
	Write Direction = "write"
	Read  Direction = "read"
)

// Use is the share of a transfer's bytes that crosses a resource.
type Use struct {
	Resource Resource
	Share    float64
}

// Gateways appends the routers that share a client's data for a routed server evenly.
// It appends none if the client has no live route.
func (s *State) Gateways(dst []RouterID, client NodeID, server ServerID) []RouterID {
	net, start := s.Site.Servers[server].Net, len(dst)
	dst = s.ClientGateways(dst, client, net)
	if len(dst) == start {
		return dst // no request reaches the server, whatever the server's own table holds
	}
	rotation, known := s.ServerRouters[server]
	if !known && s.Site.ReturnPath == ReturnAny {
		return s.bestRouters(dst[:start], net, func(*Row) bool { return true })
	}
	if !slices.ContainsFunc(rotation, s.up) {
		return dst
	}
	dst = dst[:start]
	for _, router := range rotation {
		if s.up(router) {
			dst = append(dst, router)
		}
	}
	return dst
}

// ClientGateways appends the live routers of the best priority in a client's own table.
func (s *State) ClientGateways(dst []RouterID, client NodeID, net NetID) []RouterID {
	return s.bestRouters(dst, net, func(row *Row) bool { return row.Clients.Has(client) })
}

func (s *State) up(router RouterID) bool { return s.Routers[router] == RouterUp }

func (s *State) bestRouters(dst []RouterID, net NetID, counts func(*Row) bool) []RouterID {
	start, best := len(dst), math.MaxInt
	rows := s.Routes.Rows[net]
	for i := range rows {
		row := &rows[i]
		if row.Priority > best || !counts(row) {
			continue
		}
		for _, router := range row.Routers {
			if !s.up(router) {
				continue
			}
			if row.Priority < best {
				dst, best = dst[:start], row.Priority
			}
			if !slices.Contains(dst[start:], router) {
				dst = append(dst, router)
			}
		}
	}
	return dst
}

// StoragePath appends an OST's server, the server's storage controller if it has one, and the OST.
func (s *State) StoragePath(dst []Use, ost OSTID) []Use {
	server := s.OSTs[ost].Server
	dst = append(dst, Use{s.Site.Resource(KindServer, int(server)), 1})
	if controller := s.Site.Servers[server].Controller; controller != None {
		dst = append(dst, Use{s.Site.Resource(KindController, int(controller)), 1})
	}
	return append(dst, Use{s.Site.Resource(KindOST, int(ost)), 1})
}

// Tracer finds the resources that transfers cross. It keeps scratch space, so it serves one goroutine.
type Tracer struct {
	State   *State
	hops    []fabric.Hop
	routers []RouterID
}

// NetworkPath appends what lies between a client and a server, the server excluded; with StoragePath
// that is a whole transfer. A resource may be appended once for each router. If any of steered is up,
// those replace the routers that the tables give. It reports false if there is no live route.
func (t *Tracer) NetworkPath(dst []Use, client NodeID, server ServerID, direction Direction, steered []RouterID) ([]Use, bool) {
	s := t.State.Site
	to := &s.Servers[server]
	if to.Net == None {
		return t.fabricPath(dst, client, to.Node, direction, 1), true
	}
	t.routers = t.routers[:0]
	for _, router := range steered {
		if t.State.up(router) {
			t.routers = append(t.routers, router)
		}
	}
	if len(t.routers) == 0 {
		t.routers = t.State.Gateways(t.routers, client, server)
	}
	for _, id := range t.routers {
		router, share := &s.Routers[id], 1/float64(len(t.routers))
		dst = t.fabricPath(dst, client, router.Node, direction, share)
		dst = append(dst, Use{s.Resource(KindRouter, int(id)), share})
		dst = s.LeafPath(dst, router.Leaf, to.Leaf, direction, share)
	}
	return dst, len(t.routers) > 0
}

func (t *Tracer) fabricPath(dst []Use, from, to NodeID, direction Direction, share float64) []Use {
	s := t.State.Site
	if direction == Read {
		from, to = to, from
	}
	dst = append(dst, Use{s.Resource(KindInject, int(from)), share})
	t.hops = s.Fabric.Path(t.hops[:0], s.Nodes[from].Place, s.Nodes[to].Place)
	for _, hop := range t.hops {
		dst = append(dst, Use{Resource(hop.Link), share * hop.Share})
	}
	return append(dst, Use{s.Resource(KindEject, int(to)), share})
}

// LeafPath appends the modelled uplinks between a router's leaf and a server's.
func (s *Site) LeafPath(dst []Use, router, server LeafID, direction Direction, share float64) []Use {
	if router == server || router == None || server == None {
		return dst
	}
	from, to := router, server
	if direction == Read {
		from, to = to, from
	}
	if s.Leaves[from].Uplink > 0 {
		dst = append(dst, Use{s.Resource(KindUplink, int(from)), share})
	}
	if s.Leaves[to].Uplink > 0 {
		dst = append(dst, Use{s.Resource(KindDownlink, int(to)), share})
	}
	return dst
}
