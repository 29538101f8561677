package nid

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxExpansion bounds the NIDs that Expand returns.
const MaxExpansion = 1_000_000

type span struct{ first, last, step uint64 }

// Range is a set of NIDs on one net. Each part of its address is a number, a list "[a,b-c,d-e/step]" or "*".
type Range struct {
	net   string
	parts [][]span // one for a numeric address, four for IPv4
	exact string   // an IPv6 address, or "*" for any
}

// ParseRange reads a range or a single NID.
func ParseRange(text string) (Range, error) {
	address, net, _ := strings.Cut(text, "@")
	if !strings.ContainsAny(address, "[*") {
		n, err := Parse(text)
		if err != nil || strings.Contains(n.Address, ":") {
			return Range{net: n.Net, exact: n.Address}, err
		}
	}
	net, err := ParseNet(net)
	if err != nil {
		return Range{}, fmt.Errorf("the NID range %.60q: %w", text, err)
	}
	if address == "*" {
		return Range{net: net, exact: "*"}, nil
	}
	r, parts, limit := Range{net: net}, strings.Split(address, "."), uint64(math.MaxUint32)
	if len(parts) > 1 {
		limit = 255
	}
	for _, part := range parts {
		spans, ok := parsePart(part, limit)
		if !ok || len(parts) != 1 && len(parts) != 4 {
			return Range{}, fmt.Errorf("the NID range %.60q is faulty at %.40q; write it like 10.1.0.[1-8,20-30/2]@o2ib or [14,462]@gni", text, part)
		}
		r.parts = append(r.parts, spans)
	}
	return r, nil
}

func parsePart(part string, limit uint64) (spans []span, ok bool) {
	if part == "*" {
		return []span{{0, limit, 1}}, true
	}
	if strings.HasPrefix(part, "[") && strings.HasSuffix(part, "]") {
		part = part[1 : len(part)-1]
	} else if strings.ContainsAny(part, ",-/") {
		return nil, false
	}
	for item := range strings.SplitSeq(part, ",") {
		bounds, stride, stepped := strings.Cut(strings.TrimSpace(item), "/")
		low, high, ranged := strings.Cut(bounds, "-")
		if !ranged {
			high = low
		}
		if !stepped {
			stride = "1"
		}
		first, errFirst := strconv.ParseUint(low, 10, 32)
		last, errLast := strconv.ParseUint(high, 10, 32)
		step, errStep := strconv.ParseUint(stride, 10, 32)
		if errFirst != nil || errLast != nil || errStep != nil || first > last || last > limit || step == 0 {
			return nil, false
		}
		spans = append(spans, span{first, last, step})
	}
	return spans, true
}

// Contains reports whether a NID is in the range.
func (r Range) Contains(text string) bool {
	n, err := Parse(text)
	if err != nil || n.Net != r.net {
		return false
	}
	if r.parts == nil {
		return r.exact == "*" || r.exact == n.Address
	}
	return slices.EqualFunc(r.parts, strings.Split(n.Address, "."), func(spans []span, part string) bool {
		value, err := strconv.ParseUint(part, 10, 32)
		return err == nil && slices.ContainsFunc(spans, func(s span) bool {
			return s.first <= value && value <= s.last && (value-s.first)%s.step == 0
		})
	})
}

// Expand returns the NIDs of a range in the order written, with the last part varying fastest.
func Expand(text string) ([]string, error) {
	r, err := ParseRange(text)
	if err != nil {
		return nil, err
	}
	count := uint64(1)
	for _, spans := range r.parts {
		var size uint64
		for _, s := range spans {
			size += (s.last-s.first)/s.step + 1
		}
		count = min(count*min(size, MaxExpansion+1), MaxExpansion+1)
	}
	if count > MaxExpansion || r.exact == "*" {
		return nil, fmt.Errorf("the NID range %.60q holds more than %d NIDs; list only those that exist", text, MaxExpansion)
	}
	nids, separator := []string{r.exact}, ""
	for _, spans := range r.parts {
		var longer []string
		for _, prefix := range nids {
			for _, s := range spans {
				for n := s.first; n <= s.last; n += s.step {
					longer = append(longer, prefix+separator+strconv.FormatUint(n, 10))
				}
			}
		}
		nids, separator = longer, "."
	}
	for i := range nids {
		nids[i] += "@" + r.net
	}
	return nids, nil
}
