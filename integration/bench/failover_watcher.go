package main

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
)

// departure is how one node has left a dead router. Times count from the death.
type departure struct {
	Server bool
	// Off says that the node's table and rules now send nothing through the router, as they have since After.
	Off   bool
	After time.Duration
	// LastChange is when the node last changed anything, such as putting the route back as a last resort.
	LastChange time.Duration
}

// watcher follows the nodes off one router after another.
type watcher struct {
	machine *simnode.Machine
	agents  []string
	outage  atomic.Pointer[outage]
}

type outage struct {
	router *lnetsim.Node
	// affected holds the nodes that would have used the router, each with the NIDs that it reached by it.
	affected   map[*lnetsim.Node][]string
	died       time.Time
	departures map[*lnetsim.Node]*departure

	mu      sync.Mutex
	changes []change // These have not been judged yet.
}

type change struct {
	node, state *lnetsim.Node
	after       time.Duration
}

// kill has a router lose power, or else lose its storage side and say so.
func (w *watcher) kill(router string, silent bool) {
	o := w.newOutage(router)
	// Agents act on the wall clock's ticks, so the death comes at a random moment between two.
	time.Sleep(rand.N(routerReportEvery))
	o.died = time.Now()
	w.outage.Store(o)
	if silent {
		o.router.SetSilent(true)
		return
	}
	for _, nid := range o.router.NIDs[1:] {
		o.router.SetLink(nid, false)
	}
}

// newOutage finds the nodes that use a router.
func (w *watcher) newOutage(router string) *outage {
	s, network := w.machine.Site, w.machine.LNet
	o := &outage{router: network.Node(router), affected: map[*lnetsim.Node][]string{}, departures: map[*lnetsim.Node]*departure{}}
	id, _ := s.Router(router)
	var clients, servers []string
	for _, node := range s.Nodes {
		if node.Role == site.RoleCompute {
			clients = append(clients, network.Node(node.Name).NIDs[0])
		}
	}
	for _, net := range s.Routers[id].Nets {
		if at := slices.IndexFunc(s.Servers, func(server site.Server) bool { return server.Net == net }); at >= 0 {
			servers = append(servers, network.Node(s.Servers[at].Name).NIDs[0])
		}
	}
	for _, name := range w.agents {
		node, peers := network.Node(name), servers
		server, isServer := s.Server(name)
		if isServer && !slices.Contains(s.Routers[id].Nets, s.Servers[server].Net) {
			continue
		} else if isServer {
			peers = clients
		}
		peers = slices.DeleteFunc(slices.Clone(peers), func(peer string) bool { return !o.carries(node, peer) })
		if len(peers) > 0 {
			o.affected[node], o.departures[node] = peers, &departure{Server: isServer}
		}
	}
	return o
}

func (o *outage) carries(node *lnetsim.Node, peer string) bool {
	return slices.Contains(node.Gateways(peer), o.router)
}

// changed only notes a node's state. Judging it can take longer than the change, and would hold up the agents.
func (w *watcher) changed(node *lnetsim.Node, _ lnetsim.Change) {
	if o := w.outage.Load(); o != nil && o.affected[node] != nil {
		noted := change{node, node.Snapshot(), time.Since(o.died)}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.changes = append(o.changes, noted)
	}
}

// departures judges every change in turn, so a node that returns to the router is timed anew.
func (w *watcher) departures() (all []departure) {
	o := w.outage.Load()
	if o == nil {
		return nil
	}
	o.mu.Lock()
	changes := o.changes
	o.changes = nil
	o.mu.Unlock()
	for _, c := range changes {
		off := !slices.ContainsFunc(o.affected[c.node], func(peer string) bool {
			gateways := c.state.Gateways(peer)
			return len(gateways) == 0 || slices.Contains(gateways, o.router)
		})
		d := o.departures[c.node]
		if off && !d.Off {
			d.After = c.after
		}
		d.Off, d.LastChange = off, c.after
	}
	for _, d := range o.departures {
		all = append(all, *d)
	}
	return all
}
