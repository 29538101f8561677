package place

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// existingPlan puts the files that are already there with the ranks in their usual order.
func (r *request) existingPlan() (*plan, error) {
	var osts []site.OSTID
	starts := make([]int32, 1, r.files+1)
	for file, layout := range r.spec.Existing {
		for _, index := range layout.OSTs {
			ost, ok := r.site.OST(r.fs, index)
			if !ok {
				return nil, job.Faultf("existing", "file %d is on OST %d, which %s does not have; correct it, or the site file", file, index, r.fs.Name)
			}
			if why := r.unfit(ost, nil); why != "" {
				return nil, cannotServe("existing", "file %d is on OST %d of %s, which is %s; bring it back first", file, index, r.fs.Name, why)
			}
			osts = append(osts, ost)
		}
		starts = append(starts, int32(len(osts)))
	}
	p := &plan{nodes: r.sendersOn(r.nodes), layout: func(dst []extent, file int) []extent {
		return append(dst, extent{0, endOfFile, stripeSizeOr(r.spec.Existing[file].StripeSize), osts[starts[file]:starts[file+1]]})
	}}
	if r.spec.Writers > 0 {
		p.writers = r.nodes[:r.spec.Writers]
	}
	return p, nil
}

// planExisting decides which node takes which of the files that are already there.
func (r *request) planExisting(ctx context.Context) (result, error) {
	given, err := r.existingPlan()
	if err != nil {
		return result{}, err
	}
	stored := make([]float64, len(r.site.OSTs))
	parts := make([][]destBytes, r.files)
	r.flows(given, func(f flow) {
		stored[f.ost] += f.bytes
		if r.shared() {
			return
		}
		file, dest := f.rank, r.destOf(f.ost)
		if at := slices.IndexFunc(parts[file], func(l destBytes) bool { return l.dest == dest }); at >= 0 {
			parts[file][at].bytes += f.bytes
		} else {
			parts[file] = append(parts[file], destBytes{dest, f.bytes})
		}
	})
	var osts []site.OSTID
	for ost, bytes := range stored {
		if bytes > 0 {
			osts = append(osts, site.OSTID(ost))
		}
	}
	p, err := r.newPlanner(ctx, osts, false)
	if err != nil {
		return result{}, err
	}
	onStorage, storageSeconds := map[site.Resource]float64{}, 0.0
	var uses [3]site.Use
	for _, ost := range osts {
		for _, use := range r.state.StoragePath(uses[:0], ost) {
			onStorage[use.Resource] += stored[ost]
			storageSeconds = max(storageSeconds, onStorage[use.Resource]/r.most(use.Resource))
		}
	}
	p.bound.tighten(float64(r.total())/storageSeconds, "what the OSTs that hold the files, their servers and controllers carry")

	found := result{bound: p.bound}
	found.baseline, err = r.baseline(ctx)
	if found.scored = found.baseline.scored; r.shared() || r.spec.Strategy != job.Best {
		found.withheld = "only strategy best moves ranks, and only among files of their own"
		return found, err
	}
	found.baseline.stranded = err != nil
	m := matching{linkLoads: p.newLinkLoads(), ctx: ctx, chance: random(r.seed), parts: parts, nodes: slices.Clone(p.on), spare: p.spare}
	moved := *given
	if moved.nodes = m.run(float64(r.total())/p.bound.rate, p.budget(r.files)); r.spec.Writers > 0 {
		moved.writers = r.inJobOrder(slices.Compact(slices.Sorted(slices.Values(moved.nodes))))
	}
	score, failure := r.score(ctx, &moved)
	if failure == nil && score.Rate > found.score.Rate*(1+tolerance) {
		found.scored, err = scored{&moved, score}, nil
	}
	p.boundNetwork(found.score.Rate)
	found.bound = p.bound
	return found, cmp.Or(ctx.Err(), err)
}

type destBytes struct {
	dest  int32
	bytes float64
}

