package sitefile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

var roles = []string{string(site.RoleCompute), string(site.RoleRouter), string(site.RoleServer), string(site.RoleService)}

func nodeColumns(f fabric.Fabric) []string {
	return append([]string{"name", "role"}, namesOf(f.Axes(), func(a fabric.Axis) string { return a.Name })...)
}

func (b *builder) addNodes() error {
	path, data, err := b.openCSV("nodes", b.doc.Nodes)
	if err != nil {
		return err
	}
	errTooMany := fmt.Errorf("the site has more than %d nodes, the limit", MaxNodes)
	rows := bytes.Count(data, []byte("\n")) + 1
	if rows > MaxNodes && countRows(data) > MaxNodes+100 { // titles and notes are not nodes
		return &textfile.Error{File: path, Err: errTooMany}
	}
	b.Nodes = make([]site.Node, 0, min(rows, MaxNodes))
	lines := make([]int, 0, cap(b.Nodes))
	err = textfile.ReadCSV(path, data, nodeColumns(b.Fabric), []string{"nids"}, func(line int, cells []string) error {
		node, err := b.parseNode(cells)
		if err != nil {
			return fmt.Errorf("%.60s: %w", cells[0], err)
		}
		names := cells[:1]
		if strings.ContainsAny(cells[0], "[,") {
			names, err = hostlist.Expand(cells[0])
			if err != nil {
				return err
			} else if len(names) > 1 && len(node.NIDs) > 0 {
				return errors.New("several nodes cannot share NIDs; give theirs under nids in the site file")
			}
		}
		if len(b.Nodes)+len(names) > MaxNodes {
			return errTooMany
		}
		for _, node.Name = range names {
			if err := textfile.CheckName(node.Name); err != nil {
				return err
			}
			b.Nodes, lines = append(b.Nodes, node), append(lines, line)
		}
		return nil
	})
	if err != nil {
		return err
	} else if len(b.Nodes) == 0 {
		return textfile.Errorf(path, 0, "the file lists no nodes; add a row for each")
	}
	b.Index()
	b.Routes = nil // the nets are not known yet
	for id := range b.Nodes {
		if last, _ := b.Node(b.Nodes[id].Name); int(last) != id {
			return textfile.Errorf(path, lines[last], "%s is already on line %d; remove one", b.Nodes[id].Name, lines[id])
		}
	}
	return nil
}

func countRows(data []byte) (rows int) {
	for line := range bytes.Lines(data) {
		if len(bytes.Trim(line, ",; \t\n")) > 0 {
			rows++
		}
	}
	return rows
}

// maxNIDsCell holds thousands of NIDs, and bounds what parting them can cost.
const maxNIDsCell = 64 << 10

func (b *builder) parseNode(cells []string) (node site.Node, err error) {
	role := slices.Index(roles, strings.ToLower(cells[1]))
	if role < 0 {
		return node, fmt.Errorf("%.40q is no role; %s", cells[1], textfile.Suggest(cells[1], roles))
	}
	node.Role = site.Role(roles[role])
	node.Place, err = fabric.Find(b.Fabric, cells[2:len(cells)-1])
	if err != nil || cells[len(cells)-1] == "" {
		return node, err
	}
	if len(cells[len(cells)-1]) > maxNIDsCell {
		return node, fmt.Errorf("its NIDs take more than %d KiB, the limit; list only this node's", maxNIDsCell>>10)
	}
	node.NIDs, err = parseNIDs(strings.FieldsFunc(cells[len(cells)-1], func(r rune) bool { return strings.ContainsRune(" ,;\n", r) }))
	return node, err
}

func parseNIDs(texts []string) (nids []string, err error) {
	for _, text := range texts {
		parsed, err := nid.Parse(text)
		if err != nil {
			return nil, err
		}
		nids = append(nids, parsed.String())
	}
	return nids, nil
}

func unknownNode(name string) error {
	return fmt.Errorf("%.60q is not in the nodes file; add it there, or check its spelling and leading zeros", name)
}

