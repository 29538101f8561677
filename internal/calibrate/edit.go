package calibrate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/units"
)

// Edit returns a bundle's site.yaml with a result's figures in it, and with its comments and its order as they were.
func Edit(files sitefile.Bundle, result *Result) ([]byte, error) {
	before, err := sitefile.Parse(files)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(files["site.yaml"], &document); err != nil {
		return nil, err
	}
	keepBlankLines(&document, strings.Split(string(files["site.yaml"]), "\n"))
	root, list := document.Content[0], value(document.Content[0], "filesystems")
	at := slices.IndexFunc(before.Filesystems, func(fs site.Filesystem) bool { return fs.Name == result.Filesystem })
	if at < 0 || list == nil || at >= len(list.Content) {
		return nil, errAnchors
	}
	// The model has one figure for both ways. A lower bound may raise it, but would invent a limit where there is none.
	client := max(result.Client.Write, result.Client.Read)
	if client > 0 && (!result.Client.AtLeast || before.ClientBandwidth > 0 && client > before.ClientBandwidth) {
		set(root, "client_bandwidth", "nodes", measuredRate(client))
	}
	editOSTs(list.Content[at], before, &before.Filesystems[at], result.OSTs)

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	edited := maps.Clone(files)
	edited["site.yaml"] = bytes.ReplaceAll(text.Bytes(), []byte("!!merge <<"), []byte("<<"))
	after, err := sitefile.Parse(edited)
	if err != nil || !slices.EqualFunc(before.OSTs, after.OSTs, func(a, b site.OST) bool { return a.Filesystem == at || a == b }) {
		return nil, errAnchors
	}
	return edited["site.yaml"], nil
}

var errAnchors = errors.New("the file system's entry is shared through a YAML anchor, so changing it would change others; write it out, or enter the figures by hand")

// editOSTs gives the file system the figures of its largest class of OSTs, and lists the OSTs that differ.
func editOSTs(entry *yaml.Node, s *site.Site, fs *site.Filesystem, measured []OST) {
	present, rates := map[int]Rates{}, map[int]Rates{}
	for _, id := range fs.OSTs {
		present[s.OSTs[id].Index] = Rates{s.OSTs[id].Bandwidth, s.OSTs[id].ReadBandwidth}
	}
	// A lower bound that the site's figure meets says nothing new.
	measured = slices.DeleteFunc(slices.Clone(measured), func(o OST) bool { return o.Problem != "" || o.AtLeast && o.Write <= present[o.Index].Write })
	if len(measured) == 0 {
		return
	}
	all := classes(measured)
	largest := slices.MaxFunc(all, func(a, b []OST) int { return len(a) - len(b) })
	for _, class := range all {
		typical := typicalOf(class)
		for _, ost := range class {
			rates[ost.Index] = typical
		}
	}
	usual := typicalOf(largest)
	set(entry, "ost_bandwidth", "name", measuredRate(usual.Write))
	if usual.Read > 0 {
		set(entry, "ost_read_bandwidth", "ost_bandwidth", measuredRate(usual.Read))
	} else {
		set(entry, "ost_read_bandwidth", "", nil)
	}

	// An OST that was not measured follows the others if it was like them, and else keeps its figures.
	wasUsual := present[largest[0].Index]
	var usualCapacity int64
	if node := value(entry, "ost_capacity"); node != nil {
		usualCapacity, _ = units.ParseSize(node.Value) // For an alias it stays 0, and every capacity is listed.
	}
	var keys []string
	groups := map[string][]string{}
	for _, id := range fs.OSTs {
		ost, fields := s.OSTs[id], ""
		own, known := rates[ost.Index]
		if !known && present[ost.Index] != wasUsual {
			own, known = present[ost.Index], true
		}
		if known && own != usual {
			fields += ", bandwidth: " + units.ExactRate(own.Write)
			if own.Read > 0 {
				fields += ", read_bandwidth: " + units.ExactRate(own.Read)
			}
		}
		if ost.Capacity != usualCapacity {
			fields += ", capacity: " + units.ExactSize(ost.Capacity)
		}
		if fields != "" && groups[fields] == nil {
			keys = append(keys, fields)
		}
		groups[fields] = append(groups[fields], strconv.Itoa(ost.Index))
	}
	var list *yaml.Node
	if len(keys) > 0 {
		var text string
		for _, fields := range keys {
			text += fmt.Sprintf("- {indices: [%s]%s}\n", strings.Trim(hostlist.Compress(groups[fields]), "[]"), fields)
		}
		var document yaml.Node
		_ = yaml.Unmarshal([]byte(text), &document) // It holds only numbers and units.
		list = document.Content[0]
	}
	set(entry, "osts", "servers", list)
}

// classes groups the OSTs that are alike, so that the planner does not take the noise of a measurement for a difference.
func classes(osts []OST) (all [][]OST) {
	for len(osts) > 0 {
		middle := typicalOf(osts).Write
		near := func(o OST) bool { return o.Write*alike >= middle && o.Write <= alike*middle }
		all = append(all, slices.DeleteFunc(slices.Clone(osts), func(o OST) bool { return !near(o) }))
		osts = slices.DeleteFunc(slices.Clone(osts), near)
	}
	return all
}

// typicalOf returns the median rates, to three digits. Reads are unknown if they are for half of the OSTs.
func typicalOf(osts []OST) Rates {
	median := func(rate func(OST) float64) float64 {
		sorted := slices.SortedFunc(slices.Values(osts), func(a, b OST) int { return cmp.Compare(rate(a), rate(b)) })
		return rounded(rate(sorted[(len(sorted)-1)/2]))
	}
	return Rates{median(func(o OST) float64 { return o.Write }), median(func(o OST) float64 { return o.Read })}
}

func rounded(rate float64) float64 {
	rate, _ = strconv.ParseFloat(strconv.FormatFloat(rate, 'e', 2, 64), 64) // It reads what it wrote.
	return rate
}

func measuredRate(rate float64) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: units.ExactRate(rounded(rate)), LineComment: "# measured"}
}

// find returns the place of a key in a mapping's content, or -1.
func find(mapping *yaml.Node, key string) int {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func value(mapping *yaml.Node, key string) *yaml.Node {
	if at := find(mapping, key); at >= 0 {
		return mapping.Content[at+1]
	}
	return nil
}

// set replaces a key's value, or adds the key after another. A nil value removes it.
func set(mapping *yaml.Node, key, after string, node *yaml.Node) {
	if node != nil && mapping.Style == yaml.FlowStyle {
		node.LineComment = ""
	}
	switch at := find(mapping, key); {
	case at >= 0 && node == nil:
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	case at >= 0:
		mapping.Content[at+1] = node
	case node != nil:
		at = find(mapping, after) + 2
		if at < 2 {
			at = len(mapping.Content)
		}
		mapping.Content = slices.Insert(mapping.Content, at, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, node)
	}
}

// keepBlankLines makes those between the top keys part of their comments, since the encoder would drop them.
func keepBlankLines(document *yaml.Node, lines []string) {
	root := document.Content[0]
	for i := 2; i < len(root.Content); i += 2 {
		key := root.Content[i]
		above := key.Line - 2
		if key.HeadComment != "" {
			above -= strings.Count(key.HeadComment, "\n") + 1
		}
		if above >= 0 && above < len(lines) && strings.TrimSpace(lines[above]) == "" {
			key.HeadComment = "\n" + key.HeadComment
		}
	}
}
