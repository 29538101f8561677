package jobs

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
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
}

func newDesk(places int, urgent bool) *desk {
	d := &desk{seat: make(chan struct{}, 1), places: places}
	if !urgent {
		d.budget = rate.NewLimiter(1000*spareShare, int(spareBurst.Milliseconds()))
	}
	return d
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
		return m.repairs.of(b.size).desk
	}
	return m.reviews.of(b.size).desk
}
