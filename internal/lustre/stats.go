package lustre

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
)

// Traffic is the bytes that an OST has served since its counters were last cleared.
type Traffic struct{ Read, Written uint64 }

// Stats is what ostler takes from obdfilter's stats: the reads, and then the writes, with their bytes.
type Stats [2]Counter

// Traffic returns the bytes alone.
func (s Stats) Traffic() Traffic { return Traffic{s[0].Sum, s[1].Sum} }

// ParseStats reads an OST's stats file.
func ParseStats(text []byte) (stats Stats, err error) {
	err = parseCounters(text, map[string]*Counter{"read_bytes": &stats[0], "write_bytes": &stats[1]})
	return stats, err
}

// ParseJobStats reads an OST's job_stats file as a stream, since it can hold many megabytes.
// Jobs that have moved no data are left out. With no jobs at all, Lustre 2.17 prints not even the heading.
func ParseJobStats(r io.Reader) (map[string]Traffic, error) {
	jobs := map[string]Traffic{}
	scanner := bufio.NewScanner(r)
	var id string
	recognised, empty := false, true
	for number := 1; scanner.Scan(); number++ {
		empty = empty && len(bytes.TrimSpace(scanner.Bytes())) == 0
		key, value, _ := bytes.Cut(bytes.TrimLeft(scanner.Bytes(), " -"), []byte(":"))
		switch string(key) {
		case "job_stats":
			recognised = true
		case "job_id":
			id = unquoteJobID(string(bytes.TrimSpace(value)))
		case "read_bytes", "write_bytes":
			_, after, _ := bytes.Cut(value, []byte("sum:"))
			sum, err := strconv.ParseUint(string(bytes.TrimSpace(after[:max(bytes.IndexAny(after, ",}"), 0)])), 10, 64)
			if err != nil {
				return nil, syntaxErrorf(number, "%s has no sum", key)
			}
			if sum == 0 {
				continue
			}
			// Ids that Lustre cut short can repeat.
			traffic := jobs[id]
			if string(key) == "read_bytes" {
				traffic.Read += sum
			} else {
				traffic.Written += sum
			}
			jobs[id] = traffic
		}
	}
	if err := scanner.Err(); err != nil {
		return nil, err
	}
	if !recognised && !empty {
		return nil, errors.New(`there is no "job_stats:" line`)
	}
	return jobs, nil
}

// unquoteJobID undoes the quotes and \xNN escapes of newer releases. Users choose their job ids,
// and protobuf refuses a whole message for one string that is not UTF-8.
func unquoteJobID(id string) string {
	if strings.HasPrefix(id, `"`) {
		if plain, err := strconv.Unquote(id); err == nil {
			id = plain
		}
	}
	return strings.ToValidUTF8(id, "?")
}

// Recovering tells from the start of a target's recovery_status whether it still waits for its clients, and so
// serves nobody. The status INACTIVE means that there was nothing to recover.
func Recovering(text []byte) bool {
	words := strings.Fields(string(text))
	return len(words) > 1 && words[0] == "status:" && words[1] != "COMPLETE" && words[1] != "INACTIVE"
}
