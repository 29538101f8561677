package intern

import (
	"runtime"
	"testing"
)

func TestAPoolKeepsOneCopyWhileItIsHeld(t *testing.T) {
	var pool Pool[string, []int]
	first := pool.Keep("a", &[]int{1})
	runtime.GC()
	if pool.Keep("a", &[]int{1}) != first || pool.Find("a") != first || pool.Find("b") != nil {
		t.Error("the pool does not give the first copy, and that alone")
	}
	runtime.KeepAlive(first)

	// Cleanups run some time after a collection; go test's own timeout ends this if they never do.
	for size := 1; size > 0; {
		runtime.GC()
		pool.mu.RLock()
		size = len(pool.values)
		pool.mu.RUnlock()
	}
	if pool.Find("a") != nil {
		t.Error("the pool has a value that nobody holds")
	}
}
