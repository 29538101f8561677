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

// Office is the right to write, from an election until its holder resigns or its lease runs out.
type Office struct {
	db         *DB
	revision   int64 // at which the leader's key was made
	ctx        context.Context
	end        context.CancelCauseFunc
	validUntil atomic.Pointer[time.Time] // nil for ever

	writing   chan struct{} // held for each transaction
	uploading chan struct{} // held for the whole of a write that has chunks
	writes    uint64        // guarded by writing
}

// Context ends with the office.
func (o *Office) Context() context.Context { return o.ctx }

// Lost returns why the office ended, or nil if it lasts or its holder resigned.
func (o *Office) Lost() error {
	if cause := context.Cause(o.ctx); errors.Is(cause, ErrDeposed) {
		return cause
	}
	return nil
}

// Held reports whether the lease is certainly still running. Unlike Context, it is right at the very
// moment when a paused process wakes, so ask it before acting outside etcd.
func (o *Office) Held() bool {
	until := o.validUntil.Load()
	return o.ctx.Err() == nil && (until == nil || !fenced || time.Now().Before(*until))
}

// Resign ends the office, and lets another take it at once if etcd can be reached.
func (o *Office) Resign() {
	o.end(nil)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := o.db.vacate(ctx, o.revision); err != nil {
		o.db.log.Warn("could not hand over; the next leader waits for the lease to run out", "error", err)
	}
}

// renewal is the outcome of one request to keep the office.
type renewal struct {
	sent time.Time
	err  error
}

// keep starts a renewal every eighth of the lease, and counts each from before it was sent, so the office ends
// here no later than in etcd. Renewals overlap, and none is dropped for being slow: a leader that is short of CPU
// would otherwise lose its office, and its successor would have to take in every agent as well.
func (o *Office) keep(ttl time.Duration, renew func(context.Context) renewal) {
	renewals, heard, trouble := make(chan renewal), true, errSilent
	tick, expiry := time.NewTicker(ttl/8), time.NewTimer(time.Until(*o.validUntil.Load()))
	defer tick.Stop()
	defer expiry.Stop()
	for o.ctx.Err() == nil {
		select {
		case <-o.ctx.Done():
		case <-tick.C:
			if !heard {
				o.db.passOver(o.db.preferred.Load())
			}
			heard = false
			go func() {
				ctx, cancel := context.WithTimeout(o.ctx, ttl)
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
				o.extend(r.sent.Add(ttl))
				expiry.Reset(time.Until(*o.validUntil.Load()))
			case errors.Is(r.err, ErrDeposed), errors.Is(r.err, rpctypes.ErrLeaseNotFound), errors.Is(r.err, ErrFormat):
				o.depose(r.err)
			default:
				// A member that was away may fail an old renewal, which says nothing against the later ones.
				trouble = r.err
			}
		case <-expiry.C:
			o.depose(trouble)
		}
	}
}

var errSilent, errLate = errors.New("etcd does not answer"), errors.New("the answer came too late")

func (o *Office) extend(until time.Time) {
	if !o.Held() {
		// Whatever was not sent or taken in meanwhile is lost, so the office must not seem unbroken.
		o.depose(errLate)
	} else if until.After(*o.validUntil.Load()) {
		o.validUntil.Store(&until)
	}
}

func (o *Office) depose(why error) {
	if !errors.Is(why, ErrDeposed) {
		why = fmt.Errorf("%w: its lease was not renewed: %w", ErrDeposed, why)
	}
	if fenced {
		o.end(why)
	}
}

// renew tries until a member answers or ctx ends.
func (o *Office) renew(ctx context.Context, lease clientv3.LeaseID) (r renewal) {
	seen, err := ask(ctx, o.db, giveUp, func(ctx context.Context, client *clientv3.Client) (sighting, error) {
		r.sent = time.Now()
		if err := keepAlive(ctx, client, lease); err != nil {
			return sighting{}, err
		}
		// An etcd leader that was itself deposed may still renew leases; only a quorum can answer a read.
		return o.db.lookAt(ctx, client)
	})
	if err != nil {
		return renewal{err: err}
	}
	if o.db.metrics.reached(nil); seen.leader.Revision != o.revision {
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
	_, _ = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: int64(lease)}), stream.CloseSend() // Recv reports their failure
	renewed, err := stream.Recv()
	if err != nil {
		return err
	}
	_, _ = stream.Recv() // the end of the stream
	if renewed.TTL <= 0 {
		return rpctypes.ErrLeaseNotFound
	}
	return nil
}
