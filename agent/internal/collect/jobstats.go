package collect

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxJobs bounds a report where processes run outside any job. The traffic of the quieter
// jobs still shows in the OST's own rates.
const maxJobs = 128

// jobCounters turns one OST's job_stats into rates.
type jobCounters struct {
	last map[string]lustre.Traffic // nil unless the last reading worked
	at   time.Time
}

func (j *jobCounters) read(root fs.FS, name string, format lustre.JobIDFormat, view *pb.OstReport) error {
	last, lastAt := j.last, j.at
	j.last = nil
	file, err := openIn(root, lustreFolders, name)
	if err != nil {
		return err
	}
	defer file.Close()
	j.at = time.Now()
	if j.last, err = lustre.ParseJobStats(file); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	seconds := j.at.Sub(lastAt).Seconds()
	if last == nil || seconds <= 0 {
		return nil
	}
	// A job may have an entry for each node or process, and Lustre drops each when it has been idle.
	// So the changes are taken entry by entry, and only then added up.
	jobs := map[string]*jobSum{}
	for id, now := range j.last {
		before := last[id] // an entry that is new has started from zero
		if now == before || now.Read < before.Read || now.Written < before.Written {
			continue
		}
		says := format.Parse(id)
		if jobs[says.Job] == nil {
			jobs[says.Job] = &jobSum{rate: &pb.JobRate{JobId: says.Job}}
			view.Jobs = append(view.Jobs, jobs[says.Job].rate)
		}
		jobs[says.Job].add(says, now.Read-before.Read, now.Written-before.Written, seconds)
	}
	slices.SortFunc(view.Jobs, func(a, b *pb.JobRate) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.JobId, b.JobId))
	})
	view.Jobs = view.Jobs[:min(len(view.Jobs), maxJobs)]
	return nil
}

// jobSum adds up the entries of one job.
type jobSum struct {
	rate    *pb.JobRate
	hosts   map[string]bool
	busiest uint64 // the bytes of the entry that gave the user
}

func (s *jobSum) add(id lustre.JobID, read, written uint64, seconds float64) {
	s.rate.ReadBytesPerSecond += float64(read) / seconds
	s.rate.WrittenBytesPerSecond += float64(written) / seconds
	s.rate.Bytes += read + written
	// A job's prolog runs as root under the same id, so the first entry will not do.
	uid, err := strconv.ParseUint(id.User, 10, 32)
	if err == nil && read+written > s.busiest {
		s.rate.Uid, s.busiest = new(uint32(uid)), read+written
	}
	if id.Host != "" {
		if s.hosts == nil {
			s.hosts = map[string]bool{}
		}
		s.hosts[id.Host] = true
		s.rate.Nodes = uint32(len(s.hosts))
	}
}
