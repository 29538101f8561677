package history

import (
	"cmp"
	"slices"
	"time"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// Kind is a way in which a job can be held back. Its values are stored, and are part of the API.
type Kind string

// The kinds, each with what a Hold's Figure and Own are.
const (
	// SlowOST has the OST's slowness, and the job's bytes per second on it.
	SlowOST Kind = "slow-ost"
	// LostOST is an OST that was out of service, and LostRouter such a router. They have no figures.
	LostOST    Kind = "lost-ost"
	LostRouter Kind = "lost-router"
	// Failover is a server that is full since it has another's OSTs too. It has the server's bytes per second, and the job's there.
	Failover Kind = "failover"
	// BusyNeighbour has the other jobs' rate on an OST, a server or an MDT, and the job's own.
	BusyNeighbour Kind = "busy-neighbour"
	// FewStripes has the number of OSTs that the job kept full, and its bytes per second on those.
	FewStripes Kind = "few-stripes"
	// SmallRequests has their size, and their number in a second.
	SmallRequests Kind = "small-requests"
	// Metadata has the seconds that an operation took, or 0, and their number in a second.
	Metadata Kind = "metadata"
)

const (
	maxHolds = 8
	// full is the share of its bandwidth from which a server or a net's routers hold their traffic back.
	full = 0.85
	// A job that has less than mostly of a busy resource has a neighbour. One that has alone of it is its own.
	mostly, alone = 0.6, 0.8
	// Requests count as small below smallRequest bytes, if there are manyRequests a second. A log file makes fewer.
	smallRequest, manyRequests = 128 << 10, 20
	// A job is bound by metadata if it moves fewer than bytesPerOperation, and either makes manyOperations
	// a second or has the MDTs work for it for longWait of every second.
	bytesPerOperation, manyOperations, longWait = 1 << 20, 100, 0.25
	// slowOperation is the mean seconds of an operation from which an MDT with manyOperations is busy.
	slowOperation = 0.005
)

// Hold is something that held a job back.
type Hold struct {
	Kind Kind `json:"kind"`
	// Subject names the OST, MDT, server or router. Neighbour is the id of the busiest other job there, if it is known.
	Subject   string `json:"subject,omitempty"`
	Neighbour string `json:"neighbour,omitempty"`
	// Detail is the reason that was given for the subject's state.
	Detail string `json:"detail,omitempty"`
	// It held for Seconds, between From and To.
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	Seconds float64   `json:"seconds"`
	// Severity is a rough guess, from 0 to 1, at the share of that time which the job lost. It is only for ranking.
	Severity float64 `json:"severity"`
	// Figure and Own are means over that time; see the kinds.
	Figure float64 `json:"figure,omitempty"`
	Own    float64 `json:"own,omitempty"`
	// Unsure says that the job was near the fault, and was not seen to meet it.
	Unsure bool `json:"unsure,omitempty"`
}

// Gravity ranks a job's holds.
func (h *Hold) Gravity() float64 {
	if h.Unsure {
		return h.Seconds * h.Severity / 2
	}
	return h.Seconds * h.Severity
}

// continues reports whether two holds are one cause. A neighbour is the same wherever the job meets it.
func (h *Hold) continues(other *Hold) bool {
	if h.Kind == BusyNeighbour {
		return other.Kind == BusyNeighbour && h.Neighbour == other.Neighbour && IsMDT(h.Subject) == IsMDT(other.Subject)
	}
	return h.Kind == other.Kind && (h.Kind == FewStripes || h.Subject == other.Subject)
}

// hold adds to a job's holds, of which it keeps the gravest.
func (s *Summary) hold(next Hold) {
	at := slices.IndexFunc(s.Holds, func(h Hold) bool { return h.continues(&next) })
	if at >= 0 {
		h := &s.Holds[at]
		mean := func(old, added float64) float64 {
			return (old*h.Seconds + added*next.Seconds) / (h.Seconds + next.Seconds)
		}
		next.Severity, next.Figure, next.Own = mean(h.Severity, next.Severity), mean(h.Figure, next.Figure), mean(h.Own, next.Own)
		next.From, next.Seconds, next.Unsure = h.From, h.Seconds+next.Seconds, h.Unsure && next.Unsure
		*h = next
		return
	}
	if len(s.Holds) == maxHolds {
		// The newcomer always gets a place, or it could never grow grave enough to earn one.
		slices.SortStableFunc(s.Holds, func(a, b Hold) int { return cmp.Compare(b.Gravity(), a.Gravity()) })
		s.Holds = s.Holds[:maxHolds-1]
	}
	s.Holds = append(s.Holds, next)
}

// diagnosis looks for what holds each job back in one sample.
type diagnosis struct {
	*History
	s    *Sample
	m    *measurement
	jobs []*openJob // as m.jobs
	// found holds what is known so far of each of those.
	found []finding
	// hurt holds the ids of the jobs that each faulty subject holds back.
	hurt map[string][]string
}

type finding struct {
	// neighbour and lostRouter are the gravest of their kinds, and have no Kind if there is none.
	neighbour, lostRouter Hold
	// filled counts the OSTs that it keeps full by itself, filledRate is its rate there, and example is one of them.
	filled     int
	filledRate float64
	example    site.OSTID
	// unseen says that it uses a file system with an OST of which nothing is known.
	unseen bool
}

// findHolds adds to the holds of the jobs, and returns whom each faulty OST, server or router hurts.
func (h *History) findHolds(s *Sample, m *measurement, jobs []*openJob) map[string][]string {
	d := &diagnosis{History: h, s: s, m: m, jobs: jobs, found: make([]finding, len(jobs)), hurt: map[string][]string{}}
	d.watchOSTs()
	onServer := make([][]part, len(h.site.Servers))
	for parts := m.parts; len(parts) > 0; {
		id := parts[0].ost
		count := len(s.OSTs[id].Jobs)
		d.onOST(id, parts[:count])
		if server := m.servers[id]; d.serverLoad(server) >= full*h.site.Servers[server].Bandwidth {
			onServer[server] = append(onServer[server], parts[:count]...)
		}
		parts = parts[count:]
	}
	sums := make([]float32, len(jobs))
	for server, parts := range onServer {
		d.onFullServer(site.ServerID(server), sumByJob(parts, sums))
	}
	d.onMDTs()
	d.onLostRouters()
	d.onSilentOSTs()
	for i, j := range jobs {
		if j != nil {
			d.conclude(j, i)
		}
	}
	return d.hurt
}

// note records a hold that lasted for this sample.
func (d *diagnosis) note(j *openJob, h Hold) {
	h.From, h.To, h.Seconds = d.m.from, d.m.to, d.m.seconds()
	j.hold(h)
	d.jobsSaving.changed = true
	if h.Kind == SlowOST || h.Kind == LostOST || h.Kind == LostRouter || h.Kind == Failover {
		d.hurt[h.Subject] = append(d.hurt[h.Subject], j.ID)
	}
}

func (d *diagnosis) serverLoad(id site.ServerID) float64 {
	return d.s.State.Load[d.site.Resource(site.KindServer, int(id))]
}

// matters reports whether a part is at least a share of its job's mean on an OST, and so no mere log file beside its data.
func (d *diagnosis) matters(p part, share float32) bool {
	load := &d.m.jobs[p.job]
	return d.jobs[p.job] != nil && p.rate*float32(load.osts) >= share*(load.read+load.write)
}

func (d *diagnosis) onOST(id site.OSTID, parts []part) {
	o := &d.s.OSTs[id]
	health, load := &o.Health, o.Read+o.Write
	// These verdicts take the place of Busy, however great the load is.
	hidden := health.Verdict == osthealth.DoubledUp || health.Verdict == osthealth.OnTrial
	busy := health.Verdict == osthealth.Busy || hidden && d.site.OSTs[id].Use(o.Read, o.Write) >= full
	for _, p := range parts {
		// A slow OST takes few bytes just because it is slow.
		if !d.matters(p, 0.01) {
			continue
		}
		j, rate := d.jobs[p.job], float64(p.rate)
		d.noteUse(j, id)
		if health.Verdict == osthealth.Slow {
			d.note(j, Hold{Kind: SlowOST, Subject: d.ostNames[id], Detail: health.Reason, Severity: 1 - 1/health.Slowness, Figure: health.Slowness, Own: rate})
		} else if f := &d.found[p.job]; busy && rate >= alone*load {
			f.filled, f.filledRate, f.example = f.filled+1, f.filledRate+rate, id
		}
	}
	if busy {
		d.blameNeighbours(d.ostNames[id], load, parts, func(p part) bool { return d.matters(p, 0.25) })
	}
}

func (d *diagnosis) onFullServer(id site.ServerID, parts []part) {
	if len(parts) == 0 {
		return
	}
	name, load, crowding := d.site.Servers[id].Name, d.serverLoad(id), 1.0
	for ost, server := range d.m.servers {
		if server == id {
			crowding = max(crowding, d.s.OSTs[ost].Health.Crowding)
		}
	}
	matters := func(p part) bool { return d.matters(p, 0.25) }
	d.blameNeighbours(name, load, parts, matters)
	for _, p := range parts {
		if crowding > 1.1 && matters(p) {
			d.note(d.jobs[p.job], Hold{Kind: Failover, Subject: name, Severity: 1 - 1/crowding, Figure: load, Own: float64(p.rate)})
		}
	}
}

func (d *diagnosis) onMDTs() {
	for i := range d.s.MDTs {
		mdt := &d.s.MDTs[i]
		var count, seconds float64
		for _, job := range mdt.Jobs {
			count, seconds = count+job.Count, seconds+job.Seconds
		}
		if mdt.Operations < manyOperations || seconds <= slowOperation*count {
			continue
		}
		var parts []part
		for _, job := range mdt.Jobs {
			parts = append(parts, part{job: d.m.index[job.ID], rate: float32(job.Rate)})
		}
		d.blameNeighbours(mdtTarget(mdt).String(), mdt.Operations, parts, func(p part) bool {
			return d.jobs[p.job] != nil && d.m.details[p.job].waiting >= longWait/5
		})
	}
}

// onSilentOSTs finds the jobs that may be using an OST whose server does not report, where no cause could be seen.
func (d *diagnosis) onSilentOSTs() {
	silent := make([]bool, len(d.site.Filesystems))
	for id, described := range d.site.OSTs {
		_, known := d.m.ost(site.OSTID(id))
		if !known && d.s.State.OSTs[id].Status != site.OSTInactive {
			silent[described.Filesystem] = true
		}
	}
	for _, p := range d.m.parts {
		if silent[d.site.OSTs[p.ost].Filesystem] {
			d.found[p.job].unseen = true
		}
	}
}

// blameNeighbours looks at the jobs that share a busy resource.
func (d *diagnosis) blameNeighbours(subject string, load float64, parts []part, matters func(part) bool) {
	var first, second part
	for _, p := range parts {
		if p.rate > first.rate {
			first, second = p, first
		} else if p.rate > second.rate {
			second = p
		}
	}
	for _, p := range parts {
		own, other, gravest := float64(p.rate), first, &d.found[p.job].neighbour
		// A job may not have wanted all of the resource, so a neighbour ranks below a fault that takes as much.
		severity := 0.75 * (1 - own/load)
		if own >= mostly*load || severity <= gravest.Severity || !matters(p) {
			continue
		}
		if p.job == first.job {
			other = second
		}
		*gravest = Hold{Kind: BusyNeighbour, Subject: subject, Severity: severity, Figure: load - own, Own: own}
		// One job of a crowd is not to blame for it.
		if float64(other.rate) >= (load-own)/4 {
			gravest.Neighbour = d.m.jobs[other.job].ID
		}
	}
}

// conclude notes the holds that rest on all of a job's I/O.
func (d *diagnosis) conclude(j *openJob, i int) {
	rates, detail, f := d.m.jobs[i].rates(), &d.m.details[i], &d.found[i]
	if f.unseen {
		j.UnseenSeconds += d.m.seconds()
	}
	for _, h := range []*Hold{&f.neighbour, &f.lostRouter} {
		if h.Kind != "" {
			d.note(j, *h)
		}
	}
	if f.filled > 0 && f.filledRate >= rates.Bytes()/2 {
		used := float64(f.filled) / float64(len(d.site.Filesystems[d.site.OSTs[f.example].Filesystem].OSTs))
		if used <= 0.5 {
			d.note(j, Hold{Kind: FewStripes, Subject: d.ostNames[f.example], Severity: 0.8 * (1 - used), Figure: float64(f.filled), Own: f.filledRate})
		}
	}
	if detail.requests >= manyRequests && rates.Bytes() < smallRequest*detail.requests {
		size := rates.Bytes() / detail.requests
		d.note(j, Hold{Kind: SmallRequests, Severity: 0.85 - 0.5*size/smallRequest, Figure: size, Own: detail.requests})
	}
	if (rates.Operations >= manyOperations || detail.waiting >= longWait) && rates.Bytes() < bytesPerOperation*rates.Operations {
		// Many small files make small requests too, and their number is then the graver cause.
		severity := 0.9 - 0.5*rates.Bytes()/(bytesPerOperation*rates.Operations)
		d.note(j, Hold{Kind: Metadata, Severity: severity, Figure: detail.waiting / rates.Operations, Own: rates.Operations})
	}
}
