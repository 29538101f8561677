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

// These bound a report where processes run outside any job. The work of the quieter jobs still shows
// in the target's own rates. An MDT serves far more of a machine's jobs than an OST does.
const (
	maxJobs         = 128
	maxMetadataJobs = 4096
)

// jobIDFormat reads the server's jobid_name. A server without the parameter, like one with the default,
// leaves ids to be read by their shape.
func jobIDFormat(root fs.FS) lustre.JobIDFormat {
	name, _ := readIn(root, lustreFolders, "jobid_name", 256)
	return lustre.NewJobIDFormat(string(name))
}

// jobCounters turns one target's job_stats into each job's work since the last reading.
type jobCounters struct {
	last map[string]lustre.Work // nil unless the last reading worked
	at   time.Time
}

// jobSum adds up the entries of one job.
type jobSum struct {
	lustre.Work
	id      string
	uid     *uint32
	hosts   map[string]bool
	busiest uint64 // the size of the entry that gave the user
}

// advance returns the jobs whose work has any size, the largest first, and the seconds since the last reading.
func (j *jobCounters) advance(root fs.FS, name string, format lustre.JobIDFormat, size func(lustre.Work) uint64) (sums []*jobSum, seconds float64, err error) {
	last, lastAt := j.last, j.at
	j.last = nil
	file, err := openIn(root, lustreFolders, name)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	j.at = time.Now()
	j.last, err = lustre.ParseJobStats(file)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", name, err)
	}
	seconds = j.at.Sub(lastAt).Seconds()
	if last == nil || seconds <= 0 {
		return nil, 0, nil
	}
	// A job may have an entry for each node or process, and Lustre drops each when it has been idle.
	// So the changes are taken entry by entry, and only then added up.
	jobs := map[string]*jobSum{}
	for id, now := range j.last {
		change, _ := now.Since(last[id]) // An entry that is new has started from zero.
		if size(change) == 0 {
			continue
		}
		says := format.Parse(id)
		if jobs[says.Job] == nil {
			jobs[says.Job] = &jobSum{id: says.Job}
			sums = append(sums, jobs[says.Job])
		}
		jobs[says.Job].add(says, change, size(change))
	}
	slices.SortFunc(sums, func(a, b *jobSum) int {
		return cmp.Or(cmp.Compare(size(b.Work), size(a.Work)), cmp.Compare(a.id, b.id))
	})
	return sums, seconds, nil
}

func (s *jobSum) add(id lustre.JobID, work lustre.Work, size uint64) {
	s.Work = s.Plus(work)
	// A job's prolog runs as root under the same id, so the first entry will not do.
	uid, err := strconv.ParseUint(id.User, 10, 32)
	if err == nil && size > s.busiest {
		s.uid, s.busiest = new(uint32(uid)), size
	}
	if id.Host != "" {
		if s.hosts == nil {
			s.hosts = map[string]bool{}
		}
		s.hosts[id.Host] = true
	}
}

// read adds the busiest jobs of an OST to its report.
func (j *jobCounters) read(root fs.FS, name string, format lustre.JobIDFormat, view *pb.OstReport) error {
	sums, seconds, err := j.advance(root, name, format, func(w lustre.Work) uint64 { return w.Read + w.Written })
	for _, s := range sums[:min(len(sums), maxJobs)] {
		view.Jobs = append(view.Jobs, &pb.JobRate{
			JobId: s.id, Uid: s.uid, Nodes: uint32(len(s.hosts)), Bytes: s.Read + s.Written, Requests: s.Requests,
			ReadBytesPerSecond: float64(s.Read) / seconds, WrittenBytesPerSecond: float64(s.Written) / seconds,
		})
	}
	return err
}
