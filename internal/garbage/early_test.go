package garbage

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var kept []byte

func TestCollectsOnlyOnceTheAllowanceIsSpent(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	collections := func() uint32 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.NumGC
	}
	last, before := read(), collections()
	for step, want := range []uint32{0, 0, 1, 1, 1, 2, 2, 3} {
		lull := step >= 6
		kept = make([]byte, leastAllowance*2/5)
		if last = collectIfDue(last, lull, runtime.GC); collections()-before != want {
			t.Fatalf("%d collections after %d fifths of the allowance, want %d", collections()-before, 2*step+2, want)
		}
	}
}

func TestYieldWaitsOnlyDuringACollection(t *testing.T) {
	Yield(nil)
	const waiters = 3 * groupSize
	var all sync.WaitGroup
	var passed atomic.Int64
	now := read()
	now.allocated -= 2 * max(leastAllowance, now.live)
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	now.cycles = read().cycles
	collectIfDue(now, false, func() {
		hurry := make(chan struct{})
		close(hurry)
		Yield(hurry)
		for range waiters {
			all.Go(func() { Yield(nil); passed.Add(1) })
		}
		for waiting.Load()+passed.Load() < waiters {
			time.Sleep(time.Millisecond)
		}
		if passed.Load() != 0 {
			t.Errorf("%d went on during the collection", passed.Load())
		}
	})
	if all.Wait(); passed.Load() != waiters {
		t.Errorf("%d went on after the collection, want %d", passed.Load(), waiters)
	}
}
