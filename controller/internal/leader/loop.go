package leader

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/store"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// tick is how late the loop may notice that a deadline has passed.
	tick = 50 * time.Millisecond
	// inboxSize is how many events may wait for the loop. Senders then wait too, and gRPC's flow control
	// passes that on to the agents.
	inboxSize = 1024
)

var (
	errTermEnded = status.Error(codes.Unavailable, "the leader or the site changed during the call; try again")
	errPanicked  = status.Error(codes.Internal, "the controller failed on this call; see its log")
)

// Agents delivers directives. Neither method waits, and the caller must not change a directive afterwards.
type Agents interface {
	// Send is for one node's agent, and does nothing if that is not connected.
	Send(node string, directive *pb.ConnectResponse)
	// Broadcast is for every agent that has registered.
	Broadcast(directive *pb.ConnectResponse)
}

// Loop is the one goroutine that changes a leader's state. It reads the clock, hands long computations to
// workers and writes to the store, so that the state machines need no locks, timers or goroutines.
//
// Every function that is given a time runs on that goroutine, and must not block.
type Loop struct {
	Agents

	ctx   context.Context // It ends with the term.
	log   *slog.Logger
	inbox chan func(now time.Time)
	// tasks counts the goroutines that may touch the store, which must have ended before the term has.
	tasks sync.WaitGroup

	timers    []timer
	stopHooks []func(now time.Time)
	queues    [queueCount]workQueue
	store     store.KV
	writes    writeQueue
}

type timer struct {
	period time.Duration
	due    time.Time
	fire   func(now time.Time)
}

// NewLoop returns the loop of a term that lasts as long as ctx. Nothing happens until Run.
func NewLoop(ctx context.Context, kv store.KV, agents Agents, log *slog.Logger) *Loop {
	return &Loop{Agents: agents, ctx: ctx, log: log, store: kv, inbox: make(chan func(time.Time), inboxSize), queues: newWorkQueues()}
}

// Run handles events until the term ends. Writes that have not been stored by then are lost, and so
// nobody has been told of them.
func (l *Loop) Run() {
	defer l.tasks.Wait()
	l.tasks.Go(l.postTicks)
	for l.ctx.Err() == nil {
		l.startWrites()
		select {
		case <-l.ctx.Done():
		case event := <-l.inbox:
			l.call(event)
		}
	}
}

// postTicks sends ticks through the inbox, behind the reports that came before them. So a leader that has
// fallen behind does not take a router for silent while its report is still waiting.
func (l *Loop) postTicks() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for l.Do(l.ctx, l.fireTimers) == nil {
		<-ticker.C
	}
}

func (l *Loop) fireTimers(now time.Time) {
	l.writes.changed = len(l.writes.waiting) > 0 // A failed write may be due for another try.
	for i := range l.timers {
		// Ticks jitter, so one that comes a little early must count, or the timer would wait for the next.
		if t := &l.timers[i]; now.Add(tick / 2).After(t.due) {
			t.due = now.Add(t.period)
			l.call(t.fire)
		}
	}
}

// Every has the loop call fire when it starts, and then once in each period. Call it before Run.
func (l *Loop) Every(period time.Duration, fire func(now time.Time)) {
	l.timers = append(l.timers, timer{period: period, fire: fire})
}

// OnStop has the loop call save before a term is ended on purpose, so that it can write what it has put off.
// Call it before Run.
func (l *Loop) OnStop(save func(now time.Time)) { l.stopHooks = append(l.stopHooks, save) }

// Flush calls the OnStop hooks, and returns when no write is waiting or ctx has ended.
func (l *Loop) Flush(ctx context.Context) {
	err := l.Do(ctx, func(time.Time) {
		for _, save := range l.stopHooks {
			l.call(save)
		}
	})
	for stored := false; err == nil && !stored; {
		time.Sleep(tick / 10)
		err = l.Do(ctx, func(time.Time) { stored = len(l.writes.waiting)+l.writes.encoding == 0 })
	}
}

// Post queues an event, which is dropped if the term ends first. It waits while the inbox is full,
// so the loop itself must never call it.
func (l *Loop) Post(event func(now time.Time)) {
	select {
	case l.inbox <- event:
	case <-l.ctx.Done():
	}
}

// Do runs an event on the loop and waits for it. An event whose ctx has ended by its turn is not run.
// Do never returns while the event is running, so the event may set the caller's variables.
// Its errors are gRPC statuses.
func (l *Loop) Do(ctx context.Context, event func(now time.Time)) error {
	var running sync.Mutex
	done := make(chan error, 1)
	l.Post(func(now time.Time) {
		running.Lock()
		defer running.Unlock()
		if ctx.Err() == nil && l.ctx.Err() == nil {
			done <- l.Safely(func() { event(now) })
		}
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	case <-l.ctx.Done():
	}
	running.Lock()
	defer running.Unlock()
	switch {
	case len(done) > 0:
		return <-done
	case l.ctx.Err() != nil:
		return errTermEnded
	}
	return status.FromContextError(ctx.Err()).Err()
}

// Await is Do for an event whose outcome comes later, such as a write. Once the event has run, Await waits for its
// call of done even if ctx ends, so the caller always learns what has become of its change.
func (l *Loop) Await(ctx context.Context, event func(now time.Time, done func(error))) error {
	outcome := make(chan error, 1)
	if err := l.Do(ctx, func(now time.Time) { event(now, func(err error) { outcome <- err }) }); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-l.ctx.Done():
		return errTermEnded
	}
}

// Safely runs work on the caller's goroutine, and turns a panic into a line in the log and an error.
// One request or report that meets a bug must not take the controller away from everybody else.
func (l *Loop) Safely(work func()) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			l.log.Error("the leader recovered from a panic", "panic", fault, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	work()
	return nil
}

// call runs an event for which nobody waits, so a panic is only logged.
func (l *Loop) call(event func(now time.Time)) {
	_ = l.Safely(func() { event(time.Now()) })
}
