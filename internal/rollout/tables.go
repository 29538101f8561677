package rollout

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unique"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// These bound the memory and the work that one agent's report can cause. Each is many times real use.
const (
	maxDifferences = 128 << 10
	maxSiteRules   = 1024
)

// Table is a node's real LNet table, as the API's RouteTable describes it.
type Table struct {
	Unreadable      bool
	Differences     []byte
	Down            []site.RouterID
	UnknownGateways bool
	Surplus         bool
	UDSP            bool
	Rules           []Rule
}

// Rule is one of a server's UDSP rules.
type Rule struct {
	Destination, Routers string
	// Own says that ostler made it, and Job for which job, if any.
	Own bool
	Job string
}

// differences is an encoded resource.Table. Nodes that report the same one share its memory.
type differences = unique.Handle[string]

// table is what a node last reported. It is never changed.
type table struct {
	basis
	down            []site.RouterID
	unknownGateways bool
	surplus         bool
	rules           rules
}

// basis is all that a node's real routes follow from: the resources that it worked from, and where it differed.
type basis struct {
	routers     *resource.Routers
	health      *health
	nodePlan    *nodePlan
	orders      *orders
	differences differences
}

// rules sums up a server's UDSP rules.
type rules struct {
	// followPlan says that ostler has made rules for the route plan there.
	followPlan bool
	jobs       []string // for which ostler has made some
	site       []siteRule
	// key is equal for servers on which the site's own rules are equal.
	key string
	// siteNamesMost says that the site's own rules name most clients.
	siteNamesMost bool
}

type siteRule struct{ clients, routers lnetctl.Pattern }

// ReportTable takes a node's real table. Call it after Acknowledge for the Acks of the same report.
func (m *Machine) ReportTable(now time.Time, name string, t Table) {
	n := m.node(name)
	if n == nil || n.router != site.None || n.outdated() {
		return
	}
	m.now, m.reviewDue = now, true
	// A table that cannot be parsed counts as unknown, so that no step relies on an older one.
	if t.Unreadable || !m.wellFormed(t.Differences) {
		n.reported, n.table = true, nil
		return
	}
	// A table that is relative to older resources is of no use, and the agent will report again on the newer
	// ones. A server's is relative only to the list of routers.
	for _, kind := range resource.RouteKinds {
		v := &n.versions[kind]
		if (v.sent == 0 || v.accepted != v.sent) && (n.isClient() || kind == resource.KindRouters) {
			return
		}
	}
	n.reported, n.table = true, &table{
		basis:           basis{m.outbox.routers, m.health, n.nodePlan, n.orders, unique.Make(string(t.Differences))},
		unknownGateways: t.UnknownGateways, surplus: t.Surplus,
	}
	for _, id := range t.Down[:min(len(t.Down), len(m.routers))] {
		if id >= 0 && int(id) < len(m.routers) && !slices.Contains(n.table.down, id) {
			n.table.down = append(n.table.down, id)
		}
	}
	if n.isClient() {
		return
	}
	n.table.rules = m.readRules(t.Rules)
	if n.udsp != t.UDSP {
		n.udsp = t.UDSP
		m.save(otherAddresses)
		m.enqueue(n)
	}
}

// wellFormed checks a table as it arrives, so that differing can parse it later without an error.
func (s *state) wellFormed(differences []byte) bool {
	if len(differences) > maxDifferences {
		return false
	}
	_, err := resource.ParseTable(differences, len(s.routers))
	return err == nil
}

func (s *state) readRules(reported []Rule) (read rules) {
	var key strings.Builder
	for _, rule := range reported {
		switch {
		case rule.Own && rule.Job == "":
			read.followPlan = true
		case rule.Own:
			read.jobs = append(read.jobs, rule.Job)
		case len(read.site) < maxSiteRules:
			clients, clientsErr := lnetctl.ParsePattern(rule.Destination)
			routers, routersErr := lnetctl.ParsePattern(rule.Routers)
			if clientsErr == nil && routersErr == nil {
				read.site = append(read.site, siteRule{clients, routers})
				key.WriteString(rule.Destination + " " + rule.Routers + " ")
			}
		}
	}
	read.key, read.jobs = key.String(), slices.Compact(read.jobs)
	// An even sample of the clients is enough, and keeps the cost of a report the same at any size.
	const sample = 128
	named, asked := 0, min(sample, len(s.clients))
	for i := range asked {
		if read.first(s.clients[i*len(s.clients)/asked].nids) >= 0 {
			named++
		}
	}
	read.siteNamesMost = 2*named > asked
	return read
}

