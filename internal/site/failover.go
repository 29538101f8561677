package site

import "slices"

// Partners returns the servers that can take over a server's OSTs, in the order in which the site lists them.
func (s *Site) Partners(server ServerID) (partners []ServerID) {
	for _, set := range s.Failover {
		if !slices.Contains(set, server) {
			continue
		}
		for _, other := range set {
			if other != server && !slices.Contains(partners, other) {
				partners = append(partners, other)
			}
		}
	}
	return partners
}
