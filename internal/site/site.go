// Package site models a machine: what it is made of (Site), how it is doing (State),
// and which resources a transfer between a node and an OST crosses.
//
// Bandwidths and loads are bytes per second; sizes are bytes.
package site

import (
	"cmp"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/nid"
)

// These index the slices of a Site. They mean nothing in another Site: store and send names instead.
type (
	// NodeID indexes Site.Nodes.
	NodeID int32
	// RouterID indexes Site.Routers.
	RouterID int32
	// NetID indexes Site.Nets.
	NetID int32
	// LeafID indexes Site.Leaves.
	LeafID int32
	// ServerID indexes Site.Servers.
	ServerID int32
	// ControllerID indexes Site.Controllers.
	ControllerID int32
	// OSTID indexes Site.OSTs. It is not the OST's index in its file system.
	OSTID int32
)

// None stands in an ID field that refers to nothing.
const None = -1

// Role is what a node is for.
type Role string

// The roles of nodes.csv.
const (
	RoleCompute Role = "compute"
	RoleRouter  Role = "router"
	RoleServer  Role = "server"
	RoleService Role = "service"
)

// ReturnPath says how servers pick the router for a client's file data.
type ReturnPath string

const (
	// ReturnPinned means that client nets or UDSP rules make servers follow each client's own routes.
	ReturnPinned ReturnPath = "pinned"
	// ReturnAny means that a server rotates over its best routers, whoever the client is.
	ReturnAny ReturnPath = "any"
)

// Site is a machine and its file systems. Fill it in, call Index, and then never change it.
type Site struct {
	Name      string
	Fabric    fabric.Fabric
	Injection float64 // of a node's ports together, each way, unless the node gives its own; see Port
	// ClientBandwidth is the most that one node's Lustre client can drive, each way. It is 0 if only the ports limit it.
	ClientBandwidth float64

	Nodes       []Node
	Routers     []Router
	Nets        []Net
	Leaves      []Leaf
	Servers     []Server
	Controllers []Controller
	OSTs        []OST
	Filesystems []Filesystem
	// Failover holds sets of servers that can take over each other's targets.
	Failover [][]ServerID

	Routes     *Table // the site's own table; never nil
	ReturnPath ReturnPath
	// ClientVersion and ServerVersion are Lustre releases such as "2.15.8"; empty is unknown.
	ClientVersion, ServerVersion string

	nodes   map[string]NodeID
	routers map[string]RouterID
	servers map[string]ServerID
	nets    map[string]NetID
	first   [kinds + 1]Resource
	// forwards marks, by NodeID, the routers and servers, whose ports carry the data of other nodes' clients.
	forwards []bool
	// streamRate is the bandwidth of the median OST.
	streamRate float64
	// narrowestLink is the least bandwidth of any link that is up.
	narrowestLink float64
}

// Node is a host on the fabric.
type Node struct {
	Name      string
	Role      Role
	Place     fabric.Place
	Injection float64  // 0 for the site's
	NIDs      []string // primary first; a client's net is that of its NID; empty if the site gives none
}

// Router is a node that forwards between the fabric and storage nets.
type Router struct {
	Name      string
	Node      NodeID
	Nets      []NetID
	Leaf      LeafID // or None
	Bandwidth float64
}

// Net is an LNet network on the storage side of the routers.
type Net struct {
	Name    string     // as the site file spells it, which may be "o2ib0" where LNet prints "o2ib"
	Routers []RouterID // filled in by Index
	// Managed is true where the net has object servers. Other nets (of an MDS or MGS, or that
	// routers merely serve) are audited and protected, but their routes are never changed.
	Managed bool
}

// Leaf is a switch of the storage network. Data crosses the uplinks of both leaves
// when a router and a server stand on different ones.
type Leaf struct {
	Name   string
	Uplink float64 // 0 if it is not modelled
}

// Server is an object, metadata or management server.
type Server struct {
	Name       string
	Net        NetID        // None for a server that is a node of the fabric
	Node       NodeID       // None for a server behind routers
	Leaf       LeafID       // or None
	Controller ControllerID // or None
	Bandwidth  float64      // 0 for a server without OSTs
	NIDs       []string
	Metadata   bool // an MDS or MGS
}

// Controller is a storage controller that several servers share.
type Controller struct {
	Name      string
	Bandwidth float64
}

// OST is an object storage target.
type OST struct {
	Filesystem    int // indexes Site.Filesystems
	Index         int // Lustre's own number
	Server        ServerID
	Bandwidth     float64
	ReadBandwidth float64 // 0 if it reads as fast as it writes
	Capacity      int64   // 0 if unknown
}

