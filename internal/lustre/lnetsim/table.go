package lnetsim

import (
	"hash/maphash"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// table is a node's routes. It is replaced, never changed, since nodes share it.
type table struct {
	routes []route
	sum    uint64 // of the routes' hashes
	// The two listings are kept where no route's state depends on the clock. They are written without fmt.
	file, verbose listing
}

type route struct {
	lnetctl.Route
	added time.Time
}

type listing struct {
	once sync.Once
	text []byte
}

// tableKey is equal for nodes whose listings would differ only in their order.
type tableKey struct {
	sum     uint64
	release int
	router  bool
}

var routeSeed = maphash.MakeSeed()

func (r route) hash() uint64 { return maphash.Comparable(routeSeed, r.Route) }

// setTable gives the node the routes that have a sum. In an oblivious network, another node may have built them.
func (n *Node) setTable(sum uint64, build func() []route) {
	key := tableKey{sum, n.release, n.Router}
	if n.table = n.network.tables.Find(key); n.table != nil {
		return
	}
	if n.table = (&table{routes: build(), sum: sum}); n.network.options.Oblivious {
		n.table = n.network.tables.Keep(key, n.table)
	}
}

func (n *Node) keep(l *listing, write func() []byte) []byte {
	if !n.network.options.Oblivious {
		return write()
	}
	l.once.Do(func() { l.text = write() })
	return l.text
}
