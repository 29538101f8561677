package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// Source is the kind of node that reports on an OST.
type Source string

// The sources. Their values are stored in checkpoints.
const (
	FromServer   Source = "server"
	FromMetadata Source = "metadata"
	FromClient   Source = "client"
)

// OSTReport is one source's view of an OST. Whatever is nil or empty is unknown.
type OSTReport struct {
	Filesystem     string
	Index          int
	Source         Source
	Status         site.OSTStatus
	Capacity, Free *uint64
	// ServerNID is the server that a client is connected to.
	ServerNID string
	// Timings are those of a server's disks, or of a client's own requests.
	Timings []osthealth.Timing

	// The rest comes from servers alone.
	Read, Write *float64
	Jobs        []JobRate
	// Streams is the number of clients that moved data since the last report, or 0.
	Streams            int
	SyncJournal        *bool
	Medium             osthealth.Medium
	Degraded, NoCreate osthealth.Flag
}

// JobRate is one job's part of an OST's traffic, from job_stats.
type JobRate struct {
	ID          string
	Read, Write float64
	// Bytes is what it read and wrote since the last report, in so many Requests from so many Nodes. Those are 0 if unknown.
	Bytes, Requests uint64
	Nodes           int
	// UID is its user, where its ids name one.
	UID *uint32
}

// sighting is the last status that one node gave an OST. Its zero value is none.
type sighting struct {
	status site.OSTStatus
	by     string
	at     time.Time
}

func (s sighting) bad() bool { return s.status != "" && s.status != site.OSTActive }

// ost is all that is tracked of one OST.
type ost struct {
	site.OSTState
	OST
	heard time.Time // when its server last gave its load

	fromServer sighting
	// fromMetadata has one for each MDS, since a create may go through any of them.
	fromMetadata []sighting
	// reached is the newest of a client that could reach the OST, and unreached that of one that could not.
	reached, unreached sighting
	medium             osthealth.Medium
}

// weighSources decides the OST's status. A fault stands until its own kind of source withdraws it, or a better
// placed one that still reports contradicts it, since an OST wrongly avoided costs far less than a failed create.
func (o *ost) weighSources(now time.Time) site.OSTStatus {
	serverHeard, clientHeard := within(o.fromServer.at, fresh, now), within(o.reached.at, surveyFresh, now)
	// A server that went silent on a fault is overruled once a client has since found the OST well.
	if o.fromServer.bad() && (serverHeard || o.reached.at.Before(o.fromServer.at) || o.reached.bad()) {
		return o.fromServer.status
	}
	if at := slices.IndexFunc(o.fromMetadata, sighting.bad); at >= 0 {
		return o.fromMetadata[at].status
	}
	// One client that cannot reach an OST may itself be at fault.
	othersReach := clientHeard && o.reached.by != o.unreached.by
	if o.unreached.at.After(o.reached.at) && !serverHeard && !othersReach {
		return site.OSTInactive
	}
	// The server knows best whether it is degraded or closed. Read-only and out of inodes show only in lfs df.
	serverKnows := o.reached.status == site.OSTDegraded || o.reached.status == site.OSTClosed || !clientHeard
	if o.reached.bad() && (!serverHeard || !serverKnows) {
		return o.reached.status
	}
	return site.OSTActive
}

func (t *Tracker) updateStatus(now time.Time, id site.OSTID) {
	o := &t.osts[id]
	status := o.weighSources(now)
	if o.Drained.Given() && (status == site.OSTActive || status == site.OSTDegraded) {
		status = site.OSTClosed
	} else if o.Avoided.Given() && status == site.OSTActive {
		status = site.OSTDegraded
	}
	if status != o.Status {
		o.Status = status
		t.revision++
		t.logf("%s is now %s", describeOST(t.site, id), status)
	}
}

// move notes a failover. What the old server said no longer counts.
func (t *Tracker) move(id site.OSTID, to site.ServerID) {
	o := &t.osts[id]
	o.Server, o.fromServer, o.Degraded, o.NoCreate = to, sighting{}, "", ""
	t.revision++
	t.logf("%s has moved to %s", describeOST(t.site, id), t.site.Servers[to].Name)
}

func (t *Tracker) takeOSTs(now time.Time, n *Node, reports []OSTReport) (err error) {
	var timings timed
	for i := range reports {
		report := &reports[i]
		fs := t.site.Filesystem(report.Filesystem)
		if fs == nil {
			continue // A server may also hold file systems that ostler does not manage.
		}
		id, ok := t.site.OST(fs, report.Index)
		if !ok {
			err = cmp.Or(err, fmt.Errorf("the site has no OST %d in %s; add it", report.Index, fs.Name))
			continue
		}
		seen := sighting{report.Status, n.Name, now}
		switch report.Source {
		case FromServer:
			err = cmp.Or(err, t.takeFromServer(n, id, seen, report))
		case FromMetadata:
			err = cmp.Or(err, t.takeFromMetadata(n, fs, id, seen))
		case FromClient:
			t.takeFromClient(id, seen, report)
		default:
			err = cmp.Or(err, errors.New("an OST's report names no source"))
		}
		t.updateStatus(now, id)
		err = cmp.Or(err, t.takeTimings(n, id, report, &timings))
	}
	t.observe(now, n, timings)
	return err
}

