package leader

import (
	"context"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Steer lends routers to a job as the ledger does, but with rules of the caller's choice.
func (l *Leader) Steer(ctx context.Context, jobID string, rules []job.Steering, lifetime time.Duration) error {
	answer := make(chan error, 1)
	l.Post(func(now time.Time) {
		l.routes.steer(now, jobID, rules, lifetime, func(_ time.Time, err error) { answer <- err })
	})
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		l.Unsteer(jobID)
		return ctx.Err()
	}
}

func (l *Leader) Unsteer(jobID string) { l.Post(func(now time.Time) { l.routes.unsteer(now, jobID) }) }

func (l *Leader) Overlay(state *site.State) { l.routes.overlay(state) }
