package lustre

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
)

// Condition says whether a target takes new files. Its values are those of a state file.
type Condition string

// The conditions that a client can see.
const (
	Active   Condition = "active"
	Degraded Condition = "degraded"
	Inactive Condition = "inactive"
	ReadOnly Condition = "read-only"
	Closed   Condition = "closed"
	Full     Condition = "full"
)

// Usage is one target's row of `lfs df`.
type Usage struct {
	Target
	Mount string
	// Sizes are bytes, and 0 where there is a Problem.
	Capacity, Used, Available int64
	// Letters follow the row, such as "Df". Capitals are faults.
	Letters string
	// Problem stands in place of the figures, such as "inactive device".
	Problem string
}

// Condition gives the gravest state that the row shows. A fault that is new to it counts as degraded.
func (u Usage) Condition() Condition {
	switch {
	case u.Problem != "":
		return Inactive
	case strings.Contains(u.Letters, "R"):
		return ReadOnly
	case strings.ContainsAny(u.Letters, "SI"):
		return Full
	case strings.Contains(u.Letters, "N"):
		return Closed
	case u.Letters != strings.ToLower(u.Letters) || strings.Contains(u.Letters, "?"):
		return Degraded
	}
	return Active
}

// ParseDF reads `lfs df`, with or without -v, -h and --lazy, for any number of file systems.
// Rows come in the order printed; an index that is not printed has no row. Lines that name no
// target, such as a prompt, are passed over. Of several runs in one text, every row is returned.
func ParseDF(text []byte) ([]Usage, error) {
	var rows []Usage
	blockStart, unit := 0, 1024.0
	endBlock := func() {
		nameFromSiblings(rows[blockStart:])
		blockStart = len(rows)
	}
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		if fields[0] == "UUID" && len(fields) > 1 {
			endBlock()
			switch fields[1] {
			case "1K-blocks":
				unit = 1024
			case "bytes":
				unit = 1
			default:
				return nil, syntaxErrorf(number, "the second column is %q, not a size; run lfs df without -i or --output", fields[1])
			}
			continue
		}
		if strings.HasPrefix(line, "filesystem_summary:") || strings.HasPrefix(line, "filesystem summary:") {
			endBlock()
			continue
		}
		name, _, _ := strings.Cut(fields[0], ":")
		target, ok := ParseTarget(name)
		if !ok {
			continue
		}
		row := Usage{Target: target}
		if problem, ok := strings.CutPrefix(strings.TrimSpace(line[len(name):]), ":"); ok {
			row.Problem = cmp.Or(strings.TrimSpace(problem), "unavailable")
			// Old releases print a gap in the numbering as a nameless target that is "temporarily" away.
			if target.Filesystem == "" && row.Problem == "Resource temporarily unavailable" {
				continue
			}
		} else if err := row.parseFigures(fields, unit); err != nil {
			return nil, syntaxErrorf(number, "%s: %v", name, err)
		}
		rows = append(rows, row)
	}
	endBlock()
	if len(rows) == 0 {
		return nil, errors.New("no line names an OST or an MDT, as the rows of lfs df do")
	}
	return rows, nil
}

func (u *Usage) parseFigures(fields []string, unit float64) error {
	rest := strings.Join(fields[min(5, len(fields)):], " ")
	open, shut := strings.LastIndex(rest, "["), strings.LastIndex(rest, "]")
	if open < 0 || shut < open {
		return errors.New("want total, used, available, use% and MOUNT[OST:n]; is the line cut short?")
	}
	u.Mount, u.Letters = rest[:open], strings.TrimSpace(rest[shut+1:])
	for i, size := range []*int64{&u.Capacity, &u.Used, &u.Available} {
		var ok bool
		if *size, ok = parseSize(fields[1+i], unit); !ok {
			return errors.New(strconv.Quote(fields[1+i]) + " is not a size")
		}
	}
	return nil
}

// parseSize reads a number of units, or a figure of lfs df -h such as "121.3T".
func parseSize(text string, unit float64) (int64, bool) {
	if power := strings.IndexByte("KMGTPE", text[len(text)-1]); power >= 0 {
		text, unit = text[:len(text)-1], math.Pow(1024, float64(power+1))
	} else if number, ok := strings.CutSuffix(text, "k"); ok {
		text, unit = number, 1000
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if value *= unit; err != nil || !(value >= 0 && value < math.MaxInt64) {
		return 0, false
	}
	return int64(value), true
}

// nameFromSiblings completes rows that lack the file system or the mount point, as inactive ones do.
func nameFromSiblings(block []Usage) {
	var filesystem, mount string
	for range 2 { // the second pass reaches rows that come before any named one
		for i := range block {
			row := &block[i]
			filesystem, mount = cmp.Or(row.Filesystem, filesystem), cmp.Or(row.Mount, mount)
			row.Filesystem, row.Mount = filesystem, mount
		}
	}
}
