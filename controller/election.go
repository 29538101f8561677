package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/transport"
)

// takePart leads or follows until ctx ends. Once willing has ended it only follows.
func (r *replica) takePart(ctx, willing context.Context) error {
	candidate := r.db.Candidate(r.address, r.config.Lease)
	follower := &follower{replica: r, ctx: ctx}
	defer follower.stop()
	for {
		office, err := candidate.Campaign(willing, follower.observe)
		if office == nil && willing.Err() != nil {
			candidate.Observe(ctx, follower.observe)
			return nil
		} else if err != nil {
			return err
		}
		follower.stop()
		err = r.lead(willing, office)
		office.Resign()
		switch {
		case willing.Err() != nil:
		case office.Lost() != nil:
			r.log.Warn("no longer leading", "reason", office.Lost())
		case errors.Is(err, store.ErrFormat), r.db.Embedded() && !errors.Is(err, store.ErrFull):
			return err
		default:
			// The pause lets another replica try, which may be of a release that can.
			r.log.Error("cannot lead", "error", err)
			select {
			case <-time.After(time.Second):
			case <-willing.Done():
			}
		}
	}
}

// follower keeps a replica's API pointed at whichever other replica leads.
type follower struct {
	*replica
	ctx    context.Context
	leader store.Leader
	cancel func()    // nil while it follows nobody
	logged time.Time // when trouble was last logged; zero while there is none
}

func (f *follower) observe(leader store.Leader, err error) {
	if err != nil {
		// Keep to the leader that is known, which may well reach etcd itself.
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
		return // a restore holds the office, or this replica's last run does
	}
	conn, err := transport.Client{Controllers: []string{leader.Address}, Insecure: f.config.TLS == transport.Files{}, TLS: f.config.TLS}.Dial()
	if err != nil {
		f.log.Error("cannot follow the leader", "leader", leader.Address, "error", err)
		return
	}
	f.log.Info("following", "leader", leader.Address)
	f.following.Store(&leader.Address)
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
	f.following.Store(nil)
}
