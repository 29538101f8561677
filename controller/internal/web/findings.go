package web

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// saturated is the share of its capacity at which a resource holds jobs back.
	saturated = 0.95
	// namedInAGroup is how many of a group of like findings are named.
	namedInAGroup = 4
)

// finding is something that is wrong, or that is unknown and could be.
type finding struct {
	kind    string
	subject cell
	detail  string
	// event tells since when, whom it hurts and what ostler did, if the history has it.
	event *pb.Event
}

// gravity lists the kinds of finding that come first, the gravest first.
var gravity = []string{"router-not-up", "failover", "slow-ost", "ost-unusable", "ost-nearly-full", "ost-marked", "frozen"}

// kindWords has a few words for each kind of finding, event and cause.
var kindWords = map[string]string{
	"router-not-up": "not up", "failover": "failover", "slow-ost": "slow", "ost-unusable": "takes no new files", "ost-nearly-full": "nearly full",
	"ost-marked": "marked degraded", "saturated": "at full load", "lost-ost": "lost OST", "lost-router": "lost router",
}

func inWords(kind string) string { return cmp.Or(kindWords[kind], strings.ReplaceAll(kind, "-", " ")) }

// judge gathers the findings of the time that is shown, and sums them up in the verdict.
func (v *view) judge(eventsErr error) {
	unlisted := 0
	if v.past {
		for _, e := range v.lasting {
			v.findings = append(v.findings, finding{e.GetKind(), linked(v.eventSubject(e)), v.reason(e.GetKind(), e.GetReason()), e})
		}
	} else {
		unlisted = int(v.status.GetFindingCount()) - len(v.status.GetFindings())
		v.findInStatus()
		v.findInRoutes()
	}
	v.findSaturated()
	slices.SortStableFunc(v.findings, func(a, b finding) int {
		// A kind that is not listed has the index -1, which is the largest unsigned number.
		return cmp.Compare(uint(slices.Index(gravity, a.kind)), uint(slices.Index(gravity, b.kind)))
	})
	wrong := len(v.findings) + unlisted
	if unlisted > 0 {
		v.find("unlisted", words(count(unlisted)+" more"), "see the lists of OSTs and routers, and “ostler agents --troubled”")
	}
	unheard := v.findUnknown()
	if eventsErr != nil {
		unheard = append(unheard, "the history")
	}
	switch {
	case wrong > 0:
		first := v.findings[0]
		v.Level, v.Verdict = "ill", fmt.Sprintf("%s: %s", first.subject.text(), inWords(first.kind))
		if wrong > 1 {
			v.Verdict = fmt.Sprintf("%s things need attention. First, %s", count(wrong), v.Verdict)
		}
	case len(unheard) > 0:
		v.Level, v.Verdict = "unknown", "Unknown: no word from "+strings.Join(unheard, " and ")
	case v.past:
		v.Level, v.Verdict = "well", "No fault is on record"
	default:
		v.Level, v.Verdict = "well", "All is well"
	}
	if v.past {
		v.Verdict = "At " + v.clock(v.when) + " · " + v.Verdict
	}
}

func (v *view) find(kind string, subject cell, detail string) {
	v.findings = append(v.findings, finding{kind: kind, subject: subject, detail: detail})
}

func (v *view) findInStatus() {
	events := map[[2]string]*pb.Event{}
	for _, e := range v.lasting {
		events[[2]string{e.GetKind(), e.GetSubject()}] = e
	}
	for _, f := range v.status.GetFindings() {
		event := events[[2]string{f.GetKind(), v.service.names.all[f.GetSubject()].name}]
		v.findings = append(v.findings, finding{f.GetKind(), linked(v.named(f.GetSubject())), v.reason(f.GetKind(), f.GetDetail()), event})
	}
	for _, agents := range v.status.GetAgents() {
		away := agents.GetRegistered() - agents.GetConnected()
		if away > 0 && agents.GetRole() != string(site.RoleCompute) {
			v.find("away", words(counted(int(away), agents.GetRole()+" agent")), "no longer connected; “ostler agents --troubled” names them")
		}
	}
}

// reason returns what the reader may know of a reason. That for a drain or an order is somebody's name and note,
// and a collector's error may quote a line of job_stats.
func (v *view) reason(kind, text string) string {
	switch {
	case v.admin:
	case kind == "router-not-up" && strings.HasPrefix(text, "drain"), kind == "collector-failing":
		text, _, _ = strings.Cut(text, ":")
	}
	return text
}

func (v *view) findInRoutes() {
	if v.routes.Rollout.GetFrozen() {
		detail := "ostler will not mark an OST that turns slow, until somebody runs “ostler routes thaw”"
		if len(v.site.Routers) > 0 {
			detail = "if a router dies, ostler will not move traffic off it, and " + detail
		}
		v.find("frozen", words("All changes"), detail)
	}
	if v.routes.Routers.GetMassSilence() {
		v.find("mostly-silent", linked(link{Text: "Routers", Href: v.to("view", "routers")}), "so many are silent that ostler takes none out of service for its silence")
	}
	for _, problem := range v.routes.Rollout.GetProblems() {
		v.find("routes-not-applied", words(problem.GetNodes()), "“ostler routes status” says why")
	}
	for _, problem := range v.routes.Routers.GetFlagged() {
		v.find("cut-off-from-a-router", words(problem.GetNodes()), problem.GetProblem())
	}
}

