package rollout

// This file decides by which NIDs routes and rules name each node. An agent's word alone will not do: a dead router
// must still be named to be avoided, and a node that claimed another's address would draw that one's traffic.

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// maxNIDs is more interfaces than LNet gives one node by default.
const maxNIDs = 256

// Inventory takes the NIDs and the Lustre version that an agent has found. LNet may start after the agent does.
func (m *Machine) Inventory(now time.Time, name string, nids []string, lustreVersion string) {
	n := m.node(name)
	if n == nil {
		return
	}
	m.now = now
	if lustreVersion != "" {
		n.before214 = route.Older(lustreVersion, 14)
	}
	switch changed := m.setNIDs(n, nids); {
	case !changed:
	case n.isClient():
		m.grouping.due = true
		m.enqueue(n)
	case n.router != site.None:
		m.routerAddressesChanged()
		m.save(otherAddresses)
	default:
		m.save(otherAddresses)
	}
}

// setNIDs merges the NIDs that an agent claims with what is known, and reports whether that changed anything.
func (m *Machine) setNIDs(n *node, claimed []string) bool {
	var nids []string
	for _, text := range claimed[:min(len(claimed), maxNIDs)] {
		parsed, err := nid.Parse(text)
		if err != nil || parsed.Net == "lo" {
			continue
		}
		// Addresses are reused as clients come and go, but nobody takes one from the site file,
		// from a router or a server, or from a node that is connected.
		owner := m.node(m.owners[parsed.String()])
		if owner == nil || owner == n || owner.isClient() && len(owner.siteNIDs) == 0 && !owner.agent.Connected {
			nids = append(nids, parsed.String())
		}
	}
	switch {
	case len(nids) == 0:
		return false
	case len(n.siteNIDs) > 0:
		// The site file's NIDs win, but the agent says which is primary: a UDSP rule that names another does nothing.
		at := max(slices.Index(n.siteNIDs, nids[0]), 0)
		nids = slices.Concat(n.siteNIDs[at:at+1], n.siteNIDs[:at], n.siteNIDs[at+1:])
	case n.router != site.None:
		// Other nodes still know a router by an interface that it has lost.
		for _, old := range n.nids {
			if route.NIDOn(nids, route.NetOf(old)) == "" {
				nids = append(nids, old)
			}
		}
	}
	if slices.Equal(nids, n.nids) {
		return false
	}
	for _, old := range n.nids {
		delete(m.owners, old)
	}
	for _, address := range nids {
		if other := m.node(m.owners[address]); other != nil && other != n {
			other.nids = slices.DeleteFunc(slices.Clone(other.nids), func(a string) bool { return a == address })
			m.grouping.due = true
		}
		m.owners[address] = n.name
	}
	n.nids, n.clientNet = nids, route.ClientNet(nids, m.routerNets)
	return true
}

// routerAddressesChanged derives whatever depends on the routers' NIDs.
func (m *Machine) routerAddressesChanged() {
	m.outbox.routersStale = true
	nets := route.RouterNets(m.site, func(id site.RouterID) []string { return m.routerNodes[id].nids })
	if slices.Equal(nets, m.routerNets) {
		return
	}
	m.routerNets, m.grouping.due = nets, true
	for _, n := range m.clients {
		n.clientNet = route.ClientNet(n.nids, nets)
		m.enqueue(n)
	}
}
