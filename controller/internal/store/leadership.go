package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Leadership is the right to write, from an election until its holder resigns or its lease runs out.
type Leadership struct {
	db *DB
	// revision is that at which the leader's key was made. It is the fencing token.
	revision int64
	ctx      context.Context
	end      context.CancelCauseFunc
	// validUntil is the earliest that the lease can run out. It is nil with an embedded etcd, which needs no lease.
	validUntil atomic.Pointer[time.Time]

	// writing and uploading are locks whose waiters can give up. The first is held for each transaction, and
	// guards the count of writes. The second is held for the whole of a write that has chunks.
	writing, uploading chan struct{}
	writes             uint64
}

// Context ends with the leadership.
func (l *Leadership) Context() context.Context { return l.ctx }

// Lost returns why the leadership ended, or nil if it lasts or its holder resigned.
func (l *Leadership) Lost() error {
	if cause := context.Cause(l.ctx); errors.Is(cause, ErrDeposed) {
		return cause
	}
	return nil
}

// Held reports whether the lease is certainly still running. Unlike Context, it is right at the very
// moment when a paused process wakes, so ask it before acting outside etcd.
func (l *Leadership) Held() bool {
	until := l.validUntil.Load()
	return l.ctx.Err() == nil && (until == nil || !fenced || time.Now().Before(*until))
}

// Resign ends the leadership, and lets another take it at once if etcd can be reached.
func (l *Leadership) Resign() {
	l.end(nil)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := l.db.deleteLeaderKey(ctx, l.revision); err != nil {
		l.db.log.Warn("could not hand over; the next leader waits for the lease to run out", "error", err)
	}
}

// renewal is the outcome of one request to keep the leadership.
type renewal struct {
	sent time.Time
	err  error
}

// keep starts a renewal every eighth of the lease, and counts each from before it was sent, so the leadership ends
// here no later than in etcd. Renewals overlap, and none is dropped for being slow: a leader that is short of CPU
// would otherwise lose its leadership, and its successor would have to take in every agent as well.
func (l *Leadership) keep(ttl time.Duration, renew func(context.Context) renewal) {
	renewals, heard, trouble := make(chan renewal), true, errSilent
	tick, expiry := time.NewTicker(ttl/8), time.NewTimer(time.Until(*l.validUntil.Load()))
	defer tick.Stop()
	defer expiry.Stop()
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case <-tick.C:
			if !heard {
				l.db.skipMember(l.db.preferred.Load())
			}
			heard = false
			go func() {
				ctx, cancel := context.WithTimeout(l.ctx, ttl)
				defer cancel()
				if r := renew(ctx); ctx.Err() == nil {
					select {
					case renewals <- r:
					case <-ctx.Done():
					}
				}
			}()
		case r := <-renewals:
			switch {
			case r.err == nil:
				heard, trouble = true, errSilent
				l.extend(r.sent.Add(ttl))
				expiry.Reset(time.Until(*l.validUntil.Load()))
			case errors.Is(r.err, ErrDeposed), errors.Is(r.err, rpctypes.ErrLeaseNotFound), errors.Is(r.err, ErrFormat):
				l.depose(r.err)
			default:
				// A member that was away may fail an old renewal, which says nothing against the later ones.
				trouble = r.err
			}
		case <-expiry.C:
			l.depose(trouble)
		}
	}
}

var errSilent, errLate = errors.New("etcd does not answer"), errors.New("the answer came too late")

// extend moves the end of the lease, after a renewal.
func (l *Leadership) extend(until time.Time) {
	if !l.Held() {
		// The lease seemed to have run out for a while, and directives were dropped meanwhile.
		// Only a new term sends them all again.
		l.depose(errLate)
	} else if until.After(*l.validUntil.Load()) {
		l.validUntil.Store(&until)
	}
}

func (l *Leadership) depose(why error) {
	if !errors.Is(why, ErrDeposed) {
		why = fmt.Errorf("%w: its lease was not renewed: %w", ErrDeposed, why)
	}
	if fenced {
		l.end(why)
	}
}

// renew tries until a member answers or ctx ends.
func (l *Leadership) renew(ctx context.Context, lease clientv3.LeaseID) (r renewal) {
	seen, err := request(ctx, l.db, totalTimeout, func(ctx context.Context, client *clientv3.Client) (electionState, error) {
		r.sent = time.Now()
		if err := keepAlive(ctx, client, lease); err != nil {
			return electionState{}, err
		}
		// An etcd leader that was itself deposed may still renew leases; only a quorum can answer a read.
		return l.db.readElectionFrom(ctx, client)
	})
	if err != nil {
		return renewal{err: err}
	}
	l.db.metrics.reached(nil)
	if seen.leader.Revision != l.revision {
		r.err = ErrDeposed
	}
	return r
}

// keepAlive renews a lease once. The client's own KeepAliveOnce abandons its stream, of which etcd logs a warning each time.
func keepAlive(ctx context.Context, client *clientv3.Client, lease clientv3.LeaseID) error {
	stream, err := etcdserverpb.NewLeaseClient(client.ActiveConnection()).LeaseKeepAlive(ctx)
	if err != nil {
		return err
	}
	_, _ = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(lease)}), stream.CloseSend() // Recv reports their failure.
	renewed, err := stream.Recv()
	if err != nil {
		return err
	}
	_, _ = stream.Recv() // This reads the end of the stream.
	if renewed.TTL <= 0 {
		return rpctypes.ErrLeaseNotFound
	}
	return nil
}
