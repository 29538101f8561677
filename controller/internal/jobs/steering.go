package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// ruleLifetime is how long a job's rules outlive a controller that has stopped renewing them.
	ruleLifetime = 15 * time.Minute
	renewEvery   = ruleLifetime / 3
	// readBackWait is the longest wait for servers to read rules back.
	readBackWait = 10 * time.Second
)

// proposeSteered is propose for a job that may ask for steering. Rules in the proposal have been read back
// from the servers; where that cannot be had within the deadline, the proposal does without.
func (m *Manager) proposeSteered(ctx context.Context, b *booking, p planning) (*proposal, error) {
	if p.spec.Steer {
		p.noSteering = m.whyNotSteer(b)
	}
	started := time.Now()
	proposed, err := m.propose(ctx, p)
	if err != nil || !steers(proposed.advice) {
		return proposed, err
	}
	wait := readBackWait
	if deadline, ok := ctx.Deadline(); ok { // leave time to plan again and to store the result
		wait = min(wait, time.Until(deadline)*4/5-2*time.Since(started))
	}
	steering, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err = m.config.Routing.Steer(steering, b.id, proposed.advice.Steering, ruleLifetime); err == nil {
		return proposed, nil
	}
	m.withdraw(proposed)
	m.restoreSteering(b.id, proposed.advice)
	p.noSteering = fmt.Sprintf("the servers did not confirm its rules (%v)", err)
	return m.propose(ctx, p)
}

func (m *Manager) whyNotSteer(b *booking) string {
	m.mu.Lock()
	granted := b.MaySteer || b.owner != nil && slices.Contains(m.grants, *b.owner)
	m.mu.Unlock()
	if !granted {
		return "no administrator has granted this user steering (`ostler steering grant`)"
	}
	if err := m.config.Routing.CanSteer(); err != nil {
		return err.Error()
	}
	return ""
}

// restoreSteering takes back the rules of an advice that was not adopted.
// Those of the job's present advice, if it has any, return at the next renewal.
func (m *Manager) restoreSteering(id string, dropped *job.Advice) {
	if !steers(dropped) {
		return
	}
	m.config.Routing.Unsteer(id)
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.running[id]; b != nil {
		b.steered = time.Time{}
	}
}

// renewSteering keeps running jobs' rules from expiring, and sets them again for a new leader.
func (m *Manager) renewSteering(ctx context.Context, workers *sync.WaitGroup) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.running {
		advice := b.plan.advice
		if !steers(advice) || time.Since(b.steered) < renewEvery || !m.ids.tryLock(b.id) {
			continue
		}
		workers.Go(func() {
			defer m.ids.unlock(b.id)
			// The wait is short because the job cannot get new advice or end meanwhile.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			err := m.config.Routing.Steer(ctx, b.id, advice.Steering, ruleLifetime)
			m.mu.Lock()
			defer m.mu.Unlock()
			if b.steered = time.Now(); err != nil {
				b.steered = b.steered.Add(readBackWait - renewEvery)
			}
		})
	}
}

// checkSteering notes whether a job's rules are in force, and has its advice replaced if they stay away. It needs Manager.mu.
func (r *reviewer) checkSteering(b *booking) {
	switch {
	case !steers(b.plan.advice) || r.config.Routing.Steered(b.id):
		b.unsteered = time.Time{}
	case b.unsteered.IsZero():
		b.unsteered = r.at
	case r.at.Sub(b.unsteered) > time.Minute && !b.review.busy:
		b.unsteered, b.review.broken = r.at, "its steering rules are no longer in force"
	}
}

// SetSteeringGrant implements the JobService.
func (m *Manager) SetSteeringGrant(ctx context.Context, asked *pb.SetSteeringGrantRequest) (*pb.SetSteeringGrantResponse, error) {
	m.granting.Lock()
	defer m.granting.Unlock()
	m.mu.Lock()
	grants := slices.DeleteFunc(slices.Clone(m.grants), func(uid uint32) bool { return uid == asked.GetUid() })
	m.mu.Unlock()
	what := fmt.Sprintf("took steering from uid %d", asked.GetUid())
	if asked.GetGranted() {
		grants, what = append(grants, asked.GetUid()), fmt.Sprintf("granted steering to uid %d", asked.GetUid())
		slices.Sort(grants)
	}
	// The record comes first, so that no grant is ever without one.
	if err := m.config.Routing.Record(ctx, auth.Caller(ctx).String(), what); err != nil {
		return nil, notStored(err)
	}
	if err := m.config.Store.Apply(ctx, store.Change{Key: grantsKey, Value: must(json.Marshal(grants))}); err != nil {
		return nil, notStored(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.grants = grants
	return &pb.SetSteeringGrantResponse{}, nil
}

// ListSteeringGrants implements the JobService.
func (m *Manager) ListSteeringGrants(context.Context, *pb.ListSteeringGrantsRequest) (*pb.ListSteeringGrantsResponse, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &pb.ListSteeringGrantsResponse{Uids: m.grants}, nil
}
