package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// ring holds the OSTs of a pool that Lustre gives new files, in the order in which it takes them.
type ring struct {
	osts []site.OSTID
	// weights is nil while free space is even. Else it has the share of its turns that each OST takes.
	weights []float64
}

// ring spaces each server's OSTs evenly, as Lustre does.
func (r *request) ring(pool string) ring {
	if known, ok := r.rings[pool]; ok {
		return known
	}
	byServer := make([][]site.OSTID, len(r.site.Servers))
	var servers []site.ServerID
	count := 0
	for _, ost := range r.members(pool) {
		if now := &r.state.OSTs[ost]; now.Status == site.OSTActive {
			if byServer[now.Server] == nil {
				servers, byServer[now.Server] = append(servers, now.Server), make([]site.OSTID, 0, 8)
			}
			byServer[now.Server] = append(byServer[now.Server], ost)
			count++
		}
	}
	slices.SortStableFunc(servers, func(a, b site.ServerID) int { return len(byServer[b]) - len(byServer[a]) })
	made := ring{osts: slices.Repeat([]site.OSTID{site.None}, count)}
	passed := make([]int, count) // by slot: how many from it on are known to be taken
	for _, server := range servers {
		for j, ost := range byServer[server] {
			wanted := j * count / len(byServer[server])
			for made.osts[(wanted+passed[wanted])%count] != site.None {
				passed[wanted]++
			}
			made.osts[(wanted+passed[wanted])%count] = ost
		}
	}
	if weights := r.spaceWeights(made.osts); count > 0 && slices.Min(weights) < 1 {
		made.weights = weights
	}
	r.rings[pool] = made
	return made
}

// allocator is the MDS's round robin over one pool. Where Lustre would draw OSTs at random by their free space,
// it lets each take that share of its turns, which is the best that such draws can come to.
type allocator struct {
	ring
	cursor, offset int
	maxStripes     int
	credit         []float64 // by place in the ring: an OST takes its turn when this reaches 1
}

// take appends the OSTs of a file that asks for count, or for all with a negative one.
// It passes over those that accept refuses, and so may append too few.
func (a *allocator) take(dst []site.OSTID, count int, accept func(site.OSTID) bool) []site.OSTID {
	n := len(a.osts)
	if count < 0 {
		count = n
	}
	count = min(max(count, 1), n, a.maxStripes)
	if a.cursor >= n {
		a.cursor %= n
		if count > 1 && n%count != 1 {
			a.offset++
		}
	}
	for left := n; left > 0 && count > 0; left-- {
		a.cursor++
		at := (a.cursor + a.offset) % n
		if accept != nil && !accept(a.osts[at]) {
			continue
		}
		if a.weights != nil {
			a.credit[at] += a.weights[at]
			if a.credit[at] < 1 && left > count && (accept == nil || a.enough(at, count, left, accept)) {
				continue
			}
			a.credit[at]--
		}
		dst, count = append(dst, a.osts[at]), count-1
	}
	return dst
}

// enough reports whether accept takes count of the OSTs that follow one, with left of the ring to go.
func (a *allocator) enough(at, count, left int, accept func(site.OSTID) bool) bool {
	for i := 1; i < left && count > 0; i++ {
		if accept(a.osts[(at+i)%len(a.osts)]) {
			count--
		}
	}
	return count == 0
}

// allocators holds one allocator for each pool in use.
type allocators map[string]*allocator

// of returns a pool's allocator. A new one starts so far round its ring, as a share from 0 up to 1.
func (all *allocators) of(r *request, pool string, start float64) *allocator {
	if *all == nil {
		*all = allocators{}
	}
	if (*all)[pool] == nil {
		a := &allocator{ring: r.ring(pool), maxStripes: r.maxStripes()}
		a.cursor = int(start * float64(len(a.osts)))
		chance := random(a.cursor)
		for range a.weights {
			a.credit = append(a.credit, chance.share())
		}
		(*all)[pool] = a
	}
	return (*all)[pool]
}
