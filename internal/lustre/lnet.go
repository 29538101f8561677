package lustre

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// LNetStats is what ostler takes from LNet's stats file. The counts of messages wrap at 32 bits.
type LNetStats struct{ RoutedMessages, DroppedMessages, RoutedBytes uint64 }

// ParseLNetStats reads the eleven numbers of LNet's stats file.
func ParseLNetStats(text []byte) (LNetStats, error) {
	fields := strings.Fields(string(text))
	var values [11]uint64
	if len(fields) < len(values) {
		return LNetStats{}, fmt.Errorf("want %d numbers, not %d", len(values), len(fields))
	}
	for i := range values {
		var err error
		values[i], err = strconv.ParseUint(fields[i], 10, 64)
		if err != nil {
			return LNetStats{}, fmt.Errorf("%q is not a count", fields[i])
		}
	}
	return LNetStats{RoutedMessages: values[5], DroppedMessages: values[6], RoutedBytes: values[9]}, nil
}

// Interface is one of a node's own LNet interfaces.
type Interface struct {
	NID string
	Up  bool
	// Credits is the fewest send credits that a CPU partition has now; below zero, messages queue.
	Credits int64
}

// ParseInterfaces reads LNet's nis file, which has a row for each interface and CPU partition.
// Each interface is returned once, in LNet's order, and loopback is left out.
func ParseInterfaces(text []byte) ([]Interface, error) {
	var interfaces []Interface
	err := parseTable(text, []string{"nid", "status", "tx"}, func(cells []string) error {
		credits, err := strconv.ParseInt(cells[2], 10, 64)
		if err != nil || !strings.Contains(cells[0], "@") {
			return errors.New("want a NID and a number of credits")
		}
		row := Interface{strings.ToValidUTF8(cells[0], "?"), cells[1] == "up", credits}
		if at := slices.IndexFunc(interfaces, func(i Interface) bool { return i.NID == row.NID }); at >= 0 {
			interfaces[at].Credits = min(interfaces[at].Credits, credits)
		} else if row.NID != "0@lo" {
			interfaces = append(interfaces, row)
		}
		return nil
	})
	return interfaces, err
}

// ParseBuffers returns the fewest credits that a pool has in LNet's buffers file.
// A node that does not forward has no pools, and gives false.
func ParseBuffers(text []byte) (fewest int64, found bool, err error) {
	err = parseTable(text, []string{"count", "credits"}, func(cells []string) error {
		credits, err := strconv.ParseInt(cells[1], 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a number of credits", cells[1])
		}
		if cells[0] != "0" && (!found || credits < fewest) {
			fewest, found = credits, true
		}
		return nil
	})
	return fewest, found, err
}

// ParseForwarding tells from the start of LNet's routes file whether this node forwards.
func ParseForwarding(text []byte) (bool, error) {
	first, _, _ := strings.Cut(string(text), "\n")
	switch strings.TrimSpace(first) {
	case "Routing enabled":
		return true, nil
	// From Lustre 2.17 a change takes minutes, during which the node tells its peers that it does not route.
	case "Routing disabled", "Routing starting", "Routing stopping":
		return false, nil
	}
	return false, syntaxErrorf(1, `want "Routing" and then enabled, disabled, starting or stopping`)
}

// parseTable calls row with the named columns of each line below the header.
func parseTable(text []byte, names []string, row func(cells []string) error) error {
	var header []string
	cells := make([]string, len(names))
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		if header == nil {
			header = fields
			for _, name := range names {
				if !slices.Contains(header, name) {
					return syntaxErrorf(number, "the header has no column %q", name)
				}
			}
			continue
		}
		if len(fields) != len(header) {
			return syntaxErrorf(number, "want %d columns, not %d", len(header), len(fields))
		}
		for i, name := range names {
			cells[i] = fields[slices.Index(header, name)]
		}
		if err := row(cells); err != nil {
			return syntaxErrorf(number, "%v", err)
		}
	}
	if header == nil {
		return errors.New("the file is empty")
	}
	return nil
}