// matching swaps files between nodes, so each node keeps its number of ranks.
type matching struct {
	*linkLoads
	ctx    context.Context
	chance random
	parts  [][]destBytes // by file
	nodes  []site.NodeID // by file
	spare  []site.NodeID
}

// unreachable is the price of a file on a node without a route to it. Being finite, it can be outbid.
const unreachable = 1e250

func (m *matching) shift(file int, sign float64) {
	from := m.sourceOf(m.nodes[file])
	for _, part := range m.parts[file] {
		m.send(from, part.dest, sign*part.bytes)
	}
}

func (m *matching) cost(file int, node site.NodeID) (cost float64) {
	from := m.sourceOf(node)
	for _, part := range m.parts[file] {
		cost += min(m.sendCost(from, part.dest, part.bytes), unreachable)
	}
	m.work += 10
	return cost
}

// run returns each file's node in the best matching found before it reaches floor seconds or spends its budget.
func (m *matching) run(floor float64, budget int64) []site.NodeID {
	for file := range m.nodes {
		m.shift(file, 1)
	}
	best, least := slices.Clone(m.nodes), never
	start := m.work
	for m.work-start < budget && m.ctx.Err() == nil && least > floor*(1+tolerance) {
		m.aim(int((m.work-start)*int64(len(schedule))/budget), max(m.networkSeconds(), floor))
		costs, sum := make([]float64, len(m.nodes)), 0.0
		for file, node := range m.nodes {
			costs[file] = m.cost(file, node)
			sum += costs[file]
		}
		// Only the files that cost more than most look for another node.
		for _, file := range m.chance.shuffled(len(m.nodes)) {
			if float64(costs[file]*float64(len(costs)))*2 >= sum && m.work-start < budget && m.ctx.Err() == nil {
				m.trade(int(file))
			}
		}
		if m.spare != nil {
			m.replaceWriters()
		}
		seconds := m.networkSeconds()
		for file, node := range m.nodes {
			if sum >= unreachable && m.cost(file, node) >= unreachable {
				seconds = never
			}
		}
		if seconds < least {
			least = seconds
			copy(best, m.nodes)
		}
	}
	return best
}

// trade swaps a file's node with that of the best of a few other files, if that is cheaper.
func (m *matching) trade(file int) {
	const offers = 6
	m.shift(file, -1)
	own := m.cost(file, m.nodes[file])
	partner, most := file, 0.0
	for range offers {
		other := m.chance.below(len(m.nodes))
		if m.nodes[other] == m.nodes[file] {
			continue
		}
		m.shift(other, -1)
		before := own + m.cost(other, m.nodes[other])
		if gain := before - m.cost(file, m.nodes[other]) - m.cost(other, m.nodes[file]); gain > most {
			partner, most = other, gain
		}
		m.shift(other, 1)
	}
	if partner != file {
		m.shift(partner, -1)
		m.nodes[file], m.nodes[partner] = m.nodes[partner], m.nodes[file]
		m.shift(partner, 1)
	}
	m.shift(file, 1)
}

// replaceWriters offers all the files of each node to a spare one.
func (m *matching) replaceWriters() {
	files := map[site.NodeID][]int{}
	var writers []site.NodeID
	for file, node := range m.nodes {
		if files[node] = append(files[node], file); len(files[node]) == 1 {
			writers = append(writers, node)
		}
	}
	for _, writer := range writers {
		offer := m.spare[m.chance.below(len(m.spare))]
		if files[offer] != nil {
			continue
		}
		gain := 0.0
		for _, file := range files[writer] {
			m.shift(file, -1)
		}
		for _, file := range files[writer] {
			gain += m.cost(file, writer) - m.cost(file, offer)
		}
		if gain > 0 {
			files[offer], files[writer], writer = files[writer], nil, offer
		}
		for _, file := range files[writer] {
			m.nodes[file] = writer
			m.shift(file, 1)
		}
	}
}
