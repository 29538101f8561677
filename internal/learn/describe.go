// Package learn describes a job's I/O from what its earlier runs were seen to do, so that a job which says nothing can be
// planned as if it had. It never sees a path, and like the ledger it has no clock.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/units"
)

const (
	// MuchIO is the bytes from which a job is worth planning, storing and measuring. A file below it keeps one stripe.
	MuchIO = 256 << 20
	// alike is the factor within which two sizes call for much the same layout.
	alike = 4
	// maxReporters is how many nodes' reports are kept. They stand for the others.
	maxReporters = 128
	// maxFileBytes keeps sums of sizes that users report from overflowing.
	maxFileBytes = 1 << 44
)

// Evidence holds what the library saw of one run, by reporter.
type Evidence map[string]job.Written

// Add enters a report in place of its reporter's last.
func (e Evidence) Add(reporter string, w job.Written) {
	_, known := e[reporter]
	if len(w.Largest) > 0 && (known || len(e) < maxReporters) {
		w.Largest = slices.Clone(w.Largest[:min(len(w.Largest), job.MaxLargest)])
		e[reporter] = w
	}
}

// Description is the I/O of a run that matters. The zero value stands for a run that did little.
type Description struct {
	// Pattern and FileBytes are those of its largest files, and Files counts all that are not small.
	Pattern   job.Pattern `json:"pattern,omitempty"`
	FileBytes int64       `json:"file_bytes,omitempty"`
	Files     int         `json:"files,omitempty"`
	// SharedFiles is the number of groups of ranks that each share a file.
	SharedFiles int `json:"shared_files,omitempty"`
	// ReadBytes is set, alone, for a run that read much and wrote no large file.
	ReadBytes int64 `json:"read_bytes,omitempty"`
}

// Describe sums up a run on so many nodes. Read and written are its bytes in job_stats, which are 0 if unknown.
func (e Evidence) Describe(nodes int, read, written uint64) Description {
	d := e.describeFiles(nodes)
	// A program may open its input for writing too, and only job_stats can tell that it wrote none of it.
	onlyRead := d.Files == 0 || written < uint64(d.FileBytes)/10 && read >= uint64(d.FileBytes)/2
	switch {
	case !onlyRead:
		return d
	case read >= MuchIO:
		return Description{ReadBytes: int64(min(read, math.MaxInt64))}
	}
	return Description{}
}

func (e Evidence) describeFiles(nodes int) (d Description) {
	byID, writers, listed := map[uint64]job.WrittenFile{}, 0, 0
	for _, w := range e {
		writers, listed, d.Files = writers+max(w.Writers, 1), listed+len(w.Largest), d.Files+max(w.Files, len(w.Largest))
		for _, f := range w.Largest {
			// Each node knows the size of a shared file only as far as its own ranks have written.
			sum := byID[f.ID]
			byID[f.ID] = job.WrittenFile{Bytes: min(max(sum.Bytes, f.Bytes, 1), maxFileBytes), Ranks: sum.Ranks + max(f.Ranks, 1)}
		}
	}
	if len(byID) == 0 {
		return d
	}
	files := slices.SortedFunc(maps.Values(byID), func(a, b job.WrittenFile) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(b.Ranks, a.Ranks))
	})
	typical := middle(files)
	// Files that several nodes listed count once, and so does the same share of those that were not listed.
	d.FileBytes, d.Files = typical.Bytes, max(1, d.Files*len(files)/listed)
	switch {
	case typical.Ranks > 1:
		d.Pattern, d.SharedFiles = job.SharedFile, max(1, (writers+typical.Ranks/2)/typical.Ranks)
	case writers == 1:
		d.Pattern = job.SingleWriter
	default:
		d.Pattern = job.FilePerProcess
		if len(e) == maxReporters {
			d.Files = d.Files * max(nodes, maxReporters) / maxReporters
		}
	}
	return d
}

// middle returns the file that holds the middle byte of a list that is sorted by size.
func middle(files []job.WrittenFile) job.WrittenFile {
	var rest int64
	for _, f := range files {
		rest += f.Bytes
	}
	half := rest / 2
	for _, f := range files {
		rest -= f.Bytes
		if rest <= half {
			return f
		}
	}
	return files[0]
}

// WritesMuch reports whether a job like this is worth a plan even though nobody asked for one.
func (d Description) WritesMuch() bool { return float64(d.Files)*float64(d.FileBytes) >= MuchIO }

// agrees reports whether two runs would be planned much alike.
func (d Description) agrees(other Description) bool {
	return d.Pattern == other.Pattern && d.FileBytes <= alike*other.FileBytes && other.FileBytes <= alike*d.FileBytes
}

// Apply fills in what the user left open in the spec of a job with so many ranks, and reports whether there was anything.
func (d Description) Apply(spec *job.Spec, ranks int, patternUnknown bool) bool {
	if d.Files == 0 || len(spec.Existing) > 0 || spec.Direction == "read" || !patternUnknown && !spec.SizeUnknown {
		return false
	}
	if patternUnknown {
		spec.Pattern = d.Pattern
		if d.SharedFiles > 1 {
			spec.SharedFiles = min(d.SharedFiles, ranks)
		}
	}
	if spec.SizeUnknown {
		bytes := d.FileBytes
		if spec.Pattern == job.SharedFile {
			bytes = bytes / int64(ranks) * int64(max(1, spec.SharedFiles))
		}
		spec.BytesPerRank, spec.SizeUnknown = max(bytes, spec.TransferSize, 1), false
	}
	return true
}

// String says what a run does, such as "writes 64 files of about 2 GiB, each by one rank".
func (d Description) String() string {
	if d.Files == 0 {
		return "reads about " + about(d.ReadBytes) + ", and writes no large file"
	}
	files := fmt.Sprintf("writes %d files of about %s", d.Files, about(d.FileBytes))
	if d.Files == 1 {
		files = "writes 1 file of about " + about(d.FileBytes)
	}
	switch {
	case d.SharedFiles > 1:
		return fmt.Sprintf("%s, shared within %d groups of ranks", files, d.SharedFiles)
	case d.Pattern == job.SharedFile:
		return files + ", shared by its ranks"
	case d.Pattern == job.SingleWriter:
		return files + ", from one process"
	}
	return files + ", each by one rank"
}

// about rounds a size to a whole number of its unit.
func about(bytes int64) string {
	unit := int64(1)
	for unit <= bytes>>12 {
		unit <<= 10
	}
	return units.Size((bytes/unit + (bytes%unit*2)/unit) * unit)
}
