package place

import (
	"cmp"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/units"
)

// given returns the default layout of the job's directory, or else the site's. It is empty if neither is known.
// A job's own pool replaces those of the components.
func (r *request) given() []job.Component {
	components := slices.Clone(r.spec.Layout)
	if len(components) == 0 {
		for _, c := range r.fs.Layout {
			components = append(components, job.Component{
				End: c.End, StripeCount: c.StripeCount, StripeSize: c.StripeSize, Pool: c.Pool, OnMDT: c.OnMDT, ExtensionSize: c.ExtensionSize})
		}
	}
	for i := range components {
		if c := &components[i]; !c.OnMDT {
			c.Pool, c.OSTs = cmp.Or(r.spec.Pool, c.Pool), nil
		}
	}
	return components
}

// inherit finds the layout that a plan is measured against, and the pool that a plain plan stays in.
func (r *request) inherit() {
	r.inherited = r.given()
	var usual string
	if len(r.inherited) > 0 {
		usual = r.inherited[r.mainComponent(r.inherited)].Pool
	}
	r.pool = cmp.Or(r.spec.Pool, r.fs.PlainPool, usual)
	if len(r.spec.Layout) > 0 {
		r.pool = cmp.Or(usual, r.pool) // A directory's pool may carry a quota.
	}
	switch {
	case r.stripesItself():
		r.inherited = r.striping(r.spec.StripeCount)
	case r.assumesWide():
		r.inherited = r.striping(min(len(r.ring(r.pool).osts), r.maxStripes()))
	case len(r.inherited) == 0:
		r.inherited = []job.Component{{End: -1, StripeCount: 1, StripeSize: r.evenStripeSize(1), Pool: r.spec.Pool}}
	}
}

// stripesItself reports whether the job is taken to have its own stripe count even with no advice.
// That is the reading that claims least, and holds unless the directory's real default is known.
func (r *request) stripesItself() bool { return r.spec.StripeCount > 0 && len(r.spec.Layout) == 0 }

// assumesWide reports whether the job has a shared file and no default is known. The file is then taken to be
// on every OST, as users are told to put it.
func (r *request) assumesWide() bool {
	return r.shared() && r.spec.StripeCount == 0 && len(r.spec.Layout)+len(r.fs.Layout) == 0
}

// striping is the plain layout that a user would set for a count.
func (r *request) striping(count int) []job.Component {
	return []job.Component{{End: -1, StripeCount: count, StripeSize: r.evenStripeSize(count), Pool: r.pool}}
}

// keepsComponents reports whether a plan may change only the counts of the inherited layout. It must for a file
// that may turn out small, and in a directory whose components differ in more than their counts.
func (r *request) keepsComponents() bool {
	if r.spec.StripeCount > 0 || len(r.inherited) == 1 && !r.inherited[0].OnMDT {
		return false
	}
	return r.spec.SizeUnknown || len(r.spec.Layout) > 0 && slices.ContainsFunc(r.inherited, func(c job.Component) bool {
		return c.OnMDT || c.ExtensionSize > 0 || c.Pool != r.inherited[0].Pool
	})
}

func (r *request) inheritedInWords() string {
	c := r.inherited[0]
	layout := fmt.Sprintf("%s of %s", stripesInWords(c.StripeCount), units.Size(stripeSizeOr(c.StripeSize)))
	if !isPlain(r.inherited) {
		layout = "a progressive layout"
	}
	switch {
	case r.stripesItself():
		return stripesInWords(c.StripeCount) + ", the job's own count"
	case len(r.spec.Layout) > 0:
		return layout + ", as the directory has it"
	case len(r.fs.Layout) > 0:
		return layout + ", as the site file has it"
	case r.assumesWide():
		return "a stripe on every OST, assumed since the site file gives no layout, so as to claim the least"
	}
	return "1 stripe, assumed since the site file gives no layout"
}

func stripesInWords(count int) string {
	switch {
	case count < 0:
		return "a stripe on every OST"
	case count <= 1:
		return "1 stripe"
	}
	return fmt.Sprint(count, " stripes")
}

func isPlain(components []job.Component) bool {
	return len(components) == 1 && !components[0].OnMDT && components[0].ExtensionSize == 0
}

// componentExtents returns an extent without OSTs for each component.
func componentExtents(components []job.Component) []extent {
	extents, start := make([]extent, len(components)), int64(0)
	for i, c := range components {
		extents[i] = extent{start: start, end: extentEnd(components, i), size: stripeSizeOr(c.StripeSize)}
		start = extents[i].end
	}
	return extents
}

// extentEnd is where a component ends. The last takes all the rest, since a write beyond it fails.
func extentEnd(components []job.Component, i int) int64 {
	if components[i].End < 0 || i == len(components)-1 {
		return endOfFile
	}
	return components[i].End
}

// mainComponent returns the component that holds the most of a file on OSTs, or failing that the first on OSTs.
func (r *request) mainComponent(components []job.Component) (main int) {
	most := int64(-1)
	for i, e := range componentExtents(components) {
		if held := max(min(e.end, r.fileSize())-e.start, 0); held > most && !components[i].OnMDT {
			main, most = i, held
		}
	}
	return main
}
