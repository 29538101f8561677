// Package place chooses the OSTs, the writers and the routers for a job's I/O, and scores such plans.
//
// A plan's bandwidth is the job's bytes over the time that its busiest resource needs. Everything here
// is a pure function of a site's state and a job, and gives the same result on any machine: searches
// are bounded by work done rather than by the clock, and every product that is added to something
// is first converted to float64, which keeps compilers from fusing the two into one rounding.
package place

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// The values that zero Options stand for.
const (
	DefaultEffort  = 3
	DefaultMinGain = 0.05
)

// Options are a site's settings for the planner. A job's own values outrank them.
type Options struct {
	// Effort is from 1 to job.MaxEffort; each step doubles the work that a search may take.
	Effort   int
	Strategy job.Strategy
	// MinGain is the modelled gain over the default below which advice abstains, or job.AnyGain.
	MinGain float64
	Explain bool
	// NoSteering says why routers cannot be lent. If it is set, a job that asks is planned without them.
	NoSteering string
	// UsualStripes is the count that an earlier plan chose for the job's files of one rank each. It spares the
	// search for a count, unless no plan has that many. Unlike a job's own count, it leaves the default as it is.
	UsualStripes int
}

// Plan advises a job. A fault of the job, or a reason why the site cannot serve it now, is a *job.Fault.
// The only other error is that of ctx.
func Plan(ctx context.Context, state *site.State, spec job.Spec, options Options) (*job.Advice, error) {
	spec.Effort = cmp.Or(spec.Effort, options.Effort, DefaultEffort)
	spec.Strategy = cmp.Or(spec.Strategy, options.Strategy, job.Best)
	spec.MinGain = cmp.Or(spec.MinGain, options.MinGain, DefaultMinGain)
	spec.Explain = spec.Explain || options.Explain
	r, err := newRequest(state, spec)
	if err != nil {
		return nil, err
	}
	if most := r.maxStripes(); spec.StripeCount > most {
		return nil, job.Faultf("stripe_count", "%s allows at most %d stripes; lower it", r.fs.Name, most)
	}
	r.usualStripes = options.UsualStripes
	defer r.numberings.giveBack()
	var result result
	noSteering := r.whyNoSteering(options.NoSteering)
	if len(spec.Existing) > 0 {
		result, err = r.planExisting(ctx)
	} else {
		result, err = r.planNew(ctx, spec.Steer && noSteering == "")
	}
	if err != nil {
		return nil, err
	}
	if spec.Steer && noSteering != "" {
		result.warnings = append(result.warnings, "planned without steering: "+noSteering)
	}
	return r.advise(result), nil
}

// result is a plan with all that the advice says about it.
type result struct {
	scored
	baseline baseline
	bound    bound
	warnings []string
	// withheld says why the plan is not to be followed whatever its gain.
	withheld string
}

func (r *request) planNew(ctx context.Context, steer bool) (result, error) {
	osts := r.usable(r.spec.Pool)
	if len(osts) == 0 {
		return result{}, r.noOSTs(r.spec.Pool)
	}
	p, err := r.newPlanner(ctx, osts, steer)
	if err != nil {
		return result{}, err
	}
	var found result
	if found.baseline, err = r.baseline(ctx); err != nil {
		// With a choice of writers, the first nodes' lack of a route is a reason to advise.
		if r.spec.Writers == 0 || ctx.Err() != nil || r.spec.Strategy == job.RoundRobin {
			return result{}, err
		}
		found.baseline = baseline{stranded: true}
	}
	switch {
	case r.spec.Strategy == job.RoundRobin:
		if found.scored = found.baseline.scored; !r.hasRoom(found.score) {
			found.withheld = "Lustre's default would use space that advice keeps in reserve"
		}
	case r.progressive():
		err = p.planProgressive(&found)
	case r.spec.Strategy != job.Best:
		found.scored, err = p.followRule()
	default:
		var t trial
		t, err = p.plain(found.baseline.score.Rate * (1 + max(r.spec.MinGain, 0)))
		found.scored = t.scored
		if err == nil && found.baseline.score.Rate > t.score.Rate*(1+tolerance) && r.mayName(found.baseline) {
			found.scored = found.baseline.scored
		}
	}
	if err != nil {
		return result{}, err
	}
	searched := r.spec.Strategy == job.Best && !r.shared() && !r.progressive()
	if onMDT := r.progressive() && r.fs.Layout[0].OnMDT; !searched && !onMDT {
		p.boundNetwork(found.score.Rate)
	}
	found.bound = p.bound
	return found, ctx.Err()
}

