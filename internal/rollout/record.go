package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// Changes and events are kept apart, so that a flapping router cannot push out what people did.
	keptChanges = 1000
	keptEvents  = 200
	// MaxReason is the most bytes that an Author's reason may have.
	MaxReason = 500
	maxEntry  = 2000
)

// Entry is a line in the record of changes.
type Entry struct {
	// ID is 0 for an event, which is something that the controller did by itself.
	ID   uint64    `json:"id,omitempty"`
	Time time.Time `json:"time"`
	Who  string    `json:"who"`
	What string    `json:"what"`
}

// record holds what people changed and what the controller did by itself, each oldest first.
type record struct {
	changes, events []Entry
	lastID          uint64
	// pending holds the entries that are being stored, each with its change if it has one.
	pending map[Request]pendingEntry
}

type pendingEntry struct {
	Entry
	change *Change
}

func changeKey(id uint64) string { return fmt.Sprintf("%s%016d", changePrefix, id) }

// Record adds an entry to the record of changes, and answers once that is stored.
func (m *Machine) Record(now time.Time, who, what string) Request {
	return m.write(now, who, what, nil)
}

// write asks for an entry and its change, if any, to be stored in one Write, so that neither can exist without the
// other. Stored then puts the change in force.
func (m *Machine) write(now time.Time, who, what string, c *Change) Request {
	m.record.lastID++
	request, entry := m.newRequest(), Entry{m.record.lastID, now, Plain(who, MaxReason), Plain(what, maxEntry)}
	values := []Value{{changeKey(entry.ID), encode(entry)}}
	if c != nil {
		values = append(values, Value{settingsKey, encode(c.next)})
	}
	if c != nil && c.adds != nil {
		values = append(values, Value{planKey(c.adds.ID), encode(c.adds)})
	}
	m.record.pending[request] = pendingEntry{entry, c}
	m.ready.Writes = append(m.ready.Writes, Write{request, values})
	return request
}

// Stored takes the outcome of a Write that has a Request.
func (m *Machine) Stored(now time.Time, request Request, err error) {
	m.now = now
	r := &m.record
	entry := r.pending[request]
	delete(r.pending, request)
	if err != nil {
		// A write that timed out may still have reached the store, so each of its keys is set back as it was.
		undo := []Value{{Key: changeKey(entry.ID)}}
		if c := entry.change; c != nil {
			undo = append(undo, Value{settingsKey, encode(m.settings)}, Value{Key: planKey(m.settings.LastPlan + 1)})
		}
		m.ready.Writes = append(m.ready.Writes, Write{Values: undo})
		m.answer(request, failure{ErrNotStored, "the change could not be stored, and is not in force; try again: " + err.Error()})
		return
	}
	r.changes = append(r.changes, entry.Entry)
	for ; len(r.changes) > keptChanges; r.changes = r.changes[1:] {
		m.put(changeKey(r.changes[0].ID), nil)
	}
	if entry.change != nil {
		m.ready.Log = append(m.ready.Log, entry.Who+": "+entry.What)
		m.commit(entry.change)
	}
	m.answer(request, nil)
}

// Event records what the controller did by itself in a matter other than routes.
func (m *Machine) Event(now time.Time, what string) {
	m.now = now
	m.event(what)
}

// event records what the controller did by itself.
func (m *Machine) event(what string) {
	events := m.record.events
	m.record.events = append(events[max(len(events)+1-keptEvents, 0):], Entry{Time: m.now, Who: "ostler", What: Plain(what, maxEntry)})
	m.ready.Log = append(m.ready.Log, what)
	m.save(progress)
}

// History returns up to limit entries of the record, newest first. A limit of 0 returns all that are kept.
func (m *Machine) History(limit int) []Entry {
	if limit == 0 {
		limit = keptChanges + keptEvents
	}
	newest := func(entries []Entry) []Entry { return entries[max(len(entries)-limit, 0):] }
	all := slices.Concat(newest(m.record.changes), newest(m.record.events))
	slices.SortStableFunc(all, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	all = newest(all)
	slices.Reverse(all)
	return all
}

// Plain makes other people's text one printable line of limited length.
func Plain(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
