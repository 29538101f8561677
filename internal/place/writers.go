package place

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// candidates returns the nodes that might write, in the job's order: those with a live route,
// less any whose own port is so busy that it would be the bottleneck when another's would not.
func (n *network) candidates() ([]site.NodeID, error) {
	seen := site.NewNodeSet(len(n.site.Nodes))
	var nodes []site.NodeID
	stranded := site.NodeID(site.None)
	for _, node := range n.nodes {
		if seen.Has(node) {
			return nil, job.Faultf("nodes", "%s is listed twice; to choose writers, list each node once", n.site.Nodes[node].Name)
		}
		if seen.Add(node); n.reachesAny(node) {
			nodes = append(nodes, node)
		} else {
			stranded = node
		}
	}
	if len(nodes) < n.spec.Writers {
		return nil, n.noRoute(stranded, "any usable OST of "+n.fs.Name)
	}
	rates := make([]float64, len(nodes))
	for i, node := range nodes {
		rates[i] = n.most(n.port(node))
	}
	slices.Sort(rates)
	enough := min(rates[len(rates)-n.spec.Writers], n.storageRate(n.bins)/float64(n.spec.Writers))
	return slices.DeleteFunc(nodes, func(node site.NodeID) bool { return n.most(n.port(node)) < enough }), nil
}

// scattered picks count nodes from all over a list, one from each stretch of it.
func scattered(nodes []site.NodeID, count int, chance random) []site.NodeID {
	picked := make([]site.NodeID, count)
	for i := range picked {
		from, to := i*len(nodes)/count, (i+1)*len(nodes)/count
		picked[i] = nodes[from+chance.below(to-from)]
	}
	return picked
}

// inJobOrder returns the nodes in the order in which the job lists them.
func (r *request) inJobOrder(nodes []site.NodeID) []site.NodeID {
	position := make([]int32, len(r.site.Nodes))
	for i, node := range r.nodes {
		position[node] = int32(i)
	}
	return slices.SortedFunc(slices.Values(nodes), func(a, b site.NodeID) int { return cmp.Compare(position[a], position[b]) })
}

// renumber gives the chosen writers their ranks in the job's order, and each rank's file its OSTs.
func (o outcome) renumber(osts []site.OSTID) *plan {
	p := &plan{writers: o.inJobOrder(o.nodes)}
	p.nodes = o.sendersOn(p.writers)
	waiting := make(map[site.NodeID][]int32, len(o.nodes))
	for origin, node := range o.nodes {
		waiting[node] = o.origins[origin].stripes
	}
	ordered := make([]site.OSTID, 0, len(osts))
	for _, node := range p.nodes {
		for _, stripe := range waiting[node][:o.count] {
			ordered = append(ordered, osts[stripe])
		}
		waiting[node] = waiting[node][o.count:]
	}
	p.layout = plainLayout(ordered, o.count, o.size)
	return p
}
