package jobs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/internal/site"
)

const (
	reviewEvery = 250 * time.Millisecond
	// confirmAfter is how long a job must look slowed, which lets the servers' job_stats of the same tick arrive.
	confirmAfter = 500 * time.Millisecond
	// confirmBlind stands in for it where no server reports and the load could be the job's own:
	// by then every node has reported the same tick.
	confirmBlind = 6 * time.Second
	// retryEvery is how often a job without a plan is tried again. Freed space, a changed pool
	// and the end of a doubt change no state that would announce them.
	retryEvery = time.Minute
	// promiseHalfLife is how fast a promise fades while the job's servers are reporting.
	promiseHalfLife = time.Minute
	// settling is how long a new leader takes to hear from every agent. Until then the routes and servers'
	// tables that it learns of are news to it alone, and no reason to look for a better plan.
	settling = time.Minute
)

// review is what the manager tracks to decide whether a job needs new advice.
type review struct {
	ownRate  float64
	evidence evidence
	seen     bool // in job_stats, ever

	// accepted is the best rate that others' traffic has left the listed plan since it was last weighed,
	// and acceptedBooked the same for what the job really does.
	accepted, acceptedBooked float64
	slowSince                time.Time
	// eased is set once others' load on the plan has fallen, which is worth one look.
	eased bool
	// broken says why the advice must be replaced.
	broken string
	// checked is the reviewer's count of losses when it last compared them with this plan.
	checked int
	// stale says that the job's paths may have changed, or that more of the machine is to be had.
	stale bool
	// hopeful says that this was found once the leader had settled, and so is a reason to look for a better plan.
	hopeful bool

	busy      bool      // being reconsidered
	notBefore time.Time // after a failure
	restUntil time.Time // for anything but broken advice
}

func (r *review) restart(p *plan) {
	r.accepted, r.acceptedBooked, r.slowSince, r.eased = p.listed.rate, p.booked.rate, time.Time{}, false
	r.checked = 0 // a router may have gone while the plan was being made
}

// reviewer is the state of the loop that looks at every job.
type reviewer struct {
	*Manager
	workers *sync.WaitGroup
	seen    *fleet.Observation
	at      time.Time
	// room is what measured load leaves of each resource, or infinite if that is not fresh.
	room   []float32
	before *site.State // at the last change of routers, routes or OSTs
	// lost gives the reason for each router and OST that cannot be used; losses counts its changes.
	lost   map[site.Resource]string
	losses int
	// frozen and frozenFresh are copies from the observation, for the workers that this round starts.
	frozen      *site.State
	frozenFresh []bool
}

func (m *Manager) reviewJobs(ctx context.Context, workers *sync.WaitGroup) {
	r := &reviewer{Manager: m, workers: workers, at: time.Now()}
	tick := time.NewTicker(reviewEvery)
	defer tick.Stop()
	for {
		r.round(ctx)
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-m.config.Fleet.Changed():
		case <-m.config.Routing.Changed():
		}
	}
}

func (r *reviewer) round(ctx context.Context) {
	r.seen, r.frozen = r.config.Fleet.Observe(r.seen), nil
	r.config.Routing.Overlay(r.seen.State)
	r.measureRoom()
	elapsed := time.Since(r.at)
	r.at = r.at.Add(elapsed)
	shifted := r.compare()

	r.mu.Lock()
	defer r.mu.Unlock()
	var due []*booking
	var idle *booking
	busy := 0
	r.credit()
	for _, b := range r.running {
		r.account(b, elapsed)
		r.checkSteering(b)
		if shifted || stoodDown(b.plan.advice) && r.at.Sub(b.review.restUntil) > retryEvery {
			r.markStale(b)
		}
		if b.review.checked != r.losses {
			b.review.checked, b.review.broken = r.losses, cmp.Or(b.review.broken, b.plan.listed.loss(r.lost))
		}
		switch slowed := r.slowed(b); {
		case b.review.busy:
			busy++
		case r.at.Before(b.review.notBefore):
		case b.review.broken == "" && r.at.Before(b.review.restUntil):
		case b.review.broken != "" || slowed || b.layouts.changed:
			due = append(due, b)
		case b.review.stale && (idle == nil || b.size < idle.size):
			idle = b
		}
		// A launch takes the lock several times, and must not wait for a whole round each time.
		r.mu.Unlock()
		r.mu.Lock()
	}
	// What is not urgent is done for one job a round, and only while nothing else is being done.
	if due == nil && busy == 0 && idle != nil {
		due = append(due, idle)
	}
	slices.SortFunc(due, func(a, b *booking) int { return cmp.Compare(a.size, b.size) })
	for _, b := range due {
		if d := r.deskFor(b); d.open() && r.running[b.id] == b { // the rest are found again
			r.start(ctx, b, d)
		}
	}
}

