package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// inlet is the link that brings a node of a torus the traffic of its neighbour in one direction.
type inlet struct {
	direction string
	link      site.Resource
}

func inletsOf(s *site.Site, node site.NodeID) (inlets []inlet) {
	for _, axis := range s.Fabric.Axes() {
		for _, signs := range [][2]string{{"+", "-"}, {"-", "+"}} {
			out, ok := s.Fabric.LinkFrom(s.Nodes[node].Place, axis.Name+signs[0])
			if !ok {
				continue
			}
			_, neighbour := s.Fabric.Ends(out)
			if in, ok := s.Fabric.LinkFrom(neighbour, axis.Name+signs[1]); ok {
				inlets = append(inlets, inlet{axis.Name + signs[0], site.Resource(in)})
			}
		}
	}
	return inlets
}

// vary changes a rate by up to 2%, so that the controller gains nothing from reports that repeat exactly.
func vary(rate float64) float64 { return rate * (0.98 + 0.04*rand.Float64()) }

func (a *fakeAgent) inventory() *pb.NodeInventory {
	if a.server != site.None {
		return &pb.NodeInventory{Nids: a.nids, LustreVersion: cmp.Or(a.site.ServerVersion, "2.17.0")}
	}
	inventory := &pb.NodeInventory{Nids: a.nids, LustreVersion: cmp.Or(a.site.ClientVersion, "2.17.0")}
	for _, filesystem := range a.site.Filesystems {
		if a.router == site.None {
			inventory.Filesystems = append(inventory.Filesystems, filesystem.Name)
		}
	}
	return inventory
}

// measure returns the report that a real agent on this node would send for the tick at a time.
func (a *fakeAgent) measure(now *conditions, tick time.Time) *pb.Report {
	rate := func(kind site.Kind, id int) float64 { return vary(now.Load[a.site.Resource(kind, id)]) }
	report := &pb.Report{}
	if a.node != site.None && tick.Truncate(reportEvery).Equal(tick) {
		for _, in := range a.inlets {
			report.Links = append(report.Links, &pb.LinkRate{Direction: in.direction, ArrivingBytesPerSecond: vary(now.Load[in.link])})
		}
		if len(a.inlets) == 0 {
			report.Port = &pb.PortRate{SentBytesPerSecond: rate(site.KindInject, int(a.node)), ReceivedBytesPerSecond: rate(site.KindEject, int(a.node))}
		}
	}
	if a.router != site.None {
		forwarded := rate(site.KindRouter, int(a.router))
		report.Router = &pb.RouterReport{
			Forwarding: new(true), ForwardedBytesPerSecond: &forwarded, ForwardedMessagesPerSecond: new(forwarded / mebibyte),
			DroppedMessagesPerSecond: new(0.0), BufferCredits: new(int64(200)), IntervalSeconds: routerReportEvery.Seconds(),
		}
		for _, nid := range a.nids {
			report.Router.Interfaces = append(report.Router.Interfaces, &pb.RouterInterface{Nid: nid, Up: true, Credits: new(int64(240))})
		}
	}
	surveying := len(a.surveys) > 0 && tick.Sub(a.lastSurvey) >= surveyEvery
	if surveying {
		a.lastSurvey = tick
	}
	if surveying || a.server != site.None {
		report.Osts = a.measureOSTs(now, surveying)
	}
	return report
}

// measureOSTs returns what the node sees of each OST: as its server, as an MDS, or as a client that runs lfs df.
func (a *fakeAgent) measureOSTs(now *conditions, surveying bool) (reports []*pb.OstReport) {
	for id, ost := range a.site.OSTs {
		filesystem := &a.site.Filesystems[ost.Filesystem]
		add := func(witness pb.OstWitness) *pb.OstReport {
			capacity := uint64(cmp.Or(ost.Capacity, 16<<40))
			report := &pb.OstReport{
				Filesystem: filesystem.Name, Index: uint32(ost.Index), Witness: witness, State: pb.OstState_OST_STATE_ACTIVE,
				CapacityBytes: &capacity, AvailableBytes: new(capacity / 10 * 6),
			}
			reports = append(reports, report)
			return report
		}
		switch {
		case ost.Server == a.server:
			report, written := add(pb.OstWitness_OST_WITNESS_SERVER), 0.0
			for job, rate := range now.Jobs[site.OSTID(id)] {
				rate = vary(rate)
				report.Jobs = append(report.Jobs, &pb.JobRate{JobId: job, WrittenBytesPerSecond: rate, Bytes: uint64(rate * reportEvery.Seconds())})
				written += rate
			}
			report.ReadBytesPerSecond, report.WrittenBytesPerSecond = new(0.0), &written
		case slices.Contains(filesystem.Metadata, a.server):
			add(pb.OstWitness_OST_WITNESS_METADATA)
		case surveying && slices.Contains(a.surveys, filesystem.Name):
			add(pb.OstWitness_OST_WITNESS_CLIENT).ServerNid = a.site.Servers[ost.Server].NIDs[0]
		}
	}
	return reports
}
