package rollout

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Prefix begins every key that a Machine stores. Values are JSON, and name nodes and nets, so that they
// still open after the site has changed.
const Prefix = "routes/"

const (
	settingsKey  = Prefix + "settings"
	planPrefix   = Prefix + "plans/"
	changePrefix = Prefix + "changes/"
)

// Write is to be stored whole or not at all. If it has a Request, its outcome is to be given to Stored.
type Write struct {
	Request Request
	Values  []Value
}

// Value sets a key, or deletes it if Data is nil.
type Value struct {
	Key  string
	Data []byte
}

// document is state that is stored shortly after it changes. No answer waits for it to be stored, and a leader that
// finds it a little out of date only repeats a safe step.
type document int

const (
	progress document = iota
	otherAddresses
	clientAddresses
	documentCount
)

// documents gives each its key, and the least time between two writes. The clients' addresses are large,
// and keep changing while a machine boots.
var documents = [documentCount]struct {
	key string
	gap time.Duration
}{
	progress:        {Prefix + "progress", 250 * time.Millisecond},
	otherAddresses:  {Prefix + "facts/others", time.Second},
	clientAddresses: {Prefix + "facts/clients", 10 * time.Second},
}

// storage says which documents have changed, and when each was last written.
type storage [documentCount]struct {
	changed bool
	written time.Time
}

type storedProgress struct {
	Routers map[string]storedRouter `json:"routers,omitempty"`
	Holders map[uint64]string       `json:"holders,omitempty"` // host lists of clients, by plan
	Events  []Entry                 `json:"events,omitempty"`
}

type storedRouter struct {
	State     site.RouterState `json:"state"`
	Reason    string           `json:"reason,omitempty"`
	Confirmed bool             `json:"certain,omitempty"`
	Falls     int              `json:"falls,omitempty"`
	Expected  bool             `json:"expected,omitempty"`
	Interval  float64          `json:"interval,omitempty"`
	Since     time.Time        `json:"since,omitzero"`
	Drain     drain            `json:"drain,omitzero"`
}

// storedAddresses is how to name a node to LNet. A new leader needs that for nodes which it has not heard
// from, such as a dead router.
type storedAddresses struct {
	NIDs []string `json:"nids,omitempty"` // only where they are not the site's
	UDSP bool     `json:"udsp,omitempty"`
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

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // The stored types hold only strings, finite numbers and times.
	}
	return data
}

