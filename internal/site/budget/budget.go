// Package budget works out what each tier between a site's clients and its OSTs allows.
package budget

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// Budget is the modelled bandwidth for writes from all compute nodes to one file system.
type Budget struct {
	Filesystem string `json:"filesystem"`
	Tiers      []Tier `json:"tiers"`
	// Limit names the tier with the least Total, which is Rate. No placement does better.
	Limit string  `json:"limit"`
	Rate  float64 `json:"bytes_per_second"`
	// ClientsToFill is the fewest clients that can drive Rate.
	ClientsToFill int `json:"clients_to_fill"`
	// EvenRate is the least Even of any tier, and EvenLimit the resource that sets it.
	EvenRate  float64 `json:"even_bytes_per_second"`
	EvenLimit string  `json:"even_limit"`
	// Problems says what keeps clients from this file system.
	Problems []string `json:"-"`
}

// Tier is one kind of resource on the way.
type Tier struct {
	Name string `json:"name"`
	// Count is how many of them carry this file system's data.
	Count int `json:"count"`
	// Total is what they allow together, or 0 for a tier that only some of the data has to cross.
	Total float64 `json:"bytes_per_second"`
	// Even is what the tier allows when every client writes equally to every OST: its busiest member decides.
	Even float64 `json:"even_bytes_per_second"`
}

// tierNames follows the path of a write.
var tierNames = []string{"clients", "fabric", "routers", "uplinks", "servers", "controllers", "OSTs"}

var tierOf = map[site.Kind]int{site.KindInject: 0, site.KindLink: 1, site.KindEject: 1, site.KindRouter: 2,
	site.KindUplink: 3, site.KindDownlink: 3, site.KindServer: 4, site.KindController: 5, site.KindOST: 6}

// maxTraces bounds the work: past it, a fixed sample of the clients stands for them all.
const maxTraces = 400_000

// Of returns a file system's budget. It counts the routers and OSTs that may be used, at their measured or else
// their full bandwidth.
func Of(state *site.State, fs *site.Filesystem) Budget {
	s := state.Site
	b := Budget{Filesystem: fs.Name, Tiers: []Tier{}, Problems: []string{}}
	var clients []site.NodeID
	for id, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			clients = append(clients, site.NodeID(id))
		}
	}
	osts := slices.DeleteFunc(slices.Clone(fs.OSTs), func(id site.OSTID) bool { return state.OSTs[id].Status != site.OSTActive })
	if len(clients) == 0 {
		b.Problems = append(b.Problems, "no node has the role compute")
	}
	if len(osts) == 0 {
		b.Problems = append(b.Problems, "no OST is active")
	}
	b.Problems = append(b.Problems, unrouted(state, fs, clients)...)
	if len(clients) == 0 || len(osts) == 0 {
		return b
	}
	shares := spread(state, clients, osts)
	b.addTiers(state, shares, clients)
	return b
}

// unrouted describes the nets of a file system that some clients cannot reach.
func unrouted(state *site.State, fs *site.Filesystem, clients []site.NodeID) (problems []string) {
	s, servers := state.Site, slices.Clone(fs.Metadata)
	for _, id := range fs.OSTs {
		servers = append(servers, state.OSTs[id].Server)
	}
	seen := map[site.NetID]bool{site.None: true}
	for _, server := range servers {
		net := s.Servers[server].Net
		if seen[net] {
			continue
		}
		seen[net] = true
		routed := site.NewNodeSet(len(s.Nodes))
		for _, row := range state.Routes.Rows[net] {
			if slices.ContainsFunc(row.Routers, func(r site.RouterID) bool { return state.Routers[r] == site.RouterUp }) {
				for i, word := range row.Clients {
					routed[i] |= word
				}
			}
		}
		if cut := slices.DeleteFunc(slices.Clone(clients), routed.Has); len(cut) > 0 {
			problems = append(problems, fmt.Sprintf("%d clients, such as %s, have no live route to %s; `ostler routes plan` makes a table",
				len(cut), s.Nodes[cut[0]].Name, s.Nets[net].Name))
		}
	}
	return problems
}

