package telemetry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

// A survey is a client's `lfs df` and pool list. Each reaches every server, so only a few clients are asked.
const (
	// surveyorsWanted is the number for each file system. It is two, since one may be cut off.
	surveyorsWanted = 2
	// surveyFreshFor is how long a survey counts as present. Clients make one a minute.
	surveyFreshFor = 150 * time.Second
	// surveyTimeout is how long a surveyor may report nothing before another is tried.
	surveyTimeout = 4 * time.Minute
	// swapEvery is how soon a duty, to survey or to time requests, may pass to a node that suits it better.
	swapEvery = time.Minute
)

// survey is the duty for one file system. A mount that hangs says nothing of a node's other mounts.
type survey struct {
	surveyors []*surveyor
	// timedOut holds when each node last lost the duty for reporting nothing.
	timedOut map[string]time.Time
	// swapped is when a better surveyor was last looked for.
	swapped time.Time
}

// surveyor is a client that has the duty.
type surveyor struct {
	name                string
	appointed, reported time.Time
}

// surveyor returns a node's duty for a file system, or nil if it has none.
func (t *Tracker) surveyor(filesystem, name string) *surveyor {
	for i := range t.surveys {
		for _, s := range t.surveys[i].surveyors {
			if s.name == name && t.site.Filesystems[i].Name == filesystem {
				return s
			}
		}
	}
	return nil
}

// duties lists the file systems that a node surveys.
func (t *Tracker) duties(name string) (filesystems []string) {
	for i := range t.site.Filesystems {
		if fs := t.site.Filesystems[i].Name; t.surveyor(fs, name) != nil {
			filesystems = append(filesystems, fs)
		}
	}
	return filesystems
}

// endDuties frees a node's duties, so that the next Tick gives them to another.
func (t *Tracker) endDuties(name string) {
	t.endTiming(name)
	for i := range t.surveys {
		t.surveys[i].surveyors = slices.DeleteFunc(t.surveys[i].surveyors, func(s *surveyor) bool { return s.name == name })
	}
}

// assignSurveys replaces the surveyors that fail, and notes each node whose duties change.
func (t *Tracker) assignSurveys(now time.Time) {
	t.ready.Surveys = map[string][]string{}
	for i := range t.surveys {
		v, fs := &t.surveys[i], t.site.Filesystems[i].Name
		outranked := t.outranked(now, v, fs)
		v.surveyors = slices.DeleteFunc(v.surveyors, func(s *surveyor) bool {
			if !within(s.appointed, surveyTimeout, now) && !within(s.reported, surveyTimeout, now) {
				v.timedOut[s.name] = now
			}
			leaves := s == outranked || !v.fit(now, t.Node(s.name), fs)
			if leaves {
				t.ready.Surveys[s.name] = nil
			}
			return leaves
		})
		for range surveyorsWanted - len(v.surveyors) {
			n := t.bestCandidate(now, v, fs)
			if n == nil {
				break
			}
			v.surveyors, t.ready.Surveys[n.Name] = append(v.surveyors, &surveyor{name: n.Name, appointed: now}), nil
		}
	}
	for name := range t.ready.Surveys {
		t.ready.Surveys[name] = t.duties(name)
	}
}

// fit reports whether a node can survey the file system now.
func (v *survey) fit(now time.Time, n *Node, fs string) bool {
	return n.Connected && slices.Contains(n.Filesystems, fs) && !within(v.timedOut[n.Name], surveyTimeout, now)
}

// rank is lowest for the nodes that run no jobs, which a survey does not disturb, and among those for the ones
// with the fewest other file systems to survey. A node that has timed out before comes last.
func (t *Tracker) rank(v *survey, n *Node, fs string) int {
	roles := []site.Role{site.RoleService, site.RoleRouter, site.RoleServer, site.RoleCompute}
	rank := slices.Index(roles, n.Role)
	if !v.timedOut[n.Name].IsZero() {
		rank = len(roles)
	}
	others := slices.DeleteFunc(t.duties(n.Name), func(other string) bool { return other == fs })
	return rank*len(t.surveys) + len(others)
}

// bestCandidate returns the best of the nodes that could survey a file system and do not, or nil. Ties go by name.
func (t *Tracker) bestCandidate(now time.Time, v *survey, fs string) (best *Node) {
	lowest := 0
	for n := range t.Nodes() {
		if !v.fit(now, n, fs) || t.surveyor(fs, n.Name) != nil {
			continue
		}
		if rank := t.rank(v, n, fs); best == nil || rank < lowest {
			best, lowest = n, rank
		}
	}
	return best
}

// outranked returns a surveyor that was chosen before a better node had connected, or nil.
// It gives way only while the other surveyor is known to work.
func (t *Tracker) outranked(now time.Time, v *survey, fs string) *surveyor {
	if len(v.surveyors) < surveyorsWanted || within(v.swapped, swapEvery, now) {
		return nil
	}
	v.swapped = now
	rank := func(s *surveyor) int { return t.rank(v, t.Node(s.name), fs) }
	worst := slices.MaxFunc(v.surveyors, func(a, b *surveyor) int { return cmp.Compare(rank(a), rank(b)) })
	covered := slices.ContainsFunc(v.surveyors, func(s *surveyor) bool { return s != worst && within(s.reported, surveyFreshFor, now) })
	if best := t.bestCandidate(now, v, fs); covered && best != nil && t.rank(v, best, fs) < rank(worst) {
		return worst
	}
	return nil
}

// takePools replaces a file system's pools with those that a server lists, or a client that was asked to survey.
func (t *Tracker) takePools(n *Node, lists map[string]map[string][]int) error {
	for name, pools := range lists {
		fs := t.site.Filesystem(name)
		if fs == nil || n.Server == site.None && t.surveyor(name, n.Name) == nil {
			continue
		}
		next := maps.Clone(t.pools) // Snapshots share the old map.
		maps.DeleteFunc(next, func(pool site.Pool, _ []int) bool { return pool.Filesystem == name })
		if len(next)+len(pools) > maxPools { // A state file holds no more.
			return fmt.Errorf("with those of %s the site has more than %d pools", name, maxPools)
		}
		for pool, indices := range pools {
			known := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(indices))), func(index int) bool {
				_, ok := t.site.OST(fs, index)
				return !ok
			})
			next[site.Pool{Filesystem: fs.Name, Name: clip(pool, 15)}] = append([]int{}, known...)
		}
		t.pools = next
	}
	return nil
}
