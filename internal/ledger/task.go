package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// Task is a computation for one job. It reads only what never changes, so it may run on any goroutine.
type Task struct {
	// Call is the call that waits for it, if any does.
	Call *Call
	// Size is roughly how much work it is, in ranks.
	Size int

	forecast *Forecast
	spec     job.Spec
	options  place.Options
	verdict  verdict
	learned  string
	// One of launch and review is set.
	launch  *change
	review  *review
	started time.Time
	took    time.Duration

	// These are the results. A review that leaves the job its advice gives only a footprint.
	advice    *job.Advice
	footprint *footprint
	cause     Cause
}

func (l *Ledger) launchTask(c *change) *Task {
	forecast := l.borrowForecast()
	l.addPromises(forecast, c.Request)
	return &Task{
		Call: c.call, Size: c.size, launch: c, forecast: forecast, spec: c.Spec, verdict: l.verdictFor(c.Request), learned: c.learned,
		options: place.Options{MinGain: l.options.MinGain, LoadMayEnd: true, NoSteering: cmp.Or(c.noSteering, l.whyNoSteering(c.Request, c.call.Admin))},
	}
}

// Run computes the task.
func (t *Task) Run(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case t.review != nil:
		return t.runReview(ctx)
	}
	return t.plan(ctx, t.forecast.State(), t.forecast.snapshot.State)
}

// plan makes advice and its footprint. State holds other jobs' traffic and their promises, and others the traffic alone.
func (t *Task) plan(ctx context.Context, state, others *site.State) (err error) {
	t.advice, err = place.Plan(ctx, state, t.spec, t.options)
	if err != nil && slices.ContainsFunc(state.OSTs, func(o site.OSTState) bool { return o.Promised > 0 }) {
		// Space that is promised is still free, and no reason to refuse a job.
		for id := range state.OSTs {
			state.OSTs[id].Promised = 0
		}
		t.advice, err = place.Plan(ctx, state, t.spec, t.options)
	}
	if err == nil {
		t.advice.Learned = t.learned
		t.verdict.apply(t.advice, !t.advice.Abstain)
		t.footprint, err = trace(state, others, t.spec, t.advice, nil)
	}
	return err
}
