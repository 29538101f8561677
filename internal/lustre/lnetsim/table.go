package lnetsim

import (
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// table is a node's routes. It is replaced, never changed, since nodes share it.
type table struct {
	routes []route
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

func (n *Node) keep(l *listing, write func() []byte) []byte {
	if !n.network.options.Oblivious {
		return write()
	}
	l.once.Do(func() { l.text = write() })
	return l.text
}
