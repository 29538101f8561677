package ledger

import (
	"fmt"
	"time"

	"ostler.example/ostler/internal/holdout"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/learn"
	"ostler.example/ostler/internal/telemetry"
)

// To measure what advice gains, a site may hold out a random share of the jobs that would be advised, and compare
// the two groups' rates. This file draws each job's group and times it. Package holdout has the statistics.

// SampleChange is a sample to store, or with none to delete.
type SampleChange struct {
	Name   string
	Sample *holdout.Sample
}

// outcome measures a job for the comparison of advised and held-out jobs, from its first advice until just after its end.
type outcome struct {
	holdout.Sample
	statsID string
	// bookings holds the ids of those that are running, and idleSince is when the last one ended.
	bookings  map[string]bool
	idleSince time.Time
	// light is set while all were light. Such a job counts only if it turns out to do much I/O.
	light bool
	// busy says that the last snapshot showed it moving data.
	busy bool
}

// jobName is the same for all steps and reruns under one scheduler's number, since job_stats cannot tell them apart.
func (r *Request) jobName() string {
	if schedulerID(r.StatsID) {
		return fmt.Sprintf("%d/%s", userOf(r.Owner), r.StatsID)
	}
	return fmt.Sprintf("%d/%s", userOf(r.Owner), r.ID)
}

func (r *Request) kind() holdout.Kind {
	return holdout.KindOf(int64(userOf(r.Owner)), r.Program, r.nodes, r.Spec)
}

// withholding says whether a job is to go without the advice that it could have.
type withholding struct {
	// heldOut is set if the job was drawn for that, and stopped if jobs of its kind were measured to lose by advice.
	heldOut, stopped bool
	// settled is set if the job has been told so before, and is then told the same whatever its plan.
	settled bool
}

// withholdingFor keeps a job in the group in which it was first put, or asking again would be a way to choose.
func (l *Ledger) withholdingFor(r *Request) withholding {
	if r.ID == "" || !r.comparable() {
		return withholding{}
	}
	name := r.jobName()
	if o := l.outcomes[name]; o != nil {
		return withholding{heldOut: o.HeldOut, settled: true}
	}
	sample, drawn := l.samples.Get(name)
	switch {
	case l.samples.Loses(r.kind()):
		return withholding{stopped: true}
	case drawn && l.options.Holdout > 0:
		return withholding{heldOut: sample.HeldOut}
	}
	return withholding{heldOut: holdout.Draw(l.secret, name, l.options.Holdout)}
}

// comparable reports whether a job may be held out. One that has its writers chosen, is steered, or has its files
// already wants more than layouts, and is not experimented with.
func (r *Request) comparable() bool {
	return r.Spec.Writers == 0 && !r.Spec.Steer && len(r.Spec.Existing) == 0
}

// apply withholds advice. Matters says whether following it would have changed the job's layouts.
func (w withholding) apply(advice *job.Advice, matters bool) {
	switch {
	case !matters && !w.settled:
	case w.heldOut:
		advice.Abstain, advice.HeldOut = true, true
		advice.Reason = "the job was held out at random, to measure what advice gains"
	case w.stopped:
		advice.Abstain, advice.Stopped = true, true
		advice.Reason = "jobs of this kind were measured to be slower with advice; see ostler report"
	}
}

// enterComparison puts a launched job into the comparison. Advised says that it follows advice, unless it is held out.
func (l *Ledger) enterComparison(now time.Time, b *booking, advised bool) {
	name, a := b.jobName(), b.Advice
	o := l.outcomes[name]
	if o == nil && (a.Stopped || !advised && !a.HeldOut || !b.comparable()) {
		return // It belongs to neither group.
	}
	fresh := holdout.Sample{Name: name, Kind: b.kind(), HeldOut: a.HeldOut, Share: l.options.Holdout, Model: a.Gain, Started: now.UTC()}
	switch earlier, drawn := l.samples.Get(name); {
	case o == nil && drawn && earlier.HeldOut == a.HeldOut: // A later step of the job adds to the same sample.
		o = &outcome{Sample: earlier, statsID: b.StatsID, bookings: map[string]bool{}}
	case o == nil:
		o = &outcome{Sample: fresh, statsID: b.StatsID, bookings: map[string]bool{}, light: true}
	case o.Bytes == 0 && !b.light && (advised || a.HeldOut) && (o.light || o.Kind.Program == ""):
		// A prolog's guess, or a step that did nothing, gives way to the step that will do the I/O.
		o.Kind, o.Model = fresh.Kind, fresh.Model
	}
	l.outcomes[name], o.bookings[b.ID], o.light, o.Ended = o, true, o.light && b.light, false
	l.saveSample(o)
}

// leaveComparison takes a booking out of its job's outcome, which ends with the last of them.
func (l *Ledger) leaveComparison(now time.Time, b *booking) {
	o := l.outcomes[b.jobName()]
	if o == nil || !o.bookings[b.ID] {
		return
	}
	delete(o.bookings, b.ID)
	if len(o.bookings) == 0 {
		o.Ended, o.idleSince = true, now
		l.saveSample(o)
	}
}

// saveSample has an outcome stored, unless it is that of a light job that has done little I/O.
func (l *Ledger) saveSample(o *outcome) {
	if !o.light || o.Bytes >= learn.MuchIO {
		l.samples.Put(o.Sample)
	}
}

// timeOutcomes adds a snapshot's job_stats to the outcomes. Both groups are measured alike, with no regard to their plans.
func (l *Ledger) timeOutcomes(now time.Time, elapsed time.Duration) {
	for name, o := range l.outcomes {
		if o.busy {
			o.Seconds += elapsed.Seconds()
		}
		o.Bytes += l.sumOn(o.Kind.Filesystem, l.snapshot.Moved[o.statsID])
		o.busy = l.sumOn(o.Kind.Filesystem, l.snapshot.Jobs[o.statsID]) > 0
		if o.Ended && now.Sub(o.idleSince) >= lateBytes {
			l.saveSample(o)
			delete(l.outcomes, name)
		}
	}
}

// sumOn adds up the part of a job's I/O that is on one file system.
func (l *Ledger) sumOn(filesystem string, all []telemetry.IO) (sum float64) {
	for _, io := range all {
		if l.site.Filesystems[l.site.OSTs[io.OST].Filesystem].Name == filesystem {
			sum += io.Read + io.Write
		}
	}
	return sum
}

// resumeOutcomes goes on measuring the stored jobs, from what their bookings have counted.
func (l *Ledger) resumeOutcomes() {
	moved := map[string]float64{}
	for _, b := range l.running {
		name := b.jobName()
		sample, drawn := l.samples.Get(name)
		if !drawn || sample.Ended {
			continue
		}
		if l.outcomes[name] == nil {
			l.outcomes[name] = &outcome{Sample: sample, statsID: b.StatsID, bookings: map[string]bool{}}
		}
		o := l.outcomes[name]
		moved[name] += float64(b.Moved)
		o.bookings[b.ID], o.Bytes, o.Seconds = true, max(o.Bytes, moved[name]), max(o.Seconds, b.BusySeconds)
	}
}

// Samples returns the jobs that the report compares, and the share of new jobs that is held out.
func (l *Ledger) Samples() ([]*holdout.Sample, float64) {
	return l.samples.Samples(), l.options.Holdout
}
