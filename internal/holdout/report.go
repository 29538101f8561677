package holdout

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// worthFinding is the gain for which the report says how much data it needs, and power its chance of then showing it.
	worthFinding, power = 1.2, 0.8
	// usualSpread is the standard deviation of like jobs' log rates that is assumed until it has been measured.
	usualSpread = 0.5
	// modelSlack is the factor by which a measured gain may miss the modelled range and still count as within it.
	modelSlack = 1.1
)

// Report is what the samples show.
type Report struct {
	Advised, HeldOut Group
	// Ratio and Tail are nil with too little data.
	Ratio, Tail *Ratio
	// Below, Within and Above count advised jobs by where their gain over like held-out jobs lay beside the modelled range.
	Below, Within, Above int
	// More is about how many more measured jobs it takes to show a gain that is worth finding.
	More    int
	Verdict string
	// Kinds holds those with measured jobs in both groups: the stopped ones, and then the most run.
	Kinds []KindReport
}

// Group counts jobs: all, those with a rate, and those of them that have a like job in the other group.
type Group struct {
	Jobs, Measured, Compared int
	MedianRate               float64
}

// KindReport is the comparison within one kind.
type KindReport struct {
	Kind
	Advised, HeldOut int
	Ratio            *Ratio
	Stopped          bool
}

// ShowsGain reports whether the whole interval lies above 1.
func (r Report) ShowsGain() bool { return r.Ratio != nil && r.Ratio.Low > 1 }

// NewReport compares the samples. Share is that of new jobs which are held out.
func NewReport(samples []*Sample, share float64) Report {
	c := compare(samples)
	r := Report{Advised: c.describe(samples, advised), HeldOut: c.describe(samples, heldOut), Ratio: c.ratio(), Tail: c.tailRatio()}
	byKind := map[Kind][]*Sample{}
	for _, s := range c.strata {
		kind := s[advised][0].Kind
		byKind[kind] = slices.Concat(byKind[kind], s[advised], s[heldOut])
		r.checkModel(s)
	}
	for kind, samples := range byKind {
		own := compare(samples)
		r.Kinds = append(r.Kinds, KindReport{kind, own.count[advised], own.count[heldOut], own.ratio(), own.loses()})
	}
	rank := func(k KindReport) int {
		if k.Stopped {
			return math.MaxInt
		}
		return k.Advised + k.HeldOut
	}
	slices.SortFunc(r.Kinds, func(a, b KindReport) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.User, b.User), cmp.Compare(a.String(), b.String()))
	})
	if share > 0 && share < 1 && !r.ShowsGain() && !c.loses() {
		r.More = c.moreJobs(share)
	}
	r.Verdict = r.verdict(share)
	return r
}

func (c comparison) describe(samples []*Sample, group int) Group {
	g, rates := Group{Compared: c.count[group]}, []float64{}
	for _, s := range samples {
		if s.group() != group {
			continue
		}
		g.Jobs++
		if s.measured() {
			rates = append(rates, s.Bytes/s.Seconds)
		}
	}
	if len(rates) > 0 {
		slices.Sort(rates)
		g.Measured, g.MedianRate = len(rates), stat.Quantile(0.5, stat.Empirical, rates, nil)
	}
	return g
}

func (r *Report) checkModel(s stratum) {
	usual := s.mean(heldOut)
	for _, sample := range s[advised] {
		switch gain := math.Exp(sample.logRate() - usual); {
		case sample.Model.High == 0:
		case gain*modelSlack < sample.Model.Low:
			r.Below++
		case gain > sample.Model.High*modelSlack:
			r.Above++
		default:
			r.Within++
		}
	}
}

// moreJobs takes the standard error to shrink with the root of the number of jobs.
func (c comparison) moreJobs(share float64) int {
	smaller := min(share, 1-share)
	spread := usualSpread / math.Sqrt(1-smaller)
	if c.enough() {
		spread = c.stdErr * math.Sqrt(float64(c.fewer()))
	}
	n := max(c.fewer(), minCompared)
	for (width(n)+distuv.UnitNormal.Quantile(power))*spread/math.Sqrt(float64(n)) > math.Log(worthFinding) && n < maxMeasured {
		n += 1 + n/50
	}
	return int(min(math.Ceil(float64(n-c.fewer())/smaller), math.MaxInt32))
}

func (r Report) verdict(share float64) string {
	switch ratio := r.Ratio; {
	case r.ShowsGain():
		return fmt.Sprintf("Advised jobs moved their data %.2f to %.2f times as fast as like jobs that were held out.", ratio.Low, ratio.High)
	case ratio != nil && ratio.High < 1:
		return fmt.Sprintf("Advised jobs were slower: they moved their data %.2f to %.2f times as fast as like jobs that were held out.", ratio.Low, ratio.High)
	case ratio != nil && r.More == 0:
		return fmt.Sprintf("No difference shows: advised jobs moved their data %.2f to %.2f times as fast as like jobs that were held out.", ratio.Low, ratio.High)
	case share == 1:
		return "Every job is held out, so there is nothing to compare with; start the controller with --holdout 0.1."
	case share == 0:
		return "No job is held out, so there is nothing to compare with; start the controller with --holdout 0.1."
	case r.Advised.Jobs+r.HeldOut.Jobs > 0 && r.Advised.Measured+r.HeldOut.Measured == 0:
		return fmt.Sprintf("Too little data: no job has yet ended with a rate from the servers' job_stats, and it takes about %d to show a gain of 20%%.", r.More)
	}
	return fmt.Sprintf("Too little data: it takes about %d more measured jobs to show a gain of 20%%.", r.More)
}
