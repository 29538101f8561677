package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Leader is the holder of the office. The zero value is nobody.
type Leader struct {
	// Address is where replicas reach it.
	Address string `json:"address"`
	// ID differs for each run of a process.
	ID string `json:"id"`
	// Revision differs for each election.
	Revision int64 `json:"-"`
}

// Candidate takes part in elections. Its methods are for one goroutine.
type Candidate struct {
	db   *DB
	self Leader
	ttl  time.Duration
}

// Candidate returns a candidate that, once elected, loses office if it is silent for ttl.
func (db *DB) Candidate(address string, ttl time.Duration) *Candidate {
	return &Candidate{db, Leader{Address: address, ID: rand.Text()}, ttl}
}

// pollEvery is how often a follower looks at the office. It asks rather than watches, since a watch
// may lag without bound, and an answer also proves that etcd has a quorum.
const pollEvery = 200 * time.Millisecond

// Campaign returns when this candidate is elected. Until then it tells observe who leads after each
// look, or why that is unknown. It fails only if ctx ends or the data's format is unknown.
func (c *Candidate) Campaign(ctx context.Context, observe func(Leader, error)) (*Office, error) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = pollEvery {
		attempt, cancel := context.WithTimeout(ctx, c.patience())
		office, leader, err := c.try(attempt)
		cancel()
		if office != nil || errors.Is(err, ErrFormat) {
			return office, err
		}
		if ctx.Err() == nil {
			observe(leader, err)
		}
	}
	return nil, ctx.Err()
}

// Observe is Campaign for a replica that does not want to lead. It returns when ctx ends.
func (c *Candidate) Observe(ctx context.Context, observe func(Leader, error)) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = pollEvery {
		if seen, err := c.db.look(ctx); ctx.Err() == nil {
			observe(seen.leader, err)
		}
	}
}

func (c *Candidate) patience() time.Duration {
	if c.db.Embedded() {
		return giveUp
	}
	return max(c.ttl, 3*time.Second)
}

func (c *Candidate) try(ctx context.Context) (*Office, Leader, error) {
	seen, err := c.db.look(ctx)
	switch {
	case err != nil:
		return nil, Leader{}, err
	case seen.meta.Restoring:
		return nil, Leader{}, errRestoring
	case seen.leader.ID == c.self.ID:
		// Left from an office that this process gave up: nobody need wait for the lease to run out.
		return nil, Leader{}, c.db.vacate(ctx, seen.leader.Revision)
	case seen.leader.Revision != 0:
		return nil, seen.leader, nil
	}
	office, err := c.claim(ctx)
	return office, Leader{}, err
}

type sighting struct {
	leader   Leader
	meta     meta
	revision int64
}

func (db *DB) look(ctx context.Context) (seen sighting, err error) {
	found, err := ask(ctx, db, briefly, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).Then(clientv3.OpGet(db.prefix+leaderKey), clientv3.OpGet(db.prefix+metaKey)).Commit()
	})
	db.metrics.reached(err)
	if err != nil {
		return seen, err
	}
	seen.revision = found.Header.Revision
	for _, pair := range found.Responses[0].GetResponseRange().Kvs {
		if err := json.Unmarshal(pair.Value, &seen.leader); err != nil {
			return seen, fmt.Errorf("%w: the key %q was not written by ostler", ErrFormat, pair.Key)
		}
		seen.leader.Revision = pair.CreateRevision
	}
	for _, pair := range found.Responses[1].GetResponseRange().Kvs {
		seen.meta, err = parseMeta(pair.Value)
	}
	return seen, err
}

// claim takes the office if it is vacant, and otherwise returns nil.
func (c *Candidate) claim(ctx context.Context) (*Office, error) {
	db, began := c.db, time.Now()
	lease := clientv3.NoLease
	if !db.Embedded() {
		granted, err := ask(ctx, db, briefly, func(ctx context.Context, client *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
			began = time.Now()
			return client.Grant(ctx, int64(math.Ceil(c.ttl.Seconds())))
		})
		if err != nil {
			return nil, db.explain(err)
		}
		lease = granted.ID
	}
	self, _ := json.Marshal(c.self) // strings always marshal
	key := db.prefix + leaderKey
	claimed, err := ask(ctx, db, briefly, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
			Then(clientv3.OpPut(key, string(self), clientv3.WithLease(lease)), clientv3.OpPut(db.prefix+stampKey, "0")).Commit()
	})
	if err != nil || !claimed.Succeeded {
		return nil, db.explain(err)
	}
	o := &Office{db: db, revision: claimed.Header.Revision, writing: make(chan struct{}, 1), uploading: make(chan struct{}, 1)}
	o.ctx, o.end = context.WithCancelCause(context.Background())
	if !db.Embedded() {
		o.validUntil.Store(new(began.Add(c.ttl)))
		go o.renew(lease, c.ttl)
	}
	return o, nil
}

func (db *DB) vacate(ctx context.Context, revision int64) error {
	key := db.prefix + leaderKey
	_, err := ask(ctx, db, briefly, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", revision)).Then(clientv3.OpDelete(key)).Commit()
	})
	return err
}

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

// renew counts each renewal from before it was sent, so the office ends here no later than in etcd.
func (o *Office) renew(lease clientv3.LeaseID, ttl time.Duration) {
	for sleep(o.ctx, ttl/8) {
		var sent time.Time
		ctx, cancel := context.WithDeadline(o.ctx, *o.validUntil.Load())
		_, err := ask(ctx, o.db, briefly, func(ctx context.Context, client *clientv3.Client) (any, error) {
			sent = time.Now()
			return nil, keepAlive(ctx, client, lease)
		})
		var seen sighting
		if err == nil {
			// An etcd leader that was itself deposed may still renew leases; only a quorum can answer a read.
			seen, err = o.db.look(ctx)
		}
		cancel()
		switch {
		case !fenced:
			o.validUntil.Store(new(time.Now().Add(ttl)))
		case err != nil:
			o.end(fmt.Errorf("%w: its lease was not renewed: %w", ErrDeposed, err))
		case seen.leader.Revision != o.revision:
			o.end(ErrDeposed)
		case !o.Held():
			// Whatever was not sent or taken in meanwhile is lost, so the office must not seem unbroken.
			o.end(fmt.Errorf("%w: its lease was renewed too late", ErrDeposed))
		default:
			o.validUntil.Store(new(sent.Add(ttl)))
		}
	}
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

// ErrFull is the error of a write to an etcd that has reached its quota.
var ErrFull = errors.New("etcd is full")

func (db *DB) explain(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		db.metrics.full.Set(1)
		return ErrFull
	}
	return err
}
