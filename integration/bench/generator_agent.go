package main

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// These are a real agent's defaults.
const (
	reportEvery       = 5 * time.Second
	routerReportEvery = 500 * time.Millisecond
	surveyEvery       = time.Minute
)

// fakeAgent has a real agent's connection and sends what one would, but reads no file and changes no table.
// It acknowledges each resource as applied at once.
type fakeAgent struct {
	*generator
	name   string
	nids   []string
	node   site.NodeID
	router site.RouterID
	server site.ServerID
	inlets []inlet
	client transport.Client

	mu sync.Mutex
	// stream is nil until the agent is welcomed.
	stream     pb.AgentService_ConnectClient
	redial     time.Duration
	hashes     [resource.KindLimit]string
	health     *resource.Health
	lastPing   uint64
	surveys    []string
	lastSurvey time.Time
}

func (g *generator) newAgents() (agents []*fakeAgent, err error) {
	shared := transport.Client{Controllers: g.Controllers, TLS: certificate(g.Certificates, "compute")}
	if err := shared.Prepare(); err != nil {
		return nil, err
	}
	for _, name := range g.Agents {
		a := &fakeAgent{generator: g, name: name, node: site.None, router: site.None, server: site.None, client: shared}
		if id, ok := g.site.Node(name); ok {
			a.node, a.nids, a.inlets = id, g.site.Nodes[id].NIDs, inletsOf(g.site, id)
		}
		if id, ok := g.site.Server(name); ok {
			a.server, a.nids = id, g.site.Servers[id].NIDs
		}
		if id, ok := g.site.Router(name); ok {
			a.router = id
		}
		if !isCompute(g.site, name) {
			a.client = transport.Client{Controllers: g.Controllers, TLS: certificate(g.Certificates, filepath.Join("nodes", name))}
		}
		agents = append(agents, a)
	}
	return agents, nil
}

func (a *fakeAgent) run(ctx context.Context) {
	go a.keepReporting(ctx)
	for ctx.Err() == nil {
		_ = a.converse(ctx) // An agent that cannot connect shows in the tally.
		a.mu.Lock()
		a.stream = nil
		a.mu.Unlock()
		_ = pause(ctx, rand.N(max(a.interval(), a.redial)))
	}
}

func (a *fakeAgent) interval() time.Duration {
	if a.router != site.None {
		return routerReportEvery
	}
	return reportEvery
}

// keepReporting keeps a real agent's times: servers report just after each tick, and clients 0.5 to 3 s later.
func (a *fakeAgent) keepReporting(ctx context.Context) {
	offset := 500*time.Millisecond + rand.N(2500*time.Millisecond)
	if a.server != site.None {
		offset = 50*time.Millisecond + rand.N(250*time.Millisecond)
	} else if a.router != site.None {
		offset = 0
	}
	for {
		due := time.Now().Add(-offset).Truncate(a.interval()).Add(a.interval())
		if pause(ctx, time.Until(due.Add(offset))) != nil {
			return
		}
		now := a.conditions.Load()
		if !now.Quiet || a.router != site.None || a.server != site.None {
			a.mu.Lock()
			a.send(a.measure(now, due))
			a.mu.Unlock()
		}
	}
}

// send needs a.mu. A router that has lost power keeps its connection, but says nothing.
func (a *fakeAgent) send(report *pb.Report) {
	if a.stream != nil && !slices.Contains(a.conditions.Load().Dead, a.name) {
		_ = a.stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Report{Report: report}}) // Recv reports a failure.
	}
}

