package leader

import (
	"context"
	"runtime"
	"time"
)

// Queue names a queue of computations. Each has workers of its own, so a large plan delays no small one.
type Queue int

// The queues.
const (
	// Small is for plans that take milliseconds, and that a caller waits for.
	Small Queue = iota
	// Large is for plans that may take seconds.
	Large
	// Background is for work that nobody waits for. It never takes more than one core.
	Background

	queueCount
)

// computation runs on a worker, and so may read only data that never changes. It returns the event that
// gives its result to the loop, or nil.
type computation = func(ctx context.Context) func(now time.Time)

type workQueue struct {
	idle    int // This many more workers may start.
	waiting []computation
}

func newWorkQueues() [queueCount]workQueue {
	workers := max(4, runtime.GOMAXPROCS(0))
	return [queueCount]workQueue{Small: {idle: workers}, Large: {idle: workers}, Background: {idle: 1}}
}

// Work queues a computation, whose context ends with the term. Call it on the loop.
// The state may have changed by the time that the result is back, so the result must be checked then.
//
// A computation that panics has no result. If somebody waits for one, compute it within Safely.
func (l *Loop) Work(queue Queue, compute computation) {
	q := &l.queues[queue]
	q.waiting = append(q.waiting, compute)
	l.startWork(q)
}

func (l *Loop) startWork(q *workQueue) {
	if q.idle == 0 || len(q.waiting) == 0 {
		return
	}
	compute := q.waiting[0]
	q.waiting[0] = nil
	q.idle, q.waiting = q.idle-1, q.waiting[1:]
	// The term does not wait for this goroutine, or a long plan would hold up the next term.
	go func() {
		var result func(time.Time)
		_ = l.Safely(func() { result = compute(l.ctx) })
		l.Post(func(now time.Time) {
			q.idle++
			l.startWork(q)
			if result != nil {
				result(now)
			}
		})
	}()
}
