package library

import (
	"cmp"
	"fmt"
	"os"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/lustre/layout"
)

// Describe completes a spec with what only a client of Lustre knows: the name of the files' file system, and the
// layout that they would get without ostler. Off Lustre its error wraps layout.ErrNotLustre.
func Describe(spec *job.Spec, templates names.Set) error {
	root := Root(templates, spec.Filesystem)
	mounted, err := layout.Filesystem(root)
	if err != nil {
		return err
	}
	spec.Filesystem = cmp.Or(spec.Filesystem, mounted)
	if err := layout.CheckFilesystem(root, spec.Filesystem); err != nil {
		return err
	}
	inherited, err := layout.Inherited(root)
	if err != nil {
		return fmt.Errorf("%w; ostler leaves it as it is", err)
	}
	spec.Layout = Components(inherited)
	return nil
}

// Root returns the directory that the advice is for. A job that names no files may well start in a home directory,
// and is then taken to write to $SCRATCH, or else to the first Lustre that is mounted.
func Root(templates names.Set, filesystem string) string {
	if !templates.Any() {
		return templates.Root()
	}
	for _, dir := range append([]string{templates.Root(), cmp.Or(os.Getenv("SCRATCH"), "/")}, layout.System.Mounts()...) {
		name, err := layout.Filesystem(dir)
		if err == nil && (filesystem == "" || name == "" || name == filesystem) {
			return dir
		}
	}
	return templates.Root()
}

// Components returns the first mirror of a default. With no default, Lustre gives a file one stripe.
func Components(inherited layout.Layout) (list []job.Component) {
	if len(inherited) == 0 {
		return []job.Component{{End: layout.EOF, StripeCount: 1}}
	}
	for _, extent := range inherited {
		if extent.Extension && len(list) > 0 {
			list[len(list)-1].End, list[len(list)-1].ExtensionSize = extent.End, extent.Size<<10
		} else {
			c := job.Component{End: extent.End, StripeCount: extent.Count, StripeSize: extent.Size, Pool: extent.Pool, OnMDT: extent.OnMDT}
			if c.StripeCount > layout.MaxStripes { // These counts ask for several stripes on every OST.
				c.StripeCount = layout.AllOSTs
			}
			list = append(list, c)
		}
		if extent.End == layout.EOF {
			break
		}
	}
	return list
}
