package place

import "sync"

// buffers holds the large arrays of a network. For a small job on a large machine, new ones would be most
// of its garbage, so they are used again. No content passes from one network to the next.
type buffers struct {
	// local holds, by site.Resource, the resource's number in the network plus 1. The next four go by that number.
	local     []int32
	resources []resource
	// others holds the streams of other jobs.
	others []float64
	// grain is the greatest common divisor of the loads on each resource, or 0 if none is traced yet.
	grain []int32
	// merging holds the share of a stripe that crosses each resource on the route being traced.
	merging []float64
	// arena is the block that new routes are cut from.
	arena []hop
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// borrowed lists the buffers that one call of Plan has in use.
type borrowed []*buffers

// borrow returns empty buffers for a site with so many resources.
func (all *borrowed) borrow(resources int) *buffers {
	b := spareBuffers.Get().(*buffers)
	*b = buffers{append(b.local[:0], make([]int32, resources)...), b.resources[:0], b.others[:0], b.grain[:0], b.merging[:0], b.arena[:0]}
	*all = append(*all, b)
	return b
}

func (all *borrowed) giveBack() {
	for _, b := range *all {
		spareBuffers.Put(b)
	}
	*all = nil
}
