package place

import (
	"slices"

	"ostler.example/ostler/internal/site"
)

// bin is the usable OSTs of one lane and one storage controller. The search sees only how many
// stripes each bin gets; which of its OSTs they land on does not change the network's load.
//
// Times here and in the search are for stripes of one byte.
type bin struct {
	lane       int32
	controller site.ControllerID
	servers    []binServer
	osts       int
	// rate is what the bin would carry if stripes could be cut at will.
	rate float64
	// fullness is the mean of its OSTs'.
	fullness float64
	// partial marks a bin of one OST, whose server others may share.
	partial bool
}

type binServer struct {
	rate float64
	osts []binOST
}

type binOST struct {
	id   site.OSTID
	rate float64
	room int64
	// fullness is the share of its space in use, less that of the emptiest OST.
	fullness float64
}

func (r *request) newBins(osts []site.OSTID) []bin {
	type key struct {
		lane       int32
		controller site.ControllerID
	}
	var bins []bin
	index := map[key]int{}
	type spot struct{ bin, server int }
	spots := slices.Repeat([]spot{{-1, -1}}, len(r.site.Servers))
	fullness := r.fullness(osts)
	for i, ost := range osts {
		server := r.state.OSTs[ost].Server
		at := &spots[server]
		if at.bin < 0 {
			k := key{r.of[server], r.site.Servers[server].Controller}
			if _, ok := index[k]; !ok {
				index[k], bins = len(bins), append(bins, bin{lane: k.lane, controller: k.controller})
			}
			b := &bins[index[k]]
			*at = spot{index[k], len(b.servers)}
			b.servers = append(b.servers, binServer{rate: r.available(site.KindServer, int(server)), osts: make([]binOST, 0, 8)})
		}
		b := &bins[at.bin]
		b.servers[at.server].osts = append(b.servers[at.server].osts, binOST{ost, r.available(site.KindOST, int(ost)), r.room(ost), fullness[i]})
		b.osts++
		b.fullness += fullness[i]
	}
	for i := range bins {
		b := &bins[i]
		b.fullness /= float64(b.osts)
		for _, server := range b.servers {
			sum := 0.0
			for _, ost := range server.osts {
				sum += ost.rate
			}
			b.rate += min(sum, server.rate)
		}
	}
	return bins
}

// splitBins gives each OST a bin of its own.
func splitBins(bins []bin) (split []bin) {
	for _, b := range bins {
		for _, server := range b.servers {
			for i, ost := range server.osts {
				split = append(split, bin{b.lane, b.controller, []binServer{{server.rate, server.osts[i : i+1]}}, 1, ost.rate, ost.fullness, true})
			}
		}
	}
	return split
}

func (r *request) available(kind site.Kind, id int) float64 {
	return r.state.Available(r.site.Resource(kind, id))
}

// fullness returns how much fuller each OST is than the emptiest, promises included.
// One whose free space is unknown counts as average, not as empty.
func (r *request) fullness(osts []site.OSTID) []float64 {
	var mostFree int64
	for _, ost := range osts {
		mostFree = max(mostFree, r.state.OSTs[ost].Free)
	}
	shares := slices.Repeat([]float64{-1}, len(osts))
	known, sum, least := 0, 0.0, 1.0
	for i, ost := range osts {
		if now := &r.state.OSTs[ost]; now.Free >= 0 {
			capacity := now.Capacity
			if capacity == 0 {
				capacity = max(mostFree, 1)
			}
			shares[i] = min(max(1-float64(now.Free-now.Promised)/float64(capacity), 0), 1)
			known, sum, least = known+1, sum+shares[i], min(least, shares[i])
		}
	}
	for i := range shares {
		switch {
		case known == 0:
			shares[i] = 0
		case shares[i] < 0:
			shares[i] = max(sum/float64(known)-least, 0)
		default:
			shares[i] -= least
		}
	}
	return shares
}

// storageRate is what the bins and their controllers would carry if stripes could be cut at will.
func (r *request) storageRate(bins []bin) float64 {
	rate, onController := 0.0, make([]float64, len(r.site.Controllers))
	for _, b := range bins {
		if b.controller == site.None {
			rate += b.rate
		} else {
			onController[b.controller] += b.rate
		}
	}
	for c, sum := range onController {
		rate += min(sum, r.available(site.KindController, c))
	}
	return rate
}
