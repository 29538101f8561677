package place

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/internal/site"
)

// allocator is the MDS's round robin over one pool.
type allocator struct {
	ring           []site.OSTID
	cursor, offset int
	maxStripes     int
}

// ring lays a pool's OSTs in a ring on which each server's are evenly spaced, as Lustre does.
func (r *request) ring(pool string) []site.OSTID {
	if ring, ok := r.rings[pool]; ok {
		return ring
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
	ring := slices.Repeat([]site.OSTID{site.None}, count)
	for _, server := range servers {
		for j, ost := range byServer[server] {
			slot := j * count / len(byServer[server])
			for ring[slot] != site.None {
				if slot++; slot == count {
					slot = 0
				}
			}
			ring[slot] = ost
		}
	}
	r.rings[pool] = ring
	return ring
}

// stripes is how many OSTs a file gets that asks for count; a negative count asks for all.
func (a *allocator) stripes(count int) int {
	if count < 0 {
		count = len(a.ring)
	}
	return min(max(count, 1), len(a.ring), a.maxStripes)
}

// take appends the next file's OSTs. It passes over those that accept refuses, and so may append too few.
func (a *allocator) take(dst []site.OSTID, count int, accept func(site.OSTID) bool) []site.OSTID {
	n := len(a.ring)
	if count = a.stripes(count); count == 0 {
		return dst
	}
	if a.cursor >= n {
		a.cursor %= n
		if count > 1 && n%count != 1 {
			a.offset++
		}
	}
	for tries := 0; tries < n && count > 0; tries++ {
		a.cursor++
		if ost := a.ring[(a.cursor+a.offset)%n]; accept == nil || accept(ost) {
			dst, count = append(dst, ost), count-1
		}
	}
	return dst
}

// allocators holds one allocator for each pool in use.
type allocators map[string]*allocator

func (all *allocators) of(r *request, pool string, start uint64) *allocator {
	if *all == nil {
		*all = allocators{}
	}
	if (*all)[pool] == nil {
		ring := r.ring(pool)
		(*all)[pool] = &allocator{ring: ring, cursor: int(start % uint64(max(len(ring), 1))), maxStripes: r.maxStripes()}
	}
	return (*all)[pool]
}

// scored is a plan with its score.
type scored struct {
	*plan
	score Score
}

// baseline is how the job fares with no advice.
type baseline struct {
	scored
	// stranded is true if Lustre would put files on OSTs that their nodes cannot reach.
	// The plan passes over those.
	stranded bool
}

// baseline models Lustre's default. Ranks create their files in no particular order, and nobody
// knows where the MDS's cursor stands, so a small job gets the median of three draws.
func (r *request) baseline(ctx context.Context) (baseline, error) {
	if len(r.spec.Existing) > 0 {
		p, err := r.existingPlan(r.ranksOn(r.nodes))
		if err != nil {
			return baseline{}, err
		}
		score, err := r.score(ctx, p)
		return baseline{scored: scored{p, score}}, err
	}
	draws := make([]baseline, 1, 3)
	if !r.shared() && r.files*max(r.spec.StripeCount, 1) <= min(len(r.fs.OSTs), 1024) {
		draws = draws[:3]
	}
	chance := random(r.seed)
	for i := range draws {
		// Nearly always every node reaches every OST, and checking as files are placed is slow.
		var err error
		seed := chance.next()
		if draws[i], err = r.roundRobin(ctx, random(seed), false); err != nil && ctx.Err() == nil {
			draws[i], err = r.roundRobin(ctx, random(seed), true)
		}
		if err != nil {
			return baseline{}, err
		}
	}
	slices.SortStableFunc(draws, func(a, b baseline) int { return cmp.Compare(a.score.Rate, b.score.Rate) })
	return draws[len(draws)/2], nil
}

// defaultComponents is the layout that the job's files get with no advice.
func (r *request) defaultComponents() []site.Component {
	if r.progressive() {
		return r.components()
	}
	count := cmp.Or(r.spec.StripeCount, 1)
	if r.shared() && r.spec.StripeCount == 0 {
		count = -1 // what users are told to do with a shared file
	}
	size := r.evenStripeSize(count)
	return []site.Component{{End: -1, StripeCount: count, StripeSize: size, Pool: r.spec.Pool}}
}

// roundRobin is one draw of the default.
func (r *request) roundRobin(ctx context.Context, chance random, careful bool) (baseline, error) {
	p, err := r.allocate(new(allocators), chance, careful)
	if err != nil {
		return baseline{}, err
	}
	score, err := r.score(ctx, p)
	return baseline{scored{p, score}, careful}, err
}

// allocate creates the job's files with allocators that other jobs may have used before.
// If careful, it passes over OSTs without a live route.
func (r *request) allocate(lustre *allocators, chance random, careful bool) (*plan, error) {
	components, start := r.defaultComponents(), chance.next()
	p := &plan{ranks: r.ranksOn(r.nodes), progressive: r.progressive()}
	if r.spec.Writers > 0 {
		p.writers = r.nodes[:r.spec.Writers]
	}
	shapes := r.componentExtents(components)
	chosen, starts := make([]site.OSTID, 0, r.files), make([][2]int32, r.files*len(components))
	var reach *reach
	var accept func(site.OSTID) bool
	if careful {
		reach = r.newReach(p.ranks)
	}
	for _, file := range chance.shuffled(r.files) {
		if careful {
			first, end := r.fileRanks(int(file))
			accept = reach.from(p.ranks[first:end])
		}
		for i, c := range components {
			if c.OnMDT || shapes[i].start >= r.fileSize() {
				continue
			}
			a, from := lustre.of(r, c.Pool, start), len(chosen)
			if len(a.ring) == 0 {
				return nil, r.noOSTs(c.Pool)
			}
			if chosen = a.take(chosen, c.StripeCount, accept); len(chosen) == from {
				return nil, r.noRoute(reach.stranded, "any usable OST of "+r.fs.Name)
			}
			starts[int(file)*len(components)+i] = [2]int32{int32(from), int32(len(chosen))}
		}
	}
	p.layout = func(dst []extent, file int) []extent {
		for i, e := range shapes {
			span := starts[file*len(shapes)+i]
			e.osts = chosen[span[0]:span[1]]
			dst = append(dst, e)
		}
		return dst
	}
	return p, nil
}

// reach answers which OSTs nodes have a live route to, and remembers the answers.
type reach struct {
	*request
	index map[site.NodeID]int
	known []int8 // by node and lane: 0 if not yet asked
	// stranded is the last node that was found to lack a route.
	stranded site.NodeID
}

func (r *request) newReach(ranks []site.NodeID) *reach {
	c := &reach{request: r, index: map[site.NodeID]int{}}
	for i, node := range ranks {
		if i > 0 && node == ranks[i-1] {
			continue
		}
		if _, ok := c.index[node]; !ok {
			c.index[node] = len(c.index)
		}
	}
	c.known = make([]int8, len(c.index)*len(r.first))
	return c
}

func (c *reach) lane(node site.NodeID, lane int32) bool {
	known := &c.known[c.index[node]*len(c.first)+int(lane)]
	if *known == 0 {
		if *known = -1; c.reaches(node, lane) {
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
		return func(ost site.OSTID) bool { return c.lane(nodes[0], c.laneOf(ost)) }
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	answers := map[int32]bool{}
	return func(ost site.OSTID) bool {
		lane := c.laneOf(ost)
		all, ok := answers[lane]
		if !ok {
			all = !slices.ContainsFunc(nodes, func(node site.NodeID) bool { return !c.lane(node, lane) })
			answers[lane] = all
		}
		return all
	}
}
