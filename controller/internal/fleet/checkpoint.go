package fleet

import (
	"time"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// checkpoint is the stored form of what agents have reported. It lets a new leader advise before they
// are all back, and keeps an OST's fault known. Ports are left out: their loads are those of finished phases.
type checkpoint struct {
	Time    time.Time          `json:"time"`
	Links   []savedLink        `json:"links,omitempty"`
	Routers map[string]float64 `json:"routers,omitempty"`
	OSTs    []savedOST         `json:"osts,omitempty"`
	Pools   []savedPool        `json:"pools,omitempty"`
}

type savedLink struct {
	At        []int   `json:"at"`
	Direction string  `json:"direction"`
	Load      float64 `json:"load"`
}

type savedOST struct {
	Filesystem string `json:"filesystem"`
	Index      int    `json:"index"`
	// Server is set after a failover.
	Server   string           `json:"server,omitempty"`
	Capacity int64            `json:"capacity,omitempty"`
	Free     int64            `json:"free"`
	Load     float64          `json:"load,omitempty"`
	Faults   []savedTestimony `json:"faults,omitempty"`
}

type savedTestimony struct {
	Witness string         `json:"witness"` // server, metadata or client
	By      string         `json:"by"`
	Status  site.OSTStatus `json:"status"`
}

type savedPool struct {
	Filesystem string `json:"filesystem"`
	Name       string `json:"name"`
	OSTs       []int  `json:"osts"`
}

// notable is the share of a link's bandwidth below which its load is not worth storing.
const notable = 0.1

func (f *Fleet) checkpoint(now moment) *checkpoint {
	s := f.site
	saved := &checkpoint{Time: time.Now().UTC(), Routers: map[string]float64{}}
	for link := range fabric.Link(s.Fabric.Links()) {
		if load := f.load[link]; load > notable*s.Fabric.Bandwidth(link) && f.heard[link].within(fresh, now) {
			from, _ := s.Fabric.Ends(link)
			saved.Links = append(saved.Links, savedLink{s.Fabric.Coordinates(from), s.Fabric.Direction(link), load})
		}
	}
	for id, router := range s.Routers {
		if r := s.Resource(site.KindRouter, id); f.load[r] > 0 && f.heard[r].within(fresh, now) {
			saved.Routers[router.Name] = f.load[r]
		}
	}
	for id, described := range s.OSTs {
		o := &f.osts[id]
		entry := savedOST{Filesystem: s.Filesystems[described.Filesystem].Name, Index: described.Index, Capacity: o.capacity, Free: o.free}
		if o.server != described.Server {
			entry.Server = s.Servers[o.server].Name
		}
		if o.heard.within(fresh, now) {
			entry.Load = o.load
		}
		if o.status != site.OSTActive {
			entry.Faults = o.faults()
		}
		if entry.Server != "" || entry.Free >= 0 || entry.Load > 0 || entry.Faults != nil {
			saved.OSTs = append(saved.OSTs, entry)
		}
	}
	for pool, indices := range f.pools {
		saved.Pools = append(saved.Pools, savedPool{pool.Filesystem, pool.Name, indices})
	}
	return saved
}

func (o *ost) faults() (faults []savedTestimony) {
	add := func(witness string, testimonies ...testimony) {
		for _, t := range testimonies {
			if t.bad() {
				faults = append(faults, savedTestimony{witness, t.by, t.status})
			}
		}
	}
	add("server", o.fromServer)
	add("metadata", o.fromMetadata...)
	if o.unreachable.at > o.fromClient.at {
		add("client", o.unreachable)
	} else {
		add("client", o.fromClient)
	}
	return faults
}

// restore takes a checkpoint's loads as remembered, never as fresh, so they shape new plans but move no job.
func (f *Fleet) restore(saved *checkpoint) {
	s, now := f.site, f.now()
	then := now - moment(min(max(time.Since(saved.Time), fresh+time.Second), 2*remembered))
	for _, link := range saved.Links {
		if place, err := s.Fabric.Locate(link.At); err == nil {
			if id, ok := s.Fabric.LinkFrom(place, link.Direction); ok && s.Fabric.Bandwidth(id) > 0 { // a new site may have it down
				f.load[id], f.heard[id] = link.Load, then
			}
		}
	}
	for name, load := range saved.Routers {
		if id, ok := s.Router(name); ok {
			r := s.Resource(site.KindRouter, int(id))
			f.load[r], f.heard[r] = load, then
		}
	}
	for _, entry := range saved.OSTs {
		if fs := s.Filesystem(entry.Filesystem); fs != nil {
			if id, ok := s.OST(fs, entry.Index); ok {
				f.restoreOST(&f.osts[id], entry, then)
				f.osts[id].status = f.osts[id].verdict(now)
			}
		}
	}
	for _, pool := range saved.Pools {
		if s.Filesystem(pool.Filesystem) != nil {
			f.pools[site.Pool{Filesystem: pool.Filesystem, Name: pool.Name}] = pool.OSTs
		}
	}
}

func (f *Fleet) restoreOST(o *ost, entry savedOST, then moment) {
	if id, ok := f.site.Server(entry.Server); ok && f.site.Servers[id].Bandwidth > 0 {
		o.server = id
	}
	o.capacity, o.free, o.load, o.heard = entry.Capacity, entry.Free, entry.Load, then
	for _, fault := range entry.Faults {
		switch t := (testimony{fault.Status, fault.By, then}); {
		case fault.Witness == "server":
			o.fromServer = t
		case fault.Witness == "metadata":
			o.fromMetadata = append(o.fromMetadata, t)
		case fault.Status == site.OSTInactive:
			o.unreachable = t
		default:
			o.fromClient = t
		}
	}
}
