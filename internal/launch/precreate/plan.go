// Package precreate makes a job's files with their advised layouts before the job does, for static programs, which
// cannot load the library. It clears away those that the job never wrote, and never changes a file that it did not make.
package precreate

import (
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/lustre/layout"
)

// Target is a file to make, or a directory whose default to set.
type Target struct {
	Path      string
	Directory bool
	File      job.File
	Layout    layout.Layout
}

// NewTarget returns the target of one advised file.
func NewTarget(template names.Template, values names.Values, file job.File, pool string) Target {
	directory := template.Directories()
	return Target{template.Path(values), directory, file, LayoutOf(file, pool, directory)}
}

// Plan names the files of a whole advice for one dump.
func Plan(advice *job.Advice, template names.Template, dump int) ([]Target, error) {
	if template.Has(names.Wildcard) {
		return nil, fmt.Errorf("%s has a *, so its files cannot be created ahead; give whole names, and write {*} for the character itself", template)
	}
	targets := make([]Target, len(advice.Files))
	for i, file := range advice.Files {
		targets[i] = NewTarget(template, names.Values{Rank: file.Rank, File: i, Dump: dump, Node: file.Node}, file, advice.Pool)
	}
	return targets, CheckDistinct(targets)
}

// CheckDistinct fails if two targets have one path.
func CheckDistinct(targets []Target) error {
	seen := make(map[string]int, len(targets))
	for _, target := range targets {
		if rank, twice := seen[target.Path]; twice {
			return fmt.Errorf("ranks %d and %d would both get %s; add {rank} to the template, or choose the pattern shared-file", rank, target.File.Rank, target.Path)
		}
		seen[target.Path] = target.File.Rank
	}
	return nil
}

// LayoutOf returns the layout to ask for. It names OSTs only where Lustre takes their objects at once, so that a
// refusal reaches ostler. In a later extent or a directory's default a bad OST would fail the application, and even
// a start index does not always skip one. It does for a single stripe outside any pool.
func LayoutOf(file job.File, pool string, directory bool) layout.Layout {
	components := file.Components
	if len(components) == 0 {
		components = []job.Component{{End: layout.EOF, StripeSize: file.StripeSize, Pool: pool, OSTs: file.OSTs}}
	}
	result := make(layout.Layout, len(components))
	for i, c := range components {
		extent := layout.Extent{End: c.End, Size: c.StripeSize, Count: c.StripeCount, Start: layout.AnyOST, Pool: c.Pool, OnMDT: c.OnMDT}
		if len(c.OSTs) > 0 && i == 0 && !directory {
			extent.Count, extent.OSTs = len(c.OSTs), c.OSTs
		} else if len(c.OSTs) > 0 {
			extent.Count = len(slices.Compact(slices.Sorted(slices.Values(c.OSTs))))
		}
		if directory && len(components) == 1 && len(c.OSTs) == 1 && c.Pool == "" {
			extent.Start = c.OSTs[0]
		}
		result[i] = extent
	}
	return result
}

// matches reports whether a layout that was read back is the one asked for, as far as it can be told yet.
func matches(want, got layout.Layout) bool {
	return slices.EqualFunc(want, got, func(w, g layout.Extent) bool {
		switch {
		case w.End != g.End || w.OnMDT != g.OnMDT || w.Size != 0 && w.Size != g.Size:
			return false
		case len(w.OSTs) > 0 && w.End != layout.EOF && int64(len(g.OSTs))*g.Size >= w.End:
			// Lustre gives a first extent no more stripes than fit in it.
			return slices.Equal(w.OSTs[:min(len(w.OSTs), len(g.OSTs))], g.OSTs)
		case len(w.OSTs) > 0:
			return slices.Equal(w.OSTs, g.OSTs)
		case w.Start == layout.AnyOST:
			return true
		case len(g.OSTs) > 0:
			return w.Start == g.OSTs[0]
		}
		return w.Start == g.Start
	})
}
