package ledger

import (
	"slices"
	"time"
)

const (
	// likeSize is the factor within which two plans are of like size. Those are made one after the other,
	// so that each sees what the last was promised and two jobs are not sent to the same idle OSTs.
	// Any others are made side by side, so that a large plan delays no small one.
	likeSize = 8
	// smallestSize is the size of any plan that takes about as long as copying the machine's state.
	smallestSize = 64
	// headStart is how many stored jobs a new leader traces before launches of their size. Those with the most
	// promised come first, and the traffic of the others is in the measured loads anyway.
	headStart = 32
	// Reviews that can wait get one part in reviewShare of a core, after a burst that serves the jobs of one full link.
	reviewShare = 10
	reviewBurst = 1500 * time.Millisecond
)

// queue decides what is planned next. Launches and reviews take turns, and so do the users who launch.
type queue struct {
	launches []*change  // by turn
	reviews  []*booking // most urgent first, as of the last snapshot
	planning []*Task
	// turn is that of the last launch that was started.
	turn         int
	reviewsFirst bool
	headStart    int
	// paidUntil is when the reviews that could wait will have earned the time that they took.
	paidUntil time.Time
}

// enqueue puts a launch behind its user's others, but ahead of the rest of another user's burst.
func (l *Ledger) enqueue(now time.Time, c *change) {
	q := &l.queue
	c.turn = q.turn
	follow := func(other *change) {
		if other != nil && userOf(other.Owner) == userOf(c.Owner) {
			c.turn = max(c.turn, other.turn+1)
		}
	}
	for _, other := range q.launches {
		follow(other)
	}
	for _, t := range q.planning {
		follow(t.launch)
	}
	at, _ := slices.BinarySearchFunc(q.launches, c.turn+1, func(c *change, turn int) int { return c.turn - turn })
	q.launches = slices.Insert(q.launches, at, c)
	l.dispatch(now)
}

// dispatch starts every task that need not wait for one of like size.
func (l *Ledger) dispatch(now time.Time) {
	q := &l.queue
	// The first task that waits holds back larger ones of like size, or a stream of those could keep it waiting for ever.
	firstWaiting := 0
	free := func(size int) bool {
		busy := slices.ContainsFunc(q.planning, func(t *Task) bool { return t.Size < likeSize*size && size < likeSize*t.Size })
		if busy && firstWaiting == 0 {
			firstWaiting = size
		}
		return !busy && (size <= firstWaiting || size >= likeSize*firstWaiting)
	}
	startLaunches := func() {
		q.launches = slices.DeleteFunc(q.launches, func(c *change) bool {
			if !free(c.size) {
				return false
			}
			q.turn = max(q.turn, c.turn)
			l.start(now, l.launchTask(c))
			return true
		})
	}
	if !q.reviewsFirst && q.headStart == 0 {
		startLaunches()
	}
	q.reviews = slices.DeleteFunc(q.reviews, func(b *booking) bool {
		if !q.affords(now, b.urgency()) || !free(b.size) {
			return false
		}
		if l.booking(b.ID) == b && l.changes[b.ID] == nil {
			l.start(now, l.reviewTask(b))
		}
		return true
	})
	startLaunches()
}

func (q *queue) affords(now time.Time, u urgency) bool {
	switch u {
	case slowed:
		return q.paidUntil.Sub(now) < reviewShare*reviewBurst
	case stale:
		return !q.paidUntil.After(now)
	}
	return true
}

func (l *Ledger) start(now time.Time, t *Task) {
	t.started = now
	l.queue.planning, l.ready.Tasks = append(l.queue.planning, t), append(l.ready.Tasks, t)
}

// Done takes back a task, with the error of its Run.
func (l *Ledger) Done(now time.Time, t *Task, err error) {
	q := &l.queue
	q.planning = slices.DeleteFunc(q.planning, func(other *Task) bool { return other == t })
	t.took, q.reviewsFirst = now.Sub(t.started), t.review == nil
	t.forecast.snapshot = nil
	l.spareForecasts, t.forecast = append(l.spareForecasts, t.forecast), nil
	switch {
	case t.review != nil:
		q.headStart = max(0, q.headStart-1)
		if t.review.urgency >= slowed {
			// One huge job is charged no more than a burst, and then rests by itself.
			q.paidUntil = now.Add(max(0, q.paidUntil.Sub(now)) + reviewShare*min(t.took, reviewBurst))
		}
		l.reviewed(now, t, err)
	case err != nil:
		l.finish(now, t.launch, Reply{Err: err})
	default:
		l.propose(now, t.launch, t)
	}
	l.dispatch(now)
}