func (r *reviewer) measureRoom() {
	r.room = r.room[:0]
	for resource, load := range r.seen.State.Load {
		room := math.Inf(1)
		if r.seen.Fresh[resource] {
			room = r.bandwidth[resource] - load
		}
		r.room = append(r.room, float32(room))
	}
}

func (r *reviewer) settled() bool { return r.at.Sub(r.opened) > settling }

func (r *reviewer) markStale(b *booking) { b.review.stale, b.review.hopeful = true, r.settled() }

// compare brings lost up to date, and reports whether anything has changed that shifts paths or widens the choice.
func (r *reviewer) compare() (shifted bool) {
	now, before := r.seen.State, r.before
	changed := before == nil || !slices.Equal(now.Routers, before.Routers) ||
		!slices.EqualFunc(now.OSTs, before.OSTs, func(a, b site.OSTState) bool { return a.Status == b.Status && a.Server == b.Server })
	shifted = before != nil && (now.Routes != before.Routes || !maps.EqualFunc(now.ServerRouters, before.ServerRouters, slices.Equal))
	if !changed && !shifted {
		return false
	}
	r.before = now.Clone()
	r.lost, r.losses = map[site.Resource]string{}, r.losses+1
	for id, state := range now.Routers {
		if resource := r.site.Resource(site.KindRouter, id); state != site.RouterUp {
			r.lost[resource] = fmt.Sprintf("%s is %s", r.site.Describe(resource), state)
		} else if before != nil && before.Routers[id] != site.RouterUp {
			shifted = true
		}
	}
	for id, ost := range now.OSTs {
		if resource := r.site.Resource(site.KindOST, id); ost.Status != site.OSTActive {
			r.lost[resource] = fmt.Sprintf("%s is %s", r.site.Describe(resource), ost.Status)
		} else if before != nil && (before.OSTs[id].Status != site.OSTActive || before.OSTs[id].Server != ost.Server) {
			shifted = true
		}
	}
	return shifted
}

// loss names the first lost resource that a footprint uses, or is empty.
func (f *footprint) loss(lost map[site.Resource]string) string {
	for _, use := range f.uses {
		if why, ok := lost[use.Resource]; ok {
			return why
		}
	}
	return ""
}

// credit shares the bytes that job_stats shows on each OST among the bookings of that job which were sent there,
// or among all of them if none was.
func (r *reviewer) credit() {
	type key struct {
		user    int64
		statsID string
	}
	groups := map[key][]*booking{}
	for _, b := range r.running {
		if r.seen.Moved[b.statsID] != nil {
			k := key{userOf(b.owner), b.statsID}
			groups[k] = append(groups[k], b)
		}
	}
	for k, all := range groups {
		for _, moved := range r.seen.Moved[k.statsID] {
			ost := r.site.Resource(site.KindOST, int(moved.OST))
			there := slices.DeleteFunc(slices.Clone(all), func(b *booking) bool {
				return !slices.ContainsFunc(b.plan.booked.osts, func(use heavyUse) bool { return use.Resource == ost })
			})
			if len(there) == 0 {
				there = all
			}
			for _, b := range there {
				n := float64(len(there))
				b.Moved, b.Written = b.Moved+uint64((moved.Read+moved.Written)/n), b.Written+uint64(moved.Written/n)
				b.saveWithin(time.Minute)
			}
		}
	}
}

