package routing

import (
	"slices"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxForeignRules bounds the work that one server's report can cause.
const maxForeignRules = 1024

// reportedRules is a server's real UDSP rules. The nil value has none.
type reportedRules struct {
	own     int
	foreign []foreignRule
	// key is equal for servers whose own rules name the same clients, and fullKey if also the same routers.
	key, fullKey string
}

// foreignRule is one of the site's own rules.
type foreignRule struct{ clients, routers lnetctl.Pattern }

func readRules(rules []*pb.UdspRule) *reportedRules {
	read := &reportedRules{}
	var key, routerKey []byte
	for _, rule := range rules {
		if rule.GetOwn() {
			read.own++
			continue
		}
		clients, clientsErr := lnetctl.ParsePattern(rule.GetDestination())
		routers, routersErr := lnetctl.ParsePattern(rule.GetRouters())
		if clientsErr == nil && routersErr == nil && len(read.foreign) < maxForeignRules {
			read.foreign = append(read.foreign, foreignRule{clients, routers})
			key, routerKey = append(key, rule.GetDestination()+" "...), append(routerKey, rule.GetRouters()+" "...)
		}
	}
	read.key, read.fullKey = string(key), string(key)+string(routerKey)
	return read
}

func (r *reportedRules) foreignKey() string {
	if r == nil {
		return ""
	}
	return r.key
}

// first returns the place of the rule that LNet applies to a client, or -1.
func (r *reportedRules) first(nids []string) int {
	for _, text := range nids {
		if address, err := lnetctl.ParseNID(text); err == nil {
			if at := slices.IndexFunc(r.foreign, func(rule foreignRule) bool { return rule.clients.Matches(address) }); at >= 0 {
				return at
			}
		}
	}
	return -1
}

// pins says what the site's own rules do. primaries holds each router's primary NID, by RouterID.
func (r *reportedRules) pins(clients []witness, routers []site.RouterID, primaries []string) []route.Pin {
	if r.foreignKey() == "" {
		return nil
	}
	pins := make([]route.Pin, len(r.foreign))
	for _, id := range routers {
		address, err := lnetctl.ParseNID(primaries[id])
		for at, rule := range r.foreign {
			if err == nil && rule.routers.Matches(address) {
				pins[at].Routers = append(pins[at].Routers, id)
			}
		}
	}
	for _, w := range clients {
		if at := r.first(w.nids); at >= 0 {
			pins[at].Clients = append(pins[at].Clients, w.node.id)
		}
	}
	return pins
}

// coverage is the clients that some rules name.
type coverage struct {
	rules   *reportedRules
	clients site.NodeSet
}

// covered returns the clients that a server's own rules name. ostler makes no rule for them.
func (m *Manager) covered(server *node) site.NodeSet {
	key := server.rules.foreignKey()
	if key == "" {
		return nil
	}
	if known, ok := m.shares.covered[key]; ok {
		return known.clients
	}
	set := site.NewNodeSet(len(m.site.Nodes))
	for _, n := range m.clients {
		if server.rules.first(n.nids) >= 0 {
			set.Add(n.id)
		}
	}
	if len(m.shares.covered) == 0 || len(m.shares.covered) > len(m.site.Servers) {
		m.shares.covered = map[string]coverage{}
	}
	m.shares.covered[key] = coverage{server.rules, set}
	return set
}

// updateCoverage follows a change of a client's NIDs.
func (m *Manager) updateCoverage(client *node) {
	for _, c := range m.shares.covered {
		if c.clients.Remove(client.id); c.rules.first(client.nids) >= 0 {
			c.clients.Add(client.id)
		}
	}
}
