package precreate

import (
	"fmt"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
)

// outcome is what became of one target.
type outcome struct {
	existed, asPlanned bool
	err                error
	// osts and stripeSize are those of the last extent that has objects.
	osts       []int
	stripeSize int64
}

func (o *outcome) readBack(target Target) {
	got, err := layout.Read(target.Path)
	if err != nil {
		if o.err == nil && !o.existed {
			o.err = err
		}
		return
	}
	o.asPlanned = matches(target.Layout, got)
	for _, extent := range got {
		if len(extent.OSTs) > 0 {
			o.osts, o.stripeSize = extent.OSTs, extent.Size
		}
	}
}

func count(targets []Target, outcomes []outcome) *tally.Report {
	report := &tally.Report{Files: len(targets)}
	for i, o := range outcomes {
		switch {
		case o.asPlanned:
			report.AsPlanned++
			continue
		case o.existed:
			report.Existed++
		case o.err != nil:
			report.Failed++
			if report.Failure == "" {
				report.Failure = o.err.Error()
			}
		}
		file := targets[i].File
		report.Deviations = append(report.Deviations, job.File{Rank: file.Rank, Node: file.Node, OSTs: o.osts, StripeSize: o.stripeSize})
	}
	return report
}

// Reporter names the report on one dump's files, so that a later report on them replaces it.
func Reporter(dump int) string { return fmt.Sprintf("dump%d", dump) }
