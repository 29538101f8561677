package darshan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

// minor is how many times smaller than the typical file one may be, before it is taken for a log or an input deck.
const minor = 16

// Description is the kind of I/O that moved most of a job's bytes.
type Description struct {
	// Spec lacks the file system and the nodes, which a log does not name.
	Spec job.Spec
	// Ranks is how many ranks took part.
	Ranks    int
	Warnings []string
}

// file is what all ranks did with one file, in one direction.
type file struct {
	id          uint64
	moved, size int64
	ranks       map[int32]bool
	// sharers counts the ranks that moved data.
	sharers int
	// busiest is the record with the most bytes.
	busiest *record
}

// Describe finds the direction ("write" or "read") with more bytes, unless it is given. Then it finds whether shared
// files or ranks' own had more, and takes the sizes from the file of that kind that holds the median byte.
// A job that writes many dumps is thus described by one.
func (l *Log) Describe(direction string) (Description, error) {
	var d Description
	lustreOnly := slices.ContainsFunc(slices.Collect(maps.Values(l.records)), func(r *record) bool { return r.onLustre && r.moved != [2]int64{} })
	way, files := write, l.files(write, lustreOnly)
	d.Spec.Direction = "write"
	if reads := l.files(read, lustreOnly); direction == "read" || direction == "" && total(reads) > total(files) {
		way, files, d.Spec.Direction = read, reads, "read"
	}
	if len(files) == 0 {
		return d, textfile.Errorf(l.name, 0, "no row of POSIX or STDIO shows a %s of a file; run darshan-parser without --total, --perf or --file, or describe the job with flags",
			cmp.Or(direction, "read or write"))
	}
	if !lustreOnly {
		d.Warnings = append(d.Warnings, "none of the log's files was on Lustre, so all are counted")
	}
	if l.incomplete {
		d.Warnings = append(d.Warnings, "Darshan ran out of room for this job's files, so some are missing")
	}
	shared := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.sharers == 1 })
	if 2*total(shared) >= total(files) {
		files = shared
	} else {
		files = slices.DeleteFunc(files, func(f *file) bool { return f.sharers > 1 })
	}
	typical := median(files)
	ranks := map[int32]bool{}
	for _, f := range files {
		if f.moved >= typical.moved/minor {
			maps.Copy(ranks, f.ranks)
		}
	}
	d.Ranks = max(len(ranks), typical.sharers)
	// Bytes that were written over again, or read by every rank, do not make the file larger.
	d.Spec.BytesPerRank = max(1, min(typical.moved, typical.size)/int64(typical.sharers))
	d.Spec.TransferSize = min(typical.busiest.transferSize(way), d.Spec.BytesPerRank)
	switch {
	case typical.sharers > 1:
		d.Spec.Pattern = job.SharedFile
		if groups := d.Ranks / typical.sharers; groups > 1 {
			d.Spec.SharedFiles = groups
		}
		// Where ranks take turns, each skips what all the others move.
		d.Spec.Strided = d.Spec.TransferSize > 0 && typical.busiest.gap == int64(typical.sharers-1)*d.Spec.TransferSize
	case d.Ranks == 1:
		d.Spec.Pattern = job.SingleWriter
	default:
		d.Spec.Pattern = job.FilePerProcess
	}
	return d, nil
}

func (l *Log) files(way int, lustreOnly bool) []*file {
	files := map[uint64]*file{}
	keys := slices.SortedFunc(maps.Keys(l.records), func(a, b recordKey) int { return cmp.Compare(a.rank, b.rank) })
	for _, key := range keys {
		r := l.records[key]
		if r.moved[way] == 0 || lustreOnly && !r.onLustre {
			continue
		}
		f := files[key.file]
		if f == nil {
			f = &file{id: key.file, ranks: map[int32]bool{}, busiest: r}
			files[key.file] = f
		}
		f.moved, f.size = f.moved+r.moved[way], max(f.size, cmp.Or(r.lastByte[way], r.moved[way]-1)+1)
		if r.moved[way] > f.busiest.moved[way] {
			f.busiest = r
		}
		f.ranks[key.rank] = true
		f.sharers = max(f.sharers, len(f.ranks))
		// All ranks may open a file that only one of them uses.
		if key.rank == allRanks && r.slowestBytes < r.moved[write]+r.moved[read] {
			f.sharers = l.ranks
		}
	}
	return slices.Collect(maps.Values(files))
}

func total(files []*file) (bytes float64) {
	for _, f := range files {
		bytes += float64(f.moved)
	}
	return bytes
}

// median returns the file that holds the middle byte, when the files are put in order of size.
func median(files []*file) *file {
	slices.SortFunc(files, func(a, b *file) int { return cmp.Or(cmp.Compare(a.moved, b.moved), cmp.Compare(a.id, b.id)) })
	left := total(files) / 2
	for _, f := range files {
		left -= float64(f.moved)
		if left <= 0 {
			return f
		}
	}
	return files[len(files)-1]
}

// transferSize returns the size of the calls that moved at least half of the bytes, or 0.
func (r *record) transferSize(way int) int64 {
	for i, size := range r.access {
		if size <= job.MaxStripeSize && 2*float64(size)*float64(r.accesses[i]) >= float64(r.moved[way]) {
			return size
		}
	}
	return 0
}

// Spread puts the ranks on a spec's nodes as evenly as they go, on the first ones if the ranks are fewer.
func (d Description) Spread(spec *job.Spec) {
	nodes, err := hostlist.Expand(spec.Nodes)
	if err != nil || len(nodes) == 0 {
		return // Checking the spec says what is wrong with them.
	}
	each, rest := d.Ranks/len(nodes), d.Ranks%len(nodes)
	switch {
	case spec.Writers > 0:
		spec.RanksPerNode = (d.Ranks + spec.Writers - 1) / spec.Writers
	case each == 0:
		spec.Nodes = hostlist.Compress(nodes[:rest])
	case rest == 0:
		spec.RanksPerNode = each
	default:
		spec.TasksPerNode = fmt.Sprintf("%d(x%d),%d(x%d)", each+1, rest, each, len(nodes)-rest)
	}
}

// String gives the description in one line.
func (d Description) String() string {
	text := fmt.Sprintf("%s, ranks %d, each to %s %s", d.Spec.Pattern, d.Ranks, d.Spec.Direction, units.Size(d.Spec.BytesPerRank))
	if d.Spec.TransferSize > 0 {
		text += " in calls of " + units.Size(d.Spec.TransferSize)
	}
	if d.Spec.Strided {
		text += ", strided"
	}
	if d.Spec.SharedFiles > 0 {
		text += fmt.Sprintf(", in %d files", d.Spec.SharedFiles)
	}
	return text
}
