package library

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/lustre/layout"
)

// Plan is what the library is to do for a job, or for one node's part of it.
type Plan struct {
	// Advice has the files in any order. Each has the rank that really writes it, or a shared file's first.
	Advice    *job.Advice
	Templates names.Set
	// SizeKnown says that the user gave a size or that one was learned, so that the advice's was no guess.
	SizeKnown bool
	// Numbers holds what {file} and {subfile} stand for in each of the advice's files. If nil, they count from 0.
	Numbers []int
	// Pool is one that the user asked for, and outranks the directory's.
	Pool string
}

// ladder is the layout for a file of which nothing is known, not even whether ranks share it. Most files end within the
// first step. Each later step starts where one stripe more costs little beside the data that the file has already.
var ladder = []extent{{end: 256 << 20, count: 1}, {end: 4 << 30, count: 4}, {end: 64 << 30, count: 16}, {end: layout.EOF, count: 64}}

// smallFiles is how many layouts a job's ranks together may waste on small files before they stop. Each costs about five
// creates more, so this is 1.5% of a million files.
const smallFiles = 3000

// Guesses reports whether files whose size nobody knows get the ladder. Advice that abstains for a guessed size says
// nothing about files that have no name and may be of any size.
func (p Plan) Guesses() bool {
	vague := slices.ContainsFunc(p.Templates, func(t names.Template) bool { return t.Has(names.Wildcard) })
	return !p.Advice.Existing && !p.Advice.HeldOut && !p.Advice.Stopped && (!p.Advice.Abstain || vague && !p.SizeKnown)
}

// Layout returns what the library asks for where the directory has a plain default, for a file that a template names.
func (p Plan) Layout(template names.Template, file job.File) layout.Layout {
	w := p.wishFor(file)
	if p.useOf(template) == useLadder {
		w.extents, w.osts = ladder, w.osts[:min(len(w.osts), 1)]
	}
	if p.Advice.Abstain {
		w.osts = nil
	}
	result := make(layout.Layout, len(w.extents))
	for i, e := range w.extents {
		result[i] = layout.Extent{End: e.end, Size: e.stripeSize, Count: e.count, Start: layout.AnyOST, Pool: p.Advice.Pool}
		if len(file.Components) > 0 {
			c := file.Components[min(i, len(file.Components)-1)]
			result[i].Pool, result[i].OnMDT = cmp.Or(c.Pool, p.Advice.Pool), c.OnMDT && c.End == e.end
		}
	}
	result[0].OSTs = w.osts
	return result
}

func (p Plan) wishFor(file job.File) wish {
	w := wish{rank: file.Rank}
	components := file.Components
	if len(components) == 0 {
		components = []job.Component{{End: layout.EOF, StripeSize: file.StripeSize, OSTs: file.OSTs}}
	}
	for _, c := range components[:min(len(components), maxExtents)] {
		count := cmp.Or(len(slices.Compact(slices.Sorted(slices.Values(c.OSTs)))), c.StripeCount)
		w.extents = append(w.extents, extent{c.End, c.StripeSize, count})
		if c.OnMDT || c.ExtensionSize > 0 || c.Pool != components[0].Pool || len(components) > maxExtents {
			w.flags = wishCounts
		}
	}
	w.osts = components[0].OSTs
	// One stripe suits the size that was guessed. A file that grows far beyond it widens, as on the ladder.
	if first := w.extents[0]; !p.SizeKnown && first.end == layout.EOF && first.count == 1 && w.flags == 0 && first.stripeSize > 0 {
		w.extents[0].end = ladder[1].end / first.stripeSize * first.stripeSize
		w.extents = append(w.extents, ladder[2:]...)
	}
	return w
}

// sharing tells apart templates whose files belong to ranks, to nodes and to all ranks.
func sharing(t names.Template) string {
	switch {
	case t.Has(names.Rank, names.File):
		return "rank"
	case t.Has(names.Node, names.Subfile):
		return "node"
	case t.Has(names.Wildcard):
		return "rank"
	}
	return "all"
}

// useOf decides what a template's files get. The advice is for the pattern of the first template.
func (p Plan) useOf(t names.Template) use {
	unowned := t.Has(names.Wildcard) && !t.Has(names.Rank, names.File, names.Node, names.Subfile) && p.Advice.Pattern != job.SharedFile
	switch {
	case p.Advice.Abstain, sharing(t) != sharing(p.Templates[0]), unowned && !p.SizeKnown:
		return useLadder
	case t.Has(names.Wildcard) || t.Directories():
		return useAdvised
	}
	return useNamed
}

// temporaryNames is what programs call a file that they will rename, when the name does not hold the final one.
var temporaryNames = [][]names.Part{
	{{Text: ".", Field: names.Wildcard}},
	{{Field: names.Wildcard}, {Text: "tmp", Field: names.Wildcard}},
	{{Field: names.Wildcard}, {Text: "temp", Field: names.Wildcard}},
	{{Field: names.Wildcard}, {Text: ".part", Field: names.Wildcard}},
}

