package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxTop is how many of the busiest jobs are fetched for the table.
const maxTop = 500

func (v *view) jobList() {
	// Without an agent on an MDS the history has no operations, which a plot would show as none.
	if top := v.addTop("", 50); top.GetMetadataKnown() {
		v.addMetadataPlot()
	}
	v.addBooked()
}

// addTop lists who loads an OST, or the whole machine if none is named, and returns that list.
func (v *view) addTop(ost string, perPage int) *pb.GetTopResponse {
	p := v.add(&panel{ID: "top", Title: "Who loads the storage", Caption: "all that job_stats shows, booked or not"})
	request := &pb.GetTopRequest{At: v.at(), Ost: ost, Limit: maxTop, By: "job"}
	if ost == "" {
		p.Choices, request.By = v.choices("by", "by", "job", "user", "ost", "server")
	}
	if v.query.Get("sort-top") == "-metadata ops/s" {
		request.Sort = "metadata"
	}
	top, err := v.history.GetTop(v.ctx, request)
	if p.failed(err) {
		return nil
	}
	ops := func(value float64) cell { return whole(orUnknown(value, top.GetMetadataKnown())) }
	parts := func(kind string, all []*pb.TopPart, total int) cell {
		var first []link
		for _, part := range all {
			first = append(first, v.linkTo(kind, part.GetName()))
		}
		return listed(first, total)
	}
	t := newTable("Job", "#User", "#Read", "#Write", "#Metadata ops/s", "OSTs")
	if request.GetBy() != "job" {
		t = newTable(map[string]string{"user": "User", "ost": "OST", "server": "Server"}[request.GetBy()], "#Read", "#Write", "#Metadata ops/s", "Busiest jobs")
	}
	for _, j := range top.GetJobs() {
		t.add(linked(v.linkTo("job", j.GetJobId())), user(j.Uid), rate(j.GetReadBytesPerSecond()), rate(j.GetWriteBytesPerSecond()),
			ops(j.GetMetadataOpsPerSecond()), parts("ost", j.GetOsts(), int(j.GetOstCount())))
	}
	for _, g := range top.GetGroups() {
		name := linked(v.linkTo(request.GetBy(), g.GetName()))
		if request.GetBy() == "user" {
			name = words(cmp.Or(g.GetName(), stateUnknown))
		}
		t.add(name, rate(g.GetReadBytesPerSecond()), rate(g.GetWriteBytesPerSecond()), ops(g.GetMetadataOpsPerSecond()), parts("job", g.GetJobs(), 0))
	}
	v.show(p, t, perPage, "job_stats shows no I/O.")
	if rest := top.GetRest(); rest.GetReadBytesPerSecond()+rest.GetWriteBytesPerSecond() >= 1 {
		p.Notes = append(p.Notes, fmt.Sprintf("The rest, from quieter jobs and from I/O without a job id, reads %s and writes %s.",
			units.Rate(rest.GetReadBytesPerSecond()), units.Rate(rest.GetWriteBytesPerSecond())))
	}
	if top.GetSilentOsts() > 0 {
		p.Notes = append(p.Notes, "The load of "+counted(int(top.GetSilentOsts()), "OST")+" is unknown, and in no figure here.")
	}
	return top
}

func user(uid *uint32) cell {
	if uid == nil {
		return number(unknown, nil)
	}
	return number(float64(*uid), func(float64) string { return fmt.Sprint(*uid) })
}

// gain is the one gain that the page gives for a job: the range that its advice claims.
func gain(j *ledger.Status) cell {
	if j.Advice.HeldOut {
		return number(1, func(float64) string { return "held out" })
	} else if j.Advice.Abstain {
		return number(1, func(float64) string { return "left to Lustre" })
	}
	return number(j.Advice.Gain.Low, func(float64) string { return j.Advice.Gain.String() })
}

func ended(j *ledger.Status) *timestamppb.Timestamp {
	if j.Ended.IsZero() {
		return nil
	}
	return timestamppb.New(j.Ended)
}

// addBooked lists the running jobs, oldest first so that new ones move no row, and then those that have ended.
func (v *view) addBooked() {
	all := slices.Clone(v.jobs())
	if v.past {
		all = slices.DeleteFunc(all, func(j ledger.Status) bool {
			return j.Started.After(v.when) || j.State != ledger.Running && j.Ended.Before(v.when)
		})
	}
	slices.SortFunc(all, func(a, b ledger.Status) int {
		if a.State == ledger.Running || b.State == ledger.Running {
			return cmp.Or(a.Ended.Compare(b.Ended), a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
		}
		return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(a.ID, b.ID))
	})
	t := newTable("Job", "#User", "#Nodes", "#Started", "#Ended", "#Gain, modelled", "#Measured", "Bottleneck")
	for i := range all {
		j := &all[i]
		t.add(linked(v.linkTo("job", j.ID)), user(j.Owner), whole(float64(j.Nodes)), v.moment(timestamppb.New(j.Started)), v.moment(ended(j)),
			gain(j), rate(orUnknown(j.Rate(), j.Rate() > 0)), linked(v.named(j.Advice.Bottleneck)))
	}
	v.show(v.add(&panel{ID: "booked", Title: "Jobs that asked for advice"}), t, 50, "No job has asked for advice.")
}

