// Package hostlist reads and writes Slurm's lists of host names, such as
// "nid[00001-00004,00009],login1". Order and repeats are kept, since they decide where ranks run.
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Limits on one list. They are checked before any name is built.
const (
	MaxNames      = 1_000_000
	MaxNameLength = 255
)

// span is one "08-10" between brackets; width is the written width of its lower bound.
type span struct {
	first, last uint64
	width       int
}

// part is literal text and the bracket group, if any, that follows it.
type part struct {
	text  string
	spans []span
}

// Expand returns the names of a list in the order written. An empty list has no names.
func Expand(list string) ([]string, error) {
	patterns, count, err := parse(list)
	if err != nil {
		return nil, err
	}
	names := make([]string, 0, count)
	for _, pattern := range patterns {
		walk(make([]byte, 0, 64), pattern, func(name []byte) { names = append(names, string(name)) })
	}
	return names, nil
}

// Each calls visit with every name in order, or with none if the list is faulty.
// The name's bytes are reused between calls, so a look-up in a map allocates nothing.
func Each(list string, visit func(name []byte)) error {
	patterns, _, err := parse(list)
	if err != nil {
		return err
	}
	buffer := make([]byte, 0, 64)
	for _, pattern := range patterns {
		walk(buffer, pattern, visit)
	}
	return nil
}

// Count returns how many names a list holds, without building them.
func Count(list string) (int, error) {
	_, count, err := parse(list)
	return count, err
}

func walk(name []byte, pattern []part, visit func([]byte)) {
	if len(pattern) == 0 {
		visit(name)
		return
	}
	// In Slurm the last group varies fastest, and then the others from first to last.
	if slowest := len(pattern) - 3; slowest > 0 {
		outer, last := pattern[slowest], pattern[slowest+1]
		for _, s := range outer.spans {
			for n := s.first; n <= s.last; n++ {
				fixed := part{outer.text + string(appendPadded(nil, n, s.width)) + last.text, last.spans}
				walk(name, append(pattern[:slowest:slowest], fixed, pattern[slowest+2]), visit)
			}
		}
		return
	}
	name = append(name, pattern[0].text...)
	if pattern[0].spans == nil {
		visit(name)
		return
	}
	for _, s := range pattern[0].spans {
		for n := s.first; n <= s.last; n++ {
			walk(appendPadded(name, n, s.width), pattern[1:], visit)
		}
	}
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], n, 10)
	for i := len(digits); i < width; i++ {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

var errTooMany = fmt.Errorf("it holds more than %d names; check the ends of its ranges", MaxNames)

func parse(list string) (patterns [][]part, count int, err error) {
	for rest := list; ; {
		rest = strings.TrimLeft(rest, separators)
		if rest == "" {
			return patterns, count, nil
		}
		pattern, names, after, err := parsePattern(rest)
		count += names
		if err == nil && count > MaxNames {
			err = errTooMany
		}
		if err != nil {
			if len(rest) > 60 {
				rest = rest[:60] + "..."
			}
			return nil, 0, fmt.Errorf("host list %q: %w", rest, err)
		}
		patterns, rest = append(patterns, pattern), after
	}
}

const separators = ", \t\r\n"

// parsePattern reads one name with its bracket groups from the start of text.
func parsePattern(text string) (pattern []part, names int, rest string, err error) {
	names = 1
	length := 0
	for {
		end := strings.IndexAny(text, separators+"[]")
		if end < 0 {
			end = len(text)
		}
		literal := text[:end]
		length += end
		if length > MaxNameLength {
			return nil, 0, "", fmt.Errorf("a name is longer than %d bytes", MaxNameLength)
		}
		text = text[end:]
		switch {
		case strings.HasPrefix(text, "]"):
			return nil, 0, "", errors.New("a ] has no [ before it")
		case !strings.HasPrefix(text, "["):
			return append(pattern, part{text: literal}), names, text, nil
		}
		group, after, closed := strings.Cut(text[1:], "]")
		if !closed {
			return nil, 0, "", errors.New("a [ is never closed; add the ]")
		}
		spans, size, width, err := parseSpans(group)
		if err != nil {
			return nil, 0, "", err
		}
		names *= size
		if names > MaxNames {
			return nil, 0, "", errTooMany
		}
		pattern, text, length = append(pattern, part{literal, spans}), after, length+width
	}
}

func parseSpans(group string) (spans []span, size, width int, err error) {
	for item := range strings.SplitSeq(group, ",") {
		low, high, ranged := strings.Cut(strings.TrimSpace(item), "-")
		if !ranged {
			high = low
		}
		first, errLow := strconv.ParseUint(low, 10, 63)
		last, errHigh := strconv.ParseUint(high, 10, 63)
		switch {
		case errLow != nil || errHigh != nil:
			return nil, 0, 0, fmt.Errorf("%.40q is no number or range; write it like [1-4,9]", item)
		case last < first:
			return nil, 0, 0, fmt.Errorf("the range %s descends; write %s-%s", item, high, low)
		case last-first >= uint64(MaxNames-size):
			return nil, 0, 0, errTooMany
		}
		spans, size = append(spans, span{first, last, len(low)}), size+int(last-first)+1
		width = max(width, len(low), len(high))
	}
	return spans, size, width, nil
}
