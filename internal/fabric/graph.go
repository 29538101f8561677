package fabric

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// maxGraphLinks bounds the fabrics that keep a record for each link.
const maxGraphLinks = 2_000_000

type edge struct {
	from, to  Place
	bandwidth float64
}

// graph is a network of any shape, in which a flow spreads over all shortest paths.
type graph struct {
	edges   []edge // by Link: sorted by sender, then receiver
	first   []Link // by Place: its first link
	senders [][]Place
	hopsTo  []atomic.Pointer[distances] // by receiver, filled in on first use
}

// distances says how far every place is from one receiver.
type distances struct {
	hops []int32 // by Place
	// near holds the places at 0, 1, 2 and so on hops, in rising order, for as long as they are few.
	near [][]Place
}

// fewPlaces is the most places at one distance that are worth listing.
const fewPlaces = 128

// newGraph joins parallel edges into one link.
func newGraph(places int, edges []edge) graph {
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	g := graph{edges: edges[:0], first: make([]Link, places+1), hopsTo: make([]atomic.Pointer[distances], places)}
	for _, e := range edges {
		if last := len(g.edges) - 1; last >= 0 && g.edges[last].from == e.from && g.edges[last].to == e.to {
			g.edges[last].bandwidth += e.bandwidth
			continue
		}
		g.edges = append(g.edges, e)
		g.first[e.from+1]++
	}
	for place := range places {
		g.first[place+1] += g.first[place]
	}
	return g
}

func (g *graph) Links() int                           { return len(g.edges) }
func (g *graph) Bandwidth(link Link) float64          { return g.edges[link].bandwidth }
func (g *graph) Ends(link Link) (from, to Place)      { return g.edges[link].from, g.edges[link].to }
func (g *graph) setBandwidth(link Link, rate float64) { g.edges[link].bandwidth = rate }

func (g *graph) finish() {
	g.senders = make([][]Place, len(g.hopsTo))
	for _, e := range g.edges {
		if e.bandwidth > 0 {
			g.senders[e.to] = append(g.senders[e.to], e.from)
		}
	}
}

func (g *graph) between(from, to Place) (Link, bool) {
	at, ok := slices.BinarySearchFunc(g.edges[g.first[from]:g.first[from+1]], to, func(e edge, to Place) int { return int(e.to - to) })
	return g.first[from] + Link(at), ok
}

func (g *graph) distances(to Place) *distances {
	if known := g.hopsTo[to].Load(); known != nil {
		return known
	}
	d := &distances{hops: hopsFrom(to, g.senders)}
	d.near = make([][]Place, slices.Max(d.hops)+1)
	for place, hops := range d.hops {
		if hops < 0 || int(hops) >= len(d.near) {
			continue
		}
		d.near[hops] = append(d.near[hops], Place(place))
		if len(d.near[hops]) > fewPlaces {
			d.near = d.near[:hops]
		}
	}
	d.near = slices.Clone(d.near) // This lets go of the lists that grew too long.
	g.hopsTo[to].Store(d)
	return d
}

func (g *graph) Distance(from, to Place) int { return int(g.distances(to).hops[from]) }

// closer appends a place's live links that lead closer to a receiver, each with its bandwidth as its Share.
// A spine has a link to every leaf and only one of them leads closer, so where the closer places are far fewer
// than the links, it looks those places up. A path then costs about the same however many leaves there are.
func (g *graph) closer(dst []Hop, from Place, d *distances) []Hop {
	next := d.hops[from] - 1
	if int(next) < len(d.near) && 8*len(d.near[next]) < int(g.first[from+1]-g.first[from]) {
		for _, place := range d.near[next] {
			if link, ok := g.between(from, place); ok && g.edges[link].bandwidth > 0 {
				dst = append(dst, Hop{link, g.edges[link].bandwidth})
			}
		}
		return dst
	}
	for link := g.first[from]; link < g.first[from+1]; link++ {
		if e := &g.edges[link]; d.hops[e.to] == next && e.bandwidth > 0 {
			dst = append(dst, Hop{link, e.bandwidth})
		}
	}
	return dst
}

// Path splits what reaches each switch over its links that lead closer, in proportion to their bandwidth.
func (g *graph) Path(dst []Hop, from, to Place) []Hop {
	type arrival struct {
		place Place
		share float64
	}
	d := g.distances(to)
	reached := append(make([]arrival, 0, 64), arrival{from, 1})
	for range d.hops[from] {
		start := len(dst)
		for _, a := range reached {
			mine, total := len(dst), 0.0
			dst = g.closer(dst, a.place, d)
			for _, hop := range dst[mine:] {
				total += hop.Share
			}
			for i := mine; i < len(dst); i++ {
				dst[i].Share = a.share * (dst[i].Share / total)
			}
		}
		reached = reached[:0]
		for _, hop := range dst[start:] {
			place := g.edges[hop.Link].to
			at, found := slices.BinarySearchFunc(reached, place, func(a arrival, p Place) int { return int(a.place - p) })
			if !found {
				reached = slices.Insert(reached, at, arrival{place: place})
			}
			reached[at].share += hop.Share
		}
	}
	return dst
}
