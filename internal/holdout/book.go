// Package holdout measures what advice gains in production. A random share of the jobs that would have been advised are left
// to Lustre's default, and the two groups' I/O rates are compared within each kind of job. It has no clock.
package holdout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/units"
)

const (
	// Window is how long a job stays in the comparison. A kind that was stopped is tried again as its jobs leave it.
	Window = 30 * 24 * time.Hour
	// Jobs without a rate, and each kind, have bounds of their own, so that a flood of them pushes no others out.
	maxMeasured, maxUnmeasured, maxPerKind = 50_000, 20_000, 5_000
)

// Draw reports whether a job is held out. Without the secret, nobody can tell that from the job's name.
func Draw(secret []byte, name string, share float64) bool {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(name))
	return float64(binary.BigEndian.Uint64(mac.Sum(nil))>>11)/(1<<53) < share
}

// Kind is what makes jobs alike. All of it is known before the draw, so the draw cannot change it.
type Kind struct {
	// User is a uid, or -1.
	User       int64  `json:"user"`
	Program    string `json:"program,omitempty"`
	Filesystem string `json:"filesystem"`
	// Nodes is rounded down to a power of 2, and BytesPerRank to one of 8. That is 0 where it is unknown.
	Nodes        int         `json:"nodes"`
	BytesPerRank int64       `json:"bytes_per_rank,omitempty"`
	Pattern      job.Pattern `json:"pattern,omitempty"`
	Reads        bool        `json:"reads,omitempty"`
}

// KindOf returns the kind of a user's job on so many nodes.
func KindOf(user int64, program string, nodes int, spec job.Spec) Kind {
	k := Kind{User: user, Program: program, Filesystem: spec.Filesystem, Nodes: 1 << (bits.Len(uint(max(nodes, 1))) - 1), Reads: spec.Direction == "read"}
	if !spec.SizeUnknown {
		k.Pattern, k.BytesPerRank = spec.Pattern, 1<<((bits.Len64(uint64(max(spec.BytesPerRank, 1)))-1)/3*3)
	}
	return k
}

// String is for people: "ior, 16-31 nodes, shared-file, from 1 GiB a rank, on scratch".
func (k Kind) String() string {
	text := fmt.Sprintf("%d-%d nodes", k.Nodes, 2*k.Nodes-1)
	if k.Nodes == 1 {
		text = "1 node"
	}
	if k.Program != "" {
		text = k.Program + ", " + text
	}
	if k.Pattern != "" {
		text += ", " + string(k.Pattern)
	}
	if k.Reads {
		text += ", reading"
	}
	if k.BytesPerRank > 0 {
		text += ", from " + units.Size(k.BytesPerRank) + " a rank"
	}
	return text + ", on " + k.Filesystem
}

// Sample is one job, with all of its steps. It is stored as JSON.
type Sample struct {
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	HeldOut bool   `json:"held_out,omitempty"`
	// Share is the chance that it had of being held out.
	Share float64 `json:"share,omitempty"`
	// Model is the gain that its advice was modelled to have. A job with only the safe layouts has none.
	Model   job.Gain  `json:"model,omitzero"`
	Started time.Time `json:"started"`
	Ended   bool      `json:"ended,omitempty"`
	// Bytes is what it moved in job_stats, and Seconds the time in which it moved any.
	Bytes   float64 `json:"bytes,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

func (s *Sample) measured() bool { return s.Ended && s.Bytes > 0 && s.Seconds > 0 }

// Book holds the samples.
type Book struct {
	byName map[string]*Sample
	byKind map[Kind]map[string]*Sample
	// loses holds the verdicts on kinds whose measured jobs have not changed since.
	loses map[Kind]bool
	// store is told of each change. A nil sample is one that was dropped.
	store func(name string, s *Sample)
}

// NewBook returns a book with the samples that were stored.
func NewBook(stored []Sample, store func(name string, s *Sample)) *Book {
	b := &Book{byName: map[string]*Sample{}, byKind: map[Kind]map[string]*Sample{}, loses: map[Kind]bool{}, store: store}
	for _, s := range stored {
		b.insert(&s)
	}
	return b
}

// Get returns a job's sample.
func (b *Book) Get(name string) (Sample, bool) {
	if s := b.byName[name]; s != nil {
		return *s, true
	}
	return Sample{}, false
}

// Put enters a job's sample, in place of any earlier one.
func (b *Book) Put(s Sample) {
	if old := b.byName[s.Name]; old != nil {
		if *old == s {
			return
		}
		b.remove(old)
	}
	b.insert(&s)
	b.store(s.Name, &s)
}

func (b *Book) insert(s *Sample) {
	if b.byKind[s.Kind] == nil {
		b.byKind[s.Kind] = map[string]*Sample{}
	}
	b.byName[s.Name], b.byKind[s.Kind][s.Name] = s, s
	if s.measured() {
		delete(b.loses, s.Kind)
	}
}

func (b *Book) remove(s *Sample) {
	delete(b.byName, s.Name)
	delete(b.byKind[s.Kind], s.Name)
	if len(b.byKind[s.Kind]) == 0 {
		delete(b.byKind, s.Kind)
	}
	if s.measured() || b.byKind[s.Kind] == nil {
		delete(b.loses, s.Kind)
	}
}

// Loses reports whether advice was measured to slow a kind of job.
func (b *Book) Loses(kind Kind) bool {
	loses, known := b.loses[kind]
	if !known && b.byKind[kind] != nil {
		loses = compare(slices.Collect(maps.Values(b.byKind[kind]))).loses()
		b.loses[kind] = loses
	}
	return loses
}

// Expire drops the oldest samples: those beyond the window, and those beyond the bounds.
func (b *Book) Expire(now time.Time) {
	all := b.Samples()
	slices.SortFunc(all, func(a, b *Sample) int { return b.Started.Compare(a.Started) })
	room, perKind := map[bool]int{true: maxMeasured, false: maxUnmeasured}, map[Kind]int{}
	for _, s := range all {
		if now.Sub(s.Started) > Window || room[s.measured()] == 0 || perKind[s.Kind] == maxPerKind {
			b.remove(s)
			b.store(s.Name, nil)
			continue
		}
		room[s.measured()]--
		perKind[s.Kind]++
	}
}

// Samples returns all samples, in no order. They never change, so any goroutine may read them.
func (b *Book) Samples() []*Sample { return slices.Collect(maps.Values(b.byName)) }
