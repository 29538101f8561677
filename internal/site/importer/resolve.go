package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site"
)

type server struct {
	name, net string // the net is empty for a node of the fabric
	nids      []string
}

// plan is the machine with its inputs reconciled.
type plan struct {
	tree       *network // nil for another fabric
	routes     []route  // with routers' names as gateways
	servers    map[string]*server
	numberNet  string // the net on which a node's NID is its number, if there is one
	incomplete bool
}

func (m *machine) resolve() (*plan, error) {
	p := &plan{servers: map[string]*server{}}
	m.filesystems = slices.DeleteFunc(m.filesystems, func(fs *filesystem) bool { return len(fs.osts) == 0 })
	for _, step := range []func(*plan) error{m.resolveNodes, m.resolveRoutes, m.resolveServers} {
		if err := step(p); err != nil {
			return nil, err
		}
	}
	m.resolvePlaces(p)
	if !slices.ContainsFunc(m.nodes, func(n *node) bool { return n.role == site.RoleCompute }) {
		p.incomplete = true
		m.need("the compute nodes: a node map, Slurm's topology, ibnetdiscover, or --nodes")
	}
	if len(m.filesystems) == 0 {
		p.incomplete = true
		m.need("the file systems: `lctl dl -t` and `lfs df -v` from a client")
	}
	return p, nil
}

// resolveNodes picks the fabric from the best of the inputs: coordinates, then cables, then Slurm's tree.
func (m *machine) resolveNodes(p *plan) error {
	hosts := m.slurm.hosts
	switch {
	case m.grid.nodes > 0 && len(m.cabled.switches)+len(m.slurm.switches) > 0:
		hosts = nil
		m.assume("the nodes' coordinates describe the fabric, so the tree of switches is left out")
	case len(m.cabled.switches) > 0:
		p.tree, hosts = &m.cabled, m.cabledHosts()
	case len(m.slurm.switches) > 0:
		p.tree = &m.slurm
		if bare := slices.DeleteFunc(slices.Clone(m.slurm.switches), func(name string) bool { return m.described[name] }); len(bare) > 0 {
			m.need("the lines of the switches that Slurm's topology names only as children (%s)", some(bare))
		}
	case m.grid.nodes == 0:
		m.need("the network, for advice that avoids busy links: Slurm's topology, ibnetdiscover or a node map")
	}
	if m.Shape != "" && m.grid.nodes == 0 {
		return fmt.Errorf("--shape %s needs a file with the nodes' coordinates", m.Shape)
	}
	anyNamed := slices.ContainsFunc(hosts, func(a attachment) bool { return !a.unnamed })
	for _, host := range hosts {
		n, err := m.add(host.host, site.RoleCompute)
		if err != nil {
			return err
		}
		if n.address == nil && host.leaf != "" {
			n.address = []string{host.leaf}
		}
		if host.unnamed && anyNamed {
			n.role = site.RoleService
		}
	}
	names, err := hostlist.Expand(m.Nodes)
	if err != nil {
		return fmt.Errorf("--nodes: %w", err)
	}
	for _, name := range append(names, slices.Sorted(maps.Keys(m.roles))...) {
		n, err := m.add(name, site.RoleCompute)
		if err != nil {
			return err
		}
		n.role = cmp.Or(m.roles[name], n.role)
	}
	return nil
}

// cabledHosts adds Slurm's nodes to those that ibnetdiscover names, on their switches where both know those.
func (m *machine) cabledHosts() (hosts []attachment) {
	named := map[string]bool{}
	for _, host := range m.slurm.hosts {
		host.leaf = cmp.Or(m.cabled.aliases[host.leaf], host.leaf)
		if !slices.Contains(m.cabled.switches, host.leaf) {
			host.leaf = ""
		}
		hosts, named[host.leaf] = append(hosts, host), true
	}
	var unnamed []string
	cabled := slices.DeleteFunc(slices.Clone(m.cabled.hosts), func(a attachment) bool { return a.unnamed && named[a.leaf] })
	for _, host := range cabled {
		if host.unnamed {
			unnamed = append(unnamed, host.host)
		}
	}
	if len(unnamed) > 0 {
		m.need("host names for the adapters that ibnetdiscover knows only by GUID (%s), if jobs run on them: rename them in nodes.csv", some(unnamed))
	}
	return append(cabled, hosts...)
}

// serverNIDs lists the servers' NIDs in the order of their first targets.
func (m *machine) serverNIDs() (nids []string) {
	seen := map[string]bool{"": true}
	for _, fs := range m.filesystems {
		var all []string
		for _, index := range slices.Sorted(maps.Keys(fs.osts)) {
			all = append(all, fs.osts[index].nid)
		}
		for _, text := range append(all, fs.metadata...) {
			if !seen[text] {
				nids, seen[text] = append(nids, text), true
			}
		}
	}
	return nids
}

// identify returns the name of the host with a NID, and all its known NIDs.
func (m *machine) identify(p *plan, text, kind string) (name string, nids []string) {
	nids = []string{text}
	for _, peer := range m.peers {
		if slices.Contains(peer, text) {
			nids = peer
		}
	}
	for _, text := range nids {
		address, net, _ := strings.Cut(text, "@")
		if number, err := strconv.Atoi(address); err == nil && (m.byName[crayName(number)] != nil || strings.HasPrefix(net, "gni")) {
			p.numberNet = cmp.Or(p.numberNet, net)
			return crayName(number), nids
		} else if m.hosts[address] != "" {
			return m.hosts[address], nids
		}
	}
	m.need("host names for the servers and routers, which agents register under: give /etc/hosts or the output of `getent hosts`")
	address, _, _ := strings.Cut(nids[0], "@")
	return kind + "-" + strings.ReplaceAll(address, ":", "_"), nids
}

