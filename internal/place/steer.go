package place

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// steeringGain is the least gain for which a plan takes more rules.
const steeringGain = 1.002

// menu sorts the ways by how many rules they may take.
type menu struct {
	table  []int32 // no rules
	spread []int32 // a rule for each net: all of its routers in turn
	single []int32 // the table, or a rule for each router or small group of routers
}

// newMenu adds the steered ways to the network, if it is to steer.
func (n *network) newMenu(steer bool, nodes int) menu {
	var m menu
	for w := range int32(n.tableWays) {
		m.table = append(m.table, w)
	}
	if !steer {
		return m
	}
	m.single = slices.Clone(m.table)
	for _, w := range m.table {
		lane, net := n.ways[w].lane, n.ways[w].net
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
			n.ways = append(n.ways, way{lane, net, rule, routers})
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
		return menu{table: m.table}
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
func (p *problem) solve(ctx context.Context, m menu, budget int64) (outcome, error) {
	if m.spread == nil {
		s := p.newSearch(ctx, m.table, budget)
		err := s.run()
		return outcome{p, s.best, s.lower, s.relaxed}, err
	}
	stop := p.work + budget
	result := outcome{problem: p, lower: p.floor()}
	for stage, open := range [][]int32{m.table, m.spread, m.single} {
		share := (stop - p.work) / 7
		last := stage == 2 || stage == 1 && p.mixed
		if last {
			share = stop - p.work
		} else if p.mixed {
			share *= 3
		}
		s := p.newSearch(ctx, open, share)
		if err := s.run(); err != nil {
			return outcome{}, err
		}
		if stage == 2 {
			// Any set of routers is a mix of single ones, so this holds for all steering.
			result.relaxed = s.relaxed
		}
		if stage == 0 || s.best.time*steeringGain < result.time {
			if stage > 0 {
				s.thin(append(slices.Clone(open), m.table...), max(s.stop-p.work, 0)/2+budget/10)
			}
			result.solution = s.best
		}
		if last || result.time <= max(result.lower, result.relaxed)*steeringGain {
			break
		}
	}
	return result, ctx.Err()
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
		s.open = slices.DeleteFunc(slices.Clone(ways), func(w int32) bool {
			r := ruleOf(w)
			return r.rule != 0 && (r == victim || uses[r] == 0)
		})
		if s.repair(target, s.stop) && s.evict(func(w int32) bool { return ruleOf(w) == victim }) &&
			s.repair(target, s.work+budget/16) {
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

// steering returns the routers lent to each node, leaving out those that its tables give it anyway.
func (o outcome) steering() map[steerKey][]site.RouterID {
	lent := map[steerKey][]site.RouterID{}
	needed := map[steerKey]bool{}
	type use struct{ seat, way int32 }
	seen := map[use]bool{}
	for stripe, c := range o.choices {
		w, u := &o.ways[c.way], use{o.seatOf[stripe], c.way}
		if w.rule == 0 || seen[u] {
			continue
		}
		seen[u] = true
		for _, node := range append([]site.NodeID{o.nodes[u.seat]}, o.seats[u.seat].nodes...) {
			key := steerKey{node, w.net}
			own, _ := o.gateways(node, w.lane)
			slices.Sort(own)
			lent[key], needed[key] = w.routers, needed[key] || !slices.Equal(own, w.routers)
		}
	}
	maps.DeleteFunc(lent, func(key steerKey, _ []site.RouterID) bool { return !needed[key] })
	return lent
}

// rules merges the nodes that are lent the same routers.
func (r *request) rules(steering map[steerKey][]site.RouterID) []job.Steering {
	// A longer list of clients might not fit into one message.
	const maxClients = 30_000
	sameRule := func(a, b steerKey) int {
		return cmp.Or(cmp.Compare(a.net, b.net), slices.Compare(steering[a], steering[b]))
	}
	keys := slices.SortedFunc(maps.Keys(steering), func(a, b steerKey) int { return cmp.Or(sameRule(a, b), cmp.Compare(a.client, b.client)) })
	var rules []job.Steering
	for len(keys) > 0 {
		var clients []site.NodeID
		for len(clients) < min(len(keys), maxClients) && sameRule(keys[0], keys[len(clients)]) == 0 {
			clients = append(clients, keys[len(clients)].client)
		}
		rule := job.Steering{Net: r.site.Nets[keys[0].net].Name, Clients: r.hostList(clients)}
		for _, router := range steering[keys[0]] {
			rule.Routers = append(rule.Routers, r.site.Routers[router].Name)
		}
		rules, keys = append(rules, rule), keys[len(clients):]
	}
	return rules
}

func (r *request) hostList(nodes []site.NodeID) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = r.site.Nodes[node].Name
	}
	return hostlist.Compress(names)
}
