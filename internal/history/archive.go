package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// batchSize is how many entries are compressed and stored together.
const batchSize = 64

// entry is what an archive holds. It can be found by its time and by each of its names.
type entry interface {
	span() (from, to time.Time)
	names() []string
}

// archive holds entries that are over, in compressed batches, which are also its values in the store.
// Past its limits, it drops the oldest.
type archive[T entry] struct {
	shelf
	// filling holds the entries of the batch that comes next.
	filling []T
}

// shelf is the part of an archive that does not depend on what it holds.
type shelf struct {
	prefix               string
	maxBatches, maxBytes int

	batches []*batch // oldest first
	bytes   int
	// next is the number of the batch that is filling, and newest that of the last batch that has each name.
	next   int
	newest map[string]int
	// unsaved holds the values that the store lacks, with nil for one to delete. Grown says that it lacks a part of the next.
	unsaved map[string][]byte
	grown   bool
}

// batch is stored as a line of JSON with its heading, and then its entries as a gzipped JSON array.
// A new leader reads only the headings.
type batch struct {
	number   int
	from, to time.Time
	value    []byte
}

type heading struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Names []string  `json:"names,omitempty"`
}

func newArchive[T entry](name string, maxBatches, maxBytes int) archive[T] {
	return archive[T]{shelf: shelf{
		prefix: Prefix + name + "/", maxBatches: maxBatches, maxBytes: maxBytes, newest: map[string]int{}, unsaved: map[string][]byte{},
	}}
}

func (s *shelf) key(number int) string { return fmt.Sprintf("%s%012d", s.prefix, number) }

func (a *archive[T]) add(e T) {
	a.filling, a.grown = append(a.filling, e), true
	for _, name := range e.names() {
		a.newest[name] = a.next
	}
	if len(a.filling) == batchSize {
		head, value := encodeBatch(a.filling)
		a.unsaved[a.key(a.next)], a.filling, a.grown = value, nil, false
		a.shelve(a.next, head, value)
	}
}

func (s *shelf) shelve(number int, head heading, value []byte) {
	s.batches, s.bytes, s.next = append(s.batches, &batch{number, head.From, head.To, value}), s.bytes+len(value), number+1
	for _, name := range head.Names {
		s.newest[name] = number
	}
}

// trim drops the batches that ended before a time, and those that are over the limits.
func (s *shelf) trim(oldest time.Time) {
	dropped := -1
	for len(s.batches) > 0 && (s.batches[0].to.Before(oldest) || len(s.batches) > s.maxBatches || s.bytes > s.maxBytes) {
		dropped, s.bytes = s.batches[0].number, s.bytes-len(s.batches[0].value)
		s.unsaved[s.key(dropped)], s.batches = nil, slices.Delete(s.batches, 0, 1)
	}
	if dropped >= 0 {
		maps.DeleteFunc(s.newest, func(_ string, number int) bool { return number <= dropped })
	}
}

// find returns the newest entry of each name that has one.
func (a *archive[T]) find(names []string) map[string]T {
	found, wanted := map[string]T{}, map[int]map[string]bool{}
	for _, name := range names {
		if number, ok := a.newest[name]; ok {
			if wanted[number] == nil {
				wanted[number] = map[string]bool{}
			}
			wanted[number][name] = true
		}
	}
	for number, names := range wanted {
		entries := a.filling
		if at, shelved := slices.BinarySearchFunc(a.batches, number, func(b *batch, n int) int { return b.number - n }); shelved {
			entries, _ = decodeBatch[T](a.batches[at].value) // A damaged batch is as good as none.
		}
		for _, e := range entries {
			for _, name := range e.names() {
				if names[name] {
					found[name] = e
				}
			}
		}
	}
	return found
}

// newestFirst yields the entries of the batches that reach into a time.
func (a *archive[T]) newestFirst(from, to time.Time) iter.Seq[T] {
	return func(yield func(T) bool) {
		entries := a.filling
		for next := len(a.batches) - 1; ; next-- {
			for _, e := range slices.Backward(entries) {
				if !yield(e) {
					return
				}
			}
			if next < 0 {
				return
			}
			entries = nil
			if b := a.batches[next]; overlaps(b.from, b.to, from, to) {
				entries, _ = decodeBatch[T](b.value)
			}
		}
	}
}

// save returns what the store lacks.
func (a *archive[T]) save() (writes []Write) {
	for _, key := range slices.Sorted(maps.Keys(a.unsaved)) {
		value := a.unsaved[key]
		writes = append(writes, Write{key, func() []byte { return value }})
	}
	if a.grown {
		writes = append(writes, writeOf(a.key(a.next), slices.Clone(a.filling)))
	}
	clear(a.unsaved)
	a.grown = false
	return writes
}

// restore takes a stored value, if it is one of this archive's. Values must come in the order of their keys.
func (s *shelf) restore(key string, value []byte) error {
	digits, mine := strings.CutPrefix(key, s.prefix)
	if !mine {
		return nil
	}
	var head heading
	line, _, _ := bytes.Cut(value, []byte("\n"))
	number, err := strconv.Atoi(digits)
	if err == nil {
		err = json.Unmarshal(line, &head)
	}
	if err != nil {
		s.unsaved[key] = nil
		return err
	}
	s.shelve(number, head, value)
	return nil
}

func writeOf[T entry](key string, entries []T) Write {
	return Write{key, func() []byte {
		_, value := encodeBatch(entries)
		return value
	}}
}

func encodeBatch[T entry](entries []T) (head heading, value []byte) {
	for i, e := range entries {
		from, to := e.span()
		if i == 0 || from.Before(head.From) {
			head.From = from
		}
		if to.After(head.To) {
			head.To = to
		}
		head.Names = append(head.Names, e.names()...)
	}
	var text bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&text, gzip.BestSpeed)
	// Writes to a buffer cannot fail, and telemetry lets no figure through that JSON cannot hold.
	_ = json.NewEncoder(&text).Encode(head)
	_ = json.NewEncoder(compressor).Encode(entries)
	_ = compressor.Close()
	return head, bytes.Clone(text.Bytes())
}

func decodeBatch[T entry](value []byte) (entries []T, err error) {
	_, body, _ := bytes.Cut(value, []byte("\n"))
	text, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		err = json.NewDecoder(text).Decode(&entries)
	}
	return entries, err
}
