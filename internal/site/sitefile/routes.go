package sitefile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// maxRouteBytes bounds the memory of a table's distinct client sets.
const maxRouteBytes = 1 << 30

var routeColumns = []string{"net", "priority", "routers", "clients"}

// route is a row of routes.csv, or of a state file's routes.
type route struct {
	Pos      textfile.Pos
	Net      string `yaml:"net,required" doc:"A storage net."`
	Priority int    `yaml:"priority,required" doc:"Lower is preferred."`
	Routers  string `yaml:"routers,required" doc:"A host list."`
	Clients  string `yaml:"clients,required" doc:"A host list."`
}

// ParseRoutes reads a table in the form of routes.csv. The name is for errors.
// Rows whose client lists are spelt alike share one set.
func ParseRoutes(s *site.Site, name string, data []byte) (*site.Table, error) {
	t := newTableBuilder(s)
	err := textfile.ReadCSV(name, data, routeColumns, nil, func(_ int, cells []string) error {
		priority, err := textfile.Int(cells[1])
		if err != nil {
			return fmt.Errorf("priority: %w", err)
		}
		return t.add(route{Net: cells[0], Priority: priority, Routers: cells[2], Clients: cells[3]})
	})
	if err != nil {
		return nil, err
	}
	return t.table, nil
}

type tableBuilder struct {
	site  *site.Site
	table *site.Table
	sets  map[string]site.NodeSet
}

func newTableBuilder(s *site.Site) *tableBuilder {
	return &tableBuilder{s, site.NewTable(len(s.Nets)), map[string]site.NodeSet{}}
}

func (t *tableBuilder) add(r route) error {
	s := t.site
	net, ok := s.Net(r.Net)
	if !ok {
		return fmt.Errorf("no router of the site serves net %.40q; %s", r.Net, suggest(r.Net, s.Nets, netName))
	}
	routers, err := routerList(s, r.Routers)
	switch {
	case err != nil:
		return err
	case len(routers) == 0:
		return errors.New("the route has no routers; name some, or remove it")
	case r.Priority < 0:
		return fmt.Errorf("priority %d is below zero; 0 is the most preferred", r.Priority)
	}
	for _, id := range routers {
		if !slices.Contains(s.Routers[id].Nets, net) {
			return fmt.Errorf("router %s does not serve %s; add the net to its nets in the site file, or remove it here", s.Routers[id].Name, r.Net)
		}
	}
	clients, err := t.clients(r.Clients)
	t.table.Rows[net] = append(t.table.Rows[net], site.Row{Priority: r.Priority, Routers: routers, Clients: clients})
	return err
}

func (t *tableBuilder) clients(list string) (set site.NodeSet, err error) {
	if set, known := t.sets[list]; known {
		return set, nil
	}
	s := t.site
	if len(t.sets)*len(s.Nodes)/8 > maxRouteBytes {
		return nil, fmt.Errorf("the routes have more than %d different lists of clients, the limit for a site of this size; give neighbours the same routes", len(t.sets)-1)
	}
	set = site.NewNodeSet(len(s.Nodes))
	id := site.NodeID(-1)
	errList := hostlist.Each(list, func(name []byte) {
		// Lists mostly follow the order of the nodes file, and a comparison is cheaper than a look-up.
		id++
		if int(id) < len(s.Nodes) && s.Nodes[id].Name == string(name) {
			set.Add(id)
			return
		}
		var ok bool
		id, ok = s.Node(string(name))
		if ok {
			set.Add(id)
		} else if err == nil {
			err = unknownNode(string(name))
		}
	})
	for i := range s.Routers {
		set.Remove(s.Routers[i].Node)
	}
	t.sets[list] = set
	return set, errors.Join(errList, err)
}

func routerList(s *site.Site, list string) (routers []site.RouterID, err error) {
	seen := map[site.RouterID]bool{}
	errList := hostlist.Each(list, func(name []byte) {
		switch id, ok := s.Router(string(name)); {
		case err != nil:
		case !ok:
			err = unknownRouter(s, string(name))
		case seen[id]:
			err = fmt.Errorf("router %s is listed twice; remove one", name)
		default:
			routers, seen[id] = append(routers, id), true
		}
	})
	return routers, errors.Join(errList, err)
}

func unknownRouter(s *site.Site, name string) error {
	return fmt.Errorf("%.60q is not among the site's routers; %s", name, suggest(name, s.Routers, routerName))
}

// MarshalRoutes writes a table in the form of routes.csv. Rows without routers are left out.
func MarshalRoutes(s *site.Site, table *site.Table) []byte {
	records := [][]string{routeColumns}
	for _, r := range routesOf(s, table) {
		records = append(records, []string{r.Net, strconv.Itoa(r.Priority), r.Routers, r.Clients})
	}
	return csvOf(records)
}

func csvOf(records [][]string) []byte {
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(records) // a buffer takes every write
	return out.Bytes()
}

func routesOf(s *site.Site, table *site.Table) []route {
	routes, lists := []route{}, map[*uint64]string{}
	var names []string
	for net, rows := range table.Rows {
		for _, row := range rows {
			if len(row.Routers) == 0 || len(row.Clients) == 0 {
				continue
			}
			clients, known := lists[&row.Clients[0]]
			if !known {
				names = names[:0]
				for id := range row.Clients.All() {
					names = append(names, s.Nodes[id].Name)
				}
				clients = hostlist.Compress(names)
				lists[&row.Clients[0]] = clients
			}
			routes = append(routes, route{Net: s.Nets[net].Name, Priority: row.Priority, Routers: routerNames(s, row.Routers), Clients: clients})
		}
	}
	return routes
}

func routerNames(s *site.Site, routers []site.RouterID) string {
	return hostlist.Compress(namesOf(routers, func(id site.RouterID) string { return s.Routers[id].Name }))
}
