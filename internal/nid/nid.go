// Package nid reads and writes LNet's network identifiers, such as "10.1.0.7@o2ib3" and "462@gni",
// and its ranges of them, such as "10.1.[0-3].[2-254/2]@o2ib3".
package nid

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// NID is an address on a net. Both are in the form that LNet prints.
type NID struct{ Address, Net string }

func (n NID) String() string { return n.Address + "@" + n.Net }

// ParseNet checks a net's name and returns it as LNet prints it: "tcp0" is "tcp".
func ParseNet(text string) (string, error) {
	net := strings.ToLower(text)
	kind := strings.TrimRight(net, "0123456789")
	digits := strings.TrimLeft(net[len(kind):], "0")
	_, err := strconv.ParseUint(cmp.Or(digits, "0"), 10, 16)
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	if err != nil || kind == "" || len(kind) > 8 || kind[0] < 'a' || strings.ContainsFunc(kind, foreign) {
		return "", fmt.Errorf("%.40q is no LNet net; write a type and a number up to 65535, like o2ib201 or tcp", text)
	}
	if len(kind)+len(digits) == len(net) {
		return net, nil
	}
	return kind + digits, nil
}

// Parse reads one NID, whose address is IPv4, IPv6 or a number.
func Parse(text string) (NID, error) {
	address, net, found := strings.Cut(text, "@")
	if !found {
		return NID{}, fmt.Errorf("the NID %.60q has no net; write it like 10.1.0.7@o2ib or 462@gni", text)
	}
	net, err := ParseNet(net)
	if err != nil {
		return NID{}, fmt.Errorf("the NID %.60q: %w", text, err)
	}
	if strings.ContainsAny(address, ".:") {
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is4() {
			return NID{address, net}, nil // it parses in only one spelling
		} else if err == nil && ip.Zone() == "" {
			return NID{ip.String(), net}, nil
		}
	} else if _, err := strconv.ParseUint(address, 10, 32); err == nil {
		return NID{cmp.Or(strings.TrimLeft(address, "0"), "0"), net}, nil
	}
	return NID{}, fmt.Errorf("the NID %.60q has no IP address or number before the @; write it like 10.1.0.7@o2ib or 462@gni", text)
}

// Net returns the net of a NID as LNet prints it, or "" if it has none.
func Net(text string) string {
	_, net, _ := strings.Cut(text, "@")
	net, _ = ParseNet(net)
	return net
}

// Compress writes NIDs as few ranges that match exactly these and no others. Order and repeats are lost.
// Text that is no NID, and IPv6 NIDs, are kept as they are.
func Compress(nids []string) []string {
	type group struct{ prefix, net string }
	var order []group
	var ranges []string
	members := map[group][]uint32{}
	for _, text := range nids {
		n, err := Parse(text)
		if err != nil || strings.Contains(n.Address, ":") {
			ranges = append(ranges, text)
			continue
		}
		cut := strings.LastIndexByte(n.Address, '.') + 1
		last, _ := strconv.ParseUint(n.Address[cut:], 10, 32)
		key := group{n.Address[:cut], n.Net}
		if members[key] == nil {
			order = append(order, key)
		}
		members[key] = append(members[key], uint32(last))
	}
	// Subnets that hold the same hosts fold into one range.
	type fold struct{ prefix, suffix string }
	var folds []fold
	subnets := map[fold][]uint32{}
	for _, key := range order {
		suffix := list(members[key]) + "@" + key.net
		if key.prefix == "" {
			ranges = append(ranges, suffix)
			continue
		}
		ip := netip.MustParseAddr(key.prefix + "0").As4()
		f := fold{fmt.Sprintf("%d.%d.", ip[0], ip[1]), suffix}
		if subnets[f] == nil {
			folds = append(folds, f)
		}
		subnets[f] = append(subnets[f], uint32(ip[2]))
	}
	for _, f := range folds {
		ranges = append(ranges, f.prefix+list(subnets[f])+"."+f.suffix)
	}
	return ranges
}

func list(numbers []uint32) string {
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	if len(numbers) == 1 {
		return fmt.Sprint(numbers[0])
	}
	var items []string
	for start, i := 0, 1; i <= len(numbers); i++ {
		if i < len(numbers) && numbers[i] == numbers[i-1]+1 {
			continue
		}
		item := fmt.Sprint(numbers[start])
		if i-1 > start {
			item += fmt.Sprint("-", numbers[i-1])
		}
		items, start = append(items, item), i
	}
	return "[" + strings.Join(items, ",") + "]"
}
