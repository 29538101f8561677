package ledger

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/holdout"
	"ostler.example/ostler/internal/learn"
)

const (
	// linger is how long after a job's end its nodes' last reports and its servers' last bytes are awaited.
	linger = 15 * time.Second
	// expireEvery is how often old lessons and samples are looked for.
	expireEvery = 10 * time.Minute
)

// Past is what earlier leaders learned and measured.
type Past struct {
	Lessons []learn.Lesson
	Samples []holdout.Sample
	// Secret keys the draw of the jobs that are held out. Every leader must have the same.
	Secret []byte
}

// LessonChange is a lesson to store, or with none to delete.
type LessonChange struct {
	learn.Key
	Lesson *learn.Lesson
}

// Resume gives a new ledger its past, before any event.
func (l *Ledger) Resume(past Past) {
	l.secret, l.outcomes = past.Secret, map[string]*outcome{}
	l.memory = learn.NewMemory(past.Lessons, func(key learn.Key, lesson *learn.Lesson) {
		l.ready.Lessons = append(l.ready.Lessons, LessonChange{key, lesson})
	})
	l.book = holdout.NewBook(past.Samples, func(name string, sample *holdout.Sample) {
		l.ready.Samples = append(l.ready.Samples, SampleChange{name, sample})
	})
	l.resumeOutcomes()
}

// Lessons lists what was learned of the caller's programs, newest first.
func (l *Ledger) Lessons(caller Caller) []learn.Lesson {
	return l.memory.List(caller.Sees)
}

func (r *Request) program() learn.Key {
	return learn.Key{User: int64(userOf(r.Owner)), Program: r.Program}
}

// recall completes a request from its program's earlier runs. It reports whether the job is known to write much.
func (l *Ledger) recall(now time.Time, r *Request) bool {
	if r.Program == "" {
		return false
	}
	// A run that has only just ended is the best guide to this one.
	l.conclude(now, func(b *booking) bool { return b.program() == r.program() })
	lesson, known := l.memory.Recall(r.program())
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

func (b *booking) describe() learn.Description {
	return b.evidence.Describe(b.nodes, min(b.Read, b.Moved), b.Moved-min(b.Read, b.Moved))
}

func (b *booking) witness(report *LayoutReport) {
	if b.evidence == nil {
		b.evidence = learn.Evidence{}
	}
	b.evidence.Add(report.Reporter, report.Written)
}

// awaitLesson keeps an ended job for its late reports. One that expired unseen may have been killed, and teaches nothing.
func (l *Ledger) awaitLesson(now time.Time, b *booking, state State) {
	if b.Program != "" && (state == Released || len(b.evidence) > 0) {
		b.touched, l.lingering = now, append(l.lingering, b)
	}
}

// lingerer returns a job of the caller's that has ended and not yet been learned from, or nil.
func (l *Ledger) lingerer(caller Caller, id string) *booking {
	for _, b := range slices.Backward(l.lingering) {
		if b.ID == id && caller.Owns(b.Owner) {
			return b
		}
	}
	return nil
}

// conclude learns from the ended jobs that have lingered long enough, and from those that are wanted now.
func (l *Ledger) conclude(now time.Time, wanted func(*booking) bool) {
	l.lingering = slices.DeleteFunc(l.lingering, func(b *booking) bool {
		if now.Sub(b.touched) < linger && !wanted(b) {
			return false
		}
		run := b.describe()
		if b.OnlyIfLearned && run.ReadBytes == 0 && !run.WritesMuch() {
			run = learn.Description{}
		}
		l.memory.Learn(b.touched.UTC(), b.program(), run)
		return true
	})
}

func (l *Ledger) expirePast(now time.Time) {
	if now.After(l.expireAt) {
		l.expireAt = now.Add(expireEvery)
		l.memory.Expire(now)
		l.book.Expire(now)
	}
}
