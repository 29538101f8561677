package launch

import (
	"context"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
)

const (
	// pollInterval is how often the library's folder is checked for a refused layout.
	pollInterval = time.Second
	// quietAfterReport spaces the reports of refusals, for each of which every node's tally is read.
	quietAfterReport = 10 * time.Second
)

// follow hands each new advice to the library, and tells the controller at once of an OST that refuses files, so that
// this job and others are steered away from it. Watching also keeps the job booked.
func (r *Run) follow(ctx context.Context) {
	newest := r.watch(ctx)
	if r.published == nil {
		<-ctx.Done()
		return
	}
	poll := time.NewTimer(pollInterval)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case advice := <-newest:
			if r.Follow {
				r.publishNewer(advice)
			}
		case <-poll.C:
			poll.Reset(pollInterval)
			if r.folder.Refused() {
				_, _ = r.report(ctx) // The last report repeats this one, and says if it fails.
				poll.Reset(quietAfterReport)
			}
		}
	}
}

func (r *Run) publishNewer(advice *job.Advice) {
	r.allocation.Renumber(advice)
	if err := r.folder.Publish(r.Library, r.plan(advice)); err != nil {
		r.say("could not follow advice %d: %v", advice.Version, err)
		return
	}
	r.published = advice
	r.say("new files follow advice %d", advice.Version)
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
