package ledger

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// maxWatchers bounds one job's watches, each of which is sent all of every advice.
const maxWatchers = 64

// search returns where an id stands, or would stand, among the running jobs.
func (l *Ledger) search(id string) (at int, found bool) {
	return slices.BinarySearchFunc(l.running, id, func(b *booking, id string) int { return cmp.Compare(b.ID, id) })
}

// booking returns a running job, or nil.
func (l *Ledger) booking(id string) *booking {
	if at, found := l.search(id); found {
		return l.running[at]
	}
	return nil
}

// put adds a running job, or replaces the one of the same id.
func (l *Ledger) put(b *booking) {
	if at, found := l.search(b.ID); found {
		l.running[at] = b
	} else {
		l.running = slices.Insert(l.running, at, b)
	}
}

// ended returns a finished job, or nil.
func (l *Ledger) ended(id string) *Status {
	if at := slices.IndexFunc(l.finished, func(s *Status) bool { return s.ID == id }); at >= 0 {
		return l.finished[at]
	}
	return nil
}

// Steps lists the running jobs whose ids are this one, a colon and more.
func (l *Ledger) Steps(id string) (ids []string) {
	for at, _ := l.search(id + ":"); at < len(l.running) && strings.HasPrefix(l.running[at].ID, id+":"); at++ {
		ids = append(ids, l.running[at].ID)
	}
	return ids
}

// own returns a running job of the caller's. Another user's is treated as unknown, so that nobody learns of it.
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
	b.lastActive = now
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
	case version < math.MaxUint32: // A watcher that wants to hear only of the job's end gives a huge number.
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
		b.lastActive = now
	}
}