// first returns the place of the site's own rule that LNet applies to a client, or -1.
func (r *rules) first(nids []string) int {
	if len(r.site) == 0 {
		return -1
	}
	for _, text := range nids {
		address, err := lnetctl.ParseNID(text)
		at := slices.IndexFunc(r.site, func(rule siteRule) bool { return err == nil && rule.clients.Matches(address) })
		if at >= 0 {
			return at
		}
	}
	return -1
}

// siteRuleNames reports whether one of the site's own rules on a server names a client. It would win over ostler's.
func (n *node) siteRuleNames(client *node) bool {
	return n.table != nil && n.table.rules.first(client.nids) >= 0
}

// differing returns a node's real routes to the nets where they are not the expected ones.
// For a server that is all of them. Its table must be known.
func (s *state) differing(n *node) resource.Table {
	t, known := s.decoded[n.table.differences]
	if !known {
		t, _ = resource.ParseTable([]byte(n.table.differences.Value()), len(s.routers)) // ReportTable has checked it.
		if s.decoded != nil {
			s.decoded[n.table.differences] = t
		}
	}
	return t
}

func (b *basis) set() resource.Set {
	return resource.Set{Routers: b.routers, Health: &b.health.Health, Plan: &b.nodePlan.Plan, Orders: &b.orders.Orders}
}

// expected returns the routes to a net that a client had worked out when it reported its table.
func (n *node) expected(net site.NetID) route.List {
	b := &n.table.basis
	return b.set().ClientRoutes(b.health.states, net, b.nodePlan.held.index.List(net, n.id), b.nodePlan.next.index.List(net, n.id))
}

// clientRoutes returns a client's routes to a net as well as they are known.
func (s *state) clientRoutes(n *node, net site.NetID) route.List {
	if n.table == nil {
		return n.holds.index.List(net, n.id)
	}
	if routes, differs := s.differing(n)[route.PlainNet(s.site.Nets[net].Name)]; differs {
		return routes
	}
	return n.expected(net)
}

// alike sorts the clients into sets whose real routes are sure to be equal. Even the largest machine
// usually has few of them, so work that is done once for each is quick.
func (s *Snapshot) alike() (sets [][]*node) {
	type likeness struct {
		basis
		holds   *plan
		kind    int32
		unknown bool
		down    string
	}
	places := map[likeness]int{}
	for _, n := range s.clients {
		key := likeness{holds: n.holds, kind: n.holds.index.Kind[n.id]}
		if t := n.table; t != nil {
			key.basis, key.unknown, key.down = t.basis, t.unknownGateways, s.routerNames(t.down...)
		}
		at, seen := places[key]
		if !seen {
			at, places[key], sets = len(sets), len(sets), append(sets, nil)
		}
		sets[at] = append(sets[at], n)
	}
	return sets
}

// publishServerRouters tells the planner which routers really carry each server's data.
func (m *Machine) publishServerRouters() {
	servers := map[site.ServerID][]site.RouterID{}
	for _, n := range slices.Concat(m.servers...) {
		routers, known := m.inForce.ServerRouters[n.server]
		// A trial changes a server's table only for a moment.
		if n.trial == nil {
			routers, known = m.rotation(n)
		}
		if known {
			servers[n.server] = routers
		}
	}
	if !maps.EqualFunc(servers, m.inForce.ServerRouters, slices.Equal) {
		m.inForce.ServerRouters = servers
		m.publish()
	}
}

// rotation returns the routers over which a server spreads every client's data, or none if it follows its clients.
func (m *Machine) rotation(n *node) (routers []site.RouterID, known bool) {
	if n.table == nil {
		return nil, false
	}
	// Rules that steer jobs name few clients, and the planner knows of them already.
	if n.table.rules.followPlan || n.table.rules.siteNamesMost {
		return []site.RouterID{}, true
	}
	real := m.differing(n)
	for _, clientNet := range m.routerNets {
		best := real[clientNet].Best(m.states)
		if len(best) == 0 {
			continue
		}
		if known && !slices.Equal(best, routers) {
			return []site.RouterID{}, true // It follows them by their nets.
		}
		routers, known = best, true
	}
	return routers, known
}
