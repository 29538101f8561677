package auth

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	defaultPlansPerSecond = 5
	// Every node of a job fetches its advice and reports back, so a burst must hold two calls for each.
	callsPerSecond    = 2000
	failuresPerSecond = 5
	burstSeconds      = 40
)

// quota is a token bucket for each caller.
type quota struct {
	rate  rate.Limit
	burst int

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	sweepAt int
}

func newQuota(perSecond float64, burst int) *quota {
	return &quota{rate: rate.Limit(perSecond), burst: burst, buckets: map[string]*rate.Limiter{}}
}

// charge refuses an ordinary user who is over the quota.
func (q *quota) charge(caller Identity) error {
	if caller.UID == nil || caller.Scheduler || q.bucket(caller.String()).Allow() {
		return nil
	}
	return status.Errorf(codes.ResourceExhausted, "%s is over the quota of %g such calls a second; try again shortly", caller, float64(q.rate))
}

func (q *quota) wait(ctx context.Context, caller string) {
	_ = q.bucket(caller).Wait(ctx) // The call is refused either way.
}

func (q *quota) bucket(caller string) *rate.Limiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	if bucket, ok := q.buckets[caller]; ok {
		return bucket
	}
	if len(q.buckets) >= q.sweepAt {
		maps.DeleteFunc(q.buckets, func(_ string, b *rate.Limiter) bool { return b.Tokens() >= float64(q.burst) })
		q.sweepAt = 2*len(q.buckets) + 1024
	}
	q.buckets[caller] = rate.NewLimiter(q.rate, q.burst)
	return q.buckets[caller]
}