func (t *Tracker) takeFromServer(n *Node, id site.OSTID, seen sighting, report *OSTReport) error {
	o := &t.osts[id]
	if n.Server != o.Server {
		switch {
		case n.Server == site.None || t.site.Servers[n.Server].Bandwidth == 0:
			return fmt.Errorf("this node is no object server of the site, and cannot speak for %s", describeOST(t.site, id))
		case seen.status == site.OSTInactive:
			return nil // It has handed the OST over.
		case o.fromServer.status != site.OSTInactive && within(o.fromServer.at, fresh, seen.at):
			return fmt.Errorf("%s is still served by %s", describeOST(t.site, id), t.site.Servers[o.Server].Name)
		}
		t.move(id, n.Server)
	}
	if seen.status != "" {
		o.fromServer, o.Degraded, o.NoCreate = seen, report.Degraded, report.NoCreate
	}
	o.medium = cmp.Or(report.Medium, o.medium)
	o.takeSpace(report)
	if report.SyncJournal != nil {
		o.SyncJournal = *report.SyncJournal
	}
	if report.Read == nil && report.Write == nil {
		return nil
	}
	return t.takeTraffic(seen.at, id, report)
}

func (t *Tracker) takeTraffic(now time.Time, id site.OSTID, report *OSTReport) (err error) {
	o, r := &t.osts[id], t.site.Resource(site.KindOST, int(id))
	read, write := *cmp.Or(report.Read, new(0.0)), *cmp.Or(report.Write, new(0.0))
	if err := t.checkRates(r, read, write); err != nil {
		return err
	}
	o.Read, o.Write, o.Streams, o.heard = math.Round(read), math.Round(write), report.Streams, now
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
		bytes := float64(min(job.Bytes, 1<<50))
		written := math.Round(bytes * job.Write / (job.Read + job.Write))
		t.moved[job.ID] = append(t.moved[job.ID], IO{id, bytes - written, written})
	}
	return err
}

// checkMDS refuses a node that may not speak for a file system's metadata.
func checkMDS(n *Node, fs *site.Filesystem) error {
	switch {
	case n.Server == site.None:
		return errors.New("this node is no server of the site, and cannot speak as an MDS")
	case len(fs.Metadata) > 0 && !slices.Contains(fs.Metadata, n.Server):
		return fmt.Errorf("this server cannot speak as an MDS of %s; if it is one, add it to that file system's metadata in the site", fs.Name)
	}
	return nil
}

func (t *Tracker) takeFromMetadata(n *Node, fs *site.Filesystem, id site.OSTID, seen sighting) error {
	if err := checkMDS(n, fs); err != nil {
		return err
	}
	if seen.status != "" {
		// An MDS that has gone silent has handed its targets to this one, or to nobody.
		outdated := func(s sighting) bool { return s.by == seen.by || !within(s.at, surveyFresh, seen.at) }
		t.osts[id].fromMetadata = append(slices.DeleteFunc(t.osts[id].fromMetadata, outdated), seen)
	}
	return nil
}

func (t *Tracker) takeFromClient(id site.OSTID, seen sighting, report *OSTReport) {
	o, surveyor := &t.osts[id], t.surveyor(report.Filesystem, seen.by)
	switch {
	case surveyor == nil:
		return // It has lost the duty since it looked.
	case seen.status == site.OSTInactive:
		o.unreached = seen
		return
	case seen.status != "":
		// Only this proves that its lfs df works. One whose lfs df hangs still tells of its connections.
		o.reached, surveyor.reported = seen, seen.at
	}
	if within(o.fromServer.at, fresh, seen.at) && o.fromServer.status != site.OSTInactive {
		return // The server's own figures are newer, and not a compute node's to change.
	}
	o.takeSpace(report)
	if server, ok := t.serverByNID[report.ServerNID]; ok && server != o.Server && t.site.Servers[server].Bandwidth > 0 {
		t.move(id, server)
	}
}

func (o *ost) takeSpace(report *OSTReport) {
	if report.Capacity != nil {
		o.Capacity = int64(min(*report.Capacity, math.MaxInt64/2))
	}
	if report.Free != nil {
		o.Free = int64(min(*report.Free, math.MaxInt64/2))
	}
}
