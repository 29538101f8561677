package osthealth

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
)

// DefaultLifetime is how long a mark outlasts the controller's last word, unless the site says otherwise.
const DefaultLifetime = 10 * time.Minute

// Mark is a degraded flag that ostler wants by its own judgement.
type Mark struct {
	Reason string    `json:"reason"`
	Since  time.Time `json:"since"`
	// Set says that the OST's server has read it back.
	Set bool `json:"set,omitempty"`
	// Lifting says why it is no longer wanted, while the server has yet to read it back as gone.
	Lifting string `json:"lifting,omitempty"`
}

// Event is a mark that a server has read back as set, or as gone.
type Event struct {
	Time   time.Time
	OST    site.OSTID
	Set    bool
	Reason string
}

// Marks decides which flags servers' agents are to keep set, and follows what they read back.
type Marks struct {
	site     *site.Site
	names    []string // by OSTID
	lifetime time.Duration
	marks    map[string]Mark // by Name; replaced, never changed

	sent   *resource.Body
	sentAt time.Time
}

// Ready is what the owner of Marks must do after a Tick.
type Ready struct {
	// Send, unless it is nil, goes to every server. It is a resource.Marks.
	Send *resource.Body
	// Store says that Marks.All has changed.
	Store  bool
	Events []Event
}

// NewMarks takes over the marks that an earlier leader stored.
func NewMarks(s *site.Site, lifetime time.Duration, stored map[string]Mark) *Marks {
	m := &Marks{site: s, lifetime: lifetime, marks: stored}
	for id := range s.OSTs {
		m.names = append(m.names, Name(s, site.OSTID(id)))
	}
	return m
}

// All returns the marks by the names of their OSTs. The result never changes.
func (m *Marks) All() map[string]Mark { return m.marks }

// Tick takes each OST's health and its degraded flag. While changes are frozen, the marks stay as they are,
// except on a file system for which they have been disabled.
func (m *Marks) Tick(now time.Time, settings *Settings, frozen bool, look func(site.OSTID) (*Health, Flag)) (ready Ready) {
	next := map[string]Mark{}
	wanted := resource.Marks{Avoided: slices.Sorted(maps.Keys(settings.Avoided)), Closed: slices.Sorted(maps.Keys(settings.Drained))}
	for i, name := range m.names {
		id := site.OSTID(i)
		health, flag := look(id)
		mark, had := m.marks[name]
		enabled := settings.Enabled[m.site.Filesystems[m.site.OSTs[id].Filesystem].Name]
		switch {
		case enabled && frozen:
		case enabled && health.Avoid != "":
			if !had || mark.Lifting != "" {
				mark, had = Mark{Reason: health.Avoid, Since: now, Set: mark.Set}, true
			}
		case had && mark.Lifting == "":
			mark.Lifting = whyLifted(enabled, health, flag)
		}
		if !had {
			continue
		}
		if flag != "" && mark.Set != (flag == Marked) {
			mark.Set = flag == Marked
			reason := cmp.Or(mark.Lifting, "it expired, or the OST was mounted again")
			if mark.Set {
				reason = mark.Reason
			}
			ready.Events = append(ready.Events, Event{now, id, mark.Set, reason})
		}
		if mark.Lifting == "" {
			wanted.Degraded = append(wanted.Degraded, name)
		}
		if mark.Lifting == "" || mark.Set {
			next[name] = mark
		}
	}
	if !maps.Equal(next, m.marks) {
		m.marks, ready.Store = next, true
	}
	// Three renewals in a row may be lost before a mark expires.
	body := resource.Encode(&wanted)
	if m.sent == nil || body.Hash != m.sent.Hash || len(wanted.Degraded) > 0 && now.Sub(m.sentAt) >= m.lifetime/4 {
		m.sent, m.sentAt, ready.Send = body, now, body
	}
	return ready
}

func whyLifted(enabled bool, health *Health, flag Flag) string {
	switch {
	case !enabled:
		return "marks were disabled"
	case flag == Kept:
		return "an administrator's mark has taken its place"
	case health.Verdict == OnTrial:
		return health.Reason
	case health.Spared != "":
		return health.Spared
	case health.Slowness > 0 || health.Overfull:
		return "it takes no new files in any case"
	}
	return "it has recovered"
}
