package job

// Advice is a whole plan for a job. Once shared it is never changed.
// Its JSON form is a public interface; all of its bandwidths are modelled.
type Advice struct {
	// JobID and Version are set by a controller; versions rise with each new plan for the job.
	JobID   string `json:"job_id,omitempty"`
	Version uint64 `json:"version,omitempty"`

	Filesystem string  `json:"filesystem"`
	Pattern    Pattern `json:"pattern"`
	Ranks      int     `json:"ranks"`
	Pool       string  `json:"pool,omitempty"`

	// Predicted, Default and UpperBound take other jobs' load as firm, where its streams are not known.
	Predicted  float64 `json:"predicted_bytes_per_second"`
	Default    float64 `json:"default_bytes_per_second"`
	UpperBound float64 `json:"upper_bound_bytes_per_second"`
	// Gain is the figure to show people.
	Gain Gain `json:"gain,omitzero"`
	// DefaultLayout says in words what the gain is measured against.
	DefaultLayout string `json:"default_layout,omitempty"`
	// OneStripe is the bandwidth on Lustre's own default, where a wider one had to be assumed.
	OneStripe float64 `json:"one_stripe_bytes_per_second,omitempty"`
	// Plain is the cheap alternative to the plan. A job that gives its own stripe count has none.
	Plain *Plain `json:"plain,omitempty"`
	// Bottleneck names the plan's busiest resource in words.
	Bottleneck string `json:"bottleneck"`
	// Reason says why this advice was given or withheld.
	Reason string `json:"reason"`
	// Abstain tells launchers to create nothing and leave the job to Lustre's default.
	Abstain bool `json:"abstain"`
	// HeldOut says that the job was drawn to go without advice, and Stopped that its kind was measured to lose by it.
	// Either comes with Abstain, and rules out even the safe layouts.
	HeldOut bool `json:"held_out,omitempty"`
	Stopped bool `json:"stopped,omitempty"`
	// Learned says in words what was taken from the program's earlier runs.
	Learned  string   `json:"learned,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Existing says that the files are already there: launchers create nothing,
	// and run each rank on the node that its file names.
	Existing    bool         `json:"existing,omitempty"`
	Explanation *Explanation `json:"explanation,omitempty"`

	// Writers is the host list of the chosen nodes in rank order, where the job asked for a choice.
	Writers  string     `json:"writers,omitempty"`
	Steering []Steering `json:"steering,omitempty"`
	Files    []File     `json:"files"`
}

// Plain is the best that a stripe count alone does, with Lustre picking the OSTs.
type Plain struct {
	StripeCount int     `json:"stripe_count"`
	StripeSize  int64   `json:"stripe_size"`
	Pool        string  `json:"pool,omitempty"`
	Predicted   float64 `json:"predicted_bytes_per_second"`
	Gain        Gain    `json:"gain"`
	// Command sets this layout on a directory.
	Command string `json:"command"`
	// Enough says that the plan gains little more, so that this is all the job needs.
	Enough bool `json:"enough"`
}

// File is the layout of one file. For a shared file, Rank and Node are those of its first rank.
type File struct {
	Rank       int    `json:"rank"`
	Node       string `json:"node"`
	OSTs       []int  `json:"osts"`
	StripeSize int64  `json:"stripe_size"`
	// Components is the whole layout where the site's is progressive.
	// OSTs and StripeSize then repeat those of the component that holds most of the data.
	Components []Component `json:"components,omitempty"`
}

// Component is one extent of a progressive layout.
type Component struct {
	End         int64  `json:"end"`          // -1 for the end of the file
	StripeCount int    `json:"stripe_count"` // -1 for all OSTs
	StripeSize  int64  `json:"stripe_size"`
	Pool        string `json:"pool,omitempty"`
	OnMDT       bool   `json:"on_mdt,omitempty"`
	// ExtensionSize is set if the extent extends itself, by so many bytes at a time.
	ExtensionSize int64 `json:"extension_size,omitempty"`
	// OSTs is empty for an extent that is left to Lustre, as all but the first are: Lustre gives those
	// their OSTs at the first write, which would fail if a named one had been closed meanwhile.
	OSTs []int `json:"osts,omitempty"`
}

// Steering lends routers to some of a job's nodes for one net.
type Steering struct {
	Net     string   `json:"net"`
	Clients string   `json:"clients"` // a host list
	Routers []string `json:"routers"`
}

// Explanation says what limits a plan and what it kept away from.
type Explanation struct {
	// Busiest holds the plan's bottleneck, then the runners-up.
	Busiest           []Busy `json:"busiest"`
	DefaultBottleneck string `json:"default_bottleneck"`
	// Bound says what sets the upper bound.
	Bound   string      `json:"bound"`
	Avoided []Avoidance `json:"avoided,omitempty"`
}

// Busy is one resource under a plan.
type Busy struct {
	Resource string `json:"resource"`
	// Share is how long it is busy, as a share of the bottleneck's time.
	Share     float64 `json:"share"`
	Available float64 `json:"available_bytes_per_second"`
	// Load is other people's traffic.
	Load float64 `json:"load_bytes_per_second"`
}

// Avoidance is something that a plan leaves alone or spares.
type Avoidance struct {
	What string `json:"what"`
	Why  string `json:"why"`
}
