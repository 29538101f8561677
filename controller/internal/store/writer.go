package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Writer is the KV of one term.
type Writer struct {
	leadership *Leadership
	db         *DB
	ctx        context.Context
	term       Term

	mu sync.Mutex
	// uploads counts the uploads that have ended, well or not. The one under way has this number.
	uploads uint64
}

// NewTerm starts a term that lasts until ctx or the leadership ends. The caller ends the last term first:
// none of its writes can then take effect once NewTerm has returned.
func (l *Leadership) NewTerm(ctx context.Context) (*Writer, error) {
	seen, err := l.db.readElection(ctx)
	if err != nil {
		return nil, err
	}
	m := seen.meta
	if m.Restoring {
		return nil, errRestoring
	}
	if m.Installation == "" {
		m.Installation, m.Epoch = rand.Text(), 1
	}
	m.Format, m.Term = Format, after(m.Term)
	if err := l.commit(ctx, ctx, clientv3.OpPut(l.db.prefix+metaKey, m.String())); err != nil {
		return nil, err
	}
	return &Writer{leadership: l, db: l.db, ctx: ctx, term: Term{m.Installation, m.Epoch, m.Term}}, nil
}

// Term identifies the writer's term.
func (w *Writer) Term() Term { return w.term }

// commit runs one transaction, unless the term has ended or another controller leads.
//
// A request that timed out may still be on its way, and must not overwrite a later one. So each
// carries a rising stamp and applies only if the stored stamp is lower, which also makes it safe to repeat.
//
// Once sent, a write is seen through even if ctx ends, so that its caller learns the outcome.
func (l *Leadership) commit(ctx, term context.Context, operations ...clientv3.Op) error {
	within, cancel := context.WithCancel(term)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-within.Done():
	case <-ctx.Done():
	}
	if l.ctx.Err() != nil || term.Err() != nil {
		return ErrDeposed
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	began := time.Now()
	err := l.transact(within, operations)
	l.db.metrics.wrote(operations, time.Since(began), err)
	if within.Err() == nil && unanswered(err) {
		// What is in memory may now differ from what is stored, and only loading it again can tell.
		l.end(fmt.Errorf("%w: the outcome of a write is unknown: %w", ErrDeposed, err))
	}
	return err
}

// transact sends the operations under the fence, with the next stamp.
func (l *Leadership) transact(ctx context.Context, operations []clientv3.Op) error {
	l.writes++
	leader, stamped := l.db.prefix+leaderKey, l.db.prefix+stampKey
	stamp := fmt.Sprintf("%016x%016x", l.revision, l.writes)
	var conditions []clientv3.Cmp
	if fenced {
		conditions = []clientv3.Cmp{
			clientv3.Compare(clientv3.CreateRevision(leader), "=", l.revision),
			clientv3.Compare(clientv3.Value(stamped), "<", stamp),
		}
	}
	tries := 0
	send := func(operations []clientv3.Op) (*clientv3.TxnResponse, error) {
		return request(ctx, l.db, longTimeout, func(ctx context.Context, client *clientv3.Client) (*clientv3.TxnResponse, error) {
			tries++
			return client.Txn(ctx).If(conditions...).Then(operations...).Else(clientv3.OpGet(leader)).Commit()
		})
	}
	done, err := send(append(slices.Clip(operations), clientv3.OpPut(stamped, stamp)))
	err = l.db.explain(err)
	if errors.Is(err, ErrFull) && onlyDeletes(operations) {
		// A full etcd refuses every put, even the stamp's. Deletes make room, so they are sent without it.
		done, err = send(operations)
	}
	if err != nil || done.Succeeded {
		return err
	}
	if held := done.Responses[0].GetResponseRange().Kvs; len(held) == 1 && held[0].CreateRevision == l.revision {
		return nil // The stamp is from an earlier try of this very write.
	}
	l.end(ErrDeposed)
	if tries > 1 {
		// ErrDeposed would promise that nothing was written, but an earlier try may have been.
		return errors.New("this controller lost the lead during a write")
	}
	return ErrDeposed
}

func onlyDeletes(operations []clientv3.Op) bool {
	for _, operation := range operations {
		if !operation.IsDelete() {
			return false
		}
	}
	return len(operations) > 0
}
