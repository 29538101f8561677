package sim

import (
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim/flow"
)

// Noticeable is the change in a phase's time that counts as slower or faster.
const Noticeable = 0.05

// TraceComparison is one trace under each policy and strategy. Its JSON form is a public interface.
type TraceComparison struct {
	Site string `json:"site"`
	// Modelled is always true: no figure here was measured.
	Modelled     bool             `json:"modelled"`
	Arbitration  flow.Arbitration `json:"arbitration"`
	Seed         uint64           `json:"seed"`
	Jobs         int              `json:"jobs"`
	Skipped      int              `json:"skipped_jobs"`
	Phases       int              `json:"phases"`
	Filesystem   string           `json:"filesystem"`
	BytesPerNode int64            `json:"bytes_per_node"`
	Interval     float64          `json:"interval_seconds"`
	StripeCount  int              `json:"stripe_count"`
	Unadvised    float64          `json:"unadvised_share"`
	// Results starts with the yardstick: Lustre's default under the first policy.
	Results []TraceResult `json:"results"`
}

// TraceResult is a trace under one policy and strategy.
type TraceResult struct {
	Policy   route.Policy `json:"policy"`
	Strategy job.Strategy `json:"strategy"`
	All      Phases       `json:"all"`
	// Advised and Unadvised part the phases by whether their job takes advice.
	Advised   Phases `json:"advised"`
	Unadvised Phases `json:"unadvised"`
	// Abstained counts the phases that asked for advice and were left to Lustre.
	Abstained int `json:"abstained_phases"`
	// FillSpread is the standard deviation of the bytes on each OST at the end, over their mean.
	FillSpread float64 `json:"ost_fill_spread"`
	// Fullest is the bytes on the fullest OST over that mean.
	Fullest      float64 `json:"fullest_ost_over_mean"`
	BusiestLinks []Busy  `json:"busiest_links"`
	BusiestOther []Busy  `json:"busiest_other"`
}

// Phases sums up the times of some I/O phases, and compares each with itself under the yardstick.
type Phases struct {
	Count  int     `json:"phases"`
	Median float64 `json:"median_seconds"`
	P99    float64 `json:"p99_seconds"`
	Mean   float64 `json:"mean_seconds"`
	// Slower and Faster count those whose time changed by more than Noticeable.
	Slower int `json:"slower"`
	Faster int `json:"faster"`
	// WorstRatio is the highest of a phase's time over the yardstick's.
	WorstRatio float64 `json:"worst_ratio"`
	// Completion holds each percentile of the times, from 0 to 100.
	Completion []float64 `json:"completion_seconds"`
}

func (r *replay) result(policy route.Policy, yardstick []float64) TraceResult {
	result := TraceResult{
		Policy: policy, Strategy: r.strategy, Abstained: r.abstained,
		All:       r.sumUp(yardstick, func(phase) bool { return true }),
		Advised:   r.sumUp(yardstick, func(p phase) bool { return p.follows }),
		Unadvised: r.sumUp(yardstick, func(p phase) bool { return !p.follows }),
	}
	var used []float64
	for _, id := range r.usable() {
		used = append(used, r.used(id))
	}
	if average := mean(used); average > 0 {
		result.FillSpread, result.Fullest = variation(used), slices.Max(used)/average
	}
	result.BusiestLinks, result.BusiestOther = r.busiest(r.Now())
	return result
}

func (r *replay) sumUp(yardstick []float64, counts func(phase) bool) (sum Phases) {
	var times []float64
	for i, p := range r.phases {
		if !counts(p) {
			continue
		}
		times = append(times, r.seconds[i])
		if yardstick[i] == 0 { // all of its data stayed on the MDT
			continue
		}
		ratio := r.seconds[i] / yardstick[i]
		sum.WorstRatio = max(sum.WorstRatio, ratio)
		if ratio > 1+Noticeable {
			sum.Slower++
		} else if ratio < 1/(1+Noticeable) {
			sum.Faster++
		}
	}
	slices.Sort(times)
	sum.Count, sum.Median, sum.P99, sum.Mean = len(times), quantile(times, 0.5), quantile(times, 0.99), mean(times)
	sum.Completion = curve(times)
	return sum
}
