package osthealth

import (
	"maps"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Medium is what an OST's server says that it is made of. The empty one is unknown.
type Medium string

// The media.
const (
	Disk  Medium = "disk"
	Flash Medium = "flash"
)

// group is OSTs that are alike: of one file system and medium, with about the same bandwidth in the site, and in the same pools.
type group struct {
	members []site.OSTID
	// peers holds the OSTs that members are compared with, in order. They are the members, unless those are too few.
	peers []site.OSTID
	// peak is the highest load that a member has kept up.
	peak float64
}

// pool is a Lustre pool, or with an empty name a whole file system.
type pool struct {
	site.Pool
	members []site.OSTID
}

// poolsOf lists each file system and its pools, in the order of their names. Reported pools replace the site's.
func poolsOf(s *site.Site, reported map[site.Pool][]int) (pools []pool) {
	for i := range s.Filesystems {
		fs := &s.Filesystems[i]
		pools = append(pools, pool{site.Pool{Filesystem: fs.Name}, fs.OSTs})
		lists := map[string][]int{}
		maps.Copy(lists, fs.Pools)
		for name, indices := range reported {
			if name.Filesystem == fs.Name {
				lists[name.Name] = indices
			}
		}
		for _, name := range slices.Sorted(maps.Keys(lists)) {
			p := pool{Pool: site.Pool{Filesystem: fs.Name, Name: name}}
			for _, index := range lists[name] {
				if id, ok := s.OST(fs, index); ok {
					p.members = append(p.members, id)
				}
			}
			pools = append(pools, p)
		}
	}
	return pools
}

// SmallestPool returns the name of the smallest pool that holds an OST and another, or "" if there is none.
func SmallestPool(state *site.State, id site.OSTID) (name string) {
	size := math.MaxInt
	for _, p := range poolsOf(state.Site, state.Pools) {
		if p.Name != "" && len(p.members) > 1 && len(p.members) < size && slices.Contains(p.members, id) {
			name, size = p.Name, len(p.members)
		}
	}
	return name
}

func (p pool) String() string {
	if p.Name == "" {
		return p.Filesystem
	}
	return "pool " + p.Filesystem + "." + p.Name
}

// regroup sorts the OSTs into groups of peers.
func (m *Monitor) regroup() {
	type hardware struct {
		filesystem, bandwidth int
		medium                Medium
	}
	type kind struct {
		hardware
		pools string
	}
	m.pools, m.groups = poolsOf(m.site, m.reportedPools), nil
	kinds := make([]kind, len(m.osts))
	for id := range m.osts {
		m.osts[id].pools = nil
	}
	for at, p := range m.pools {
		for _, id := range p.members {
			m.osts[id].pools = append(m.osts[id].pools, at)
			kinds[id].pools += p.Name + " "
		}
	}
	groups, sameHardware := map[kind]*group{}, map[hardware][]site.OSTID{}
	for id, described := range m.site.OSTs {
		first := m.site.OSTs[m.site.Filesystems[described.Filesystem].OSTs[0]]
		k := &kinds[id]
		k.hardware = hardware{described.Filesystem, int(math.Round(math.Log2(described.Bandwidth / first.Bandwidth))), m.osts[id].Medium}
		if groups[*k] == nil {
			groups[*k] = &group{}
			m.groups = append(m.groups, groups[*k])
		}
		m.osts[id].group = groups[*k]
		groups[*k].members = append(groups[*k].members, site.OSTID(id))
		sameHardware[k.hardware] = append(sameHardware[k.hardware], site.OSTID(id))
	}
	for k, g := range groups {
		// Small or overlapping pools must not leave an OST with nothing to be compared with.
		g.peers = g.members
		if len(g.members) < 3 {
			g.peers = sameHardware[k.hardware]
		}
	}
}
