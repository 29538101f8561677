package allocation

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/textfile"
)

var (
	// A count of ranks as Slurm, MPICH and Open MPI write it: "n1*4", "n1:4", "n1 slots=4".
	counted     = regexp.MustCompile(`^(.+)[*:](.*)$`)
	slots       = regexp.MustCompile(`\s+(?:slots|cpus?|count)\s*=\s*`)
	hostOptions = regexp.MustCompile(`\s+[\w-]+\s*=\s*\S*`)
	// An entry ends at a space or at a comma outside brackets.
	entries = regexp.MustCompile(`(?:[^\s,\[]|\[[^\]]*\]?)+`)
)

// host is one entry of a host file, or of a list on a command line.
type host struct {
	name  string
	slots int
	// counted says that the entry gave its slots. Otherwise it has one, or what its launcher makes of it.
	counted bool
}

// hosts is a list of entries, in which a node may stand more than once.
type hosts struct {
	entries []host
	slots   int
}

func readHostfile(path string) (list hosts, err error) {
	text, err := textfile.Read(path)
	if err != nil {
		return list, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := list.add(hostOptions.ReplaceAllString(slots.ReplaceAllString(line, ":"), "")); err != nil {
			return list, textfile.Errorf(path, i+1, "%v", err)
		}
	}
	if list.slots == 0 {
		return list, fmt.Errorf("%s names no node; write one on each line", path)
	}
	return list, nil
}

// add reads entries such as "n1:2,n[3-4]".
func (h *hosts) add(text string) error {
	for _, entry := range entries.FindAllString(text, -1) {
		count, match := 1, counted.FindStringSubmatch(entry)
		if match != nil {
			n, err := strconv.ParseUint(match[2], 10, 24)
			if err != nil {
				return fmt.Errorf("%.40q is no number of ranks; write it like node1*4", match[2])
			}
			entry, count = match[1], int(n)
		}
		// Open MPI takes user@node.
		names, err := hostlist.Expand(entry[strings.IndexByte(entry, '@')+1:])
		if err != nil {
			return err
		}
		h.slots += len(names) * count
		if h.slots > job.MaxRanks || len(h.entries) > job.MaxRanks {
			return fmt.Errorf("the list holds more than %d ranks; check its counts", job.MaxRanks)
		}
		for _, name := range names {
			h.entries = append(h.entries, host{name, count, match != nil})
		}
	}
	return nil
}

// ranks returns each entry's name once for each of its slots.
func (h *hosts) ranks() []string {
	ranks := make([]string, 0, h.slots)
	for _, entry := range h.entries {
		for range entry.slots {
			ranks = append(ranks, entry.name)
		}
	}
	return ranks
}

// shorten gives the entries the names that the site knows, and returns how the list spelt them.
// A name loses its domain, unless Slurm itself calls the node so.
func (h *hosts) shorten(env func(string) string) (spelling map[string]string) {
	slurms, _ := hostlist.Expand(env("SLURM_JOB_NODELIST")) // outside Slurm there are none
	slices.Sort(slurms)
	spelling = map[string]string{}
	for i, entry := range h.entries {
		name := entry.name
		if name == "localhost" {
			name = thisNode(env)
		}
		_, exact := slices.BinarySearch(slurms, name)
		if _, err := netip.ParseAddr(name); err != nil && !exact {
			name, _, _ = strings.Cut(name, ".")
		}
		h.entries[i].name, spelling[name] = name, entry.name
	}
	return spelling
}

func thisNode(env func(string) string) string {
	name, _ := os.Hostname() // the controller refuses an empty name
	name, _, _ = strings.Cut(name, ".")
	return cmp.Or(env("SLURMD_NODENAME"), name)
}

// fromHostfile reads a file that names each rank's node.
func (s Source) fromHostfile(path string) (Allocation, error) {
	list, err := readHostfile(path)
	if err != nil {
		return Allocation{}, err
	}
	spelling := list.shorten(s.Getenv)
	a, err := fromRanks(list.ranks())
	a.Spelling = spelling
	return a, err
}
