package route

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Figures sums up how a table loads the routers of the managed nets. A client that uses several routers
// in turn counts for each in part, and once for each net that a router serves.
type Figures struct {
	FewestClients float64 `json:"fewest_clients_per_router"`
	MostClients   float64 `json:"most_clients_per_router"`
	// OverEven is how far the worst router is over an even share of its net: 0.02 for 2%.
	OverEven float64 `json:"worst_share_over_even"`
	MeanHops float64 `json:"mean_hops"`
	// NetsNeedingRules counts the nets whose servers need UDSP rules to follow the table.
	NetsNeedingRules int `json:"nets_needing_udsp_rules"`
}

// Measure describes a table, given which routers are up.
func Measure(state *site.State, x *Index) Figures {
	s := state.Site
	var f Figures
	var hopSum, pairs float64
	clients, distances, clientNet := Clients(s), newDistances(s), siteClientNet(s)
	loads := routerLoads(state, x)
	f.FewestClients = math.Inf(1)
	for i := range s.Nets {
		net := site.NetID(i)
		if !s.Nets[net].Managed {
			continue
		}
		for _, group := range x.Groups(net, clients) {
			best := group.Routes.Best(state.Routers)
			for _, hops := range distances.to(best) {
				sum := 0
				for _, client := range group.Clients {
					sum += int(hops[s.Nodes[client].Place])
				}
				hopSum += float64(sum) / float64(len(best))
				pairs += float64(len(group.Clients)) / float64(len(best))
			}
		}
		for _, share := range evenShares(state, net, loads) {
			f.FewestClients, f.MostClients = min(f.FewestClients, share.load), max(f.MostClients, share.load)
			if share.even > 0 {
				f.OverEven = max(f.OverEven, share.load/share.even-1)
			}
		}
		if NeedsRules(s, x, net, clientNet) {
			f.NetsNeedingRules++
		}
	}
	f.FewestClients = min(f.FewestClients, f.MostClients)
	if pairs > 0 {
		f.MeanHops = hopSum / pairs
	}
	return f
}

// siteClientNet looks up clients' nets by the site's NIDs.
func siteClientNet(s *site.Site) func(site.NodeID) string {
	nets := make([]string, len(s.Nodes))
	for name, clients := range ClientsByNet(s) {
		for _, client := range clients {
			nets[client] = name
		}
	}
	return func(id site.NodeID) string { return nets[id] }
}

// routerLoads counts each router's clients over all managed nets.
func routerLoads(state *site.State, x *Index) []float64 {
	s := state.Site
	loads, clients := make([]float64, len(s.Routers)), Clients(s)
	for net := range s.Nets {
		if !s.Nets[net].Managed {
			continue
		}
		for _, group := range x.Groups(site.NetID(net), clients) {
			best := group.Routes.Best(state.Routers)
			for _, id := range best {
				loads[id] += float64(len(group.Clients)) / float64(len(best))
			}
		}
	}
	return loads
}

type routerShare struct {
	router     site.RouterID
	load, even float64
}

// evenShares compares the loads of a net's live routers with what their bandwidths deserve.
// Routers off the servers' leaf are meant as backups, and count only if there is no other.
func evenShares(state *site.State, net site.NetID, loads []float64) (shares []routerShare) {
	s := state.Site
	live := slices.DeleteFunc(slices.Clone(s.Nets[net].Routers), func(id site.RouterID) bool { return state.Routers[id] != site.RouterUp })
	routers := slices.DeleteFunc(slices.Clone(live), func(id site.RouterID) bool { return !onLeaf(s, id, net) })
	if len(routers) == 0 {
		routers = live
	}
	var load, bandwidth float64
	for _, id := range routers {
		load, bandwidth = load+loads[id], bandwidth+s.Routers[id].Bandwidth
	}
	for _, id := range routers {
		shares = append(shares, routerShare{id, loads[id], load * s.Routers[id].Bandwidth / bandwidth})
	}
	return shares
}

// RulesNote warns of a table that servers cannot follow without UDSP rules, or returns "".
func RulesNote(s *site.Site, x *Index) string {
	clientNet := siteClientNet(s)
	for net := range s.Nets {
		if !s.Nets[net].Managed || !NeedsRules(s, x, site.NetID(net), clientNet) {
			continue
		}
		if Older(s.ServerVersion, 15) {
			return "this table gives clients different routers, and Lustre " + s.ServerVersion + " on the servers has no UDSP rules to follow it with: " +
				"it would move no file data unless each router's clients get a net of their own"
		}
		return "this table gives clients different routers, so it moves no file data until the servers have UDSP rules: " +
			"'ostler routes apply' installs them, and '-o lnetctl --node SERVER' prints them"
	}
	return ""
}
