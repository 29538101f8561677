package lnetctl

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Pattern is a rule's set of NIDs, such as 10.1.[0-3].[8-15]@tcp1.
type Pattern struct {
	kind    string // of the net: tcp, o2ib
	numbers []span // of the net
	fields  [][]span
}

// span is low, low+stride and so on, up to high.
type span struct{ low, high, stride uint32 }

var (
	netPattern = regexp.MustCompile(`^([a-z][a-z0-9]*[a-z])([^a-z]*)$`)
	term       = regexp.MustCompile(`^(\d+)(?:-(\d+)(?:/(\d+))?)?$`)
)

// ParsePattern reads a pattern as it is typed or as "lnetctl udsp show" prints it.
//
// The tool garbles a list that holds single numbers: it shows 10.1.0.[1,3] as 10.1.0.1.3, which could
// as well be 10.1.[0,1].3. Such a pattern matches every NID that it might stand for.
func ParsePattern(text string) (Pattern, error) {
	address, net, hasAddress := strings.Cut(text, "@")
	if !hasAddress {
		net = address
	}
	bad := func() (Pattern, error) {
		return Pattern{}, fmt.Errorf("%q is not a pattern of NIDs, such as 10.1.0.[8-15]@tcp1", excerpt(text))
	}
	parts := netPattern.FindStringSubmatch(net)
	if parts == nil {
		return bad()
	}
	pattern := Pattern{kind: parts[1], numbers: []span{{0, 0, 1}}}
	if parts[2] != "" {
		pattern.numbers = parseSpans(strings.ReplaceAll(parts[2], ".", ","))
		if pattern.numbers == nil {
			return bad()
		}
	}
	if hasAddress {
		for field := range strings.SplitSeq(address, ".") {
			spans := parseSpans(field)
			if spans == nil {
				return bad()
			}
			pattern.fields = append(pattern.fields, spans)
		}
	}
	return pattern, nil
}

// parseSpans returns nil for text that is no list of numbers and ranges.
func parseSpans(list string) (spans []span) {
	if list == "*" {
		return []span{{0, math.MaxUint32, 1}}
	}
	for item := range strings.SplitSeq(strings.Trim(list, "[]"), ",") {
		parts := term.FindStringSubmatch(item)
		if parts == nil {
			return nil
		}
		numbers := [3]uint32{2: 1}
		for i, digits := range parts[1:] {
			if number, err := strconv.ParseUint(digits, 10, 32); err == nil {
				numbers[i] = uint32(number)
			} else if digits != "" {
				return nil
			}
		}
		if parts[2] == "" {
			numbers[1] = numbers[0]
		}
		if numbers[0] > numbers[1] || numbers[2] == 0 {
			return nil
		}
		spans = append(spans, span{numbers[0], numbers[1], numbers[2]})
	}
	return spans
}

func holds(spans []span, number uint32) bool {
	return slices.ContainsFunc(spans, func(s span) bool {
		return s.low <= number && number <= s.high && (number-s.low)%s.stride == 0
	})
}

// Matches reports whether the pattern names a NID. A pattern of a net alone names all of its NIDs.
func (p Pattern) Matches(nid NID) bool {
	if p.fields != nil {
		surplus := len(p.fields) - int(nid.count)
		if surplus < 0 || !nid.FitsRules() {
			return false
		}
		for i := range int(nid.count) {
			if !slices.ContainsFunc(p.fields[i:i+surplus+1], func(spans []span) bool { return holds(spans, nid.field(i)) }) {
				return false
			}
		}
	}
	digits, sameKind := strings.CutPrefix(nid.Net, p.kind)
	if !sameKind || digits == "" {
		return sameKind && holds(p.numbers, 0)
	}
	number, err := strconv.Atoi(digits)
	return err == nil && holds(p.numbers, uint32(number))
}

// Expand returns the NIDs of a pattern that Compress or Hull returned.
func Expand(text string) ([]NID, error) {
	if err := checkShowable(text); err != nil {
		return nil, err
	}
	return ParseRanges(text)
}
