package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
)

// Steering lends a job idle routers, by rules on the servers. Those are set before the advice is stored, since a plan
// that counts on routers which the servers do not use is worse than one that does without.

const (
	// RuleLifetime is how long a job's rules outlive a controller that has stopped renewing them.
	RuleLifetime = 15 * time.Minute
	renewEvery   = RuleLifetime / 3
	// steeringTimeout is how long rules may be missing before the job is planned without them.
	// It leaves the servers' agents time to find a new leader.
	steeringTimeout = 100 * time.Second
	// leastReserve is the least of a caller's time that is kept back from the servers. The end of a wait is noticed
	// only at the next Tick, and the unsteered plan must then still be stored and sent.
	leastReserve = 600 * time.Millisecond
)

// Steering sets a job's rules on the servers. With no rules it takes them back, and needs no answer.
type Steering struct {
	ID    string
	Rules []job.Steering
	// By names the administrator for the record of changes, if one asked for these rules.
	By string

	done func(now time.Time, err error)
}

// steeringState follows the rules of a job whose advice steers.
type steeringState struct {
	renewAt time.Time
	// lostSince is when the rules were found not to be in force, or zero while they are.
	lostSince time.Time
	// refused says why the job's next plan must do without steering.
	refused string
}

// steers reports whether an advice needs rules on the servers.
func steers(advice *job.Advice) bool { return len(advice.Steering) > 0 && !advice.Abstain }

// SetGrants sets the users whose jobs may be steered.
func (l *Ledger) SetGrants(uids []uint32) { l.grants = uids }

// whyNoSteering says why a job that asks for steering cannot have it, or returns "".
func (l *Ledger) whyNoSteering(r *Request, granted bool) string {
	switch {
	case !r.Spec.Steer:
		return ""
	case !granted && (r.Owner == nil || !slices.Contains(l.grants, *r.Owner)):
		return "no administrator has granted this user steering (`ostler steering grant`)"
	}
	if err := l.routes.CanSteer(); err != nil {
		return err.Error()
	}
	return ""
}

// Steered says that the servers have read rules back, or why they have not.
func (l *Ledger) Steered(now time.Time, s *Steering, err error) {
	if s.done != nil {
		s.done(now, err)
	}
}

// steer sets a plan's rules. Advice may list only rules that the servers have confirmed.
func (l *Ledger) steer(now time.Time, c *change) {
	t := c.planned
	c.steerBy = now.Add(steeringTimeout)
	if c.call != nil && !c.call.Deadline.IsZero() { // The caller must be left time for another plan and its write.
		c.steerBy = c.call.Deadline.Add(-max(c.call.Deadline.Sub(now)/5, leastReserve) - 2*t.took)
	}
	if !c.steerBy.After(now) {
		l.withoutSteering(now, c, errors.New("the caller's timeout leaves them no time"))
		return
	}
	s := &Steering{ID: c.ID, Rules: t.advice.Steering, done: func(now time.Time, err error) {
		switch {
		case c.planned != t: // The ledger has stopped waiting for this answer.
		case err != nil:
			l.withoutSteering(now, c, err)
		default:
			c.steerBy = time.Time{}
			l.store(now, c)
		}
	}}
	if c.call != nil && c.call.Admin {
		s.By = c.call.Name
	}
	l.ready.Steering = append(l.ready.Steering, s)
}

// withoutSteering gives up waiting for the servers, and has the job planned again without rules.
func (l *Ledger) withoutSteering(now time.Time, c *change, why error) {
	l.dropPlan(c)
	c.noSteering = fmt.Sprintf("the servers did not confirm its rules (%v)", why)
	if c.call != nil {
		l.enqueue(now, c)
		return
	}
	c.old.steering.refused, c.old.review.stale = c.noSteering, true
	l.finish(now, c, Reply{})
}

// dropPlan takes back the promise and the rules of a plan that will not be adopted.
// If the job's present advice has rules, keepSteering finds them gone and sets them again.
func (l *Ledger) dropPlan(c *change) {
	if c.planned != nil && steers(c.planned.advice) {
		l.unsteer(c.ID)
	}
	c.planned, c.steerBy = nil, time.Time{}
}

func (l *Ledger) unsteer(id string) { l.ready.Steering = append(l.ready.Steering, &Steering{ID: id}) }

// stopWaitingForServers ends the waits whose time is up.
func (l *Ledger) stopWaitingForServers(now time.Time) {
	for _, c := range l.changes {
		if !c.steerBy.IsZero() && now.After(c.steerBy) {
			l.withoutSteering(now, c, errors.New("they did not read them back in time; a longer timeout would give them more"))
		}
	}
}

// keepSteering renews a job's rules, sets them again when they are gone, as they are for a new leader,
// and has the job's advice replaced if they stay away.
func (l *Ledger) keepSteering(now time.Time, b *booking) {
	s := &b.steering
	switch {
	case l.routes.Steered(b.ID):
		s.lostSince = time.Time{}
	case s.lostSince.IsZero():
		s.lostSince, s.renewAt = now, now
	case now.Sub(s.lostSince) > steeringTimeout:
		s.refused, b.review.invalid = "its rules were lost", "its steering rules are no longer in force"
	}
	if now.Before(s.renewAt) {
		return
	}
	s.renewAt = now.Add(renewEvery)
	l.ready.Steering = append(l.ready.Steering, &Steering{ID: b.ID, Rules: b.Advice.Steering, done: func(now time.Time, err error) {
		if err != nil {
			s.renewAt = now.Add(retryAfter)
		}
	}})
}
