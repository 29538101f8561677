// Package job holds what a job asks (Spec) and what it is told (Advice).
package job

// Pattern is how a job's ranks share files.
type Pattern string

// The patterns of I/O.
const (
	FilePerProcess Pattern = "file-per-process"
	SharedFile     Pattern = "shared-file"
	SingleWriter   Pattern = "single-writer"
)

// Distribution is the order in which ranks fill nodes.
type Distribution string

const (
	// Block fills one node after another.
	Block Distribution = "block"
	// Cyclic deals ranks to the nodes in turn, skipping those that are full.
	Cyclic Distribution = "cyclic"
)

// Spec is one phase of a job's I/O. Zero values stand for the defaults.
type Spec struct {
	Filesystem string
	// Nodes is a host list, in rank order.
	Nodes string
	// RanksPerNode is the number of ranks on every node; the default is 1.
	RanksPerNode int
	// TasksPerNode gives uneven counts instead, as Slurm writes them: "2(x3),1".
	TasksPerNode string
	Distribution Distribution
	Pattern      Pattern
	// Direction is "write" (the default) or "read".
	Direction    string
	BytesPerRank int64
	// StripeCount is chosen by the planner if it is 0.
	StripeCount int
	// Writers asks the planner to choose this many of the nodes.
	Writers int
	Steer   bool
	// TransferSize is the size of the application's reads and writes.
	TransferSize int64
	// Strided says that ranks take turns in a shared file, one transfer each.
	Strided bool
	// SharedFiles splits the ranks into this many consecutive groups, each with a shared file.
	SharedFiles int
	Pool        string
	// Existing holds the layouts of files that are already there, by file number, as in a restart.
	Existing []Layout
}

// Layout is where a file's data lies.
type Layout struct {
	OSTs       []int `json:"osts"`
	StripeSize int64 `json:"stripe_size"`
}