// capacity is what a resource can carry. An OST may read faster than it writes. Of the past, neither its measured
// capacity nor the mix is kept, so it is given the higher of the site's two figures, which raises no false alarm.
func (v *view) capacity(r site.Resource) float64 {
	id := int(r - v.site.Resource(site.KindOST, 0))
	switch {
	case id < 0:
		return v.site.Bandwidth(r)
	case v.past:
		return max(v.site.Bandwidth(r), v.site.OSTs[id].ReadBandwidth)
	}
	reads := v.readShares[id]
	return 1 / (reads/v.state.Capacity(r, site.Read) + (1-reads)/v.state.Capacity(r, site.Write))
}

// use is the share of a resource that its load takes.
func (v *view) use(r site.Resource) float64 {
	capacity := v.capacity(r)
	return orUnknown(v.loads[r]/capacity, capacity > 0)
}

// busiest counts the resources whose use is at least some share, and lists the busiest few of them in order.
// It does not sort them all, since a large torus has over 100,000.
func (v *view) busiest(least float64, few int) (list []site.Resource, total int) {
	for i, load := range v.loads {
		r := site.Resource(i)
		if load > 0 && v.use(r) >= least {
			total++
			if len(list) < few || v.use(r) > v.use(list[few-1]) {
				at := sort.Search(len(list), func(k int) bool { return v.use(list[k]) < v.use(r) })
				list = slices.Insert(list[:min(len(list), few-1)], at, r)
			}
		}
	}
	return list, total
}

// findSaturated makes one finding of all, since a large job fills hundreds of links or OSTs at once.
func (v *view) findSaturated() {
	full, total := v.busiest(saturated, namedInAGroup)
	if len(full) == 0 {
		return
	}
	var named []string
	for _, r := range full {
		named = append(named, fmt.Sprintf("%s is at %s", v.named(v.site.Describe(r)).Text, percent(v.use(r))))
	}
	detail := strings.Join(named, ", ") + "; whatever crosses a full resource has to wait"
	subject := listed([]link{v.named(v.site.Describe(full[0]))}, total)
	v.findings = append(v.findings, finding{"saturated", subject, detail, v.saturation(full[0])})
}

// saturation works out since when a resource has been full and whose jobs load it, as far as the history has that.
// Whatever it lacks stays unknown, so its errors need no word.
func (v *view) saturation(r site.Resource) *pb.Event {
	event := &pb.Event{Action: "new advice allows for the load"}
	s, kept := v.service.names.all[v.site.Describe(r)]
	if !kept {
		return event
	}
	load, _ := v.history.GetLoad(v.ctx, &pb.GetLoadRequest{Kind: s.kind, Name: s.name, To: v.at()})
	for _, point := range slices.Backward(load.GetPoints()) {
		if point.GetBytesPerSecond() < saturated*v.capacity(r) {
			break
		}
		event.Time = point.GetFrom()
	}
	if v.admin && s.kind == "ost" {
		top, _ := v.history.GetTop(v.ctx, &pb.GetTopRequest{At: v.at(), Ost: s.name, Limit: namedInAGroup})
		for _, j := range top.GetJobs() {
			event.Jobs = append(event.Jobs, j.GetJobId())
		}
		event.JobCount = uint32(len(event.Jobs)) + top.GetMore()
	}
	return event
}

// findUnknown lists the routers and OSTs on which nobody reports, and returns how many they are, in words.
func (v *view) findUnknown() (unheard []string) {
	group := func(noun, about, detail string, silent []string) {
		if len(silent) == 0 {
			return
		}
		var first []link
		for _, name := range silent[:min(len(silent), namedInAGroup)] {
			first = append(first, v.named(name))
		}
		v.find("unknown", listed(first, len(silent)), detail)
		unheard = append(unheard, counted(len(silent), noun)+about)
	}
	var routers []string
	for id, state := range v.routerStates() {
		if state == stateUnknown {
			routers = append(routers, "router "+v.site.Routers[id].Name)
		}
	}
	osts := map[string][]string{}
	for _, ost := range v.osts.GetOsts() {
		lacking := v.lacking(ost)
		osts[lacking] = append(osts[lacking], ost.GetName())
	}
	group("router", "", "no agent reports on them; ostler counts on them, but cannot tell whether they work", routers)
	group("OST", "", "no agent reports their load, speed or space", osts["load"])
	for _, what := range []string{"speed or space", "speed", "space"} {
		group("OST", " on "+what, "their load is reported, but not their "+what+"; “ostler-agent probe” on their server shows what it can read", osts[what])
	}
	return unheard
}

// addFindings lists the findings about one subject, or all of them if that is empty.
func (v *view) addFindings(about string) {
	t := newTable("What", "Problem", "#Since", "Whom it hurts", "What ostler did")
	t.Prose = true
	p := &panel{ID: "findings", Title: "Needs attention", Alert: true}
	for _, f := range v.findings {
		if about != "" && v.service.names.all[f.subject.Parts[0].Text].name != about {
			continue
		}
		subject := linked(append(slices.Clip(f.subject.Parts), link{Text: ": " + inWords(f.kind)})...)
		t.add(subject, words(f.detail), v.moment(f.event.GetTime()), v.hurt(f.event), words(f.event.GetAction()))
	}
	if len(t.Rows) > 0 {
		v.show(v.add(p), t, 8, "")
	}
}
