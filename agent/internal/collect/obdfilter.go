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

// mourning is how long a server reports an OST that it has lost as inactive. By then the MDS, a client
// or the failover partner has spoken for it, and this server's word would only stand in their way.
const mourning = 10 * time.Minute

// obdfilter reads the state and the load of the OSTs that this node serves.
type obdfilter struct {
	osts map[string]*servedOST
}

type servedOST struct {
	target              lustre.Target
	seen                time.Time
	read, written, busy counter
	jobs                jobCounters
	exports             exportCounters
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
	// A server without the parameter, like one with the default, leaves ids to be read by their shape.
	jobidName, _ := readIn(node.Root, lustreFolders, "jobid_name", 256)
	format := lustre.NewJobIDFormat(string(jobidName))
	var failure, jobsFailure error
	served := 0
	for _, name := range slices.Sorted(maps.Keys(o.osts)) {
		ost := o.osts[name]
		if now.Sub(ost.seen) > mourning {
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
		failure = cmp.Or(failure, ost.readLoad(node.Root, folder, view))
		jobsFailure = cmp.Or(jobsFailure, ost.jobs.read(node.Root, folder+"job_stats", format, view))
		ost.exports.read(node.Root, folder, maxExports/len(o.osts), view)
		failure = cmp.Or(failure, readServedState(node.Root, folder, view), readSpace(node.Root, name, view))
	}
	switch {
	case served == 0:
		return absent("this node serves no OST")
	case failure == nil && errors.Is(jobsFailure, fs.ErrNotExist):
		return remark("there is no job_stats file, so a job's own traffic cannot be told from others'")
	}
	return unexpected(cmp.Or(failure, jobsFailure))
}

func newOSTReport(target lustre.Target, witness pb.OstWitness) *pb.OstReport {
	return &pb.OstReport{Filesystem: strings.ToValidUTF8(target.Filesystem, "?"), Index: uint32(target.Index), Witness: witness}
}

func (s *servedOST) readLoad(root fs.FS, folder string, view *pb.OstReport) error {
	stats, err := readParsed(root, lustreFolders, folder+"stats", lustre.ParseStats)
	if err != nil {
		return err
	}
	now := time.Now()
	read, seconds, readKnown := s.read.advance(stats.Read, now)
	written, _, writtenKnown := s.written.advance(stats.Written, now)
	microseconds, _, _ := s.busy.advance(stats.Microseconds, now)
	// The counters are cleared together, so one that fell discredits the other.
	if !readKnown || !writtenKnown {
		return nil
	}
	view.ReadBytesPerSecond, view.WrittenBytesPerSecond = new(float64(read)/seconds), new(float64(written)/seconds)
	if mebibytes := (float64(read) + float64(written)) / (1 << 20); mebibytes >= 1 && microseconds > 0 {
		view.SecondsPerMebibyte = new(float64(microseconds) / 1e6 / mebibytes)
	}
	return nil
}

// servedFaults lists the parameters that take an OST out of use when set, the gravest first.
var servedFaults = []struct {
	parameter string
	state     pb.OstState
}{
	{"readonly", pb.OstState_OST_STATE_READ_ONLY},
	{"no_create", pb.OstState_OST_STATE_CLOSED},
	{"no_precreate", pb.OstState_OST_STATE_CLOSED}, // its name up to Lustre 2.15
	{"degraded", pb.OstState_OST_STATE_DEGRADED},
}

func readServedState(root fs.FS, folder string, view *pb.OstReport) error {
	if sync, err := readNumber(root, folder+"sync_journal"); err == nil {
		view.SyncJournal = new(sync != 0)
	}
	recovery, _ := readIn(root, lustreFolders, folder+"recovery_status", 64)
	if lustre.Recovering(recovery) {
		view.State = pb.OstState_OST_STATE_INACTIVE
		return nil
	}
	for _, fault := range servedFaults {
		value, err := readNumber(root, folder+fault.parameter)
		if optional(err) != nil {
			return err
		}
		if value != 0 {
			view.State = fault.state
			return nil
		}
	}
	view.State = pb.OstState_OST_STATE_ACTIVE
	return nil
}

// readSpace looks under the OST and under its backing store, since releases differ in which has the figures.
func readSpace(root fs.FS, name string, view *pb.OstReport) error {
	var failure error
	for size, field := range map[string]**uint64{"kbytestotal": &view.CapacityBytes, "kbytesavail": &view.AvailableBytes} {
		for _, module := range []string{"obdfilter/", "osd-ldiskfs/", "osd-zfs/"} {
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
