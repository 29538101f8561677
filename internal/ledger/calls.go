package ledger

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
)

// maxWatchers bounds one job's watches, each of which is sent all of every advice.
const maxWatchers = 64

// Advise plans and books a job. Asking again for the same plan returns the job's advice, and another plan replaces it.
func (l *Ledger) Advise(now time.Time, call *Call, r *Request) {
	if l.changes[r.ID] != nil {
		l.postpone(now, r.ID, call, func(now time.Time) { l.Advise(now, call, r) })
		return
	}
	caller, old := call.Caller, l.booking(r.ID)
	var err error
	switch {
	case call.Context.Err() != nil:
		err = call.Context.Err()
	case r.Owner != nil && !caller.Owns(r.Owner):
		err = refuse(Denied, "%s may not book a job for uid %d; the controller's --scheduler-uids says who may", caller.Name, *r.Owner)
	case old != nil && !caller.Owns(old.Owner):
		err = refuse(Denied, "the job id %s is another user's; choose another", r.ID)
	case old == nil || r.Owner != nil && userOf(r.Owner) != userOf(old.Owner):
		// A scheduler that names another owner takes the id back from a user who sat on it.
		r.Owner = cmp.Or(r.Owner, caller.UID)
	case l.repeats(r, old):
		old.touched = now
		l.reply(Reply{Call: call, Advice: old.Advice, Repeated: true})
		return
	default: // It is the same job, in a new phase.
		r.Owner = old.Owner
		if len(r.Notes) == 0 {
			r.Notes = old.Notes
		}
	}
	if err != nil {
		l.reply(Reply{Call: call, Err: err})
		return
	}
	if old != nil && old.light {
		l.endLight(now, old, Expired)
		old = nil
	}
	asked := *r
	worthPlanning := l.recall(now, r) || !r.OnlyIfLearned || old != nil
	if worthPlanning {
		err = l.checkQuota(r, caller)
	}
	if worthPlanning && err == nil && call.Admit != nil {
		err = call.Admit()
	}
	switch {
	case !worthPlanning:
		l.bookLight(now, call, r)
		return
	case err != nil && r.OnlyIfLearned && old == nil: // A job that asked for nothing is not refused its safe layouts.
		l.bookLight(now, call, &asked)
		return
	case err != nil:
		l.reply(Reply{Call: call, Err: err})
		return
	}
	c := &change{call: call, Request: r, old: old}
	if r.ID != "" {
		l.changes[r.ID] = c
	}
	l.enqueue(now, c)
}

// repeats reports whether a request asks for what a booking has already. The parts of a heterogeneous job may each
// name another program, and the first name holds.
func (l *Ledger) repeats(r *Request, b *booking) bool {
	if r.Program != "" && b.Program == "" || b.light && !r.OnlyIfLearned {
		return false
	}
	if reflect.DeepEqual(r.Spec, b.Spec) || b.asked != nil && reflect.DeepEqual(r.Spec, *b.asked) {
		return true
	}
	// Only the completed spec is stored, so a new leader has to complete this one too.
	lesson, known := l.memory.Recall(b.program())
	completed := r.Spec
	return known && lesson.Apply(&completed, r.ranks, r.PatternUnknown) && reflect.DeepEqual(completed, b.Spec)
}

// Release ends a job. One that is unknown, or another user's, is no error.
func (l *Ledger) Release(now time.Time, call *Call, id string) {
	if l.changes[id] != nil {
		l.postpone(now, id, call, func(now time.Time) { l.Release(now, call, id) })
		return
	}
	switch b := l.booking(id); {
	case b != nil && call.Owns(b.Owner):
		l.end(now, call, b, Released)
	case b == nil && l.unsure[id]:
		// A write that failed may have been made, and the next leader must not find a job that was released.
		c := l.begin(call, &Request{ID: id}, nil)
		l.write(&Write{ID: id, Delete: true}, func(now time.Time, err error) { l.finish(now, c, Reply{Err: err}) })
	default:
		l.reply(Reply{Call: call})
	}
}

// Steps lists the running jobs whose ids are this one, a colon and more.
func (l *Ledger) Steps(id string) (ids []string) {
	for at, _ := l.search(id + ":"); at < len(l.running) && strings.HasPrefix(l.running[at].ID, id+":"); at++ {
		ids = append(ids, l.running[at].ID)
	}
	return ids
}

// own returns a running job of the caller's. Another user's is as good as unknown.
func (l *Ledger) own(caller Caller, id string) (*booking, error) {
	if b := l.booking(id); b != nil && caller.Owns(b.Owner) {
		return b, nil
	}
	return nil, refuse(NotFound, "you have no running job %.140q; `ostler jobs` lists them", id)
}

// Fetch returns a running job for its launcher, which shows that the job is alive.
func (l *Ledger) Fetch(now time.Time, caller Caller, id string) (Status, error) {
	b, err := l.own(caller, id)
	if err != nil {
		return Status{}, err
	}
	b.touched = now
	return b.status(), nil
}

// Job returns a running or finished job of the caller's.
func (l *Ledger) Job(caller Caller, id string) (Status, error) {
	if b, err := l.own(caller, id); err == nil {
		return b.status(), nil
	}
	if s := l.ended(id); s != nil && caller.Owns(s.Owner) {
		return *s, nil
	}
	return Status{}, refuse(NotFound, "you have no job %.140q; `ostler jobs --all` lists them", id)
}

// Jobs lists up to limit of the caller's jobs whose ids come after the given one, by id.
func (l *Ledger) Jobs(caller Caller, after string, finishedToo bool, limit int) (list []Status) {
	for _, b := range l.running {
		if len(list) < limit && b.ID > after && caller.Owns(b.Owner) {
			list = append(list, b.status())
		}
	}
	for _, s := range l.finished {
		if finishedToo && s.ID > after && caller.Owns(s.Owner) && l.booking(s.ID) == nil {
			list = append(list, *s)
		}
	}
	slices.SortFunc(list, func(a, b Status) int { return cmp.Compare(a.ID, b.ID) })
	return list[:min(len(list), limit)]
}

// Watch keeps a running job from expiring until Unwatch. The watcher has its advice up to a version.
func (l *Ledger) Watch(caller Caller, id string, version uint64) error {
	b, err := l.own(caller, id)
	switch {
	case err != nil:
		return err
	case l.watchers[id] >= maxWatchers:
		return refuse(OverQuota, "job %s has its limit of %d watchers; let each node call GetAdvice instead", id, maxWatchers)
	case version < math.MaxUint32: // More is no version, but a wish to hear only of the job's end.
		b.versionHeld = max(b.versionHeld, version)
	}
	l.watchers[id]++
	return nil
}

// Unwatch ends a Watch.
func (l *Ledger) Unwatch(now time.Time, id string) {
	l.watchers[id]--
	if l.watchers[id] == 0 {
		delete(l.watchers, id)
	}
	if b := l.booking(id); b != nil {
		b.touched = now
	}
}
