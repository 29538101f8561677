package simnode

import (
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/site"
)

// depth is the number of requests that clients keep in flight at an OST while they use it.
const depth = 8

// disks gives an OST's requests their times.
type disks struct {
	// slowness is 0 for disks that are as fast as the site says.
	slowness float64
	// earlier holds the reads and writes from before the last change of slowness, by their row in brw_stats.
	earlier map[uint64][2]uint64
}

// SetSlowness makes an OST's requests take so many times as long as the site's bandwidth gives.
// The caller lowers the loads to match.
func (m *Machine) SetSlowness(id site.OSTID, slowness float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.osts[id].disks = disks{slowness, m.times(id, time.Now())}
}

// times counts an OST's reads and writes by the milliseconds that they took, rounded up to a power of two.
func (m *Machine) times(id site.OSTID, now time.Time) map[uint64][2]uint64 {
	o, rows := &m.osts[id], map[uint64][2]uint64{}
	maps.Copy(rows, o.earlier)
	milliseconds := 1e3 * max(o.slowness, 1) * depth * messageSize / m.Site.OSTs[id].Bandwidth
	row := uint64(math.Exp2(max(math.Ceil(math.Log2(milliseconds)), 0)))
	counts := [2]uint64{o.read.read(now) / messageSize, o.written.read(now) / messageSize}
	for other, earlier := range rows {
		if other != row {
			counts[0], counts[1] = counts[0]-earlier[0], counts[1]-earlier[1]
		}
	}
	rows[row] = counts
	return rows
}

func (m *Machine) brwStats(id site.OSTID, now time.Time) []byte {
	const row = "%d:\t\t%d 0 0 | %d 0 0\n"
	o, times := &m.osts[id], m.times(id, now)
	text := fmt.Appendf(nil, "snapshot_time: %d\n\ndisk I/Os in flight ios %% cum %% | ios %% cum %%\n", now.Unix())
	text = fmt.Appendf(text, row, depth, o.read.read(now)/messageSize, o.written.read(now)/messageSize)
	text = append(text, "\nI/O time (1/1000s) ios % cum % | ios % cum %\n"...)
	for _, milliseconds := range slices.Sorted(maps.Keys(times)) {
		text = fmt.Appendf(text, row, milliseconds, times[milliseconds][0], times[milliseconds][1])
	}
	return text
}

// Set implements lustre.Setter, for the flags degraded and no_create of the OSTs that the node serves.
func (n *Node) Set(name, value string) error {
	m := n.machine
	device, parameter, _ := strings.Cut(strings.TrimPrefix(name, "sys/fs/lustre/obdfilter/"), "/")
	id, found := m.findOST(device)
	if !found || m.Site.OSTs[id].Server != n.server || parameter != "degraded" && parameter != "no_create" {
		return &fs.PathError{Op: "write", Path: name, Err: fs.ErrNotExist}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if parameter == "degraded" {
		m.osts[id].degraded = value != "0"
	} else {
		m.osts[id].closed = value != "0"
	}
	return nil
}
