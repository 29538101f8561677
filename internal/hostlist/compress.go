package hostlist

import (
	"strconv"
	"strings"
)

// Compress writes names as a list that Expand turns back into the same names in the same order.
// Brackets stand only at the end of a name, the form that every reader of host lists takes.
func Compress(names []string) string {
	var out []byte
	for len(names) > 0 {
		if len(out) > 0 {
			out = append(out, ',')
		}
		prefix, spans, taken := leadingSpans(names)
		if taken <= 1 {
			out, names = append(out, names[0]...), names[1:]
			continue
		}
		out = append(append(out, prefix...), '[')
		for _, s := range spans {
			out = appendPadded(out, s.first, s.width)
			if s.last > s.first {
				out = appendPadded(append(out, '-'), s.last, s.width)
			}
			out = append(out, ',')
		}
		out[len(out)-1], names = ']', names[taken:]
	}
	return string(out)
}

// leadingSpans gathers the first names that differ only in a final number.
func leadingSpans(names []string) (prefix string, spans []span, taken int) {
	var buffer [24]byte
	for _, name := range names {
		stem := strings.TrimRight(name, "0123456789")
		digits := name[len(stem):]
		n, err := strconv.ParseUint(digits, 10, 63)
		if err != nil || taken > 0 && stem != prefix {
			break
		}
		prefix, taken = stem, taken+1
		if last := len(spans) - 1; last >= 0 && n == spans[last].last+1 &&
			string(appendPadded(buffer[:0], n, spans[last].width)) == digits {
			spans[last].last = n
		} else {
			spans = append(spans, span{n, n, len(digits)})
		}
	}
	return prefix, spans, taken
}
