package apply

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// sightings is the table as last read, and when each route first appeared in it
// or was last added while LNet did not have it up.
type sightings struct {
	table []lnetctl.Route // in the order of lnetctl.CompareRoutes
	times []time.Time
}

func (s *sightings) update(table []lnetctl.Route) {
	now, times, old := time.Now(), make([]time.Time, len(table)), 0
	for i, route := range table {
		for old < len(s.table) && lnetctl.CompareRoutes(s.table[old], route) < 0 {
			old++
		}
		if times[i] = now; old < len(s.table) && keyOf(s.table[old]) == keyOf(route) {
			times[i] = s.times[old]
		}
	}
	s.table, s.times = table, times
}

func (s *sightings) since(route lnetctl.Route) (seen time.Time, there bool) {
	at, there := slices.BinarySearchFunc(s.table, route, lnetctl.CompareRoutes)
	if there {
		seen = s.times[at]
	}
	return seen, there
}

// backdate changes the time of a route, if it is there.
func (s *sightings) backdate(route lnetctl.Route, seen time.Time) {
	if at, there := slices.BinarySearchFunc(s.table, route, lnetctl.CompareRoutes); there {
		s.times[at] = seen
	}
}
