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

// Three kinds of node see an OST, and each knows something that the others do not. Its server knows whether it is
// degraded, an MDS whether it is closed to new files, and a client whether it can be reached and still has inodes.
// This file keeps the last word of each, and weighs them into one status.

// statusClaim is the last status that one node gave an OST. Its zero value is none.
type statusClaim struct {
	status site.OSTStatus
	by     string
	at     time.Time
}

func (s statusClaim) bad() bool { return s.status != "" && s.status != site.OSTActive }

// ost is all that is tracked of one OST.
type ost struct {
	site.OSTState
	OST
	measuredAt time.Time // when its server last gave its load

	fromServer statusClaim
	// fromMetadata has one for each MDS, since a create may go through any of them.
	fromMetadata []statusClaim
	// reached is the newest of a client that could reach the OST, and unreached that of one that could not.
	reached, unreached statusClaim
	medium             osthealth.Medium
}

// weighSources decides the OST's status. A fault stands until its own kind of source withdraws it, or a better
// placed one that still reports contradicts it, since an OST wrongly avoided costs far less than a failed create.
func (o *ost) weighSources(now time.Time) site.OSTStatus {
	serverHeard, clientHeard := within(o.fromServer.at, freshFor, now), within(o.reached.at, surveyFreshFor, now)
	// A server that went silent on a fault is overruled once a client has since found the OST well.
	if o.fromServer.bad() && (serverHeard || o.reached.at.Before(o.fromServer.at) || o.reached.bad()) {
		return o.fromServer.status
	}
	if at := slices.IndexFunc(o.fromMetadata, statusClaim.bad); at >= 0 {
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

// updateStatus sets an OST's status from its sources and from administrators' orders.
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
	o.Server, o.fromServer, o.Degraded, o.NoCreate = to, statusClaim{}, "", ""
	t.revision++
	t.logf("%s has moved to %s", describeOST(t.site, id), t.site.Servers[to].Name)
}

// takeOSTs takes in what a node says of OSTs, and returns the first fault in that.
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
		seen := statusClaim{report.Status, n.Name, now}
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
	t.giveTimings(now, n, timings)
	return err
}

// takeFromServer believes the OST's present server. Another takes it over only once that one has let go or fallen silent.
func (t *Tracker) takeFromServer(n *Node, id site.OSTID, seen statusClaim, report *OSTReport) error {
	o := &t.osts[id]
	if n.Server != o.Server {
		switch {
		case n.Server == site.None || t.site.Servers[n.Server].Bandwidth == 0:
			return fmt.Errorf("this node is no object server of the site, and cannot speak for %s", describeOST(t.site, id))
		case seen.status == site.OSTInactive:
			return nil // It has handed the OST over.
		case o.fromServer.status != site.OSTInactive && within(o.fromServer.at, freshFor, seen.at):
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

func (t *Tracker) takeFromMetadata(n *Node, fs *site.Filesystem, id site.OSTID, seen statusClaim) error {
	if err := checkMDS(n, fs); err != nil {
		return err
	}
	if seen.status != "" {
		// An MDS that has gone silent has handed its targets to this one, or to nobody.
		outdated := func(s statusClaim) bool { return s.by == seen.by || !within(s.at, surveyFreshFor, seen.at) }
		t.osts[id].fromMetadata = append(slices.DeleteFunc(t.osts[id].fromMetadata, outdated), seen)
	}
	return nil
}

// takeFromClient believes only the clients that were asked to survey.
func (t *Tracker) takeFromClient(id site.OSTID, seen statusClaim, report *OSTReport) {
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
	if within(o.fromServer.at, freshFor, seen.at) && o.fromServer.status != site.OSTInactive {
		return // The server's own figures are newer, and not a compute node's to change.
	}
	o.takeSpace(report)
	if server, ok := t.serverByNID[report.ServerNID]; ok && server != o.Server && t.site.Servers[server].Bandwidth > 0 {
		t.move(id, server)
	}
}

// takeSpace keeps an OST's size and free space, bounded so that sums of the two cannot overflow.
func (o *ost) takeSpace(report *OSTReport) {
	if report.Capacity != nil {
		o.Capacity = int64(min(*report.Capacity, math.MaxInt64/2))
	}
	if report.Free != nil {
		o.Free = int64(min(*report.Free, math.MaxInt64/2))
	}
}
