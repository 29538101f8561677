package telemetry

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
)

// Registration is what an agent says of itself when it connects.
type Registration struct {
	Name string
	// ClaimedRole and ClaimedCoordinates may be empty. The site holds wherever they disagree with it.
	ClaimedRole                 string
	ClaimedCoordinates          []int32
	NIDs                        []string
	AgentVersion, LustreVersion string
	MayApply                    bool
	Protocol                    uint32
}

// Outdated reports whether the agent needs an upgrade. It still reports, but is sent nothing to apply.
func (r *Registration) Outdated() bool { return r.Protocol < resource.Protocol }

// Node is a node or server whose agent has registered. It never changes: the tracker replaces it.
type Node struct {
	Registration
	Role        site.Role
	Coordinates []int32
	// Each of these is site.None where the node is no such thing. A server behind routers has no ID.
	ID     site.NodeID
	Server site.ServerID
	Router site.RouterID
	// Warnings says where the registration disagrees with the site.
	Warnings []string

	Connected bool
	// Since is when the agent connected or left, and is zero if this leader has seen neither.
	Since, LastReport time.Time
	Collectors        []Collector
	// Filesystems lists those of the site that the node has mounted.
	Filesystems []string
	// Rejected says why a part of a report was dropped, if one lately was.
	Rejected   string
	rejectedAt time.Time
}

// Collector is the state of one of an agent's collectors.
type Collector struct{ Name, State, Detail string }

// CollectorStates lists the states of a collector.
var CollectorStates = []string{"ok", "absent", "forbidden", "failed", "timed_out"}

// Failing reports whether a collector should work on its node and does not.
func (c Collector) Failing() bool { return c.State != "ok" && c.State != "absent" }

// Troubled reports whether an administrator should look at the node's agent.
func (n *Node) Troubled() bool {
	return !n.Connected || n.Outdated() || len(n.Warnings) > 0 || n.Rejected != "" || slices.ContainsFunc(n.Collectors, Collector.Failing)
}

// registry is the one list of nodes. Each name in the site has a slot, in the order of names,
// so that a snapshot needs only a copy of the slots.
type registry struct {
	slots map[string]int // never changes
	nodes []*Node        // nil where no agent has registered
}

func newRegistry(s *site.Site) registry {
	var names []string
	for i := range s.Nodes {
		names = append(names, s.Nodes[i].Name)
	}
	for i := range s.Servers {
		names = append(names, s.Servers[i].Name)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	r := registry{slots: make(map[string]int, len(names)), nodes: make([]*Node, len(names))}
	for slot, name := range names {
		r.slots[name] = slot
	}
	return r
}

// Node returns the node of that name, or nil if no agent has registered there.
func (r *registry) Node(name string) *Node {
	if slot, ok := r.slots[name]; ok {
		return r.nodes[slot]
	}
	return nil
}

// Nodes yields every node whose agent has ever registered, in the order of their names.
func (r *registry) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range r.nodes {
			if n != nil && !yield(n) {
				return
			}
		}
	}
}

// edit puts a copy of a node in its place and returns it, which leaves earlier snapshots as they were.
func (r *registry) edit(n *Node) *Node {
	next := *n
	r.nodes[r.slots[n.Name]] = &next
	return &next
}

// Register admits an agent that has connected, unless the site lacks its name.
// Changed says that the registration differs from the node's last, and so should be stored.
func (t *Tracker) Register(now time.Time, registration Registration) (n *Node, changed bool, err error) {
	old := t.Node(registration.Name)
	n, err = t.Remember(registration)
	if err != nil {
		return nil, false, err
	}
	n.Connected, n.Since = true, now
	t.hastenSnapshot()
	changed = old == nil || !reflect.DeepEqual(old.Registration, registration)
	if changed && len(n.Warnings) > 0 {
		t.logf("the agent on %s disagrees with the site: %s", n.Name, strings.Join(n.Warnings, "; "))
	}
	t.endDuties(n.Name) // The agent starts each connection without duties.
	return n, changed, nil
}

// Remember enters the registration of an agent that is not connected, as an earlier leader stored it.
func (t *Tracker) Remember(registration Registration) (*Node, error) {
	s, n := t.site, &Node{Registration: registration, ID: site.None, Server: site.None, Router: site.None}
	if id, ok := s.Node(n.Name); ok {
		n.ID, n.Role = id, s.Nodes[id].Role
		for _, c := range s.Fabric.Coordinates(s.Nodes[id].Place) {
			n.Coordinates = append(n.Coordinates, int32(c))
		}
	}
	if id, ok := s.Server(n.Name); ok {
		n.Server, n.Role = id, cmp.Or(n.Role, site.RoleServer)
	}
	if id, ok := s.Router(n.Name); ok {
		n.Router = id
	}
	if n.Role == "" {
		return nil, fmt.Errorf("site %s has no node or server named %.100q; add it to the site, or give the agent its name with --name", s.Name, n.Name)
	}
	if n.ClaimedRole != "" && n.ClaimedRole != string(n.Role) {
		n.Warnings = append(n.Warnings, fmt.Sprintf("the agent gives its role as %.20q, but the site says %s; correct one of them", n.ClaimedRole, n.Role))
	}
	if len(n.ClaimedCoordinates) > 0 && n.Coordinates != nil && !slices.Equal(n.ClaimedCoordinates, n.Coordinates) {
		n.Warnings = append(n.Warnings,
			fmt.Sprintf("the agent gives its coordinates as %v, but the site says %v; correct one of them", n.ClaimedCoordinates, n.Coordinates))
	}
	t.nodes[t.slots[n.Name]] = n
	t.learnNIDs(n, n.NIDs)
	return n, nil
}

// takeStatus keeps what a node says of its own collectors, mounts and addresses.
func (t *Tracker) takeStatus(n *Node, report *Report) error {
	inventory := cmp.Or(report.Inventory, &Inventory{})
	if max(len(report.Collectors), len(inventory.Filesystems), len(inventory.NIDs)) > maxListed {
		return fmt.Errorf("the report lists more than %d collectors, mounts or NIDs", maxListed)
	}
	if len(report.Collectors) > 0 {
		n.Collectors = nil
		for _, c := range report.Collectors {
			n.Collectors = append(n.Collectors, Collector{clip(c.Name, 32), c.State, clip(c.Detail, maxText)})
		}
	}
	if report.Inventory != nil {
		n.Filesystems = slices.DeleteFunc(slices.Clone(inventory.Filesystems), func(name string) bool { return t.site.Filesystem(name) == nil })
		t.learnNIDs(n, inventory.NIDs)
	}
	return nil
}

// learnNIDs notes the addresses by which clients name a server, unless another server has claimed them.
func (t *Tracker) learnNIDs(n *Node, nids []string) {
	if n.Server == site.None || len(t.serverByNID) > maxListed*len(t.site.Servers) {
		return
	}
	for _, nid := range nids {
		if _, taken := t.serverByNID[nid]; !taken {
			t.serverByNID[nid] = n.Server
		}
	}
}

// Disconnect notes that an agent's stream has ended. What it reported stays, since its node may be well.
func (t *Tracker) Disconnect(now time.Time, name string) {
	if n := t.Node(name); n != nil {
		n = t.edit(n)
		n.Connected, n.Since = false, now
		t.hastenSnapshot()
		t.endDuties(name)
	}
}
