package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// bin is the usable OSTs of one destination and one storage controller. The search sees only how many
// stripes each bin gets; which of its OSTs they land on does not change the network's load.
//
// Times here and in the search are for stripes of one byte.
type bin struct {
	dest       int32
	controller site.ControllerID
	servers    []binServer
	osts       int
	// routers holds those that every stripe in the bin must cross, each as if it carried whole stripes; see addRouters.
	routers []supply
	// rate is the most that the bin would carry if stripes could be cut at will.
	rate float64
	// fullness is the mean of its OSTs'.
	fullness float64
	// partial marks a bin of one OST, whose server others may share.
	partial bool
}

type binServer struct {
	supply
	osts []binOST
}

type binOST struct {
	supply
	id   site.OSTID
	room int64
	// fullness is the share of its space in use, less that of the emptiest OST.
	fullness float64
	overfull int // see request.overfull
	// share is the part of the data that its free space entitles it to, if it is short of space, and else 0.
	share float64
}

func (r *request) newBins(osts []site.OSTID) []bin {
	type key struct {
		dest       int32
		controller site.ControllerID
	}
	var bins []bin
	index := map[key]int{}
	type spot struct{ bin, server int }
	spots := slices.Repeat([]spot{{-1, -1}}, len(r.site.Servers))
	fullness, weights, overfull := r.fullness(osts), r.spaceWeights(osts), r.overfull(osts)
	if overfull == nil {
		overfull = make([]int, len(osts))
	}
	shares := shortShares(weights)
	for i, ost := range osts {
		server := r.state.OSTs[ost].Server
		at := &spots[server]
		if at.bin < 0 {
			k := key{r.of[server], r.site.Servers[server].Controller}
			if _, ok := index[k]; !ok {
				index[k], bins = len(bins), append(bins, bin{dest: k.dest, controller: k.controller})
			}
			b := &bins[index[k]]
			*at = spot{index[k], len(b.servers)}
			b.servers = append(b.servers, binServer{supply: r.supply(r.site.Resource(site.KindServer, int(server))), osts: make([]binOST, 0, 8)})
		}
		b := &bins[at.bin]
		// An OST that is short of space counts as that much slower, and so gets that much less of the data.
		supply := r.supply(r.site.Resource(site.KindOST, int(ost))).times(weights[i])
		b.servers[at.server].osts = append(b.servers[at.server].osts, binOST{supply, ost, r.room(ost), fullness[i], overfull[i], shares[i]})
		b.osts++
		b.fullness += fullness[i]
	}
	for i := range bins {
		b := &bins[i]
		b.fullness /= float64(b.osts)
		for _, server := range b.servers {
			sum := 0.0
			for _, ost := range server.osts {
				sum += ost.most
			}
			b.rate += min(sum, server.most)
		}
	}
	return bins
}

// addRouters tells each bin its routers, if the tables give all of the nodes the same ones. No choice of OSTs gets
// round those, so counting them with storage shows what a stripe count can reach before any path is traced.
func (n *network) addRouters(nodes []site.NodeID) {
	first := n.sourceOf(nodes[0])
	if slices.ContainsFunc(nodes, func(node site.NodeID) bool { return !slices.Equal(n.sourceOf(node).gateways, first.gateways) }) {
		return
	}
	// A router has at most its share of a stream from every node to every OST behind it.
	streams := make([]float64, len(n.site.Routers))
	for _, b := range n.bins {
		routers, _ := n.gateways(first.node, b.dest)
		for _, id := range routers {
			streams[id] += float64(n.writing()*b.osts) / float64(len(routers))
		}
	}
	for i := range n.bins {
		b := &n.bins[i]
		routers, _ := n.gateways(first.node, b.dest)
		for _, id := range routers {
			router := n.site.Resource(site.KindRouter, int(id))
			s := n.supply(router)
			s.most = min(s.most, max(n.mostWith(router, streams[id]), s.left))
			// One of k routers takes a k-th of each stripe and of each stream.
			s = s.times(float64(len(routers)))
			s.others *= float64(len(routers))
			b.routers = append(b.routers, s)
		}
	}
}

// splitBins gives each OST a bin of its own.
func splitBins(bins []bin) (split []bin) {
	for _, b := range bins {
		for _, server := range b.servers {
			for i, ost := range server.osts {
				split = append(split, bin{
					dest: b.dest, controller: b.controller, servers: []binServer{{server.supply, server.osts[i : i+1]}},
					osts: 1, rate: ost.most, fullness: ost.fullness, partial: true,
				})
			}
		}
	}
	return split
}

// storageRate is what the bins, their routers and their controllers would carry if stripes could be cut at will.
func (r *request) storageRate(bins []bin) float64 {
	rate, onController := 0.0, make([]float64, len(r.site.Controllers))
	for _, b := range bins {
		most := b.rate
		for _, router := range b.routers {
			most = min(most, router.most)
		}
		if b.controller == site.None {
			rate += most
		} else {
			onController[b.controller] += most
		}
	}
	for c, sum := range onController {
		rate += min(sum, r.most(r.site.Resource(site.KindController, c)))
	}
	return rate
}
