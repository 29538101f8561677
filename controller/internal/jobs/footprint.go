package jobs

import (
	"cmp"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// footprint is where a job's bytes go. It never changes.
type footprint struct {
	uses  []site.Use // shares of each byte
	rate  float64    // modelled
	bytes float64
	// heavy holds the uses that a full resource would slow, with others' measured load when the plan was made.
	heavy []heavyUse
	// binding holds those of them on which that load held the plan back, and osts those of OSTs.
	binding, osts []heavyUse
}

type heavyUse struct {
	site.Use
	baseline float64
}

// newFootprint takes over a score's memory. Others is the measured load that is not the job's own.
func (m *Manager) newFootprint(score place.Score, others []float64) *footprint {
	f := &footprint{uses: score.Bytes, rate: score.Rate, bytes: score.Total}
	for i := range f.uses {
		f.uses[i].Share /= score.Total
	}
	m.findHeavy(f, func(r site.Resource) float64 { return others[r] })
	return f
}

func (m *Manager) findHeavy(f *footprint, baseline func(site.Resource) float64) {
	firstOST := m.site.Resource(site.KindOST, 0)
	f.heavy, f.binding, f.osts = nil, nil, nil
	for _, use := range f.uses {
		// Even a full resource yields a twentieth of its bandwidth.
		full := m.bandwidth[use.Resource]
		if use.Share*f.rate <= full/20 && use.Resource < firstOST {
			continue
		}
		heavy := heavyUse{use, baseline(use.Resource)}
		if f.heavy = append(f.heavy, heavy); use.Resource >= firstOST {
			f.osts = append(f.osts, heavy)
		}
		if heavy.baseline > full/4 && use.Share*f.rate > 0.9*(full-heavy.baseline) {
			f.binding = append(f.binding, heavy)
		}
	}
}

// carryOver gives a footprint that nobody shares yet what was assumed when its plan was made.
func (m *Manager) carryOver(f, old *footprint) {
	baselines := make(map[site.Resource]float64, len(old.heavy))
	for _, use := range old.heavy {
		baselines[use.Resource] = use.baseline
	}
	f.rate = cmp.Or(old.rate, f.rate)
	m.findHeavy(f, func(r site.Resource) float64 { return baselines[r] })
}

// rateIn is the job's modelled rate in a state with the same paths.
func (f *footprint) rateIn(state *site.State) float64 {
	rate := f.rate
	for _, use := range f.heavy {
		rate = min(rate, state.Available(use.Resource)/use.Share)
	}
	return rate
}

// hold is what the ledger keeps for a job that already moves data at ownRate.
// Nothing is kept if the advice abstains, since nobody knows which OSTs Lustre will choose.
func (p *plan) hold(spec job.Spec, promise, ownRate, written float64) *hold {
	if p.advice.Abstain {
		return &hold{}
	}
	f := p.booked
	h := &hold{uses: f.uses, rate: max(0, promise*f.rate-ownRate)}
	if site.Direction(spec.Direction) != site.Read {
		// Space is kept while the job lives: it will write its files, however long it computes first.
		h.bytes = max(0, f.bytes-written)
	}
	return h
}

// plan is a job's advice with its footprints. Its advice never changes; the rest is guarded by Manager.mu.
type plan struct {
	advice *job.Advice
	// listed is the footprint of the advice's files, and booked that of what the job will really do:
	// Lustre's default if the advice abstains, or the layouts that launchers read back.
	listed, booked *footprint
	held           *footprint // that the job's hold was made from
}

// trace finds an advice's footprints. It fails if the advice is not valid in this state.
func (m *Manager) trace(state *site.State, others []float64, spec job.Spec, advice *job.Advice) (*plan, error) {
	p := &plan{advice: advice, listed: &footprint{}}
	if len(advice.Files) > 0 {
		score, err := place.Evaluate(state, spec, advice)
		if err != nil {
			return nil, err
		}
		p.listed = m.newFootprint(score, others)
	}
	if p.booked = p.listed; advice.Abstain {
		p.booked = &footprint{}
		if score, err := place.EvaluateDefault(state, spec); err == nil { // else the job can do no I/O at all
			p.booked = m.newFootprint(score, others)
		}
	}
	return p, nil
}

// steers reports whether an advice needs rules on the servers.
func steers(advice *job.Advice) bool { return len(advice.Steering) > 0 && !advice.Abstain }
