package launch

import (
	"context"
	"io"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
)

// pollInterval is how often a few of the next dump's files are looked at.
const pollInterval = time.Second

// follow keeps the files that the job has not begun to write in step with the newest advice,
// and prepares each dump when the one before it begins. Watching also keeps the job booked.
func (r *Run) follow(ctx context.Context) {
	newest := r.watch(ctx)
	if !r.Ahead {
		<-ctx.Done()
		return
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	// A bar would draw over the job's own output.
	quiet := r.Creation
	quiet.Messages = struct{ io.Writer }{r.Messages}
	advice, dump := r.advice, r.Request.Dump
	for {
		targets, err := precreate.Plan(advice, r.template, dump)
		if err != nil {
			r.say("no longer following the advice: %v", err)
			return
		}
		fresh := advice != r.advice && !r.restarted || dump != r.Request.Dump
		if fresh && !advice.Abstain && !begun(targets) {
			r.prepareAhead(ctx, quiet, advice, targets, dump)
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case advice = <-newest:
				waiting = false
			case <-ticker.C:
				if r.template.Has(names.Dump) && begun(targets) {
					dump, waiting = dump+r.DumpStep, false
				}
			}
		}
	}
}

func (r *Run) prepareAhead(ctx context.Context, creation Creation, advice *job.Advice, targets []precreate.Target, dump int) {
	report, err := creation.Create(ctx, r.controller, r.manifest, advice, targets, dump)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		r.say("could not follow advice %d: %v", advice.Version, err)
	case r.template.Has(names.Dump):
		r.say("dump %d, advice %d: %s", dump, advice.Version, report)
	default:
		r.say("advice %d: %s", advice.Version, report)
	}
}

// watch returns a channel that holds the newest advice not yet taken.
func (r *Run) watch(ctx context.Context) <-chan *job.Advice {
	newest := make(chan *job.Advice, 1)
	go func() {
		for advice, err := range r.controller.Watch(ctx, r.ID, r.advice.Version) {
			if err != nil {
				if ctx.Err() == nil {
					r.say("no more new advice: %s", remote.Reason(err))
				}
				return
			}
			select {
			case <-newest:
			default:
			}
			newest <- advice
		}
	}()
	return newest
}

// begun reports whether the application has started to write a dump, going by three of its files.
func begun(targets []precreate.Target) bool {
	return len(targets) > 0 && slices.ContainsFunc(slices.Compact([]int{0, len(targets) / 2, len(targets) - 1}), func(i int) bool {
		return precreate.Touched(targets[i])
	})
}
