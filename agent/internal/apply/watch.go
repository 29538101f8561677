package apply

import (
	"io"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// routesFile is cheap to read, and changes whenever the table or a route's state does.
	routesFile = "sys/kernel/debug/lnet/routes"
	watchEvery = 5 * time.Second
	// LNet gives one line of the file for each read, and walks its routes from the first to find it.
	// So the file is watched one tick less often for each routesPerTick that it has.
	routesPerTick = 256
	mostTicks     = 12
)

// untilWatch follows the wall clock, as the agent's sampling does, so that all nodes of a job wake together.
func (a *Applier) untilWatch() time.Duration {
	every := watchEvery
	if table := a.memory.seen.last; table != nil && !a.inbox.hasForeign() {
		every *= time.Duration(min(1+len(table.Routes)/routesPerTick, mostTicks))
	}
	return time.Until(time.Now().Add(watchEvery / 4).Truncate(every).Add(every))
}

// digest stands for a file's text.
type digest uint64

const unreadable digest = 0

var pages = sync.Pool{New: func() any { return new([4096]byte) }}

// digestRoutesFile leaves little garbage, since it runs on every tick for as long as the node is up.
func (a *Applier) digestRoutesFile() digest {
	if a.config.Root == nil {
		return unreadable
	}
	file, err := a.config.Root.Open(routesFile)
	if err != nil {
		return unreadable
	}
	defer file.Close()
	page := pages.Get().(*[4096]byte)
	defer pages.Put(page)
	var hash xxhash.Digest
	hash.Reset()
	for err == nil {
		var length int
		length, err = file.Read(page[:])
		_, _ = hash.Write(page[:length]) // it never fails
	}
	if err != io.EOF { //nolint:errorlint // readers never wrap it
		return unreadable
	}
	return digest(hash.Sum64() | 1)
}
