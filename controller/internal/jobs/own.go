package jobs

import (
	"slices"
	"unicode"

	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
)

// evidence is how a job's own traffic is known.
type evidence int

const (
	// byNetwork infers it from links and routers, or from nothing, since its servers have no agents.
	byNetwork evidence = iota
	// byServers infers it from its OSTs' loads, since job_stats has never shown the job.
	byServers
	// byJobStats reads it.
	byJobStats
)

// ownRate estimates how fast a job is moving data now.
func (m *Manager) ownRate(b *booking, seen *fleet.Observation) (float64, evidence) {
	booked, firstOST := b.plan.booked, m.site.Resource(site.KindOST, 0)
	covered := 0.0
	for _, use := range booked.osts {
		if seen.Fresh[use.Resource] {
			covered += use.Share
		}
	}
	if covered >= 0.5 && b.review.seen {
		if traffic := seen.Jobs[b.statsID]; traffic != nil {
			return traffic.Rate / min(covered, 1), byJobStats
		}
		return 0, byJobStats
	}

	// A job loads all of its resources together, each by its share, while others' traffic falls where it will.
	// So each measured resource suggests a rate for the job, and the median is believed.
	how, uses, suggested := byNetwork, booked.heavy, []float64{}
	if covered >= 0.5 {
		how, uses = byServers, booked.osts
	}
	for _, use := range uses {
		if !seen.Fresh[use.Resource] {
			continue
		}
		others := use.baseline
		if use.Resource >= firstOST && schedulerID(b.statsID) {
			others = max(others, seen.Claimed(site.OSTID(use.Resource-firstOST), func(id string) bool { return id != b.statsID && schedulerID(id) }))
		}
		if rate := max(0, seen.State.Load[use.Resource]-others) / use.Share; how == byServers || plausible(rate, booked) {
			suggested = append(suggested, rate)
		}
	}
	if len(suggested) == 0 {
		return 0, how
	}
	slices.Sort(suggested)
	return suggested[(len(suggested)-1)/2], how
}

// plausible reports whether a job could be moving data at this rate. The model is not exact, but it is not off by half.
func plausible(rate float64, f *footprint) bool { return rate <= 2*f.rate }

// schedulerID tells ids such as "4242" from those that Lustre makes up itself, such as "dd.1000".
func schedulerID(id string) bool { return id != "" && unicode.IsDigit(rune(id[0])) }

// ownTraffic is what is known of a job's traffic, copied out of one observation.
type ownTraffic struct {
	rate   float64
	booked *footprint
	byOST  map[site.OSTID]float64 // where job_stats or the OSTs' loads give it
	// written holds the layouts that the job may be using.
	written []*job.Advice
}

// noteOwn needs Manager.mu.
func (m *Manager) noteOwn(b *booking, seen *fleet.Observation) ownTraffic {
	own := ownTraffic{rate: b.review.ownRate, booked: b.plan.booked, written: append(slices.Clone(b.earlier), b.asMade())}
	fs := m.site.Filesystem(b.spec.Filesystem)
	if fs == nil || b.review.evidence == byNetwork {
		return own
	}
	own.byOST = map[site.OSTID]float64{}
	for _, id := range fs.OSTs {
		if rate := seen.RecentRate(b.statsID, id); rate > 0 {
			own.byOST[id] = rate
		}
	}
	if b.review.evidence == byServers && own.rate > 0 {
		for _, use := range own.booked.osts {
			_, id := m.site.Identify(use.Resource)
			own.byOST[site.OSTID(id)] = min(seen.State.Load[use.Resource], 2*own.rate*use.Share)
		}
	}
	return own
}

// load fills in, by resource, the most that the job can be putting there. It errs on the high side,
// since taking its own traffic for another's would move a job for nothing.
func (o ownTraffic) load(most []float64, state *site.State, spec job.Spec) {
	clear(most)
	for _, use := range o.booked.uses {
		most[use.Resource] = o.rate * use.Share
	}
	// A job's flows do not keep step: at the end of a phase only the slowest are left, and fill their link.
	explained := map[site.OSTID]bool{}
	for _, advice := range o.written {
		if len(o.byOST) == 0 || advice.Abstain {
			continue
		}
		for r, load := range o.loadUnder(state, spec, advice, explained) {
			most[r] = max(most[r], load)
		}
	}
	// The rest goes to files of Lustre's own choosing, from any of the job's nodes.
	stray := 0.0
	for ost, rate := range o.byOST {
		if !explained[ost] {
			stray += rate
		}
	}
	if stray > 0 {
		if score, err := place.EvaluateDefault(state, spec); err == nil {
			for _, use := range score.Bytes {
				most[use.Resource] += 2 * stray * use.Share / score.Total
			}
		}
	}
}

// loadUnder charges each OST's rate to every resource that any of its transfers crosses, and marks those OSTs.
func (o ownTraffic) loadUnder(state *site.State, spec job.Spec, advice *job.Advice, explained map[site.OSTID]bool) map[site.Resource]float64 {
	transfers, err := place.Transfers(state, spec, advice)
	if err != nil {
		return nil
	}
	transfers = slices.DeleteFunc(transfers, func(t place.Transfer) bool { return o.byOST[t.OST] == 0 })
	slices.SortFunc(transfers, func(a, b place.Transfer) int { return int(a.OST-b.OST)<<32 + int(a.Node-b.Node) })
	transfers = slices.CompactFunc(transfers, func(a, b place.Transfer) bool { return a.OST == b.OST && a.Node == b.Node })

	direction := site.Write
	if site.Direction(spec.Direction) == site.Read {
		direction = site.Read
	}
	tracer, load := site.Tracer{State: state}, map[site.Resource]float64{}
	shares := map[site.Resource]float64{} // of one OST's traffic
	var path []site.Use
	for i, t := range transfers {
		path, _ = tracer.NetworkPath(path[:0], t.Node, state.OSTs[t.OST].Server, direction, t.Steered)
		for _, use := range state.StoragePath(path, t.OST) {
			shares[use.Resource] += use.Share
		}
		if i+1 == len(transfers) || transfers[i+1].OST != t.OST {
			for r, share := range shares {
				load[r] += min(share, 1) * o.byOST[t.OST]
			}
			clear(shares)
			explained[t.OST] = true
		}
	}
	return load
}
