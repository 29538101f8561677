// Package place chooses the OSTs, the writers and the routers for a job's I/O, and scores such plans.
//
// A plan's bandwidth is the job's bytes over the time that its busiest resource needs. To follow a job to its
// advice, read inherited.go (what it gets by default), choose.go (which plans are tried) and verdict.go (whether
// to follow the best). score.go is the model. For one shape, wide.go deals OSTs out by storage alone, and search.go
// finds better ones where the network is in the way.
//
// Everything here is a pure function of a site's state and a job, and gives the same result on any machine:
// searches are bounded by work done rather than by the clock, and every product that is added to something
// is first converted to float64, which keeps compilers from fusing the two into one rounding.
package place

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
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
	// LoadMayEnd says that the load is a snapshot of other jobs' bursts, as a controller sees it, and not one that
	// stands. Advice then also abstains from a plan that loses to the default if their I/O ends.
	LoadMayEnd bool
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
	if rule := r.fs.PlainPool; rule != "" && spec.Pool != "" && spec.Pool != rule && len(spec.Existing) == 0 && spec.Strategy != job.RoundRobin {
		return nil, job.Faultf("pool", "%s allows layouts other than its default only in pool %s; name that, or leave the pool out", r.fs.Name, rule)
	}
	r.usualStripes, r.loadMayEnd = options.UsualStripes, options.LoadMayEnd || state.LoadMayEnd
	r.listUses = spec.Explain
	defer r.borrowed.giveBack()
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
	// striped is the best that a stripe count alone does, and oneStripe the rate on Lustre's own default.
	// Each is zero where it is the baseline or does not apply.
	striped   baseline
	oneStripe float64
	bound     bound
	warnings  []string
	// withheld says why the plan is not to be followed whatever its gain.
	withheld string
}

// advise writes a result out with names.
func (r *request) advise(found result) *job.Advice {
	a := &job.Advice{
		Filesystem: r.fs.Name, Pattern: r.spec.Pattern, Ranks: r.ranks, Pool: r.spec.Pool,
		Predicted: found.score.Rate, Default: found.baseline.score.Rate,
		UpperBound: found.bound.rate, Gain: r.gain(found), OneStripe: found.oneStripe,
		Bottleneck: r.bottleneck(found.score),
		Existing:   len(r.spec.Existing) > 0,
		Writers:    r.hostList(found.writers),
		Steering:   r.rules(found.steering),
		Files:      r.listFiles(found.plan),
	}
	if !a.Existing {
		a.DefaultLayout, a.Plain = r.inheritedInWords(), r.alternative(found)
	}
	if found.named {
		a.Pool = r.pool
	}
	// The two may differ by rounding, or because the bound is for the OSTs that advice may name, as it weighs them.
	if a.Predicted < a.UpperBound*(1+10*tolerance) || !found.named && !a.Existing || r.weighsSpace(r.pool) || r.overfull(r.usable(r.pool)) != nil {
		a.UpperBound = max(a.UpperBound, a.Predicted)
	}
	a.Warnings = append(found.warnings, r.warnings(a)...)
	a.Abstain, a.Reason = r.verdict(found, a.Gain)
	if r.spec.Explain {
		a.Explanation = r.explain(found)
	}
	return a
}

// bottleneck names a plan's busiest resource. Files that send nothing to an OST have none in the model.
func (r *request) bottleneck(score Score) string {
	if score.Total == 0 {
		return "the MDT"
	}
	return r.site.Describe(score.Bottleneck)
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
	main := r.mainComponent(p.components)
	for i := range files {
		rank, _ := r.fileRanks(i)
		first, _ := r.fileSenders(i)
		extents = p.layout(extents[:0], i)
		file := job.File{Rank: rank, Node: r.site.Nodes[p.nodes[first]].Name, Components: p.components}
		switch {
		case p.components == nil:
			file.OSTs, file.StripeSize = list(extents[0].osts), extents[0].size
		case p.named:
			file.Components = slices.Clone(p.components)
			file.Components[0].OSTs = list(extents[0].osts)
			fallthrough
		default:
			file.OSTs, file.StripeSize = file.Components[main].OSTs, extents[main].size
		}
		files[i] = file
	}
	return files
}
