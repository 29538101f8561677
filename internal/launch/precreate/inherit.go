package precreate

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"ostler.example/ostler/internal/lustre/layout"
)

// parent is a directory in which targets are made.
type parent struct {
	inherited layout.Layout
	// members holds the OSTs of the pool that the default starts in, as far as this node knows them.
	members []int
	err     error
}

func openParent(dir string) *parent {
	p := &parent{err: os.MkdirAll(dir, 0o777)}
	if p.err == nil {
		p.inherited, p.err = layout.Inherited(dir)
	}
	if len(p.inherited) > 0 && p.inherited[0].Pool != "" {
		name, _ := layout.Filesystem(dir) // Without it no pool is found.
		p.members, _ = layout.System.Pool(name, p.inherited[0].Pool)
	}
	return p
}

var errKept = errors.New("the directory's default has mirrors or kinds of extent that the advised layout would lose")

// fit returns the layout to ask for in this directory: one that keeps its pool and its kinds of extent.
func (p *parent) fit(want layout.Layout) (layout.Layout, error) {
	if p.err != nil || len(p.inherited) == 0 {
		return want, p.err
	}
	pool := p.inherited[0].Pool
	special := p.inherited.Mirrors() > 1 || slices.ContainsFunc(p.inherited, func(e layout.Extent) bool { return e.OnMDT || e.Extension || e.Pool != pool })
	alike := slices.EqualFunc(want, p.inherited, func(w, e layout.Extent) bool {
		return w.End == e.End && w.OnMDT == e.OnMDT && w.Pool == e.Pool && !e.Extension
	})
	if special && !alike {
		return nil, errKept
	}
	want = slices.Clone(want)
	for i := 0; i < len(want) && !special; i++ {
		want[i].Pool = cmp.Or(want[i].Pool, pool)
	}
	if first := &want[0]; pool != "" && first.Pool == pool {
		// Lustre accepts a list that leaves the pool, and then drops the pool and its quota.
		if slices.ContainsFunc(first.OSTs, func(ost int) bool { return !slices.Contains(p.members, ost) }) {
			first.OSTs, first.Count = nil, len(first.OSTs)
		}
		first.Start = layout.AnyOST
	}
	return want, nil
}
