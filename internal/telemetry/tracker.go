// Package telemetry turns agents' registrations and reports into one view of the machine.
//
// A Tracker takes them in, and hands out an immutable Snapshot that any number of readers may share.
// It has no clock, lock or goroutine: one caller owns it, and gives it the time with each event.
//
// # What is believed
//
// A report holds rates, and each replaces the last rate of a link, a port, a router or an OST. Agents are optional
// and may fall silent, so a load has three ages. For some seconds it is fresh, and can be a reason to move a job.
// For some minutes it is remembered, and only shapes new plans. After that it is unknown, which plans take for idle.
//
// An agent is believed only about its own node, its own targets, and what it was asked to survey. A part of a
// report that is malformed, or not that node's to tell, is dropped, and the rest is kept. An OST's fault does not
// age as a load does. It stands until it is withdrawn, since silence does not show that anything has been mended.
//
// # The files
//
// Start with tracker.go, which has the whole way from a report to a snapshot. The types at its two ends are in
// report.go and snapshot.go. Each of the other files has one side matter, such as the nodes, or the OSTs' status.
package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

const (
	// freshFor is how long a rate counts as a present measurement, which is a little over three missed reports.
	freshFor = 20 * time.Second
	// rememberFor is how long plans go on assuming the last rate of a resource whose agent is silent.
	rememberFor = 5 * time.Minute
	// snapshotEvery is how old a snapshot may grow. One of a large machine takes megabytes, and nodes report only every 5 s.
	snapshotEvery = time.Second
)

// Tracker holds what agents have reported.
type Tracker struct {
	site      *site.Site
	bandwidth []float64 // by resource
	registry
	// serverByNID finds the server that a client says it is connected to.
	serverByNID map[string]site.ServerID

	// load holds the rates of links, ports and routers by resource. MeasuredAt holds when each was reported, as
	// the time since the epoch or 0 for never, which takes a third of the memory of a time.Time.
	load       []float64
	measuredAt []time.Duration
	epoch      time.Time
	routerLow  []recentLow // by RouterID
	osts       []ost       // by OSTID
	mdts       []MDT       // by name
	pools      map[site.Pool][]int
	surveys    []survey // by file system
	health     *osthealth.Monitor
	timing     timingClients

	// jobs is job_stats by job, as in the last snapshot. It is nil once a server has reported anew.
	jobs map[string][]IO
	// moved and operations gather the counts in job_stats for the next snapshot.
	moved      map[string][]IO
	operations map[string]float64
	// revision rises when an OST changes its state, its server or its capacity.
	revision uint64
	// nextSnapshot is when a snapshot is due.
	nextSnapshot time.Time
	ready        Ready
}

// New returns a tracker that has heard nothing.
func New(now time.Time, s *site.Site) *Tracker {
	t := &Tracker{
		site: s, bandwidth: s.Bandwidths(), registry: newRegistry(s), serverByNID: map[string]site.ServerID{},
		load: make([]float64, s.Resources()), measuredAt: make([]time.Duration, s.Resources()),
		epoch:     now.Add(-time.Hour), // A checkpoint's loads lie in the past.
		routerLow: make([]recentLow, len(s.Routers)), osts: make([]ost, len(s.OSTs)), pools: map[site.Pool][]int{},
		surveys: make([]survey, len(s.Filesystems)), moved: map[string][]IO{}, operations: map[string]float64{},
		health: osthealth.NewMonitor(s), timing: timingClients{active: map[string]time.Time{}},
	}
	for id, o := range s.OSTs {
		t.osts[id].OSTState = site.OSTState{Status: site.OSTActive, Server: o.Server, Capacity: o.Capacity, Free: -1}
	}
	for i := range t.surveys {
		t.surveys[i].timedOut = map[string]time.Time{}
	}
	for id, server := range s.Servers {
		for _, nid := range server.NIDs {
			t.serverByNID[nid] = site.ServerID(id)
		}
	}
	return t
}