// booking finds a job by the id under which it was booked, or by that in job_stats. A running one comes first.
func (v *view) booking(id string) (found *ledger.Status) {
	all := v.jobs()
	for i := range all {
		j := &all[i]
		matches := j.ID == id || j.Request != nil && j.Request.StatsID != "" && lustre.JobKey(j.Request.StatsID) == id
		if matches && (found == nil || j.State == ledger.Running) {
			found = j
		}
	}
	return found
}

func (v *view) job(id string) {
	v.Title = fmt.Sprintf("Job %.100s", id)
	booked := v.booking(id)
	about := v.add(&panel{ID: "about", Title: v.Title, Half: true})
	why, err := v.history.GetWhy(v.ctx, &pb.GetWhyRequest{JobId: strings.ToValidUTF8(id, "")})
	if !about.failed(err) {
		v.addWhy(about, why)
	}
	if booked == nil {
		return
	}
	p := v.add(&panel{ID: "advice", Title: "Its advice", Caption: "modelled", Text: []string{booked.Advice.Reason}})
	p.fact("Gain over the default", gain(booked))
	p.fact("Bottleneck", linked(v.named(booked.Advice.Bottleneck)))
	p.fact("Nodes", whole(float64(booked.Nodes)))
	p.fact("Booked", v.moment(timestamppb.New(booked.Started)))
	if booked.Steered {
		p.fact("Steering", words("it has been lent idle routers"))
	}
	if booked.State == ledger.Running {
		v.addPaths(booked)
	} else {
		p.fact("Ended", v.moment(ended(booked)))
	}
}

func (v *view) addWhy(about *panel, why *pb.GetWhyResponse) {
	size := func(bytes float64) string { return units.Size(int64(bytes)) }
	about.Text = []string{why.GetVerdict()}
	about.fact("State", words(map[bool]string{true: "running", false: "ended"}[why.GetRunning()]))
	about.fact("User", user(why.Uid))
	about.fact("First I/O", v.moment(why.GetFirstIo()))
	about.fact("Last I/O", v.moment(why.GetLastIo()))
	about.fact("Time in I/O", number(why.GetBusySeconds(), lasted))
	about.fact("Read", number(why.GetReadBytes(), size))
	about.fact("Written", number(why.GetWrittenBytes(), size))
	about.fact("Mean request", number(orUnknown(why.GetRequestBytes(), why.GetRequestBytes() > 0), size))
	about.fact("Metadata operations", whole(why.GetMetadataOps()))
	about.fact("OSTs", whole(float64(why.GetOstCount())))
	timeline := v.add(&panel{ID: "load", Title: "What it moved", Half: true})
	if points := why.GetTimeline(); len(points) > 0 {
		from, to := points[0].GetFrom().AsTime(), points[len(points)-1].GetTo().AsTime()
		timeline.chart = &chart{from: from, to: to.Add(time.Second), points: points, series: readsAndWrites, format: units.Rate}
		for _, c := range why.GetCauses() {
			timeline.chart.events = append(timeline.chart.events, &pb.Event{Time: c.GetFrom(), Ended: c.GetTo()})
		}
	} else {
		timeline.Text = []string{"job_stats has shown no I/O of it."}
	}
	if len(why.GetCauses()) == 0 {
		return
	}
	t := newTable("Cause", "Evidence", "#From", "#Share of its time", "What to do")
	t.Prose = true
	for _, c := range why.GetCauses() {
		cause := words(inWords(c.GetKind()))
		if c.GetSubject() != "" {
			cause.Parts = append(cause.Parts, link{Text: ": "}, v.named(c.GetSubject()))
		}
		if c.GetUnsure() {
			cause.Parts[0].Text = "perhaps " + cause.Parts[0].Text
		}
		if c.GetNeighbour() != "" {
			cause.Parts = append(cause.Parts, link{Text: ", job "}, v.linkTo("job", c.GetNeighbour()))
		}
		t.add(cause, words(c.GetEvidence()), v.moment(c.GetFrom()), share(c.GetShare()), words(c.GetRemedy()))
	}
	v.show(v.add(&panel{ID: "causes", Title: "What held it back", Caption: "gravest first", Alert: true}), t, 20, "")
}
