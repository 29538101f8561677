package web

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxEvents is the most that the history gives at once.
const maxEvents = 2000

func (v *view) eventList() {
	v.addLoadPlot(subject{kind: "total"}, "File system traffic")
	v.addEvents("", 50)
	if !v.admin {
		return
	}
	t := newTable("#Time", "Who", "What")
	t.Prose = true
	for _, change := range v.routes.Changes {
		if !change.GetTime().AsTime().After(v.when) {
			t.add(v.moment(change.GetTime()), words(change.GetWho()), words(change.GetWhat()))
		}
	}
	p := v.add(&panel{ID: "changes", Title: "Latest changes", Caption: "by administrators and by ostler; “ostler routes history” has all"})
	v.show(p, t, 20, "Nothing has been changed.")
}

// addEvents lists the events of one subject, or of all, that began by the time that is shown.
func (v *view) addEvents(name string, perPage int) {
	p := v.add(&panel{ID: "events", Title: "Events", Caption: "of the last week; choose a time to see the machine as it was"})
	list, err := v.history.ListEvents(v.ctx, &pb.ListEventsRequest{To: v.at(), Subject: name, Limit: maxEvents})
	if p.failed(err) {
		return
	}
	t := newTable("What", "Reason", "#Began", "#Lasted", "Whom it hurt", "What ostler did")
	t.Prose = true
	for _, e := range list.GetEvents() {
		length := number(v.end(e).Sub(e.GetTime().AsTime()).Seconds(), lasted)
		if e.GetEnded() == nil {
			length.Parts, length.Ill = append(length.Parts, link{Text: " so far"}), true
		}
		t.add(linked(v.eventSubject(e), link{Text: ": " + inWords(e.GetKind())}), words(v.reason(e.GetKind(), e.GetReason())),
			v.moment(e.GetTime()), length, v.hurt(e), words(e.GetAction()))
	}
	if len(t.Rows) == maxEvents {
		p.Notes = []string{"These are the latest " + count(maxEvents) + ". Go back in time, or choose an OST or a router, for earlier ones."}
	}
	v.show(p, t, perPage, "No fault of an OST, a server or a router is on record.")
}

func (v *view) end(e *pb.Event) time.Time {
	if e.GetEnded() == nil {
		return v.time
	}
	return e.GetEnded().AsTime()
}

func (v *view) eventsBetween(name string, from, to time.Time) []*pb.Event {
	// The table of events says so if they are unknown.
	list, _ := v.history.ListEvents(v.ctx, &pb.ListEventsRequest{From: timestamppb.New(from), To: timestamppb.New(to), Subject: name})
	return list.GetEvents()
}

func (v *view) eventSubject(e *pb.Event) link {
	switch {
	case strings.HasPrefix(e.GetKind(), "router"):
		return v.named("router " + e.GetSubject())
	case e.GetKind() == "failover":
		return v.named("server " + e.GetSubject())
	}
	return v.named(e.GetSubject())
}

// hurt names an event's clients, and for an administrator its jobs.
func (v *view) hurt(e *pb.Event) (c cell) {
	if e.GetClientCount() > 0 {
		clients := []rune(e.GetClients())
		if len(clients) > 60 {
			clients = append(clients[:60], '…')
		}
		c = words(counted(int(e.GetClientCount()), "client") + " (" + string(clients) + ")")
	}
	if !v.admin || e.GetJobCount() == 0 {
		return c
	}
	if c.Parts != nil {
		c.Parts = append(c.Parts, link{Text: "; "})
	}
	var jobs []link
	for _, id := range e.GetJobs()[:min(len(e.GetJobs()), namedInAGroup)] {
		jobs = append(jobs, v.linkTo("job", id))
	}
	c.Parts = append(c.Parts, link{Text: counted(int(e.GetJobCount()), "job") + ": "})
	c.Parts = append(c.Parts, listed(jobs, int(e.GetJobCount())).Parts...)
	return c
}