// Filesystem is one Lustre file system.
type Filesystem struct {
	Name         string
	OSTs         []OSTID          // by rising index; filled in by Index
	Metadata     []ServerID       // its MDSs and MGS
	Pools        map[string][]int // OST indices by pool name
	MaxStripes   int              // of one file; 2000 unless the site says less
	Overstriping bool
	Reserve      float64 // the share of each OST that advice leaves free
	// Layout is the default layout. One component makes it plain, and it is empty where the site does not say.
	Layout []Component
	// PlainPool is the pool that every layout but the default must use. It is empty if any OST will do.
	PlainPool string
}

// Component is one extent of a progressive layout.
type Component struct {
	End           int64 // -1 for the end of the file
	StripeCount   int   // -1 for all OSTs
	StripeSize    int64
	Pool          string
	OnMDT         bool  // Data-on-MDT: the extent uses no OST
	ExtensionSize int64 // the step by which a self-extending component grows; 0 for an ordinary one
}

// Index derives the look-up tables and the fields that say so from the rest of the site.
func (s *Site) Index() {
	s.nodes = byName[NodeID](s.Nodes, func(n *Node) string { return n.Name })
	s.routers = byName[RouterID](s.Routers, func(r *Router) string { return r.Name })
	s.servers = byName[ServerID](s.Servers, func(v *Server) string { return v.Name })
	s.nets = byName[NetID](s.Nets, func(n *Net) string { return printedNet(n.Name) })
	for i := range s.Nets {
		s.Nets[i].Routers = nil
	}
	for id, router := range s.Routers {
		for _, net := range router.Nets {
			s.Nets[net].Routers = append(s.Nets[net].Routers, RouterID(id))
		}
	}
	for i := range s.Filesystems {
		fs := &s.Filesystems[i]
		fs.OSTs = nil
		for id := range s.OSTs {
			if s.OSTs[id].Filesystem == i {
				fs.OSTs = append(fs.OSTs, OSTID(id))
			}
		}
		slices.SortFunc(fs.OSTs, func(a, b OSTID) int { return s.OSTs[a].Index - s.OSTs[b].Index })
	}
	if s.Routes == nil {
		s.Routes = NewTable(len(s.Nets))
	}
	s.numberResources()
	s.forwards = make([]bool, len(s.Nodes))
	for _, router := range s.Routers {
		s.forwards[router.Node] = true
	}
	for _, server := range s.Servers {
		if server.Net == None && server.Node != None {
			s.forwards[server.Node] = true
		}
	}
	if len(s.OSTs) > 0 {
		rates := make([]float64, len(s.OSTs))
		for id, ost := range s.OSTs {
			rates[id] = ost.Bandwidth
		}
		slices.Sort(rates)
		s.streamRate = rates[len(rates)/2]
	}
}

// Port is the bandwidth of a node's ports together, each way.
func (s *Site) Port(node NodeID) float64 { return cmp.Or(s.Nodes[node].Injection, s.Injection) }

// ClientRate is the most file data that a job can move on an idle node: its Port, or ClientBandwidth if that is less.
func (s *Site) ClientRate(node NodeID) float64 {
	return min(s.Port(node), s.clientLimit(s.Resource(KindInject, int(node))))
}

func byName[ID ~int32, T any](items []T, name func(*T) string) map[string]ID {
	ids := make(map[string]ID, len(items))
	for i := range items {
		ids[name(&items[i])] = ID(i)
	}
	return ids
}

// Node finds a node by name.
func (s *Site) Node(name string) (NodeID, bool) { id, ok := s.nodes[name]; return id, ok }

// Router finds a router by name.
func (s *Site) Router(name string) (RouterID, bool) { id, ok := s.routers[name]; return id, ok }

// Server finds a server by name.
func (s *Site) Server(name string) (ServerID, bool) { id, ok := s.servers[name]; return id, ok }

// Net finds a storage net by name. As in LNet, "o2ib0" and "o2ib" are one net.
func (s *Site) Net(name string) (NetID, bool) {
	id, ok := s.nets[name]
	if !ok {
		id, ok = s.nets[printedNet(name)]
	}
	return id, ok
}

func printedNet(name string) string {
	if printed, err := nid.ParseNet(name); err == nil {
		return printed
	}
	return name
}

// Filesystem finds a file system by name, or returns nil.
func (s *Site) Filesystem(name string) *Filesystem {
	for i := range s.Filesystems {
		if s.Filesystems[i].Name == name {
			return &s.Filesystems[i]
		}
	}
	return nil
}

// OST finds an OST by its index in a file system.
func (s *Site) OST(fs *Filesystem, index int) (OSTID, bool) {
	at, ok := slices.BinarySearchFunc(fs.OSTs, index, func(id OSTID, index int) int { return s.OSTs[id].Index - index })
	if !ok {
		return None, false
	}
	return fs.OSTs[at], true
}
