package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// maxRegistration bounds what one agent can make the controller store.
	maxRegistration = 4096
	// Compute nodes return no faster than one core can greet them, or their handshakes would time out and start
	// again. On the largest machines they return faster, so that all are back within a minute.
	handshakesPerSecond = 500
	maxRedialSeconds    = 40
)

type agent struct {
	registration *pb.Registration // never changed; replaced whole
	role         site.Role
	node         site.NodeID   // or None for a server behind routers
	server       site.ServerID // or None
	warnings     []string

	connected   bool
	since       moment // of the connection
	heard       moment
	rejected    string // why a part of a report was last dropped
	rejectedAt  moment
	inlets      []inlet // in the order of its last report
	collectors  []*pb.CollectorStatus
	filesystems []string // that it has mounted
	surveys     []string
	records     map[string]*surveyRecord // for each file system that it surveys, or once did
}

// identify checks a registration against the site. The site holds wherever they disagree.
func (f *Fleet) identify(registration *pb.Registration) (*agent, error) {
	if size := proto.Size(registration); size > maxRegistration {
		return nil, fmt.Errorf("the registration has %d bytes, over the limit of %d", size, maxRegistration)
	}
	a := &agent{registration: registration, node: site.None, server: site.None}
	if id, ok := f.site.Node(registration.GetName()); ok {
		a.node, a.role = id, f.site.Nodes[id].Role
	}
	if id, ok := f.site.Server(registration.GetName()); ok {
		a.server, a.role = id, cmp.Or(a.role, site.RoleServer)
	}
	if a.role == "" {
		return nil, fmt.Errorf("site %s has no node or server named %.100q; add it to the site, or give the agent its name with --name",
			f.site.Name, registration.GetName())
	}
	if claimed := site.Role(registration.GetRole()); claimed != "" && claimed != a.role {
		a.warnings = append(a.warnings, fmt.Sprintf("the agent gives its role as %.20q, but the site says %s; correct one of them", claimed, a.role))
	}
	if claimed, known := registration.GetCoordinates(), f.coordinates(a); len(claimed) > 0 && known != nil && !slices.Equal(claimed, known) {
		a.warnings = append(a.warnings, fmt.Sprintf("the agent gives its coordinates as %v, but the site says %v; correct one of them", claimed, known))
	}
	return a, nil
}

func (f *Fleet) coordinates(a *agent) (coordinates []int32) {
	if a.node == site.None {
		return nil
	}
	for _, c := range f.site.Fabric.Coordinates(f.site.Nodes[a.node].Place) {
		coordinates = append(coordinates, int32(c))
	}
	return coordinates
}

// Register admits an agent that has connected. It fails for a name that the site lacks.
func (f *Fleet) Register(registration *pb.Registration) (*pb.Welcome, error) {
	a, err := f.identify(registration)
	if err != nil {
		return nil, err
	}
	name := registration.GetName()
	f.mu.Lock()
	old := f.agents[name]
	isNew := old == nil || !proto.Equal(old.registration, registration)
	if isNew {
		f.unsaved.registration(name)
	}
	if old != nil {
		old.connected = false // which ends its surveys
	}
	a.connected, a.since = true, f.now()
	f.agents[name] = a
	f.learnNIDs(a, registration.GetNids())
	f.mu.Unlock()
	if isNew && len(a.warnings) > 0 {
		f.config.Log.Warn("an agent disagrees with the site", "node", name, "problem", strings.Join(a.warnings, "; "))
	}
	welcome := &pb.Welcome{Site: f.site.Name, Role: string(a.role), Coordinates: f.coordinates(a), Warnings: a.warnings}
	if a.role == site.RoleCompute {
		welcome.RedialSeconds = uint32(f.RedialTime().Seconds())
	}
	return welcome, nil
}

// RedialTime is the time over which compute nodes are told to spread their return.
func (f *Fleet) RedialTime() time.Duration {
	return time.Duration(min(len(f.site.Nodes)/handshakesPerSecond, maxRedialSeconds)) * time.Second
}

// learnNIDs notes a server's addresses, by which clients name it, unless another has claimed them.
func (f *Fleet) learnNIDs(a *agent, nids []string) {
	if a.server == site.None || len(f.serverNID) > maxNIDs*len(f.site.Servers) {
		return
	}
	for _, nid := range nids {
		if _, taken := f.serverNID[nid]; !taken {
			f.serverNID[nid] = a.server
		}
	}
}

// Disconnect notes that an agent's stream has ended. What it reported stays: silence is not death.
func (f *Fleet) Disconnect(node string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if a := f.agents[node]; a != nil {
		a.connected = false
	}
}

// failing reports whether a collector should work here and does not.
func failing(c *pb.CollectorStatus) bool {
	return c.GetState() != pb.CollectorState_COLLECTOR_STATE_OK && c.GetState() != pb.CollectorState_COLLECTOR_STATE_ABSENT
}

// Agents lists up to limit agents whose names come after the given one, by name.
// With troubled, it lists only those that are away, disagree with the site, have a failing collector or were lately rejected.
func (f *Fleet) Agents(after string, limit int, troubled bool) []*pb.AgentStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	var names []string
	for name, a := range f.agents {
		if name > after && (!troubled || !a.connected || len(a.warnings) > 0 || a.rejectedAt.within(remembered, f.now()) || slices.ContainsFunc(a.collectors, failing)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var list []*pb.AgentStatus
	for _, name := range names[:min(limit, len(names))] {
		a := f.agents[name]
		status := &pb.AgentStatus{Registration: a.registration, Connected: a.connected, Warnings: a.warnings, Collectors: a.collectors}
		if a.rejectedAt.within(remembered, f.now()) {
			status.Rejected = a.rejected
		}
		if a.heard != 0 {
			status.LastReport = timestamppb.New(f.born.Add(time.Duration(a.heard)))
		}
		list = append(list, status)
	}
	return list
}

// Counts gives the nodes and agents of each role.
func (f *Fleet) Counts() []*pb.AgentCount {
	var list []*pb.AgentCount
	counts := map[site.Role]*pb.AgentCount{}
	for _, role := range []site.Role{site.RoleCompute, site.RoleRouter, site.RoleServer, site.RoleService} {
		counts[role] = &pb.AgentCount{Role: string(role)}
		list = append(list, counts[role])
	}
	for i := range f.site.Nodes {
		counts[f.site.Nodes[i].Role].Nodes++
	}
	for i := range f.site.Servers {
		if f.site.Servers[i].Node == site.None {
			counts[site.RoleServer].Nodes++
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.agents {
		counts[a.role].Registered++
		if a.connected {
			counts[a.role].Connected++
		}
	}
	return list
}
