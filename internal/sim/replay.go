package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
)

// MostFree is a strategy for traces alone: each rank's file goes to the OST with the most free space.
const MostFree job.Strategy = "most-free"

// The I/O that a trace's jobs do unless ReplayOptions says otherwise.
const (
	DefaultBytesPerNode = 16 << 30
	DefaultInterval     = 3600.0
)

// ReplayOptions say what I/O the jobs of a trace do, which a trace does not record. Each job writes a checkpoint,
// one file from each node, at every Interval and at its end. It deletes the one before, and keeps the last.
type ReplayOptions struct {
	Options
	// Filesystem is the site's first unless given.
	Filesystem   string
	BytesPerNode int64
	Interval     float64
	// StripeCount is left to the strategy if it is 0.
	StripeCount int
	// Unadvised is the share of jobs, drawn at random, that keep Lustre's default whatever the strategy.
	Unadvised float64
}

// Replay runs a trace under each policy and strategy. Lustre's default always comes first, as the yardstick.
func Replay(ctx context.Context, state *site.State, trace *Trace, options ReplayOptions) (*TraceComparison, error) {
	var err error
	options.Options, err = options.filled(state.Site)
	if err != nil {
		return nil, err
	}
	options.Filesystem = cmp.Or(options.Filesystem, state.Site.Filesystems[0].Name)
	options.BytesPerNode = cmp.Or(options.BytesPerNode, DefaultBytesPerNode)
	options.Interval = cmp.Or(options.Interval, DefaultInterval)
	strategies := slices.DeleteFunc(slices.Clone(options.Strategies), func(s job.Strategy) bool { return s == job.RoundRobin })
	strategies = slices.Insert(strategies, 0, job.RoundRobin)
	phases, err := schedule(state.Site, trace, options)
	if err != nil {
		return nil, err
	}
	c := &TraceComparison{
		Site: state.Site.Name, Modelled: true, Arbitration: options.Arbitration, Seed: options.Seed,
		Jobs: len(trace.Jobs), Skipped: trace.Skipped, Phases: len(phases), Filesystem: options.Filesystem,
		BytesPerNode: options.BytesPerNode, Interval: options.Interval, StripeCount: options.StripeCount, Unadvised: options.Unadvised,
	}
	state = options.counted(state)
	var yardstick []float64
	steps := len(options.Policies) * len(strategies) * len(phases)
	for _, policy := range options.Policies {
		withRoutes, err := routed(ctx, state, policy)
		if err != nil {
			return nil, err
		}
		for _, strategy := range strategies {
			r := newReplay(withRoutes, phases, strategy, options)
			done := len(c.Results) * len(phases)
			if err := r.run(ctx, func(started int) { options.Step(done+started, steps) }); err != nil {
				return nil, err
			}
			if yardstick == nil {
				yardstick = r.seconds
			}
			c.Results = append(c.Results, r.result(policy, yardstick))
		}
	}
	return c, nil
}

// replay is one pass over the phases.
type replay struct {
	*machine
	options  ReplayOptions
	phases   []phase
	strategy job.Strategy
	mds      place.MDS
	// view is what a job that asks for advice finds: the load and the free space of that moment.
	view *site.State
	// stored is the bytes that the trace has on each OST, and kept each job's newest checkpoint.
	stored []float64
	kept   map[int][]holding

	seconds   []float64 // by phase
	abstained int
	// writing holds the phases in progress.
	writing map[int]*progress
}

type progress struct {
	flows int // that have not finished
	claim claim
}

// holding is the part of a checkpoint that lies on one OST.
type holding struct {
	ost   site.OSTID
	bytes float64
}

func newReplay(state *site.State, phases []phase, strategy job.Strategy, options ReplayOptions) *replay {
	return &replay{
		machine: newMachine(state, site.Write, options.Options), options: options, phases: phases, strategy: strategy, view: state.Clone(),
		stored: make([]float64, len(state.OSTs)), kept: map[int][]holding{}, seconds: make([]float64, len(phases)), writing: map[int]*progress{},
	}
}

