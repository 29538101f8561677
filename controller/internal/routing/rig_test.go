package routing_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/controller/internal/routing"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// rig runs Managers on a simulated clock, with agents that do as they are told at once.
// Package outage does the same with real agents and LNet's quirks.
type rig struct {
	redialTime time.Duration
	*routing.Manager
	t        *testing.T
	site     *site.Site
	store    storetest.Memory
	term     uint64
	registry *prometheus.Registry
	stop     func()
	agents   map[string]*fakeAgent

	mu    sync.Mutex
	inbox []delivery
	// largeTables keeps agents from spelling out even their first table.
	largeTables bool
}

type delivery struct {
	node    string
	message *pb.ConnectResponse
}

type fakeAgent struct {
	nids    []string
	router  *pb.RouterReport // nil for other nodes
	routes  map[[2]string]uint32
	rules   []*pb.UdspRule
	share   *pb.RouteShare      // with all its nets
	message *pb.ConnectResponse // that brought it
	held    []*pb.NetRoutes
	// netsSent and tablesSent count what has been spelt out to it and by it.
	netsSent, tablesSent int
	shares               int
	// dead nodes report nothing and answer no ping; stuck ones apply nothing.
	dead, stuck, noUDSP bool
	forgetful           bool // of every net that it is sent
}

// newRig gives every node an agent, whose table is the site's. No leader runs yet.
func newRig(t *testing.T, s *site.Site) *rig {
	r := &rig{t: t, site: s, agents: map[string]*fakeAgent{}, stop: func() {}}
	t.Cleanup(func() { r.stop() })
	index := route.NewIndex(s, s.Routes)
	nids := func(id site.RouterID) []string { return s.Nodes[s.Routers[id].Node].NIDs }
	for id, router := range s.Routers {
		a := &fakeAgent{nids: nids(site.RouterID(id)), router: &pb.RouterReport{ForwardedBytesPerSecond: new(0.0)}}
		for _, address := range a.nids {
			a.router.Interfaces = append(a.router.Interfaces, &pb.RouterInterface{Nid: address, Up: true})
		}
		r.agents[router.Name] = a
	}
	for _, id := range route.Clients(s) {
		a := &fakeAgent{nids: s.Nodes[id].NIDs, routes: map[[2]string]uint32{}}
		for net := range s.Nets {
			for _, g := range index.List(site.NetID(net), id) {
				a.routes[[2]string{s.Nets[net].Name, nids(g.Router)[0]}] = uint32(g.Priority)
			}
		}
		r.agents[s.Nodes[id].Name] = a
	}
	for _, server := range s.Servers {
		a := &fakeAgent{nids: server.NIDs, routes: map[[2]string]uint32{}}
		for _, id := range s.Nets[server.Net].Routers {
			a.routes[[2]string{"gni", route.NIDOn(nids(id), s.Nets[server.Net].Name)}] = 0
		}
		r.agents[server.Name] = a
	}
	return r
}

// lead starts a new leader, to which all live agents connect.
func (r *rig) lead() {
	r.t.Helper()
	r.stop()
	r.term++
	r.registry, r.inbox = prometheus.NewPedanticRegistry(), nil
	m, err := routing.Open(r.t.Context(), routing.Config{
		Site: r.site, Store: &r.store, Term: store.Term{Installation: "test", Number: r.term}, Metrics: r.registry, RedialTime: r.redialTime,
		Send: func(node string, message *pb.ConnectResponse) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.inbox = append(r.inbox, delivery{node, message})
		},
	})
	if err != nil {
		r.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	r.Manager, r.stop = m, func() { cancel(); running.Wait() }
	for name, a := range r.agents {
		if !a.dead {
			m.Register(&pb.Registration{Name: name, Nids: a.nids, MayApply: true})
			r.reportTable(name, !r.largeTables)
		}
	}
}

func (r *rig) report(name string) { r.reportTable(name, false) }

// reportTable treats every table as an agent does a large one.
func (r *rig) reportTable(name string, spelt bool) {
	a := r.agents[name]
	if a.router != nil {
		r.Report(name, &pb.Report{Router: a.router})
		return
	}
	status := &pb.RouteStatus{Readable: true, UdspSupported: !a.noUDSP, Accepted: a.share.GetVersion(), Rules: a.rules}
	if a.share.GetApply() && !a.stuck {
		status.Applied = a.share.GetVersion()
	}
	var routes []lnetctl.Route
	for key, priority := range a.routes {
		routes = append(routes, lnetctl.Route{Net: key[0], Gateway: key[1], Priority: priority, Up: true})
	}
	slices.SortFunc(routes, lnetctl.CompareRoutes)
	if digest := lnetctl.DigestOf(routes); spelt {
		a.tablesSent++
		for _, route := range routes {
			status.Routes = append(status.Routes, &pb.Route{Net: route.Net, Gateway: route.Gateway, Priority: route.Priority, Up: true})
		}
	} else {
		status.TableDigest = digest[:]
	}
	r.Report(name, &pb.Report{Routes: status})
}

