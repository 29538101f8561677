package place

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// The numbers of processes up to which Crosby found each pattern to keep scaling on Kraken.
const (
	separateFilesScaleTo = 6000
	sharedFileScalesTo   = 4000
)

func (r *request) whyNoSteering(given string) string {
	var major, minor int
	_, err := fmt.Sscanf(r.site.ServerVersion, "%d.%d", &major, &minor)
	switch {
	case !r.spec.Steer:
		return ""
	case given != "":
		return given
	case len(r.site.Routers) == 0:
		return "the site has no routers to lend"
	case err == nil && (major < 2 || major == 2 && minor < 15):
		return "the servers run Lustre " + r.site.ServerVersion + ", and steering needs the UDSP rules of 2.15"
	case len(r.spec.Existing) > 0:
		return "for existing files only the nodes are chosen"
	case r.keepsComponents():
		return "it needs a plain layout; give a stripe_count to have one"
	case r.spec.Strategy != job.Best:
		return "strategy " + string(r.spec.Strategy) + " does not steer"
	}
	return ""
}

// warnings says where the job's own pattern will hold it back in ways that the model does not show.
func (r *request) warnings(a *job.Advice) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	_, sharing := r.fileRanks(0)
	count, size := len(a.Files[0].OSTs), a.Files[0].StripeSize
	switch {
	case !r.shared() && r.files > separateFilesScaleTo:
		warn("a file for each process stopped scaling at about %d processes on Kraken, as opens queued at the MDS, and this job has %d; "+
			"consider fewer writers that gather the others' data", separateFilesScaleTo, r.files)
	case sharing > sharedFileScalesTo:
		warn("a shared file stopped scaling at about %d processes on Kraken, and here %d share one; "+
			"consider several shared_files, or fewer writers", sharedFileScalesTo, sharing)
	case r.spec.Pattern == job.SingleWriter && count > 4 && !a.Existing:
		warn("on Kraken one process gained little from more than 4 OSTs, being itself the limit; " +
			"the model knows only the node's limit")
	}
	if a.Existing || len(a.Files[0].Components) > 0 {
		return warnings
	}
	if r.spec.StripeCount > 0 && len(r.given()) > 1 {
		warn("stripe_count replaces the progressive default with a plain layout; leave it out to have the whole layout chosen")
	}
	if r.fileSize() <= int64(count-1)*size {
		warn("the files are too small to put data on all %d stripes; lower stripe_count", count)
	}
	if !r.shared() {
		return warnings
	}
	turn := r.spec.BytesPerRank
	if r.spec.Strided {
		turn = r.spec.TransferSize
	}
	switch {
	case size%turn != 0 && turn%size != 0:
		warn("no stripe size that Lustre allows lines up with pieces of %d bytes, so ranks will contend for locks; "+
			"make them a multiple of 64KiB", turn)
	case r.spec.Strided && size > turn:
		warn("transfers of %s share stripes of %s, so ranks will contend for locks; make them a multiple of 64KiB", units.Size(turn), units.Size(size))
	case r.spec.Strided && sharing%count != 0 && count%sharing != 0:
		warn("%d stripes do not divide %d strided ranks, so each rank visits several OSTs; a count that does keeps each on one", count, sharing)
	}
	if r.files > 1 && sharesOSTs(a.Files) {
		warn("%d files of %d stripes cannot have OSTs of their own; lower shared_files or stripe_count", r.files, count)
	}
	return warnings
}

func sharesOSTs(files []job.File) bool {
	owner := map[int]int{}
	for i, file := range files {
		for _, ost := range file.OSTs {
			if other, ok := owner[ost]; ok && other != i {
				return true
			}
			owner[ost] = i
		}
	}
	return false
}

// noOSTs is the fault of a pool or file system in which no OST takes new files.
func (r *request) noOSTs(pool string) error {
	key, where := "filesystem", r.fs.Name
	if pool != "" {
		key, where = "pool", "pool "+r.fs.Name+"."+pool
	}
	var counts []string
	byReason := r.unusableByReason(pool)
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		counts = append(counts, fmt.Sprintf("%d %s", len(byReason[why]), why))
	}
	return cannotServe(key, "no OST of %s takes new files (%s); free some space, bring OSTs back, or choose another %s",
		where, cmp.Or(strings.Join(counts, ", "), "it has none"), key)
}

