package site

import (
	"maps"
	"slices"
)

// RouterState is a router's health. Only RouterUp carries data in a plan.
type RouterState string

// The states of a router.
const (
	RouterUp       RouterState = "up"
	RouterSuspect  RouterState = "suspect"
	RouterDown     RouterState = "down"
	RouterDraining RouterState = "draining"
	RouterDrained  RouterState = "drained"
)

// OSTStatus says whether an OST takes new files. Only OSTActive does.
type OSTStatus string

// The states of an OST.
const (
	OSTActive   OSTStatus = "active"
	OSTDegraded OSTStatus = "degraded"
	OSTInactive OSTStatus = "inactive"
	OSTReadOnly OSTStatus = "read-only"
	OSTClosed   OSTStatus = "closed" // to new files, on the MDS or the OSS
	OSTFull     OSTStatus = "full"
)

// OSTState is how one OST is doing.
type OSTState struct {
	Status   OSTStatus
	Server   ServerID // that serves it now: after a failover, not the site's
	Capacity int64    // 0 if unknown
	Free     int64    // -1 if unknown
	Promised int64    // to other jobs, and not yet written
	// Bandwidth is what the OST was measured to manage, and replaces the site's. It is 0 if unknown.
	// It stands for reads too, unless ReadBandwidth is above 0.
	Bandwidth, ReadBandwidth float64
}

// Streams counts the streams in a load, one for each node and OST that talk. The zero value is unknown.
type Streams struct {
	Count float64
	// AtLeast says that there may be more, as when only a part of the load is accounted for.
	AtLeast bool
}

// Pool names a pool of a file system.
type Pool struct{ Filesystem, Name string }

// State is a site at one moment, as a job that is about to start would find it.
type State struct {
	Site *Site
	// Load is other people's traffic, by Resource. Use AddOSTLoad for an OST.
	Load []float64
	// LoadMayEnd says that the load was measured at one moment, and may be that of bursts which are soon over.
	LoadMayEnd bool
	// Streams says how many streams make each Load. A server or a storage controller that gives none has its OSTs'.
	Streams []Streams
	Routers []RouterState // by RouterID
	OSTs    []OSTState    // by OSTID
	// Pools holds OST indices as Lustre reports them; a pool that is absent here is the site file's.
	Pools map[Pool][]int
	// Routes is the table in force: the site's own until a plan is applied.
	Routes *Table
	// ServerRouters has an entry for each server that is known to rotate over these routers
	// for every client, and an empty entry for one known to be pinned. It overrides Site.ReturnPath.
	ServerRouters map[ServerID][]RouterID
}

// NewState returns a site that is idle and healthy.
func NewState(s *Site) *State {
	state := &State{
		Site:          s,
		Load:          make([]float64, s.Resources()),
		Streams:       make([]Streams, s.Resources()),
		Routers:       slices.Repeat([]RouterState{RouterUp}, len(s.Routers)),
		OSTs:          make([]OSTState, len(s.OSTs)),
		Pools:         map[Pool][]int{},
		Routes:        s.Routes,
		ServerRouters: map[ServerID][]RouterID{},
	}
	for id, ost := range s.OSTs {
		state.OSTs[id] = OSTState{Status: OSTActive, Server: ost.Server, Capacity: ost.Capacity, Free: -1}
	}
	return state
}

// Clone returns a copy whose slices and maps can be changed. Their values and the route table are shared.
func (s *State) Clone() *State {
	c := *s
	c.Load, c.Routers, c.OSTs = slices.Clone(s.Load), slices.Clone(s.Routers), slices.Clone(s.OSTs)
	c.Streams = slices.Clone(s.Streams)
	c.Pools, c.ServerRouters = maps.Clone(s.Pools), maps.Clone(s.ServerRouters)
	return &c
}

// CopyFrom is Clone, into the memory of a state that has been used before.
func (s *State) CopyFrom(other *State) {
	load, routers, osts := append(s.Load[:0], other.Load...), append(s.Routers[:0], other.Routers...), append(s.OSTs[:0], other.OSTs...)
	streams := append(s.Streams[:0], other.Streams...)
	*s = *other
	s.Load, s.Streams, s.Routers, s.OSTs = load, streams, routers, osts
	s.Pools, s.ServerRouters = maps.Clone(other.Pools), maps.Clone(other.ServerRouters)
}

// AddOSTLoad loads an OST, and with it the server and the storage controller that it is on now.
func (s *State) AddOSTLoad(ost OSTID, load float64) {
	var uses [3]Use
	for _, use := range s.StoragePath(uses[:0], ost) {
		s.Load[use.Resource] += load
	}
}

// Pool returns the OST indices of a pool.
func (s *State) Pool(fs *Filesystem, name string) ([]int, bool) {
	if indices, ok := s.Pools[Pool{fs.Name, name}]; ok {
		return indices, true
	}
	indices, ok := fs.Pools[name]
	return indices, ok
}
