// Package impact says what a change to routers, servers or routes would mean for jobs. Its bandwidths are modelled.
package impact

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// Outage names what is taken out. Routers, Servers and Leaves hold host lists;
// OSTs holds indices such as "scratch:0-3,8", whose file system may be left out if there is only one.
type Outage struct {
	Routers, Servers, OSTs, Leaves []string
}

// after returns the state during an outage, and which servers are out.
func (o Outage) after(before *site.State) (state *site.State, serversOut []bool, err error) {
	s := before.Site
	routers, err := find(o.Routers, "router", s.Routers, func(r site.Router) string { return r.Name })
	if err != nil {
		return nil, nil, err
	}
	servers, err := find(o.Servers, "server", s.Servers, func(v site.Server) string { return v.Name })
	if err != nil {
		return nil, nil, err
	}
	leaves, err := find(o.Leaves, "leaf", s.Leaves, func(l site.Leaf) string { return l.Name })
	if err != nil {
		return nil, nil, err
	}
	state = before.Clone()
	for id, router := range s.Routers {
		if routers[id] || router.Leaf != site.None && leaves[router.Leaf] {
			state.Routers[id] = site.RouterDown
		}
	}
	for id, server := range s.Servers {
		servers[id] = servers[id] || server.Leaf != site.None && leaves[server.Leaf]
	}
	failOver(state, servers)
	for _, text := range o.OSTs {
		if err := takeOSTs(state, text); err != nil {
			return nil, nil, err
		}
	}
	moveLoads(before, state)
	return state, servers, nil
}

// find marks the items that some host lists name.
func find[T any](lists []string, what string, items []T, nameOf func(T) string) ([]bool, error) {
	known, named := make([]string, len(items)), make([]bool, len(items))
	for i, item := range items {
		known[i] = nameOf(item)
	}
	for _, list := range lists {
		names, err := hostlist.Expand(list)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			at := slices.Index(known, name)
			if at < 0 && len(known) == 0 {
				return nil, fmt.Errorf("the site has no %s %q, nor any other", what, name)
			} else if at < 0 {
				return nil, fmt.Errorf("the site has no %s %q; %s", what, name, textfile.Suggest(name, known))
			}
			named[at] = true
		}
	}
	return named, nil
}

func takeOSTs(state *site.State, text string) error {
	s := state.Site
	name, indices, named := strings.Cut(text, ":")
	if !named {
		if len(s.Filesystems) != 1 {
			return fmt.Errorf("OSTs %q: name the file system, as in NAME:0-3,8", text)
		}
		name, indices = s.Filesystems[0].Name, text
	}
	fs := s.Filesystem(name)
	if fs == nil {
		return fmt.Errorf("OSTs %q: the site has no file system %q", text, name)
	}
	for span := range strings.SplitSeq(strings.Trim(indices, "[]"), ",") {
		low, high, isRange := strings.Cut(span, "-")
		if !isRange {
			high = low
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(low))
		last, lastErr := strconv.Atoi(strings.TrimSpace(high))
		if firstErr != nil || lastErr != nil || last < first {
			return fmt.Errorf("OSTs %q: %q is neither a decimal index nor a rising range such as 0-3", text, span)
		}
		for index := first; index <= last; index++ {
			id, ok := s.OST(fs, index)
			if !ok {
				return fmt.Errorf("OSTs %q: %s has no OST %d", text, name, index)
			}
			state.OSTs[id].Status = site.OSTInactive
		}
	}
	return nil
}

// moveLoads spreads other people's traffic from the lost routers over the survivors of their nets.
func moveLoads(before, after *site.State) {
	s := before.Site
	for id, router := range s.Routers {
		if before.Routers[id] != site.RouterUp || after.Routers[id] == site.RouterUp {
			continue
		}
		from := s.Resource(site.KindRouter, id)
		for _, net := range router.Nets {
			survivors := liveRouters(after, net)
			for _, other := range survivors {
				addLoad(after, s.Resource(site.KindRouter, int(other)), from, 1/float64(len(router.Nets)*len(survivors)))
			}
		}
		after.Load[from] = 0
	}
}

// addLoad adds a share of one resource's load, and of its streams, to another's.
func addLoad(state *site.State, to, from site.Resource, share float64) {
	if state.Load[from] <= 0 {
		return
	}
	has, comes := state.Streams[to], state.Streams[from]
	if state.Load[to] <= 0 {
		has = site.Streams{}
	}
	open := has.AtLeast || comes.AtLeast || comes.Count == 0 || has.Count == 0 && state.Load[to] > 0
	state.Streams[to] = site.Streams{Count: has.Count + share*comes.Count, AtLeast: open}
	state.Load[to] += share * state.Load[from]
}

func liveRouters(state *site.State, net site.NetID) []site.RouterID {
	return slices.DeleteFunc(slices.Clone(state.Site.Nets[net].Routers), func(id site.RouterID) bool { return state.Routers[id] != site.RouterUp })
}
