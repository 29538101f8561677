package route

import (
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/site"
)

// Change is clients whose routes to a net change alike.
type Change struct {
	Net      site.NetID
	Clients  []site.NodeID
	From, To List
}

// Diff lists what differs between two tables, by net and then by first client.
func Diff(s *site.Site, from, to *Index) (changes []Change) {
	clients := Clients(s)
	for i := range s.Nets {
		net, places := site.NetID(i), map[[2]int32]int{}
		for _, client := range clients {
			key := [2]int32{from.Number(net, client), to.Number(net, client)}
			at, seen := places[key]
			if !seen {
				at = -1
				if old, next := from.Lists[net][key[0]], to.Lists[net][key[1]]; !slices.Equal(old, next) {
					at, changes = len(changes), append(changes, Change{Net: net, From: old, To: next})
				}
				places[key] = at
			}
			if at >= 0 {
				changes[at].Clients = append(changes[at].Clients, client)
			}
		}
	}
	return changes
}

// Differences returns the routes that only one of two lists has, and those of to whose priority differs.
func Differences(from, to List) (added, removed, moved List) {
	for _, g := range to {
		if !from.Has(g.Router) {
			added = append(added, g)
		} else if !slices.Contains(from, g) {
			moved = append(moved, g)
		}
	}
	for _, g := range from {
		if !to.Has(g.Router) {
			removed = append(removed, g)
		}
	}
	return added, removed, moved
}

// Summarize puts the size of a change in a sentence.
func Summarize(s *site.Site, changes []Change) string {
	if len(changes) == 0 {
		return "no client's routes change"
	}
	var adds, removals, moves int
	clients, nets := site.NewNodeSet(len(s.Nodes)), map[site.NetID]bool{}
	for _, c := range changes {
		added, removed, moved := Differences(c.From, c.To)
		adds, removals, moves = adds+len(added)*len(c.Clients), removals+len(removed)*len(c.Clients), moves+len(moved)*len(c.Clients)
		nets[c.Net] = true
		for _, client := range c.Clients {
			clients.Add(client)
		}
	}
	return fmt.Sprintf("%s on %s: %s added, %d removed, %d at a new priority",
		Count(clients.Len(), "client"), Count(len(nets), "net"), Count(adds, "route"), removals, moves)
}

// Describe writes routes for people: "nid010 at 0, nid[042,074] at 1".
func (l List) Describe(s *site.Site) string {
	if len(l) == 0 {
		return "no route"
	}
	var tiers []string
	for start, end := 0, 1; start < len(l); end++ {
		if end == len(l) || l[end].Priority != l[start].Priority {
			tiers = append(tiers, fmt.Sprintf("%s at %d", RouterNames(s, l[start:end].Routers()), l[start].Priority))
			start = end
		}
	}
	return strings.Join(tiers, ", ")
}

// Routers returns the list's routers, in its order.
func (l List) Routers() []site.RouterID {
	ids := make([]site.RouterID, len(l))
	for i, g := range l {
		ids[i] = g.Router
	}
	return ids
}
