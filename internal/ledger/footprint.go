package ledger

import (
	"math"
	"slices"
	"sort"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// footprint is where a job's bytes really go: as its advice says, as launchers read them back,
// or by Lustre's default if the advice abstains. It never changes.
type footprint struct {
	// Score lacks its lists, for which uses stands.
	place.Score
	direction site.Direction
	// alone is its rate on an idle machine, and headroom is what others' measured traffic left it when it was traced.
	alone, headroom float64
	// uses holds the job's OSTs, and each other resource that would slow it if it were full. They are in the order
	// of resources, so the OSTs come last, and osts is that part.
	uses, osts []resourceUse
	// needs holds the routers and OSTs without which the plan that the advice lists is invalid.
	needs []site.Resource
}

// resourceUse is a job's use of one resource. It is kept small, since a large machine has a million of them.
type resourceUse struct {
	resource site.Resource
	// share is the part of the job's bytes that cross the resource, in so many streams.
	share, streams float32
	// capacity is the resource's, and baseline is others' measured load on it when the footprint was traced.
	capacity, baseline float32
}

// trace finds a job's footprint in a state. Others holds the measured load that is not the job's own,
// and made is the advice as its files were read back, or nil. It fails if advice that is followed is invalid.
func trace(state, others *site.State, spec job.Spec, advice, made *job.Advice) (*footprint, error) {
	f := &footprint{direction: direction(spec), alone: math.Inf(1)}
	listed, err := place.Evaluate(state, spec, advice)
	switch {
	case advice.Abstain && len(advice.Files) > 0:
		f.Score, _ = place.EvaluateDefault(state, spec) // After an error the job can do no I/O, and has an empty score.
	case advice.Abstain: // No plan was left for the job, so nothing is known of where it writes.
	case err != nil:
		return nil, err
	default:
		f.Score = listed
	}
	if made != nil && !advice.Abstain {
		spec.StripeCount, spec.Pool = 0, ""                              // Real files need not be what the job asked for.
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
	for _, use := range f.Bytes {
		f.alone = min(f.alone, state.Capacity(use.Resource, f.direction)*f.Total/use.Share)
	}
	for i, use := range f.Bytes {
		share, capacity := use.Share/f.Total, state.Capacity(use.Resource, f.direction)
		// Even a full resource yields its least share, so one of which the job needs less can never slow it.
		if ostOf(s, use.Resource) >= 0 || share*f.alone > site.LeastShare*capacity {
			f.uses = append(f.uses, resourceUse{use.Resource, float32(share), float32(f.Streams[i]), float32(capacity), float32(others.Load[use.Resource])})
		}
	}
	f.uses, f.Bytes, f.Streams = slices.Clone(f.uses), nil, nil // The clone has no spare room.
	slices.SortFunc(f.uses, func(a, b resourceUse) int { return int(a.resource - b.resource) })
	firstOST := sort.Search(len(f.uses), func(i int) bool { return ostOf(s, f.uses[i].resource) >= 0 })
	f.osts = f.uses[firstOST:]
	f.headroom, _ = f.headroomLeft(state, nil, 0)
	return f, nil
}

// headroomLeft is the rate that others' load leaves the job if that load yields nothing, and the use that limits it.
// Loads holds the measured ones, with the job's own rate in them. Where it has none, the baseline holds.
func (f *footprint) headroomLeft(state *site.State, loads []float32, ownRate float32) (float64, resourceUse) {
	rate, tightest, firstOST := float32(math.MaxFloat32), resourceUse{}, len(f.uses)-len(f.osts)
	for i := range f.uses {
		use := &f.uses[i]
		others, capacity := use.baseline, use.capacity
		if loads != nil && loads[use.resource] != unmeasured {
			others = loads[use.resource] - ownRate*use.share
		}
		if i >= firstOST { // An OST may have turned slow.
			capacity = float32(state.Capacity(use.resource, f.direction))
		}
		if capacity-others >= rate*use.share {
			continue
		}
		if left := max(capacity-max(others, 0), capacity*site.LeastShare) / use.share; left < rate {
			rate, tightest = left, *use
		}
	}
	return float64(rate), tightest
}

// slowedBy reports whether so much headroom would cut the job's rate by more than a share.
func (f *footprint) slowedBy(headroom, share float64) bool {
	return headroom*(1+share) < min(f.headroom, f.Rate)
}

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

// ostOf returns the OST that a resource is, and a negative number for any other resource.
func ostOf(s *site.Site, r site.Resource) site.OSTID {
	return site.OSTID(r - s.Resource(site.KindOST, 0))
}
