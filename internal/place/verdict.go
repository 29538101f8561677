package place

import (
	"fmt"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// noLoss is the least gain that counts as no loss. The default's own figure varies as much from draw to draw.
const noLoss = 0.99

// On Lustre 2.17 a file whose layout is set takes the MDS from 12 to 16 requests, where a plain create takes two.
// The rate is an assumption, in the range that today's servers reach.
const (
	requestsToSetLayout  = 12
	mdsRequestsPerSecond = 200_000
)

// charged returns a plan's score with the time that the MDS needs to set its layouts.
func (r *request) charged(score Score) Score {
	if len(r.spec.Existing) == 0 && score.Total > 0 {
		seconds := float64(r.files*requestsToSetLayout) / mdsRequestsPerSecond
		score.Rate = score.Total / (score.Total/score.Rate + seconds)
		score.Yielding = score.Total / (score.Total/score.Yielding + seconds)
	}
	return score
}

// gain is a plan's over the default. At the low end the job waits for the MDS, and at the high end that time
// is hidden behind other ranks' writes.
func (r *request) gain(found result) job.Gain {
	if found.plan == found.baseline.plan {
		return job.Gain{Low: 1, High: 1}
	}
	usual := found.baseline.score
	return job.Gain{Low: r.charged(found.score).Over(usual).Low, High: found.score.Over(usual).High}
}

// verdict says whether to leave the job to the default, and why.
func (r *request) verdict(found result, gain job.Gain) (abstain bool, reason string) {
	than, least := "Lustre's default", r.spec.MinGain
	if len(r.spec.Existing) > 0 {
		than = "the ranks' usual order"
	}
	modelled := fmt.Sprintf("modelled at %s the bandwidth of %s", gain, than)
	if r.spec.SizeUnknown {
		modelled += " for files of the size assumed"
	}
	// Up to the usual minimum, a plan that cannot lose is worth taking if it may gain that much.
	// One who asks for more is owed it at the low end.
	owed := gain.High
	if least > DefaultMinGain {
		owed = gain.Low
	}
	chosen := found.named && r.spec.Strategy != job.RoundRobin || len(r.spec.Existing) > 0
	switch slow, atRisk := r.slowRisk(found); {
	case found.withheld != "":
		return true, found.withheld
	case found.baseline.stranded && chosen:
		return false, than + " would use OSTs that some of the nodes have no live route to"
	case least > 0 && !atRisk && gain.Low >= noLoss && r.losesIfLoadEnds(found.score, found.baseline.score):
		return true, modelled + ", but only while other jobs' I/O lasts; the plan loses if that ends"
	case least <= 0 || gain.Low >= noLoss && owed >= 1+least:
		return false, modelled + ", whose bottleneck is " + r.site.Describe(found.baseline.score.Bottleneck)
	case atRisk:
		return false, fmt.Sprintf("%s, which may also land on a slow OST (%s)", modelled, r.nameSome(slow))
	case found.score.Over(found.baseline.score).Low < noLoss:
		return true, modelled + ", so the plan may lose"
	case gain.Low < noLoss:
		return true, modelled + ", as setting the layouts may cost the MDS more time than they save"
	}
	return true, fmt.Sprintf("%s, short of the %.4g%% more that is worth acting on", modelled, 100*least)
}

// losesIfLoadEnds reports whether a plan keeps away from passing load at a cost that stays when the load has gone.
func (r *request) losesIfLoadEnds(plan, usual Score) bool {
	return r.loadMayEnd && usual.unloaded < plan.unloaded*noLoss
}

// slowRisk reports whether the default may land on a slow OST, and the plan would then gain enough.
// The baseline is a median draw, which a small job's bad luck does not show in.
func (r *request) slowRisk(found result) (slow []site.OSTID, atRisk bool) {
	usual := found.baseline
	if !found.named || usual.plan == nil || found.score.Over(usual.score).Low < noLoss {
		return nil, false
	}
	slow = r.slowOSTs(r.mainPool())
	main := usual.layout(nil, 0)[r.mainComponent(usual.components)]
	var stripe int64
	for slot := range main.osts {
		stripe = max(stripe, main.held(r.fileSize(), slot))
	}
	seconds := found.score.Total / r.charged(found.score).Yielding
	for _, ost := range slow {
		atRisk = atRisk || float64(stripe)/r.capacity(ost) > seconds*(1+max(r.spec.MinGain, DefaultMinGain))
	}
	return slow, atRisk
}

// alternative writes out the best plain count, or returns nil if there is none to show.
func (r *request) alternative(found result) *job.Plain {
	striped := found.striped
	if striped.plan == nil || found.baseline.plan == nil {
		return nil
	}
	// The counts that were tried need not include the default's own.
	usual := found.baseline
	if isPlain(r.inherited) && r.inherited[0].Pool == r.pool && striped.score.Over(usual.score).High < noLoss {
		striped = usual
	}
	s, gain := r.mainShape(striped.plan), striped.score.Over(usual.score)
	_, atRisk := r.slowRisk(found)
	return &job.Plain{
		StripeCount: s.count, StripeSize: s.size, Pool: r.pool,
		Predicted: striped.score.Rate, Gain: gain,
		Command: job.Setstripe([]job.Component{{End: -1, StripeCount: s.count, StripeSize: s.size, Pool: r.pool}}),
		Enough:  found.score.Over(striped.score).High < 1+DefaultMinGain && gain.Low >= noLoss && !atRisk && !striped.stranded,
	}
}
