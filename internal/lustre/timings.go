package lustre

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Histogram counts requests by the number that labels their row.
type Histogram map[uint64]uint64

// DiskStats is what ostler takes from an OST's brw_stats. Each pair is for reads and then writes.
type DiskStats struct {
	// InFlight is by the number of requests at the disks when each was sent. Lustre's last row, 31, takes all above it.
	InFlight [2]Histogram
	// Milliseconds is by the time that each took, rounded up to a power of two. ZFS times no writes.
	Milliseconds [2]Histogram
}

// ParseDiskStats reads brw_stats. Lustre leaves out the rows of a table that are still zero at either end.
func ParseDiskStats(text []byte) (DiskStats, error) {
	stats := DiskStats{[2]Histogram{{}, {}}, [2]Histogram{{}, {}}}
	var table *[2]Histogram
	recognised := false
	for number, line := range lines(text) {
		label, row, isRow := strings.Cut(line, ":")
		switch {
		case strings.HasPrefix(line, "snapshot_time"):
			recognised = true
		case strings.HasPrefix(line, "disk I/Os in flight"):
			table = &stats.InFlight
		case strings.HasPrefix(line, "I/O time (1/1000s)"):
			table = &stats.Milliseconds
		case !isRow:
			table = nil
		case table != nil:
			bucket, err := parseBucket(label)
			columns := strings.Split(row, "|")
			if err != nil || len(columns) != len(table) {
				return DiskStats{}, syntaxErrorf(number, "%.60q is not a row of a histogram", line)
			}
			for direction, column := range columns {
				count, _, _ := strings.Cut(strings.TrimSpace(column), " ")
				table[direction][bucket], err = strconv.ParseUint(count, 10, 64)
				if err != nil {
					return DiskStats{}, syntaxErrorf(number, "%.20q is not a count", count)
				}
			}
		}
	}
	if !recognised {
		return DiskStats{}, errors.New("there is no snapshot_time, so this is not brw_stats")
	}
	return stats, nil
}

func parseBucket(label string) (uint64, error) {
	shift := 0
	if digits, ok := strings.CutSuffix(label, "K"); ok {
		label, shift = digits, 10
	} else if digits, ok := strings.CutSuffix(label, "M"); ok {
		label, shift = digits, 20
	}
	value, err := strconv.ParseUint(label, 10, 32)
	return value << shift, err
}

// Counter is one line of a stats file: how many values there were, and their sum.
type Counter struct{ Samples, Sum uint64 }

// ClientStats is what ostler takes from a client's osc stats. Each pair is for reads and then writes.
type ClientStats struct {
	Bytes, Microseconds [2]Counter
	// InFlight is the number of the client's requests that were under way when each was sent.
	InFlight Counter
}

// ParseClientStats reads the stats of a client's connection to one OST.
func ParseClientStats(text []byte) (stats ClientStats, err error) {
	err = parseCounters(text, map[string]*Counter{
		"read_bytes": &stats.Bytes[0], "write_bytes": &stats.Bytes[1],
		"ost_read": &stats.Microseconds[0], "ost_write": &stats.Microseconds[1], "req_active": &stats.InFlight,
	})
	return stats, err
}

// parseCounters fills in the named lines of a stats file. Lustre leaves out a counter that is still zero.
func parseCounters(text []byte, counters map[string]*Counter) error {
	recognised := false
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		recognised = recognised || fields[0] == "snapshot_time"
		counter := counters[fields[0]]
		if counter == nil {
			continue
		}
		if len(fields) < 7 {
			return syntaxErrorf(number, "%s has no sum", fields[0])
		}
		var err error
		counter.Sum, err = strconv.ParseUint(fields[6], 10, 64)
		if err != nil {
			return syntaxErrorf(number, "the sum of %s is %q, not a count", fields[0], fields[6])
		}
		counter.Samples, err = strconv.ParseUint(fields[1], 10, 64)
		if err != nil {
			return syntaxErrorf(number, "%s has %q samples, not a count", fields[0], fields[1])
		}
	}
	if !recognised {
		return errors.New("there is no snapshot_time, so this is not a stats file")
	}
	return nil
}

// Commit is a transaction group that a ZFS pool has written.
type Commit struct{ Number, Bytes, Nanoseconds uint64 }

// ParseCommits reads a pool's file txgs in /proc/spl/kstat/zfs, and leaves out the groups that are not yet on disk.
func ParseCommits(text []byte) (commits []Commit, err error) {
	var columns []string
	for number, line := range lines(text) {
		fields := strings.Fields(line)
		if fields[0] == "txg" {
			columns = fields
			continue
		}
		field := func(name string) string {
			if at := slices.Index(columns, name); at >= 0 && at < len(fields) {
				return fields[at]
			}
			return ""
		}
		if field("state") != "C" {
			continue
		}
		var commit Commit
		for name, value := range map[string]*uint64{"txg": &commit.Number, "ndirty": &commit.Bytes, "stime": &commit.Nanoseconds} {
			*value, err = strconv.ParseUint(field(name), 10, 64)
			if err != nil {
				return nil, syntaxErrorf(number, "%s is %.20q, not a count", name, field(name))
			}
		}
		commits = append(commits, commit)
	}
	return commits, nil
}
