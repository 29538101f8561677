package lustre

import (
	"cmp"
	"errors"
	"math"
	"regexp"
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

// DF is the output of `lfs df`.
type DF struct {
	// Rows come in the order printed; an index that is not printed has no row.
	Rows []Usage
	// Listings holds the rows again, by run and file system.
	Listings []Listing
	// GuessedUnits is set if nothing shows whether figures such as "90.0T" come from -h or -H. They are then read as -h's.
	GuessedUnits bool
}

// Listing is what one run printed of one file system.
type Listing struct {
	Rows []Usage
	// Total is the OSTs' capacity by the summary, or 0 if the text ends without one.
	Total int64
}

// Capacity adds up the OSTs that are listed.
func (l Listing) Capacity() (sum float64) {
	for _, row := range l.Rows {
		if row.Kind == KindOST {
			sum += float64(row.Capacity)
		}
	}
	return sum
}

// ParseDF returns the rows of ReadDF.
func ParseDF(text []byte) ([]Usage, error) {
	df, err := ReadDF(text)
	return df.Rows, err
}

// Both -h and -H print "90.0T". Only -H has a small k, and only -h a capital one or a figure past 1,000.
var (
	roundedSign = regexp.MustCompile(`\d[.,]\d[kKMGTPE]\s`)
	decimalSign = regexp.MustCompile(`\d[.,]\dk\s|\blfs +df .*(-[a-z]*H|--si)\b`)
	binarySign  = regexp.MustCompile(`\d[.,]\dK\s|\s10(0[1-9]|[12]\d)[.,]\d[MGTPE]\s|\blfs +df .*(-[a-z]*h|--human)`)
)

// ReadDF reads `lfs df`, with or without -v, -h, -H and --lazy, for any number of file systems and runs.
// Lines that name no target, such as a prompt, are passed over.
func ReadDF(text []byte) (DF, error) {
	binary, err := readDF(text, 1024)
	if err != nil || !roundedSign.Match(text) || binarySign.Match(text) {
		return binary, err
	}
	decimal, err := readDF(text, 1000)
	if err != nil || decimalSign.Match(text) {
		return decimal, err
	}
	// Where a summary is in a larger unit than its rows, they may add up to it in only one base.
	fitsBinary, fitsDecimal := binary.addsUp(1024), decimal.addsUp(1000)
	if fitsDecimal && !fitsBinary {
		return decimal, nil
	}
	binary.GuessedUnits = fitsBinary == fitsDecimal
	return binary, nil
}

// addsUp reports whether each summary is the sum of its rows, given that all were rounded to a tenth of their unit.
func (df DF) addsUp(base float64) bool {
	rounding := func(size int64) float64 {
		return 0.0501 * math.Pow(base, math.Floor(math.Log(float64(max(size, 1)))/math.Log(base)))
	}
	for _, listing := range df.Listings {
		slack := rounding(listing.Total)
		for _, row := range listing.Rows {
			slack += rounding(row.Capacity)
		}
		if listing.Total > 0 && math.Abs(listing.Capacity()-float64(listing.Total)) > slack {
			return false
		}
	}
	return true
}

// readDF takes each suffix of a figure for a power of base.
func readDF(text []byte, base float64) (df DF, err error) {
	blockStart, unit := 0, 1024.0
	var listings [][2]int // where each one's rows start and end
	endBlock := func(total int64) {
		if blockStart < len(df.Rows) {
			nameFromSiblings(df.Rows[blockStart:])
			df.Listings, listings = append(df.Listings, Listing{Total: total}), append(listings, [2]int{blockStart, len(df.Rows)})
		}
		blockStart = len(df.Rows)
	}
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		if fields[0] == "UUID" && len(fields) > 1 {
			endBlock(0)
			switch fields[1] {
			case "1K-blocks":
				unit = 1024
			case "bytes":
				unit = 1
			default:
				return DF{}, syntaxErrorf(number, "the second column is %q, not a size; run lfs df without -i or --output", fields[1])
			}
			continue
		}
		name, rest, _ := strings.Cut(line, ":")
		if name == "filesystem_summary" || name == "filesystem summary" {
			first, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			total, _ := parseSize(cmp.Or(first, "0"), unit, base)
			endBlock(total)
			continue
		}
		name, _, _ = strings.Cut(fields[0], ":")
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
		} else if err := row.parseFigures(fields, unit, base); err != nil {
			return DF{}, syntaxErrorf(number, "%s: %v", name, err)
		}
		df.Rows = append(df.Rows, row)
	}
	endBlock(0)
	if len(df.Rows) == 0 {
		return DF{}, errors.New("no line names an OST or an MDT, as the rows of lfs df do")
	}
	for i, span := range listings {
		df.Listings[i].Rows = df.Rows[span[0]:span[1]]
	}
	return df, nil
}

func (u *Usage) parseFigures(fields []string, unit, base float64) error {
	rest := strings.Join(fields[min(5, len(fields)):], " ")
	open, shut := strings.LastIndex(rest, "["), strings.LastIndex(rest, "]")
	if open < 0 || shut < open {
		return errors.New("want total, used, available, use% and MOUNT[OST:n]; is the line cut short?")
	}
	u.Mount, u.Letters = rest[:open], strings.TrimSpace(rest[shut+1:])
	for i, size := range []*int64{&u.Capacity, &u.Used, &u.Available} {
		var ok bool
		*size, ok = parseSize(fields[1+i], unit, base)
		if !ok {
			return errors.New(strconv.Quote(fields[1+i]) + " is not a size")
		}
	}
	return nil
}

// parseSize reads a number of units, or a figure of lfs df -h such as "121.3T".
func parseSize(text string, unit, base float64) (int64, bool) {
	if power := strings.IndexByte("KMGTPE", text[len(text)-1]); power >= 0 {
		text, unit = text[:len(text)-1], math.Pow(base, float64(power+1))
	} else if number, ok := strings.CutSuffix(text, "k"); ok {
		text, unit = number, 1000
	}
	value, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	value *= unit
	if err != nil || !(value >= 0 && value < math.MaxInt64) {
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
