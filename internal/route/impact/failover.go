package impact

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// Failover is the OSTs of a file system that one server takes over from another.
type Failover struct {
	Filesystem string `json:"filesystem"`
	Indices    []int  `json:"indices"`
	From       string `json:"from"`
	To         string `json:"to"`
}

// failOver gives each OST of the servers that are out, with its load, to the live partner that serves the fewest.
// An OST that has no such partner becomes inactive.
func failOver(state *site.State, out []bool) {
	s := state.Site
	serving, usual := make([]int, len(s.Servers)), make([]int, len(s.Servers))
	for id, ost := range s.OSTs {
		serving[state.OSTs[id].Server]++
		usual[ost.Server]++
	}
	// A server that has already handed over all of its OSTs is down, or soon will be.
	dead := func(id site.ServerID) bool { return out[id] || usual[id] > 0 && serving[id] == 0 }
	for id, ost := range s.OSTs {
		now := &state.OSTs[id]
		if !out[now.Server] {
			continue
		}
		live := slices.DeleteFunc(append(s.Partners(ost.Server), ost.Server), dead)
		if len(live) == 0 {
			now.Status = site.OSTInactive
			continue
		}
		load := state.Load[s.Resource(site.KindOST, id)]
		state.AddOSTLoad(site.OSTID(id), -load)
		now.Server = slices.MinFunc(live, func(a, b site.ServerID) int { return serving[a] - serving[b] })
		serving[now.Server]++
		state.AddOSTLoad(site.OSTID(id), load)
		// The partner's own count of streams no longer covers its load.
		if streams := &state.Streams[s.Resource(site.KindServer, int(now.Server))]; load > 0 && streams.Count > 0 {
			streams.AtLeast = true
		}
	}
}

// failovers lists the OSTs that have another server afterwards.
func failovers(before, after *site.State) []Failover {
	s, moves, found := before.Site, []Failover{}, map[[3]string]int{}
	for _, fs := range s.Filesystems {
		for _, id := range fs.OSTs {
			from, to := s.Servers[before.OSTs[id].Server].Name, s.Servers[after.OSTs[id].Server].Name
			if from == to || after.OSTs[id].Status != before.OSTs[id].Status {
				continue
			}
			key := [3]string{fs.Name, from, to}
			at, known := found[key]
			if !known {
				at, found[key] = len(moves), len(moves)
				moves = append(moves, Failover{Filesystem: fs.Name, From: from, To: to})
			}
			moves[at].Indices = append(moves[at].Indices, s.OSTs[id].Index)
		}
	}
	return moves
}

// standIn returns the server that does a metadata server's work: itself, or a partner if it is out.
func standIn(s *site.Site, server site.ServerID, out []bool) (site.ServerID, bool) {
	for _, id := range slices.Insert(s.Partners(server), 0, server) {
		if !out[id] {
			return id, true
		}
	}
	return site.None, false
}