func (r *replay) run(ctx context.Context, step func(started int)) error {
	var finished []flow.Progress
	for next := 0; next < len(r.phases) || len(r.writing) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		until := math.Inf(1)
		if next < len(r.phases) {
			until = r.phases[next].start
		}
		if r.Now() >= until {
			if err := r.begin(ctx, next); err != nil {
				return fmt.Errorf("a job on %.60s: %w", r.phases[next].nodes, err)
			}
			next++
			step(next)
			continue
		}
		finished = r.Advance(finished[:0], until)
		if len(finished) == 0 && next == len(r.phases) {
			return fmt.Errorf("%d phases cross a resource with no bandwidth; run `ostler site check`", len(r.writing))
		}
		for _, p := range finished {
			r.seconds[p.Tag] = max(r.seconds[p.Tag], p.Time-r.phases[p.Tag].start)
			phase := r.writing[p.Tag]
			phase.flows--
			if phase.flows == 0 {
				r.release(phase.claim)
				delete(r.writing, p.Tag)
			}
		}
	}
	return nil
}

func (r *replay) begin(ctx context.Context, index int) error {
	p := r.phases[index]
	spec := job.Spec{Filesystem: r.options.Filesystem, Nodes: p.nodes, BytesPerRank: r.options.BytesPerNode, StripeCount: r.options.StripeCount}
	// The MDS turns for every phase, advised or not, so that an unadvised one gets the same OSTs
	// under every strategy, and any change in its time is other jobs' doing.
	transfers, err := r.mds.Transfers(r.state, spec, p.seed)
	if err != nil {
		return err
	}
	switch {
	case !p.follows || r.strategy == job.RoundRobin:
	case r.strategy == MostFree:
		r.moveToMostFree(transfers)
	default:
		r.observe()
		planned, _, err := advised(ctx, r.view, spec, r.strategy, place.Options{Effort: r.options.Effort, LoadMayEnd: true})
		if fault := new(job.Fault); err != nil && (!errors.As(err, &fault) || !fault.Transient) {
			return err
		}
		if planned == nil {
			r.abstained++ // as at a launch, a job that gets no advice runs all the same
		} else {
			transfers = planned
		}
	}
	r.store(p.job, transfers)
	claimed, err := r.start(transfers, func(int) int { return index })
	if len(transfers) > 0 {
		r.writing[index] = &progress{len(transfers), claimed}
	}
	return err
}

// observe adds the phases in progress to the state. Their streams are known, as a controller knows its bookings'.
func (r *replay) observe() {
	for i, flows := range r.Flows() {
		resource := site.Resource(i)
		r.view.Load[i], r.view.Streams[i] = r.state.Load[i], r.state.Streams[i]
		if flows > 0 {
			r.view.Load[i] += r.Carrying(resource)
			r.view.Streams[i] = site.Streams{
				Count:   flows + r.sharing.Others(resource, site.Yielding),
				AtLeast: math.IsInf(r.sharing.Others(resource, site.Firm), 1),
			}
		}
	}
	for id := range r.view.OSTs {
		if ost := &r.view.OSTs[id]; ost.Capacity > 0 {
			ost.Free = max(ost.Capacity-int64(r.used(site.OSTID(id))), 0)
		}
	}
}

// used is the bytes on an OST, with those that the state says were there before.
func (r *replay) used(id site.OSTID) float64 {
	if ost := r.state.OSTs[id]; ost.Capacity > 0 && ost.Free >= 0 {
		return r.stored[id] + float64(ost.Capacity-ost.Free)
	}
	return r.stored[id]
}

// usable lists the file system's OSTs that take new files.
func (r *replay) usable() []site.OSTID {
	all := slices.Clone(r.state.Site.Filesystem(r.options.Filesystem).OSTs)
	return slices.DeleteFunc(all, func(id site.OSTID) bool { return r.state.OSTs[id].Status != site.OSTActive })
}

func (r *replay) moveToMostFree(transfers []place.Transfer) {
	osts := r.usable()
	free := make([]float64, len(osts))
	for i, id := range osts {
		free[i] = float64(r.state.OSTs[id].Capacity) - r.used(id)
	}
	for i := range transfers {
		most := slices.Index(free, slices.Max(free))
		transfers[i].OST, free[most] = osts[most], free[most]-transfers[i].Bytes
	}
}

// store replaces a job's checkpoint.
func (r *replay) store(job int, transfers []place.Transfer) {
	for _, old := range r.kept[job] {
		r.stored[old.ost] -= old.bytes
	}
	written := make([]float64, len(r.stored))
	for _, t := range transfers {
		written[t.OST] += t.Bytes
	}
	r.kept[job] = r.kept[job][:0]
	for id, bytes := range written {
		if bytes > 0 {
			r.stored[id] += bytes
			r.kept[job] = append(r.kept[job], holding{site.OSTID(id), bytes})
		}
	}
}
