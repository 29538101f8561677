package ledger

import (
	"math"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// footprint is where a job's bytes really go: as its advice says, as launchers read them back,
// or by Lustre's default if the advice abstains. It never changes.
type footprint struct {
	// Score has each resource's share of the job's bytes in place of the bytes themselves.
	place.Score
	direction site.Direction
	// alone is its rate on an idle machine, and room what others' measured traffic left it when it was traced.
	alone, room float64
	// heavy holds the uses that a full resource would slow, and osts those of them that are OSTs.
	heavy, osts []heavyUse
	// needs holds the routers and OSTs without which the plan that the advice lists is invalid.
	needs []site.Resource
}

type heavyUse struct {
	site.Use
	streams float64
	// baseline is others' measured load when the footprint was traced.
	baseline float64
}

// trace finds a job's footprint in a state. Others holds the measured load that is not the job's own,
// and made is the advice as its files were read back, or nil. It fails if advice that is followed is invalid.
func trace(state, others *site.State, spec job.Spec, advice, made *job.Advice) (*footprint, error) {
	f := &footprint{direction: direction(spec), alone: math.Inf(1)}
	listed, err := place.Evaluate(state, spec, advice)
	switch {
	case advice.Abstain && len(advice.Files) > 0:
		f.Score, _ = place.EvaluateDefault(state, spec) // After an error the job can do no I/O, and has an empty score.
	case advice.Abstain:
	case err != nil:
		return nil, err
	default:
		f.Score = listed
	}
	if made != nil && !advice.Abstain {
		spec.StripeCount, spec.Pool = 0, ""
		if score, err := place.Evaluate(state, spec, made); err == nil { // Otherwise the plan is the better guess.
			f.Score = score
		}
	}
	s := state.Site
	for _, use := range listed.Bytes {
		// Files that exist stay where they are, whatever is lost.
		if kind, _ := s.Identify(use.Resource); (kind == site.KindRouter || kind == site.KindOST) && !advice.Existing && lost(state, use.Resource) == "" {
			f.needs = append(f.needs, use.Resource)
		}
	}
	for i := range f.Bytes {
		f.Bytes[i].Share /= f.Total
		f.alone = min(f.alone, state.Capacity(f.Bytes[i].Resource, f.direction)/f.Bytes[i].Share)
	}
	firstOST := s.Resource(site.KindOST, 0)
	for i, use := range f.Bytes {
		heavy := heavyUse{use, f.Streams[i], others.Load[use.Resource]}
		if use.Resource >= firstOST {
			f.osts = append(f.osts, heavy)
		}
		// Even a full resource yields its least share, so a use that fits in that can never be slowed.
		if use.Resource >= firstOST || use.Share*f.alone > site.LeastShare*state.Capacity(use.Resource, f.direction) {
			f.heavy = append(f.heavy, heavy)
		}
	}
	f.room, _ = f.roomLeft(state, func(use *heavyUse) float64 { return use.baseline })
	return f, nil
}

// roomLeft is the rate that others' load leaves the job if that load yields nothing, and the use that limits it.
func (f *footprint) roomLeft(state *site.State, load func(*heavyUse) float64) (rate float64, tightest *heavyUse) {
	for i := range f.heavy {
		use := &f.heavy[i]
		if left := site.Share(state.Capacity(use.Resource, f.direction), load(use), 0, 0) / use.Share; tightest == nil || left < rate {
			rate, tightest = left, use
		}
	}
	return rate, tightest
}

// slowedBy reports whether so much room would cut the job's rate by more than a share.
func (f *footprint) slowedBy(room, share float64) bool { return room*(1+share) < min(f.room, f.Rate) }

// lost returns the state of a router or OST that new files cannot use, and otherwise "".
func lost(state *site.State, r site.Resource) string {
	kind, id := state.Site.Identify(r)
	switch {
	case kind == site.KindRouter && state.Routers[id] != site.RouterUp:
		return string(state.Routers[id])
	case kind == site.KindOST && state.OSTs[id].Status != site.OSTActive:
		return string(state.OSTs[id].Status)
	}
	return ""
}

func direction(spec job.Spec) site.Direction {
	if site.Direction(spec.Direction) == site.Read {
		return site.Read
	}
	return site.Write
}

func ostOf(s *site.Site, r site.Resource) site.OSTID {
	return site.OSTID(r - s.Resource(site.KindOST, 0))
}
