package sitefile

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
)

// maxFailoverSet bounds the servers that can mount one OST. Real sites have two, or seldom four.
const maxFailoverSet = 64

func (b *builder) addFailover() error {
	total := 0
	for _, group := range b.doc.Failover {
		count, _ := hostlist.Count(group.Servers)
		total += count
		if total > 2*MaxServers {
			return group.Pos.Errorf("servers", "failover names more than %d servers, the limit", 2*MaxServers)
		}
		names, err := hostlist.Expand(group.Servers)
		if err != nil {
			return group.Pos.Errorf("servers", "%w", err)
		}
		size := cmp.Or(group.SetSize, len(names))
		if size < 2 || size > maxFailoverSet {
			return group.Pos.Errorf("", "a failover set has 2 to %d servers, not %d; for a list of pairs write set_size: 2", maxFailoverSet, size)
		}
		if len(names) == 0 || len(names)%size != 0 {
			return group.Pos.Errorf("set_size", "%d servers do not make whole sets of %d; give the odd set an entry of its own", len(names), size)
		}
		for members := range slices.Chunk(names, size) {
			var set []site.ServerID
			for _, name := range members {
				id, known := b.servers[name]
				switch {
				case !known:
					return group.Pos.Errorf("servers", "the site has no server %.60q; %s", name, suggest(name, b.Servers, serverName))
				case len(set) > 0 && (b.Servers[id].Bandwidth == 0) != (b.Servers[set[0]].Bandwidth == 0):
					return group.Pos.Errorf("servers", "only one of %s and %s is an object server; list the other under a file system's servers too, or part them", members[0], name)
				case slices.Contains(set, id):
					return group.Pos.Errorf("servers", "%s is in one set twice; remove one", name)
				}
				set = append(set, id)
			}
			b.Failover = append(b.Failover, set)
		}
	}
	return nil
}

// failoverOf is the inverse of addFailover.
func failoverOf(s *site.Site) (groups []failoverGroup) {
	for run := range runs(s.Failover, func(a, b []site.ServerID) bool { return len(a) == len(b) }) {
		groups = append(groups, failoverGroup{Servers: hostlist.Compress(serverNames(s, slices.Concat(run...))), SetSize: len(run[0])})
	}
	return groups
}

func serverNames(s *site.Site, servers []site.ServerID) []string {
	return namesOf(servers, func(id site.ServerID) string { return s.Servers[id].Name })
}
