package jobs

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"ostler.example/ostler/internal/site"
)

// Inquiries that can wait get a fifth of a core, after a burst that serves the jobs of one full link.
const (
	spareShare = 0.2
	spareBurst = 1500 * time.Millisecond
)

// desk lets the inquiries of one lane compute one at a time. Dozens at once would each hold copies of
// the machine's state, and would make routers' reports and new jobs queue behind all of them.
type desk struct {
	seat chan struct{}
	// places bounds the inquiries that have been started, since calls for a job wait for its inquiry.
	// Manager.mu guards it.
	places int
	// budget counts milliseconds. It is nil for advice that must be replaced.
	budget *rate.Limiter
	// others and assumed are the memory of whoever has the seat.
	others  site.State
	assumed []float64
}

// newDesks returns a desk for each class of size, with so many places.
func newDesks(rationed bool, places [sizeClasses]int) (desks [sizeClasses]*desk) {
	for i := range desks {
		desks[i] = &desk{seat: make(chan struct{}, 1), places: places[i]}
		if rationed {
			desks[i].budget = rate.NewLimiter(1000*spareShare, int(spareBurst.Milliseconds()))
		}
	}
	return desks
}

// open reports whether another inquiry may be started. It needs Manager.mu.
func (d *desk) open() bool { return d.places > 0 && (d.budget == nil || d.budget.Tokens() > 0) }

// take waits for the desk. Leave may be called more than once.
func (d *desk) take(ctx context.Context) (leave func(), err error) {
	select {
	case d.seat <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	began := time.Now()
	return sync.OnceFunc(func() {
		if d.budget != nil {
			d.budget.ReserveN(time.Now(), int(min(time.Since(began), spareBurst).Milliseconds()))
		}
		<-d.seat
	}), nil
}

// deskFor needs Manager.mu.
func (m *Manager) deskFor(b *booking) *desk {
	if b.review.broken != "" {
		return m.repairDesks[sizeClass(b.size)]
	}
	return m.reviewDesks[sizeClass(b.size)]
}
