package collect

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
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
	jobs := map[string]*pb.JobRate{}
	for id, now := range j.last {
		before := last[id] // an entry that is new has started from zero
		if now == before || now.Read < before.Read || now.Written < before.Written {
			continue
		}
		says := format.Parse(id)
		job := jobs[says.Job]
		if job == nil {
			job = &pb.JobRate{JobId: says.Job}
			jobs[says.Job], view.Jobs = job, append(view.Jobs, job)
		}
		read, written := now.Read-before.Read, now.Written-before.Written
		job.ReadBytesPerSecond += float64(read) / seconds
		job.WrittenBytesPerSecond += float64(written) / seconds
		job.Bytes += read + written
	}
	slices.SortFunc(view.Jobs, func(a, b *pb.JobRate) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.JobId, b.JobId))
	})
	view.Jobs = view.Jobs[:min(len(view.Jobs), maxJobs)]
	return nil
}