// spread returns the share of all bytes on each resource when every client writes equally to every OST.
func spread(state *site.State, clients []site.NodeID, osts []site.OSTID) []float64 {
	s := state.Site
	shares := make([]float64, s.Resources())
	// Servers that are reached the same way are traced once.
	type way struct {
		net  site.NetID
		leaf site.LeafID
		own  site.ServerID
	}
	type target struct {
		server site.ServerID
		share  float64
	}
	var targets []target
	var uses []site.Use
	known := map[way]int{}
	for _, ost := range osts {
		uses = state.StoragePath(uses[:0], ost)
		for _, use := range uses {
			shares[use.Resource] += 1 / float64(len(osts))
		}
		id := state.OSTs[ost].Server
		w := way{s.Servers[id].Net, s.Servers[id].Leaf, site.None}
		if _, rotates := state.ServerRouters[id]; rotates || w.net == site.None {
			w.own = id
		}
		if _, ok := known[w]; !ok {
			known[w], targets = len(targets), append(targets, target{server: id})
		}
		targets[known[w]].share += 1 / float64(len(osts))
	}
	tracer, random, sample := site.Tracer{State: state}, rand.New(rand.NewPCG(1, 1)), slices.Clone(clients)
	count := min(len(sample), max(1, maxTraces/len(targets)))
	for _, t := range targets {
		for i := range count {
			if count < len(sample) {
				j := i + random.IntN(len(sample)-i)
				sample[i], sample[j] = sample[j], sample[i]
			}
			uses, _ = tracer.NetworkPath(uses[:0], sample[i], t.server, site.Write, nil)
			for _, use := range uses {
				shares[use.Resource] += use.Share * t.share / float64(count)
			}
		}
	}
	for _, client := range clients { // known exactly, sample or not
		shares[s.Resource(site.KindInject, int(client))] = 1 / float64(len(clients))
	}
	return shares
}

func (b *Budget) addTiers(state *site.State, shares []float64, clients []site.NodeID) {
	s := state.Site
	tiers := make([]Tier, len(tierNames))
	var exits []site.NodeID
	var routed, controlled float64
	b.Rate, b.EvenRate = math.Inf(1), math.Inf(1)
	for r, share := range shares {
		if share == 0 {
			continue
		}
		kind, id := s.Identify(site.Resource(r))
		tier, bandwidth := &tiers[tierOf[kind]], state.Capacity(site.Resource(r), site.Write)
		if kind == site.KindInject {
			bandwidth = s.ClientRate(site.NodeID(id))
		}
		tier.Count++
		if tier.Count == 1 || bandwidth/share < tier.Even {
			tier.Even = bandwidth / share
		}
		tier.Total += bandwidth
		if bandwidth/share < b.EvenRate*(1-1e-9) {
			b.EvenRate, b.EvenLimit = bandwidth/share, s.Describe(site.Resource(r))
		}
		switch kind {
		case site.KindEject:
			exits = append(exits, site.NodeID(id))
		case site.KindRouter:
			routed += share
		case site.KindController:
			controlled += share
		}
	}
	tiers[tierOf[site.KindLink]].Total = min(cut(s, clients, exits, false), cut(s, exits, clients, true))
	for kind, share := range map[site.Kind]float64{site.KindRouter: routed, site.KindController: controlled, site.KindUplink: 0} {
		if share < 1-1e-6 {
			tiers[tierOf[kind]].Total = 0
		}
	}
	for i, tier := range tiers {
		tier.Name = tierNames[i]
		if tier.Count > 0 {
			b.Tiers = append(b.Tiers, tier)
		}
		if tier.Total > 0 && tier.Total <= b.Rate {
			b.Limit, b.Rate = tier.Name, tier.Total
		}
	}
	if len(exits) == 0 {
		b.Limit, b.Rate, b.EvenRate, b.EvenLimit = "routers", 0, 0, "the lack of routes"
	}
	b.ClientsToFill = fewestToFill(s, clients, b.Rate)
}

// fewestToFill is the number of clients, the fastest first, that carry a rate between them.
func fewestToFill(s *site.Site, clients []site.NodeID, rate float64) (count int) {
	rates := make([]float64, len(clients))
	for i, id := range clients {
		rates[i] = s.ClientRate(id)
	}
	slices.Sort(rates)
	for left := rate * (1 - 1e-9); left > 0 && count < len(rates); count++ {
		left -= rates[len(rates)-1-count]
	}
	return count
}

// cut bounds what some nodes can send to, or receive from, others: at each of their places,
// the lesser of their ports and that place's links.
func cut(s *site.Site, nodes, others []site.NodeID, receiving bool) (total float64) {
	ports, links := make([]float64, s.Fabric.Places()), make([]float64, s.Fabric.Places())
	for _, id := range nodes {
		ports[s.Nodes[id].Place] += s.Port(id)
	}
	for _, id := range others { // these need no link
		links[s.Nodes[id].Place] += s.Port(id)
	}
	for link := range fabric.Link(s.Fabric.Links()) {
		place, to := s.Fabric.Ends(link)
		if receiving {
			place = to
		}
		links[place] += s.Fabric.Bandwidth(link)
	}
	for place := range ports {
		total += min(ports[place], links[place])
	}
	return total
}