// account fades a job's promise and books it accordingly.
func (r *reviewer) account(b *booking, elapsed time.Duration) {
	if traffic := r.seen.Jobs[b.statsID]; traffic != nil {
		if !b.review.seen {
			b.saveWithin(5 * time.Second) // a new leader must know that job_stats shows the job
		}
		b.review.seen = true
		if traffic.Rate > 0 {
			b.BusySeconds, b.touched = b.BusySeconds+elapsed.Seconds(), r.at
			b.saveWithin(5 * time.Minute)
		}
	}
	b.review.ownRate, b.review.evidence = r.ownRate(b, r.seen)
	// With its servers reporting, a job is either in the counters or not doing I/O. Without them nobody knows.
	if b.review.evidence != byNetwork && b.Promise > 0 {
		if b.Promise *= math.Exp2(-elapsed.Seconds() / promiseHalfLife.Seconds()); b.Promise < 0.02 {
			b.Promise = 0
		}
		b.saveWithin(5 * time.Minute)
	}
	r.rebook(b)
}

// slowed is the quick test of whether others' traffic has cut a job's rate for long enough to look closer.
func (r *reviewer) slowed(b *booking) bool {
	p, v := b.plan, &b.review
	listed, tightest, eased := r.rateLeft(p.listed, v.ownRate)
	booked := listed
	if p.booked != p.listed {
		booked, _, _ = r.rateLeft(p.booked, v.ownRate)
	}
	if eased && !v.eased {
		v.eased = true
		r.markStale(b)
	}
	// To a new leader, what it has not heard of yet looks idle.
	if r.settled() || b.Accepted == 0 {
		v.accepted, v.acceptedBooked = max(v.accepted, listed), max(v.acceptedBooked, booked)
	}
	worth := 1 + r.config.Options.MoveGain
	if b.Accepted > 0 && (v.accepted > worth*b.Accepted || v.acceptedBooked > worth*b.AcceptedBooked) {
		b.Accepted, b.AcceptedBooked = 0, 0 // the load that it was weighed under has gone
		b.saveWithin(time.Minute)
	}
	if listed*worth >= v.accepted && booked*worth >= v.acceptedBooked {
		v.slowSince = time.Time{}
		return false
	}
	// Routers find a new leader first. Until a job's servers have too, its own load there would pass for another's.
	if b.Moved > 0 && v.evidence == byNetwork && !r.settled() {
		return false
	}
	if v.slowSince.IsZero() {
		v.slowSince = r.at
	}
	if v.evidence == byNetwork && tightest.Share > 0 && plausible(r.seen.State.Load[tightest.Resource]/tightest.Share, p.listed) {
		return r.at.Sub(v.slowSince) >= confirmBlind
	}
	return r.at.Sub(v.slowSince) >= confirmAfter
}

// rateLeft is the rate that fresh measurements of others' traffic leave a footprint, and what limits it.
// Eased says that a resource which held the plan back has since shed a quarter of its bandwidth.
func (r *reviewer) rateLeft(f *footprint, ownRate float64) (rate float64, tightest site.Use, eased bool) {
	rate = f.rate
	for _, use := range f.heavy {
		if left := float64(r.room[use.Resource]) + ownRate*use.Share; left < rate*use.Share {
			if left = max(left, r.bandwidth[use.Resource]/20) / use.Share; left < rate {
				rate, tightest = left, use.Use
			}
		}
	}
	eased = slices.ContainsFunc(f.binding, func(use heavyUse) bool {
		others := max(r.seen.State.Load[use.Resource]-ownRate*use.Share, 0)
		return r.seen.Fresh[use.Resource] && use.baseline-others > r.bandwidth[use.Resource]/4
	})
	return rate, tightest, eased
}
