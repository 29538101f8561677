package place

import (
	"cmp"
	"math"
	"math/bits"

	"ostler.example/ostler/internal/job"
)

// usualStripeSize is the size of a stripe where nothing speaks for another. It is one full RPC.
const usualStripeSize = 4 << 20

// shape is the plain layout that all of a job's files share.
type shape struct {
	count int
	size  int64
}

// unit is the most bytes that one stripe of one file holds.
func (r *request) unit(s shape) int64 { return slotBytes(r.fileSize(), s.size, s.count, 0) }

// shapeOf picks the stripe size for a count.
func (r *request) shapeOf(count int) shape {
	if !r.shared() {
		return shape{count, r.evenStripeSize(count)}
	}
	size := r.wholeStripeSize()
	if !r.spec.Strided && r.fileSize()/size < int64(count) {
		// There are more stripes than ranks, so each block is cut into as few pieces as fill them.
		_, ranks := r.fileRanks(0)
		size = r.pieceSize(ceilDiv(count, ranks))
	}
	return shape{count, size}
}

// alignedSizes returns the stripe sizes that divide a rank's block and hold a whole transfer, in no order.
func (r *request) alignedSizes() []int64 {
	block := r.spec.BytesPerRank
	if block%job.StripeUnit != 0 {
		return nil
	}
	var sizes, whole []int64
	units := block / job.StripeUnit
	for d := int64(1); d*d <= units && d*job.StripeUnit <= job.MaxStripeSize; d++ {
		if units%d != 0 {
			continue
		}
		for _, size := range []int64{d * job.StripeUnit, block / d} {
			if size >= r.spec.TransferSize && size <= job.MaxStripeSize {
				sizes = append(sizes, size)
				if size%max(r.spec.TransferSize, 1) == 0 {
					whole = append(whole, size)
				}
			}
		}
	}
	if len(whole) > 0 {
		return whole
	}
	return sizes
}

// evenStripeSize returns a size near the usual one that spreads a file evenly over count OSTs.
// Where ranks take turns or their blocks fit no stripe, it is the size at which they contend least.
func (r *request) evenStripeSize(count int) int64 {
	block, stripes := r.spec.BytesPerRank, int64(max(count, 1))
	if r.spec.Strided || r.shared() && block%job.StripeUnit != 0 {
		return r.wholeStripeSize()
	}
	wanted := max(usualStripeSize, r.spec.TransferSize)
	best, least := int64(0), math.Inf(1)
	for _, size := range r.alignedSizes() {
		// A halving or doubling of the size weighs as much as a thousandth of imbalance.
		imbalance := float64(ceilDiv(r.fileSize()/size, stripes)*stripes) / float64(r.fileSize()/size)
		steps := bits.Len64(uint64(max(size, wanted) / min(size, wanted)))
		if size < 1<<20 {
			steps += 100 // smaller RPCs cost more than the model shows
		}
		if cost := imbalance + float64(steps)/1000; cost < least {
			best, least = size, cost
		}
	}
	if best > 0 {
		return best
	}
	if size, ok := commonStripeSize(block); ok && (stripes == 1 || size == block) && size <= 16*wanted {
		return size
	}
	const rounds = 256 // with this many, the last and partial one hardly matters
	return r.roundedStripeSize(min(wanted, block/stripes/rounds*min(stripes, 2)))
}

// wholeStripeSize returns the size that keeps each rank of a shared file on as few OSTs as can be.
func (r *request) wholeStripeSize() int64 {
	turn := r.spec.BytesPerRank
	if r.spec.Strided {
		turn = r.spec.TransferSize
	}
	if size, ok := commonStripeSize(turn); ok && size <= max(turn, usualStripeSize) {
		return size
	}
	if turn%job.StripeUnit != 0 {
		// Every boundary between two ranks falls inside a stripe, so the smaller these are, the fewer are shared.
		return r.roundedStripeSize(min(usualStripeSize, max(turn/128, min(turn/16, 1<<20))))
	}
	return r.pieceSize(1)
}

// pieceSize returns the largest size that cuts a block into at least that many stripes,
// or the smallest there is.
func (r *request) pieceSize(pieces int) int64 {
	most := r.spec.BytesPerRank / int64(pieces)
	best, smallest := int64(0), int64(0)
	for _, size := range r.alignedSizes() {
		if size <= most {
			best = max(best, size)
		}
		if smallest == 0 || size < smallest {
			smallest = size
		}
	}
	return cmp.Or(best, smallest, r.roundedStripeSize(most))
}

// commonStripeSize returns the smallest size that Lustre allows and that holds whole turns.
func commonStripeSize(turn int64) (size int64, ok bool) {
	if turn > job.MaxStripeSize {
		return 0, false
	}
	size = turn / gcd(turn, job.StripeUnit) * job.StripeUnit
	return size, size <= job.MaxStripeSize
}

// roundedStripeSize returns the size that Lustre allows nearest above size and the transfer size.
func (r *request) roundedStripeSize(size int64) int64 {
	return min(ceilDiv(max(size, r.spec.TransferSize, 1), job.StripeUnit)*job.StripeUnit, job.MaxStripeSize)
}
