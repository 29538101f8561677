package lnetctl

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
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

var netName = regexp.MustCompile(`^([a-z][a-z0-9]{0,13}[a-z])([0-9]{0,5})$`)

// CanonicalNet checks a net's name, and spells it as LNet does: "tcp0" is "tcp".
func CanonicalNet(name string) (string, error) {
	parts := netName.FindStringSubmatch(name)
	if parts != nil && parts[1] != "lo" {
		if number, _ := strconv.Atoi(parts[2]); number == 0 {
			return parts[1], nil
		} else if number <= 0xffff {
			return parts[1] + strconv.Itoa(number), nil
		}
	}
	return "", fmt.Errorf("%q is not an LNet net, such as o2ib3", excerpt(name))
}

// ParseNID reads a single address. It refuses ranges, and host names, which the tool would look up.
func ParseNID(text string) (NID, error) {
	address, name, _ := strings.Cut(text, "@")
	if net, err := CanonicalNet(name); err == nil {
		if number, err := strconv.ParseUint(address, 10, 32); err == nil {
			return NID{Net: net, fields: [4]uint32{uint32(number)}, count: 1}, nil
		}
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is4() {
			b := ip.As4()
			return NID{Net: net, fields: [4]uint32{uint32(b[0]), uint32(b[1]), uint32(b[2]), uint32(b[3])}, count: 4}, nil
		} else if err == nil && ip.Zone() == "" {
			return NID{Net: net, ipv6: ip}, nil
		}
	}
	return NID{}, fmt.Errorf("%q is not a NID, such as 10.1.0.7@o2ib3", excerpt(text))
}

// String spells the NID as LNet does.
func (n NID) String() string {
	if n.ipv6.IsValid() {
		return n.ipv6.String() + "@" + n.Net
	}
	var text []byte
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
