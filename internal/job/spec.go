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
	// Layout is the default that new files inherit in the job's directory. A plain default is one component.
	// If it is empty, the site's holds.
	Layout []Component
	// SizeUnknown says that BytesPerRank is only a guess, so that the layout must suit small files too.
	SizeUnknown bool

	// Effort, Strategy, Explain and MinGain outrank the planner's options of the same names, unless they are zero.
	Effort   int
	Strategy Strategy
	Explain  bool
	MinGain  float64
}

// Strategy is a way to choose OSTs. All but Best are there to compare it with.
type Strategy string

// The strategies.
const (
	// Best searches for the plan whose busiest resource drains soonest.
	Best Strategy = "best"
	// RoundRobin is Lustre's own allocator.
	RoundRobin Strategy = "default"
	// Dillow lets each server in turn take its share of the nearest ranks.
	Dillow Strategy = "dillow"
	// Sisneros gives each file the nearest OST that has less than an even share.
	Sisneros Strategy = "sisneros"
	// Emptiest gives each file the OST with the least load.
	Emptiest Strategy = "emptiest"
)

// Strategies lists every strategy.
var Strategies = []Strategy{Best, RoundRobin, Dillow, Sisneros, Emptiest}

// Layout is where a file's data lies.
type Layout struct {
	OSTs       []int `json:"osts"`
	StripeSize int64 `json:"stripe_size"`
}
