package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	maxMDTs = 1024
	// maxOperations is far more than an MDT does in a second.
	maxOperations = 1e9
)

// MDT is the load of a metadata target. The site does not list them, so one is known for as long as it reports.
type MDT struct {
	Filesystem string
	Index      int
	// Operations is all of its metadata operations in a second, and Jobs the busiest jobs' part of them.
	Operations float64
	Jobs       []JobOperations
	// Server is set by the tracker.
	Server     site.ServerID
	measuredAt time.Time
}

// JobOperations is one job's part of an MDT's load, from job_stats.
type JobOperations struct {
	ID  string
	UID *uint32
	// Rate is its operations in a second. Count is how many it made since the last report, and Seconds
	// how long the server took over those, or 0 if that is unknown.
	Rate, Count, Seconds float64
}

// takeMDTs keeps the loads of a server's metadata targets, and counts each job's operations for the next snapshot.
func (t *Tracker) takeMDTs(now time.Time, n *Node, reports []MDT) (err error) {
	for _, m := range reports {
		fs := t.site.Filesystem(m.Filesystem)
		if fs == nil {
			continue
		}
		at, found := slices.BinarySearchFunc(t.mdts, m, func(a, b MDT) int {
			return cmp.Or(cmp.Compare(a.Filesystem, b.Filesystem), cmp.Compare(a.Index, b.Index))
		})
		fault := cmp.Or(checkMDS(n, fs), m.check())
		if !found && len(t.mdts) >= maxMDTs {
			fault = fmt.Errorf("the site has more than %d MDTs", maxMDTs)
		}
		if fault != nil {
			err = cmp.Or(err, fault)
			continue
		}
		m.Server, m.measuredAt = n.Server, now
		var ofJobs float64
		for _, job := range m.Jobs {
			ofJobs += job.Rate
			t.operations[job.ID] += job.Count
		}
		m.Operations = max(m.Operations, ofJobs)
		if found {
			t.mdts[at] = m
		} else {
			t.mdts = slices.Insert(t.mdts, at, m)
		}
	}
	return err
}

func (m *MDT) check() error {
	sane := func(figure float64) bool { return figure >= 0 && figure <= maxOperations }
	faulty := func(job JobOperations) bool {
		return len(job.ID) > maxText || !sane(job.Rate) || !sane(job.Count) || !sane(job.Seconds)
	}
	if !sane(m.Operations) || len(m.Jobs) > maxJobsPerTarget || slices.ContainsFunc(m.Jobs, faulty) {
		return fmt.Errorf("the figures of MDT %d of %s make no sense", m.Index, m.Filesystem)
	}
	return nil
}
