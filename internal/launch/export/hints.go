package export

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

const (
	// romioLimit is how much of a hints file ROMIO reads.
	romioLimit = 4096
	// valueLimit is Open MPI's bound on a hint's value; MPICH's is 1,024. A value that reaches it aborts the job.
	valueLimit = 256
	// maxUnit is the largest stripe size that fits in the int in which ROMIO keeps it.
	maxUnit = 1<<31 - 64<<10
)

// Hints is an advice as far as MPI-IO's hints can say it.
type Hints struct {
	// Lost says in words what they cannot.
	Lost []string

	values  []Variable
	writers []string
}

var plainName = regexp.MustCompile(`^[\w.-]+$`)

// NewHints takes the hints from an advice's first file.
func NewHints(advice *job.Advice) Hints {
	var h Hints
	if advice.Abstain || len(advice.Files) == 0 || len(advice.Files[0].OSTs) == 0 {
		h.Lost = []string{"there are no hints, since Lustre's default will do"}
		return h
	}
	file := advice.Files[0]
	distinct := len(slices.Compact(slices.Sorted(slices.Values(file.OSTs))))
	unit := file.StripeSize
	if unit > maxUnit {
		unit = 1 << 30
	}
	h.values = []Variable{{"striping_factor", strconv.Itoa(distinct)}, {"striping_unit", strconv.FormatInt(unit, 10)}}
	lose := func(lost bool, what string) {
		if lost {
			h.Lost = append(h.Lost, "hints cannot "+what)
		}
	}
	lose(unit != file.StripeSize, "give a stripe size of 2 GiB or more, so they give 1 GiB")
	if len(advice.Files) == 1 {
		// MPICH renamed the key in 4.2, and ignores the one that it does not know.
		start := strconv.Itoa(file.OSTs[0])
		h.values = append(h.values, Variable{"start_iodevice", start}, Variable{"romio_lustre_start_iodevice", start})
		lose(len(file.OSTs) > 1, "list OSTs: Lustre takes the next ones after OST "+start+"; create the file first to get the advised ones")
	}
	lose(len(advice.Files) > 1, "differ from file to file, so Lustre chooses the OSTs; create the files first to get the advised ones")
	lose(distinct < len(file.OSTs), "put several stripes on one OST")
	lose(len(file.Components) > 0, "give a progressive layout, and replace the site's with a plain one")
	lose(advice.Pool != "", "name the pool")
	h.writers, _ = hostlist.Expand(advice.Writers) // a faulty list names no aggregators
	if len(h.writers) > 0 {
		h.values = append(h.values, Variable{"cb_nodes", strconv.Itoa(len(h.writers))})
	}
	return h
}

// ROMIO returns a file for ROMIO_HINTS. Since that hides the site's own file, the site's text follows where it fits.
func (h *Hints) ROMIO(site string) string {
	var text string
	for _, v := range h.values {
		text += v.Name + " " + v.Value + "\n"
	}
	if len(h.writers) > 0 {
		// Without the wildcard an open fails where MPI knows the nodes by other names.
		list := strings.Join(h.writers, ":1,") + ":1,*:1"
		if len(list) < valueLimit && plainName.MatchString(strings.Join(h.writers, "")) {
			text += "cb_config_list " + list + "\n"
		} else {
			h.Lost = append(h.Lost, fmt.Sprintf("hints cannot name these aggregators in the %d bytes that MPI allows a value", valueLimit-1))
		}
	}
	for line := range strings.Lines(site) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' && len(text)+len(line)+1 < romioLimit {
			text += line + "\n"
		}
	}
	return text
}

// Cray returns a value for MPICH_MPIIO_HINTS, for the files whose names match a shell pattern.
func (h *Hints) Cray(pattern string) string {
	if len(h.values) == 0 {
		return ""
	}
	if len(h.writers) > 0 {
		h.Lost = append(h.Lost, "Cray's hints cannot name the aggregators, only count them")
	}
	text := "*" + strings.TrimLeft(craySyntax.ReplaceAllString(pattern, "*"), "*")
	for _, v := range h.values {
		text += ":" + v.Name + "=" + v.Value
	}
	return text
}

var craySyntax = regexp.MustCompile(`[^\w.+*-]+`)
