package collect

import (
	"cmp"
	"errors"
	"io/fs"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// works is indexed as Lustre's pairs of counters are.
var works = [2]pb.OstWork{pb.OstWork_OST_WORK_READS, pb.OstWork_OST_WORK_WRITES}

// deepest is the last row of brw_stats' table of requests in flight, which also takes all that are above it.
const deepest = 31

// diskCounters times an OST's own disks. The times in obdfilter's stats will not do: a write's ends before it
// has reached them.
type diskCounters struct {
	last lustre.DiskStats
	at   time.Time // zero unless the last reading worked
	// commit is the number of the last transaction group that ZFS was seen to write, at commitAt.
	commit   uint64
	commitAt time.Time
}

// read takes the mean size of the reads and of the writes since the last reading, with 0 for unknown.
func (d *diskCounters) read(root fs.FS, name string, sizes [2]float64, view *pb.OstReport) error {
	for _, module := range storeModules {
		if flash, err := readNumber(root, module+name+"/nonrotational"); err == nil {
			view.Flash = new(flash != 0)
			break
		}
	}
	queues, err := d.readQueues(root, name)
	// Reads and writes wait for each other, so only the kind that took most of the time is judged, at the depth of both.
	main := 0
	if queues[1].seconds > queues[0].seconds {
		main = 1
	}
	if q := queues[main]; q.requests > 0 && sizes[main] > 0 && !q.deepBurst && !queues[1-main].deepBurst {
		view.Timings = append(view.Timings, &pb.OstTiming{
			Work: works[main], Requests: q.requests, Bytes: q.requests * sizes[main], Seconds: q.seconds,
			Depth: q.depth + queues[1-main].seconds/q.interval, IntervalSeconds: q.interval,
		})
	}
	return cmp.Or(optional(err), optional(d.readCommits(root, name, queues[0], view)))
}

// queue is the reads, or the writes, that the disks have finished in one interval.
type queue struct {
	requests, seconds, depth, interval float64
	// deepBurst says that the depth is unknown: it was beyond Lustre's table, but only for a part of the interval.
	deepBurst bool
}

func (d *diskCounters) readQueues(root fs.FS, name string) (queues [2]queue, err error) {
	var stats lustre.DiskStats
	for _, module := range storeModules {
		stats, err = readParsed(root, lustreFolders, module+name+"/brw_stats", lustre.ParseDiskStats)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	last, since := d.last, d.at
	d.at = time.Time{}
	if err != nil {
		return queues, err
	}
	d.last, d.at = stats, time.Now()
	if since.IsZero() || !d.at.After(since) {
		return queues, nil
	}
	for direction := range queues {
		times, timesKnown := growth(last.Milliseconds[direction], stats.Milliseconds[direction])
		depths, depthsKnown := growth(last.InFlight[direction], stats.InFlight[direction])
		if !timesKnown || !depthsKnown {
			return [2]queue{}, nil
		}
		queues[direction] = newQueue(times, depths, d.at.Sub(since).Seconds())
	}
	return queues, nil
}

// growth returns what was added to a histogram, which is unknown if it has been cleared.
func growth(before, after lustre.Histogram) (added lustre.Histogram, known bool) {
	for bucket, count := range before {
		if after[bucket] < count {
			return nil, false
		}
	}
	added = lustre.Histogram{}
	for bucket, count := range after {
		added[bucket] = count - before[bucket]
	}
	return added, true
}

func newQueue(times, depths lustre.Histogram, interval float64) queue {
	q := queue{interval: interval}
	for milliseconds, count := range times {
		// A row holds the times from half its label up to its label.
		q.requests, q.seconds = q.requests+float64(count), q.seconds+0.75e-3*float64(milliseconds)*float64(count)
	}
	var sent, sum, deep float64
	for depth, count := range depths {
		sent, sum = sent+float64(count), sum+float64(depth)*float64(count)
		if depth >= deepest {
			deep += float64(count)
		}
	}
	// Little's law gives the mean over the whole interval. That is the depth beyond the table, if no request found the disks idle.
	q.depth = max(sum/max(sent, 1), q.seconds/interval, 1)
	q.deepBurst = q.requests > 0 && deep > sent/4 && depths[1] > 0
	return q
}

// leastCommit is the size below which a transaction group takes as long as its fixed work does.
const leastCommit = 1 << 20

// readCommits times a ZFS pool's transaction groups, since brw_stats has no times for ZFS's writes.
func (d *diskCounters) readCommits(root fs.FS, name string, reads queue, view *pb.OstReport) error {
	folder, err := lustre.ZFSPoolFolder(root, name)
	if folder == "" {
		return err
	}
	commits, err := readParsed(root, []string{folder}, "txgs", lustre.ParseCommits)
	if len(commits) == 0 || commits[len(commits)-1].Number == d.commit {
		return err
	}
	last, since := d.commit, d.commitAt
	d.commit, d.commitAt = commits[len(commits)-1].Number, time.Now()
	timing := &pb.OstTiming{Work: pb.OstWork_OST_WORK_COMMITS, Depth: 1, IntervalSeconds: d.commitAt.Sub(since).Seconds()}
	if reads.requests > 0 {
		timing.Depth += reads.seconds / reads.interval
	}
	for _, commit := range commits {
		if commit.Number > last && commit.Bytes >= leastCommit {
			timing.Requests++
			timing.Bytes, timing.Seconds = timing.Bytes+float64(commit.Bytes), timing.Seconds+float64(commit.Nanoseconds)/1e9
		}
	}
	if !since.IsZero() && timing.Requests > 0 {
		view.Timings = append(view.Timings, timing)
	}
	return nil
}
