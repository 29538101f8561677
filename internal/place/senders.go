package place

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// A sender is a rank with a file of its own, or a run of one node's ranks within one shared file.

// findSenders fills in the request's senders, and for shared files their runs.
func (r *request) findSenders() (err error) {
	if !r.shared() {
		r.senders, err = r.spec.RankNodes()
		return err
	}
	runs, err := r.spec.Runs()
	for _, run := range runs {
		for run.Count > 0 {
			_, end := r.fileRanks(r.fileOfRank(run.First))
			part := run
			part.Count = min(run.Count, ceilDiv(end-run.First, run.Step))
			r.runs = append(r.runs, part)
			run.First, run.Count = run.First+part.Count*run.Step, run.Count-part.Count
		}
	}
	slices.SortFunc(r.runs, func(a, b job.Run) int { return a.First - b.First })
	r.fileRun = make([]int32, r.files+1)
	for i, run := range r.runs {
		r.senders = append(r.senders, run.Node)
		r.fileRun[r.fileOfRank(run.First)+1] = int32(i + 1)
	}
	return err
}

// fileRanks returns the ranks of a file, from first up to end.
func (r *request) fileRanks(file int) (first, end int) {
	if r.ranks == r.files {
		return file, file + 1
	}
	return job.FirstRank(file, r.files, r.ranks), job.FirstRank(file+1, r.files, r.ranks)
}

func (r *request) fileOfRank(rank int) int { return rank * r.files / r.ranks }

// fileSenders returns the senders of a file, from first up to end.
func (r *request) fileSenders(file int) (first, end int) {
	if !r.shared() {
		return file, file + 1
	}
	return int(r.fileRun[file]), int(r.fileRun[file+1])
}

// ranksOf is the number of ranks that a sender stands for.
func (r *request) ranksOf(sender int) int {
	if !r.shared() {
		return 1
	}
	return r.runs[sender].Count
}

// senderOf returns the sender that stands for a rank.
func (r *request) senderOf(rank int) int {
	if !r.shared() {
		return rank
	}
	first, end := r.fileSenders(r.fileOfRank(rank))
	return first + slices.IndexFunc(r.runs[first:end], func(run job.Run) bool {
		return rank >= run.First && (rank-run.First)%run.Step == 0 && (rank-run.First)/run.Step < run.Count
	})
}

// sendersOn returns each sender's node, given the job's nodes or its chosen writers.
func (r *request) sendersOn(nodes []site.NodeID) []site.NodeID {
	on := make([]site.NodeID, len(r.senders))
	for sender, at := range r.senders {
		on[sender] = nodes[at]
	}
	return on
}

// writing is the most nodes that do I/O.
func (r *request) writing() int { return min(cmp.Or(r.spec.Writers, len(r.nodes)), r.ranks) }

// fileSize is the size of the largest file, which is the first.
func (r *request) fileSize() int64 {
	_, end := r.fileRanks(0)
	return int64(end) * r.spec.BytesPerRank
}