// 1. A report comes in.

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
		t.hastenSnapshot()
	}
	err := errors.Join(t.takeStatus(n, report), t.takeNetwork(now, n, report), t.takeOSTs(now, n, report.OSTs),
		t.takeMDTs(now, n, report.MDTs), t.takePools(n, report.Pools))
	if err != nil {
		n.Rejected, n.rejectedAt = clip(err.Error(), maxText), now
	} else if !within(n.rejectedAt, rememberFor, now) {
		// Some parts come only once a minute, so one good report does not show that the fault is gone.
		n.Rejected = ""
	}
	return err
}

// takeNetwork keeps the loads of a node's links and port, and of its router if it is one.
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
			t.load[r], t.measuredAt[r] = math.Round(*rate), at
		}
		err = cmp.Or(err, fault)
	}
	for _, rate := range report.Links {
		link, ok := t.arrivingLink(n.ID, rate.Direction)
		if ok {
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

// takeTraffic keeps an OST's load and each job's part of it. It is called once osts.go has found that the report
// comes from the OST's own server.
func (t *Tracker) takeTraffic(now time.Time, id site.OSTID, report *OSTReport) (err error) {
	o, r := &t.osts[id], t.site.Resource(site.KindOST, int(id))
	read, write := *cmp.Or(report.Read, new(0.0)), *cmp.Or(report.Write, new(0.0))
	if err := t.checkRates(r, read, write); err != nil {
		return err
	}
	o.Read, o.Write, o.Streams, o.measuredAt = math.Round(read), math.Round(write), report.Streams, now
	o.EarlierJobs, o.Jobs, t.jobs = o.Jobs, nil, nil
	if len(report.Jobs) > maxJobsPerTarget {
		return fmt.Errorf("%s lists more than %d jobs", t.site.Describe(r), maxJobsPerTarget)
	}
	o.Jobs = slices.Grow(o.Jobs, len(report.Jobs))
	for _, job := range report.Jobs {
		fault := t.checkRates(r, job.Read, job.Write)
		err = cmp.Or(err, fault)
		if fault != nil || len(job.ID) > maxText || job.Read+job.Write == 0 {
			continue
		}
		o.Jobs = append(o.Jobs, job)
		// The bytes and the rates cover the same time, so the rates say how many of the bytes were written.
		bytes := float64(min(job.Bytes, 1<<50)) // A broken counter must not overflow the job's total.
		written := math.Round(bytes * job.Write / (job.Read + job.Write))
		t.moved[job.ID] = append(t.moved[job.ID], IO{id, bytes - written, written})
	}
	return err
}

// checkRates refuses rates that no working counter could give.
func (t *Tracker) checkRates(r site.Resource, rates ...float64) error {
	for _, rate := range rates {
		if math.IsNaN(rate) || rate < 0 || rate > implausible*t.bandwidth[r] {
			return fmt.Errorf("%s cannot carry %g bytes a second", t.site.Describe(r), rate)
		}
	}
	return nil
}

// 2. A snapshot goes out.

// Revision rises whenever an OST changes its state, its server or its capacity, which a plan must not miss.
func (t *Tracker) Revision() uint64 { return t.revision }

// SnapshotDue reports whether the last snapshot is too old. It is so at once when an agent has come or gone, or
// when a server has reported, since jobs are timed by their servers' reports. Servers all report together.
func (t *Tracker) SnapshotDue(now time.Time) bool { return !now.Before(t.nextSnapshot) }

func (t *Tracker) hastenSnapshot() { t.nextSnapshot = time.Time{} }

// Snapshot returns the machine as it is now. Overlay adds the routers' health and the routes, which are
// decided elsewhere. Whoever counts jobs' bytes must see every snapshot, since each has only the newest.
func (t *Tracker) Snapshot(now time.Time, overlay func(*site.State)) *Snapshot {
	serversReported := t.jobs == nil
	s := &Snapshot{
		Time: now, State: site.NewState(t.site), OSTs: make([]OST, len(t.osts)), Jobs: t.ratesByJob(), Moved: t.moved,
		MDTs: slices.Clone(t.mdts), Operations: t.operations, ServersReported: serversReported,
		registry: registry{t.slots, slices.Clone(t.nodes)},
		fresh:    make([]bool, len(t.measuredAt)),
	}
	t.moved, t.operations = map[string][]IO{}, map[string]float64{}
	t.nextSnapshot = now.Add(snapshotEvery)
	s.State.Pools, s.State.LoadMayEnd = t.pools, true
	sinceEpoch := now.Sub(t.epoch)
	for r, at := range t.measuredAt {
		if age := sinceEpoch - at; age <= rememberFor {
			s.State.Load[r], s.fresh[r] = t.load[r], age <= freshFor
		}
	}
	for _, low := range t.routerLow {
		s.routerLow = append(s.routerLow, low.value())
	}
	for i := range t.osts {
		id, o := site.OSTID(i), &t.osts[i]
		s.State.OSTs[id], s.OSTs[id] = o.OSTState, o.OST
		if !within(o.measuredAt, rememberFor, now) {
			continue
		}
		// An OST's load is also that of its server and its storage controller, which have no counters of their own.
		var path [3]site.Use
		for _, use := range s.State.StoragePath(path[:0], id) {
			s.State.Load[use.Resource] += o.Read + o.Write
			s.fresh[use.Resource] = s.fresh[use.Resource] || within(o.measuredAt, freshFor, now)
		}
		s.State.Streams[t.site.Resource(site.KindOST, i)] = o.CountStreams(func(string) float64 { return 0 }) // Only the ledger knows of bookings.
	}
	overlay(s.State)
	return s
}

// ratesByJob sorts job_stats by job. Servers report together, so most snapshots can share the last result.
func (t *Tracker) ratesByJob() map[string][]IO {
	if t.jobs != nil {
		return t.jobs
	}
	// A large site has a quarter of a million entries. They are counted first, so that all fit in one array.
	// In BenchmarkHistory that saves a quarter of the leader's CPU for them.
	entries := 0
	for id := range t.osts {
		entries += len(t.osts[id].Jobs)
	}
	numbers, owners := map[string]int32{}, make([]int32, 0, entries)
	var counts []int
	for id := range t.osts {
		for i := range t.osts[id].Jobs {
			name := t.osts[id].Jobs[i].ID
			number, known := numbers[name]
			if !known {
				number = int32(len(counts))
				numbers[name], counts = number, append(counts, 0)
			}
			counts[number]++
			owners = append(owners, number)
		}
	}
	room, lists := make([]IO, entries), make([][]IO, len(counts))
	for number, count := range counts {
		lists[number], room = room[:0:count], room[count:]
	}
	for id := range t.osts {
		for _, job := range t.osts[id].Jobs {
			lists[owners[0]], owners = append(lists[owners[0]], IO{site.OSTID(id), job.Read, job.Write}), owners[1:]
		}
	}
	t.jobs = make(map[string][]IO, len(lists))
	for name, number := range numbers {
		t.jobs[name] = lists[number]
	}
	return t.jobs
}

// 3. Time passes.

// Ready is what the owner of a Tracker must do after a Tick.
type Ready struct {
	// Surveys holds the file systems that an agent is to survey from now on, for each agent whose duty has changed.
	Surveys map[string][]string
	// Log holds sentences for the controller's log.
	Log []string
}

// Tick does what the passing of time calls for. Call it about once a second.
func (t *Tracker) Tick(now time.Time) Ready {
	for id := range t.osts {
		t.updateStatus(now, site.OSTID(id))
		// The jobs of a server that has fallen silent must not go on looking busy.
		if o := &t.osts[id]; len(o.Jobs)+len(o.EarlierJobs) > 0 && !within(o.measuredAt, freshFor, now) {
			o.Jobs, o.EarlierJobs, t.jobs = nil, nil, nil
			t.hastenSnapshot()
		}
	}
	t.mdts = slices.DeleteFunc(t.mdts, func(m MDT) bool { return !within(m.measuredAt, freshFor, now) })
	t.judgeOSTs(now)
	t.assignSurveys(now)
	t.assignTiming(now)
	ready := t.ready
	t.ready = Ready{}
	return ready
}

func (t *Tracker) logf(format string, args ...any) {
	t.ready.Log = append(t.ready.Log, fmt.Sprintf(format, args...))
}

// within reports whether something happened no longer ago than span. The zero time is never.
func within(then time.Time, span time.Duration, now time.Time) bool {
	return !then.IsZero() && now.Sub(then) <= span
}

func describeOST(s *site.Site, id site.OSTID) string {
	return s.Describe(s.Resource(site.KindOST, int(id)))
}
