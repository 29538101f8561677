package site

import (
	"fmt"
	"math"

	"ostler.example/ostler/internal/fabric"
)

// Resource numbers everything in a site that bytes can queue for, from 0 to Site.Resources()-1.
type Resource int32

// Kind is a class of resources.
type Kind uint8

// The kinds, each with the ID that tells its members apart.
const (
	KindLink       Kind = iota // fabric.Link
	KindInject                 // NodeID: the port into the fabric
	KindEject                  // NodeID: the port out of the fabric
	KindRouter                 // RouterID
	KindUplink                 // LeafID: out of the leaf
	KindDownlink               // LeafID: into the leaf
	KindServer                 // ServerID
	KindController             // ControllerID
	KindOST                    // OSTID
	kinds
)

func (k Kind) String() string {
	return [kinds]string{"link", "inject", "eject", "router", "uplink", "downlink", "server", "controller", "ost"}[k]
}

func (s *Site) numberResources() {
	counts := [kinds]int{s.Fabric.Links(), len(s.Nodes), len(s.Nodes), len(s.Routers),
		len(s.Leaves), len(s.Leaves), len(s.Servers), len(s.Controllers), len(s.OSTs)}
	for kind, count := range counts {
		s.first[kind+1] = s.first[kind] + Resource(count)
	}
	s.narrowestLink = math.Inf(1)
	for link := range fabric.Link(s.Fabric.Links()) {
		if rate := s.Fabric.Bandwidth(link); rate > 0 && rate < s.narrowestLink {
			s.narrowestLink = rate
		}
	}
}

// NarrowestLink is the least bandwidth of any link that a path may cross. It is +Inf on a fabric without links.
func (s *Site) NarrowestLink() float64 { return s.narrowestLink }

// Resources is the number of resources.
func (s *Site) Resources() int { return int(s.first[kinds]) }

// Resource returns the resource of a kind with the given ID. A link's number is its resource's too.
func (s *Site) Resource(kind Kind, id int) Resource { return s.first[kind] + Resource(id) }

// Identify is the inverse of Resource.
func (s *Site) Identify(r Resource) (kind Kind, id int) {
	for r >= s.first[kind+1] {
		kind++
	}
	return kind, int(r - s.first[kind])
}

// Bandwidth is what a resource carries when nothing else uses it. It is 0 for one that is on no path.
func (s *Site) Bandwidth(r Resource) float64 {
	switch kind, id := s.Identify(r); kind {
	case KindLink:
		return s.Fabric.Bandwidth(fabric.Link(id))
	case KindInject, KindEject:
		return s.Port(NodeID(id))
	case KindRouter:
		return s.Routers[id].Bandwidth
	case KindUplink, KindDownlink:
		return s.Leaves[id].Uplink
	case KindServer:
		return s.Servers[id].Bandwidth
	case KindController:
		return s.Controllers[id].Bandwidth
	default:
		return s.OSTs[id].Bandwidth
	}
}

// Bandwidths makes a table of Bandwidth, by resource.
func (s *Site) Bandwidths() []float64 {
	table := make([]float64, s.Resources())
	for r := range table {
		table[r] = s.Bandwidth(Resource(r))
	}
	return table
}

// Describe names a resource in words, such as "link x+ at (3,0,7)".
func (s *Site) Describe(r Resource) string {
	switch kind, id := s.Identify(r); kind {
	case KindLink:
		from, _ := s.Fabric.Ends(fabric.Link(id))
		return fmt.Sprintf("link %s at %s", s.Fabric.Direction(fabric.Link(id)), s.Fabric.PlaceName(from))
	case KindInject:
		return "the sending port of " + s.Nodes[id].Name
	case KindEject:
		return "the receiving port of " + s.Nodes[id].Name
	case KindRouter:
		return "router " + s.Routers[id].Name
	case KindUplink:
		return "the uplinks out of " + s.Leaves[id].Name
	case KindDownlink:
		return "the uplinks into " + s.Leaves[id].Name
	case KindServer:
		return "server " + s.Servers[id].Name
	case KindController:
		return "storage controller " + s.Controllers[id].Name
	default:
		return fmt.Sprintf("OST %d of %s", s.OSTs[id].Index, s.Filesystems[s.OSTs[id].Filesystem].Name)
	}
}
