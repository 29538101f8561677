// Package simnode simulates the files and tools of a site's nodes, so that real agents can run on a
// machine that is not there. Counters advance with the clock, at the loads that the caller sets;
// nothing here models contention, and no goroutine is started.
package simnode

import (
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/site"
)

// Machine is a whole site. It is safe for concurrent use, and so are its nodes.
type Machine struct {
	Site *site.Site
	// LNet holds every router and server, and each client once Node has been asked for it.
	LNet *lnetsim.Network

	addresses *addresses
	served    [][]site.OSTID // by ServerID

	nodesMu sync.Mutex
	nodes   map[string]*Node
	images  map[imageKey]*lnetsim.Node

	mu     sync.RWMutex
	loads  map[string]Load
	meters []meter // by Resource, but for OSTs
	osts   []ost   // by OSTID
}

// Load is a steady flow of data.
type Load struct {
	// Job is the id that job_stats shows for it; empty shows none.
	Job string
	// Direction matters to OSTs alone. Empty means writes.
	Direction site.Direction
	// Rates gives each resource that the data crosses, with bytes per second as its Share.
	// Links, the nodes' ports, routers and OSTs have counters; other resources are passed over.
	Rates []site.Use
}

// meter is a count that rises at a rate.
type meter struct {
	bytes, rate float64
	since       time.Time
}

func (m *meter) read(now time.Time) uint64 {
	if m.rate == 0 {
		return uint64(m.bytes)
	}
	return uint64(m.bytes + m.rate*max(now.Sub(m.since), 0).Seconds()) // a reader may have waited for the lock
}

func (m *meter) add(rate float64, now time.Time) {
	m.bytes, m.rate, m.since = float64(m.read(now)), m.rate+rate, now
	if m.rate < 1 { // what rounding leaves when every load has gone
		m.rate = 0
	}
}

type traffic struct{ read, written meter }

func (t *traffic) add(direction site.Direction, rate float64, now time.Time) {
	if direction == site.Read {
		t.read.add(rate, now)
	} else {
		t.written.add(rate, now)
	}
}

type ost struct {
	status site.OSTStatus
	// degraded and closed are the flags that an agent has set.
	degraded, closed bool
	disks
	traffic
	jobs map[string]*traffic
}

// jobStatsLifetime is how long an idle job stays in job_stats. Lustre's is ten minutes,
// which would make the files long in a demo, where jobs come every few seconds.
const jobStatsLifetime = 30 * time.Second

// New returns a site's machine, idle and healthy, with the site's routes installed.
// Nodes that the site gives no NIDs get made-up ones.
func New(s *site.Site, options lnetsim.Options) *Machine {
	m := &Machine{
		Site:      s,
		LNet:      lnetsim.NewNetwork(options),
		addresses: newAddresses(s),
		served:    make([][]site.OSTID, len(s.Servers)),
		nodes:     map[string]*Node{},
		images:    map[imageKey]*lnetsim.Node{},
		loads:     map[string]Load{},
		meters:    make([]meter, s.Resources()),
		osts:      make([]ost, len(s.OSTs)),
	}
	for id, target := range s.OSTs {
		m.served[target.Server] = append(m.served[target.Server], site.OSTID(id))
		m.osts[id] = ost{status: site.OSTActive, jobs: map[string]*traffic{}}
	}
	for _, router := range s.Routers {
		m.Node(router.Name)
	}
	for _, server := range s.Servers {
		m.Node(server.Name)
	}
	return m
}

// SetLoad starts a load, or replaces the one of that name. The zero Load stops it.
func (m *Machine) SetLoad(name string, load Load) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.add(m.loads[name], -1, now)
	m.add(load, 1, now)
	m.loads[name] = load
	if len(load.Rates) == 0 {
		delete(m.loads, name)
	}
}

func (m *Machine) add(load Load, sign float64, now time.Time) {
	for _, use := range load.Rates {
		kind, id := m.Site.Identify(use.Resource)
		if kind != site.KindOST {
			m.meters[use.Resource].add(sign*use.Share, now)
			continue
		}
		o := &m.osts[id]
		o.add(load.Direction, sign*use.Share, now)
		for name, job := range o.jobs {
			if job.read.rate+job.written.rate == 0 && min(now.Sub(job.read.since), now.Sub(job.written.since)) > jobStatsLifetime {
				delete(o.jobs, name)
			}
		}
		if load.Job != "" {
			if o.jobs[load.Job] == nil {
				o.jobs[load.Job] = &traffic{}
			}
			o.jobs[load.Job].add(load.Direction, sign*use.Share, now)
		}
	}
}

// SetOST puts an OST in a state, as its server, the MDS and clients would each see it.
// site.OSTInactive unmounts it from its server.
func (m *Machine) SetOST(id site.OSTID, status site.OSTStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.osts[id].status = status
}

// Node returns the node or server of a name, or nil if the site has none.
func (m *Machine) Node(name string) *Node {
	m.nodesMu.Lock()
	defer m.nodesMu.Unlock()
	if n := m.nodes[name]; n != nil {
		return n
	}
	n := &Node{machine: m, id: site.None, router: site.None, server: site.None}
	if id, ok := m.Site.Node(name); ok {
		n.id = id
	}
	if id, ok := m.Site.Router(name); ok {
		n.router, n.id = id, m.Site.Routers[id].Node
	}
	if id, ok := m.Site.Server(name); ok {
		n.server, n.id = id, m.Site.Servers[id].Node
	}
	if n.id == site.None && n.server == site.None {
		return nil
	}
	n.joinLNet(name)
	m.nodes[name] = n
	return n
}