// load reads the stored state. Names that the site no longer has are dropped.
func (m *Machine) load(values map[string][]byte) error {
	var saved storedProgress
	addresses := map[string]storedAddresses{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		var err error
		switch data := values[key]; {
		case key == settingsKey:
			err = json.Unmarshal(data, &m.settings)
		case key == documents[progress].key:
			err = json.Unmarshal(data, &saved)
		case key == documents[otherAddresses].key || key == documents[clientAddresses].key:
			err = json.Unmarshal(data, &addresses)
		case strings.HasPrefix(key, changePrefix):
			var entry Entry
			err = json.Unmarshal(data, &entry)
			m.record.changes, m.record.lastID = append(m.record.changes, entry), entry.ID
		case strings.HasPrefix(key, planPrefix):
			p := &storedPlan{}
			err = json.Unmarshal(data, p)
			m.stored[p.ID] = p
		}
		if err != nil {
			return fmt.Errorf("the stored key %s is damaged; restore a backup: %w", key, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		if n := m.node(name); n != nil {
			n.udsp = addresses[name].UDSP
			m.setNIDs(n, addresses[name].NIDs)
		}
	}
	return m.loadProgress(saved)
}

func (m *Machine) loadProgress(saved storedProgress) error {
	health := map[site.RouterID]route.Health{}
	for name, r := range saved.Routers {
		if id, ok := m.site.Router(name); ok {
			health[id] = route.Health{State: r.State, Reason: r.Reason, Confirmed: r.Confirmed, Falls: r.Falls, Expected: r.Expected, Interval: r.Interval}
			m.routers[id].since, m.routers[id].drain = r.Since, r.Drain
		}
	}
	m.monitor = route.NewMonitor(m.site, m.limits, m.seconds(), health)
	m.record.events, m.record.pending, m.grouping.holders = saved.Events, map[Request]pendingEntry{}, saved.Holders
	for id, list := range saved.Holders {
		if m.stored[id] == nil {
			continue // The clients had left it, and it was deleted, before that was stored.
		}
		p, err := m.unpack(m.stored[id])
		if err != nil {
			return err
		}
		held, err := m.clientSet(list)
		if err != nil {
			return fmt.Errorf("the stored key %s is damaged; restore a backup: %w", documents[progress].key, err)
		}
		for client := range held.All() {
			m.client(client).holds = p
		}
	}
	current, err := m.findPlan(m.settings.plan())
	if err != nil {
		return err
	}
	m.setPlan(current)
	m.followSettings()
	return nil
}

// clientSet reads a host list, and leaves out the names that are not clients.
func (s *state) clientSet(list string) (site.NodeSet, error) {
	set := site.NewNodeSet(len(s.site.Nodes))
	err := hostlist.Each(list, func(name []byte) {
		if at, ok := s.byName[string(name)]; ok && s.nodes[at].isClient() {
			set.Add(s.nodes[at].id)
		}
	})
	return set, err
}

// save has a document written soon.
func (m *Machine) save(d document) { m.store[d].changed = true }

func (m *Machine) put(key string, data []byte) {
	m.ready.Writes = append(m.ready.Writes, Write{Values: []Value{{key, data}}})
}

// Flush writes what has been put off. It is for a leader that is about to stop.
func (m *Machine) Flush() { m.saveDocuments(true) }

func (m *Machine) saveDocuments(atOnce bool) {
	for d := range documentCount {
		if !m.store[d].changed || !atOnce && m.now.Sub(m.store[d].written) < documents[d].gap {
			continue
		}
		m.store[d].changed, m.store[d].written = false, m.now
		switch d {
		case progress:
			m.put(documents[d].key, m.encodeProgress())
		case otherAddresses:
			m.put(documents[d].key, encodeAddresses(slices.Concat(m.routerNodes, slices.Concat(m.servers...))))
		case clientAddresses:
			m.put(documents[d].key, m.grouping.addresses)
		}
	}
}

func (m *Machine) encodeProgress() []byte {
	saved := storedProgress{Routers: map[string]storedRouter{}, Holders: m.grouping.holders, Events: m.record.events}
	for id, r := range m.routers {
		if h := m.monitor.Health(site.RouterID(id)); h.Expected || h.State != site.RouterUp {
			saved.Routers[m.site.Routers[id].Name] = storedRouter{h.State, h.Reason, h.Confirmed, h.Falls, h.Expected, h.Interval, r.since, r.drain}
		}
	}
	return encode(saved)
}

func encodeAddresses(nodes []*node) []byte {
	all := map[string]storedAddresses{}
	for _, n := range nodes {
		if !slices.Equal(n.nids, n.siteNIDs) {
			all[n.name] = storedAddresses{n.nids, n.udsp}
		} else if n.udsp {
			all[n.name] = storedAddresses{UDSP: true}
		}
	}
	return encode(all)
}

// deleteUnusedPlans deletes the plans that no client holds and no rollback can reach.
func (m *Machine) deleteUnusedPlans() {
	for id := range m.stored {
		held := slices.ContainsFunc(m.clients, func(n *node) bool { return n.holds.id == id })
		if !held && !slices.Contains(m.settings.Plans, id) {
			delete(m.stored, id)
			m.put(planKey(id), nil)
		}
	}
}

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
	_, _ = writer.Write(encode(stored)) // Writes to memory do not fail.
	_ = writer.Close()
	return packed.Bytes()
}

// unpack fits a stored plan to the site, which may have changed since: what is gone is dropped,
// and clients that are left without routes to a net take the site's.
func (s *state) unpack(p *storedPlan) (*plan, error) {
	var stored storedTable
	reader, err := gzip.NewReader(bytes.NewReader(p.Table))
	if err == nil {
		err = json.NewDecoder(reader).Decode(&stored)
	}
	sets := make([]site.NodeSet, len(stored.Clients))
	for i, list := range stored.Clients {
		var listErr error
		sets[i], listErr = s.clientSet(list)
		err = cmp.Or(err, listErr)
	}
	if err != nil {
		return nil, failure{ErrDamaged, fmt.Sprintf("the stored route plan %d is damaged; restore a backup: %v", p.ID, err)}
	}
	table := site.NewTable(len(s.site.Nets))
	for _, entry := range stored.Rows {
		net, ok := s.site.Net(entry.Net)
		if !ok || entry.Clients < 0 || entry.Clients >= len(sets) {
			continue
		}
		row := site.Row{Priority: entry.Priority, Clients: sets[entry.Clients]}
		for _, name := range entry.Routers {
			if id, ok := s.site.Router(name); ok && slices.Contains(s.site.Routers[id].Nets, net) {
				row.Routers = append(row.Routers, id)
			}
		}
		if len(row.Routers) > 0 {
			table.Rows[net] = append(table.Rows[net], row)
		}
	}
	return newPlan(s.site, p.ID, p.Source, route.Complete(s.site, table)), nil
}
