package ledger

import (
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Launchers read back the layouts that a job's files really got. That shows whether the advice was followed, moves
// the job's footprint to where its files are, and tells of OSTs that refuse files before any agent does.

const (
	// refusalLasts is how long no new file is sent to an OST that refused one. By then an agent has said why.
	refusalLasts = 10 * time.Minute
	// maxReporters bounds the reports that are remembered to tell a repeat from a new one.
	maxReporters = 1024
	// maxReporter bounds a reporter's name.
	maxReporter = 255
	// storedReporters is how many of them the next leader remembers. A job with more has one for each node, which reports once.
	storedReporters = 16
	// lateReports is how long after its end a job's reports still count. One node may release a step before the others report.
	lateReports = 5 * time.Minute
	// A job's deviating files are booked where they are, up to this many stripes for each
	// file of its quota and some to spare. The rest stay booked as planned.
	stripesPerWeight, spareStripes = 16, 10 * job.MaxStripes
)

// LayoutReport is what a launcher read back of a job's files.
type LayoutReport struct {
	ID      string
	Version uint64
	// Reporter tells a job's reports apart, so that a later one replaces an earlier one.
	Reporter   string
	AsPlanned  uint32
	Deviations []job.File
	// Refused holds the indices of the OSTs on which a create was refused, in order.
	Refused []int
	Written job.Written
}

// Tally counts files that were read back.
type Tally struct {
	AsPlanned uint32 `json:"as_planned,omitempty"`
	Deviating uint32 `json:"deviating,omitempty"`
}

// tallies holds the last tally of each reporter.
type tallies map[string]Tally

// layouts is what launchers have said of a job's files.
type layouts struct {
	tallies    tallies
	deviations map[int]job.File // from the present advice, by rank
	stripes    int              // in deviations
	changed    bool             // since the job was last traced
}

// refusal is an OST that refused a file. An ordinary user's word for that counts for their own jobs alone,
// and a scheduler's, which is entered under nobody, for all.
type refusal struct {
	user user
	ost  site.OSTID
}

// ReportLayouts takes a launcher's report, and returns the files that it adds to the job's counts.
func (l *Ledger) ReportLayouts(now time.Time, caller Caller, report *LayoutReport) (Tally, error) {
	status, err := l.Job(caller, report.ID)
	late := l.justEndedJob(caller, report.ID)
	if late != nil && status.State != Running && len(report.Reporter) <= maxReporter {
		late.addEvidence(report)
	}
	switch {
	case err != nil && late != nil: // It was a light job, which is not listed.
		return Tally{}, nil
	case err != nil || status.State != Running && now.Sub(status.Ended) > lateReports:
		return Tally{}, refuse(NotFound, "you have no running job %.140q; `ostler jobs` lists them", report.ID)
	case report.Version > status.Advice.Version:
		return Tally{}, refuse(Invalid, "job %s has no advice of version %d", report.ID, report.Version)
	case len(report.Reporter) > maxReporter:
		return Tally{}, refuse(Invalid, "the reporter's name is over %d bytes", maxReporter)
	case status.State != Running:
		s := l.ended(report.ID)
		added := s.late.count(&s.Progress, report)
		if l.changes[s.ID] == nil {
			l.write(&Write{ID: s.ID, Finished: new(*s)}, nil)
		}
		return added, nil
	}
	b := l.booking(report.ID)
	b.Followed, b.lastActive = max(b.Followed, report.Version), now
	b.addEvidence(report)
	if b.light {
		return b.layouts.tallies.count(&b.Progress, report), nil
	}
	b.Promise = 1 // Files are made just before they are written.
	b.saveWithin(now, saveSoon)
	if report.Version == b.Advice.Version {
		b.noteDeviations(report.Deviations)
	}
	l.noteRefusals(now, caller, b, report.Refused)
	return b.layouts.tallies.count(&b.Progress, report), nil
}

// count enters a report in place of its reporter's last, and returns the files that are new in it.
func (t *tallies) count(p *Progress, report *LayoutReport) Tally {
	if *t == nil || len(*t) >= maxReporters {
		*t = tallies{}
		maps.Copy(*t, p.Reported)
	}
	was, is := (*t)[report.Reporter], Tally{report.AsPlanned, uint32(len(report.Deviations))}
	(*t)[report.Reporter], p.Reported = is, nil
	if len(*t) <= storedReporters {
		p.Reported = maps.Clone(*t)
	}
	p.AsPlanned, p.Deviating = p.AsPlanned-was.AsPlanned+is.AsPlanned, p.Deviating-was.Deviating+is.Deviating
	return Tally{is.AsPlanned - min(is.AsPlanned, was.AsPlanned), is.Deviating - min(is.Deviating, was.Deviating)}
}

// noteDeviations keeps only the layouts that Lustre could have made, since the planner trusts them.
func (b *booking) noteDeviations(files []job.File) {
	l := &b.layouts
	for _, file := range files {
		count, size := len(file.OSTs), file.StripeSize
		stripes := l.stripes + count - len(l.deviations[file.Rank].OSTs)
		if file.Rank >= b.Advice.Ranks || count == 0 || count > job.MaxStripes || stripes > stripesPerWeight*b.weight+spareStripes ||
			size < 0 || size > job.MaxStripeSize || size%job.StripeUnit != 0 {
			continue
		}
		if l.deviations == nil {
			l.deviations = map[int]job.File{}
		}
		l.deviations[file.Rank] = job.File{OSTs: file.OSTs, StripeSize: size}
		l.stripes, l.changed = stripes, true
	}
}

// asMade returns an advice with the layouts that its files really have, or nil if they are all as planned.
func asMade(advice *job.Advice, deviations map[int]job.File) *job.Advice {
	if len(deviations) == 0 {
		return nil
	}
	made := *advice
	made.Files = slices.Clone(made.Files)
	for i := range made.Files {
		file := &made.Files[i]
		if actual, ok := deviations[file.Rank]; ok {
			file.OSTs, file.Components = actual.OSTs, nil
			if actual.StripeSize > 0 {
				file.StripeSize = actual.StripeSize
			}
		}
	}
	return &made
}

// noteRefusals keeps new files off OSTs that refused one. A create can fail for reasons that are not the OST's,
// so it takes only OSTs that the job was sent to, and never more than a tenth of the file system.
func (l *Ledger) noteRefusals(now time.Time, caller Caller, b *booking, refused []int) {
	fs, who := l.site.Filesystem(b.Spec.Filesystem), userOf(b.Owner)
	if len(refused) == 0 || fs == nil {
		return
	}
	if caller.Scheduler {
		who = nobody
	}
	known := func(id site.OSTID) bool { return !l.refusals[refusal{who, id}].IsZero() }
	others := slices.DeleteFunc(slices.Clone(fs.OSTs), known)
	allowance := max(1, len(fs.OSTs)/10) - (len(fs.OSTs) - len(others))
	for _, id := range others {
		r := l.site.Resource(site.KindOST, int(id))
		_, found := slices.BinarySearch(refused, l.site.OSTs[id].Index)
		if found && allowance > 0 && (b.footprint == nil || slices.Contains(b.footprint.needs, r)) {
			l.refusals[refusal{who, id}], allowance = now.Add(refusalLasts), allowance-1
			b.review.invalid = l.site.Describe(r) + " refused a file"
			l.warnf("%s of job %s, and is left out of new advice for %s", b.review.invalid, b.ID, refusalLasts)
		}
	}
}
