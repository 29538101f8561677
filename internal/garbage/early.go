// Package garbage times a controller's garbage collections, and keeps routine work out of their way.
package garbage

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// A collection starts when leastAllowance, or a third of the live heap, has been allocated since the last one did.
	// In a lull, half of that is enough.
	leastAllowance = 160 << 20
	// At their default pace, agents have all reported 3 s after each tick of the wall clock, and the next comes at 5 s.
	agentsTick, lullFrom, lullUntil = 5 * time.Second, 3 * time.Second, 3500 * time.Millisecond
	lookEvery                       = 100 * time.Millisecond
	// Those who have waited for a collection go on in small groups, or they would be a queue for everyone else.
	groupSize  = 50
	groupEvery = 10 * time.Millisecond
)

// The collector is one for the whole process, and so are these.
var (
	collecting atomic.Bool
	waiting    atomic.Int64
	turn       = make(chan struct{})
)

// CollectEarly starts collections well before Go would, until ctx ends. Call it once.
//
// A controller's heap is mostly idle connections, and Go lets it double. A lower GOGC would stop that, but it
// also makes whoever allocates help with the marking, so that advice would wait for as long as a collection
// lasts. One that starts far below Go's own goal is done in the background.
func CollectEarly(ctx context.Context) {
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for last := read(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case now := <-tick.C:
			last = collectIfDue(last, inLull(now), runtime.GC)
		}
	}
}

// Yield waits for the end of a collection that CollectEarly has started, if there is one, or for a value from hurry.
//
// Go has each goroutine that allocates during a collection do a fixed amount of marking first, however little
// it allocates. Thousands of small reports a second then fill a few cores, and all other work queues behind them.
func Yield(hurry <-chan struct{}) {
	if collecting.Load() {
		if waiting.Add(1); collecting.Load() {
			select {
			case <-turn:
			case <-hurry:
			}
		}
		waiting.Add(-1)
	}
}

type counts struct{ allocated, live, cycles uint64 }

func read() counts {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/automatic:gc-cycles"}}
	metrics.Read(samples)
	return counts{samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()}
}

func inLull(now time.Time) bool {
	phase := now.Sub(now.Truncate(agentsTick))
	return lullFrom <= phase && phase < lullUntil
}

// collectIfDue takes and returns the counts at the last collection.
func collectIfDue(last counts, lull bool, collect func()) counts {
	now := read()
	allowance := max(leastAllowance, now.live/3)
	if lull {
		allowance /= 2
	}
	switch {
	case now.cycles != last.cycles:
		return now
	case now.allocated-last.allocated > allowance:
		collecting.Store(true)
		collect()
		collecting.Store(false)
		release()
		return now
	}
	return last
}

func release() {
	for ; waiting.Load() > 0; time.Sleep(groupEvery) {
		for range groupSize {
			select {
			case turn <- struct{}{}:
			default:
			}
		}
	}
}
