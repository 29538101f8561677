// Package osthealth tells a slow OST from a busy one and from an idle one, and decides which OSTs Lustre's
// own allocator should avoid.
//
// A Monitor compares each OST's times with those of its peers (timing.go, speed.go, groups.go), watches its space
// (space.go), and picks the ones to avoid (choose.go). Marks turns that, and the site's Settings, into what servers'
// agents are to set. Neither has a clock, a lock or a goroutine.
package osthealth

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
)

// Verdict says in a word how an OST is doing.
type Verdict string

// The verdicts.
const (
	// Unknown is for an OST whose server does not report, or that has load and no timings to judge it by.
	Unknown Verdict = "unknown"
	Idle    Verdict = "idle"
	Well    Verdict = "ok"
	// Busy is near its capacity or has a long queue, but is as fast as its peers.
	Busy Verdict = "busy"
	Slow Verdict = "slow"
	// OnTrial was slow, has since been idle, and is given new files to see whether it has recovered.
	OnTrial Verdict = "on-trial"
	// DoubledUp is slower because its server has taken over another's OSTs.
	DoubledUp Verdict = "doubled-up"
)

// Flag is the state of an OST's degraded or no_create flag, as its server's agent has read it. The empty one is unknown.
type Flag string

// The states of a flag.
const (
	Clear Flag = "clear"
	// Marked was set by ostler, and expires. It is never evidence of anything.
	Marked Flag = "marked"
	// Kept was set by ostler for an administrator, and stays.
	Kept Flag = "kept"
	// Foreign was set by somebody else.
	Foreign Flag = "foreign"
)

// Facts is what agents have reported of an OST, beside its timings.
type Facts struct {
	site.OSTState
	// Load is its reads and writes together, and Reads the part of that which is reads.
	Load, Reads float64
	LoadKnown   bool
	Medium      Medium
	Degraded    Flag
}

// Health is what a Monitor makes of one OST.
type Health struct {
	Verdict Verdict
	// Reason explains the verdicts Slow, OnTrial and DoubledUp. Since is when the verdict was reached.
	Reason string
	Since  time.Time
	// Slowness is how many times as long as its peers a slow OST takes, and 0 for any other.
	Slowness float64
	// Bandwidth and ReadBandwidth are what a slow OST manages, as in site.OSTState.
	Bandwidth, ReadBandwidth float64
	// Crowding is how many times slower a failover has made the OST when all of its server's are in use, or 1.
	// It is not in Bandwidth, since plans count the server as a resource of its own.
	Crowding float64

	// Overfull says that it is far fuller than its peers, whose median is UsualUsed.
	Overfull  bool
	UsualUsed float64
	// DaysUntilFull is 0 unless it is seen to fill.
	DaysUntilFull float64

	// Avoid says why ostler wants it marked, and is empty if it does not. Spared says why not, for one with a fault.
	Avoid, Spared string
}

type ost struct {
	Facts
	speed
	filling filling
	// These are moving averages of the load, over 5 and 30 seconds.
	recentLoad, meanLoad float64
	group                *group
	pools                []int // indices of Monitor.pools
}

// Monitor judges the OSTs of a site.
type Monitor struct {
	// FirstTrial is how long a slow OST may go without being timed before it is first tried again.
	FirstTrial time.Duration

	site   *site.Site
	osts   []ost    // by OSTID
	health []Health // by OSTID
	// usualShare is the part of its OSTs' bandwidth that each server can carry when all are at home.
	usualShare []float64

	reportedPools map[site.Pool][]int
	pools         []pool
	groups        []*group
	ticked        time.Time
}

// NewMonitor returns a monitor that has seen nothing.
func NewMonitor(s *site.Site) *Monitor {
	m := &Monitor{FirstTrial: DefaultLifetime, site: s, osts: make([]ost, len(s.OSTs)), health: make([]Health, len(s.OSTs))}
	for id, described := range s.OSTs {
		m.osts[id].clients, m.osts[id].Server = map[string]curve{}, described.Server
		m.health[id] = Health{Verdict: Unknown, Crowding: 1}
	}
	for server, demand := range m.demands() {
		m.usualShare = append(m.usualShare, m.share(site.ServerID(server), demand))
	}
	return m
}

// Name gives Lustre's name for an OST, such as scratch-OST000a.
func Name(s *site.Site, id site.OSTID) string {
	return lustre.Target{Filesystem: s.Filesystems[s.OSTs[id].Filesystem].Name, Kind: lustre.KindOST, Index: s.OSTs[id].Index}.String()
}

// Health returns what the last Tick made of an OST.
func (m *Monitor) Health(id site.OSTID) Health { return m.health[id] }

// Update takes the newest facts of an OST.
func (m *Monitor) Update(id site.OSTID, facts Facts) {
	if facts.Medium != m.osts[id].Medium {
		m.groups = nil
	}
	m.osts[id].Facts = facts
}

// Tick judges every OST. Call it about once a second, with the pools that Lustre reports, which must never change
// afterwards. It reports whether an OST's capacity, or whether it is to be avoided, has changed.
func (m *Monitor) Tick(now time.Time, pools map[site.Pool][]int) (changed bool) {
	if m.groups == nil || !maps.EqualFunc(pools, m.reportedPools, slices.Equal) {
		m.reportedPools = pools
		m.regroup()
	}
	demands, passed := m.demands(), now.Sub(m.ticked).Seconds()
	quickly, slowly := 1-math.Exp(-passed/5), 1-math.Exp(-passed/30)
	m.ticked = now
	for i := range m.osts {
		id, o, before := site.OSTID(i), &m.osts[i], m.health[i].Slowness
		o.recentLoad += quickly * (o.Load - o.recentLoad)
		o.meanLoad += slowly * (o.Load - o.meanLoad)
		o.group.peak = max(o.group.peak, o.meanLoad)
		o.retry(now, m.FirstTrial)
		m.judge(now, id, m.crowding(id, demands))
		changed = changed || m.health[id].Slowness != before
	}
	for _, g := range m.groups {
		m.judgeSpace(now, g)
	}
	return m.choose() || changed
}

