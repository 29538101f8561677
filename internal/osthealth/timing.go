package osthealth

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Work is the kind of request that a Timing covers. Only timings of one kind are compared.
type Work int

// The kinds of work.
const (
	Reads Work = 1 + iota
	Writes
	// Commits are ZFS's transaction groups, which are the only place where its writes meet the disks.
	Commits
)

// Timing is how long an OST took over some requests.
type Timing struct {
	Work Work
	// Requests, Bytes and Seconds are sums over the requests that ended in the last Interval seconds.
	Requests, Bytes, Seconds, Interval float64
	// Depth is the mean number of requests that were in flight with each, itself included.
	Depth float64
}

// Valid reports whether all figures are positive and finite.
func (t Timing) Valid() bool {
	bad := func(v float64) bool { return !(v > 1e-9 && v < 1e18) }
	return t.Work >= Reads && t.Work <= Commits && !slices.ContainsFunc([]float64{t.Requests, t.Bytes, t.Seconds, t.Interval, t.Depth}, bad)
}

// point is the mean time of a request at one queue depth and request size.
type point struct {
	work                 Work
	depth, size, seconds float64
}

func (t Timing) point() point {
	return point{t.Work, max(t.Depth, 1), t.Bytes / t.Requests, t.Seconds / t.Requests}
}

// enoughRequests is the number whose mean time is more than luck with a cache or a seek.
const enoughRequests = 4

// weight is how many seconds of evidence a timing gives. A few requests count in full only if they kept the OST busy.
func (t Timing) weight() time.Duration {
	share := min(max(t.Requests/enoughRequests, 2*t.Seconds/t.Interval), 1)
	if t.Work == Commits { // Each holds many writes.
		share = 1
	}
	return time.Duration(share * min(t.Interval, 10) * float64(time.Second))
}

// distance is how unlike two points' conditions are, as a factor of 1 or more.
func (p point) distance(other point) float64 {
	return max(p.depth, other.depth) * max(p.size, other.size) / (min(p.depth, other.depth) * min(p.size, other.size))
}

// curve is what one source has seen of one OST: a moving average for each depth and size.
type curve []curvePoint

type curvePoint struct {
	point
	requests float64
	at       time.Time
}

const maxPoints = 48

func (c curve) add(now time.Time, t Timing) curve {
	p := t.point()
	at := slices.IndexFunc(c, func(old curvePoint) bool { return old.work == p.work && old.distance(p) < 2 })
	if at < 0 {
		if len(c) == maxPoints {
			oldest := slices.Index(c, slices.MinFunc(c, func(a, b curvePoint) int { return a.at.Compare(b.at) }))
			c = slices.Delete(c, oldest, oldest+1)
		}
		return append(c, curvePoint{p, t.Requests, now})
	}
	old := &c[at]
	old.requests, old.at = old.requests+t.Requests, now
	share := max(t.Requests/old.requests, 0.3)
	old.depth += share * (p.depth - old.depth)
	old.size += share * (p.size - old.size)
	old.seconds += share * (p.seconds - old.seconds)
	return c
}

// estimate is what one peer has shown that bears on some conditions.
type estimate struct {
	// seconds is its time at the nearest depth that it was measured at, with the size made up for.
	seconds, depth, distance float64
	// turn is the least time that each request in its queue has ever added.
	turn float64
}

// estimate goes by the points since a time. Twice the size at most doubles a request's time. Much larger requests
// say nothing of small ones, which may each need a seek, or a stripe to be read before it is written.
func (c curve) estimate(p point, since time.Time) (best estimate, found bool) {
	best.turn = math.Inf(1)
	for i := range c {
		known := &c[i]
		if known.work != p.work || known.size > 4*p.size || known.requests < enoughRequests && known.requests*known.seconds < 1 || known.at.Before(since) {
			continue
		}
		seconds := known.seconds * max(p.size/known.size, 1)
		best.turn = min(best.turn, seconds/known.depth)
		if d := known.distance(p); !found || d < best.distance {
			best.seconds, best.depth, best.distance, found = seconds, known.depth, d, true
		}
	}
	return best, found
}

// streaming is the size from which a request's time depends more on its bytes than on where they lie.
const streaming = 512 << 10

// expected is the longest that a healthy OST should take, by the median of the peers that were measured under the
// most similar conditions. It needs two peers.
//
// Twice the depth at most doubles a request's time, and less depth never lengthens it, so a busy OST does not look
// slow. A queue of large requests is held to more: to two thirds of the best pace that a peer has shown, or of the
// site's bandwidth if that is less. Otherwise a slow OST would be excused by the queue that its slowness has made.
func expected(p point, peers []estimate, bandwidth float64) (seconds float64, known bool) {
	if len(peers) < 2 {
		return 0, false
	}
	slices.SortFunc(peers, func(a, b estimate) int { return cmp.Compare(a.distance, b.distance) })
	turn := math.Inf(1)
	if p.size >= streaming {
		turn = 1.5 * max(slices.MinFunc(peers, func(a, b estimate) int { return cmp.Compare(a.turn, b.turn) }).turn, p.size/bandwidth)
	}
	times := make([]float64, 0, len(peers))
	for i, peer := range peers {
		if i < 3 || peer.distance <= 2*peers[0].distance {
			times = append(times, peer.seconds+max(p.depth-peer.depth, 0)*min(peer.seconds/peer.depth, turn))
		}
	}
	return median(times), true
}

// median sorts the values, and takes the higher of two in the middle.
func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
