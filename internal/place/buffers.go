package place

import "sync"

// numberings is the arrays by resource that one call of Plan has borrowed. For a small job
// on a large machine, new ones would be most of its garbage.
type numberings struct{ borrowed []*[]int32 }

var spareNumberings = sync.Pool{New: func() any { return new([]int32) }}

// borrow returns zeros.
func (n *numberings) borrow(size int) []int32 {
	array := spareNumberings.Get().(*[]int32)
	*array = append((*array)[:0], make([]int32, size)...)
	n.borrowed = append(n.borrowed, array)
	return *array
}

func (n *numberings) giveBack() {
	for _, array := range n.borrowed {
		spareNumberings.Put(array)
	}
	n.borrowed = nil
}
