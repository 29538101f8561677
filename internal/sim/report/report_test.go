package report

import (
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/sim"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

func TestHTMLStandsAloneAndKeepsTextAsText(t *testing.T) {
	run := sim.Run{Rate: 2e9, Bytes: 8e9, Completion: []float64{1, 2, 4}, Slowest: sim.Writer{Node: "<script>", Seconds: 4}}
	var page strings.Builder
	if err := OfJob(&sim.Comparison{Site: "<script>", Results: []sim.Result{{Run: run, Runs: []float64{2e9}}}}, site.NewState(sitetest.Small()), false).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	// The axis runs to 4.5 s over 880 units from 56, and to 100% over 340 units up from 352.
	for text, want := range map[string]bool{
		`points="251.6,352.0 447.1,182.0 838.2,12.0 "`: true, "4.00 s on &lt;script&gt;": true, "<script": false, "http": false, "ZgotmplZ": false,
	} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the report holds %s: %t, want %t\n%s", text, !want, want, &page)
		}
	}
}

func TestHTMLOpensWithItsConclusionAndBasis(t *testing.T) {
	state := site.NewState(sitetest.Small())
	ofJob := func(rate float64, abstained bool) *Report {
		c := &sim.Comparison{}
		for _, r := range []sim.Result{{Strategy: job.RoundRobin, Run: sim.Run{Rate: 1e9}}, {Strategy: job.Best, Run: sim.Run{Rate: rate, Abstained: abstained}}} {
			r.Policy, r.Runs, r.Completion = sim.SiteRoutes, []float64{r.Rate}, []float64{1, 2}
			c.Results = append(c.Results, r)
		}
		return OfJob(c, state, false)
	}
	ofTrace := func(mean float64) *Report {
		c := &sim.TraceComparison{Phases: 9, Results: []sim.TraceResult{
			{Strategy: job.RoundRobin, All: sim.Phases{Mean: 10}}, {Strategy: job.Best, All: sim.Phases{Mean: mean, Faster: 5, Slower: 2, WorstRatio: 1.5}},
		}}
		for i := range c.Results {
			c.Results[i].Policy, c.Results[i].All.Completion = sim.SiteRoutes, []float64{1, 2}
		}
		return OfTrace(c, state)
	}
	for want, report := range map[string]*Report{
		"2.00 times as fast": ofJob(2e9, false), "about as fast": ofJob(1.01e9, false), "slower, at 0.80 times": ofJob(8e8, false),
		"leaves this job to Lustre": ofJob(1e9, true), "2.50 times as fast": ofTrace(4), "2 are slower, the worst taking 1.50 times": ofTrace(10),
	} {
		var page strings.Builder
		if err := report.WriteHTML(&page); err != nil {
			t.Fatal(err)
		}
		opening, _, _ := strings.Cut(page.String(), "<table>")
		if !strings.Contains(opening, want) || !strings.Contains(opening, "Nothing here was measured") || !strings.Contains(opening, "16 OSTs") {
			t.Errorf("the report does not open with %q and its basis:\n%s", want, opening)
		}
	}
}
