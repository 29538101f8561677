package telemetry

import (
	"time"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// Checkpoint is the stored form, as JSON, of what agents have reported. It lets a new leader advise before they
// are all back, and keeps an OST's fault known. Ports are left out, since their loads are those of finished phases.
type Checkpoint struct {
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
	Filesystem string           `json:"filesystem"`
	Index      int              `json:"index"`
	Server     string           `json:"server,omitempty"` // set after a failover
	Capacity   int64            `json:"capacity,omitempty"`
	Free       int64            `json:"free"`
	Load       float64          `json:"load,omitempty"`
	Faults     []savedFault     `json:"faults,omitempty"`
	Medium     osthealth.Medium `json:"medium,omitempty"`
	// Marked says that the fault "degraded" is ostler's own mark.
	Marked bool             `json:"marked,omitempty"`
	Health osthealth.Memory `json:"health,omitzero"`
}

type savedFault struct {
	Source Source         `json:"witness"`
	By     string         `json:"by"`
	Status site.OSTStatus `json:"status"`
}

type savedPool struct {
	Filesystem string `json:"filesystem"`
	Name       string `json:"name"`
	OSTs       []int  `json:"osts"`
}

// notable is the share of a link's bandwidth below which its load is not worth storing.
const notable = 0.1

// Checkpoint returns what the next leader should know. It shares nothing that the tracker changes.
func (t *Tracker) Checkpoint(now time.Time) *Checkpoint {
	s, oldest := t.site, now.Sub(t.epoch)-freshFor
	saved := &Checkpoint{Time: now.UTC(), Routers: map[string]float64{}}
	for link := range fabric.Link(s.Fabric.Links()) {
		if t.measuredAt[link] >= oldest && t.load[link] > notable*t.bandwidth[link] {
			from, _ := s.Fabric.Ends(link)
			saved.Links = append(saved.Links, savedLink{s.Fabric.Coordinates(from), s.Fabric.Direction(link), t.load[link]})
		}
	}
	for id, router := range s.Routers {
		if r := s.Resource(site.KindRouter, id); t.measuredAt[r] >= oldest && t.load[r] > 0 {
			saved.Routers[router.Name] = t.load[r]
		}
	}
	for id, described := range s.OSTs {
		o := &t.osts[id]
		entry := savedOST{Filesystem: s.Filesystems[described.Filesystem].Name, Index: described.Index, Capacity: o.Capacity, Free: o.Free}
		entry.Medium, entry.Marked, entry.Health = o.medium, o.Degraded == osthealth.Marked, t.health.Memory(site.OSTID(id))
		if o.Server != described.Server {
			entry.Server = s.Servers[o.Server].Name
		}
		if within(o.measuredAt, freshFor, now) {
			entry.Load = o.Read + o.Write
		}
		if o.Status != site.OSTActive {
			entry.Faults = o.faults()
		}
		if entry.Server != "" || entry.Free >= 0 || entry.Load > 0 || entry.Faults != nil || entry.Health != (osthealth.Memory{}) {
			saved.OSTs = append(saved.OSTs, entry)
		}
	}
	for pool, indices := range t.pools {
		saved.Pools = append(saved.Pools, savedPool{pool.Filesystem, pool.Name, indices})
	}
	return saved
}

// faults lists the reports that stand against an OST, so that the next leader weighs them as this one did.
func (o *ost) faults() (faults []savedFault) {
	add := func(source Source, claims ...statusClaim) {
		for _, s := range claims {
			if s.bad() {
				faults = append(faults, savedFault{source, s.by, s.status})
			}
		}
	}
	add(FromServer, o.fromServer)
	add(FromMetadata, o.fromMetadata...)
	if o.unreached.at.After(o.reached.at) {
		add(FromClient, o.unreached)
	} else {
		add(FromClient, o.reached)
	}
	return faults
}

// Restore takes an earlier leader's checkpoint into a new tracker, and drops whatever is no longer in the site.
// Its loads count as remembered and never as fresh, so they shape new plans but move no job.
func (t *Tracker) Restore(now time.Time, saved *Checkpoint) {
	s, then := t.site, now.Add(-min(max(now.Sub(saved.Time), freshFor+time.Second), 2*rememberFor))
	for _, link := range saved.Links {
		place, err := s.Fabric.Locate(link.At)
		if err != nil {
			continue
		}
		if id, ok := s.Fabric.LinkFrom(place, link.Direction); ok && t.bandwidth[id] > 0 { // A new site may have it down.
			t.load[id], t.measuredAt[id] = link.Load, then.Sub(t.epoch)
		}
	}
	for name, load := range saved.Routers {
		if id, ok := s.Router(name); ok {
			r := s.Resource(site.KindRouter, int(id))
			t.load[r], t.measuredAt[r] = load, then.Sub(t.epoch)
		}
	}
	for _, entry := range saved.OSTs {
		if fs := s.Filesystem(entry.Filesystem); fs != nil {
			if id, ok := s.OST(fs, entry.Index); ok {
				t.restoreOST(&t.osts[id], entry, then)
				t.health.Restore(now, id, entry.Health)
				t.osts[id].Status = t.osts[id].weighSources(now)
			}
		}
	}
	for _, pool := range saved.Pools {
		if s.Filesystem(pool.Filesystem) != nil {
			t.pools[site.Pool{Filesystem: pool.Filesystem, Name: pool.Name}] = pool.OSTs
		}
	}
	t.judgeOSTs(now)
}

func (t *Tracker) restoreOST(o *ost, entry savedOST, then time.Time) {
	if id, ok := t.site.Server(entry.Server); ok && t.site.Servers[id].Bandwidth > 0 {
		o.Server = id
	}
	// Plans use only the sum of reads and writes, so the checkpoint does not tell them apart.
	o.Capacity, o.Free, o.Write, o.measuredAt, o.medium = entry.Capacity, entry.Free, entry.Load, then, entry.Medium
	if entry.Marked {
		o.Degraded = osthealth.Marked
	}
	for _, fault := range entry.Faults {
		switch seen := (statusClaim{fault.Status, fault.By, then}); {
		case fault.Source == FromServer:
			o.fromServer = seen
		case fault.Source == FromMetadata:
			o.fromMetadata = append(o.fromMetadata, seen)
		case fault.Status == site.OSTInactive:
			o.unreached = seen
		default:
			o.reached = seen
		}
	}
}
