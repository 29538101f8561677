package place

import (
	"slices"

	"ostler.example/ostler/internal/job"
)

// Lustre gives a later component its OSTs only at the first write, which fails if a named one has been closed
// meanwhile. So a progressive plan chooses counts, and names OSTs in its first component at most.

// A file of unknown size stays on one stripe up to smallFile, and on mediumStripes at most up to mediumFile.
const (
	smallFile     = 16 << 20
	mediumFile    = 256 << 20
	mediumStripes = 4
)

// ladder is the layout for files of unknown size that widen to a count.
func (r *request) ladder(count int) []job.Component {
	size := int64(usualStripeSize)
	if r.spec.Strided || r.spec.TransferSize > size {
		size = r.evenStripeSize(count)
	}
	var components []job.Component
	for _, step := range []shape{{1, smallFile}, {mediumStripes, mediumFile}} {
		end := ceilDiv(step.size, size) * size
		if step.count < count && (components == nil || end > components[0].End) {
			components = append(components, job.Component{End: end, StripeCount: step.count, StripeSize: size, Pool: r.pool})
		}
	}
	return append(components, job.Component{End: -1, StripeCount: count, StripeSize: size, Pool: r.pool})
}

// recounted is the inherited layout with a count for the components that only larger files reach.
// Their ends, kinds and pools stay.
func (r *request) recounted(count int) []job.Component {
	components := slices.Clone(r.inherited)
	for i, e := range componentExtents(components) {
		c := &components[i]
		switch {
		case c.OnMDT || e.end <= smallFile || e.start == 0 && r.spec.SizeUnknown:
		case r.fs.PlainPool != "" && c.Pool != r.fs.PlainPool && c.Pool != r.pool:
		case e.start >= r.fileSize():
			if c.StripeCount >= 0 {
				c.StripeCount = max(c.StripeCount, count)
			}
		default:
			c.StripeCount = int(max(min(int64(count), (e.end-e.start)/e.size), 1))
		}
	}
	return components
}

// dress gives a plain plan with named OSTs the components that its files must have. A self-extending default stays
// so, and a file of unknown size widens to a count once it outgrows the size that was planned for.
func (r *request) dress(s scored, count int) scored {
	first := s.layout(nil, 0)[0]
	named := job.Component{End: -1, StripeCount: len(first.osts), StripeSize: first.size, Pool: r.pool}
	dressed := *s.plan
	switch {
	case len(r.inherited) == 1 && r.inherited[0].ExtensionSize > 0:
		named.ExtensionSize = r.inherited[0].ExtensionSize
		dressed.components = []job.Component{named}
	case r.spec.SizeUnknown && r.spec.StripeCount == 0:
		rest := named
		rest.StripeCount = min(max(count, mediumStripes), len(r.ring(r.pool).osts), r.maxStripes())
		named.End = ceilDiv(max(r.fileSize(), smallFile), first.size) * first.size
		dressed.components = []job.Component{named, rest}
		dressed.layout = func(dst []extent, file int) []extent {
			dst = s.layout(dst, file)
			dst[len(dst)-1].end = named.End
			return append(dst, extent{named.End, endOfFile, first.size, nil})
		}
	}
	return scored{&dressed, s.score}
}