func (m *machine) resolveRoutes(p *plan) error {
	// A routes option often serves both sides. The routes whose gateways are on a routed storage net are the servers'.
	storage, routed := map[string]bool{}, map[string]bool{}
	for _, text := range m.serverNIDs() {
		storage[nid.Net(text)] = true
	}
	for _, r := range m.routes {
		routed[r.net] = true
	}
	seen := map[route]int{}
	for _, r := range m.routes {
		if side := nid.Net(r.gateway); storage[side] && routed[side] && !storage[r.net] {
			continue
		}
		name, nids := m.identify(p, r.gateway, "router")
		n, err := m.add(name, site.RoleRouter)
		if err != nil {
			return err
		}
		n.role = site.RoleRouter
		for _, text := range nids {
			addOnce(&n.nids, text)
		}
		key := route{net: r.net, gateway: name}
		if at, repeated := seen[key]; !repeated {
			seen[key], p.routes = len(p.routes), append(p.routes, route{r.net, name, r.priority})
		} else if p.routes[at].priority != r.priority {
			p.routes[at].priority = min(p.routes[at].priority, r.priority)
			m.assume("where the inputs give a route several priorities, the best holds")
		}
	}
	if len(p.routes) > 0 {
		m.assume("every client has the same routes; if they differ, edit routes.csv")
		return nil
	}
	for _, n := range m.nodes {
		for _, net := range slices.Sorted(maps.Keys(storage)) {
			if n.role == site.RoleRouter {
				p.routes = append(p.routes, route{net: net, gateway: n.name})
				m.assume("every router serves every storage net")
				m.need("the real routes: `lnetctl export` or the routes option from a client")
			}
		}
	}
	return nil
}

func (m *machine) resolveServers(p *plan) error {
	routed, byName := map[string]bool{}, map[string]*server{}
	for _, r := range p.routes {
		routed[r.net] = true
	}
	var direct []*server
	for _, text := range m.serverNIDs() {
		name, nids := m.identify(p, text, "server")
		s := byName[name]
		if s == nil {
			s = &server{name: name}
			byName[name] = s
			if routed[nid.Net(text)] {
				s.net = nid.Net(text)
			} else {
				direct = append(direct, s)
			}
		}
		for _, text := range nids {
			addOnce(&s.nids, text)
		}
		p.servers[text] = s
	}
	for _, fs := range m.filesystems {
		// An OST of no known server gets one of its own, on the net of the others.
		net := ""
		for _, index := range slices.Sorted(maps.Keys(fs.osts)) {
			if known := p.servers[fs.osts[index].nid]; known != nil {
				net = cmp.Or(net, known.net)
			}
		}
		for _, index := range slices.Sorted(maps.Keys(fs.osts)) {
			if o := fs.osts[index]; o.nid == "" {
				s := &server{name: fmt.Sprintf("%s-oss%d", fs.name, index), net: net}
				o.nid, p.servers[s.name] = s.name, s
				if net == "" {
					direct = append(direct, s)
				}
				m.assume("each OST of %s whose server is unknown has one to itself", fs.name)
				m.need("which server has each OST: `lctl dl -t` from a client")
			}
		}
		m.resolveOmitted(fs)
	}
	for _, s := range direct {
		n, err := m.add(s.name, site.RoleServer)
		if err != nil {
			return err
		}
		for _, text := range s.nids {
			addOnce(&n.nids, text)
		}
		s.nids = nil
		if n.role != site.RoleRouter {
			n.role = site.RoleServer
		}
	}
	return nil
}

// resolvePlaces makes a tree whole, and finds places for the nodes that have none.
func (m *machine) resolvePlaces(p *plan) {
	var lost []string
	hosts := map[string]int{}
	for _, n := range m.nodes {
		if n.address == nil {
			lost = append(lost, n.name)
		} else {
			hosts[n.address[0]]++
		}
	}
	if p.tree == nil {
		if m.grid.nodes > 0 && len(lost) > 0 {
			p.incomplete = true
			m.need("places for %s, which no map has: give the routes (`lnetctl export`) if they are servers behind routers, or else fill in nodes.csv", some(lost))
		}
		return
	}
	injection := cmp.Or(m.Bandwidths["injection"], p.tree.injection, assumedInjection)
	pieces := p.tree.tops(hosts)
	tops := pieces[0]
	if len(pieces) > 1 {
		tops = []string{p.tree.addAbove("core", slices.Concat(pieces...), 0)}
		m.assume("an added switch, %s, joins the %d parts of the tree that no cable joins", tops[0], len(pieces))
	}
	if len(lost) > 0 {
		cables := (len(lost) + len(tops) - 1) / len(tops)
		name := p.tree.addAbove("unplaced", tops, float64(cables)*injection)
		for _, host := range lost {
			m.byName[host].address = []string{name}
		}
		m.assume("an added switch, %s, at the top of the tree holds the nodes that the tree lacks (%s)", name, some(lost))
		m.need("the real switches of those nodes: give their host names, or edit nodes.csv")
	}
	p.tree.fillRates(hosts, injection)
}
