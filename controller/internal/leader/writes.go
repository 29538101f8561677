package leader

import (
	"context"
	"slices"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/transport"
)

// largeWrite is the size above which a write goes to etcd by itself, beside the small ones. The advice for
// a million files takes seconds to store, and other launches must not wait for it.
const largeWrite = 64 << 10

// writeQueue is the leader's one way to etcd. It keeps each key's writes in order, and lets the loop go on meanwhile.
type writeQueue struct {
	// waiting holds the writes that are not yet stored, oldest first, with those that are being sent.
	waiting []*write
	// encoding counts the writes that a worker has yet to encode. They join the others afterwards.
	encoding int
	// sendingSmall and sendingLarge say whether a transaction of that kind is under way.
	sendingSmall, sendingLarge bool
	// changed says that some write may have become ready to send.
	changed bool
}

type write struct {
	changes []store.Change
	large   bool
	// waiters have not yet been told the outcome.
	waiters []func(time.Time, error)
	sending bool
	// alone is set once a transaction that this write shared has failed, to find out whose fault that was.
	alone bool

	failure  error // It is that of the last try.
	failures int
	retryAt  time.Time
}

// Write stores all of the changes or none. Call it on the loop.
//
// Changes to one key reach the store in order. A write that fails is tried again until the term ends, or until
// a newer write covers all of its keys. Unless it is nil, done is called once: with nil when the changes or
// newer ones are stored, or else with the first failure.
func (l *Loop) Write(done func(now time.Time, err error), changes ...store.Change) {
	next, size := &write{changes: changes}, 0
	for _, change := range changes {
		size += len(change.Value)
	}
	next.large = size > largeWrite
	q := &l.writes
	q.waiting = slices.DeleteFunc(q.waiting, func(old *write) bool {
		replaced := !old.sending && next.covers(old)
		if replaced {
			next.waiters = append(next.waiters, old.waiters...)
		}
		return replaced
	})
	if done != nil {
		next.waiters = append(next.waiters, done)
	}
	q.waiting, q.changed = append(q.waiting, next), true
}

// writeLater encodes changes on a worker, and then writes them as Loop.Write does. If the encoding panics, done is
// told so, since whatever waits for it would otherwise wait for the rest of the term.
func (e env) writeLater(queue Queue, done func(time.Time, error), encode func() []store.Change) {
	e.Loop.writes.encoding++
	e.Loop.Work(queue, func(context.Context) func(time.Time) {
		var changes []store.Change
		err := e.Loop.Safely(func() { changes = encode() })
		return func(now time.Time) {
			e.Loop.writes.encoding--
			if err == nil {
				e.Loop.Write(done, changes...)
			} else if done != nil {
				done(now, err)
			}
		}
	})
}

// covers reports whether w changes every key that old does.
func (w *write) covers(old *write) bool {
	for _, change := range old.changes {
		if !slices.ContainsFunc(w.changes, func(c store.Change) bool { return c.Key == change.Key }) {
			return false
		}
	}
	return len(old.changes) > 0
}

// startWrites sends what can be sent: one large write, and as many small ones as fit in one transaction.
func (l *Loop) startWrites() {
	for q := &l.writes; q.changed; {
		q.changed = false
		ready, stuck := q.ready(time.Now())
		var small []*write
		room := store.MaxChanges
		for _, w := range ready {
			switch {
			case w.large && !q.sendingLarge:
				l.send(&q.sendingLarge, w)
			case w.large || q.sendingSmall:
			case len(small) == 0 || !w.alone && !small[0].alone && len(w.changes) <= room:
				small, room = append(small, w), room-len(w.changes)
			}
		}
		if len(small) > 0 {
			l.send(&q.sendingSmall, small...)
		}
		// Waiters may write again, which is why this is a loop.
		for _, w := range stuck {
			l.tell(w, w.failure)
		}
	}
}

// ready returns the writes that share no key with an older one, and are not waiting to be tried again.
// Stuck are those that wait behind a write that has failed. They are given its failure, so that no caller hangs.
func (q *writeQueue) ready(now time.Time) (ready, stuck []*write) {
	last := map[string]*write{} // It holds the newest write of each key so far.
	for _, w := range q.waiting {
		blocked, failure := false, error(nil)
		for _, change := range w.changes {
			if older := last[change.Key]; older != nil && older != w {
				blocked = true
				if older.failure != nil {
					failure = older.failure
				}
			}
			last[change.Key] = w
		}
		switch {
		case failure != nil:
			w.failure, stuck = failure, append(stuck, w)
		case !blocked && !w.sending && !now.Before(w.retryAt):
			ready = append(ready, w)
		}
	}
	return ready, stuck
}

// send stores writes in one transaction, and holds busy true meanwhile.
func (l *Loop) send(busy *bool, writes ...*write) {
	var changes []store.Change
	for _, w := range writes {
		w.sending, changes = true, append(changes, w.changes...)
	}
	*busy = true
	l.tasks.Go(func() {
		err := l.store.Apply(l.ctx, changes...)
		l.Post(func(now time.Time) {
			*busy, l.writes.changed = false, true
			l.sent(now, writes, err)
		})
	})
}

func (l *Loop) sent(now time.Time, writes []*write, err error) {
	switch {
	case l.ctx.Err() != nil:
		// The callers are passed on to the next leader, which knows what was stored.
	case err == nil:
		l.writes.waiting = slices.DeleteFunc(l.writes.waiting, func(w *write) bool { return slices.Contains(writes, w) })
		for _, w := range writes {
			l.tell(w, nil)
		}
	case len(writes) > 1:
		// A full etcd refuses puts but takes deletes, so some of these may succeed by themselves.
		for _, w := range writes {
			w.sending, w.alone = false, true
		}
	default:
		w := writes[0]
		if w.failures == 0 {
			l.log.Warn("cannot store a change; the leader keeps trying", "error", err)
		}
		w.sending, w.alone, w.failure, w.failures = false, true, err, w.failures+1
		w.retryAt = now.Add(transport.Backoff(w.failures))
		l.tell(w, err)
	}
}

func (l *Loop) tell(w *write, err error) {
	waiters := w.waiters
	w.waiters = nil
	for _, done := range waiters {
		l.call(func(now time.Time) { done(now, err) })
	}
}
