package route

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Gateway is a route to some net.
type Gateway struct {
	Router   site.RouterID
	Priority int
}

// List is a node's routes to one net, by priority and then by router. Once shared it is never changed.
type List []Gateway

// Has reports whether a router is in the list.
func (l List) Has(router site.RouterID) bool {
	return slices.ContainsFunc(l, func(g Gateway) bool { return g.Router == router })
}

// With returns the list with a route added. Of two priorities for one router, the better stays.
func (l List) With(router site.RouterID, priority int) List {
	if at := slices.IndexFunc(l, func(g Gateway) bool { return g.Router == router }); at >= 0 {
		if l[at].Priority <= priority {
			return l
		}
		l = slices.Delete(slices.Clone(l), at, at+1)
	}
	gateway := Gateway{router, priority}
	at, _ := slices.BinarySearchFunc(l, gateway, compareGateways)
	return slices.Insert(slices.Clip(l), at, gateway)
}

func compareGateways(a, b Gateway) int {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(a.Router, b.Router))
}

// Best returns the routers that LNet would use: those of the best priority among the ones that are up.
func (l List) Best(states []site.RouterState) (best []site.RouterID) {
	var priority int
	for _, g := range l {
		if states[g.Router] != site.RouterUp {
			continue
		}
		if best != nil && g.Priority > priority {
			break
		}
		best, priority = append(best, g.Router), g.Priority
	}
	return best
}

// Live counts the routers of the list that are up.
func (l List) Live(states []site.RouterState) (n int) {
	for _, g := range l {
		if states[g.Router] == site.RouterUp {
			n++
		}
	}
	return n
}

// Index is a table turned round, so that a client's routes can be looked up. Clients with
// equal routes to every net are of one kind, and work is done once for each kind.
type Index struct {
	Table *site.Table
	Kind  []int32  // by NodeID
	Lists [][]List // by NetID: each distinct list; the first is empty
	lists [][]int32
}

// NewIndex indexes a table.
func NewIndex(s *site.Site, table *site.Table) *Index {
	x := &Index{Table: table, Kind: make([]int32, len(s.Nodes)), Lists: make([][]List, len(s.Nets)), lists: make([][]int32, len(s.Nets))}
	kinds, seen := int32(1), map[*uint64]bool{}
	for _, rows := range table.Rows {
		for _, row := range rows {
			if len(row.Clients) > 0 && !seen[&row.Clients[0]] {
				seen[&row.Clients[0]] = true
				kinds = split(x.Kind, kinds, row.Clients)
			}
		}
	}
	examples := slices.Repeat([]site.NodeID{site.None}, int(kinds))
	for node, kind := range x.Kind {
		examples[kind] = site.NodeID(node)
	}
	for net, rows := range table.Rows {
		x.Lists[net], x.lists[net] = distinctLists(rows, examples)
	}
	return x
}

// split parts each kind that a set cuts in two, and returns the new number of kinds.
func split(kindOf []int32, kinds int32, set site.NodeSet) int32 {
	outside, renamed := make([]bool, kinds), make([]int32, kinds)
	for node, kind := range kindOf {
		if !set.Has(site.NodeID(node)) {
			outside[kind] = true
		}
	}
	for node := range set.All() {
		if kind := kindOf[node]; outside[kind] {
			if renamed[kind] == 0 {
				renamed[kind], kinds = kinds, kinds+1
			}
			kindOf[node] = renamed[kind]
		}
	}
	return kinds
}

func distinctLists(rows []site.Row, examples []site.NodeID) (lists []List, numbers []int32) {
	lists, numbers = []List{nil}, make([]int32, len(examples))
	byRows, byContent := map[string]int32{"": 0}, map[string]int32{"": 0}
	var key []byte
	for kind, node := range examples {
		key = key[:0]
		for i := range rows {
			if rows[i].Clients.Has(node) {
				key = binary.AppendUvarint(key, uint64(i))
			}
		}
		number, known := byRows[string(key)]
		if !known {
			var list List
			for _, row := range rows {
				if row.Clients.Has(node) {
					for _, router := range row.Routers {
						list = list.With(router, row.Priority)
					}
				}
			}
			number, known = byContent[list.key()]
			if !known {
				number, lists = int32(len(lists)), append(lists, list)
				byContent[list.key()] = number
			}
			byRows[string(key)] = number
		}
		numbers[kind] = number
	}
	return lists, numbers
}

func (l List) key() string {
	var key []byte
	for _, g := range l {
		key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(g.Router)), uint64(g.Priority))
	}
	return string(key)
}

// Number returns the place in Lists[net] of a client's routes.
func (x *Index) Number(net site.NetID, client site.NodeID) int32 { return x.lists[net][x.Kind[client]] }

// List returns a client's routes to a net.
func (x *Index) List(net site.NetID, client site.NodeID) List {
	return x.Lists[net][x.Number(net, client)]
}

// Group is clients that have the same routes to a net.
type Group struct {
	Routes  List
	Clients []site.NodeID
}

// Groups sorts clients by their routes to a net. Those without any are a group too.
func (x *Index) Groups(net site.NetID, clients []site.NodeID) []Group {
	groups := make([]Group, len(x.Lists[net]))
	for _, client := range clients {
		number := x.Number(net, client)
		groups[number].Routes = x.Lists[net][number]
		groups[number].Clients = append(groups[number].Clients, client)
	}
	return slices.DeleteFunc(groups, func(g Group) bool { return len(g.Clients) == 0 })
}

// Rows writes groups as the rows of a table, one for each priority and set of routers.
func Rows(s *site.Site, groups []Group) []site.Row {
	rows := map[string]*site.Row{}
	for _, group := range groups {
		for rest := group.Routes; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Priority == rest[0].Priority {
				n++
			}
			key := rest[:n].key()
			if rows[key] == nil {
				rows[key] = &site.Row{Priority: rest[0].Priority, Clients: site.NewNodeSet(len(s.Nodes))}
				for _, g := range rest[:n] {
					rows[key].Routers = append(rows[key].Routers, g.Router)
				}
			}
			set := rows[key].Clients
			for _, client := range group.Clients {
				set.Add(client)
			}
			rest = rest[n:]
		}
	}
	var sorted []site.Row
	for row := range maps.Values(rows) {
		sorted = append(sorted, *row)
	}
	slices.SortFunc(sorted, func(a, b site.Row) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), slices.Compare(a.Routers, b.Routers))
	})
	return sorted
}

// Clients returns the nodes that may have routes: all but routers and servers.
func Clients(s *site.Site) (clients []site.NodeID) {
	for id, node := range s.Nodes {
		if _, routes := s.Router(node.Name); !routes && node.Role != site.RoleRouter && node.Role != site.RoleServer {
			clients = append(clients, site.NodeID(id))
		}
	}
	return clients
}

// Complete returns a plan with the site's own routes wherever the plan has no say:
// on nets that ostler does not manage, and for clients that it gives no route to a net.
func Complete(s *site.Site, plan *site.Table) *site.Table {
	table := site.NewTable(len(s.Nets))
	for net, own := range s.Routes.Rows {
		if !s.Nets[net].Managed {
			table.Rows[net] = own
			continue
		}
		table.Rows[net] = slices.Clip(plan.Rows[net])
		for _, row := range own {
			row.Clients = slices.Clone(row.Clients)
			for _, planned := range plan.Rows[net] {
				for i := range row.Clients {
					row.Clients[i] &^= planned.Clients[i]
				}
			}
			if row.Clients.Len() > 0 {
				table.Rows[net] = append(table.Rows[net], row)
			}
		}
	}
	return table
}
