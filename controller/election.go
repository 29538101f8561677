package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/transport"
)

// runElections campaigns, leads while it is elected, and follows whoever else is, until ctx ends.
// The context eligible ends when the replica is told to stop. From then on it only follows.
func (r *replica) runElections(ctx, eligible context.Context) error {
	candidate := r.db.Candidate(r.address, r.config.Lease)
	f := &follower{replica: r, ctx: ctx}
	defer f.stop()
	for {
		leadership, err := candidate.Campaign(eligible, f.observe)
		if leadership == nil && eligible.Err() != nil {
			candidate.Observe(ctx, f.observe)
			return nil
		} else if err != nil {
			return err
		}
		f.stop()
		err = r.lead(eligible, leadership)
		leadership.Resign()
		switch {
		case eligible.Err() != nil:
		case leadership.Lost() != nil:
			r.log.Warn("no longer leading", "reason", leadership.Lost())
		case errors.Is(err, store.ErrFormat), r.db.Embedded() && !errors.Is(err, store.ErrFull):
			return err
		default:
			// The pause gives another replica its turn. During an upgrade, that one may be able to read the data.
			r.log.Error("cannot lead", "error", err)
			select {
			case <-time.After(time.Second):
			case <-eligible.Done():
			}
		}
	}
}

// follower keeps a replica's API pointed at whichever other replica leads.
type follower struct {
	*replica
	ctx    context.Context
	leader store.Leader
	cancel func()    // It is nil while there is no leader to follow.
	logged time.Time // This is when trouble was last logged, or zero while there is none.
}

// observe is told who leads each time that the election is read.
func (f *follower) observe(leader store.Leader, err error) {
	if err != nil {
		// The known leader is kept, since it may still reach etcd even though this replica cannot.
		if time.Since(f.logged) > time.Minute {
			f.log.Error("cannot take part in the election", "error", err)
			f.logged = time.Now()
		}
		return
	}
	if !f.logged.IsZero() {
		f.log.Info("taking part in the election again")
		f.logged = time.Time{}
	}
	if leader == f.leader {
		return
	}
	f.stop()
	if leader.Address == "" || leader.Address == f.address {
		return // The leader's key belongs to a restore, or is left from this replica's last run.
	}
	conn, err := transport.Client{Controllers: []string{leader.Address}, Insecure: f.config.TLS == transport.Files{}, TLS: f.config.TLS}.Dial()
	if err != nil {
		f.log.Error("cannot follow the leader", "leader", leader.Address, "error", err)
		return
	}
	f.log.Info("following", "leader", leader.Address)
	ctx, cancel := context.WithCancel(f.ctx)
	var following sync.WaitGroup
	following.Go(func() { f.api.Follow(ctx, conn) })
	following.Go(func() { f.sendOffer(ctx, conn) })
	f.leader, f.cancel = leader, func() {
		cancel()
		following.Wait()
		conn.Close()
	}
}

func (f *follower) stop() {
	if f.cancel != nil {
		f.cancel()
	}
	f.leader, f.cancel = store.Leader{}, nil
}
