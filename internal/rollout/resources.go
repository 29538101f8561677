package rollout

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

const (
	// One Tick sends to this many nodes at most, and encodes this many clients' plans. That keeps it to a few
	// milliseconds when a new plan concerns every node, and a failover is not held up.
	nodesPerTick, plansPerTick = 2000, 100
	// routersEvery limits how often the list of routers is sent while their agents first give their NIDs.
	routersEvery = time.Second
)

// version is how far one node has come with one kind of resource.
type version struct {
	// The sequence numbers are 0 for none on this connection.
	sent, accepted, applied uint64
	body                    *resource.Body
	expires                 time.Time
	// fetched says that the agent has asked for this version's body, which it may do once.
	fetched bool
	problem string
}

// outbox is what nodes are being sent.
type outbox struct {
	sequence uint64

	// shared holds the newest version of the kinds that are the same for every node.
	shared       [resource.KindLimit]Resource
	routers      *resource.Routers
	routersAt    time.Time
	routersStale bool
	healthStale  bool

	// Nodes wait here for their plans and orders. Urgent are those that a launch or a check of a router waits for.
	urgent, routine []*node
	nodePlans       map[nodePlanKey]*nodePlan
	// usualOrders holds the orders of nodes without a loan or a trial, by their Trim and UDSP.
	usualOrders map[[2]bool]*orders
	// observer is the plan of every server that only observes.
	observer *nodePlan
}

// nodePlan is a resource.Plan with its body: what one node needs to know of the route plans. Nodes with equal routes
// share one. To save memory a client's tables are only in the body, and are looked up in held and next.
type nodePlan struct {
	resource.Plan
	body       *resource.Body
	held, next *plan
}

// nodePlanKey is all that a client's nodePlan depends on, so clients with equal keys share one.
type nodePlanKey struct {
	held, next         *plan
	heldKind, nextKind int32
	clientNet          string
	applies            bool
}

// takesResources reports whether a node is sent resources. A router is not, since it has no table to manage, and it
// ignores those that are broadcast.
func (n *node) takesResources() bool {
	return n.agent.Connected && !n.outdated() && n.router == site.None
}

// every reports whether a node has been sent all that it should have, and each kind passes a test.
func (n *node) every(test func(*version) bool) bool {
	return !n.queued && !slices.ContainsFunc(resource.RouteKinds, func(kind resource.Kind) bool {
		return n.versions[kind].sent == 0 || !test(&n.versions[kind])
	})
}

// accepted reports whether a node is working from the newest resources that it should have.
func (n *node) accepted() bool { return n.every(func(v *version) bool { return v.accepted == v.sent }) }

// settled reports whether a node has read back the newest resources that it should have.
func (n *node) settled() bool { return n.every(func(v *version) bool { return v.applied == v.sent }) }

// enqueue has a node's plan and orders worked out again.
func (m *Machine) enqueue(n *node) {
	switch {
	case !n.takesResources():
		return
	// It may be in the routine queue already. sendResources skips that entry once queued is false.
	case !n.isClient() || n.job != nil || n.trial != nil:
		m.outbox.urgent = append(m.outbox.urgent, n)
	case !n.queued:
		m.outbox.routine = append(m.outbox.routine, n)
	}
	n.queued, m.reviewDue = true, true
}

// reconsider is enqueue for a node whose routes may change. It stops a client's trimming, so that a route which is no
// longer needed stays until advanceClients has seen the servers catch up.
func (m *Machine) reconsider(n *node) {
	n.trimming = false
	m.enqueue(n)
}

// sendResources serves the queued nodes, the urgent first, as far as one tick's limits allow.
func (m *Machine) sendResources() {
	o := &m.outbox
	if o.routersStale && m.now.Sub(o.routersAt) >= routersEvery {
		m.broadcastRouters()
	}
	sent, plansBefore := 0, len(o.nodePlans)
	for _, queue := range []*[]*node{&o.urgent, &o.routine} {
		for len(*queue) > 0 && sent < nodesPerTick && len(o.nodePlans)-plansBefore < plansPerTick {
			n := (*queue)[0]
			*queue = (*queue)[1:]
			if n.queued && n.takesResources() {
				m.sendTo(n)
				sent++
			}
			n.queued = false
		}
	}
}

func (m *Machine) broadcastRouters() {
	o := &m.outbox
	o.routers = &resource.Routers{Site: m.siteID, Nets: m.site.Nets}
	for _, n := range m.routerNodes {
		o.routers.NIDs = append(o.routers.NIDs, n.nids)
	}
	o.routersStale, o.routersAt = false, m.now
	m.broadcast(resource.KindRouters, resource.Encode(o.routers))
}

