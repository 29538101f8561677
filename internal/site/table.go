package site

import (
	"iter"
	"math/bits"
)

// Table holds every client's routes. Once shared it is never changed.
type Table struct {
	Rows [][]Row // by NetID
}

// Row is a line of routes.csv: these clients reach a net through these routers at this priority.
type Row struct {
	Priority int // lower is preferred
	Routers  []RouterID
	Clients  NodeSet // holds no routers; rows may share one set
}

// NewTable returns a table without routes for a site with that many nets.
func NewTable(nets int) *Table { return &Table{Rows: make([][]Row, nets)} }

// NodeSet is a set of a site's nodes.
type NodeSet []uint64

// NewNodeSet returns an empty set for a site with that many nodes.
func NewNodeSet(nodes int) NodeSet { return make(NodeSet, (nodes+63)/64) }

// Add puts a node in the set.
func (s NodeSet) Add(n NodeID) { s[n>>6] |= 1 << (n & 63) }

// Remove takes a node out of the set.
func (s NodeSet) Remove(n NodeID) { s[n>>6] &^= 1 << (n & 63) }

// Has reports whether a node is in the set.
func (s NodeSet) Has(n NodeID) bool { return int(n>>6) < len(s) && s[n>>6]&(1<<(n&63)) != 0 }

// Len is the number of nodes in the set.
func (s NodeSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the nodes in rising order.
func (s NodeSet) All() iter.Seq[NodeID] {
	return func(yield func(NodeID) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(NodeID(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
