package leader

import (
	"math"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var pingVerdicts = map[pb.PingOutcome]route.Verdict{
	pb.PingOutcome_PING_OUTCOME_ANSWERED: route.Passed, pb.PingOutcome_PING_OUTCOME_UNANSWERED: route.Failed,
}

// ackOf gives 0 for a version of any other term, since sequence numbers start again in each.
func ackOf(term store.Term, ack *pb.Ack) rollout.Ack {
	sequence := func(v *pb.Version) uint64 {
		if (store.Term{Installation: v.GetInstallation(), Epoch: v.GetEpoch(), Number: v.GetTerm()}) != term {
			return 0
		}
		return v.GetSequence()
	}
	return rollout.Ack{
		Kind: resource.Kind(ack.GetKind()), Problem: ack.GetProblem(),
		Accepted: sequence(ack.GetAccepted()), Applied: sequence(ack.GetApplied()), Missing: sequence(ack.GetMissing()),
	}
}

func vitalsOf(report *pb.RouterReport) route.Vitals {
	vitals := route.Vitals{
		NotForwarding: report.Forwarding != nil && !report.GetForwarding(),
		Starved:       report.GetBufferCredits() < 0,
		Bytes:         -1,
		Messages:      report.GetForwardedMessagesPerSecond(),
		Drops:         report.GetDroppedMessagesPerSecond(),
	}
	if rate := report.ForwardedBytesPerSecond; rate != nil && *rate >= 0 && !math.IsInf(*rate, 0) {
		vitals.Bytes = *rate
	}
	for _, i := range report.GetInterfaces() {
		vitals.Interfaces = append(vitals.Interfaces, route.Interface{NID: i.GetNid(), Up: i.GetUp()})
		vitals.Starved = vitals.Starved || i.GetCredits() < 0
	}
	return vitals
}

func tableOf(t *pb.RouteTable) rollout.Table {
	table := rollout.Table{
		Unreadable: t.GetUnreadable(), Differences: t.GetDifferences(), UnknownGateways: t.GetUnknownGateways(),
		Surplus: t.GetSurplus(), UDSP: t.GetUdspSupported(),
	}
	for _, id := range t.GetDown() {
		table.Down = append(table.Down, site.RouterID(id))
	}
	for _, rule := range t.GetRules() {
		table.Rules = append(table.Rules, rollout.Rule{Destination: rule.GetDestination(), Routers: rule.GetRouters(), Own: rule.GetOwn(), Job: rule.GetJobId()})
	}
	return table
}

// resourceToProto gives a resource of any kind its version in this term, and the time that it has left.
func resourceToProto(term store.Term, now time.Time, r rollout.Resource) *pb.Resource {
	message := &pb.Resource{
		Version: &pb.Version{Installation: term.Installation, Epoch: term.Epoch, Term: term.Number, Sequence: r.Sequence},
		Hash:    r.Body.Hash[:],
	}
	if !r.HashOnly {
		message.Body = r.Body.Data
	}
	if !r.Expires.IsZero() {
		message.LifetimeSeconds = uint32(max(math.Ceil(r.Expires.Sub(now).Seconds()), 1))
	}
	return message
}

func directiveOf(term store.Term, now time.Time, send rollout.Send) *pb.ConnectResponse {
	var kinds [resource.KindLimit]*pb.Resource
	for _, r := range send.Resources {
		kinds[r.Kind] = resourceToProto(term, now, r)
	}
	directive := &pb.ConnectResponse{
		Routers: kinds[resource.KindRouters], Health: kinds[resource.KindHealth], Plan: kinds[resource.KindPlan], Orders: kinds[resource.KindOrders],
	}
	if send.Pings != nil {
		directive.Pings = &pb.PingOrders{}
		for _, ping := range send.Pings {
			directive.Pings.Pings = append(directive.Pings.Pings, &pb.Ping{Id: ping.ID, Nid: ping.NID, TimeoutSeconds: route.PingTimeout})
		}
	}
	return directive
}
