package jobs

import (
	"cmp"
	"math"
	"time"

	"ostler.example/ostler/internal/site"
)

// ledger sums what is promised to jobs and does not yet show in the counters. It counts in whole
// bytes, so that taking a hold away leaves exactly nothing behind.
type ledger struct {
	site  *site.Site
	load  []int64 // by resource
	space []int64 // by OST
	// entered counts new plans, so that a planner can tell whether one was booked behind its back.
	entered uint64
}

// hold is one job's entry in the ledger. It never changes.
type hold struct {
	uses  []site.Use // shares of each of the job's bytes
	rate  float64
	bytes float64 // still to be written
}

func newLedger(s *site.Site) ledger {
	return ledger{site: s, load: make([]int64, s.Resources()), space: make([]int64, len(s.OSTs))}
}

// swap takes one hold out and puts another in; either may be nil.
func (l *ledger) swap(out, in *hold) {
	for sign, h := range map[int64]*hold{-1: out, 1: in} {
		h.each(l.site, func(r site.Resource, load int64) { l.load[r] += sign * load },
			func(ost site.OSTID, bytes int64) { l.space[ost] += sign * bytes })
	}
}

func (h *hold) each(s *site.Site, load func(site.Resource, int64), space func(site.OSTID, int64)) {
	if h == nil || h.rate == 0 && h.bytes == 0 {
		return
	}
	firstOST := s.Resource(site.KindOST, 0)
	for _, use := range h.uses {
		load(use.Resource, int64(use.Share*h.rate))
		if use.Resource >= firstOST {
			space(site.OSTID(use.Resource-firstOST), int64(use.Share*h.bytes))
		}
	}
}

// View returns the machine as a new job finds it: measured load, and what is promised on top of that.
func (m *Manager) View() *site.State {
	state := m.measured()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addPromises(state, nil, nil)
	return state
}

func (m *Manager) measured() *site.State {
	state := site.NewState(m.site)
	m.measure(state)
	return state
}

func (m *Manager) measure(state *site.State) {
	m.config.Fleet.Measure(state)
	m.config.Routing.Overlay(state)
}

// addPromises enters the ledger, less one hold that may be nil, and the OSTs that are doubted for an owner.
// A promise rests on a job's word alone, so all of them together never take more than half of the
// bandwidth or the space that measurement leaves. It needs Manager.mu.
func (m *Manager) addPromises(state *site.State, except *hold, owner *uint32) {
	m.ledger.swap(except, nil)
	defer m.ledger.swap(nil, except)
	for r, load := range m.ledger.load {
		if left := m.bandwidth[r] - state.Load[r]; load > 0 && left > 0 {
			state.Load[r] += float64(load) * left / (left + 2*float64(load))
		}
	}
	for id, bytes := range m.ledger.space {
		ost := &state.OSTs[id]
		free := ost.Free
		if free < 0 {
			free = cmp.Or(ost.Capacity, math.MaxInt64)
		}
		reserve := int64(m.site.Filesystems[m.site.OSTs[id].Filesystem].Reserve * float64(ost.Capacity))
		ost.Promised = max(0, min(bytes, (free-reserve)/2))
	}
	for d, until := range m.doubted {
		if time.Now().After(until) {
			delete(m.doubted, d)
		} else if state.OSTs[d.ost].Status == site.OSTActive && (d.user == everyone || d.user == userOf(owner)) {
			state.OSTs[d.ost].Status = site.OSTClosed
		}
	}
}

// rebook brings a job's hold into line with its promise and its traffic, of which nothing counts twice.
// Small drifts are let be, since a change touches every resource of the job. It needs Manager.mu.
func (m *Manager) rebook(b *booking) {
	booked := b.plan.booked
	want := b.plan.hold(b.spec, b.Promise, b.review.ownRate, float64(b.Written))
	near := func(a, b, scale float64) bool { return (a == 0) == (b == 0) && max(a-b, b-a) <= 0.02*scale }
	if b.hold != nil && b.plan.held == booked && near(b.hold.rate, want.rate, booked.rate) && near(b.hold.bytes, want.bytes, booked.bytes) {
		return
	}
	m.ledger.swap(b.hold, want)
	b.hold, b.plan.held = want, booked
}
