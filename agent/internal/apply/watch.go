package apply

import (
	"hash/maphash"
	"io"
	"sync"
	"time"
)

const (
	// routesFile is cheap to read, and changes whenever the table or a route's state does.
	routesFile = "sys/kernel/debug/lnet/routes"
	watchEvery = 5 * time.Second
)

// untilWatch follows the wall clock, as the agent's sampling does, so that all nodes of a job wake together.
func untilWatch() time.Duration {
	return time.Until(time.Now().Add(watchEvery / 4).Truncate(watchEvery).Add(watchEvery))
}

// digest stands for a file's text.
type digest uint64

const unreadable digest = 0

var (
	digestSeed = maphash.MakeSeed()
	pages      = sync.Pool{New: func() any { return new([4096]byte) }}
)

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
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	for err == nil {
		var length int
		length, err = file.Read(page[:])
		hash.Write(page[:length])
	}
	if err != io.EOF { //nolint:errorlint // readers never wrap it
		return unreadable
	}
	return digest(hash.Sum64() | 1)
}