const (
	// An OST is busy from this share of its bandwidth or this depth of queue, and idle below idleShare.
	busyShare, busyDepth = 0.7, 16
	idleShare            = 0.001
)

func (m *Monitor) judge(now time.Time, id site.OSTID, crowding float64) {
	o, h, described := &m.osts[id], &m.health[id], &m.site.OSTs[id]
	by, source := o.slowness(now)
	slowness := max(by[writing], by[reading])
	// Each new capacity has jobs' plans reviewed, so small changes wait.
	if slowness > 1.25*h.Slowness || slowness < h.Slowness/1.25 {
		if slowness == 0 && !o.onTrial(now) {
			o.disks = nil // They are those of a slow OST, which its peers must not be compared with.
		}
		h.Slowness = slowness
		h.Bandwidth, h.ReadBandwidth = o.capacity(now, described, by)
	}
	verdict := Well
	h.Reason, h.Crowding = "", crowding
	switch {
	case h.Slowness > 0:
		verdict, h.Reason = Slow, fmt.Sprintf("%s take %.1f times as long as on its peers", source, h.Slowness)
	case o.onTrial(now):
		verdict, h.Reason = OnTrial, "it was slow and then idle, so it is being tried again"
	case crowding > 1.01:
		verdict = DoubledUp
		h.Reason = fmt.Sprintf("%s has taken over another server's OSTs, which makes each of its own up to %.1f times slower (modelled)",
			m.site.Servers[o.Server].Name, crowding)
	case !o.LoadKnown:
		verdict = Unknown
	case described.Use(o.Reads, o.Load-o.Reads) >= busyShare, o.depth >= busyDepth && now.Sub(o.depthAt) < 10*time.Second:
		verdict = Busy
	case o.Load < idleShare*described.Bandwidth:
		verdict = Idle
	case now.Sub(o.timed) > diskMemory:
		verdict = Unknown
	}
	if verdict != h.Verdict {
		h.Verdict, h.Since = verdict, now
	}
}

// capacity gives a slow OST's bandwidths. One slow direction stands for both, unless the other is seen to be well.
func (s *speed) capacity(now time.Time, described *site.OST, by [2]float64) (write, read float64) {
	worst := max(by[writing], by[reading])
	if worst == 0 {
		return 0, 0
	}
	rated := [2]float64{described.Bandwidth, described.Bandwidth}
	if described.ReadBandwidth > 0 {
		rated[reading] = described.ReadBandwidth
	}
	for direction, slowness := range by {
		switch {
		case slowness > 0:
			rated[direction] /= slowness
		case !s.fromDisks[direction].well(now) && !s.fromClients[direction].well(now):
			rated[direction] /= worst
		}
	}
	return math.Ceil(rated[writing]), math.Ceil(rated[reading])
}

// demands returns the bandwidth of the OSTs that each server has mounted.
func (m *Monitor) demands() []float64 {
	demands := make([]float64, len(m.site.Servers))
	for id := range m.osts {
		if o := &m.osts[id]; o.Status != site.OSTInactive {
			demands[o.Server] += m.site.OSTs[id].Bandwidth
		}
	}
	return demands
}

func (m *Monitor) share(server site.ServerID, demand float64) float64 {
	if demand <= m.site.Servers[server].Bandwidth {
		return 1
	}
	return m.site.Servers[server].Bandwidth / demand
}

// crowding is how many times slower an OST is than at home, when servers have these demands.
func (m *Monitor) crowding(id site.OSTID, demands []float64) float64 {
	server := m.osts[id].Server
	return max(m.usualShare[m.site.OSTs[id].Server]/m.share(server, demands[server]), 1)
}

// Memory is the stored form, as JSON, of what the next leader should know of an OST.
type Memory struct {
	// Slowness is for writes and reads, as the disks and then as clients have shown it.
	Slowness [4]float64 `json:"slowness,omitzero"`
	Since    time.Time  `json:"since,omitzero"`
	Trials   int        `json:"trials,omitempty"`
	Overfull bool       `json:"overfull,omitempty"`
	Avoid    string     `json:"avoid,omitempty"`
	Filling  filling    `json:"filling,omitzero"`
}

// Memory returns what is worth keeping of an OST.
func (m *Monitor) Memory(id site.OSTID) Memory {
	o, h := &m.osts[id], &m.health[id]
	memory := Memory{Overfull: h.Overfull, Avoid: h.Avoid, Filling: o.filling}
	if h.Verdict == Slow {
		memory.Since, memory.Trials = h.Since, o.trials
		for i, e := range o.all() {
			if e.slow {
				memory.Slowness[i] = e.slowness
			}
		}
	}
	return memory
}

// Restore is the reverse of Memory. Call Tick afterwards.
func (m *Monitor) Restore(now time.Time, id site.OSTID, memory Memory) {
	o, h := &m.osts[id], &m.health[id]
	o.filling, o.trials, h.Overfull, h.Avoid = memory.Filling, memory.Trials, memory.Overfull, memory.Avoid
	for i, e := range o.all() {
		if memory.Slowness[i] > 0 {
			*e = evidence{score: proof, slow: true, slowness: memory.Slowness[i], last: now, several: true}
			h.Verdict, h.Since = Slow, memory.Since
		}
	}
}
