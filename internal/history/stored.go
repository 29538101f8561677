package history

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// Prefix begins every key that a History stores.
const Prefix = "history/"

const (
	openJobsKey      = Prefix + "open-jobs"
	lastingEventsKey = Prefix + "lasting-events"

	// The start or end of a job or an event is stored after saveSoon, and any other change after saveSeldom.
	saveSoon, saveSeldom = 5 * time.Second, time.Minute
	// All open jobs are stored together, so the more there are, the longer they wait.
	savedPerSecond = 100
)

// Write sets a key in the store, or deletes it if the value is nil. Value may take a while, and any goroutine may call it.
type Write struct {
	Key   string
	Value func() []byte
}

// saving paces the writes of one value, so that they do not grow with the number of reports.
type saving struct {
	changed, soon bool
	saved         time.Time
}

// take reports whether a value of so many entries is to be written now.
func (s *saving) take(now time.Time, entries int, atOnce bool) bool {
	wait := saveSeldom
	if s.soon {
		wait = saveSoon
	}
	if !s.changed || !atOnce && now.Sub(s.saved) < max(wait, time.Duration(entries)*time.Second/savedPerSecond) {
		return false
	}
	*s = saving{saved: now}
	return true
}

// Save returns what is due to be stored, or with atOnce all that the store lacks.
func (h *History) Save(atOnce bool) (writes []Write) {
	for _, s := range h.archives() {
		if len(s.unsaved) > 0 && s == &h.ended.shelf {
			h.eventsSaving.changed = true
		} else if len(s.unsaved) > 0 {
			h.jobsSaving.changed = true
		}
	}
	if h.jobsSaving.take(h.now, len(h.open), atOnce) {
		open := make([]Summary, 0, len(h.open))
		for _, id := range slices.Sorted(maps.Keys(h.open)) {
			open = append(open, h.open[id].summary(h.now).rounded())
		}
		writes = slices.Concat(h.finished.save(), h.slight.save(), []Write{writeOf(openJobsKey, open)})
	}
	if h.eventsSaving.take(h.now, len(h.lasting), atOnce) {
		writes = slices.Concat(writes, h.ended.save(), []Write{writeOf(lastingEventsKey, h.lastingEvents())})
	}
	return writes
}

func (h *History) archives() []*shelf {
	return []*shelf{&h.finished.shelf, &h.slight.shelf, &h.ended.shelf}
}

// Restore takes the values that earlier leaders stored under Prefix, before the first sample.
// It keeps all that it can read, and says what it could not.
func (h *History) Restore(stored map[string][]byte) error {
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		if err := h.restore(key, stored[key]); err != nil {
			faults = append(faults, fmt.Errorf("stored %s: %w", key, err))
		}
	}
	return errors.Join(faults...)
}

func (h *History) restore(key string, value []byte) (err error) {
	switch key {
	case openJobsKey:
		var jobs []Summary
		jobs, err = decodeBatch[Summary](value)
		for _, s := range jobs {
			h.open[s.ID] = newOpenJob(s)
		}
	case lastingEventsKey:
		var events []Event
		events, err = decodeBatch[Event](value)
		for _, e := range events {
			e.inherited = true
			h.lasting[eventKey{e.Kind, e.Subject}] = &e
		}
	default:
		for _, s := range h.archives() {
			err = errors.Join(err, s.restore(key, value))
		}
	}
	return err
}

// rounded drops the digits that mean nothing, which would be most of a stored summary. It changes the summary's lists.
func (s Summary) rounded() Summary {
	s.First, s.Last = s.First.Truncate(time.Second), s.Last.Truncate(time.Second)
	s.BusySeconds, s.UnseenSeconds, s.Requests = math.Round(s.BusySeconds), math.Round(s.UnseenSeconds), math.Round(s.Requests)
	for i := range s.Timeline {
		for k, sum := range s.Timeline[i] {
			s.Timeline[i][k] = float32(significant(float64(sum)))
		}
	}
	for i := range s.Holds {
		h := &s.Holds[i]
		h.From, h.To, h.Seconds = h.From.Truncate(time.Second), h.To.Truncate(time.Second), math.Ceil(h.Seconds)
		h.Severity, h.Figure, h.Own = significant(h.Severity), significant(h.Figure), significant(h.Own)
	}
	return s
}

// significant rounds to three digits. It gives 0 for what JSON cannot hold.
func significant(figure float64) float64 {
	if !(figure > 1e-9 && figure < 1e30) {
		return 0
	}
	exponent := int(math.Floor(math.Log10(figure))) - 2
	if exponent < 0 {
		return math.Round(figure*math.Pow10(-exponent)) / math.Pow10(-exponent)
	}
	return math.Round(figure/math.Pow10(exponent)) * math.Pow10(exponent)
}
