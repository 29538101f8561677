package history

import (
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// The faults in this file do not show in a job's traffic while they hold it back, so they are matched with
// what the job used just before.

const (
	// recentUse is the least time for which a job's use of an OST is remembered. The most is twice that.
	recentUse = time.Minute
	// routerTimeouts is how long after a router's loss requests may still be waiting to be sent again.
	routerTimeouts = 2 * time.Minute
)

// IsMDT reports whether a hold's subject is an MDT.
func IsMDT(subject string) bool {
	target, _ := lustre.ParseTarget(subject)
	return target.Kind == lustre.KindMDT
}

// ostSet is a set of OSTIDs.
type ostSet []uint64

func (s ostSet) has(id site.OSTID) bool { return len(s) > 0 && s[id/64]&(1<<(id%64)) != 0 }

type ostWatch struct {
	slow, lost bool
	// returned is when it last came back into service.
	returned time.Time
}

// noteUse takes a job's traffic on an OST. If that has only just returned, the job was waiting for it all along.
func (d *diagnosis) noteUse(j *openJob, id site.OSTID) {
	if j.recent[0] == nil {
		j.recent[0] = make(ostSet, (len(d.osts)+63)/64)
	}
	j.recent[0][id/64] |= 1 << (id % 64)
	returned := d.osts[id].returned
	if returned.IsZero() || d.now.Sub(returned) > recentUse {
		return
	}
	for i := range j.Holds {
		if h := &j.Holds[i]; h.Kind == LostOST && h.Unsure && h.Subject == d.ostNames[id] {
			h.To, h.Seconds, h.Unsure = returned, returned.Sub(h.From).Seconds(), false
		}
	}
}

// watchOSTs tells the recent users of an OST that it is out of service, or has been found slow. That takes
// a while, and a short job may be over by then.
func (d *diagnosis) watchOSTs() {
	if d.now.Sub(d.rotated) >= recentUse {
		d.rotated = d.now
		for _, j := range d.open {
			j.recent = [2]ostSet{nil, j.recent[0]}
		}
	}
	var lost, foundSlow []site.OSTID
	for i, was := range d.osts {
		id, is := site.OSTID(i), &d.osts[i]
		is.slow, is.lost = d.s.OSTs[id].Health.Verdict == osthealth.Slow, d.s.State.OSTs[id].Status == site.OSTInactive
		if is.lost {
			lost = append(lost, id)
		} else if was.lost {
			is.returned = d.now
		}
		if is.slow && !was.slow {
			foundSlow = append(foundSlow, id)
		}
	}
	if len(lost)+len(foundSlow) == 0 {
		return
	}
	for _, j := range d.open {
		used := func(id site.OSTID) bool { return j.recent[0].has(id) || j.recent[1].has(id) }
		// A server that fails takes many OSTs with it, and one of them tells the story.
		if at := slices.IndexFunc(lost, used); at >= 0 {
			d.note(j, Hold{Kind: LostOST, Subject: d.ostNames[lost[at]], Severity: 1, Unsure: true})
		}
		for _, id := range foundSlow {
			if health := &d.s.OSTs[id].Health; used(id) {
				seconds := min(j.BusySeconds, 10)
				j.hold(Hold{
					Kind: SlowOST, Subject: d.ostNames[id], Detail: health.Reason, Severity: 1 - 1/health.Slowness, Figure: health.Slowness,
					From: j.Last.Add(-time.Duration(seconds * float64(time.Second))), To: j.Last, Seconds: seconds, Unsure: true,
				})
				d.jobsSaving.changed = true
			}
		}
	}
}

type routerWatch struct {
	// lost is when it went out of service unasked, and is zero while it is not. Clients are those that preferred it then.
	lost    time.Time
	clients site.NodeSet
}

// watchRouters returns, for each net, the lost routers that still hold its traffic back: by timeouts at first,
// and later if the others cannot carry it all.
func (d *diagnosis) watchRouters() (lost [][]site.RouterID) {
	state := d.s.State
	for i, is := range state.Routers {
		id, watch := site.RouterID(i), &d.routers[i]
		if is != site.RouterDown && is != site.RouterSuspect {
			*watch = routerWatch{}
			continue
		}
		if watch.lost.IsZero() {
			*watch = routerWatch{d.now, clientsOf(state, id)}
			// A new leader must not take an old loss for a new one.
			if event := d.lasting[eventKey{routerNotUp, d.site.Routers[id].Name}]; event != nil {
				watch.lost = event.Time
			}
		}
		for _, net := range d.site.Routers[id].Nets {
			var load, capacity float64
			for _, other := range d.site.Nets[net].Routers {
				if state.Routers[other] == site.RouterUp {
					load, capacity = load+state.Load[d.site.Resource(site.KindRouter, int(other))], capacity+d.site.Routers[other].Bandwidth
				}
			}
			if d.now.Sub(watch.lost) < routerTimeouts || load >= full*capacity {
				if lost == nil {
					lost = make([][]site.RouterID, len(d.site.Nets))
				}
				lost[net] = append(lost[net], id)
			}
		}
	}
	return lost
}

// clientsOf returns the nodes that have no better route to some net than through a router.
func clientsOf(state *site.State, router site.RouterID) site.NodeSet {
	clients := site.NewNodeSet(len(state.Site.Nodes))
	for _, rows := range state.Routes.Rows {
		for _, row := range rows {
			if !slices.Contains(row.Routers, router) {
				continue
			}
			preferring := slices.Clone(row.Clients)
			for _, better := range rows {
				for i := 0; better.Priority < row.Priority && i < min(len(preferring), len(better.Clients)); i++ {
					preferring[i] &^= better.Clients[i]
				}
			}
			for i, word := range preferring {
				clients[i] |= word
			}
		}
	}
	return clients
}

func (d *diagnosis) onLostRouters() {
	lost := d.watchRouters()
	if lost == nil {
		return
	}
	for _, p := range d.m.parts {
		j, net, found := d.jobs[p.job], d.site.Servers[d.m.servers[p.ost]].Net, &d.found[p.job].lostRouter
		if j == nil || net == site.None || found.Kind != "" {
			continue
		}
		// Only a booking tells where a job runs.
		at := slices.IndexFunc(lost[net], func(id site.RouterID) bool { return j.nodes == "" || d.routesThrough(j, id) })
		if at >= 0 {
			id := lost[net][at]
			*found = Hold{Kind: LostRouter, Subject: d.site.Routers[id].Name, Detail: d.routerReason(d.s, id), Severity: 0.7, Unsure: j.nodes == ""}
		}
	}
}

func (d *diagnosis) routesThrough(j *openJob, router site.RouterID) bool {
	uses, known := j.uses[router]
	if !known {
		// The ledger has checked the list.
		_ = hostlist.Each(j.nodes, func(name []byte) {
			id, found := d.site.Node(string(name))
			uses = uses || found && d.routers[router].clients.Has(id)
		})
		if j.uses == nil {
			j.uses = map[site.RouterID]bool{}
		}
		j.uses[router] = uses
	}
	return uses
}

// routerReason says why a router left service. What is said of it later, as it recovers, would hide that.
func (h *History) routerReason(s *Sample, id site.RouterID) string {
	state := s.State.Routers[id]
	reason := string(state)
	// An earlier drain explains no fault, and its note is not for users.
	recovering := func(e *Event) bool { return state == site.RouterSuspect && !strings.HasPrefix(e.Reason, "drain") }
	if e := h.lasting[eventKey{routerNotUp, h.site.Routers[id].Name}]; e != nil && (strings.HasPrefix(e.Reason, reason+": ") || recovering(e)) {
		return e.Reason
	}
	if int(id) < len(s.RouterReasons) && s.RouterReasons[id] != "" {
		reason += ": " + s.RouterReasons[id]
	}
	return reason
}
