package lnetctl

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/nid"
)

// showLimit keeps a pattern within the 128 bytes in which "lnetctl udsp show" builds it. The tool
// accepts a longer one, and from then on cannot list the node's rules.
const showLimit = 116

// showCost is the room that the tool takes for a pattern: its text, and a byte for each number or range.
func showCost(text string) int {
	return len(text) + strings.Count(text, ",") + strings.Count(text, ".") + strings.Count(text, "[")
}

// The tool shows a list as it was typed only if nothing but its last item is a single number.
var showableField = regexp.MustCompile(`^(\d+|\[\d+-\d+(/\d+)?(,\d+-\d+(/\d+)?)*(,\d+)?\])$`)

func checkShowable(text string) error {
	if _, err := ParsePattern(text); err != nil {
		return err
	}
	address, net, _ := strings.Cut(text, "@")
	fields := strings.Split(address, ".")
	canonical, _ := nid.ParseNet(net)
	if net == "" || canonical != net || (len(fields) != 1 && len(fields) != 4) || showCost(text) > showLimit ||
		slices.ContainsFunc(fields, func(field string) bool { return !showableField.MatchString(field) }) {
		return fmt.Errorf("lnetctl could not show the pattern %q as it is written", excerpt(text))
	}
	return nil
}

// spell writes rising numbers as one field of a pattern. Stray numbers go in pairs, each pair as a
// range with a stride, since the tool would garble them otherwise.
func spell(numbers []uint32) string {
	if len(numbers) == 1 {
		return strconv.Itoa(int(numbers[0]))
	}
	var items []string
	var strays []uint32
	add := func(low, high, stride uint32) {
		item := fmt.Sprintf("%d-%d", low, high)
		if stride > 1 {
			item += fmt.Sprintf("/%d", stride)
		}
		items = append(items, item)
	}
	for rest := numbers; len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length]-rest[length-1] == rest[1]-rest[0] {
			length++
		}
		if length > 2 || (length == 2 && rest[1] == rest[0]+1) {
			add(rest[0], rest[length-1], rest[1]-rest[0])
			rest = rest[length:]
		} else {
			strays, rest = append(strays, rest[0]), rest[1:]
		}
	}
	for ; len(strays) >= 2; strays = strays[2:] {
		add(strays[0], strays[1], strays[1]-strays[0])
	}
	if len(strays) == 1 {
		items = append(items, strconv.Itoa(int(strays[0])))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// frame is a pattern with one field left open.
type frame struct {
	net    string
	fields [4]string
	count  int
}

func (f frame) String() string { return strings.Join(f.fields[:f.count], ".") + "@" + f.net }

// Compress returns few patterns that together name exactly the given NIDs, each NID once.
// The result is sorted and does not depend on their order. NIDs that do not fit rules are left out.
func Compress(nids []NID) []string {
	// Most of the merging is in the last field, and needs no text.
	lasts := map[NID][]uint32{}
	for _, nid := range nids {
		if nid.FitsRules() {
			last := nid.field(int(nid.count) - 1)
			nid.address -= last
			lasts[nid] = append(lasts[nid], last)
		}
	}
	var frames []frame
	for first, numbers := range lasts {
		f := frame{net: first.Net, count: int(first.count)}
		for i := range f.count {
			f.fields[i] = strconv.Itoa(int(first.field(i)))
		}
		frames = append(frames, f.fill(f.count-1, numbers)...)
	}
	for field := 2; field >= 0; field-- {
		frames = merge(frames, field)
	}
	patterns := make([]string, len(frames))
	for i, f := range frames {
		patterns[i] = f.String()
	}
	slices.Sort(patterns)
	return patterns
}

// merge joins the frames that differ only in one field before their last, which in each is still a single number.
func merge(frames []frame, field int) (merged []frame) {
	groups := map[frame][]uint32{}
	for _, f := range frames {
		if field >= f.count-1 {
			merged = append(merged, f)
			continue
		}
		number, _ := strconv.ParseUint(f.fields[field], 10, 32)
		f.fields[field] = ""
		groups[f] = append(groups[f], uint32(number))
	}
	for f, numbers := range groups {
		merged = append(merged, f.fill(field, numbers)...)
	}
	return merged
}

// fill returns as few copies of the frame as can show all the numbers in one field.
func (f frame) fill(field int, numbers []uint32) (filled []frame) {
	slices.Sort(numbers)
	for numbers = slices.Compact(numbers); len(numbers) > 0; {
		fits := func(length int) bool {
			f.fields[field] = spell(numbers[:length])
			return showCost(f.String()) <= showLimit
		}
		// Cost hardly ever falls as a list grows, and where it does, a shorter list is as correct.
		length, tooMany := 1, len(numbers)+1
		for try := len(numbers); length+1 < tooMany; try = (length + tooMany) / 2 {
			if fits(try) {
				length = try
			} else {
				tooMany = try
			}
		}
		f.fields[field] = spell(numbers[:length])
		filled, numbers = append(filled, f), numbers[length:]
	}
	return filled
}

// Hull returns the narrowest single pattern that names all the NIDs. It may name others too.
// There is none if they are on several nets, or the pattern would be too long.
func Hull(nids []NID) (pattern string, ok bool) {
	if len(nids) == 0 || !nids[0].FitsRules() {
		return "", false
	}
	f := frame{net: nids[0].Net, count: int(nids[0].count)}
	for field := range f.count {
		numbers := map[uint32]bool{}
		for _, nid := range nids {
			if nid.Net != f.net || nid.count != nids[0].count {
				return "", false
			}
			numbers[nid.field(field)] = true
		}
		f.fields[field] = spell(slices.Sorted(maps.Keys(numbers)))
	}
	return f.String(), showCost(f.String()) <= showLimit
}
