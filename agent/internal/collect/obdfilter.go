package collect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// reportLostFor is how long a server goes on reporting an OST that it no longer serves, as inactive. By then the MDS, a
// client or the failover partner has reported the OST's state, and this server's report could only contradict theirs.
const reportLostFor = 10 * time.Minute

// obdfilter reads the state and the load of the OSTs that this node serves.
type obdfilter struct {
	osts map[string]*servedOST
}

type servedOST struct {
	target        lustre.Target
	seen          time.Time
	read, written counter
	last          lustre.Stats
	disks         diskCounters
	jobs          jobCounters
	exports       exportCounters
}

func (o *obdfilter) collect(_ context.Context, node *Node, report *pb.Report) error {
	names, err := listIn(node.Root, "obdfilter")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if o.osts == nil {
		o.osts = map[string]*servedOST{}
	}
	now := time.Now()
	for _, name := range names {
		if target, ok := lustre.ParseTarget(name); ok && target.Kind == lustre.KindOST {
			if o.osts[name] == nil {
				o.osts[name] = &servedOST{target: target}
			}
			o.osts[name].seen = now
		}
	}
	format := jobIDFormat(node.Root)
	var failure, jobsFailure error
	served := 0
	for _, name := range slices.Sorted(maps.Keys(o.osts)) {
		ost := o.osts[name]
		if now.Sub(ost.seen) > reportLostFor {
			delete(o.osts, name)
			continue
		}
		view := newOSTReport(ost.target, pb.OstWitness_OST_WITNESS_SERVER)
		report.Osts = append(report.Osts, view)
		if !ost.seen.Equal(now) {
			view.State, *ost = pb.OstState_OST_STATE_INACTIVE, servedOST{target: ost.target, seen: ost.seen}
			continue
		}
		served++
		folder := "obdfilter/" + name + "/"
		// The jobs' counters are read straight after the OST's, so that both cover the same time.
		sizes, loadErr := ost.readLoad(node.Root, folder, view)
		jobsFailure = cmp.Or(jobsFailure, ost.jobs.read(node.Root, folder+"job_stats", format, view))
		ost.exports.read(node.Root, folder, maxExports/len(o.osts), view)
		failure = cmp.Or(failure, loadErr, ost.disks.read(node.Root, name, sizes, view), readServedState(node, name, view), readSpace(node.Root, name, view))
	}
	switch {
	case served == 0:
		return absent("this node serves no OST")
	case failure == nil && errors.Is(jobsFailure, fs.ErrNotExist):
		return remark("there is no job_stats file, so a job's own traffic cannot be told from others'")
	}
	return unexpected(cmp.Or(failure, jobsFailure))
}

func newOSTReport(target lustre.Target, source pb.OstWitness) *pb.OstReport {
	return &pb.OstReport{Filesystem: strings.ToValidUTF8(target.Filesystem, "?"), Index: uint32(target.Index), Witness: source}
}

// readLoad also returns the mean size of the reads and of the writes since the last reading, with 0 for unknown.
func (s *servedOST) readLoad(root fs.FS, folder string, view *pb.OstReport) (sizes [2]float64, err error) {
	stats, err := readParsed(root, lustreFolders, folder+"stats", lustre.ParseStats)
	if err != nil {
		return sizes, err
	}
	now, last := time.Now(), s.last
	s.last = stats
	read, seconds, readKnown := s.read.advance(stats.Traffic().Read, now)
	written, _, writtenKnown := s.written.advance(stats.Traffic().Written, now)
	// The counters are cleared together, so one that fell discredits the other.
	if !readKnown || !writtenKnown {
		return sizes, nil
	}
	view.ReadBytesPerSecond, view.WrittenBytesPerSecond = new(float64(read)/seconds), new(float64(written)/seconds)
	for direction := range sizes {
		requests, bytes := increase(last[direction], stats[direction])
		sizes[direction] = bytes / max(requests, 1)
	}
	return sizes, nil
}

func readServedState(node *Node, name string, view *pb.OstReport) (err error) {
	folder := "obdfilter/" + name + "/"
	if sync, err := readNumber(node.Root, folder+"sync_journal"); err == nil {
		view.SyncJournal = new(sync != 0)
	}
	var degradedErr, closedErr error
	view.Degraded, degradedErr = readFlag(node, name, "degraded")
	view.NoCreate, closedErr = readFlag(node, name, "no_create", "no_precreate") // The second is its name up to Lustre 2.15.
	readOnly, readOnlyErr := readNumber(node.Root, folder+"readonly")
	recovery, _ := readIn(node.Root, lustreFolders, folder+"recovery_status", 64)
	err = cmp.Or(optional(readOnlyErr), closedErr, degradedErr)
	switch {
	case lustre.Recovering(recovery):
		view.State = pb.OstState_OST_STATE_INACTIVE
	case readOnly != 0:
		view.State = pb.OstState_OST_STATE_READ_ONLY
	case view.NoCreate > pb.OstFlag_OST_FLAG_CLEAR:
		view.State = pb.OstState_OST_STATE_CLOSED
	case view.Degraded > pb.OstFlag_OST_FLAG_CLEAR:
		view.State = pb.OstState_OST_STATE_DEGRADED
	case err == nil:
		view.State = pb.OstState_OST_STATE_ACTIVE
	}
	return err
}

// readFlag reads the first of a flag's names that exists, and says who has set it.
func readFlag(node *Node, ost string, names ...string) (pb.OstFlag, error) {
	owner := func() pb.OstFlag {
		if node.Owner == nil {
			return pb.OstFlag_OST_FLAG_FOREIGN
		}
		return node.Owner(ost, names[0])
	}
	// The agent may set or clear its flag meanwhile, which must not then be taken for somebody else's.
	before := owner()
	for _, name := range names {
		value, err := readNumber(node.Root, "obdfilter/"+ost+"/"+name)
		switch {
		case optional(err) != nil:
			return pb.OstFlag_OST_FLAG_UNSPECIFIED, err
		case err != nil:
		case value == 0:
			return pb.OstFlag_OST_FLAG_CLEAR, nil
		case before != pb.OstFlag_OST_FLAG_FOREIGN:
			return before, nil
		default:
			return owner(), nil
		}
	}
	return pb.OstFlag_OST_FLAG_UNSPECIFIED, nil
}

// storeModules lists where the figures of an OST's backing store may be. Older releases have them under the OST itself.
var storeModules = []string{"obdfilter/", "osd-ldiskfs/", "osd-zfs/", "osd-wbcfs/"}

func readSpace(root fs.FS, name string, view *pb.OstReport) error {
	var failure error
	for size, field := range map[string]**uint64{"kbytestotal": &view.CapacityBytes, "kbytesavail": &view.AvailableBytes} {
		for _, module := range storeModules {
			kibibytes, err := readNumber(root, module+name+"/"+size)
			if err == nil && kibibytes >= 0 {
				*field = new(uint64(kibibytes) << 10)
				break
			}
			failure = cmp.Or(failure, optional(err))
		}
	}
	return failure
}