// identify returns a hash of the order of a site's routers and nets. Resources name both by number, so an agent must
// not combine resources that differ in it.
func identify(s *site.Site) string {
	hash := sha256.New()
	for _, router := range s.Routers {
		fmt.Fprintln(hash, router.Name)
	}
	for _, net := range s.Nets {
		fmt.Fprintln(hash, "@", net.Name)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// broadcast sends every agent a new version of a kind, unless the body is as it was.
func (m *Machine) broadcast(kind resource.Kind, body *resource.Body) {
	o := &m.outbox
	if old := o.shared[kind].Body; old != nil && old.Hash == body.Hash {
		return
	}
	o.sequence++
	o.shared[kind] = Resource{Kind: kind, Sequence: o.sequence, Body: body, HashOnly: kind.Fetched()}
	m.ready.Broadcast, m.reviewDue = append(m.ready.Broadcast, o.shared[kind]), true
	for i := range m.nodes {
		if n := &m.nodes[i]; n.takesResources() {
			m.noteSent(n, o.shared[kind])
		}
	}
}

// noteSent records the version that a node has to acknowledge, and starts to time its lag.
func (m *Machine) noteSent(n *node, r Resource) {
	v := &n.versions[r.Kind]
	v.sent, v.body, v.expires, v.fetched = r.Sequence, r.Body, r.Expires, false
	// Nothing is due while changes are frozen, so time counts again from the thaw.
	if m.settings.Frozen || !n.applies() {
		n.behindSince = time.Time{}
	} else if n.behindSince.IsZero() {
		n.behindSince = m.now
	}
}

// sendTo sends a node each kind whose content differs from what it was last sent.
func (m *Machine) sendTo(n *node) {
	o := &m.outbox
	o.sequence++
	orders, expires := m.ordersFor(n)
	wanted := []Resource{o.shared[resource.KindRouters], o.shared[resource.KindHealth],
		{Kind: resource.KindOrders, Sequence: o.sequence, Body: orders.body, Expires: expires}}
	n.orders = orders
	if p := m.nodePlanFor(n); p != nil {
		n.nodePlan, wanted = p, append(wanted, Resource{Kind: resource.KindPlan, Sequence: o.sequence, Body: p.body, HashOnly: true})
	}
	changed := slices.DeleteFunc(wanted, func(r Resource) bool {
		v := &n.versions[r.Kind]
		return v.body != nil && v.body.Hash == r.Body.Hash && v.expires.Equal(r.Expires)
	})
	for _, r := range changed {
		m.noteSent(n, r)
	}
	if len(changed) > 0 {
		m.ready.Sends = append(m.ready.Sends, Send{Node: n.name, Resources: changed})
	}
}

// nodePlanFor returns nil for a server whose plan is still being worked out. setGroups queues the server again.
func (m *Machine) nodePlanFor(n *node) *nodePlan {
	if n.isClient() {
		return m.clientPlan(n)
	}
	if n.applies() {
		return m.grouping.nets[m.netOf(n)].nodePlan
	}
	if m.outbox.observer == nil {
		observe := resource.Plan{Site: m.siteID, Server: true}
		m.outbox.observer = &nodePlan{Plan: observe, body: resource.Encode(&observe)}
	}
	return m.outbox.observer
}

func (m *Machine) clientPlan(n *node) *nodePlan {
	// A client that only observes has no use for a newer plan.
	held, next := n.holds, n.holds
	if n.applies() {
		next = m.current
	}
	key := nodePlanKey{held, next, held.index.Kind[n.id], next.index.Kind[n.id], n.clientNet, n.applies()}
	if p := m.outbox.nodePlans[key]; p != nil {
		return p
	}
	p := &nodePlan{Plan: resource.Plan{Site: m.siteID, Apply: n.applies(), Standby: m.standby, ClientNet: n.clientNet}, held: held, next: next}
	whole := p.Plan
	whole.Held = m.clientTable(held, n.id)
	if next != held {
		whole.Next = m.clientTable(next, n.id)
	}
	p.body = resource.Encode(&whole)
	m.outbox.nodePlans[key] = p
	return p
}

func (m *Machine) clientTable(p *plan, client site.NodeID) resource.Table {
	table := resource.Table{}
	for id, net := range m.site.Nets {
		if list := p.index.List(site.NetID(id), client); len(list) > 0 {
			table[route.PlainNet(net.Name)] = list
		}
	}
	return table
}

// orders is a resource.Orders with its body.
type orders struct {
	resource.Orders
	body *resource.Body
}

func (m *Machine) ordersFor(n *node) (o *orders, expires time.Time) {
	loans, expires := m.loansFor(n)
	// Nearly all nodes have no loan and no trial, and share their orders.
	usual, key := len(loans) == 0 && n.trial == nil, [2]bool{n.trimming, n.udsp}
	if o := m.outbox.usualOrders[key]; usual && o != nil {
		return o, expires
	}
	o = &orders{Orders: resource.Orders{Site: m.siteID, Trim: n.trimming, UDSP: n.udsp, Loans: loans}}
	if n.trial != nil {
		o.Trial = &n.trial.Trial
	}
	o.body = resource.Encode(&o.Orders)
	if usual {
		m.outbox.usualOrders[key] = o
	}
	return o, expires
}

// Ack says how far an agent has come with one kind of resource. Its numbers are those of Resource.Sequence,
// and 0 stands for a version that this Machine did not make.
type Ack struct {
	Kind                       resource.Kind
	Accepted, Applied, Missing uint64
	Problem                    string
}

// Acknowledge takes an agent's Ack.
func (m *Machine) Acknowledge(now time.Time, name string, ack Ack) {
	n := m.node(name)
	if n == nil || !slices.Contains(resource.RouteKinds, ack.Kind) {
		return
	}
	m.now, m.reviewDue = now, true
	v := &n.versions[ack.Kind]
	// The agent was sent only a hash, and lacks the body. It gets that once, so it cannot keep the leader sending.
	if ack.Missing != 0 && ack.Missing == v.sent && !v.fetched {
		v.fetched = true
		again := Resource{Kind: ack.Kind, Sequence: v.sent, Body: v.body, Expires: v.expires}
		m.ready.Sends = append(m.ready.Sends, Send{Node: name, Resources: []Resource{again}})
	}
	progressed := ack.Applied > v.applied
	v.accepted, v.applied, v.problem = ack.Accepted, ack.Applied, Plain(ack.Problem, 300)
	if progressed {
		n.appliedAt, n.behindSince = now, now
	}
	if n.settled() {
		n.behindSince = time.Time{}
	}
}
