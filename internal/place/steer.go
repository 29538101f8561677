package place

import (
	"cmp"
	"context"
	"slices"

	"ostler.example/ostler/internal/site"
)

// steeringGain is the least gain for which a plan takes more rules.
const steeringGain = 1.002

// wayLists sorts the ways by how many rules they may take.
type wayLists struct {
	nodes  int     // of the job
	table  []int32 // no rules
	spread []int32 // a rule for each net: all of its routers in turn
	single []int32 // the table, or a rule for each router or small group of routers
}

// newWayLists adds the steered ways to the network, if it is to steer.
func (n *network) newWayLists(steer bool, nodes int) wayLists {
	m := wayLists{nodes: nodes}
	for w := range int32(n.tableWays) {
		m.table = append(m.table, w)
	}
	if !steer {
		return m
	}
	m.single = slices.Clone(m.table)
	for _, w := range m.table {
		dest, net := n.ways[w].dest, n.ways[w].net
		if net == site.None {
			m.spread = append(m.spread, w)
			continue
		}
		up := slices.DeleteFunc(slices.Clone(n.site.Nets[net].Routers), func(id site.RouterID) bool { return n.state.Routers[id] != site.RouterUp })
		if len(up) == 0 {
			continue
		}
		rule := int32(0)
		add := func(routers []site.RouterID) int32 {
			rule++
			gate := hop{n.number(n.site.Resource(site.KindRouter, int(routers[0]))), float32(whole / len(routers))}
			n.ways = append(n.ways, way{dest, net, rule, routers, [1]hop{gate}})
			return int32(len(n.ways) - 1)
		}
		m.spread = append(m.spread, add(up))
		for i := range up {
			m.single = append(m.single, add(up[i:i+1]))
		}
		// With one router each, a few nodes could not use them all, or not evenly.
		for size := 2; nodes < 2*len(up) && size < 2*len(up) && size*nodes <= 8*len(up); size *= 2 {
			for group := range slices.Chunk(up, size) {
				if len(group) > 1 {
					m.single = append(m.single, add(group))
				}
			}
		}
	}
	if len(n.ways) == n.tableWays {
		return wayLists{table: m.table}
	}
	return m
}

// outcome is a problem's best solution, with what is known about better ones.
type outcome struct {
	*problem
	solution
	// lower is a time that no solution beats, and relaxed one that no plan of any shape does.
	lower, relaxed float64
}

// solve tries the kinds of ways from the fewest rules to the most, until one is as good as can be.
func (p *problem) solve(ctx context.Context, m wayLists, budget int64) (outcome, error) {
	stop := p.work + budget
	stage := func(open []int32, share int64) (*search, error) {
		s := p.newSearch(ctx, open, share)
		return s, s.run()
	}
	if m.spread == nil {
		s, err := stage(m.table, budget)
		return outcome{p, s.best, s.lower, s.relaxed}, err
	}
	// Where nodes share stripes, a rule cannot be one node's alone, and steering is for all or none.
	parts := int64(10)
	if p.mixed {
		parts = 2
	}
	s, err := stage(m.table, budget/parts)
	unsteered, result := s.best, outcome{problem: p, solution: s.best, lower: p.floor()}
	goal := func() float64 { return max(result.lower, result.relaxed) * steeringGain }
	if err != nil || result.time <= goal() {
		return result, err
	}
	if lent, ok := p.lendFew(ctx, m, unsteered, p.floor(), budget/5); ok {
		result.solution = lent
		return result, ctx.Err()
	}
	if s, err = stage(m.spread, budget/parts); err != nil {
		return result, err
	}
	if s.best.time*steeringGain < result.time {
		if !p.mixed {
			s.thin(slices.Concat(m.table, m.spread), budget/20)
		}
		result.solution = s.best
	}
	if result.time <= goal() || p.mixed {
		return result, ctx.Err()
	}
	if s, err = stage(m.single, max(stop-p.work, budget/2)); err != nil {
		return result, err
	}
	// Any set of routers is a mix of single ones, so this bound holds for all steering.
	if result.relaxed = s.relaxed; s.best.time*steeringGain < result.time {
		s.thin(m.single, budget/10)
		result.solution = s.best
	}
	if result.time > p.floor()*steeringGain && result.time < unsteered.time {
		if lent, ok := p.lendFew(ctx, m, unsteered, result.time, budget/10); ok {
			result.solution = lent
		}
	}
	return result, ctx.Err()
}

