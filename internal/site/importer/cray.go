package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// grid is what the nodes' coordinates say of a torus or a dragonfly.
type grid struct {
	nodes int
	size  [3]int
	// slotted counts the nodes whose y and z repeat their cage and slot, as all do on a Cray XC.
	slotted int
	// plain is set where the size was stated, and nothing is known of the hardware.
	plain bool
}

func crayName(nid int) string { return fmt.Sprintf("nid%05d", nid) }

func numbers(words ...string) ([]int, error) {
	values := make([]int, len(words))
	for i, word := range words {
		var err error
		values[i], err = textfile.Int(word)
		if err != nil {
			return nil, err
		} else if values[i] < 0 {
			return nil, fmt.Errorf("%d is below zero", values[i])
		}
	}
	return values, nil
}

func (m *machine) place(name string, role site.Role, at []int) (*node, error) {
	n, err := m.add(name, role)
	if err != nil {
		return nil, err
	}
	address := make([]string, len(at))
	for i, coordinate := range at {
		address[i], m.grid.size[i] = strconv.Itoa(coordinate), max(m.grid.size[i], coordinate+1)
	}
	if n.address != nil && !slices.Equal(n.address, address) {
		return nil, fmt.Errorf("%s is at %v here and at %v before; import one machine at a time", name, address, n.address)
	}
	n.address = address
	m.grid.nodes++
	return n, nil
}

func crayRole(word string) (site.Role, error) {
	role := site.Role(strings.ToLower(word))
	if role != site.RoleCompute && role != site.RoleService {
		return "", fmt.Errorf("the node's type is %.40q, not compute or service", word)
	}
	return role, nil
}

func readXtdb2proc(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		record := map[string]string{}
		for pair := range strings.SplitSeq(line, ",") {
			key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
			record[key] = strings.Trim(value, "'")
		}
		values, err := numbers(record["processor_id"], record["x_coord"], record["y_coord"], record["z_coord"])
		if err != nil {
			return fmt.Errorf("the record needs processor_id, x_coord, y_coord and z_coord: %w", err)
		}
		role, err := crayRole(record["processor_type"])
		if err != nil {
			return err
		}
		if record["cage"] == strconv.Itoa(values[2]%3) && record["slot"] == record["z_coord"] {
			m.grid.slotted++
		}
		_, err = m.place(crayName(values[0]), role, values[1:])
		return err
	})
}

// eachRecord is eachLine for rows of words. It passes over titles and headers before the first row, which starts with a digit.
func eachRecord(text []byte, form string, read func(words []string) error) error {
	started, count := false, len(strings.Fields(form))
	return eachLine(text, func(line string) error {
		started = started || line[0] >= '0' && line[0] <= '9'
		if !started {
			return nil
		}
		words := strings.Fields(line)
		if len(words) < count {
			return fmt.Errorf("the row has %d fields, and needs %s", len(words), form)
		}
		return read(words)
	})
}

func readNodeMap(m *machine, text []byte) error {
	return eachRecord(text, "NID CNAME TYPE X Y Z", func(words []string) error {
		values, err := numbers(words[0], words[3], words[4], words[5])
		if err != nil {
			return err
		}
		role, err := crayRole(words[2])
		if err == nil {
			_, err = m.place(crayName(values[0]), role, values[1:])
		}
		return err
	})
}

// readSSTMap has no types to go by, but the file lists one type after another, each by rising NID.
func readSSTMap(m *machine, text []byte) error {
	var groups [][]*node
	stated, count := -1, 0
	err := eachLine(text, func(line string) error {
		words := strings.Fields(line)
		if header, err := numbers(words...); err == nil && len(header) == 2 && count == 0 {
			stated = header[0]
			return nil
		} else if len(words) != 5 {
			return fmt.Errorf("the row has %d fields, and needs NAME X Y Z INDEX", len(words))
		}
		at, err := numbers(words[1:4]...)
		if err != nil {
			return err
		}
		n, err := m.place(words[0], site.RoleService, at)
		if err != nil {
			return err
		}
		if last := len(groups) - 1; last < 0 || n.name < groups[last][len(groups[last])-1].name {
			groups = append(groups, nil)
		}
		groups[len(groups)-1], count = append(groups[len(groups)-1], n), count+1
		return nil
	})
	if err != nil {
		return err
	} else if stated >= 0 && stated != count || count == 0 {
		return fmt.Errorf("the first line promises %d nodes and %d follow; copy the whole file", stated, count)
	}
	compute := slices.MaxFunc(groups, func(a, b []*node) int { return len(a) - len(b) })
	for _, n := range compute {
		n.role = site.RoleCompute
	}
	m.assume("the %d nodes outside the map's longest run of rising NIDs are service nodes", count-len(compute))
	return nil
}

func readXtprocadmin(m *machine, text []byte) error {
	return eachRecord(text, "NID HEX CNAME TYPE", func(words []string) error {
		nid, err := numbers(words[0])
		if err != nil {
			return err
		}
		role, err := crayRole(words[3])
		if name := crayName(nid[0]); m.roles[name] != site.RoleRouter {
			m.roles[name] = role
		}
		return err
	})
}

func readNodeClasses(m *machine, text []byte) error {
	return eachRecord(text, "NID:CLASS", func(words []string) error {
		number, class, _ := strings.Cut(strings.Join(words, ""), ":")
		nid, err := numbers(number)
		if err != nil {
			return err
		}
		m.roles[crayName(nid[0])] = site.RoleService
		if class == "lnet" || class == "router" {
			m.roles[crayName(nid[0])] = site.RoleRouter
		}
		return nil
	})
}
