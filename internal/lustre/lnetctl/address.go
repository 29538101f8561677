package lnetctl

import (
	"net/netip"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/nid"
)

// NID is one LNet address, split into the fields that a pattern ranges over.
type NID struct {
	Net string
	// fields holds the four bytes of an IPv4 address, or the one number of a net such as gni.
	fields [4]uint32
	count  int
	// ipv6 is set instead of fields. Routes can name such a NID, and rules cannot.
	ipv6 netip.Addr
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
		n.fields[0], n.count = uint32(number), 1
	} else if ip, _ := netip.ParseAddr(parsed.Address); ip.Is4() {
		b := ip.As4()
		n.fields, n.count = [4]uint32{uint32(b[0]), uint32(b[1]), uint32(b[2]), uint32(b[3])}, 4
	} else {
		n.ipv6 = ip
	}
	return n, nil
}

// String spells the NID as LNet does.
func (n NID) String() string {
	if n.ipv6.IsValid() {
		return n.ipv6.String() + "@" + n.Net
	}
	text := make([]byte, 0, 32)
	for i, field := range n.fields[:n.count] {
		if i > 0 {
			text = append(text, '.')
		}
		text = strconv.AppendUint(text, uint64(field), 10)
	}
	return string(text) + "@" + n.Net
}

// FitsRules reports whether a rule can name the NID.
func (n NID) FitsRules() bool { return n.count > 0 }
