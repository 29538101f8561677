package report

import (
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/sim"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// worthwhile is the least gain that a conclusion calls one.
const worthwhile = 1.05

const notCompared = "This run does not set ostler's advice beside Lustre's default, so it does not say what ostler gains. Run it with --strategy default,best."

// speed says how a ratio of speeds compares with the default.
func speed(ratio float64) string {
	switch {
	case ratio >= worthwhile:
		return fmt.Sprintf("%.2f times as fast as by Lustre's default", ratio)
	case ratio > 1/worthwhile:
		return "about as fast as by Lustre's default"
	}
	return fmt.Sprintf("slower, at %.2f times the speed of Lustre's default", ratio)
}

func nextStep(ratio float64, what string) string {
	if ratio < worthwhile {
		return "For " + what + ", advice is no reason to install ostler."
	}
	return "For " + what + ", ostler is worth a trial on the real machine. Measure the gain there before you count on it."
}

func concludeJob(c *sim.Comparison) []string {
	find := func(strategy job.Strategy) int {
		return slices.IndexFunc(c.Results, func(r sim.Result) bool { return r.Strategy == strategy && r.Policy == c.Results[0].Policy })
	}
	if find(job.RoundRobin) < 0 || find(job.Best) < 0 {
		return []string{notCompared}
	}
	usual, best := c.Results[find(job.RoundRobin)], c.Results[find(job.Best)]
	ratio := best.Rate / usual.Rate
	lines := []string{fmt.Sprintf("With ostler's advice, this job's I/O is %s: %s against %s, modelled.", speed(ratio), units.Rate(best.Rate), units.Rate(usual.Rate))}
	if best.Abstained {
		lines, ratio = []string{"ostler finds too little to gain, and leaves this job to Lustre's default."}, 1
	} else if best.Advised != (job.Gain{}) {
		lines = append(lines, fmt.Sprintf("The planner itself claims %s.", best.Advised))
	}
	fastest := usual
	for _, r := range c.Results {
		if r.Rate > fastest.Rate {
			fastest = r
		}
	}
	if fastest.Rate >= worthwhile*max(best.Rate, usual.Rate) {
		lines = append(lines, fmt.Sprintf("The fastest of all is %s, at %s.", label(fastest.Policy, fastest.Strategy), units.Rate(fastest.Rate)))
	}
	if ratio >= worthwhile {
		lines = append(lines, "A better default layout may give a part of this with nothing installed; “ostler layout recommend” says how much.")
	}
	return append(lines, nextStep(ratio, "jobs like this one"))
}

func concludeTrace(c *sim.TraceComparison) []string {
	usual := c.Results[0]
	at := slices.IndexFunc(c.Results, func(r sim.TraceResult) bool { return r.Strategy == job.Best && r.Policy == usual.Policy })
	if at < 0 || c.Results[at].All.Mean == 0 {
		return []string{notCompared}
	}
	best := c.Results[at].All
	ratio := usual.All.Mean / best.Mean
	changed := fmt.Sprintf("Of %d phases, %d are faster and %d are slower", c.Phases, best.Faster, best.Slower)
	if best.Slower > 0 {
		changed += fmt.Sprintf(", the worst taking %.2f times as long", best.WorstRatio)
	}
	return []string{
		fmt.Sprintf("With ostler's advice, the mean I/O phase is %s: %s against %s, modelled.", speed(ratio), seconds(best.Mean), seconds(usual.All.Mean)),
		changed + ".", nextStep(ratio, "a workload like this one"),
	}
}

// basis lists what a reader must believe in order to believe the figures.
func basis(state *site.State, workload string) []string {
	s := state.Site
	var osts, routers []float64
	for _, ost := range s.OSTs {
		osts = append(osts, ost.Bandwidth)
	}
	for _, router := range s.Routers {
		routers = append(routers, router.Bandwidth)
	}
	parts := fmt.Sprintf("%d OSTs of %s", len(osts), rateRange(osts))
	if len(routers) > 0 {
		parts += fmt.Sprintf(", %d routers of %s", len(routers), rateRange(routers))
	}
	load := "Nothing else loads the machine."
	if slices.ContainsFunc(state.Load, func(load float64) bool { return load > 0 }) {
		load = "Other traffic is that of the given state, and lasts throughout."
	}
	return []string{
		"Nothing here was measured. Each figure comes from a model in which transfers share the bandwidth of links, routers, servers and OSTs.",
		fmt.Sprintf("The bandwidths are those that the site %s states: %s, and %s for a node. If they are guesses, so is the gain.", s.Name, parts, units.Rate(s.Injection)),
		"The default is a model of Lustre's allocator, with the site's default layout unless the job sets a stripe count.",
		workload + " " + load,
		"The model leaves out latency, metadata, caches and seeks. Nothing fails during a run, so what ostler does about that is not counted.",
	}
}

func rateRange(rates []float64) string {
	if len(rates) == 0 {
		return "no bandwidth"
	}
	low, high := units.Rate(slices.Min(rates)), units.Rate(slices.Max(rates))
	if low == high {
		return low
	}
	return low + " to " + high
}
