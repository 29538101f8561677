package allocation

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/textfile"
)

var (
	// A count of ranks as Slurm, MPICH and Open MPI write it: "n1*4", "n1:4", "n1 slots=4".
	counted = regexp.MustCompile(`^(.+)[*:](.*)$`)
	slots   = regexp.MustCompile(`\s+slots\s*=\s*`)
	options = regexp.MustCompile(`\s+[\w-]+\s*=\s*\S*`)
	// An entry ends at a space or at a comma outside brackets.
	entries = regexp.MustCompile(`(?:[^\s,\[]|\[[^\]]*\]?)+`)
)

// readHostfile reads a file that names each rank's node.
func readHostfile(path string) (Allocation, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return Allocation{}, err
	}
	var ranks []string
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		for _, entry := range entries.FindAllString(options.ReplaceAllString(slots.ReplaceAllString(line, ":"), ""), -1) {
			if ranks, err = appendEntry(ranks, entry); err != nil {
				return Allocation{}, textfile.Errorf(path, i+1, "%v", err)
			}
		}
	}
	if len(ranks) == 0 {
		return Allocation{}, fmt.Errorf("%s names no node; write one on each line", path)
	}
	return fromRanks(ranks)
}

func appendEntry(ranks []string, entry string) ([]string, error) {
	count := 1
	if match := counted.FindStringSubmatch(entry); match != nil {
		n, err := strconv.ParseUint(match[2], 10, 24)
		if err != nil {
			return nil, fmt.Errorf("%.40q is no number of ranks; write it like node1*4", match[2])
		}
		entry, count = match[1], int(n)
	}
	names, err := hostlist.Expand(entry)
	if err != nil {
		return nil, err
	}
	if len(ranks)+len(names)*count > job.MaxRanks {
		return nil, fmt.Errorf("the file holds more than %d ranks; check its counts", job.MaxRanks)
	}
	for _, name := range names {
		for range count {
			ranks = append(ranks, name)
		}
	}
	return ranks, nil
}
