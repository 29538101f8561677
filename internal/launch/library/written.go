package library

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"

	"ostler.example/ostler/internal/job"
)

// largeFiles gathers the events of large files.
type largeFiles struct {
	byInode map[uint64]job.WrittenFile
	opened  map[opening]bool
	writers map[uint32]bool
}

type opening struct {
	inode uint64
	rank  uint32
}

func newLargeFiles() largeFiles {
	return largeFiles{map[uint64]job.WrittenFile{}, map[opening]bool{}, map[uint32]bool{}}
}

func (l largeFiles) add(e event) {
	file := l.byInode[e.Inode]
	if !l.opened[opening{e.Inode, e.Rank}] {
		file.Ranks++
	}
	// An inode's number is as good as a path to whoever can ask Lustre, so only a part of its hash leaves the node.
	hash := sha256.Sum256(le.AppendUint64(nil, e.Inode))
	file.ID, file.Bytes = uint64(le.Uint32(hash[:])), max(file.Bytes, int64(e.Size))
	l.byInode[e.Inode], l.opened[opening{e.Inode, e.Rank}], l.writers[e.Rank] = file, true, true
}

func (l largeFiles) written() job.Written {
	// Ties go by id, so that nodes which share many files list the same ones.
	files := slices.SortedFunc(maps.Values(l.byInode), func(a, b job.WrittenFile) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.ID, b.ID))
	})
	return job.Written{Files: len(files), Writers: len(l.writers), Largest: files[:min(len(files), job.MaxLargest)]}
}
