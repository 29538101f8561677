package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// reach answers which OSTs nodes have a live route to, and remembers the answers.
type reach struct {
	*request
	index map[site.NodeID]int
	known []int8 // by node and destination: 0 if not yet asked
	// stranded is the last node that was found to lack a route.
	stranded site.NodeID
}

func (r *request) newReach(nodes []site.NodeID) *reach {
	c := &reach{request: r, index: map[site.NodeID]int{}}
	for i, node := range nodes {
		if i > 0 && node == nodes[i-1] {
			continue
		}
		if _, ok := c.index[node]; !ok {
			c.index[node] = len(c.index)
		}
	}
	c.known = make([]int8, len(c.index)*len(r.first))
	return c
}

func (c *reach) hasRoute(node site.NodeID, dest int32) bool {
	known := &c.known[c.index[node]*len(c.first)+int(dest)]
	if *known == 0 {
		if *known = -1; c.reaches(node, dest) {
			*known = 1
		}
	}
	if *known < 0 {
		c.stranded = node
	}
	return *known > 0
}

// from returns a test for the OSTs that all of the nodes reach.
func (c *reach) from(nodes []site.NodeID) func(site.OSTID) bool {
	if len(nodes) == 1 {
		return func(ost site.OSTID) bool { return c.hasRoute(nodes[0], c.destOf(ost)) }
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	answers := map[int32]bool{}
	return func(ost site.OSTID) bool {
		dest := c.destOf(ost)
		all, ok := answers[dest]
		if !ok {
			all = !slices.ContainsFunc(nodes, func(node site.NodeID) bool { return !c.hasRoute(node, dest) })
			answers[dest] = all
		}
		return all
	}
}
