package rollout_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/telemetry"
)

const step = 100 * time.Millisecond

// rig runs a Machine with a store in memory, and agents that do at once what their resources say.
// The outage scenarios of package leader do the same with real agents and LNet's quirks.
type rig struct {
	*rollout.Machine
	t          testing.TB
	site       *site.Site
	now        time.Time
	redialTime time.Duration
	agents     map[string]*agent
	// registry is what the leaders have been told of the agents.
	registry map[string]*telemetry.Node

	store      map[string][]byte
	storeError error
	// failingTasks is how many of the next tasks end without a result.
	failingTasks int
	inForce      *rollout.InForce
	answers      map[rollout.Request]error
	failovers    []time.Duration
	// These count what the Machine has asked for.
	writes, broadcasts, sends, bodies int
}

type agent struct {
	telemetry.Registration
	vitals *route.Vitals // nil unless it is a router
	routes resource.Table
	// rules holds ostler's rules, and siteRules the site's own.
	rules     []resource.Rule
	siteRules []rollout.Rule

	held    [resource.KindLimit]rollout.Resource
	current [resource.KindLimit]bool
	applied [resource.KindLimit]uint64
	// Dead nodes report nothing and answer no ping, and stuck ones apply nothing.
	dead, stuck, noUDSP, connected bool
}

// newRig gives every node of the small site an agent, whose table is the site's. No leader runs yet.
func newRig(t testing.TB) *rig {
	s := sitetest.Small()
	r := &rig{t: t, site: s, now: time.Unix(1e9, 0), agents: map[string]*agent{}, registry: map[string]*telemetry.Node{}, store: map[string][]byte{}}
	add := func(name string, nids []string) *agent {
		r.agents[name] = &agent{Registration: telemetry.Registration{Name: name, NIDs: nids, MayApply: true, Protocol: resource.Protocol}, routes: resource.Table{}}
		return r.agents[name]
	}
	for _, router := range s.Routers {
		a := add(router.Name, s.Nodes[router.Node].NIDs)
		a.vitals = &route.Vitals{}
		for _, address := range a.NIDs {
			a.vitals.Interfaces = append(a.vitals.Interfaces, route.Interface{NID: address, Up: true})
		}
	}
	index := route.NewIndex(s, s.Routes)
	for _, id := range route.Clients(s) {
		a := add(s.Nodes[id].Name, s.Nodes[id].NIDs)
		for net := range s.Nets {
			a.routes[s.Nets[net].Name] = index.List(site.NetID(net), id)
		}
	}
	for _, server := range s.Servers {
		a := add(server.Name, server.NIDs)
		for _, id := range s.Nets[server.Net].Routers {
			a.routes["gni"] = a.routes["gni"].With(id, 0)
		}
	}
	return r
}

// lead starts a new leader, to which all live agents connect.
func (r *rig) lead() {
	r.t.Helper()
	var err error
	r.Machine, err = rollout.New(r.now, rollout.Config{Site: r.site, Limits: route.DefaultLimits(), RedialTime: r.redialTime, Stored: r.store, Nodes: maps.Values(r.registry)})
	r.must(err)
	r.answers = map[rollout.Request]error{}
	for _, name := range slices.Sorted(maps.Keys(r.agents)) {
		r.agents[name].connected = false
		if !r.agents[name].dead {
			r.connect(name)
		}
	}
	r.carryOut()
	r.pass(time.Second)
}

func (r *rig) connect(name string) {
	a := r.agents[name]
	a.connected, r.registry[name] = true, &telemetry.Node{Registration: a.Registration}
	clear(a.current[:])
	clear(a.applied[:])
	r.Connect(r.now, &telemetry.Node{Registration: a.Registration, Connected: true, Since: r.now})
}

func (r *rig) disconnect(name string) {
	r.agents[name].connected = false
	r.Disconnect(r.now, &telemetry.Node{Registration: r.agents[name].Registration, Since: r.now})
}

