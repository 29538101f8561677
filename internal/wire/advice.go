// Package wire converts between the program's own types and the API's messages.
package wire

import (
	"iter"
	"math"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// partSize is where a part is cut. It leaves room below 1 MiB for the item that crosses it.
const partSize = 512 << 10

// Summary converts an advice without its files and steering.
func Summary(a *job.Advice) *pb.AdviceSummary {
	summary := &pb.AdviceSummary{
		JobId: a.JobID, Version: a.Version, Filesystem: a.Filesystem, Pattern: string(a.Pattern),
		Ranks: unsigned(a.Ranks), Pool: a.Pool, PredictedBytesPerSecond: a.Predicted,
		DefaultBytesPerSecond: a.Default, UpperBoundBytesPerSecond: a.UpperBound, Bottleneck: a.Bottleneck,
		Reason: a.Reason, Abstain: a.Abstain, Warnings: a.Warnings, Writers: a.Writers, Existing: a.Existing,
		Gain: gainToProto(a.Gain), DefaultLayout: a.DefaultLayout, OneStripeBytesPerSecond: a.OneStripe,
		HeldOut: a.HeldOut, Stopped: a.Stopped, Learned: a.Learned,
	}
	if p := a.Plain; p != nil {
		summary.Plain = &pb.PlainStriping{StripeCount: unsigned(p.StripeCount), StripeSize: p.StripeSize, Pool: p.Pool,
			PredictedBytesPerSecond: p.Predicted, Gain: gainToProto(p.Gain), Command: p.Command, Enough: p.Enough}
	}
	if e := a.Explanation; e != nil {
		summary.Explanation = &pb.Explanation{
			DefaultBottleneck: e.DefaultBottleneck, Bound: e.Bound,
			Busiest: convert(e.Busiest, func(b job.Busy) *pb.BusyResource {
				return &pb.BusyResource{Resource: b.Resource, Share: b.Share, AvailableBytesPerSecond: b.Available, LoadBytesPerSecond: b.Load}
			}),
			Avoided: convert(e.Avoided, func(v job.Avoidance) *pb.Avoidance { return &pb.Avoidance{What: v.What, Why: v.Why} }),
		}
	}
	return summary
}

// FromSummary is the inverse of Summary.
func FromSummary(m *pb.AdviceSummary) *job.Advice {
	a := &job.Advice{
		JobID: m.GetJobId(), Version: m.GetVersion(), Filesystem: m.GetFilesystem(), Pattern: job.Pattern(m.GetPattern()),
		Ranks: int(m.GetRanks()), Pool: m.GetPool(), Predicted: m.GetPredictedBytesPerSecond(),
		Default: m.GetDefaultBytesPerSecond(), UpperBound: m.GetUpperBoundBytesPerSecond(), Bottleneck: m.GetBottleneck(),
		Reason: m.GetReason(), Abstain: m.GetAbstain(), Warnings: m.GetWarnings(), Writers: m.GetWriters(), Existing: m.GetExisting(),
		Gain: GainFromProto(m.GetGain()), DefaultLayout: m.GetDefaultLayout(), OneStripe: m.GetOneStripeBytesPerSecond(),
		HeldOut: m.GetHeldOut(), Stopped: m.GetStopped(), Learned: m.GetLearned(),
	}
	if p := m.GetPlain(); p != nil {
		a.Plain = &job.Plain{StripeCount: int(p.StripeCount), StripeSize: p.StripeSize, Pool: p.Pool,
			Predicted: p.PredictedBytesPerSecond, Gain: GainFromProto(p.Gain), Command: p.Command, Enough: p.Enough}
	}
	if e := m.GetExplanation(); e != nil {
		a.Explanation = &job.Explanation{
			DefaultBottleneck: e.DefaultBottleneck, Bound: e.Bound,
			Busiest: convert(e.Busiest, func(b *pb.BusyResource) job.Busy {
				return job.Busy{Resource: b.Resource, Share: b.Share, Available: b.AvailableBytesPerSecond, Load: b.LoadBytesPerSecond}
			}),
			Avoided: convert(e.Avoided, func(v *pb.Avoidance) job.Avoidance { return job.Avoidance{What: v.What, Why: v.Why} }),
		}
	}
	return a
}

func gainToProto(g job.Gain) *pb.Gain {
	if g == (job.Gain{}) {
		return nil
	}
	return &pb.Gain{Low: g.Low, High: g.High}
}

// GainFromProto converts a gain, which is zero if it is absent.
func GainFromProto(m *pb.Gain) job.Gain { return job.Gain{Low: m.GetLow(), High: m.GetHigh()} }

func componentToProto(c job.Component) *pb.LayoutComponent {
	return &pb.LayoutComponent{End: c.End, StripeCount: int32(min(c.StripeCount, math.MaxInt32)), StripeSize: c.StripeSize,
		Pool: c.Pool, OnMdt: c.OnMDT, ExtensionSize: c.ExtensionSize, Osts: convert(c.OSTs, unsigned)}
}

func componentFromProto(c *pb.LayoutComponent) job.Component {
	return job.Component{End: c.GetEnd(), StripeCount: int(c.GetStripeCount()), StripeSize: c.GetStripeSize(),
		Pool: c.GetPool(), OnMDT: c.GetOnMdt(), ExtensionSize: c.GetExtensionSize(), OSTs: convert(c.GetOsts(), signed)}
}

// FileToProto converts one file's layout.
func FileToProto(f job.File) *pb.FileLayout {
	return &pb.FileLayout{
		Rank: unsigned(f.Rank), Node: f.Node, Osts: convert(f.OSTs, unsigned), StripeSize: f.StripeSize,
		Components: convert(f.Components, componentToProto),
	}
}

// FileFromProto is the inverse of FileToProto.
func FileFromProto(m *pb.FileLayout) job.File {
	return job.File{
		Rank: int(m.GetRank()), Node: m.GetNode(), OSTs: convert(m.GetOsts(), signed), StripeSize: m.GetStripeSize(),
		Components: convert(m.GetComponents(), componentFromProto),
	}
}

// WrittenToProto converts what the library saw. It returns nil if that was nothing.
func WrittenToProto(w job.Written) *pb.WrittenFiles {
	if w.Files == 0 {
		return nil
	}
	return &pb.WrittenFiles{Files: unsigned(w.Files), Writers: unsigned(w.Writers), Largest: convert(w.Largest, func(f job.WrittenFile) *pb.WrittenFile {
		return &pb.WrittenFile{Id: f.ID, Bytes: f.Bytes, Ranks: unsigned(f.Ranks)}
	})}
}

// WrittenFromProto is the inverse of WrittenToProto.
func WrittenFromProto(m *pb.WrittenFiles) job.Written {
	return job.Written{Files: signed(m.GetFiles()), Writers: signed(m.GetWriters()), Largest: convert(m.GetLargest(), func(f *pb.WrittenFile) job.WrittenFile {
		return job.WrittenFile{ID: f.GetId(), Bytes: f.GetBytes(), Ranks: signed(f.GetRanks())}
	})}
}

// Parts cuts an advice into messages of under 1 MiB. The first has the summary; there is always a last.
func Parts(a *job.Advice) iter.Seq[*pb.AdvicePart] {
	return func(yield func(*pb.AdvicePart) bool) {
		part := &pb.AdvicePart{Summary: Summary(a)}
		head, writers := cutText(a.Writers)
		part.Summary.Writers = head
		size := proto.Size(part)
		// room makes sure that the part has room for an item, and reports whether to go on.
		room := func(item int) bool {
			size += item
			if size <= partSize {
				return true
			}
			full := part
			part, size = &pb.AdvicePart{}, item
			return yield(full)
		}
		for writers != "" {
			if !room(partSize) {
				return
			}
			part.MoreWriters, writers = cutText(writers)
		}
		const framing = 4
		for _, rule := range a.Steering {
			message := &pb.Steering{Net: rule.Net, Clients: rule.Clients, Routers: rule.Routers}
			if !room(proto.Size(message) + framing) {
				return
			}
			part.Steering = append(part.Steering, message)
		}
		for _, file := range a.Files {
			message := FileToProto(file)
			if !room(proto.Size(message) + framing) {
				return
			}
			part.Files = append(part.Files, message)
		}
		part.Last = true
		yield(part)
	}
}

// cutText takes up to a part's worth of text, ending between two characters.
func cutText(text string) (head, rest string) {
	end := min(len(text), partSize)
	for end < len(text) && text[end]&0xC0 == 0x80 {
		end++
	}
	return text[:end], text[end:]
}

// Assembler puts parts together again. Its zero value is ready, and it serves one advice after another.
type Assembler struct{ advice *job.Advice }

// Add takes the next part, and returns the advice once it is whole. A part with a summary starts
// afresh, so the rest of a broken stream does no harm; parts before any summary are dropped.
func (a *Assembler) Add(part *pb.AdvicePart) (*job.Advice, bool) {
	if part.GetSummary() != nil {
		a.advice = FromSummary(part.Summary)
	}
	advice := a.advice
	if advice == nil {
		return nil, false
	}
	advice.Writers += part.GetMoreWriters()
	for _, rule := range part.GetSteering() {
		advice.Steering = append(advice.Steering, job.Steering{Net: rule.Net, Clients: rule.Clients, Routers: rule.Routers})
	}
	for _, file := range part.GetFiles() {
		advice.Files = append(advice.Files, FileFromProto(file))
	}
	if !part.GetLast() {
		return nil, false
	}
	a.advice = nil
	return advice, true
}
