package nid

import (
	"fmt"
	"math"
	"net/netip"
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

// Net returns the range's net.
func (r Range) Net() string { return r.net }

// Parts is 1 for numeric addresses and 4 for IPv4. It is 0 for an IPv6 address and for "*".
func (r Range) Parts() int { return len(r.parts) }

// Size counts the range's NIDs, up to one more than MaxExpansion.
func (r Range) Size() int {
	if r.exact == "*" {
		return MaxExpansion + 1
	}
	count := uint64(1)
	for _, spans := range r.parts {
		var size uint64
		for _, s := range spans {
			size += (s.last-s.first)/s.step + 1
		}
		count = min(count*min(size, MaxExpansion+1), MaxExpansion+1)
	}
	return int(count)
}

// Numbers yields the addresses of a range that has parts, in the order written, with the last part
// varying fastest. An IPv4 address has its first byte highest.
func (r Range) Numbers(yield func(uint32) bool) { eachNumber(r.parts, 0, yield) }

func eachNumber(parts [][]span, prefix uint32, yield func(uint32) bool) bool {
	if len(parts) == 0 {
		return yield(prefix)
	}
	for _, s := range parts[0] {
		for n := s.first; n <= s.last; n += s.step {
			if !eachNumber(parts[1:], prefix<<8|uint32(n), yield) {
				return false
			}
		}
	}
	return true
}

// Spell writes a NID from an address that Numbers yielded, for a range of so many parts.
func Spell(address uint32, parts int, net string) string {
	text := make([]byte, 0, 32)
	if parts == 1 {
		text = strconv.AppendUint(text, uint64(address), 10)
	} else {
		text = netip.AddrFrom4([4]byte{byte(address >> 24), byte(address >> 16), byte(address >> 8), byte(address)}).AppendTo(text)
	}
	return string(text) + "@" + net
}

// Expand returns the NIDs of a range in the order written, with the last part varying fastest.
func Expand(text string) ([]string, error) {
	r, err := ParseRange(text)
	switch {
	case err != nil:
		return nil, err
	case r.Size() > MaxExpansion:
		return nil, fmt.Errorf("the NID range %.60q holds more than %d NIDs; list only those that exist", text, MaxExpansion)
	case r.parts == nil:
		return []string{r.exact + "@" + r.net}, nil
	}
	nids := make([]string, 0, r.Size())
	for address := range r.Numbers {
		nids = append(nids, Spell(address, len(r.parts), r.net))
	}
	return nids, nil
}
