package osthealth

import (
	"fmt"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	// NearlyFull is the share of its space from which any OST deserves a look.
	NearlyFull = 0.9
	// An OST's filling is measured over one to two of these, once ostler has run that long.
	fillWindow = 12 * time.Hour
)

// Used is the share of an OST's space that is not free.
func Used(o site.OSTState) (share float64, known bool) {
	if o.Capacity <= 0 || o.Free < 0 {
		return 0, false
	}
	return max(1-float64(o.Free)/float64(o.Capacity), 0), true
}

// level is an OST's free space at one time.
type level struct {
	Free int64     `json:"free"`
	Time time.Time `json:"time"`
}

// filling holds two earlier levels, the older first.
type filling [2]level

// daysLeft is how long the free space lasts at the recent rate, or 0 if it is not seen to shrink.
func (f *filling) daysLeft(now time.Time, free int64) float64 {
	if f[0].Time.IsZero() {
		*f = filling{{free, now}, {free, now}}
	} else if now.Sub(f[1].Time) >= fillWindow {
		*f = filling{f[1], {free, now}}
	}
	span := now.Sub(f[0].Time)
	if span < time.Minute || free >= f[0].Free {
		return 0
	}
	return span.Hours() / 24 * float64(max(free, 1)) / float64(f[0].Free-free)
}

// judgeSpace finds the members of a group that are far fuller than their peers.
func (m *Monitor) judgeSpace(now time.Time, g *group) {
	var shares []float64
	for _, id := range g.peers {
		if used, known := Used(m.osts[id].OSTState); known {
			shares = append(shares, used)
		}
	}
	if len(shares) == 0 {
		return
	}
	usual := median(shares)
	for _, id := range g.members {
		o, h := &m.osts[id], &m.health[id]
		used, known := Used(o.OSTState)
		if !known {
			continue
		}
		h.DaysUntilFull, h.UsualUsed = o.filling.daysLeft(now, o.Free), usual
		if h.Overfull {
			h.Overfull = used >= 0.75 && 1-used <= 0.6*(1-usual) && used-usual >= 0.03
		} else {
			h.Overfull = used >= 0.8 && 1-used <= 0.5*(1-usual) && used-usual >= 0.05
		}
	}
}

func (m *Monitor) whyOverfull(id site.OSTID) string {
	used, _ := Used(m.osts[id].OSTState)
	return fmt.Sprintf("it is %.0f%% full, where its peers are %.0f%%", 100*used, 100*m.health[id].UsualUsed)
}