// patterns returns the patterns of whole paths, most exact first, and those of the names that the user gave.
func (p Plan) patterns() (paths, lastNames []byte) {
	if p.Advice.Existing || p.Advice.Abstain && !p.Guesses() {
		return nil, nil
	}
	if p.Templates.Any() {
		return appendPattern(nil, p.useOf(p.Templates[0]), []names.Part{{Field: anything}}), nil
	}
	var temporary, neighbours []byte
	for _, t := range p.Templates {
		use, parts := p.useOf(t), t.Parts()
		if p.Advice.Abstain && !t.Has(names.Wildcard) {
			continue
		}
		if t.Directories() {
			paths = appendPattern(paths, use, append(parts, names.Part{Text: "/", Field: anything}))
			continue
		}
		paths = appendPattern(paths, use, parts)
		dir, name := splitParts(parts)
		// A temporary name often holds the final one, as in data.7.tmp or .data.7.x3Fq9a.
		star := []names.Part{{Field: names.Wildcard}}
		temporary = appendPattern(temporary, max(use, useAdvised), slices.Concat(dir, star, name, star))
		for _, other := range temporaryNames {
			neighbours = appendPattern(neighbours, max(use, useAdvised), slices.Concat(dir, other))
		}
		neighbours = appendPattern(neighbours, useLadder, slices.Concat(dir, star))
		if more := appendPattern(lastNames, use, name); len(more) <= maxNamesBytes {
			lastNames = more
		}
	}
	return slices.Concat(paths, temporary, neighbours), lastNames
}

// sharedNames returns the patterns of the last names of files that several ranks may race to create.
func (p Plan) sharedNames() (lastNames []byte) {
	for _, t := range p.Templates {
		advisedShared := p.Advice.Pattern == job.SharedFile && sharing(t) == sharing(p.Templates[0])
		if p.Templates.Any() || t.Directories() || sharing(t) == "rank" && !advisedShared {
			continue
		}
		_, name := splitParts(t.Parts())
		if more := appendPattern(lastNames, p.useOf(t), name); len(more) <= maxNamesBytes {
			lastNames = more
		}
	}
	return lastNames
}

// splitParts cuts a path after its last slash.
func splitParts(parts []names.Part) (dir, name []names.Part) {
	for i, part := range slices.Backward(parts) {
		if at := strings.LastIndexByte(part.Text, '/'); at >= 0 {
			dir = append(slices.Clone(parts[:i]), names.Part{Text: part.Text[:at+1]})
			part.Text = part.Text[at+1:]
			return dir, append([]names.Part{part}, parts[i+1:]...)
		}
	}
	return nil, parts
}

// wishes returns a wish for each file, by rank. It leaves out any list of OSTs that this node cannot confirm to be within
// the advice's pool, since the site file may be out of date and Lustre would silently drop the pool.
func (p Plan) wishes(filesystem string) (wishes []wish, pool string) {
	if p.Advice.Abstain || p.Advice.Existing || len(p.Advice.Files) == 0 {
		return nil, ""
	}
	pool = p.Advice.Pool
	if components := p.Advice.Files[0].Components; len(components) > 0 {
		pool = cmp.Or(components[0].Pool, pool)
	}
	var members []int
	if pool != "" {
		members, _ = layout.System.Pool(filesystem, pool) // An unknown pool has no members.
		slices.Sort(members)
	}
	outside := func(ost int) bool {
		_, found := slices.BinarySearch(members, ost)
		return ost < 0 || ost >= 0xFFFF || pool != "" && !found
	}
	wishes = make([]wish, len(p.Advice.Files))
	for i, file := range p.Advice.Files {
		w := p.wishFor(file)
		w.number = i
		if p.Numbers != nil {
			w.number = p.Numbers[i]
		}
		if len(w.osts) > layout.MaxStripes || slices.ContainsFunc(w.osts, outside) {
			w.osts = nil
		}
		wishes[i] = w
	}
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.rank, b.rank) })
	return wishes, pool
}

// encode returns the plan's file, for files on the file system of the directory root.
func (p Plan) encode(root, stopFile string) ([]byte, error) {
	var status unix.Stat_t
	limit, err := layout.System.OSTLimit(root)
	err = errors.Join(err, unix.Stat(root, &status), layout.CheckFilesystem(root, p.Advice.Filesystem))
	if err != nil {
		return nil, err
	}
	wishes, pool := p.wishes(p.Advice.Filesystem)
	if len(pool) > layout.MaxPoolLength || len(p.Pool) > layout.MaxPoolLength {
		return nil, fmt.Errorf("a pool's name has at most %d bytes", layout.MaxPoolLength)
	}
	head := planHead{
		Version: p.Advice.Version, Device: uint64(unix.Major(status.Dev))<<32 | uint64(unix.Minor(status.Dev)),
		Files: uint32(len(wishes)), OSTLimit: uint32(limit), SmallFiles: uint32(min(max(smallFiles/max(p.Advice.Ranks, 1), 3), 32)),
	}
	copy(head.Release[:], release())
	copy(head.ListPool[:], pool)
	copy(head.AskedPool[:], p.Pool)
	if top, _ := layout.Inherited(cmp.Or(layout.Top(root), root)); len(top) == 1 {
		copy(head.RootPool[:], top[0].Pool)
	}
	for _, w := range wishes {
		head.WishSize = max(head.WishSize, uint32(w.size()))
	}

	data := make([]byte, binary.Size(head))
	add := func(content []byte) section {
		data = append(data, content...)
		return section{uint32(len(data) - len(content)), uint32(len(content))}
	}
	paths, lastNames := p.patterns()
	head.StopFile, head.Patterns, head.Names = add([]byte(stopFile+"\x00")), add(paths), add(lastNames)
	head.Shared = add(p.sharedNames())
	head.Ladder = add(wish{flags: wishLadder, extents: ladder}.appendTo(nil))
	if len(data) > maxHeadBytes {
		return nil, errors.New("the file templates are too long; give fewer or shorter ones")
	}
	head.HeadSize = uint32(len(data))
	if _, err := binary.Encode(data, le, head); err != nil {
		return nil, err
	}
	data = slices.Grow(data, len(wishes)*int(head.WishSize))
	for _, w := range wishes {
		data = append(w.appendTo(data), make([]byte, int(head.WishSize)-w.size())...)
	}
	return data, nil
}
