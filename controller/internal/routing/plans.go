package routing

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// keptPlans is how many rollbacks in a row return to a plan. The next returns to the site's table.
const keptPlans = 10

// plan is a table that was applied. Plan 0 is the site's own.
type plan struct {
	id     uint64
	source string
	stored *storedPlan
	index  *route.Index // nil until the plan is needed

	pinned    []site.NetID // where it needs UDSP rules
	pinnedFor []string     // the client nets for which that was found
}

type storedPlan struct {
	ID     uint64 `json:"id"`
	Source string `json:"source"`
	Table  []byte `json:"table"` // a storedTable, compressed with gzip
}

type storedTable struct {
	Clients []string    `json:"clients"` // host lists, each once
	Rows    []storedRow `json:"rows"`
}

type storedRow struct {
	Net      string   `json:"net"`
	Priority int      `json:"priority"`
	Routers  []string `json:"routers"`
	Clients  int      `json:"clients"` // indexes storedTable.Clients
}

func planKey(id uint64) string { return fmt.Sprintf("%s%016d", planPrefix, id) }

// pack writes a table's managed nets by name.
func pack(s *site.Site, table *site.Table) []byte {
	var stored storedTable
	places := map[string]int{}
	for net, rows := range table.Rows {
		if !s.Nets[net].Managed {
			continue
		}
		for _, row := range rows {
			list := route.NodeNames(s, slices.Collect(row.Clients.All()))
			if _, ok := places[list]; !ok {
				places[list], stored.Clients = len(stored.Clients), append(stored.Clients, list)
			}
			entry := storedRow{Net: s.Nets[net].Name, Priority: row.Priority, Clients: places[list]}
			for _, id := range row.Routers {
				entry.Routers = append(entry.Routers, s.Routers[id].Name)
			}
			stored.Rows = append(stored.Rows, entry)
		}
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(encode(stored)) // writes to memory do not fail
	_ = writer.Close()
	return packed.Bytes()
}

// unpack fits a stored plan to the site, which may have changed since: what is gone is dropped,
// and clients that are left without routes to a net take the site's.
func (m *Manager) unpack(p *plan) error {
	if p == nil {
		return errors.New("it is missing")
	} else if p.index != nil {
		return nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(p.stored.Table))
	if err != nil {
		return err
	}
	var stored storedTable
	if err := json.NewDecoder(reader).Decode(&stored); err != nil {
		return err
	}
	sets := make([]site.NodeSet, len(stored.Clients))
	for i, list := range stored.Clients {
		sets[i] = site.NewNodeSet(len(m.site.Nodes))
		err := hostlist.Each(list, func(name []byte) {
			if n := m.byName[string(name)]; n != nil && n.isClient() {
				sets[i].Add(n.id)
			}
		})
		if err != nil {
			return err
		}
	}
	table := site.NewTable(len(m.site.Nets))
	for _, entry := range stored.Rows {
		net, ok := m.site.Net(entry.Net)
		if !ok || entry.Clients < 0 || entry.Clients >= len(sets) {
			continue
		}
		row := site.Row{Priority: entry.Priority, Clients: sets[entry.Clients]}
		for _, name := range entry.Routers {
			if id, ok := m.site.Router(name); ok && slices.Contains(m.site.Routers[id].Nets, net) {
				row.Routers = append(row.Routers, id)
			}
		}
		if len(row.Routers) > 0 {
			table.Rows[net] = append(table.Rows[net], row)
		}
	}
	p.index = route.NewIndex(m.site, route.Complete(m.site, table))
	return nil
}

// unusedPlans returns some of the plans that no client holds and no rollback can reach.
func (m *Manager) unusedPlans(next *settings) (unused []uint64) {
	for id, p := range m.plans {
		held := slices.ContainsFunc(m.clients, func(n *node) bool { return n.holds == p })
		// Clients may still take the current plan while the next is being stored.
		if id != 0 && p != m.current && !held && !slices.Contains(next.Plans, id) && len(unused) < keptPlans {
			unused = append(unused, id)
		}
	}
	return unused
}
