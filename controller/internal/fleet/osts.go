package fleet

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// surveyFresh is how long a client's word counts against another's; clients survey once a minute.
const surveyFresh = 150 * time.Second

// testimony is the last word of one kind of witness.
type testimony struct {
	status site.OSTStatus // empty if there was none
	by     string
	at     moment
}

func (t testimony) bad() bool { return t.status != "" && t.status != site.OSTActive }

type ost struct {
	status site.OSTStatus // the verdict on the testimonies
	server site.ServerID

	fromServer   testimony
	fromMetadata []testimony // one for each MDS: a create may go through any of them
	fromClient   testimony   // the newest of a client that reached the OST
	unreachable  testimony   // the newest of a client that did not

	capacity, free int64
	load           float64
	heard          moment
	// jobs holds the rates of the last report by job_stats id, and earlier those of the one before.
	// Neither map is changed once it is set.
	jobs, earlier map[string]float64
	reports       uint64 // counts those reports

	syncJournal bool
	pace        pace
}

// verdict weighs the witnesses. A fault stands until its own kind of witness withdraws it, or a better
// placed one that is still reporting contradicts it: an OST wrongly avoided costs far less than a failed create.
func (o *ost) verdict(now moment) site.OSTStatus {
	serverHeard := o.fromServer.at.within(fresh, now)
	// A server that went silent on a fault is overruled once a client has since found the OST well.
	if o.fromServer.bad() && (serverHeard || o.fromClient.at < o.fromServer.at || o.fromClient.bad()) {
		return o.fromServer.status
	}
	for _, t := range o.fromMetadata {
		if t.bad() {
			return t.status
		}
	}
	// One client that cannot reach an OST may itself be at fault.
	othersReach := o.fromClient.by != o.unreachable.by && o.fromClient.at.within(surveyFresh, now)
	if o.unreachable.at > o.fromClient.at && !serverHeard && !othersReach {
		return site.OSTInactive
	}
	// The server knows best whether it is degraded or closed; read-only and out of inodes show only in lfs df.
	serverKnows := o.fromClient.status == site.OSTDegraded || o.fromClient.status == site.OSTClosed ||
		!o.fromClient.at.within(surveyFresh, now)
	if o.fromClient.bad() && (!serverHeard || !serverKnows) {
		return o.fromClient.status
	}
	return site.OSTActive
}

var statuses = map[pb.OstState]site.OSTStatus{
	pb.OstState_OST_STATE_ACTIVE:    site.OSTActive,
	pb.OstState_OST_STATE_DEGRADED:  site.OSTDegraded,
	pb.OstState_OST_STATE_INACTIVE:  site.OSTInactive,
	pb.OstState_OST_STATE_READ_ONLY: site.OSTReadOnly,
	pb.OstState_OST_STATE_CLOSED:    site.OSTClosed,
	pb.OstState_OST_STATE_FULL:      site.OSTFull,
}

func (f *Fleet) takeOSTs(a *agent, reports []*pb.OstReport, now moment) (err error) {
	for _, report := range reports {
		fs := f.site.Filesystem(report.GetFilesystem())
		if fs == nil {
			continue // a server may also hold file systems that ostler does not manage
		}
		id, ok := f.site.OST(fs, int(report.GetIndex()))
		if !ok {
			err = firstOf(err, fmt.Errorf("the site has no OST %d in %s; add it", report.GetIndex(), fs.Name))
			continue
		}
		said := testimony{statuses[report.GetState()], a.registration.GetName(), now}
		switch report.GetWitness() {
		case pb.OstWitness_OST_WITNESS_SERVER:
			err = firstOf(err, f.takeFromServer(a, id, said, report))
		case pb.OstWitness_OST_WITNESS_METADATA:
			err = firstOf(err, f.takeFromMetadata(a, id, said))
		case pb.OstWitness_OST_WITNESS_CLIENT:
			if slices.Contains(a.surveys, fs.Name) { // else it has lost the duty since it looked
				// A client whose lfs df fails still tells of its connections, which is no survey.
				if said.status != "" && said.status != site.OSTInactive {
					a.records[fs.Name].reported = now
				}
				f.takeFromClient(id, said, report)
			}
		default:
			err = firstOf(err, errors.New("an OST's report names no witness"))
		}
		f.judge(id, now)
	}
	return err
}

