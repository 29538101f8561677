package lustre

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// The kinds of Target.
const (
	KindOST = "OST"
	KindMDT = "MDT"
)

// Target is an OST or an MDT.
type Target struct {
	Filesystem string
	Kind       string
	Index      int
}

// String gives Lustre's name for the target, such as "scratch-OST000a".
func (t Target) String() string { return fmt.Sprintf("%s-%s%04x", t.Filesystem, t.Kind, t.Index) }

// ParseTarget finds the target in the name of a target, its UUID or a device that talks to it:
// "scratch-OST000a", "scratch-OST000a_UUID", "scratch-OST000a-osc-MDT0000". A bare "OST000a"
// gives an empty Filesystem.
func ParseTarget(name string) (Target, bool) {
	const length = len("OST000a")
	for at := 0; at+length <= len(name); at++ {
		kind, rest := name[at:at+3], name[at+length:]
		if kind != KindOST && kind != KindMDT || at > 0 && name[at-1] != '-' || rest != "" && rest[0] != '-' && rest[0] != '_' {
			continue
		}
		if index, err := strconv.ParseUint(name[at+3:at+length], 16, 16); err == nil {
			return Target{name[:max(at-1, 0)], kind, int(index)}, true
		}
	}
	return Target{}, false
}

// SyntaxError says why a line could not be read. The caller knows the file's name.
type SyntaxError struct {
	Line    int
	Problem string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

func syntaxErrorf(line int, format string, args ...any) error {
	return &SyntaxError{line, fmt.Sprintf(format, args...)}
}

// lines yields each line that is not blank, trimmed, with its number.
func lines(text []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(string(text)) {
			number++
			line = strings.TrimSpace(line)
			if line != "" && !yield(number, line) {
				return
			}
		}
	}
}