func (r *request) unusableByReason(pool string) map[string][]site.OSTID {
	byReason := map[string][]site.OSTID{}
	for _, ost := range r.members(pool) {
		if why := r.unusable(ost); why != "" {
			byReason[why] = append(byReason[why], ost)
		}
	}
	return byReason
}

// listed is how many resources of each sort an explanation names.
const listed = 5

func (r *request) explain(found result) *job.Explanation {
	e := &job.Explanation{Bound: found.bound.why}
	seconds := found.score.Total / found.score.Rate / found.score.Slowdown
	for _, use := range r.busiest(found.score, listed+1) {
		e.Busiest = append(e.Busiest, job.Busy{
			Resource: r.site.Describe(use.Resource), Share: min(use.seconds/seconds, 1),
			Available: use.Share / use.seconds, Load: r.state.Load[use.Resource],
		})
	}
	if found.baseline.plan != nil {
		e.DefaultBottleneck = r.bottleneck(found.baseline.score)
	}
	avoid := func(what, format string, args ...any) {
		e.Avoided = append(e.Avoided, job.Avoidance{What: what, Why: fmt.Sprintf(format, args...)})
	}
	planned := make(map[site.Resource]float64, len(found.score.Bytes))
	for _, use := range found.score.Bytes {
		planned[use.Resource] = use.Share
	}
	for _, use := range r.busiest(found.baseline.score, listed) {
		if use.seconds > seconds*(1+tolerance) {
			avoid(r.site.Describe(use.Resource), "it has %s left of %s; the default would send it %s and this plan sends %s",
				units.Rate(use.Share/use.seconds), units.Rate(r.state.Capacity(use.Resource, r.direction)),
				units.Size(int64(use.Share)), units.Size(int64(planned[use.Resource])))
		}
	}
	var down []site.NodeID
	for id, router := range r.site.Routers {
		if r.state.Routers[id] != site.RouterUp {
			down = append(down, router.Node)
		}
	}
	if len(down) > 0 {
		avoid("routers "+r.hostList(down[:min(len(down), 50)])+andMore(len(down)-50), "not up")
	}
	if len(r.spec.Existing) > 0 {
		return e
	}
	byReason := r.unusableByReason(r.pool)
	usable, slow := r.usable(r.pool), r.slowOSTs(r.pool)
	for i, fullness := range r.fullness(usable) {
		switch resource := r.site.Resource(site.KindOST, int(usable[i])); {
		case planned[resource] > 0:
		case slices.Contains(slow, usable[i]):
			byReason["slower than others"] = append(byReason["slower than others"], usable[i])
		case r.state.Load[resource] >= r.state.Capacity(resource, r.direction)/4:
			byReason["busy with other traffic"] = append(byReason["busy with other traffic"], usable[i])
		case fullness >= 0.1:
			byReason["fuller than others"] = append(byReason["fuller than others"], usable[i])
		}
	}
	for _, why := range slices.Sorted(maps.Keys(byReason)) {
		avoid(r.nameSome(byReason[why]), "%s", why)
	}
	return e
}

// timedUse is the bytes on a resource, and the time that they take with other jobs' load firm.
type timedUse struct {
	site.Use
	seconds float64
}

// busiest returns up to n of a score's resources, from its bottleneck down.
func (r *request) busiest(score Score, n int) []timedUse {
	uses := make([]timedUse, len(score.Bytes))
	for i, use := range score.Bytes {
		uses[i] = timedUse{use, use.Share / r.sharing.Available(use.Resource, score.Streams[i], site.Firm)}
	}
	slices.SortStableFunc(uses, func(a, b timedUse) int { return cmp.Compare(b.seconds, a.seconds) })
	return uses[:min(n, len(uses))]
}

func (r *request) nameSome(osts []site.OSTID) string {
	var indices []string
	for _, ost := range osts[:min(len(osts), 2*listed)] {
		indices = append(indices, strconv.Itoa(r.site.OSTs[ost].Index))
	}
	if len(osts) == 1 {
		return "OST " + indices[0]
	}
	return "OSTs " + strings.Join(indices, ", ") + andMore(len(osts)-len(indices))
}

func andMore(n int) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n)
}
