package job

// MaxLargest bounds the list in a Written.
const MaxLargest = 16

// Written is what the library saw of the large files that some of a job's ranks wrote. It holds no name.
type Written struct {
	// Files counts them, and Writers the ranks that wrote any.
	Files, Writers int
	Largest        []WrittenFile
}

// WrittenFile is one large file.
type WrittenFile struct {
	// ID is the same on every node of the job, and leads to no file.
	ID    uint64
	Bytes int64
	// Ranks counts those that had it open for writing.
	Ranks int
}
