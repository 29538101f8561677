package job

import "math"

// spareStripesToDouble is how many stripes beyond two a writer make a shared file take twice as long.
// It is fitted to measurements on Perlmutter, which docs/planner.md sets beside the model.
const spareStripesToDouble = 128

// Contention is how many times as long a file takes because its writers contend for Lustre's extent locks.
// The planner and the simulator both take it from here. It is 1 for reads, whose locks are shared, for a
// file with one writer, and for writers whose pieces begin and end with stripes, up to two stripes a writer.
func (s Spec) Contention(writers, stripeCount int, stripeSize int64) float64 {
	if s.Direction == "read" || writers <= 1 {
		return 1
	}
	piece := s.BytesPerRank
	if s.Strided {
		piece = s.TransferSize
	}
	// Each boundary between two pieces that falls inside a stripe gives that stripe one more writer.
	// They take turns at its lock. The square root is assumed: it lies between no cost and strict turns.
	common := stripeSize
	for rest := piece; rest != 0; {
		common, rest = rest, common%rest
	}
	sharing := min(1+float64(stripeSize-common)/float64(piece), float64(writers))
	// A writer is granted the lock on a whole object, and on each further object another writer calls it back.
	spare := float64(max(stripeCount-2*writers, 0)) * float64(writers-1) / float64(writers)
	return math.Sqrt(sharing) * (1 + spare/spareStripesToDouble)
}
