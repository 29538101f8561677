package ledger

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"ostler.example/ostler/internal/job"
)

// These limits hold for everyone, so that the controller's memory and etcd's size stay bounded.
const (
	maxJobs     = 20_000
	maxAllFiles = 12_000_000
	maxNotes    = 4096
	maxStatsID  = 512
	maxProgram  = 128
	maxTTL      = 30 * 24 * time.Hour
)

// A few users at their quota fill maxAllFiles, with files that they only say they will write. So that they shut
// nobody else out, users who have up to smallUser files each may go past it, until they have smallUsersReserve together.
const smallUser, smallUsersReserve = 100_000, 4_000_000

var validID = regexp.MustCompile(`^[A-Za-z0-9._+:@-]{1,128}$`)

// Request is what a job asks for. It must pass Check, and never changes once it is booked.
type Request struct {
	// ID is empty for advice that is not booked.
	ID    string
	Spec  job.Spec
	Owner *uint32
	// StatsID is the job's id in job_stats. Several bookings may share it.
	StatsID string
	TTL     time.Duration // 0 for the controller's
	Notes   map[string]string
	// Program names what the job runs, for learning. PatternUnknown says that the spec's pattern is only a guess.
	Program        string
	PatternUnknown bool
	// OnlyIfLearned makes the job a light one, unless its program is known to write much.
	OnlyIfLearned bool

	// learned says what its earlier runs showed. If that changed the spec, asked is the spec as it came.
	learned string
	asked   *job.Spec

	nodes, ranks, files int
	// weight is its files as quotas count them, since ranks, nodes and wide stripes take time and memory too.
	weight int
	// size is roughly how much work it is to plan.
	size int
}

// Check refuses a request that is malformed, and measures one that is not.
func (r *Request) Check() error {
	notes := max(0, len(r.StatsID)-maxStatsID)
	for key, value := range r.Notes {
		notes += len(key) + len(value) + 1
	}
	switch {
	case r.ID != "" && !validID.MatchString(r.ID):
		return refuse(Invalid, "the job id %.140q must be up to 128 letters, digits and ._-+:@ characters", r.ID)
	case r.TTL < 0 || r.TTL > maxTTL:
		return refuse(Invalid, "a ttl of %s is outside 0 to %s", r.TTL, maxTTL)
	case len(r.Program) > maxProgram || strings.ContainsFunc(r.Program, func(c rune) bool { return c == '/' || !unicode.IsPrint(c) }):
		return refuse(Invalid, "the program %.140q must be a name of up to %d printable bytes, and no path", r.Program, maxProgram)
	case notes > maxNotes:
		return refuse(Invalid, "the notes have %d bytes, over the limit of %d", notes, maxNotes)
	}
	nodes, ranks, files, err := r.Spec.Count()
	if err != nil {
		return err
	}
	stripes := files * r.Spec.StripeCount
	for _, layout := range r.Spec.Existing {
		stripes += len(layout.OSTs)
	}
	r.nodes, r.ranks, r.files, r.weight = nodes, ranks, files, max(nodes, ranks, stripes/8)
	r.size = max(nodes, ranks, stripes, smallestSize) * max(1, r.Spec.Effort)
	return nil
}

// Caller is who makes a call.
type Caller struct {
	// Name is for the record of changes.
	Name string
	UID  *uint32
	// A Scheduler may act on every user's jobs. An Admin is one too, may steer, and has no quota.
	Scheduler, Admin bool
}

// Owns reports whether the caller may see and change a job of the given user, who may be nobody.
func (c Caller) Owns(owner *uint32) bool {
	return c.Scheduler || c.UID != nil && userOf(c.UID) == userOf(owner)
}

// Sees is Owns for a uid, where -1 stands for nobody.
func (c Caller) Sees(uid int64) bool { return c.Scheduler || c.UID != nil && int64(*c.UID) == uid }

// user is a uid, or nobody.
type user int64

const nobody user = -1

func userOf(uid *uint32) user {
	if uid == nil {
		return nobody
	}
	return user(*uid)
}

// checkQuota refuses a job that would not fit. It counts the jobs that are being booked, and leaves out one of the same id.
func (l *Ledger) checkQuota(r *Request, caller Caller) error {
	owner := userOf(r.Owner)
	allJobs, allFiles, ownJobs, files := 1, r.weight, 1, map[user]int{owner: r.weight}
	count := func(other *Request) {
		if other.ID == r.ID {
			return
		}
		allJobs, allFiles = allJobs+1, allFiles+other.weight
		files[userOf(other.Owner)] += other.weight
		if userOf(other.Owner) == owner {
			ownJobs++
		}
	}
	for _, b := range l.running {
		if !b.light && l.changes[b.ID] == nil {
			count(b.Request)
		}
	}
	for _, c := range l.changes {
		count(c.Request)
	}
	ownFiles, smallUsersFiles := files[owner], 0
	for _, held := range files {
		if held <= smallUser {
			smallUsersFiles += held
		}
	}
	reserved := ownFiles <= smallUser && smallUsersFiles <= smallUsersReserve
	switch {
	case allJobs > maxJobs || allFiles > maxAllFiles && !reserved:
		return refuse(OverQuota, "the controller holds its limit of %d jobs, or of %d files or ranks; release some", maxJobs, maxAllFiles)
	case caller.Admin || r.Owner == nil:
	case ownJobs > l.options.UserJobs:
		return refuse(OverQuota, "uid %d has its quota of %d jobs booked; release some", *r.Owner, l.options.UserJobs)
	case ownFiles > l.options.UserFiles:
		return refuse(OverQuota, "uid %d would have %d files or ranks booked, over its quota of %d; release jobs, or count only the ranks that do I/O",
			*r.Owner, ownFiles, l.options.UserFiles)
	}
	return nil
}

// Error is the ledger's refusal of a call. A job that the planner refuses gets a *job.Fault instead.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// Kind tells a caller whether, and how, to try again.
type Kind int

// The kinds of Error.
const (
	Invalid Kind = iota
	Denied
	NotFound
	OverQuota
	NotStored
)

func refuse(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}
