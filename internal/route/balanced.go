package route

import (
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// congestionSteps is how finely paths of equal length are ranked.
const congestionSteps = 255

// balancer remembers how busy the links are: with other people's traffic, and with
// that of the nets planned so far if all clients wrote or read at once.
type balancer struct {
	fabric    fabric.Fabric
	busy      []float64 // by link, as a share of its bandwidth
	bandwidth []float64 // by link
	done      map[string]solved
	hops      []fabric.Hop
}

// solved is the assignment that was found for a set of routers.
type solved struct {
	clients []site.NodeID
	shares  [][]site.NodeID
}

func newBalancer(state *site.State) *balancer {
	f := state.Site.Fabric
	b := &balancer{fabric: f, busy: make([]float64, f.Links()), bandwidth: make([]float64, f.Links()), done: map[string]solved{}}
	for link := range b.busy {
		b.bandwidth[link] = f.Bandwidth(fabric.Link(link))
		if b.bandwidth[link] > 0 {
			b.busy[link] = state.Load[link] / b.bandwidth[link]
		}
	}
	return b
}

// balanced returns each local router's clients. It first finds the fewest hops in all that keep every
// router within its share, and then, among the assignments that are as good, that on the least busy links.
func (p *planner) balanced(a audience) [][]site.NodeID {
	s := p.state.Site
	if p.balancer == nil {
		p.balancer = newBalancer(p.state)
	}
	b := p.balancer
	// Nets that share their routers share the assignment too.
	key := fmt.Sprint(a.local)
	if done, ok := b.done[key]; ok && slices.Equal(done.clients, a.clients) {
		return done.shares
	}

	places, residents := byPlace(s, a.clients)
	n, hops := len(a.local), p.distances.to(a.local)
	problem := assignment{sinks: n, supply: make([]int32, len(places)), cost: make([]int32, len(places)*n)}
	for i, place := range places {
		problem.supply[i] = int32(len(residents[i]))
		for r := range n {
			problem.cost[i*n+r] = int32(hops[r][place])
		}
	}
	var bandwidth float64
	targets := make([]fabric.Place, n)
	for r, id := range a.local {
		bandwidth += s.Routers[id].Bandwidth
		targets[r] = s.Nodes[s.Routers[id].Node].Place
	}
	for _, id := range a.local {
		even := float64(len(a.clients)) * s.Routers[id].Bandwidth / bandwidth
		problem.room = append(problem.room, int32(math.Ceil(even)))
	}
	_, prices := problem.solve()
	b.rankEquals(&problem, prices, places, targets)
	flow, _ := problem.solve()

	shares := make([][]site.NodeID, n)
	for i, clients := range residents {
		for r, count := range flow[i*n : (i+1)*n] {
			if count > 0 {
				shares[r], clients = append(shares[r], clients[:count]...), clients[count:]
				b.addTraffic(places[i], targets[r], float64(count)*bandwidth/float64(len(a.clients)))
			}
		}
	}
	for _, share := range shares {
		slices.Sort(share)
	}
	b.done[key] = solved{a.clients, shares}
	return shares
}

func byPlace(s *site.Site, clients []site.NodeID) (places []fabric.Place, residents [][]site.NodeID) {
	number := make([]int32, s.Fabric.Places())
	for _, client := range clients {
		place := s.Nodes[client].Place
		if number[place] == 0 {
			places, residents = append(places, place), append(residents, nil)
			number[place] = int32(len(places))
		}
		residents[number[place]-1] = append(residents[number[place]-1], client)
	}
	return places, residents
}

// rankEquals refines costs in hops by how busy the paths are. The prices of a best assignment tell
// which routers are equally good for a place, so only those paths are traced.
func (b *balancer) rankEquals(problem *assignment, prices []int32, places, targets []fabric.Place) {
	n := problem.sinks
	extra, most := slices.Repeat([]float64{math.Inf(1)}, len(problem.cost)), 0.0
	var equals []int
	for i, place := range places {
		least := int32(math.MaxInt32)
		for r, cost := range problem.cost[i*n : (i+1)*n] {
			if cost+prices[r] < least {
				least, equals = cost+prices[r], equals[:0]
			}
			if cost+prices[r] == least {
				equals = append(equals, r)
			}
		}
		row := extra[i*n : (i+1)*n]
		if len(equals) == 1 {
			row[equals[0]] = 0
			continue
		}
		for _, r := range equals {
			row[r] = b.congestion(place, targets[r])
		}
		calmest := slices.Min(row)
		for _, r := range equals {
			row[r] -= calmest
			most = max(most, row[r])
		}
	}
	// A chain of moves passes each router once at most, so no gain in calm can pay for a hop.
	hop := int32(congestionSteps*min(n, 1000) + 1)
	for i := range problem.cost {
		problem.cost[i] *= hop
		if extra[i] > 0 {
			problem.cost[i] += int32(math.Ceil(congestionSteps * min(extra[i]/most, 1)))
		}
	}
}

// congestion weighs the links that writes and reads between two places cross. Squares make
// one full link count for more than several half-full ones.
func (b *balancer) congestion(client, router fabric.Place) (sum float64) {
	for _, hop := range b.bothWays(client, router) {
		// The conversion forbids a fused multiply-add, whose rounding differs between machines.
		sum += float64(hop.Share * b.busy[hop.Link] * b.busy[hop.Link])
	}
	return sum
}

func (b *balancer) addTraffic(client, router fabric.Place, rate float64) {
	for _, hop := range b.bothWays(client, router) {
		b.busy[hop.Link] += rate * hop.Share / b.bandwidth[hop.Link]
	}
}

func (b *balancer) bothWays(client, router fabric.Place) []fabric.Hop {
	b.hops = b.fabric.Path(b.fabric.Path(b.hops[:0], client, router), router, client)
	return b.hops
}

// distances caches how far each place is from each router.
type distances struct {
	site *site.Site
	from map[fabric.Place][]uint16
}

func newDistances(s *site.Site) *distances { return &distances{s, map[fabric.Place][]uint16{}} }

// to returns, for each router, the hops to it from every place.
func (d *distances) to(routers []site.RouterID) [][]uint16 {
	all := make([][]uint16, len(routers))
	for i, id := range routers {
		target := d.site.Nodes[d.site.Routers[id].Node].Place
		if d.from[target] == nil {
			hops := make([]uint16, d.site.Fabric.Places())
			for place := range hops {
				hops[place] = uint16(d.site.Fabric.Distance(fabric.Place(place), target))
			}
			d.from[target] = hops
		}
		all[i] = d.from[target]
	}
	return all
}
