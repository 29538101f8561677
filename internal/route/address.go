package route

import (
	"slices"
	"strings"

	"ostler.example/ostler/internal/site"
)

// NetOf returns the net of a NID, in the form that LNet prints: tcp0 is tcp.
func NetOf(nid string) string {
	_, net, _ := strings.Cut(nid, "@")
	return PlainNet(net)
}

// PlainNet drops the number 0 from a net's name, as LNet does.
func PlainNet(net string) string {
	if n := len(net); n > 1 && net[n-1] == '0' && (net[n-2] < '0' || net[n-2] > '9') {
		return net[:n-1]
	}
	return net
}

// OnNet reports whether a NID is on a net.
func OnNet(nid, net string) bool { return NetOf(nid) == PlainNet(net) }

// NIDOn returns the first of some NIDs that is on a net, or "".
func NIDOn(nids []string, net string) string {
	for _, nid := range nids {
		if OnNet(nid, net) {
			return nid
		}
	}
	return ""
}

func clientSide(s *site.Site, nid string) bool {
	net := NetOf(nid)
	if net == "lo" || net == "" {
		return false
	}
	id, storage := s.Net(net)
	return !storage || len(s.Nets[id].Routers) == 0
}

// RouterNets returns the nets other than storage nets on which routers have NIDs, sorted.
func RouterNets(s *site.Site, nids func(site.RouterID) []string) (nets []string) {
	for id := range s.Routers {
		for _, nid := range nids(site.RouterID(id)) {
			if clientSide(s, nid) {
				nets = append(nets, NetOf(nid))
			}
		}
	}
	slices.Sort(nets)
	return slices.Compact(nets)
}

// ClientNet returns the net by which a client with these NIDs reaches routers, or "" if that is unknown.
// A client without known NIDs is taken to be on the routers' only such net.
func ClientNet(nids, routerNets []string) string {
	for _, nid := range nids {
		if at, ok := slices.BinarySearch(routerNets, NetOf(nid)); ok {
			return routerNets[at]
		}
	}
	if len(nids) == 0 && len(routerNets) == 1 {
		return routerNets[0]
	}
	return ""
}