// nodeList finds the nodes of a host list, in order.
func nodeList(s *site.Site, list string) (nodes []site.NodeID, err error) {
	errList := hostlist.Each(list, func(name []byte) {
		if id, ok := s.Node(string(name)); ok {
			nodes = append(nodes, id)
		} else if err == nil {
			err = unknownNode(string(name))
		}
	})
	return nodes, errors.Join(errList, err)
}

func (b *builder) addPorts() error {
	lines := map[site.NodeID]int{}
	for _, group := range b.doc.Ports {
		nodes, err := nodeList(b.Site, group.Nodes)
		if err != nil {
			return group.Pos.Errorf("nodes", "%w", err)
		}
		if group.Bandwidth <= 0 {
			return group.Pos.Errorf("bandwidth", "bandwidth must be above zero")
		}
		for _, id := range nodes {
			if line, repeated := lines[id]; repeated {
				return group.Pos.Errorf("nodes", "the ports of %s are already given on line %d; list it once, with the total of its ports", b.Nodes[id].Name, line)
			}
			lines[id], b.Nodes[id].Injection = group.Pos.Line("nodes"), float64(group.Bandwidth)
		}
	}
	return nil
}

func (b *builder) addNIDs() error {
	total := 0
	for _, rule := range b.doc.NIDs {
		nodes, err := nodeList(b.Site, rule.Nodes)
		if err != nil {
			return rule.Pos.Errorf("nodes", "%w", err)
		}
		for id := 0; rule.Nodes == "" && id < len(b.Nodes); id++ {
			nodes = append(nodes, site.NodeID(id))
		}
		total += len(nodes)
		if total > maxNIDs {
			return rule.Pos.Errorf("nid", "the rules give more than %d NIDs, the limit", maxNIDs)
		}
		nids, err := b.nidsOf(nodes, rule.NID)
		if err != nil {
			return rule.Pos.Errorf("nid", "%w", err)
		}
		for i, id := range nodes {
			b.Nodes[id].NIDs = append(b.Nodes[id].NIDs, nids[i])
		}
	}
	return nil
}

func (b *builder) nidsOf(nodes []site.NodeID, pattern string) ([]string, error) {
	before, after, numbered := strings.Cut(pattern, "{n}")
	if !numbered {
		nids, err := nid.Expand(pattern)
		if err == nil && len(nids) != len(nodes) {
			err = fmt.Errorf("%.60q holds %d NIDs for %d nodes; give one for each", pattern, len(nids), len(nodes))
		}
		return nids, err
	}
	nids := make([]string, len(nodes))
	for i, id := range nodes {
		name := b.Nodes[id].Name
		digits := name[len(strings.TrimRight(name, "0123456789")):]
		if digits == "" {
			return nil, fmt.Errorf("%s ends in no number to stand for {n}; leave it out of this rule's nodes", name)
		}
		nids[i] = before + strings.TrimLeft(digits[:len(digits)-1], "0") + digits[len(digits)-1:] + after
	}
	return parseNIDs(nids)
}

// checkNIDs refuses a NID that is given twice: its routes and rules would reach the wrong host.
func (b *builder) checkNIDs() error {
	owners := map[string]string{}
	claim := func(pos textfile.Pos, name string, nids []string) error {
		for _, text := range nids {
			if other, taken := owners[text]; taken {
				return pos.Errorf("nids", "both %s and %s have the NID %s; correct one, here or in %s", other, name, text, b.doc.Nodes)
			}
			owners[text] = name
		}
		return nil
	}
	for i := range b.Nodes {
		if err := claim(b.doc.Pos, b.Nodes[i].Name, b.Nodes[i].NIDs); err != nil {
			return err
		}
	}
	for id, server := range b.Servers {
		if server.Node == site.None {
			if err := claim(b.serverEntries[id], server.Name, server.NIDs); err != nil {
				return err
			}
		}
	}
	return nil
}
