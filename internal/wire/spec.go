package wire

import (
	"math"

	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// SpecToProto converts a spec. A value that Count refuses is still refused after the trip.
func SpecToProto(s job.Spec) *pb.JobSpec {
	message := &pb.JobSpec{
		Filesystem: s.Filesystem, Nodes: s.Nodes, RanksPerNode: unsigned(s.RanksPerNode), TasksPerNode: s.TasksPerNode,
		Distribution: string(s.Distribution), Pattern: string(s.Pattern), Direction: s.Direction,
		BytesPerRank: s.BytesPerRank, StripeCount: unsigned(s.StripeCount), Writers: unsigned(s.Writers), Steer: s.Steer,
		TransferSize: s.TransferSize, Strided: s.Strided, SharedFiles: unsigned(s.SharedFiles), Pool: s.Pool,
		Effort: unsigned(s.Effort), Strategy: string(s.Strategy), Explain: s.Explain,
		Layout: convert(s.Layout, componentToProto), SizeUnknown: s.SizeUnknown,
	}
	if s.MinGain != 0 {
		message.MinGain = new(max(s.MinGain, 0))
	}
	if len(s.Existing) > 0 {
		packed := &pb.ExistingLayouts{}
		for _, layout := range s.Existing {
			size := unsigned(int(layout.StripeSize / job.StripeUnit))
			if layout.StripeSize%job.StripeUnit != 0 {
				size = math.MaxUint32
			}
			packed.StripeCounts = append(packed.StripeCounts, unsigned(len(layout.OSTs)))
			packed.StripeSizes = append(packed.StripeSizes, size)
			packed.Osts = append(packed.Osts, convert(layout.OSTs, unsigned)...)
		}
		message.Existing = packed
	}
	return message
}

// SpecFromProto converts a spec without checking it; Count does that.
func SpecFromProto(m *pb.JobSpec) job.Spec {
	if m == nil {
		return job.Spec{}
	}
	s := job.Spec{
		Filesystem: m.Filesystem, Nodes: m.Nodes, RanksPerNode: int(m.RanksPerNode), TasksPerNode: m.TasksPerNode,
		Distribution: job.Distribution(m.Distribution), Pattern: job.Pattern(m.Pattern), Direction: m.Direction,
		BytesPerRank: m.BytesPerRank, StripeCount: int(m.StripeCount), Writers: int(m.Writers), Steer: m.Steer,
		TransferSize: m.TransferSize, Strided: m.Strided, SharedFiles: int(m.SharedFiles), Pool: m.Pool,
		Effort: int(m.Effort), Strategy: job.Strategy(m.Strategy), Explain: m.Explain,
		Existing: unpackLayouts(m.Existing), Layout: convert(m.Layout, componentFromProto), SizeUnknown: m.SizeUnknown,
	}
	s.MinGain = m.GetMinGain()
	if m.MinGain != nil && s.MinGain <= 0 {
		s.MinGain = job.AnyGain
	}
	return s
}

// unpackLayouts leaves a file without OSTs, which Count refuses, where the packed lists do not add up.
func unpackLayouts(packed *pb.ExistingLayouts) []job.Layout {
	var layouts []job.Layout
	osts, sizes := convert(packed.GetOsts(), signed), packed.GetStripeSizes()
	for i, count := range packed.GetStripeCounts() {
		if int(count) > len(osts) || i >= len(sizes) {
			return append(layouts, job.Layout{})
		}
		layouts = append(layouts, job.Layout{OSTs: osts[:count:count], StripeSize: int64(sizes[i]) * job.StripeUnit})
		osts = osts[count:]
	}
	if len(osts) > 0 {
		layouts = append(layouts, job.Layout{})
	}
	return layouts
}

// unsigned turns a number that does not fit into one beyond every limit, rather than wrap it into range.
func unsigned(n int) uint32 { return uint32(min(uint64(n), math.MaxUint32)) }

func signed(n uint32) int { return int(n) }

// convert maps a slice, and keeps an empty one nil.
func convert[From, To any](items []From, f func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = f(item)
	}
	return converted
}
