package ledger

import (
	"slices"
	"time"
)

// keptFinished is how many ended jobs can still be listed.
const keptFinished = 1000

// Release ends a job. One that is unknown, or another user's, is no error, since epilogs release every job.
func (l *Ledger) Release(now time.Time, call *Call, id string) {
	switch b := l.booking(id); {
	case l.changes[id] != nil:
		l.postpone(now, id, call, func(now time.Time) { l.Release(now, call, id) })
	case b != nil && call.Owns(b.Owner):
		l.end(now, call, b, Released)
	case b == nil && l.unsure[id]:
		// A write that failed may have been made, and the next leader must not find a job that was released.
		c := l.begin(call, &Request{ID: id}, nil)
		l.write(&Write{ID: id, Delete: true}, func(now time.Time, err error) { l.finish(now, c, Reply{Err: err}) })
	default:
		l.reply(call, Reply{})
	}
}

// end stores a job as finished, and then frees what it held. The call is nil for a job that has expired.
func (l *Ledger) end(now time.Time, call *Call, b *booking, state State) {
	if b.light {
		l.endLight(now, b, state)
		l.reply(call, Reply{Released: true})
		return
	}
	c, status := l.begin(call, b.Request, b), b.endedStatus(now, state)
	l.write(&Write{ID: b.ID, Delete: true, Finished: new(status)}, func(now time.Time, err error) {
		if err != nil {
			l.rollBack(now, c, err)
			return
		}
		l.remove(now, b, state)
		l.addFinished(&status)
		if steers(b.Advice) {
			l.unsteer(b.ID)
		}
		l.ready.Updates = append(l.ready.Updates, Update{Status: status})
		l.finish(now, c, Reply{Released: true})
	})
}

// remove takes a job out of the running ones. What it did is still gathered for some seconds.
func (l *Ledger) remove(now time.Time, b *booking, state State) {
	at, _ := l.search(b.ID)
	l.running = slices.Delete(l.running, at, at+1)
	l.leaveComparison(now, b)
	l.awaitLesson(now, b, state)
}

// addFinished lists a job as finished, and forgets the oldest beyond keptFinished.
func (l *Ledger) addFinished(status *Status) {
	l.finished = append(slices.DeleteFunc(l.finished, func(s *Status) bool { return s.ID == status.ID }), status)
	// An id that has a change under way may be about to store its status anew, so it is forgotten later.
	for len(l.finished) > keptFinished && l.changes[l.finished[0].ID] == nil {
		l.write(&Write{ID: l.finished[0].ID, Forget: true}, nil)
		l.finished = slices.Delete(l.finished, 0, 1)
	}
}