// pass lets time go by, in which routers report twice a second.
func (r *rig) pass(length time.Duration) {
	for range length / step {
		for _, router := range r.site.Routers {
			if a := r.agents[router.Name]; !a.dead && r.now.UnixMilli()%500 == 0 {
				r.RouterReport(r.now, router.Name, *a.vitals, 0.5)
			}
		}
		r.now = r.now.Add(step)
		r.Tick(r.now)
		r.carryOut()
	}
}

// carryOut goes on until the Machine has nothing more to do.
func (r *rig) carryOut() {
	ready := r.Ready()
	if ready.InForce != nil {
		r.inForce = ready.InForce
	}
	r.failovers = append(r.failovers, ready.Failovers...)
	for _, answer := range ready.Answers {
		r.answers[answer.Request] = answer.Err
	}
	for _, write := range ready.Writes {
		r.write(write)
	}
	if len(ready.Broadcast) > 0 {
		r.broadcasts++
		for name := range r.agents {
			r.deliver(rollout.Send{Node: name, Resources: ready.Broadcast})
		}
	}
	for _, send := range ready.Sends {
		r.sends += min(len(send.Resources), 1)
		r.deliver(send)
	}
	for _, task := range ready.Tasks {
		if r.failingTasks > 0 {
			r.failingTasks--
		} else {
			task.Compute()
		}
		task.Finish(r.now)
	}
	if len(ready.Writes)+len(ready.Broadcast)+len(ready.Sends)+len(ready.Tasks) > 0 {
		r.carryOut()
	}
}

// write stores even what it says has failed, as the leader's loop does once etcd is back.
func (r *rig) write(write rollout.Write) {
	r.writes++
	for _, value := range write.Values {
		r.store[value.Key] = value.Data
		if value.Data == nil {
			delete(r.store, value.Key)
		}
	}
	if write.Request != 0 {
		r.Stored(r.now, write.Request, r.storeError)
	}
}

func (r *rig) deliver(send rollout.Send) {
	a := r.agents[send.Node]
	if a.dead || !a.connected {
		return
	}
	for _, ping := range send.Pings {
		outcome := route.Failed
		for _, peer := range r.agents {
			if !peer.dead && slices.Contains(peer.NIDs, ping.NID) {
				outcome = route.Passed
			}
		}
		r.Pinged(send.Node, ping.ID, outcome)
	}
	if len(send.Resources) == 0 || a.Protocol == 0 || a.vitals != nil {
		return
	}
	for _, next := range send.Resources {
		old := a.held[next.Kind].Body
		a.current[next.Kind] = !next.HashOnly || old != nil && old.Hash == next.Body.Hash
		if !a.current[next.Kind] {
			r.Acknowledge(r.now, send.Node, rollout.Ack{Kind: next.Kind, Missing: next.Sequence})
			continue
		}
		a.held[next.Kind] = next
		if next.Kind.Fetched() && !next.HashOnly {
			r.bodies++
		}
	}
	if !slices.ContainsFunc(resource.RouteKinds, func(kind resource.Kind) bool { return !a.current[kind] }) {
		r.apply(send.Node)
	}
}

