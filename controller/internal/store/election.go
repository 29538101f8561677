package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Leader is the value of the leader's key in etcd. The zero value means that nobody leads.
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

// Candidate returns a candidate that, once elected, loses leadership if it is silent for ttl.
func (db *DB) Candidate(address string, ttl time.Duration) *Candidate {
	return &Candidate{db, Leader{Address: address, ID: rand.Text()}, ttl}
}

// pollEvery is how often a follower reads the leader's key. It polls rather than watches, since a watch
// may lag without bound, and an answer also proves that etcd has a quorum.
const pollEvery = 200 * time.Millisecond

// Campaign returns when this candidate is elected. Until then it tells observe who leads after each
// poll, or why that is unknown. It fails only if ctx ends or the data's format is unknown.
func (c *Candidate) Campaign(ctx context.Context, observe func(Leader, error)) (*Leadership, error) {
	for pause := time.Duration(0); sleep(ctx, pause); pause = pollEvery {
		attempt, cancel := context.WithTimeout(ctx, c.timeout())
		leadership, leader, err := c.try(attempt)
		cancel()
		if leadership != nil || errors.Is(err, ErrFormat) {
			return leadership, err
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
		if seen, err := c.db.readElection(ctx); ctx.Err() == nil {
			observe(seen.leader, err)
		}
	}
}

func (c *Candidate) timeout() time.Duration {
	if c.db.Embedded() {
		return totalTimeout
	}
	return max(c.ttl, 3*time.Second)
}

// try reads the election once, and claims the lead if nobody has it.
func (c *Candidate) try(ctx context.Context) (*Leadership, Leader, error) {
	seen, err := c.db.readElection(ctx)
	switch {
	case err != nil:
		return nil, Leader{}, err
	case seen.meta.Restoring:
		return nil, Leader{}, errRestoring
	case seen.leader.ID == c.self.ID:
		// This process has given up the lead but its key is left. Deleting it spares everyone the rest of the lease.
		return nil, Leader{}, c.db.deleteLeaderKey(ctx, seen.leader.Revision)
	case seen.leader.Revision != 0:
		return nil, seen.leader, nil
	}
	// A claim that was cancelled on its way could still win, and leave a key that blocks everyone until its lease ends.
	// So it runs to its end, and a replica that is stopping then resigns.
	claiming, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout())
	defer cancel()
	leadership, err := c.claim(claiming)
	return leadership, Leader{}, err
}

// electionState is the leader's key and the data's description, read at one revision.
type electionState struct {
	leader   Leader
	meta     meta
	revision int64
}

func (db *DB) readElection(ctx context.Context) (electionState, error) {
	seen, err := request(ctx, db, shortTimeout, db.readElectionFrom)
	db.metrics.reached(err)
	return seen, err
}

func (db *DB) readElectionFrom(ctx context.Context, client *clientv3.Client) (seen electionState, err error) {
	found, err := client.Txn(ctx).Then(clientv3.OpGet(db.prefix+leaderKey), clientv3.OpGet(db.prefix+metaKey)).Commit()
	if err != nil {
		return seen, err
	}
	seen.revision = found.Header.Revision
	for _, pair := range found.Responses[0].GetResponseRange().Kvs {
		seen.leader.Revision = pair.CreateRevision
		if err := json.Unmarshal(pair.Value, &seen.leader); err != nil {
			return seen, fmt.Errorf("%w: the key %q %s", ErrFormat, pair.Key, foreignKey)
		}
	}
	for _, pair := range found.Responses[1].GetResponseRange().Kvs {
		seen.meta, err = parseMeta(pair.Value)
	}
	return seen, err
}

// claim takes the leadership if it is vacant, and otherwise returns nil.
func (c *Candidate) claim(ctx context.Context) (*Leadership, error) {
	db, began := c.db, time.Now()
	lease := clientv3.NoLease
	if !db.Embedded() {
		granted, err := request(ctx, db, shortTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.LeaseGrantResponse, error) {
			began = time.Now()
			return client.Grant(ctx, int64(math.Ceil(c.ttl.Seconds())))
		})
		if err != nil {
			return nil, db.explain(err)
		}
		lease = granted.ID
	}
	self, _ := json.Marshal(c.self) // Strings always marshal.
	key := db.prefix + leaderKey
	claimed, err := request(ctx, db, shortTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
			Then(clientv3.OpPut(key, string(self), clientv3.WithLease(lease)), clientv3.OpPut(db.prefix+stampKey, "0")).Commit()
	})
	if err != nil || !claimed.Succeeded {
		return nil, db.explain(err)
	}
	l := &Leadership{db: db, revision: claimed.Header.Revision, writing: make(chan struct{}, 1), uploading: make(chan struct{}, 1)}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	if !db.Embedded() {
		l.validUntil.Store(new(began.Add(c.ttl)))
		go l.keep(c.ttl, func(ctx context.Context) renewal { return l.renew(ctx, lease) })
	}
	return l, nil
}

// deleteLeaderKey does nothing if the key has been made anew since that revision.
func (db *DB) deleteLeaderKey(ctx context.Context, revision int64) error {
	key := db.prefix + leaderKey
	_, err := request(ctx, db, shortTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
		return client.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(key), "=", revision)).Then(clientv3.OpDelete(key)).Commit()
	})
	return err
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
