package place

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// rulePlan holds a plan that one of the simple strategies is filling in.
type rulePlan struct {
	*planner
	shape
	unit   int64
	osts   []site.OSTID // the usable ones
	chosen []site.OSTID // by stripe
	taken  []int        // by OSTID
	// sender is the node of each stripe; for a shared file, that of the first rank in it.
	sender []site.NodeID
}

// followRule plans by one of the strategies that are there for comparison. Like any advice,
// theirs names only usable OSTs that have room and a live route.
func (p *planner) followRule() (scored, error) {
	count := max(p.spec.StripeCount, 1)
	if _, ranks := p.fileRanks(0); p.spec.StripeCount == 0 && p.shared() {
		count = max(min(ranks, p.usableCount()/p.files, p.maxStripes()), 1)
	}
	b := &rulePlan{planner: p, shape: p.shapeOf(count), osts: p.usable(p.pool), taken: make([]int, len(p.site.OSTs))}
	b.unit, b.chosen = p.unit(b.shape), slices.Repeat([]site.OSTID{site.None}, p.files*count)
	result := &plan{named: true, nodes: p.sendersOn(p.nodes), layout: plainLayout(b.chosen, count, b.size)}
	if p.spec.Writers > 0 {
		if result.writers = p.nodes[:p.spec.Writers]; p.spec.Strategy == job.Dillow && p.spare != nil {
			result.writers = b.nearestWriters()
		}
		result.nodes = p.sendersOn(result.writers)
	}
	for file := range p.files {
		first, end := p.fileRanks(file)
		for slot := range count {
			b.sender = append(b.sender, result.nodes[p.senderOf(first+slot%(end-first))])
		}
	}
	switch p.spec.Strategy {
	case job.Dillow:
		b.dillow()
	case job.Sisneros:
		b.sisneros()
	}
	// This is all of the emptiest strategy, and places what the others had no room for.
	if err := b.emptiest(); err != nil {
		return scored{}, err
	}
	score, err := p.score(p.ctx, result)
	return scored{result, score}, err
}

// fits reports whether an OST has room for a stripe, and is new to its file.
func (b *rulePlan) fits(stripe int, ost site.OSTID) bool {
	first := stripe - stripe%b.count
	return int64(b.taken[ost]+1)*b.unit <= b.room(ost) && !slices.Contains(b.chosen[first:first+b.count], ost)
}

func (b *rulePlan) give(stripe int, ost site.OSTID) {
	b.chosen[stripe] = ost
	b.taken[ost]++
}

// byDistance returns the indices of the nodes that reach a destination, nearest first.
func (b *rulePlan) byDistance(nodes []site.NodeID, dest int32) []int32 {
	order, distances := make([]int32, 0, len(nodes)), make([]float32, len(nodes))
	hops, reached := 0.0, false
	for i, node := range nodes {
		if i == 0 || node != nodes[i-1] {
			hops, reached = b.distance(node, dest)
		}
		if distances[i] = float32(hops); reached {
			order = append(order, int32(i))
		}
	}
	slices.SortFunc(order, func(x, y int32) int { return cmp.Or(cmp.Compare(distances[x], distances[y]), cmp.Compare(x, y)) })
	return order
}

// nearestWriters lets each OST in turn pick the nearest node that is still free.
func (b *rulePlan) nearestWriters() []site.NodeID {
	nearest, picked := map[int32][]int32{}, site.NewNodeSet(len(b.site.Nodes))
	var writers []site.NodeID
	for i := 0; len(writers) < b.spec.Writers; i++ {
		dest := b.destOf(b.osts[i%len(b.osts)])
		order, ok := nearest[dest]
		if !ok {
			order = b.byDistance(b.spare, dest)
		}
		for len(order) > 0 && picked.Has(b.spare[order[0]]) {
			order = order[1:]
		}
		if nearest[dest] = order; len(order) > 0 {
			picked.Add(b.spare[order[0]])
			writers = append(writers, b.spare[order[0]])
		}
	}
	return b.inJobOrder(writers)
}

// dillow lets each server in turn take its share of the nearest stripes, and deal them to its OSTs.
func (b *rulePlan) dillow() {
	done, osts := 0, 0
	for i := range b.bins {
		order := b.byDistance(b.sender, b.bins[i].dest)
		for _, server := range b.bins[i].servers {
			osts += len(server.osts)
			share := ceilDiv(len(b.chosen)*osts, len(b.osts)) - done
			order = slices.DeleteFunc(order, func(stripe int32) bool { return b.chosen[stripe] != site.None })
			turn := 0
			for _, stripe := range order {
				if turn == share || b.ctx.Err() != nil {
					break
				}
				if ost := server.osts[turn%len(server.osts)].id; b.fits(int(stripe), ost) {
					b.give(int(stripe), ost)
					turn++
				}
			}
			done += turn
		}
	}
}

// sisneros gives each stripe the nearest OST that has less than an even share.
func (b *rulePlan) sisneros() {
	share := ceilDiv(len(b.chosen), len(b.osts))
	distances := make([]float64, len(b.first))
	for stripe, node := range b.sender {
		if b.ctx.Err() != nil {
			return
		}
		if stripe == 0 || node != b.sender[stripe-1] {
			for _, w := range b.ways[:b.tableWays] {
				hops, reached := b.distance(node, w.dest)
				if distances[w.dest] = hops; !reached {
					distances[w.dest] = never
				}
			}
		}
		best, least := site.OSTID(site.None), never
		for _, ost := range b.osts {
			if hops := distances[b.destOf(ost)]; hops < least && b.taken[ost] < share && b.fits(stripe, ost) {
				best, least = ost, hops
			}
		}
		if best != site.None {
			b.give(stripe, best)
		}
	}
}

// emptiest gives each stripe that has no OST yet the one that it would leave least busy, whatever the network.
func (b *rulePlan) emptiest() error {
	reach, rates := b.newReach(b.sender), make([]float64, len(b.osts))
	for i, ost := range b.osts {
		rates[i] = b.left(site.KindOST, int(ost))
	}
	for stripe, node := range b.sender {
		if err := b.ctx.Err(); err != nil {
			return err
		}
		if b.chosen[stripe] != site.None {
			continue
		}
		best, least := site.OSTID(site.None), never
		for i, ost := range b.osts {
			if busy := float64(b.taken[ost]+1) / rates[i]; busy < least && b.fits(stripe, ost) && reach.hasRoute(node, b.destOf(ost)) {
				best, least = ost, busy
			}
		}
		if best == site.None {
			return cannotServe("strategy", "%s finds too few usable OSTs of %s with room and a live route from %s; "+
				"lower stripe_count, or free some space", b.spec.Strategy, b.where(), b.site.Nodes[node].Name)
		}
		b.give(stripe, best)
	}
	return nil
}
