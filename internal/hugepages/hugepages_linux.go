// Package hugepages puts the heap on transparent huge pages where the kernel gives them only to those who ask.
//
// A process with tens of thousands of connections touches each of them rarely, so it misses the TLB at every step.
package hugepages

import (
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// block bounds what Go clears, and so makes resident, if an allocation begins on memory that it has used before.
const block = 32 << 20

// Ask covers the next bytes by which the heap grows. That takes addresses, and no memory until they are used.
// Call it at the start, before other goroutines run. It does nothing where it is needless or not allowed.
func Ask(bytes int) {
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if !strings.Contains(string(mode), "[madvise]") || os.Getenv("GOMEMLIMIT") != "" || !mayMap(2*bytes) {
		return
	}
	// Go has no way to advise its heap, but the advice stays with addresses that it frees and uses again.
	defer debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for range bytes / block {
		if unix.Madvise(make([]byte, block), unix.MADV_HUGEPAGE) != nil {
			return
		}
	}
}

// mayMap tries what Go could not survive a refusal of, as under ulimit -v or strict overcommit.
func mayMap(bytes int) bool {
	mapped, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return err == nil && unix.Munmap(mapped) == nil
}
