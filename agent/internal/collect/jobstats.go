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

// maxJobs bounds a report where job ids name single processes. The traffic of the quieter
// jobs still shows in the OST's own rates.
const maxJobs = 128

// jobCounters turns one OST's job_stats into rates.
type jobCounters struct {
	last map[string]lustre.Traffic // nil unless the last reading worked
	at   time.Time
}

func (j *jobCounters) read(root fs.FS, name string, view *pb.OstReport) error {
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
	for id, now := range j.last {
		before := last[id] // a job that is new has started from zero
		if now == before || now.Read < before.Read || now.Written < before.Written {
			continue
		}
		read, written := now.Read-before.Read, now.Written-before.Written
		view.Jobs = append(view.Jobs, &pb.JobRate{
			JobId:                 id,
			ReadBytesPerSecond:    float64(read) / seconds,
			WrittenBytesPerSecond: float64(written) / seconds,
			Bytes:                 read + written,
		})
	}
	slices.SortFunc(view.Jobs, func(a, b *pb.JobRate) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.JobId, b.JobId))
	})
	view.Jobs = view.Jobs[:min(len(view.Jobs), maxJobs)]
	return nil
}
