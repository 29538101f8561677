package place

import (
	"cmp"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// evenEnough is the share of the emptiest OSTs' free space down to which Lustre ignores free space.
// It follows from the default of qos_threshold_rr, which is 17%.
const evenEnough = 0.83

// freeShares returns the share of each OST's space that is free and not promised.
// One whose free space is unknown counts as average, not as empty.
func (r *request) freeShares(osts []site.OSTID) []float64 {
	var mostFree int64
	for _, ost := range osts {
		mostFree = max(mostFree, r.state.OSTs[ost].Free)
	}
	shares := slices.Repeat([]float64{-1}, len(osts))
	known, sum := 0, 0.0
	for i, ost := range osts {
		if now := &r.state.OSTs[ost]; now.Free >= 0 {
			capacity := now.Capacity
			if capacity == 0 {
				capacity = max(mostFree, 1)
			}
			shares[i] = min(max(float64(now.Free-now.Promised)/float64(capacity), 0), 1)
			known, sum = known+1, sum+shares[i]
		}
	}
	for i := range shares {
		if shares[i] < 0 {
			shares[i] = sum / float64(max(known, 1))
		}
	}
	return shares
}

// fullness returns how much more of its space each OST has in use than the emptiest.
func (r *request) fullness(osts []site.OSTID) []float64 {
	shares, most := r.freeShares(osts), 0.0
	for _, share := range shares {
		most = max(most, share)
	}
	for i := range shares {
		shares[i] = most - shares[i]
	}
	return shares
}

// spaceWeights returns the share of new data that each OST should get, beside the 1 of an empty one. As in Lustre,
// that follows the free space once it is uneven. The yardstick is the OST that a tenth of the others beat, so that
// one new OST does not make all the rest look full.
func (r *request) spaceWeights(osts []site.OSTID) []float64 {
	weights := r.freeShares(osts)
	if len(osts) == 0 {
		return nil
	}
	roomy := slices.Sorted(slices.Values(weights))[len(osts)-1-len(osts)/10]
	for i, free := range weights {
		weights[i] = 1
		if free < evenEnough*roomy {
			weights[i] = max(free/roomy, 1e-3)
		}
	}
	return weights
}

// shortShares returns the part of all new data that Lustre gives each OST that is short of space, and 0 for the others.
func shortShares(weights []float64) []float64 {
	shares, sum := make([]float64, len(weights)), 0.0
	for _, weight := range weights {
		sum += weight
	}
	for i, weight := range weights {
		if weight < 1 {
			shares[i] = weight / sum
		}
	}
	return shares
}

// weighsSpace reports whether free space is so uneven in a pool that some of its OSTs are to get less.
func (r *request) weighsSpace(pool string) bool { return r.ring(pool).weights != nil }

// overfull ranks the OSTs that hold more than the average, from 1 for the fullest; the others have 0.
// It returns nil if there are none, or if free space is so uneven that spaceWeights has the say.
func (r *request) overfull(osts []site.OSTID) []int {
	free, mean := r.freeShares(osts), 0.0
	for _, share := range free {
		mean += share / float64(len(free))
	}
	// An OST counts from a quarter of a percent above the average's bytes, though not on a file system that is all but empty.
	limit := mean - max(1-mean, 0.1)/400
	var fullest []int
	for i, share := range free {
		if share < limit {
			fullest = append(fullest, i)
		}
	}
	if fullest == nil || r.weighsSpace(r.pool) {
		return nil
	}
	slices.SortStableFunc(fullest, func(a, b int) int { return cmp.Compare(free[a], free[b]) })
	ranks := make([]int, len(osts))
	for rank, i := range fullest {
		ranks[i] = rank + 1
	}
	return ranks
}

// limits says how many stripes of one shape an OST may be given.
type limits struct {
	unit   int64 // the bytes of a stripe
	perOST int
	// even is an even share of the job's stripes, rounded up, or 0 for no such limit. An overfull OST gets no more,
	// as under Lustre's round robin, and the first spared of them get one less. Else the OSTs behind the best routers
	// would get a little more from every job, and fill first.
	even, spared int
	// all is the job's stripes, or 0 for no such limit. An OST that is short of space gets no more than its share
	// of them, rounded up. Else it would take up whatever the emptier ones are too busy or too slow for.
	all int
}

// fits reports whether an OST that has taken so many stripes may take another.
func (l limits) fits(ost *binOST, taken int32) bool {
	most := l.perOST
	if l.even > 0 && ost.overfull > l.spared {
		most = min(most, l.even)
	} else if l.even > 0 && ost.overfull > 0 {
		most = min(most, max(l.even-1, 1))
	}
	if l.all > 0 && ost.share > 0 {
		most = min(most, int(math.Ceil(ost.share*float64(l.all))))
	}
	return int(taken) < most && int64(taken+1)*l.unit <= ost.room
}
