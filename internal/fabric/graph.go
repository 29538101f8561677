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
	hopsTo  []atomic.Pointer[[]int32] // by receiver, filled in on first use
}

// newGraph joins parallel edges into one link.
func newGraph(places int, edges []edge) graph {
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	g := graph{edges: edges[:0], first: make([]Link, places+1), hopsTo: make([]atomic.Pointer[[]int32], places)}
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

func (g *graph) distances(to Place) []int32 {
	if known := g.hopsTo[to].Load(); known != nil {
		return *known
	}
	hops := hopsFrom(to, g.senders)
	g.hopsTo[to].Store(&hops)
	return hops
}

func (g *graph) Distance(from, to Place) int { return int(g.distances(to)[from]) }

// Path splits what reaches each switch over its links that lead closer, in proportion to their bandwidth.
func (g *graph) Path(dst []Hop, from, to Place) []Hop {
	type arrival struct {
		place Place
		share float64
	}
	hops := g.distances(to)
	reached := append(make([]arrival, 0, 64), arrival{from, 1})
	for left := hops[from]; left > 0; left-- {
		start := len(dst)
		for _, a := range reached {
			mine, total := len(dst), 0.0
			for link := g.first[a.place]; link < g.first[a.place+1]; link++ {
				if e := &g.edges[link]; hops[e.to] == left-1 && e.bandwidth > 0 {
					dst, total = append(dst, Hop{link, e.bandwidth}), total+e.bandwidth
				}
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
