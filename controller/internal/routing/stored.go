package routing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	prefix        = "routes/"
	settingsKey   = prefix + "settings"
	generationKey = prefix + "generation"
	planPrefix    = prefix + "plans/"
	changePrefix  = prefix + "changes/"
)

// document is state that is stored shortly after it changes. Nobody has been promised it, and
// a leader that finds it a little out of date only repeats a safe step.
type document int

const (
	progress document = iota
	otherFacts
	clientFacts
	documents
)

var (
	documentKeys = [documents]string{prefix + "progress", prefix + "facts/others", prefix + "facts/clients"}
	// documentGaps is the least time between two writes: clients' facts are large, and change as a machine boots.
	documentGaps = [documents]time.Duration{250 * time.Millisecond, time.Second, 10 * time.Second}
)

type storedProgress struct {
	Routers map[string]storedRouter `json:"routers,omitempty"`
	Holders map[uint64]string       `json:"holders,omitempty"` // host lists of clients, by plan
	Events  []change                `json:"events,omitempty"`
}

type storedRouter struct {
	State    site.RouterState `json:"state"`
	Reason   string           `json:"reason,omitempty"`
	Certain  bool             `json:"certain,omitempty"`
	Falls    int              `json:"falls,omitempty"`
	Expected bool             `json:"expected,omitempty"`
	Since    time.Time        `json:"since,omitzero"`
	Drain    *drain           `json:"drain,omitempty"`
}

// load reads the stored state. Names that the site no longer has are dropped.
func (m *Manager) load(ctx context.Context) error {
	values, err := m.config.Store.List(ctx, prefix)
	if err != nil {
		return fmt.Errorf("reading the stored routes: %w", err)
	}
	var generation uint64
	var saved storedProgress
	known := map[string]facts{}
	read := func(key string, into any) {
		if value := values[key]; value != nil && err == nil {
			if err = json.Unmarshal(value, into); err != nil {
				err = fmt.Errorf("the stored key %s is damaged; restore a backup: %w", key, err)
			}
		}
	}
	read(generationKey, &generation)
	read(settingsKey, &m.settings)
	read(documentKeys[progress], &saved)
	read(documentKeys[otherFacts], &known)
	read(documentKeys[clientFacts], &known)
	m.plans = map[uint64]*plan{0: {source: "the site file", index: route.NewIndex(m.site, m.site.Routes)}}
	for key := range values {
		if strings.HasPrefix(key, changePrefix) {
			var c change
			read(key, &c)
			m.record.changes = append(m.record.changes, c)
		} else if strings.HasPrefix(key, planPrefix) {
			var p storedPlan
			read(key, &p)
			m.plans[p.ID] = &plan{id: p.ID, source: p.Source, stored: &p}
		}
	}
	if err != nil {
		return err
	}
	slices.SortFunc(m.record.changes, func(a, b change) int { return int(a.ID) - int(b.ID) })
	for name, f := range known {
		if n := m.byName[name]; n != nil {
			n.facts = f
			m.setNIDs(n, slices.DeleteFunc(slices.Clone(f.NIDs), func(address string) bool {
				return m.owners[address] != nil && m.owners[address] != n
			}))
		}
	}
	if err := m.restoreProgress(saved); err != nil {
		return err
	}

	// Shares and pings must be numbered above those of any earlier Manager, even one of this term.
	generation++
	m.shares.first, m.shares.sequence = generation<<32, generation<<32
	m.probes.lastID, m.probes.pings = m.config.Term.Epoch<<56^generation<<32, map[uint64]func(pb.PingOutcome){}
	return m.config.Store.Apply(ctx, store.Change{Key: generationKey, Value: strconv.AppendUint(nil, generation, 10)})
}

