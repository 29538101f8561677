package lnetctl

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/nid"
)

// NID is one LNet address. It is small, since a server's rules name every client.
type NID struct {
	Net string
	// address holds the four bytes of an IPv4 address, or the one number of a net such as gni.
	// Those are the fields that a pattern ranges over, and count says how many there are.
	address uint32
	count   uint8
	// ipv6 is set instead of them. Routes can name such a NID, and rules cannot.
	ipv6 string
}

// ParseNID reads a single address. It refuses ranges, and host names, which the tool would look up.
func ParseNID(text string) (NID, error) {
	parsed, err := nid.Parse(text)
	if err != nil {
		return NID{}, err
	}
	n := NID{Net: parsed.Net}
	if !strings.ContainsAny(parsed.Address, ".:") {
		number, _ := strconv.ParseUint(parsed.Address, 10, 32)
		n.address, n.count = uint32(number), 1
	} else if ip, _ := netip.ParseAddr(parsed.Address); ip.Is4() {
		bytes := ip.As4()
		n.address, n.count = binary.BigEndian.Uint32(bytes[:]), 4
	} else {
		n.ipv6 = parsed.Address
	}
	return n, nil
}

// maxExpansion is several times the clients of the largest machine.
const maxExpansion = 1 << 18

// ParseRanges reads NIDs and LNet's ranges of them, and returns their members in the order written.
func ParseRanges(texts ...string) ([]NID, error) {
	ranges, size := make([]nid.Range, len(texts)), 0
	for i, text := range texts {
		var err error
		ranges[i], err = nid.ParseRange(text)
		if err != nil {
			return nil, err
		}
		size += ranges[i].Size()
		if size > maxExpansion {
			return nil, fmt.Errorf("%s brings a list to more than %d NIDs", excerpt(text), maxExpansion)
		}
	}
	nids := make([]NID, 0, size)
	for i, r := range ranges {
		if r.Parts() == 0 {
			single, _ := ParseNID(texts[i])
			nids = append(nids, single)
			continue
		}
		for address := range r.Numbers {
			nids = append(nids, NID{Net: r.Net(), address: address, count: uint8(r.Parts())})
		}
	}
	return nids, nil
}

// String spells the NID as LNet does.
func (n NID) String() string {
	if !n.FitsRules() {
		return n.ipv6 + "@" + n.Net
	}
	return nid.Spell(n.address, int(n.count), n.Net)
}

// FitsRules reports whether a rule can name the NID.
func (n NID) FitsRules() bool { return n.count > 0 }

func (n NID) field(i int) uint32 {
	if n.count == 1 {
		return n.address
	}
	return n.address >> (24 - 8*i) & 255
}

// Set holds NIDs as bits, in words that are named by their first NID.
type Set map[NID]uint64

func (n NID) bit() (word NID, bit uint64) {
	bit = 1 << (n.address & 63)
	n.address &^= 63
	return n, bit
}

// Claim adds NIDs, unless the set has one of them already, which it then returns.
func (s Set) Claim(nids []NID) (taken NID, ok bool) {
	if at := slices.IndexFunc(nids, func(n NID) bool { word, bit := n.bit(); return s[word]&bit != 0 }); at >= 0 {
		return nids[at], false
	}
	for _, n := range nids {
		word, bit := n.bit()
		s[word] |= bit
	}
	return NID{}, true
}
