package ledger

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/learn"
)

// A lesson is what a user's program did in its earlier runs: how many files it wrote, how large and by which ranks.
// It fills in what the next run's request leaves open. Package learn has the rules, and this file feeds it.

// lateBytes is how long after a job's end its nodes' last reports and its servers' last bytes are awaited.
const lateBytes = 15 * time.Second

// LessonChange is a lesson to store, or with none to delete.
type LessonChange struct {
	learn.Key
	Lesson *learn.Lesson
}

// Lessons lists what was learned of the caller's programs, newest first.
func (l *Ledger) Lessons(caller Caller) []learn.Lesson {
	return l.lessons.List(caller.Sees)
}

func (r *Request) program() learn.Key {
	return learn.Key{User: int64(userOf(r.Owner)), Program: r.Program}
}

// applyLesson completes a request from its program's earlier runs. It reports whether the job is known to write much.
func (l *Ledger) applyLesson(now time.Time, r *Request) bool {
	if r.Program == "" {
		return false
	}
	// A run that has only just ended is the best guide to this one.
	l.learnFromEnded(now, func(b *booking) bool { return b.program() == r.program() })
	lesson, known := l.lessons.Recall(r.program())
	switch {
	case !known:
		return false
	case r.OnlyIfLearned && !lesson.WritesMuch():
		r.learned = lesson.String()
		return false
	}
	completed := *r
	if lesson.Apply(&completed.Spec, r.ranks, r.PatternUnknown) && completed.Check() == nil {
		completed.asked, completed.learned = new(r.Spec), lesson.String()
		*r = completed
	}
	return lesson.WritesMuch()
}

// describe sums up the I/O of a job's run so far.
func (b *booking) describe() learn.Description {
	return b.evidence.Describe(b.nodes, min(b.Read, b.Moved), b.Moved-min(b.Read, b.Moved))
}

// addEvidence keeps what a launcher saw the job write.
func (b *booking) addEvidence(report *LayoutReport) {
	if b.evidence == nil {
		b.evidence = learn.Evidence{}
	}
	b.evidence.Add(report.Reporter, report.Written)
}

// awaitLesson keeps an ended job for its late reports. One that expired unseen may have been killed, and teaches nothing.
func (l *Ledger) awaitLesson(now time.Time, b *booking, state State) {
	if b.Program != "" && (state == Released || len(b.evidence) > 0) {
		b.lastActive, l.justEnded = now, append(l.justEnded, b)
	}
}

// justEndedJob returns a job of the caller's that has ended and not yet been learned from, or nil.
func (l *Ledger) justEndedJob(caller Caller, id string) *booking {
	for _, b := range slices.Backward(l.justEnded) {
		if b.ID == id && caller.Owns(b.Owner) {
			return b
		}
	}
	return nil
}

// learnFromEnded learns from the ended jobs that have had time for their late reports, and from those that are wanted now.
func (l *Ledger) learnFromEnded(now time.Time, wanted func(*booking) bool) {
	l.justEnded = slices.DeleteFunc(l.justEnded, func(b *booking) bool {
		if now.Sub(b.lastActive) < lateBytes && !wanted(b) {
			return false
		}
		run := b.describe()
		if b.OnlyIfLearned && run.ReadBytes == 0 && !run.WritesMuch() {
			// Most jobs are like this. An empty run makes no lesson to store, but does count against an old one.
			run = learn.Description{}
		}
		l.lessons.Learn(b.lastActive.UTC(), b.program(), run)
		return true
	})
}
