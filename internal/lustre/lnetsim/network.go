// Package lnetsim stands in for LNet and its tool, lnetctl, on a whole network of nodes.
//
// It keeps each node's routes and selection rules, prints what the real tool prints, has its quirks,
// and knows which routers would carry a client's data. It starts no goroutine or timer of its own:
// LNet's beliefs are worked out from the clock when they are asked for, so testing/synctest can drive it.
package lnetsim

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// Options are the same for every node of a network.
type Options struct {
	// CommandTime is how long each run of lnetctl takes before it acts.
	CommandTime time.Duration
	// Oblivious keeps every route up, so that only a change to a table moves traffic.
	Oblivious bool
	// Changed, if set, is called after lnetctl has changed a node's routes or rules. It may call the node's methods.
	Changed func(*Node, Change)
}

// Change is one command that took effect.
type Change struct {
	Command string
	// Deleted is the route that the command deleted, if it did.
	Deleted *lnetctl.Route
}

// Network is a set of nodes that can reach each other. It is safe for concurrent use, and so are its nodes.
type Network struct {
	options Options

	mu    sync.RWMutex // also guards every node's health
	names map[string]*Node
	nids  map[string]*Node
}

// NewNetwork returns a network without nodes.
func NewNetwork(options Options) *Network {
	return &Network{options: options, names: map[string]*Node{}, nids: map[string]*Node{}}
}

// Host describes a node.
type Host struct {
	Name string
	// Version is a Lustre release; empty means 2.17.0. Before 2.15 there is no udsp command.
	Version string
	// NIDs has the primary first.
	NIDs   []string
	Router bool
}

// Node is one host's LNet. It is a lustre.Runner that has lnetctl alone.
type Node struct {
	Host
	network *Network
	release int // 17 for 2.17
	health  health

	mu           sync.Mutex
	table        *table
	rules        []rule
	preferences  map[string]preference
	applications int
	commands     int
	unprivileged bool
}

// Add adds a healthy node with an empty table.
func (w *Network) Add(host Host) *Node {
	node := &Node{Host: host, network: w, release: 17, table: &table{}}
	_, _ = fmt.Sscanf(cmp.Or(host.Version, "2.17"), "2.%d", &node.release) // what is no release is the newest
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[host.Name] = node
	for _, nid := range host.NIDs {
		w.nids[nid] = node
	}
	return node
}

// Node returns the node of a name, or nil.
func (w *Network) Node(name string) *Node {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.names[name]
}

// Owner returns the node that has a NID, or nil.
func (w *Network) Owner(nid string) *Node {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.nids[nid]
}

// Install replaces the node's table by routes that LNet has long since checked, and drops its rules, as a boot does.
func (n *Node) Install(routes ...lnetctl.Route) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.table = &table{routes: make([]route, len(routes))}
	for i, r := range routes {
		n.table.routes[i].Route = r
	}
	n.rules, n.preferences = nil, nil
}

// InstallLike is Install with another node's present table, whose memory the two then share.
func (n *Node) InstallLike(other *Node) {
	other.mu.Lock()
	like := other.table
	other.mu.Unlock()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.table = &table{routes: like.routes}
	n.rules, n.preferences = nil, nil
}

// Snapshot returns a copy of the node, outside the network, whose Gateways go by the table and preferences of this moment.
func (n *Node) Snapshot() *Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return &Node{Host: n.Host, network: n.network, release: n.release, table: n.table, preferences: maps.Clone(n.preferences)}
}

// Routes returns the node's table as LNet sees it now.
func (n *Node) Routes() []lnetctl.Route {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.believed(n.table.routes)
}

// believed gives routes the states that LNet believes them to have.
func (n *Node) believed(table []route) []lnetctl.Route {
	n.network.mu.RLock()
	defer n.network.mu.RUnlock()
	now := time.Now()
	routes := make([]lnetctl.Route, len(table))
	for i, r := range table {
		routes[i] = r.Route
		routes[i].Up = n.believesUp(r, now)
	}
	return routes
}

// Commands counts the runs of lnetctl on the node.
func (n *Node) Commands() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.commands
}

// SetUnprivileged makes lnetctl fail as it does for a user other than root.
func (n *Node) SetUnprivileged(unprivileged bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unprivileged = unprivileged
}