// hasRoom reports whether every OST has room for what a plan puts on it.
func (r *request) hasRoom(score Score) bool {
	return !slices.ContainsFunc(score.Bytes, func(use site.Use) bool {
		kind, id := r.site.Identify(use.Resource)
		return kind == site.KindOST && use.Share > float64(r.room(site.OSTID(id)))
	})
}

// mayName reports whether advice could name the OSTs that Lustre's default picks.
func (r *request) mayName(b baseline) bool {
	if !r.hasRoom(b.score) {
		return false
	}
	var extents []extent
	for file := range r.files {
		extents = b.layout(extents[:0], file)
		if r.spec.StripeCount > 0 && len(extents[0].osts) != r.spec.StripeCount {
			return false
		}
		if slices.ContainsFunc(extents[0].osts, func(ost site.OSTID) bool { return r.room(ost) <= 0 }) {
			return false
		}
	}
	// The default neither keeps several shared files apart nor keeps a rank on one OST.
	return !r.shared() || r.files == 1 && r.spec.TransferSize == 0
}

// advise writes a result out with names.
func (r *request) advise(found result) *job.Advice {
	a := &job.Advice{
		Filesystem: r.fs.Name, Pattern: r.spec.Pattern, Ranks: len(r.rankNodes), Pool: r.spec.Pool,
		Predicted: found.score.Rate, Default: found.baseline.score.Rate,
		UpperBound: found.bound.rate,
		Bottleneck: r.site.Describe(found.score.Bottleneck),
		Existing:   len(r.spec.Existing) > 0,
		Writers:    r.hostList(found.writers),
		Steering:   r.rules(found.steering),
		Files:      r.listFiles(found.plan),
	}
	// The two may differ by rounding, or because the default uses OSTs that advice may not.
	if a.Predicted < a.UpperBound*(1+10*tolerance) || found.withheld != "" {
		a.UpperBound = max(a.UpperBound, a.Predicted)
	}
	a.Warnings = append(found.warnings, r.warnings(a)...)
	a.Abstain, a.Reason = r.verdict(found)
	if r.spec.Explain {
		a.Explanation = r.explain(found)
	}
	return a
}

func (r *request) verdict(found result) (abstain bool, reason string) {
	rate, usual := found.score.Rate, found.baseline.score.Rate
	than := "Lustre's default"
	if len(r.spec.Existing) > 0 {
		than = "the ranks' usual order"
	}
	switch gain := rate/usual - 1; {
	case found.withheld != "":
		return true, found.withheld
	case found.baseline.stranded && r.spec.Strategy != job.RoundRobin:
		return false, than + " would use OSTs that some of the nodes have no live route to"
	case r.spec.MinGain > 0 && gain < r.spec.MinGain:
		return true, fmt.Sprintf("the modelled gain over %s is %.1f%%, under the %.4g%% that is worth acting on", than, 100*gain, 100*r.spec.MinGain)
	case r.spec.MinGain > 0 && r.losesIfLoadYields(found.score, found.baseline.score):
		return true, "the plan crowds onto what other jobs' I/O leaves idle, and is slower than " + than + " once that I/O yields or ends"
	}
	return false, fmt.Sprintf("modelled at %.2f times the %s of %s, whose bottleneck is %s",
		rate/usual, units.Rate(usual), than, r.site.Describe(found.baseline.score.Bottleneck))
}

func (r *request) listFiles(p *plan) []job.File {
	files := make([]job.File, r.files)
	var extents []extent
	var indices []int
	list := func(osts []site.OSTID) []int {
		if len(osts) == 0 {
			return nil
		}
		if cap(indices)-len(indices) < len(osts) {
			indices = make([]int, 0, max(len(osts), min(r.files, 1<<16)))
		}
		for _, ost := range osts {
			indices = append(indices, r.site.OSTs[ost].Index)
		}
		return slices.Clip(indices[len(indices)-len(osts):])
	}
	components := r.components()
	for i := range files {
		rank, _ := r.fileRanks(i)
		extents = p.layout(extents[:0], i)
		file := job.File{Rank: rank, Node: r.site.Nodes[p.ranks[rank]].Name}
		if !p.progressive {
			file.OSTs, file.StripeSize = list(extents[0].osts), extents[0].size
		} else {
			for j, c := range components {
				file.Components = append(file.Components, job.Component{
					End: c.End, StripeCount: c.StripeCount, StripeSize: c.StripeSize, Pool: c.Pool, OnMDT: c.OnMDT, OSTs: list(extents[j].osts)})
			}
			main := file.Components[r.mainExtent(extents)]
			file.OSTs, file.StripeSize = main.OSTs, main.StripeSize
		}
		files[i] = file
	}
	return files
}
