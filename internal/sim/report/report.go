// Package report writes the results of a simulation for people: as text, or as one HTML file that needs no other.
package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// Report is a simulation's results, ready to write.
type Report struct {
	title, summary string
	// conclusion and basis open the HTML: what the figures mean, and what they rest on.
	conclusion, basis []string
	tables            []table
	notes             []string
	// subject is what the curves show the completion of.
	subject string
	curves  []curve
	busy    table
	explain bool
}

type table struct {
	Head []string
	Rows [][]string
}

func (t *table) add(cells ...string) { t.Rows = append(t.Rows, cells) }

type curve struct {
	name    string
	seconds []float64
}

// OfJob reports on one job that ran on a state. With explain, the text lists the busiest resources, as the HTML always does.
func OfJob(c *sim.Comparison, state *site.State, explain bool) *Report {
	first := c.Results[0]
	r := &Report{
		title: "One job on " + c.Site, subject: "writers", explain: explain,
		summary: fmt.Sprintf("%d ranks of a job on %d nodes of %s move %s. Modelled, with %s arbitration; median of %d runs.",
			c.Ranks, c.Nodes, c.Site, units.Size(int64(first.Bytes)), c.Arbitration, len(first.Runs)),
		notes: []string{
			"Gain is over the first row. Advised is the range that the planner claims over the default on the same routes.",
			"Spread is the runs' standard deviation over their mean.",
		},
	}
	t := table{Head: []string{"Routes", "Strategy", "Bandwidth", "Gain", "Advised", "Spread", "Worst run", "First done", "Slowest writer", "Busiest link"}}
	for _, result := range c.Results {
		link, name := "-", label(result.Policy, result.Strategy)
		if len(result.BusiestLinks) > 0 {
			link = strings.TrimPrefix(result.BusiestLinks[0].Resource, "link ") + ", " + percent(result.BusiestLinks[0].Utilization)
		}
		t.add(string(result.Policy), string(result.Strategy), units.Rate(result.Rate), fmt.Sprintf("%.2fx", result.Rate/first.Rate), advised(result.Advised),
			percent(result.Spread), units.Rate(slices.Min(result.Runs)), seconds(result.Completion[0]),
			seconds(result.Slowest.Seconds)+" on "+result.Slowest.Node, link)
		if result.Abstained {
			r.notes = append(r.notes, name+" finds too little to gain, and leaves the job to Lustre's default.")
		}
		if result.Displaced > 0 {
			r.notes = append(r.notes, fmt.Sprintf("%s takes %s from other traffic, summed over the resources that they share.", name, units.Rate(result.Displaced)))
		}
		r.addCurve(name, result.Completion, result.BusiestLinks, result.BusiestOther)
	}
	r.tables, r.conclusion, r.basis = []table{t}, concludeJob(c), basis(state, "The job does nothing but this I/O, and all of its ranks start together.")
	return r
}

// OfTrace reports on a trace of jobs.
func OfTrace(c *sim.TraceComparison, state *site.State) *Report {
	r := &Report{
		title: "A trace of jobs on " + c.Site, subject: "I/O phases",
		summary: fmt.Sprintf("%d jobs on %s write %s a node to %s every %.0f s and at their end: %d I/O phases. Modelled, with %s arbitration.",
			c.Jobs, c.Site, units.Size(c.BytesPerNode), c.Filesystem, c.Interval, c.Phases, c.Arbitration),
		notes: []string{
			fmt.Sprintf("Faster and slower count phases whose time differs by over %.0f%% from the same phase under the first row.", 100*sim.Noticeable),
			"Fill spread is the standard deviation of the OSTs' bytes over their mean, and fullest is over that mean too.",
		},
	}
	if c.Skipped > 0 {
		r.notes = append(r.notes, fmt.Sprintf("Jobs of the trace that never ran, and are left out: %d.", c.Skipped))
	}
	times := table{Head: []string{"Routes", "Strategy", "Jobs", "Phases", "Median", "p99", "Mean", "Faster", "Slower", "Worst"}}
	fill := table{Head: []string{"Routes", "Strategy", "Left to Lustre", "Fill spread", "Fullest OST"}}
	for _, result := range c.Results {
		add := func(jobs string, p sim.Phases) {
			times.add(string(result.Policy), string(result.Strategy), jobs, strconv.Itoa(p.Count), seconds(p.Median), seconds(p.P99), seconds(p.Mean),
				strconv.Itoa(p.Faster), strconv.Itoa(p.Slower), fmt.Sprintf("%.2fx", p.WorstRatio))
		}
		if result.Advised.Count == 0 || result.Unadvised.Count == 0 {
			add("all", result.All)
		} else {
			add("advised", result.Advised)
			add("unadvised", result.Unadvised)
		}
		fill.add(string(result.Policy), string(result.Strategy), strconv.Itoa(result.Abstained),
			fmt.Sprintf("%.2f%%", 100*result.FillSpread), fmt.Sprintf("%.3fx", result.Fullest))
		r.addCurve(label(result.Policy, result.Strategy), result.All.Completion, result.BusiestLinks, result.BusiestOther)
	}
	r.tables, r.conclusion = []table{times, fill}, concludeTrace(c)
	r.basis = basis(state, fmt.Sprintf("The trace has no I/O, so that is assumed: each node writes %s every %.0f s and at its job's end. %.0f%% of jobs take advice.",
		units.Size(c.BytesPerNode), c.Interval, 100*(1-c.Unadvised)))
	return r
}

func (r *Report) addCurve(name string, completion []float64, links, others []sim.Busy) {
	r.curves = append(r.curves, curve{name, completion})
	r.busy.Head = []string{"Plan", "Resource", "Carried", "Busy"}
	for _, busy := range slices.Concat(links, others[:min(len(others), 3)]) {
		r.busy.add(name, busy.Resource, units.Size(int64(busy.Bytes)), percent(busy.Utilization))
		name = ""
	}
}

// WriteText writes the summary, the tables and the notes.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n", r.summary)
	tables := r.tables
	if r.explain {
		tables = append(slices.Clip(tables), r.busy)
	}
	for _, t := range tables {
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(columns, strings.ToUpper(strings.Join(t.Head, "\t")))
		for _, row := range t.Rows {
			fmt.Fprintln(columns, strings.Join(row, "\t"))
		}
		fmt.Fprintln(columns)
		if err := columns.Flush(); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(w, text.String()+strings.Join(r.notes, "\n"))
	return err
}

func label(policy route.Policy, strategy job.Strategy) string {
	if policy == sim.SiteRoutes {
		return string(strategy)
	}
	return fmt.Sprintf("%s on %s routes", strategy, policy)
}

func advised(gain job.Gain) string {
	if gain == (job.Gain{}) {
		return "-"
	}
	return gain.String()
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func seconds(value float64) string {
	switch {
	case value < 1:
		return fmt.Sprintf("%.3g s", value)
	case value < 10:
		return fmt.Sprintf("%.2f s", value)
	}
	return fmt.Sprintf("%.1f s", value)
}
