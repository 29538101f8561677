package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/site"
)

// These limits on one report are far above what a real node sends.
const (
	maxListed        = 64 // links, collectors, mounts or NIDs
	maxPools         = 1024
	maxJobsPerTarget = 4096
	maxText          = 512
	// implausible is how many times its bandwidth a resource may be said to carry. Site files hold
	// round guesses, so more than once is common, but this much is a broken counter.
	implausible = 100
)

// Report is what a node measured, in bytes per second. Whatever is nil is unknown or unchanged, and never zero.
type Report struct {
	Links []LinkRate
	// Sent and Received are the traffic of the node's own port, and Forwarded is that of a router.
	Sent, Received, Forwarded *float64
	OSTs                      []OSTReport
	MDTs                      []MDT
	// Pools holds all the pools of each file system that it names.
	Pools      map[string]map[string][]int
	Collectors []Collector
	Inventory  *Inventory
}

// LinkRate is the traffic that arrives from the neighbour in a direction, such as "x+".
type LinkRate struct {
	Direction string
	Arriving  float64
}

// Inventory is what a node has mounted, and its addresses.
type Inventory struct{ Filesystems, NIDs []string }

// Report takes in what an agent measured. It drops the parts that are malformed or not that agent's to tell,
// keeps the rest, and says what it dropped. The report must not be changed afterwards.
func (t *Tracker) Report(now time.Time, name string, report *Report) error {
	n := t.Node(name)
	if n == nil {
		return fmt.Errorf("%.100q has not registered", name)
	}
	n = t.edit(n)
	n.LastReport = now
	if n.Server != site.None {
		t.nextSnapshot = time.Time{}
	}
	err := errors.Join(t.takeStatus(n, report), t.takeNetwork(now, n, report), t.takeOSTs(now, n, report.OSTs),
		t.takeMDTs(now, n, report.MDTs), t.takePools(n, report.Pools))
	if err != nil {
		n.Rejected, n.rejectedAt = clip(err.Error(), maxText), now
	} else if !within(n.rejectedAt, remembered, now) {
		// Some parts come only once a minute, so one good report does not show that the fault is gone.
		n.Rejected = ""
	}
	return err
}

func (t *Tracker) takeStatus(n *Node, report *Report) error {
	inventory := cmp.Or(report.Inventory, &Inventory{})
	if max(len(report.Collectors), len(inventory.Filesystems), len(inventory.NIDs)) > maxListed {
		return fmt.Errorf("the report lists more than %d collectors, mounts or NIDs", maxListed)
	}
	if len(report.Collectors) > 0 {
		n.Collectors = nil
		for _, c := range report.Collectors {
			n.Collectors = append(n.Collectors, Collector{clip(c.Name, 32), c.State, clip(c.Detail, maxText)})
		}
	}
	if report.Inventory != nil {
		n.Filesystems = slices.DeleteFunc(slices.Clone(inventory.Filesystems), func(name string) bool { return t.site.Filesystem(name) == nil })
		t.learnNIDs(n, inventory.NIDs)
	}
	return nil
}

// clip makes an agent's text short, and safe to print on one line.
func clip(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.Clone(text[:min(len(text), limit)]), ""))
}

func (t *Tracker) takeNetwork(now time.Time, n *Node, report *Report) (err error) {
	if n.ID == site.None {
		return nil // The port of a server behind routers is on the storage network, which its OSTs' loads stand for.
	}
	if len(report.Links) > maxListed {
		return fmt.Errorf("the report lists more than %d links", maxListed)
	}
	at := now.Sub(t.epoch)
	take := func(r site.Resource, rate *float64) {
		if rate == nil {
			return
		}
		fault := t.checkRates(r, *rate)
		if fault == nil {
			t.load[r], t.heard[r] = math.Round(*rate), at
		}
		err = cmp.Or(err, fault)
	}
	for _, rate := range report.Links {
		if link, ok := t.arrivingLink(n.ID, rate.Direction); ok {
			take(link, &rate.Arriving)
		} else if rate.Arriving != 0 { // The edge of a mesh has counters without a link.
			err = cmp.Or(err, fmt.Errorf("the site has no link from direction %.20q to this node", rate.Direction))
		}
	}
	take(t.site.Resource(site.KindInject, int(n.ID)), report.Sent)
	take(t.site.Resource(site.KindEject, int(n.ID)), report.Received)
	if n.Router != site.None && report.Forwarded != nil { // Every LNet node has this counter.
		r := t.site.Resource(site.KindRouter, int(n.Router))
		take(r, report.Forwarded)
		t.routerLow[n.Router].add(now, t.load[r])
	}
	return err
}

// arrivingLink finds the link that brings a node the traffic of its neighbour in a direction.
// For "x+" that is the neighbour's link "x-". Nodes that share a place name the same link.
func (t *Tracker) arrivingLink(node site.NodeID, direction string) (site.Resource, bool) {
	f := t.site.Fabric
	out, ok := f.LinkFrom(t.site.Nodes[node].Place, direction)
	if !ok {
		return 0, false
	}
	var back string
	if axis, ok := strings.CutSuffix(direction, "+"); ok {
		back = axis + "-"
	} else if axis, ok := strings.CutSuffix(direction, "-"); ok {
		back = axis + "+"
	}
	_, neighbour := f.Ends(out)
	in, ok := f.LinkFrom(neighbour, back)
	return site.Resource(in), ok && f.Bandwidth(in) > 0
}

func (t *Tracker) checkRates(r site.Resource, rates ...float64) error {
	for _, rate := range rates {
		if math.IsNaN(rate) || rate < 0 || rate > implausible*t.bandwidth[r] {
			return fmt.Errorf("%s cannot carry %g bytes a second", t.site.Describe(r), rate)
		}
	}
	return nil
}

// minimum is the lowest rate of the last 6 to 12 seconds, which always span a report of job_stats.
type minimum struct {
	current, previous float64
	started           time.Time
}

func (m *minimum) add(now time.Time, rate float64) {
	if !within(m.started, 6*time.Second, now) {
		m.previous, m.current, m.started = m.current, rate, now
	}
	m.current = min(m.current, rate)
}

// takePools believes servers, and the clients that were asked to survey.
func (t *Tracker) takePools(n *Node, lists map[string]map[string][]int) error {
	for name, pools := range lists {
		fs := t.site.Filesystem(name)
		if fs == nil || n.Server == site.None && t.surveyor(name, n.Name) == nil {
			continue
		}
		next := maps.Clone(t.pools)
		maps.DeleteFunc(next, func(pool site.Pool, _ []int) bool { return pool.Filesystem == name })
		if len(next)+len(pools) > maxPools { // A state file holds no more.
			return fmt.Errorf("with those of %s the site has more than %d pools", name, maxPools)
		}
		for pool, indices := range pools {
			known := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(indices))), func(index int) bool {
				_, ok := t.site.OST(fs, index)
				return !ok
			})
			next[site.Pool{Filesystem: fs.Name, Name: clip(pool, 15)}] = append([]int{}, known...)
		}
		t.pools = next
	}
	return nil
}