// lendFew starts from an unsteered solution, and lends all the routers of ever more nets, those whose
// stripes are most in the way first. It reports whether that reached the goal.
func (p *problem) lendFew(ctx context.Context, m wayLists, unsteered solution, goal float64, budget int64) (solution, bool) {
	if p.mixed || unsteered.time > 1.7*goal {
		return solution{}, false
	}
	s := p.newSearch(ctx, slices.Concat(m.table, m.spread), budget)
	s.lower = goal
	s.restore(unsteered)
	s.startWeights()
	open, closed := slices.Clone(m.table), slices.Clone(m.spread)
	for round := 0; !s.spent(); round++ {
		s.setOpen(open)
		if s.aim(goal * (1 + tolerance/2)); s.relieveAll(budget / 8) {
			time, _ := s.span()
			s.keep(time)
			s.thin(open, budget/4)
			return s.best, true
		}
		blame := make([]float64, len(s.first))
		for _, index := range s.over {
			for range 8 {
				if r, stripe := &s.resources[index], s.anyCrossing(index); r.load > r.limit && stripe != site.None && int(index) >= len(s.bins) {
					blame[s.ways[s.choices[stripe].way].dest] += r.weight
				}
			}
		}
		slices.SortStableFunc(closed, func(a, b int32) int { return cmp.Compare(blame[s.ways[b].dest], blame[s.ways[a].dest]) })
		n := min(1<<min(round, 20), len(closed))
		open, closed = append(open, closed[:n]...), closed[n:]
	}
	return solution{}, false
}

// thin drops rules from the best solution for as long as that costs it no time, the least used first.
func (s *search) thin(ways []int32, budget int64) {
	s.stop = s.work + budget
	s.restore(s.best)
	s.startWeights()
	type rule struct {
		net  site.NetID
		rule int32
	}
	ruleOf := func(w int32) rule { return rule{s.ways[w].net, s.ways[w].rule} }
	slices.Sort(ways)
	ways = slices.Compact(ways)
	s.sample = max(s.sample, len(ways)*s.sample/len(s.open))
	target, needed := max(s.best.time, s.lower)*(1+tolerance/2), map[rule]bool{}
	for !s.spent() {
		uses := map[rule]int{}
		for _, c := range s.choices {
			uses[ruleOf(c.way)]++
		}
		s.work += int64(10 * s.stripes)
		victim, found := rule{}, false
		for _, w := range ways {
			if r := ruleOf(w); r.rule != 0 && uses[r] > 0 && !needed[r] && (!found || uses[r] < uses[victim]) {
				victim, found = r, true
			}
		}
		if !found {
			return
		}
		s.setOpen(slices.DeleteFunc(slices.Clone(ways), func(w int32) bool {
			r := ruleOf(w)
			return r.rule != 0 && (r == victim || uses[r] == 0)
		}))
		if s.aim(target); s.evict(func(w int32) bool { return ruleOf(w) == victim }) && s.relieveAll(budget/8) {
			time, _ := s.span()
			s.keep(time)
		} else {
			needed[victim] = true
			s.restore(s.best)
		}
	}
}

// evict places the stripes of some ways afresh, and reports whether all found a place.
func (s *search) evict(closed func(way int32) bool) bool {
	var homeless []int32
	for stripe, c := range s.choices {
		if closed(c.way) {
			homeless = append(homeless, int32(stripe))
			s.track(int32(stripe), false)
			s.lift(int32(stripe))
		}
	}
	for _, stripe := range homeless {
		c, _ := s.cheapest(stripe, never)
		if c == nowhere {
			return false
		}
		s.put(stripe, c)
		s.track(stripe, true)
	}
	return true
}
