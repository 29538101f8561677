package lustre

import "strings"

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

// Recovering tells from the start of a target's recovery_status whether it still waits for its clients, and so
// serves nobody. The status INACTIVE means that there was nothing to recover.
func Recovering(text []byte) bool {
	words := strings.Fields(string(text))
	return len(words) > 1 && words[0] == "status:" && words[1] != "COMPLETE" && words[1] != "INACTIVE"
}
