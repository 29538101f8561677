package telemetry

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// Snapshot is the machine at one moment. Nothing in it ever changes, so any goroutine may read it.
type Snapshot struct {
	Time time.Time
	// State holds the measured loads, with every job's traffic in them. A load that nobody has
	// reported for some minutes is 0 there, and Fresh tells that from an idle resource.
	State *site.State
	OSTs  []OST // by OSTID
	MDTs  []MDT // by name; only those that report
	// Jobs holds what job_stats shows, in bytes per second, by its ids.
	Jobs map[string][]IO
	// Moved holds the bytes that those jobs have moved since the snapshot before this one.
	Moved map[string][]IO
	// Operations holds the metadata operations that each job has made in the same time.
	Operations map[string]float64
	// ServersReported says that OSTs' traffic, and so Jobs, may differ from the snapshot before this one.
	ServersReported bool
	registry

	fresh []bool // by resource
	// routerLow holds each router's lowest load of the last seconds, from the resource firstRouter on.
	routerLow   []float64
	firstRouter site.Resource
}

// IO is one job's reads and writes on one OST.
type IO struct {
	OST         site.OSTID
	Read, Write float64
}

// OST is what is known of an OST beyond its site.OSTState.
type OST struct {
	// Read and Write are its last rates, and Streams the number of clients that made them, or 0.
	Read, Write float64
	Streams     int
	// Jobs is job_stats in its server's last report, and EarlierJobs that in the one before. Other nodes report
	// later in each interval than servers do, so their counters may still show the earlier traffic.
	Jobs, EarlierJobs []JobRate
	SyncJournal       bool
	// Health holds its verdict, with the reason and since when, and whether ostler wants it marked.
	Health osthealth.Health
	// Degraded and NoCreate are its flags as its server last read them.
	Degraded, NoCreate osthealth.Flag
	// Avoided and Drained are administrators' orders to keep those flags set.
	Avoided, Drained osthealth.Order
}

// SnapshotDue reports whether the last snapshot is too old. It is so at once when an agent has come or gone, or
// when a server has reported, since jobs are timed by their servers' reports. Servers all report together.
func (t *Tracker) SnapshotDue(now time.Time) bool { return !now.Before(t.nextSnapshot) }

// Snapshot returns the machine as it is now. Overlay adds the routers' health and the routes, which are
// decided elsewhere. Whoever counts jobs' bytes must see every snapshot, since each has only the newest.
func (t *Tracker) Snapshot(now time.Time, overlay func(*site.State)) *Snapshot {
	serversReported := t.jobs == nil
	s := &Snapshot{
		Time: now, State: site.NewState(t.site), OSTs: make([]OST, len(t.osts)), Jobs: t.ratesByJob(), Moved: t.moved,
		MDTs: slices.Clone(t.mdts), Operations: t.operations, ServersReported: serversReported,
		registry: registry{t.slots, slices.Clone(t.nodes)},
		fresh:    make([]bool, len(t.heard)), firstRouter: t.site.Resource(site.KindRouter, 0),
	}
	t.moved, t.operations = map[string][]IO{}, map[string]float64{}
	t.nextSnapshot = now.Add(snapshotEvery)
	s.State.Pools, s.State.LoadMayEnd = t.pools, true
	sinceEpoch := now.Sub(t.epoch)
	for r, heard := range t.heard {
		if age := sinceEpoch - heard; age <= remembered {
			s.State.Load[r], s.fresh[r] = t.load[r], age <= fresh
		}
	}
	for _, low := range t.routerLow {
		s.routerLow = append(s.routerLow, min(low.current, low.previous))
	}
	for i := range t.osts {
		id, o := site.OSTID(i), &t.osts[i]
		s.State.OSTs[id], s.OSTs[id] = o.OSTState, o.OST
		if !within(o.heard, remembered, now) {
			continue
		}
		var path [3]site.Use
		for _, use := range s.State.StoragePath(path[:0], id) {
			s.State.Load[use.Resource] += o.Read + o.Write
			s.fresh[use.Resource] = s.fresh[use.Resource] || within(o.heard, fresh, now)
		}
		s.State.Streams[t.site.Resource(site.KindOST, i)] = o.CountStreams(func(string) float64 { return 0 })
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

// Explained is the share of a load whose streams must be known for their count to stand for all of it.
const Explained = 0.9

// CountStreams returns the streams in the OST's load. The server's count of active clients is best. Failing that,
// each job in job_stats has as many as its ids name hosts, or as booked says of it, or else at least one.
func (o *OST) CountStreams(booked func(statsID string) float64) site.Streams {
	if o.Streams > 0 {
		return site.Streams{Count: float64(o.Streams)}
	}
	var count, counted float64
	for _, job := range o.Jobs {
		nodes := float64(job.Nodes)
		if nodes == 0 {
			nodes = booked(job.ID)
		}
		if nodes > 0 {
			counted += job.Read + job.Write
		}
		count += max(nodes, 1)
	}
	return site.Streams{Count: count, AtLeast: count > 0 && counted < Explained*(o.Read+o.Write)}
}

// Fresh reports whether a resource's load was measured just now, and is not remembered or unknown.
func (s *Snapshot) Fresh(r site.Resource) bool { return s.fresh[r] }

// SteadyLoad is a resource's load, but for a router its lowest of the last seconds. Routers report ten times
// as often as servers, so their newest load may be that of a job which job_stats does not show yet.
func (s *Snapshot) SteadyLoad(r site.Resource) float64 {
	if id := int(r - s.firstRouter); id >= 0 && id < len(s.routerLow) {
		return min(s.State.Load[r], s.routerLow[id])
	}
	return s.State.Load[r]
}