func (m *Manager) restoreProgress(saved storedProgress) error {
	health := map[site.RouterID]route.Health{}
	for name, r := range saved.Routers {
		if id, ok := m.site.Router(name); ok {
			health[id] = route.Health{State: r.State, Reason: r.Reason, Certain: r.Certain, Falls: r.Falls, Expected: r.Expected}
			m.routers[id].since, m.routers[id].drain = r.Since, r.Drain
		}
	}
	m.monitor, m.record.events = route.NewMonitor(m.site, m.limits, m.now(), health), saved.Events
	for _, n := range m.clients {
		n.holds = m.plans[0]
	}
	for id, list := range saved.Holders {
		p := m.plans[id]
		if p == nil {
			continue
		}
		err := hostlist.Each(list, func(name []byte) {
			if n := m.byName[string(name)]; n != nil && n.isClient() {
				n.holds = p
			}
		})
		if err = errors.Join(err, m.unpack(p)); err != nil {
			return fmt.Errorf("the stored route plan %d is damaged; restore a backup: %w", id, err)
		}
	}
	if err := m.unpack(m.plans[m.settings.plan()]); err != nil {
		return fmt.Errorf("the stored route plan %d is damaged; restore a backup: %w", m.settings.plan(), err)
	}
	m.followSettings()
	return nil
}

// save has a document written soon.
func (m *Manager) save(d document) {
	m.dirty[d] = true
	signal(m.unsaved)
}

// keepSaving writes documents as they change. Failover never waits for it, so it goes on without etcd.
func (m *Manager) keepSaving(ctx context.Context) {
	var earliest [documents]time.Time
	retry := time.NewTimer(0)
	defer retry.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.unsaved:
		case <-retry.C:
		}
		for d := range documents {
			if time.Now().Before(earliest[d]) {
				continue
			}
			value := m.takeDocument(d)
			if value == nil {
				continue
			}
			err := m.write(ctx, store.Change{Key: documentKeys[d], Value: value})
			if earliest[d] = time.Now().Add(documentGaps[d]); err != nil {
				if errors.Is(err, store.ErrDeposed) || ctx.Err() != nil {
					return
				}
				if !failing {
					m.log.Warn("cannot store routers' states; trying again", "error", err)
				}
				m.mu.Lock()
				m.dirty[d] = true
				m.mu.Unlock()
			}
			failing = err != nil
		}
		m.mu.Lock()
		if slices.Contains(m.dirty[:], true) {
			retry.Reset(documentGaps[progress])
		}
		m.mu.Unlock()
	}
}

func (m *Manager) write(ctx context.Context, changes ...store.Change) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return m.config.Store.Apply(ctx, changes...)
}

// takeDocument returns a document that has changed, or nil.
func (m *Manager) takeDocument(d document) []byte {
	m.mu.Lock()
	if !m.dirty[d] {
		m.mu.Unlock()
		return nil
	}
	m.dirty[d] = false
	var value any
	if d == progress {
		value = m.progressNow()
	} else {
		known := map[string]facts{}
		for name, n := range m.byName {
			if n.isClient() == (d == clientFacts) && (n.NIDs != nil || n.MayApply || n.UDSP || n.Before214) {
				known[name] = n.facts
			}
		}
		value = known
	}
	m.mu.Unlock()
	return encode(value)
}

func (m *Manager) progressNow() storedProgress {
	saved := storedProgress{Routers: map[string]storedRouter{}, Holders: map[uint64]string{}, Events: slices.Clone(m.record.events)}
	for id, r := range m.routers {
		h := m.monitor.Health(site.RouterID(id))
		if !h.Expected && h.State == site.RouterUp {
			continue
		}
		stored := storedRouter{State: h.State, Reason: h.Reason, Certain: h.Certain, Falls: h.Falls, Expected: h.Expected, Since: r.since}
		if r.drain != nil {
			stored.Drain = new(*r.drain)
		}
		saved.Routers[m.site.Routers[id].Name] = stored
	}
	holders := map[uint64][]*node{}
	for _, n := range m.clients {
		if n.holds.id != 0 {
			holders[n.holds.id] = append(holders[n.holds.id], n)
		}
	}
	for id, nodes := range holders {
		saved.Holders[id] = names(nodes)
	}
	return saved
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the stored types hold only strings, whole numbers and times
	}
	return data
}
