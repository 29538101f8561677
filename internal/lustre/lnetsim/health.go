package lnetsim

import (
	"slices"
	"strings"
	"time"
)

// How long real LNet, with default timers, took to change a route's state.
const (
	noticeSilence = 58 * time.Second
	noticeFarSide = 2 * time.Second
	noticeReturn  = 2 * time.Second
	// A new route is up until its first check has been answered, or has gone unanswered.
	firstAnswer  = 2 * time.Second
	firstSilence = 8 * time.Second
)

type health struct {
	silent    fault
	links     map[string]fault // by NID
	blackHole bool
}

// fault is a condition that other nodes learn of late.
type fault struct {
	on      bool
	changed time.Time
	began   time.Time // of its latest spell
}

func (f fault) set(on bool) fault {
	if on != f.on {
		f.on, f.changed = on, time.Now()
		if on {
			f.began = f.changed
		}
	}
	return f
}

// known reports whether a peer that takes delay to notice the fault believes in it.
func (f fault) known(now time.Time, delay time.Duration) bool {
	if f.on {
		return now.Sub(f.began) >= delay
	}
	return f.changed.Sub(f.began) >= delay && now.Sub(f.changed) < noticeReturn
}

// SetSilent cuts the node off without a word, as a loss of power does.
func (n *Node) SetSilent(silent bool) {
	n.network.mu.Lock()
	defer n.network.mu.Unlock()
	n.health.silent = n.health.silent.set(silent)
}

// SetLink takes one interface down or up. The node knows at once, and tells its peers on other nets.
func (n *Node) SetLink(nid string, up bool) {
	n.network.mu.Lock()
	defer n.network.mu.Unlock()
	if n.health.links == nil {
		n.health.links = map[string]fault{}
	}
	n.health.links[nid] = n.health.links[nid].set(!up)
}

// SetBlackHole makes a router forward nothing, while it answers pings and its routes stay up.
func (n *Node) SetBlackHole(blackHole bool) {
	n.network.mu.Lock()
	defer n.network.mu.Unlock()
	n.health.blackHole = blackHole
}

// Silent reports what SetSilent set.
func (n *Node) Silent() bool {
	n.network.mu.RLock()
	defer n.network.mu.RUnlock()
	return n.health.silent.on
}

// LinkUp reports what SetLink set.
func (n *Node) LinkUp(nid string) bool {
	n.network.mu.RLock()
	defer n.network.mu.RUnlock()
	return !n.health.links[nid].on
}

// BlackHole reports what SetBlackHole set.
func (n *Node) BlackHole() bool {
	n.network.mu.RLock()
	defer n.network.mu.RUnlock()
	return n.health.blackHole
}

func netOf(nid string) string { return nid[strings.LastIndexByte(nid, '@')+1:] }

// nidOn returns the node's first NID on a net, or "".
func (n *Node) nidOn(net string) string {
	if at := slices.IndexFunc(n.NIDs, func(nid string) bool { return netOf(nid) == net }); at >= 0 {
		return n.NIDs[at]
	}
	return ""
}

// The methods below need the network's lock.

func (n *Node) worksOn(net string) bool {
	return !n.health.silent.on && slices.ContainsFunc(n.NIDs, func(nid string) bool {
		return netOf(nid) == net && !n.health.links[nid].on
	})
}

func (n *Node) forwards(from, to string) bool {
	return n != nil && n.Router && !n.health.blackHole && n.worksOn(from) && n.worksOn(to)
}

func (n *Node) believesUp(r route, now time.Time) bool {
	if n.network.options.Oblivious {
		return true
	}
	gateway := n.network.nids[r.Gateway]
	if age := now.Sub(r.added); age < firstAnswer || (age < firstSilence && (gateway == nil || !gateway.worksOn(netOf(r.Gateway)))) {
		return true
	}
	if gateway == nil || !gateway.Router {
		return false
	}
	// The first check has found any fault that is older than the route.
	lost := func(f fault) bool { return f.known(now, noticeSilence) || (f.on && f.began.Before(r.added)) }
	if lost(gateway.health.silent) || lost(gateway.health.links[r.Gateway]) || lost(n.health.links[n.nidOn(netOf(r.Gateway))]) {
		return false
	}
	far := gateway.nidOn(r.Net)
	return r.Hops > 1 || (far != "" && !gateway.health.links[far].known(now, noticeFarSide))
}
