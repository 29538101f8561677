package site

import (
	"cmp"
	"math"
)

// Reading is how to take a load that does not give its streams. The truth lies between the two readings.
type Reading uint8

const (
	// Firm takes such a load to yield nothing.
	Firm Reading = iota
	// Yielding takes it to be the fewest streams that could make it, each at one OST's bandwidth.
	Yielding
)

// Readings lists both readings, in the order of their values.
var Readings = [...]Reading{Firm, Yielding}

func (r Reading) String() string { return [...]string{"firm", "yielding"}[r] }

// LeastShare is the part of a resource that a newcomer wins even from a full one.
const LeastShare = 1.0 / 20

// Share is the sharing rule. A job with so many streams on a resource gets the most of what the others leave,
// its fair part among all the streams, and LeastShare. For a load that yields nothing, others is +Inf.
func Share(capacity, load, others, streams float64) float64 {
	rate := max(capacity-load, capacity*LeastShare)
	if streams > 0 && load > 0 {
		rate = max(rate, capacity*streams/(streams+others))
	}
	return rate
}

// Sharing applies the sharing rule to a state, for data that moves in one direction. Making one takes a pass
// over the OSTs. It is safe for use by several goroutines, and holds until the state changes.
type Sharing struct {
	state     *State
	direction Direction
	// storage holds what the OSTs put on each server and then each storage controller, which are numbered in a row.
	storage []ostTraffic
}

type ostTraffic struct {
	load    float64
	streams [len(Readings)]float64
}

// Sharing returns the sharing rule for a job that moves data in one direction.
func (s *State) Sharing(direction Direction) *Sharing {
	h := &Sharing{state: s, direction: direction, storage: make([]ostTraffic, len(s.Site.Servers)+len(s.Site.Controllers))}
	var uses [3]Use
	for id := range s.OSTs {
		ost := s.Site.Resource(KindOST, id)
		if s.Load[ost] <= 0 {
			continue
		}
		path := s.StoragePath(uses[:0], OSTID(id))
		for _, use := range path[:len(path)-1] {
			sum := &h.storage[use.Resource-s.Site.first[KindServer]]
			sum.load += s.Load[ost]
			for _, reading := range Readings {
				sum.streams[reading] += h.Others(ost, reading)
			}
		}
	}
	return h
}

// Available is the bandwidth that a job gets from a resource on which it has so many streams. There is one stream
// for each node and OST that talk, and one that splits over several routers or links counts on each by its share.
// With no streams the job gets what the others leave, under either reading.
func (h *Sharing) Available(r Resource, streams float64, reading Reading) float64 {
	s := h.state
	return min(Share(s.Capacity(r, h.direction), s.Load[r], h.Others(r, reading), streams), s.Site.clientLimit(r))
}

// Others is the number of streams in a resource's load: 0 if it is idle, and +Inf if the load yields nothing.
func (h *Sharing) Others(r Resource, reading Reading) float64 {
	s, first := h.state, &h.state.Site.first
	load, rate := s.Load[r], s.Site.streamRate
	if load <= 0 {
		return 0
	}
	known := s.Streams[r]
	if known.Count > 0 && !known.AtLeast {
		return known.Count
	}
	var fromOSTs float64
	if r >= first[KindOST] {
		rate = s.Site.OSTs[r-first[KindOST]].Bandwidth
	} else if r >= first[KindServer] {
		sum := &h.storage[r-first[KindServer]]
		if load <= sum.load*(1+1e-9) { // The two sums may have been added up in different orders.
			return max(known.Count, sum.streams[reading])
		}
		load, fromOSTs = load-sum.load, sum.streams[reading]
	}
	if reading == Firm {
		return math.Inf(1)
	}
	return max(known.Count, fromOSTs+math.Ceil(load/rate))
}

// Capacity is what a resource carries in one direction when nothing else uses it. For an OST it is the measured
// bandwidth where the state has one.
func (s *State) Capacity(r Resource, direction Direction) float64 {
	id := r - s.Site.first[KindOST]
	if id < 0 {
		return s.Site.Bandwidth(r)
	}
	ost, measured := &s.Site.OSTs[id], &s.OSTs[id]
	switch {
	case direction == Read && measured.ReadBandwidth > 0:
		return measured.ReadBandwidth
	case measured.Bandwidth > 0:
		return measured.Bandwidth
	case direction == Read && ost.ReadBandwidth > 0:
		return ost.ReadBandwidth
	}
	return ost.Bandwidth
}

// Use is the share of an OST that these rates take, by the site's figures. Many OSTs read faster than they write.
func (o *OST) Use(read, write float64) float64 {
	return read/cmp.Or(o.ReadBandwidth, o.Bandwidth) + write/o.Bandwidth
}

// Available is the least that a writer gets from a resource, however few streams it has.
func (s *State) Available(r Resource) float64 {
	return min(Share(s.Capacity(r, Write), s.Load[r], 0, 0), s.Site.clientLimit(r))
}

// clientLimit is the most file data that a job can move through a resource, if that is a Lustre client's port.
// The limit is the client's and not the port's, so other traffic on the port does not count against it.
func (s *Site) clientLimit(r Resource) float64 {
	if s.ClientBandwidth == 0 || r < s.first[KindInject] || r >= s.first[KindRouter] {
		return math.Inf(1)
	}
	if _, id := s.Identify(r); s.forwards[id] {
		return math.Inf(1)
	}
	return s.ClientBandwidth
}