func (f *Fleet) takeFromServer(a *agent, id site.OSTID, said testimony, report *pb.OstReport) error {
	o, r := &f.osts[id], f.site.Resource(site.KindOST, int(id))
	if a.server != o.server {
		switch {
		case a.server == site.None || f.site.Servers[a.server].Bandwidth == 0:
			return fmt.Errorf("this node is no object server of the site, and cannot speak for %s", f.site.Describe(r))
		case said.status == site.OSTInactive:
			return nil // it has handed the OST over
		case o.fromServer.status != site.OSTInactive && o.fromServer.at.within(fresh, said.at):
			return fmt.Errorf("%s is still served by %s", f.site.Describe(r), f.site.Servers[o.server].Name)
		}
		f.move(id, a.server)
	}
	if said.status != "" {
		o.fromServer = said
	}
	o.takeSpace(report)
	if report.SyncJournal != nil {
		o.syncJournal = report.GetSyncJournal()
	}
	if report.ReadBytesPerSecond == nil && report.WrittenBytesPerSecond == nil {
		return nil
	}
	read, written := report.GetReadBytesPerSecond(), report.GetWrittenBytesPerSecond()
	if err := firstOf(f.checkRate(r, read), f.checkRate(r, written)); err != nil {
		return err
	}
	o.load, o.heard = math.Round(read+written), said.at
	if report.SecondsPerMebibyte != nil {
		o.pace.add(report.GetSecondsPerMebibyte(), o.load)
	}
	return f.takeJobs(o, r, report.GetJobs())
}

func (f *Fleet) takeJobs(o *ost, r site.Resource, rates []*pb.JobRate) (err error) {
	o.earlier, o.jobs, o.reports = o.jobs, nil, o.reports+1
	if len(rates) > maxJobsPerOST {
		return fmt.Errorf("%s lists more than %d jobs", f.site.Describe(r), maxJobsPerOST)
	}
	for _, rate := range rates {
		read, written := rate.GetReadBytesPerSecond(), rate.GetWrittenBytesPerSecond()
		if fault := firstOf(f.checkRate(r, read), f.checkRate(r, written)); fault != nil || len(rate.GetJobId()) > maxText {
			err = firstOf(err, fault)
			continue
		}
		if o.jobs == nil {
			o.jobs = make(map[string]float64, len(rates))
		}
		o.jobs[rate.GetJobId()] += read + written
		if bytes := float64(min(rate.GetBytes(), 1<<50)); bytes > 0 && read+written > 0 {
			_, ost := f.site.Identify(r)
			f.moved[rate.GetJobId()] = append(f.moved[rate.GetJobId()], Moved{site.OSTID(ost), bytes * (read / (read + written)), bytes * (written / (read + written))})
		}
	}
	return err
}

func (f *Fleet) takeFromMetadata(a *agent, id site.OSTID, said testimony) error {
	if a.server == site.None {
		return errors.New("this node is no server of the site, and cannot speak as an MDS")
	}
	if fs := &f.site.Filesystems[f.site.OSTs[id].Filesystem]; len(fs.Metadata) > 0 && !slices.Contains(fs.Metadata, a.server) {
		return fmt.Errorf("this server cannot speak as an MDS of %s; if it is one, add it to that file system's metadata in the site", fs.Name)
	}
	if said.status != "" {
		o := &f.osts[id]
		// An MDS that has gone silent has handed its targets to this one, or to nobody.
		o.fromMetadata = append(slices.DeleteFunc(o.fromMetadata, func(t testimony) bool {
			return t.by == said.by || !t.at.within(surveyFresh, said.at)
		}), said)
	}
	return nil
}

func (f *Fleet) takeFromClient(id site.OSTID, said testimony, report *pb.OstReport) {
	o := &f.osts[id]
	switch said.status {
	case "":
	case site.OSTInactive:
		o.unreachable = said
		return
	default:
		o.fromClient = said
	}
	if o.fromServer.at.within(fresh, said.at) && o.fromServer.status != site.OSTInactive {
		return // the server's own figures are newer, and not a compute node's to change
	}
	o.takeSpace(report)
	if server, ok := f.serverNID[report.GetServerNid()]; ok && server != o.server && f.site.Servers[server].Bandwidth > 0 {
		f.move(id, server)
	}
}

func (o *ost) takeSpace(report *pb.OstReport) {
	if report.CapacityBytes != nil {
		o.capacity = int64(min(report.GetCapacityBytes(), math.MaxInt64/2))
	}
	if report.AvailableBytes != nil {
		o.free = int64(min(report.GetAvailableBytes(), math.MaxInt64/2))
	}
}

// move notes a failover. What the old server said no longer counts.
func (f *Fleet) move(id site.OSTID, to site.ServerID) {
	f.osts[id].server, f.osts[id].fromServer = to, testimony{}
	f.config.Log.Info("an OST has moved", "ost", f.site.Describe(f.site.Resource(site.KindOST, int(id))), "server", f.site.Servers[to].Name)
	f.announce()
}

func (f *Fleet) judge(id site.OSTID, now moment) {
	o := &f.osts[id]
	if status := o.verdict(now); status != o.status {
		o.status = status
		f.config.Log.Info("an OST has changed state", "ost", f.site.Describe(f.site.Resource(site.KindOST, int(id))), "state", status)
		f.announce()
	}
}

func (f *Fleet) announce() {
	f.revision++
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// reviewOSTs judges again, since testimony ages without any report.
func (f *Fleet) reviewOSTs() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := f.now()
	for id := range f.osts {
		f.judge(site.OSTID(id), now)
	}
}