func (a *fakeAgent) converse(ctx context.Context) error {
	// The windows are a real agent's. The buffers are small, since one process holds thousands of connections.
	conn, err := a.client.Dial(grpc.WithStaticStreamWindowSize(256<<10), grpc.WithStaticConnWindowSize(256<<10),
		grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(2048))
	if err != nil {
		return err
	}
	defer conn.Close()
	// Routers and servers are few, and the controller judges routers by how soon they are back.
	limited := isCompute(a.site, a.name)
	if limited {
		a.connecting <- struct{}{}
	}
	stream, err := pb.NewAgentServiceClient(conn).Connect(ctx)
	if limited {
		<-a.connecting
	}
	if err != nil {
		return err
	}
	registration := &pb.Registration{Name: a.name, Nids: a.nids, LustreVersion: a.inventory().GetLustreVersion(), MayApply: true, Protocol: resource.Protocol}
	_ = stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: registration}}) // Recv reports a failure.
	for {
		directive, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := a.obey(stream, directive); err != nil {
			return err
		}
	}
}

func (a *fakeAgent) obey(stream pb.AgentService_ConnectClient, directive *pb.ConnectResponse) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	report := &pb.Report{}
	if welcome := directive.GetWelcome(); welcome != nil {
		a.stream, a.redial, a.lastPing = stream, time.Duration(welcome.GetRedialSeconds())*time.Second, 0
		report.Inventory = a.inventory()
	}
	if duties := directive.GetDuties(); duties != nil {
		a.surveys = duties.GetSurveyFilesystems()
	}
	done := a.lastPing
	for _, ping := range directive.GetPings().GetPings() {
		if ping.GetId() > done {
			report.Pings, a.lastPing = append(report.Pings, a.ping(ping)), max(a.lastPing, ping.GetId())
		}
	}
	for i, sent := range []*pb.Resource{directive.GetRouters(), directive.GetHealth(), directive.GetPlan(), directive.GetOrders()} {
		if sent != nil && a.router == site.None {
			ack, err := a.take(resource.RouteKinds[i], sent)
			if err != nil {
				return err
			}
			report.Acks = append(report.Acks, ack)
		}
	}
	if len(report.Acks) > 0 {
		// A table is reported as its difference from what the resources say, so an empty one is just right.
		report.Table = &pb.RouteTable{UdspSupported: true}
	}
	if report.Inventory != nil || len(report.Pings)+len(report.Acks) > 0 {
		a.send(report)
	}
	return nil
}

// take acknowledges a resource, or asks for its body.
func (a *fakeAgent) take(kind resource.Kind, sent *pb.Resource) (*pb.Ack, error) {
	applied := &pb.Ack{Kind: pb.ResourceKind(kind), Accepted: sent.GetVersion(), Applied: sent.GetVersion()}
	switch {
	case a.hashes[kind] == string(sent.GetHash()):
		return applied, nil
	case len(sent.GetBody()) == 0:
		return &pb.Ack{Kind: pb.ResourceKind(kind), Missing: sent.GetVersion()}, nil
	}
	a.hashes[kind] = string(sent.GetHash())
	if kind != resource.KindHealth {
		return applied, nil
	}
	a.health = &resource.Health{}
	return applied, resource.Decode(sent.GetBody(), a.health)
}

// ping is answered by every router but a dead one.
func (a *fakeAgent) ping(ping *pb.Ping) *pb.PingResult {
	result := &pb.PingResult{Id: ping.GetId(), Outcome: pb.PingOutcome_PING_OUTCOME_ANSWERED}
	for _, router := range a.site.Routers {
		switch nids := a.site.Nodes[router.Node].NIDs; {
		case !slices.Contains(nids, ping.GetNid()):
		case slices.Contains(a.conditions.Load().Dead, router.Name):
			result.Outcome = pb.PingOutcome_PING_OUTCOME_UNANSWERED
		default:
			result.Nids = nids
		}
	}
	return result
}

func (a *fakeAgent) count(sum *tally) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stream != nil {
		sum.Connected++
	}
	if a.router == site.None && !a.informed() {
		sum.Uninformed++
	}
}

func (a *fakeAgent) informed() bool {
	if a.health == nil {
		return false
	}
	for _, name := range a.conditions.Load().Dead {
		id, _ := a.site.Router(name)
		if _, out := a.health.Out[id]; !out {
			return false
		}
	}
	return true
}
