// Package why puts a job's summary into words: what held it back, the gravest first, each with its evidence and what to do.
package why

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/history"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/units"
)

// A fault of the storage is always told. Anything else must have held for a share of the job's busy time, or for long.
const leastShare, leastSeconds = 0.1, 60

// leastUnseen is the seconds for which servers may be silent without casting doubt. They do not all start to report at once.
const leastUnseen = 10

// noIO is the verdict on a booked job that job_stats has never shown.
const noIO = "job_stats shows no I/O of this job. If it did any, check that its nodes set jobid_var and that the servers' agents report."

// Answer is why a job was as fast as it was.
type Answer struct {
	Verdict string
	Causes  []Cause
}

// Cause is one thing that held a job back.
type Cause struct {
	history.Hold
	// Share is the part of the job's busy time in which it held.
	Share            float64
	Evidence, Remedy string

	// title ends the sentence "It was held back by".
	title string
}

// Explain names other jobs only for an administrator, since an id may hold a user's number and program.
func Explain(s *history.Summary, admin bool) (a Answer) {
	if s.First.IsZero() {
		return Answer{Verdict: noIO}
	}
	for _, hold := range s.Holds {
		c := Cause{Hold: hold, Share: min(hold.Seconds/max(s.BusySeconds, 1), 1)}
		if !admin {
			c.Neighbour = ""
		}
		fault := slices.Contains([]history.Kind{history.SlowOST, history.LostOST, history.LostRouter, history.Failover}, c.Kind)
		if fault || c.Share >= leastShare || c.Seconds >= leastSeconds {
			c.describe()
			a.Causes = append(a.Causes, c)
		}
	}
	slices.SortStableFunc(a.Causes, func(a, b Cause) int { return cmp.Compare(b.Gravity(), a.Gravity()) })
	storage := "Nothing was wrong with the storage"
	if s.UnseenSeconds >= max(leastShare*s.BusySeconds, leastUnseen) {
		storage = fmt.Sprintf("Whether the storage was well is unknown, since some OSTs' servers did not report for %s", duration(s.UnseenSeconds))
	}
	a.Verdict = verdict(a.Causes, storage)
	return a
}

// verdict takes what is to be said of the storage if no cause lies there.
func verdict(causes []Cause, storage string) string {
	if len(causes) == 0 {
		return storage + ", and nothing in the job's I/O stands out."
	}
	first := &causes[0]
	text := fmt.Sprintf("It was held back by %s, for %s.", first.title, first.extent())
	if first.Unsure {
		text = fmt.Sprintf("It may have been held back by %s.", first.title)
	}
	own := []history.Kind{history.FewStripes, history.SmallRequests, history.Metadata}
	if !slices.ContainsFunc(causes, func(c Cause) bool { return !slices.Contains(own, c.Kind) }) {
		text += " " + storage + "."
	}
	return text
}

func (c *Cause) extent() string {
	if c.Kind == history.LostOST { // A job that waits is not busy.
		return duration(c.Seconds)
	}
	return fmt.Sprintf("%s (%.0f%% of its I/O time)", duration(c.Seconds), 100*c.Share)
}

func duration(seconds float64) string {
	return (time.Duration(math.Round(seconds)) * time.Second).String()
}

func (c *Cause) describe() {
	target, _ := lustre.ParseTarget(c.Subject)
	switch c.Kind {
	case history.SlowOST:
		c.title = "the slow OST " + c.Subject
		c.Evidence = fmt.Sprintf("The job used %s while it was slow: %s.", c.Subject, c.Detail)
		if c.Unsure {
			c.Evidence = fmt.Sprintf("%s was found slow just after the job had used it: %s.", c.Subject, c.Detail)
		}
		c.Remedy = fmt.Sprintf("The site should check its disks; 'ostler osts list' says whether new files avoid it. "+
			"'lfs find DIR --ost %d' lists the files on it, and 'lfs migrate' moves them.", target.Index)
	case history.LostOST:
		c.title = "the outage of " + c.Subject
		c.Evidence = fmt.Sprintf("%s was out of service for %s, and the job used it just before and just after.", c.Subject, duration(c.Seconds))
		if c.Unsure {
			c.Evidence = c.Subject + " went out of service just after the job had used it."
		}
		c.Remedy = "The job can do nothing: I/O waits until the OST is back. The site should check its server."
	case history.Failover:
		c.title = "a failover to " + c.Subject
		c.Evidence = fmt.Sprintf("%s had taken over another server's OSTs, and was full at %s, of which the job had %s.", c.Subject, units.Rate(c.Figure), units.Rate(c.Own))
		c.Remedy = "The site should fail back. 'ostler run' keeps new files off a full server."
	case history.LostRouter:
		c.title = "the loss of router " + c.Subject
		c.Evidence = fmt.Sprintf("The job's nodes route through %s, which was %s.", c.Subject, c.Detail)
		if c.Unsure {
			c.Evidence = fmt.Sprintf("%s, a router to the job's OSTs, was %s. The job was not booked, so its nodes are unknown.", c.Subject, c.Detail)
		}
		c.Remedy = "The job can do nothing: LNet sends again through other routers. The site should look at 'ostler routers list'."
	case history.BusyNeighbour:
		c.describeNeighbour()
	case history.FewStripes:
		c.title = "too few stripes"
		c.Evidence = fmt.Sprintf("By itself it kept %s full, at %s, and made little use of the others.", c.Subject, units.Rate(c.Own))
		if c.Figure >= 1.5 {
			c.Evidence = fmt.Sprintf("By itself it kept %.0f OSTs full, such as %s, at %s in all, and made little use of the others.", c.Figure, c.Subject, units.Rate(c.Own))
		}
		c.Remedy = "Stripe its large files wider, with 'lfs setstripe -c COUNT DIR' before they are made, or start it with 'ostler run'."
	case history.SmallRequests:
		c.title = "small requests"
		c.Evidence = fmt.Sprintf("Its reads and writes reached the servers at %s each, %.0f a second.", units.Size(int64(math.Round(c.Figure))), c.Own)
		c.Remedy = "Read and write 1 MiB or more at a time, in order: buffer, use collective MPI-IO, and avoid O_DIRECT or a sync for small pieces."
	case history.Metadata:
		c.title = "metadata operations"
		c.Evidence = fmt.Sprintf("It made %.0f metadata operations a second, and moved little data for each.", c.Own)
		if c.Figure > 0 {
			c.Evidence += fmt.Sprintf(" Each took the server %.2g ms.", 1000*c.Figure)
		}
		c.Remedy = "Use fewer and larger files, keep them open, and avoid stat in loops. Put software and small inputs in an image or on the nodes."
	}
}

func (c *Cause) describeNeighbour() {
	rate := units.Rate
	c.Remedy = "Run at another time, or start it with 'ostler run', which keeps new files off busy OSTs."
	if history.IsMDT(c.Subject) {
		rate = func(operations float64) string { return fmt.Sprintf("%.0f operations a second", operations) }
		c.Remedy = "Run at another time, or work in a directory on another MDT ('lfs mkdir -i')."
	}
	c.title = "other jobs' load on " + c.Subject
	c.Evidence = fmt.Sprintf("%s was busy: other jobs had %s there, and this one %s.", c.Subject, rate(c.Figure), rate(c.Own))
	if c.Neighbour != "" {
		c.Evidence += fmt.Sprintf(" The busiest was job %q.", c.Neighbour)
	}
}
