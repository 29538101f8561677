package ledger

import (
	"cmp"
	"slices"
	"time"
	"unicode"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// A job's own traffic is in the measured loads with everybody else's. It must be told apart, since it is no reason
// to move the job, and since what shows in the counters must not be promised as well.

// source says how a job's own traffic is known.
type source int

const (
	// fromNetwork infers it from links and routers, or from nothing, since its servers do not report.
	fromNetwork source = iota
	// fromServers infers it from its OSTs' loads, since job_stats has never shown the job.
	fromServers
	// fromJobStats reads it.
	fromJobStats
)

// traffic is how fast a job is moving data, as of the last snapshot.
type traffic struct {
	rate   float64
	source source
	// inJobStats is the booking's part of its job's rate there.
	inJobStats float64
}

// creditJobStats gives each booking its part of what job_stats shows of its job.
func (l *Ledger) creditJobStats(now time.Time, elapsed time.Duration) {
	// Only one user's bookings share their bytes, or naming another's job would take bytes from it.
	type key struct {
		user                user
		statsID, filesystem string
	}
	s, groups := l.snapshot, map[key][]*booking{}
	for _, b := range l.running {
		wasBusy, isBusy := b.traffic.inJobStats > 0, s.Jobs[b.StatsID] != nil
		if wasBusy {
			b.BusySeconds, b.lastActive = b.BusySeconds+elapsed.Seconds(), now
			b.saveWithin(now, saveEvery)
		}
		if wasBusy != isBusy {
			b.saveWithin(now, saveSoon)
		}
		b.traffic.inJobStats = 0
		if isBusy || s.Moved[b.StatsID] != nil {
			k := key{userOf(b.Owner), b.StatsID, b.Spec.Filesystem}
			groups[k] = append(groups[k], b)
		}
	}
	for k, group := range groups {
		l.split(group, s.Jobs[k.statsID], func(b *booking, read, write float64) { b.traffic.inJobStats += read + write })
		l.split(group, s.Moved[k.statsID], func(b *booking, read, write float64) {
			b.Moved, b.Read, b.Written = b.Moved+uint64(read+write+0.5), b.Read+uint64(read+0.5), b.Written+uint64(write+0.5)
		})
	}
}

// split shares a job's I/O on one file system among its bookings there. What is read or written on an OST goes
// to the bookings that were to read or write there, by the bytes planned. The rest is shared evenly.
func (l *Ledger) split(group []*booking, all []telemetry.IO, give func(b *booking, read, write float64)) {
	type key struct {
		ost       site.OSTID
		direction site.Direction
	}
	// eachUse visits the bytes that each booking planned for each OST. A booking that is alone gets all, and needs no visit.
	eachUse := func(visit func(b *booking, k key, bytes float64)) {
		for _, b := range group {
			if f := b.footprint; f != nil && len(group) > 1 && len(all) > 0 {
				for _, use := range f.osts {
					visit(b, key{ostOf(l.site, use.resource), f.direction}, float64(use.share)*f.Total)
				}
			}
		}
	}
	planned, asPlanned := map[key]float64{}, map[key]float64{}
	eachUse(func(_ *booking, k key, bytes float64) { planned[k] += bytes })
	count := func(k key, amount float64, unplanned *float64) {
		if len(planned) > 0 && planned[k] > 0 {
			asPlanned[k] += amount
		} else {
			*unplanned += amount
		}
	}
	var otherReads, otherWrites float64
	for _, io := range all {
		if l.site.Filesystems[l.site.OSTs[io.OST].Filesystem].Name == group[0].Spec.Filesystem {
			count(key{io.OST, site.Read}, io.Read, &otherReads)
			count(key{io.OST, site.Write}, io.Write, &otherWrites)
		}
	}
	eachUse(func(b *booking, k key, bytes float64) {
		if amount := asPlanned[k] * bytes / planned[k]; k.direction == site.Read {
			give(b, amount, 0)
		} else {
			give(b, 0, amount)
		}
	})
	for _, b := range group {
		give(b, otherReads/float64(len(group)), otherWrites/float64(len(group)))
	}
}

// countStreams returns the streams in each OST's measured load.
func (l *Ledger) countStreams() []site.Streams {
	count, streams := l.streamCounter(nil), make([]site.Streams, len(l.snapshot.OSTs))
	for id := range streams {
		streams[id] = count(site.OSTID(id))
	}
	return streams
}

// streamsWithout returns Ledger.ostStreams with one booking left out, so that its job is not its own rival.
// Only the job's OSTs are counted again, since this runs on the loop for every review.
func (l *Ledger) streamsWithout(own *booking) []site.Streams {
	count, streams := l.streamCounter(own), slices.Clone(l.ostStreams)
	for _, use := range own.footprint.osts {
		id := ostOf(l.site, use.resource)
		streams[id] = count(id)
	}
	return streams
}

// streamCounter returns a function that counts an OST's streams, and must be given OSTs in rising order. Where a
// server knows only which jobs it serves, their bookings tell from how many nodes. One booking may be left out.
func (l *Ledger) streamCounter(except *booking) func(site.OSTID) site.Streams {
	// For each job, unseen holds what is left of its bookings' uses of OSTs, which are in rising order too.
	s, unseen := l.snapshot, map[string][][]resourceUse{}
	for _, b := range l.running {
		if _, promised := b.promise(); promised && b != except && s.Jobs[b.StatsID] != nil {
			unseen[b.StatsID] = append(unseen[b.StatsID], b.footprint.osts)
		}
	}
	return func(id site.OSTID) site.Streams {
		r := l.site.Resource(site.KindOST, int(id))
		return s.OSTs[id].CountStreams(func(statsID string) (nodes float64) {
			bookings := unseen[statsID]
			for i, uses := range bookings {
				for len(uses) > 0 && uses[0].resource < r {
					uses = uses[1:]
				}
				bookings[i] = uses
				if len(uses) > 0 && uses[0].resource == r {
					nodes += float64(uses[0].streams)
				}
			}
			return nodes
		})
	}
}

// medianOf is how many of a job's resources, evenly spaced, are enough to estimate its rate from.
const medianOf = 64

// ownRate estimates how fast a job is moving data now.
func (l *Ledger) ownRate(b *booking) (float64, source) {
	// Covered is the share of the job's bytes that go to OSTs whose servers report.
	s, f, covered := l.snapshot, b.footprint, 0.0
	for _, use := range f.osts {
		if s.Fresh(use.resource) {
			covered += float64(use.share)
		}
	}
	from, uses := fromNetwork, f.uses
	switch {
	case covered >= 0.5 && (b.Moved > 0 || s.Jobs[b.StatsID] != nil):
		return b.traffic.inJobStats / min(covered, 1), fromJobStats
	case covered >= 0.5:
		from, uses = fromServers, f.osts
	}
	// A job loads all of its resources together, each by its share, while others' traffic falls where it will.
	// So each measured resource suggests a rate for the job, and the median is believed.
	suggested := make([]float64, 0, medianOf)
	for i := 0; i < len(uses); i++ {
		use := uses[i]
		if l.loads[use.resource] == unmeasured {
			continue
		}
		others := float64(use.baseline)
		if ost := ostOf(l.site, use.resource); ost >= 0 && schedulerID(b.StatsID) {
			others = max(others, scheduled(s.OSTs[ost].Jobs))
		}
		if rate := max(0, float64(l.loads[use.resource])-others) / float64(use.share); from == fromServers || f.plausible(rate) {
			suggested = append(suggested, rate)
		}
		i += len(uses) / medianOf
	}
	if len(suggested) == 0 {
		return 0, from
	}
	slices.Sort(suggested)
	return suggested[(len(suggested)-1)/2], from
}

// plausible reports whether a job could be moving data at this rate. The model is not exact, but it is not off by half.
func (f *footprint) plausible(rate float64) bool { return rate <= 2*f.alone }

// schedulerID tells ids such as "4242" from those that Lustre makes up itself, such as "dd.1000".
func schedulerID(id string) bool { return id != "" && unicode.IsDigit(rune(id[0])) }

// scheduled sums the rates of the jobs that job_stats knows by their scheduler's id.
func scheduled(jobs []telemetry.JobRate) (rate float64) {
	for _, j := range jobs {
		if schedulerID(j.ID) {
			rate += j.Read + j.Write
		}
	}
	return rate
}

// ownLoad returns the most that a job can be putting on each resource. It errs on the high side,
// since taking its own traffic for another's would move a job for nothing.
func (r *review) ownLoad(s *telemetry.Snapshot, written []*job.Advice) map[site.Resource]float64 {
	most, byOST := map[site.Resource]float64{}, r.ratesByOST(s)
	if r.traffic.rate > 0 {
		for _, use := range r.footprint.uses {
			most[use.resource] = r.traffic.rate * float64(use.share)
		}
	}
	// A job's streams do not keep step: at the end of a phase only the slowest are left, and fill their link.
	explained := map[site.OSTID]bool{}
	for _, advice := range written {
		if len(byOST) > 0 && !advice.Abstain {
			for resource, load := range loadUnder(s.State, r.Spec, advice, byOST, explained) {
				most[resource] = max(most[resource], load)
			}
		}
	}
	// The rest goes to files of Lustre's own choosing, from any of the job's nodes.
	stray := 0.0
	for ost, rate := range byOST {
		if !explained[ost] {
			stray += rate
			for _, use := range s.State.StoragePath(nil, ost) {
				most[use.Resource] += rate
			}
		}
	}
	if stray > 0 {
		usual, _ := place.EvaluateDefault(s.State, r.Spec) // After an error there are no paths to charge.
		for _, use := range usual.Bytes {                  // Those files may lie less evenly than the model's, so the charge is doubled.
			most[use.Resource] += 2 * stray * use.Share / usual.Total
		}
	}
	return most
}

// ratesByOST returns the job's recent rate on each OST, where its servers report.
func (r *review) ratesByOST(s *telemetry.Snapshot) map[site.OSTID]float64 {
	rates, machine := map[site.OSTID]float64{}, s.State.Site
	switch fs := machine.Filesystem(r.Spec.Filesystem); {
	case r.traffic.source == fromJobStats:
		for _, id := range fs.OSTs {
			for _, jobs := range [][]telemetry.JobRate{s.OSTs[id].Jobs, s.OSTs[id].EarlierJobs} {
				if at := slices.IndexFunc(jobs, func(j telemetry.JobRate) bool { return j.ID == r.StatsID }); at >= 0 {
					rates[id] = max(rates[id], jobs[at].Read+jobs[at].Write)
				}
			}
		}
	case r.traffic.source == fromServers && r.traffic.rate > 0:
		for _, use := range r.footprint.osts {
			rates[ostOf(machine, use.resource)] = min(s.State.Load[use.resource], 2*r.traffic.rate*float64(use.share))
		}
	}
	return rates
}

// loadUnder charges each OST's rate to every resource that the advice's transfers to it cross, and marks those OSTs.
func loadUnder(state *site.State, spec job.Spec, advice *job.Advice, byOST map[site.OSTID]float64, explained map[site.OSTID]bool) map[site.Resource]float64 {
	transfers, _ := place.Transfers(state, spec, advice) // Advice that no longer fits the site explains nothing.
	transfers = slices.DeleteFunc(transfers, func(t place.Transfer) bool { return byOST[t.OST] == 0 })
	slices.SortFunc(transfers, func(a, b place.Transfer) int { return cmp.Or(cmp.Compare(a.OST, b.OST), cmp.Compare(a.Node, b.Node)) })
	transfers = slices.CompactFunc(transfers, func(a, b place.Transfer) bool { return a.OST == b.OST && a.Node == b.Node })

	tracer, load := site.Tracer{State: state}, map[site.Resource]float64{}
	shares := map[site.Resource]float64{} // of one OST's traffic
	var path []site.Use
	for i, t := range transfers {
		path, _ = tracer.NetworkPath(path[:0], t.Node, state.OSTs[t.OST].Server, direction(spec), t.Steered)
		for _, use := range state.StoragePath(path, t.OST) {
			shares[use.Resource] += use.Share
		}
		if i+1 == len(transfers) || transfers[i+1].OST != t.OST {
			for r, share := range shares {
				load[r] += min(share, 1) * byOST[t.OST]
			}
			clear(shares)
			explained[t.OST] = true
		}
	}
	return load
}
