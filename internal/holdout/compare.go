package holdout

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// alpha is the chance that an interval misses the truth.
	alpha = 0.05
	// minCompared is the fewest jobs in each group from which an interval is given.
	minCompared = 5
	// tail is the share of jobs that counts as the slow tail.
	tail = 0.1
	// mixing makes the interval tightest at about 40 held-out jobs. It is within a tenth of that from 10 to 1,000.
	mixing = 0.2
)

// The groups, as indices.
const advised, heldOut = 0, 1

func (s *Sample) group() int {
	if s.HeldOut {
		return heldOut
	}
	return advised
}

func (s *Sample) logRate() float64 { return math.Log(s.Bytes / s.Seconds) }

// Ratio is advised over held out, with a 95% interval.
type Ratio struct{ Estimate, Low, High float64 }

func ratioOf(log, below, above float64) *Ratio {
	return &Ratio{math.Exp(log), math.Exp(log - below), math.Exp(log + above)}
}

// stratum holds the measured jobs of one kind that had the same chance of being held out, by group. Jobs with another chance
// ran at another time, when the machine may have been faster or slower for everyone.
type stratum [2][]*Sample

func (s stratum) size() float64 { return float64(len(s[advised]) + len(s[heldOut])) }

func (s stratum) mean(group int) float64 {
	logs := make([]float64, len(s[group]))
	for i, sample := range s[group] {
		logs[i] = sample.logRate()
	}
	return stat.Mean(logs, nil)
}

// comparison is a least-squares fit of log rate on the group, with a level for each stratum.
type comparison struct {
	// strata holds only those that have both groups, and count their jobs.
	strata []stratum
	count  [2]int
	// effect is the log of the ratio, and stdErr its standard error.
	effect, stdErr float64
	// levelled holds each group's log rates less the level of their stratum.
	levelled [2][]float64
}

func stratify(samples []*Sample) (strata []stratum) {
	type key struct {
		Kind
		share float64
	}
	places := map[key]int{}
	for _, s := range samples {
		if !s.measured() {
			continue
		}
		at, known := places[key{s.Kind, s.Share}]
		if !known {
			at, strata = len(strata), append(strata, stratum{})
			places[key{s.Kind, s.Share}] = at
		}
		strata[at][s.group()] = append(strata[at][s.group()], s)
	}
	return slices.DeleteFunc(strata, func(s stratum) bool { return len(s[advised]) == 0 || len(s[heldOut]) == 0 })
}

func compare(samples []*Sample) comparison {
	c, weights := comparison{strata: stratify(samples)}, 0.0
	for _, s := range c.strata {
		weight := float64(len(s[advised])*len(s[heldOut])) / s.size()
		c.effect, weights = c.effect+weight*(s.mean(advised)-s.mean(heldOut)), weights+weight
		c.count[advised], c.count[heldOut] = c.count[advised]+len(s[advised]), c.count[heldOut]+len(s[heldOut])
	}
	if !c.enough() {
		return c
	}
	c.effect /= weights
	// The error is the robust one known as HC2. Pooling the variance would understate it, since the smaller group,
	// which is left to chance, also varies more.
	variance := 0.0
	for _, s := range c.strata {
		n := s.size()
		part := float64(len(s[advised])) / n
		level := part*(s.mean(advised)-c.effect) + (1-part)*s.mean(heldOut)
		for group, treated := range [2]float64{advised: 1, heldOut: 0} {
			x := treated - part
			leverage := 1/n + x*x/weights
			for _, sample := range s[group] {
				residual := (sample.logRate() - level - c.effect*treated) / math.Sqrt(1-leverage)
				variance += x * x * residual * residual
				c.levelled[group] = append(c.levelled[group], residual+c.effect*treated)
			}
		}
	}
	c.stdErr = math.Sqrt(variance) / weights
	return c
}

// fewer is the size of the smaller group, which is what limits the comparison.
func (c comparison) fewer() int { return min(c.count[advised], c.count[heldOut]) }

func (c comparison) enough() bool { return c.fewer() >= minCompared }

// width is the half-width of an interval from n jobs, in standard errors. People look at the report whenever they like, and the
// controller looks after every job, so a plain interval would sooner or later show a difference where there is none. This
// is Robbins's normal-mixture bound, which holds at all looks together, widened by Student's t for an estimated variance.
func width(n int) float64 {
	spread := float64(n) * mixing
	z := math.Sqrt((1 + 1/spread) * (math.Log1p(spread) - 2*math.Log(alpha)))
	return distuv.StudentsT{Sigma: 1, Nu: float64(n - 1)}.Quantile(distuv.UnitNormal.CDF(z))
}

// ratio returns nil with too little data.
func (c comparison) ratio() *Ratio {
	if !c.enough() {
		return nil
	}
	// No counter is exact to a thousandth, so equal rates never differ by their rounding.
	margin := max(width(c.fewer())*c.stdErr, 1e-3)
	return ratioOf(c.effect, margin, margin)
}

func (c comparison) loses() bool {
	ratio := c.ratio()
	return ratio != nil && ratio.High < 1
}

// tailRatio compares the rates that each group's slowest jobs stay below. It returns nil with too little data.
func (c comparison) tailRatio() *Ratio {
	var at, below, above [2]float64
	for group, rates := range c.levelled {
		// The number of jobs below the true quantile is binomial, which gives an interval that assumes no distribution.
		slow, first, last := distuv.Binomial{N: float64(len(rates)), P: tail}, 0, 0
		if len(rates) == 0 || slow.CDF(0) > alpha/2 {
			return nil
		}
		for ; slow.CDF(float64(last)) < 1-alpha/2; last++ {
			if slow.CDF(float64(last)) <= alpha/2 {
				first = last
			}
		}
		rates = slices.Sorted(slices.Values(rates))
		at[group] = stat.Quantile(tail, stat.Empirical, rates, nil)
		below[group], above[group] = at[group]-rates[first], rates[last]-at[group]
	}
	return ratioOf(at[advised]-at[heldOut], math.Hypot(below[advised], above[heldOut]), math.Hypot(above[advised], below[heldOut]))
}