// pass lets time go by, in which routers report and agents answer.
func (r *rig) pass(d time.Duration) {
	for step := range d / (100 * time.Millisecond) {
		for _, router := range r.site.Routers {
			if a := r.agents[router.Name]; step%5 == 0 && a != nil && !a.dead {
				r.report(router.Name)
			}
		}
		time.Sleep(100 * time.Millisecond)
		synctest.Wait()
		r.mu.Lock()
		inbox := r.inbox
		r.inbox = nil
		r.mu.Unlock()
		for _, d := range inbox {
			r.deliver(d.node, d.message)
		}
	}
}

func (r *rig) deliver(name string, message *pb.ConnectResponse) {
	a := r.agents[name]
	for _, ping := range message.GetPings().GetPings() {
		outcome := pb.PingOutcome_PING_OUTCOME_UNANSWERED
		for _, peer := range r.agents {
			if !peer.dead && slices.Contains(peer.nids, ping.GetNid()) {
				outcome = pb.PingOutcome_PING_OUTCOME_ANSWERED
			}
		}
		r.Report(name, &pb.Report{Pings: []*pb.PingResult{{Id: ping.GetId(), Outcome: outcome}}})
	}
	if message.GetSendTable() && !a.dead {
		r.reportTable(name, true)
	}
	if message.GetRoutes() == nil || a.dead {
		return
	}
	if old, next := a.share.GetVersion(), message.GetRoutes().GetVersion(); next.GetSequence() <= old.GetSequence() {
		r.t.Errorf("%s got version %v after %v", name, next, old)
	}
	a.message = message
	share, lacking := proto.CloneOf(message.GetRoutes()), &pb.LackingNets{Version: message.GetRoutes().GetVersion()}
	sent := share.Nets
	share.Nets, a.netsSent = nil, a.netsSent+len(sent)
	if a.forgetful {
		a.held, sent = nil, nil
	}
	for _, digest := range share.NetDigests {
		named := func(net *pb.NetRoutes) bool { return net.Digest == digest }
		if !slices.ContainsFunc(a.held, named) {
			lacking.Digests = append(lacking.Digests, digest)
		}
		if all := slices.Concat(a.held, sent); slices.ContainsFunc(all, named) {
			share.Nets = append(share.Nets, all[slices.IndexFunc(all, named)])
		}
	}
	if len(share.Nets) < len(share.NetDigests) {
		r.Report(name, &pb.Report{Lacking: lacking})
		return
	}
	if a.share, a.shares = share, a.shares+1; share.Apply {
		a.held = share.Nets
	}
	r.apply(name)
}

func (r *rig) apply(name string) {
	if a := r.agents[name]; a.share.GetApply() && !a.stuck {
		for _, net := range a.share.GetNets() {
			for _, gateway := range net.GetGateways() {
				a.routes[[2]string{net.GetNet(), gateway.GetNid()}] = gateway.GetPriority()
			}
			for _, address := range net.GetRemove() {
				delete(a.routes, [2]string{net.GetNet(), address})
			}
		}
		a.rules = slices.DeleteFunc(a.rules, (*pb.UdspRule).GetOwn)
		for range a.share.GetRules() {
			a.rules = append(a.rules, &pb.UdspRule{Own: true})
		}
	}
	r.report(name)
}

func (r *rig) must(_ any, err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// leadAndApply starts a leader with applying on everywhere, and waits until all have followed.
func (r *rig) leadAndApply() {
	r.t.Helper()
	r.lead()
	r.must(r.SetApplying(r.t.Context(), &pb.SetApplyingRequest{On: true}))
	r.settle()
}

func (r *rig) settle() {
	r.t.Helper()
	r.pass(3 * time.Second)
	if rollout := r.Summary().Rollout; !rollout.GetSettled() {
		r.t.Fatalf("not settled: %v", rollout)
	}
}

func (r *rig) state() *site.State {
	state := site.NewState(r.site)
	r.Overlay(state)
	return state
}

func (r *rig) router(name string) *pb.RouterStatus {
	id, _ := r.site.Router(name)
	return r.Summary().Routers.GetRouters()[id]
}

// inForce returns the routes that the planner is told a client has.
func (r *rig) inForce(client, net string) string {
	node, _ := r.site.Node(client)
	id, _ := r.site.Net(net)
	return route.NewIndex(r.site, r.state().Routes).List(id, node).Describe(r.site)
}

func (r *rig) applyPolicy(policy string) (*pb.ApplyPlanResponse, error) {
	return r.ApplyPlan(r.t.Context(), &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_Policy{Policy: policy}})
}
