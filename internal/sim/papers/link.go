package main

import (
	"context"
	"fmt"
	"math"

	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// senders is as many as fit on one side of a link of Jaguar's longest axis, y.
const senders = 16

// acrossLink returns the rates of flows that all cross the link from y=15 to y=16. Flow i starts i%16 places
// before it, goes half-way round the ring, and wants at most limit.
func acrossLink(s *site.Site, flows int, limit float64, arbitration flow.Arbitration) ([]float64, error) {
	capacity := make([]float64, s.Resources())
	for r := range capacity {
		capacity[r] = s.Bandwidth(site.Resource(r))
	}
	network := flow.New(capacity, s.Fabric.Links(), arbitration)
	for i := range flows {
		y := senders - 1 - i%senders
		from, err := s.Fabric.Locate([]int{0, y, 0})
		if err != nil {
			return nil, err
		}
		to, err := s.Fabric.Locate([]int{0, y + senders, 0})
		if err != nil {
			return nil, err
		}
		// All nodes' ports are alike, so any node's will do for each sender.
		path := []site.Use{{Resource: s.Resource(site.KindInject, i), Share: 1}}
		for _, hop := range s.Fabric.Path(nil, from, to) {
			path = append(path, site.Use{Resource: site.Resource(hop.Link), Share: hop.Share})
		}
		network.Start(flow.Flow{Uses: path, Bytes: math.Inf(1), Limit: limit, Tag: i})
	}
	rates := make([]float64, flows)
	for _, p := range network.Running() {
		rates[p.Tag] = p.Rate
	}
	return rates, nil
}

func fillLink(_ context.Context, state *site.State) ([][]string, error) {
	rows := [][]string{{"Client-OST pairs", "Paper", "Modelled, each (MB/s)", "Modelled, together (MB/s)"}}
	for _, c := range []struct {
		pairs int
		paper string
	}{{16, "below saturation"}, {17, "the most that a link supports"}, {18, "saturated"}, {34, "saturated"}} {
		rates, err := acrossLink(state.Site, c.pairs, state.Site.OSTs[0].Bandwidth, flow.Fair)
		if err != nil {
			return nil, err
		}
		sum := 0.0
		for _, rate := range rates {
			sum += rate
		}
		rows = append(rows, []string{fmt.Sprint(c.pairs), c.paper, fmt.Sprintf("%.1f", rates[0]/1e6), fmt.Sprintf("%.0f", sum/1e6)})
	}
	return rows, nil
}

func shareLink(_ context.Context, state *site.State) ([][]string, error) {
	turns, err := acrossLink(state.Site, senders, 0, flow.RoundRobin)
	if err != nil {
		return nil, err
	}
	fair, err := acrossLink(state.Site, senders, 0, flow.Fair)
	if err != nil {
		return nil, err
	}
	row := func(name, paper string, i int) []string {
		return []string{name, paper, units.Rate(turns[i]), units.Rate(fair[i])}
	}
	return [][]string{
		{"Sender", "Paper", "Modelled, round-robin", "Modelled, fair"},
		row("nearest the link", "1,513 MB/s", 0), row("second", "a quarter of the link", 1), row("farthest", "about 166 kB/s", senders-1),
	}, nil
}