// apply has an agent work from its resources, and report.
func (r *rig) apply(name string) {
	a := r.agents[name]
	set := resource.Set{Routers: &resource.Routers{}, Health: &resource.Health{}, Plan: &resource.Plan{}, Orders: &resource.Orders{}}
	for at, into := range []any{set.Routers, set.Health, set.Plan, set.Orders} {
		r.must(resource.Decode(a.held[resource.RouteKinds[at]].Body.Data, into))
	}
	r.must(set.Check())
	applies := set.Plan.Apply && !set.Health.Frozen && !a.stuck
	if applies {
		var nets []resource.NetRoutes
		nets, a.rules = set.DesiredRoutes()
		for _, net := range nets {
			routes := net.Routes
			for _, g := range a.routes[net.Net] {
				if !routes.Has(g.Router) && !slices.Contains(net.Remove, g.Router) {
					routes = routes.With(g.Router, g.Priority)
				}
			}
			a.routes[net.Net] = routes
		}
	}
	for _, kind := range resource.RouteKinds {
		if applies {
			a.applied[kind] = a.held[kind].Sequence
		}
		r.Acknowledge(r.now, name, rollout.Ack{Kind: kind, Accepted: a.held[kind].Sequence, Applied: a.applied[kind]})
	}
	differences, surplus := set.Compare(a.routes)
	table := rollout.Table{Differences: differences.Bytes(), Surplus: surplus, UDSP: !a.noUDSP, Rules: slices.Clone(a.siteRules)}
	for _, rule := range a.rules {
		table.Rules = append(table.Rules, rollout.Rule{Own: true, Job: rule.Job})
	}
	r.ReportTable(r.now, name, table)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

var admin = rollout.Author{Who: "admin"}

// propose makes a change, if there is one.
func (r *rig) propose(change *rollout.Change, err error) error {
	if change == nil {
		return err
	}
	request := r.Propose(r.now, admin, change)
	r.carryOut()
	return r.answers[request]
}

func (r *rig) setApplying(on bool, nodes string) error {
	change, _, err := r.Snapshot(r.now).SetApplying(on, nodes)
	return r.propose(change, err)
}

func (r *rig) setFrozen(frozen bool) { r.must(r.propose(r.Snapshot(r.now).SetFrozen(frozen), nil)) }

func (r *rig) routerIDs(list string) []site.RouterID {
	ids, err := rollout.FindRouters(r.site, list)
	r.must(err)
	return ids
}

func (r *rig) drain(routers string) error {
	return r.propose(r.Snapshot(r.now).Drain(admin, r.routerIDs(routers)))
}

func (r *rig) applyTable(table *site.Table) (rollout.Outcome, error) {
	change, outcome, err := r.Snapshot(r.now).ApplyPlan(table, "a test", false)
	return outcome, r.propose(change, err)
}

func (r *rig) applyPolicy(policy route.Policy) (rollout.Outcome, error) {
	table, err := route.Plan(r.t.Context(), site.NewState(r.site), policy)
	r.must(err)
	return r.applyTable(table)
}

func (r *rig) mustApply(policy route.Policy) rollout.Outcome {
	r.t.Helper()
	outcome, err := r.applyPolicy(policy)
	r.must(err)
	return outcome
}

func (r *rig) rollBack() error {
	change, _, err := r.Snapshot(r.now).Rollback()
	return r.propose(change, err)
}

// leadAndApply starts a leader with applying on everywhere, and waits until all have followed.
func (r *rig) leadAndApply() {
	r.t.Helper()
	r.lead()
	r.must(r.setApplying(true, ""))
	r.settle()
}

func (r *rig) settle() {
	r.t.Helper()
	r.pass(3 * time.Second)
	if progress := r.Progress(r.now); !progress.Settled {
		r.t.Fatalf("not settled: %+v", progress)
	}
}

func (r *rig) router(name string) rollout.RouterStatus {
	return r.Routers(r.now).All[r.routerIDs(name)[0]]
}

// planned returns the routes that the planner is told a client has.
func (r *rig) planned(client, net string) string {
	node, _ := r.site.Node(client)
	id, _ := r.site.Net(net)
	return route.NewIndex(r.site, r.inForce.Table).List(id, node).Describe(r.site)
}

// priority returns that of a node's real route through a router, or -1 if it has none.
func (r *rig) priority(node, net, router string) int {
	for _, g := range r.agents[node].routes[net] {
		if r.site.Routers[g.Router].Name == router {
			return g.Priority
		}
	}
	return -1
}

// deleteRoutes changes a node's table by hand.
func (r *rig) deleteRoutes(node, net, routers string) {
	ids, table := r.routerIDs(routers), r.agents[node].routes
	table[net] = slices.DeleteFunc(slices.Clone(table[net]), func(g route.Gateway) bool { return slices.Contains(ids, g.Router) })
}

func (r *rig) setLink(router string, up bool) { r.agents[router].vitals.Interfaces[1].Up = up }
