package precreate

import (
	"fmt"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
)

// Report says what reading the layouts back showed.
type Report struct {
	Files     int `json:"files"`
	AsPlanned int `json:"as_planned"`
	// Existed counts the files that were there already and have another layout.
	Existed int `json:"existed"`
	// Failed counts the files that were left to Lustre's default, and Failure is the first reason.
	Failed  int    `json:"failed"`
	Failure string `json:"failure,omitempty"`
	// Deviations holds the files that are not as planned, with the OSTs that they have, if known.
	Deviations  []job.File `json:"deviations,omitempty"`
	RefusedOSTs []int      `json:"refused_osts,omitempty"`
}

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

func tally(targets []Target, outcomes []outcome) *Report {
	report := &Report{Files: len(targets)}
	for i, o := range outcomes {
		switch {
		case o.asPlanned:
			report.AsPlanned++
			continue
		case o.existed:
			report.Existed++
		case o.err != nil:
			if report.Failed++; report.Failure == "" {
				report.Failure = o.err.Error()
			}
		}
		file := targets[i].File
		report.Deviations = append(report.Deviations, job.File{Rank: file.Rank, Node: file.Node, OSTs: o.osts, StripeSize: o.stripeSize})
	}
	return report
}

// Number writes a count for people: "1,008".
func Number(n int) string { return message.NewPrinter(language.English).Sprint(n) }

// String returns one line, such as "1,006 of 1,008 as planned; 2 existed already".
func (r *Report) String() string {
	line := fmt.Sprintf("%s of %s as planned", Number(r.AsPlanned), Number(r.Files))
	if r.Existed > 0 {
		line += fmt.Sprintf("; %s existed already", Number(r.Existed))
	}
	if r.Failed > 0 {
		line += fmt.Sprintf("; %s left to Lustre (%s)", Number(r.Failed), r.Failure)
	}
	if len(r.RefusedOSTs) > 0 {
		line += "; refused by OST " + strings.Trim(fmt.Sprint(r.RefusedOSTs[:min(len(r.RefusedOSTs), 8)]), "[]")
		if len(r.RefusedOSTs) > 8 {
			line += fmt.Sprintf(" and %d more", len(r.RefusedOSTs)-8)
		}
	}
	return line
}

// Reporter names the report on one dump's files, so that a later report on them replaces it.
func Reporter(dump int) string { return fmt.Sprintf("dump%d", dump) }
