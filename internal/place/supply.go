package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// supply is site.Share for one resource, in the form that a search needs: as a time for a number of stripes.
type supply struct {
	// left is the bandwidth that others leave, full what there is without them, and most what this job could win.
	left, full, most float64
	// others is the number of their streams. It is never if they do not give way, or there are none.
	others float64
}

func (r *request) supply(resource site.Resource) supply {
	s := supply{left: r.sharing.Available(resource, 0, r.reading), others: never}
	s.full, s.most = s.left, s.left
	if others := r.sharing.Others(resource, r.reading); others > 0 && others != never {
		s.full, s.most, s.others = r.state.Capacity(resource, r.direction), r.most(resource), others
	}
	return s
}

func (s supply) times(factor float64) supply {
	return supply{s.left * factor, s.full * factor, s.most * factor, s.others}
}

// time is how long some stripes take, each of one byte in so many streams.
func (s *supply) time(stripes int32, streams float64) float64 {
	n := float64(stripes)
	if s.others == never {
		return n / s.left
	}
	return max(min(n/s.left, (n+s.others/streams)/s.full), n/s.most)
}

// slowShare is the share of its siblings' median bandwidth under which an OST counts as slow.
const slowShare = 0.7

// slowOSTs returns the OSTs of a pool that Lustre still uses although they are slow, whatever their load.
func (r *request) slowOSTs(pool string) []site.OSTID {
	osts := slices.Clone(r.ring(pool).osts)
	if len(osts) == 0 {
		return nil
	}
	rates := make([]float64, len(osts))
	for i, ost := range osts {
		rates[i] = r.capacity(ost)
	}
	slices.Sort(rates)
	return slices.DeleteFunc(osts, func(ost site.OSTID) bool { return r.capacity(ost) >= slowShare*rates[len(rates)/2] })
}

// capacity is what an OST carries with no other load: as measured, or else as the site says.
func (r *request) capacity(ost site.OSTID) float64 {
	return r.state.Capacity(r.site.Resource(site.KindOST, int(ost)), r.direction)
}
