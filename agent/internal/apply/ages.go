package apply

import (
	"maps"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// routeAges knows when each route first appeared in the table, or was last added while LNet did not have it up.
// It need only be exact for routes that have not yet settled.
type routeAges struct {
	last  *lnetctl.Table
	first time.Time              // of the first reading
	later map[routeKey]time.Time // routes that have appeared since
}

func (s *routeAges) update(table *lnetctl.Table) {
	if s.last == nil {
		s.last, s.first, s.later = table, time.Now(), map[routeKey]time.Time{}
	}
	if s.last == table {
		return
	}
	maps.DeleteFunc(s.later, func(_ routeKey, seen time.Time) bool { return time.Since(seen) > settleTime })
	for name, net := range table.Nets() {
		if net.Like(s.last.To(name)) {
			continue
		}
		for _, route := range net.Routes {
			if !s.last.Has(name, route.Gateway) {
				s.later[keyOf(route)] = time.Now()
			}
		}
	}
	s.last = table
}

// since is for a route of the last table.
func (s *routeAges) since(route lnetctl.Route) time.Time {
	if seen, ok := s.later[keyOf(route)]; ok {
		return seen
	}
	return s.first
}

func (s *routeAges) backdate(route lnetctl.Route, seen time.Time) { s.later[keyOf(route)] = seen }
