package store

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const testLease = 3 * time.Second

// unreal is three members whose answers the test makes up.
func unreal() *DB {
	return &DB{members: []*clientv3.Client{{}, {}, {}}}
}

// leadershipLasts returns for how much of a minute a leadership is held, and why it ends.
func leadershipLasts(answer func(l *Leadership) (after time.Duration, err error)) (time.Duration, error) {
	l, began := &Leadership{db: unreal()}, time.Now()
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.validUntil.Store(new(began.Add(testLease)))
	defer time.AfterFunc(time.Minute, func() { l.end(nil) }).Stop()
	l.keep(testLease, func(ctx context.Context) renewal {
		sent := time.Now()
		after, err := answer(l)
		sleep(ctx, after)
		return renewal{sent, err}
	})
	return time.Since(began), l.Lost()
}

// once answers the first renewal as given, and grants the others after a time of their own.
func once(after time.Duration, err error, others time.Duration) func(*Leadership) (time.Duration, error) {
	var asked atomic.Bool
	return func(*Leadership) (time.Duration, error) {
		if asked.Swap(true) {
			return others, nil
		}
		return after, err
	}
}

func TestALeadershipLastsAsLongAsItsLease(t *testing.T) {
	const first = testLease / 8
	for name, c := range map[string]struct {
		answer func(*Leadership) (time.Duration, error)
		lasts  time.Duration
		why    string
	}{
		"renewals take most of the lease": {func(*Leadership) (time.Duration, error) { return testLease * 5 / 6, nil }, time.Minute, ""},
		"two members hang": {func(l *Leadership) (time.Duration, error) {
			if l.db.preferred.Load() != 2 {
				return time.Hour, nil
			}
			return 0, nil
		}, time.Minute, ""},
		"one slow answer":    {once(testLease/2, nil, time.Hour), first + testLease, "etcd does not answer"},
		"one late failure":   {once(testLease/2, errors.New("not a primary lessor"), 0), time.Minute, ""},
		"only failures":      {func(*Leadership) (time.Duration, error) { return 0, errors.New("not a primary lessor") }, testLease, "not a primary"},
		"no answer":          {func(*Leadership) (time.Duration, error) { return time.Hour, nil }, testLease, "etcd does not answer"},
		"the lease is gone":  {func(*Leadership) (time.Duration, error) { return 0, rpctypes.ErrLeaseNotFound }, first, "lease not found"},
		"another holds it":   {func(*Leadership) (time.Duration, error) { return 0, ErrDeposed }, first, ErrDeposed.Error()},
		"woken from a pause": {func(l *Leadership) (time.Duration, error) { l.validUntil.Store(new(time.Now())); return 0, nil }, first, "too late"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lasted, err := leadershipLasts(c.answer)
				if lasted != c.lasts || errors.Is(err, ErrDeposed) != (c.why != "") {
					t.Fatalf("it ended after %v with %v, want %v", lasted, err, c.lasts)
				}
				if c.why != "" {
					wantError(t, err, c.why)
				}
			})
		})
	}
}

func TestARequestOutlastsManyQuickRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elected := time.Now().Add(totalTimeout / 2)
		_, err := request(t.Context(), unreal(), shortTimeout, func(ctx context.Context, _ *clientv3.Client) (any, error) {
			if time.Now().Before(elected) {
				return nil, rpctypes.ErrNoLeader
			}
			return nil, ctx.Err()
		})
		check(t, err)
	})
}
