package ledger

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"ostler.example/ostler/internal/job"
)

// These bound the parts of one request.
const (
	maxNotes   = 4096
	maxStatsID = 512
	maxProgram = 128
	maxTTL     = 30 * 24 * time.Hour
)

// smallestSize is the size of any plan that takes about as long as copying the machine's state.
const smallestSize = 64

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

	// Check fills in the rest.
	nodes, ranks, files int
	// weight is its files as quotas count them, since ranks, nodes and wide stripes take time and memory too.
	weight int
	// size is roughly how much work it is to plan.
	size int
}

// Check refuses a request that is malformed, and measures one that is not.
func (r *Request) Check() error {
	// An id in job_stats that is over its length counts against the room for notes.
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

// mayBook refuses a caller who asks in another user's name, or for an id that another user's job has.
func (c Caller) mayBook(r *Request, old *booking) error {
	switch {
	case r.Owner != nil && !c.Owns(r.Owner):
		return refuse(Denied, "%s may not book a job for uid %d; the controller's --scheduler-uids says who may", c.Name, *r.Owner)
	case old != nil && !c.Owns(old.Owner):
		return refuse(Denied, "the job id %s is another user's; choose another", r.ID)
	}
	return nil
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
