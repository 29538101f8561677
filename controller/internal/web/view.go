package web

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Times are given in the reader's zone, and a container may have no list of zones.

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/version"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// day is how far back the history has loads.
const day = 24 * time.Hour

// view is what one address shows to one reader. The template reads its exported fields.
type view struct {
	Site, Title, Layout    string
	Verdict, Level         string
	Access, Footer, Notice string
	// At is the time that is shown, in Unix seconds, or 0 for the present.
	At          int64
	Tabs, Steps []link
	Figures     []figure
	Panels      []*panel

	ctx context.Context // It carries the reader's rights.
	*facts
	service *Service
	site    *site.Site
	history pb.HistoryServiceServer
	admin   bool
	query   url.Values
	zone    *time.Location
	width   int

	// when is the time that is shown. The loads and the events that lasted then are of that time.
	when     time.Time
	past     bool
	loads    []float64
	lasting  []*pb.Event
	findings []finding
}

// link is a piece of text, which leads somewhere if it has an Href.
type link struct {
	Text, Href string
	// Key lets the keyboard's focus stay on a link whose address changes.
	Key     string
	Current bool
}

type figure struct {
	Name  string
	Value link
}

// panel is a card on the page. It shows whichever of its parts are set.
type panel struct {
	ID, Title, Caption string
	Half, Alert        bool
	Choices            []link
	Text               []string
	Facts              []fact
	Plot               *picture
	Maps               []heatMap
	Table              *table
	Notes              []string

	// chart becomes the Plot when the view is complete.
	chart *chart
}

type fact struct {
	Name string
	cell
}

func newView(ctx context.Context, s *Service, rawQuery string, admin bool) *view {
	query, _ := url.ParseQuery(rawQuery) // The replica has encoded it.
	v := &view{
		Site: s.machine.Site.Name, Layout: s.names.layout, ctx: ctx, facts: s.facts, service: s, site: s.machine.Site, history: s.machine.History,
		admin: admin, query: query, zone: time.UTC, when: s.facts.time, loads: s.facts.loads,
	}
	// The script adds the zone and the width to each request. They are no part of an address.
	zone, err := time.LoadLocation(query.Get("zone"))
	if err == nil {
		v.zone = zone
	}
	width, _ := strconv.Atoi(query.Get("width"))
	v.width = min(max(cmp.Or(width, 1200), 280), 2400)
	query.Del("zone")
	query.Del("width")
	v.chooseTime()
	return v
}

func (v *view) chooseTime() {
	if !v.query.Has("at") {
		return
	}
	at, err := time.Parse(time.RFC3339, v.query.Get("at"))
	if err != nil || at.After(v.time) {
		v.Notice = "The address names no time in the past, so this is the present. Write a time as at=2026-01-31T14:05:00Z."
		v.query.Del("at")
		return
	}
	v.when, v.past, v.At, v.loads = at, true, at.Unix(), v.service.machine.Loads(at)
	if v.loads == nil {
		v.loads = slices.Repeat([]float64{unknown}, v.site.Resources())
		v.Notice = "No loads are known for this time. They are kept for a day, and start afresh with a new leader. Events are kept for a week."
	}
}

// build fills in the view that the address names.
func (v *view) build() {
	events, err := v.history.ListEvents(v.ctx, &pb.ListEventsRequest{From: timestamppb.New(v.when), To: v.at(), Limit: maxEvents})
	v.lasting = slices.DeleteFunc(events.GetEvents(), func(e *pb.Event) bool { return !v.past && e.GetEnded() != nil })
	v.judge(err)
	v.Footer = fmt.Sprintf("ostler %s · times in %s", version.Version, v.when.In(v.zone).Format("MST"))
	v.addSteps()
	tabs := []struct {
		name, title string
		shown       bool
		build       func()
	}{
		{"", "Overview", true, v.overview}, {"osts", "OSTs", true, v.ostList}, {"routers", "Routers", len(v.site.Routers) > 0, v.routerList},
		{"jobs", "Jobs", true, v.forAdmin(v.jobList)}, {"events", "Events", true, v.eventList},
		{"gain", "Gain", true, v.forAdmin(v.gainReport)},
	}
	v.addSubject()
	for _, tab := range tabs {
		current := v.Title == "" && tab.shown && tab.name == v.query.Get("view")
		if tab.shown {
			v.Tabs = append(v.Tabs, link{Text: tab.title, Href: v.to("view", tab.name), Current: current})
		}
		if current {
			v.Title = tab.title
			tab.build()
		}
	}
	if v.Title == "" {
		v.notFound("view", v.query.Get("view"))
	}
	for _, p := range v.Panels {
		if p.chart != nil {
			v.draw(p)
		}
	}
}

// addSubject builds the view of one OST, server, router, file system or job, if the address names one.
func (v *view) addSubject() {
	if name := strings.TrimSpace(v.query.Get("find")); name != "" {
		found := cmp.Or(v.service.names.all[name], subject{kind: "job", name: name})
		v.query.Del("find")
		v.query.Set(found.kind, found.name)
	}
	if v.query.Has("job") {
		v.Title = "Job"
		v.forAdmin(func() { v.job(v.query.Get("job")) })()
		return
	}
	builders := map[string]func(subject){"ost": v.ost, "server": v.server, "router": v.router, "filesystem": v.filesystem}
	for _, kind := range slices.Sorted(maps.Keys(builders)) {
		if !v.query.Has(kind) {
			continue
		}
		found := v.service.names.all[kind+" "+v.query.Get(kind)]
		if found.kind == kind {
			v.Title = found.name
			builders[kind](found)
		} else {
			v.notFound(kind, v.query.Get(kind))
		}
		return
	}
}

func (v *view) notFound(kind, name string) {
	v.Title = "Not found"
	v.add(&panel{ID: "missing", Title: v.Title, Text: []string{fmt.Sprintf("This site has no %s named “%.100s”.", kind, name)}})
}

func (v *view) forAdmin(build func()) func() {
	if v.admin {
		return build
	}
	return func() { v.add(&panel{ID: "hidden", Title: "For administrators", Text: []string{v.Access}}) }
}

func (v *view) addSteps() {
	for _, step := range []struct {
		text string
		by   time.Duration
	}{{"−1 h", -time.Hour}, {"−5 min", -5 * time.Minute}, {"+5 min", 5 * time.Minute}, {"+1 h", time.Hour}} {
		if v.past || step.by < 0 {
			v.Steps = append(v.Steps, link{Text: step.text, Key: step.text, Href: v.with("at", v.stamp(v.when.Add(step.by)))})
		}
	}
	v.Steps = append(v.Steps, link{Text: "Now", Key: "now", Href: v.with("at", ""), Current: !v.past})
}

func (v *view) add(p *panel) *panel {
	v.Panels = append(v.Panels, p)
	return p
}

// failed reports whether a question to the leader had no answer, and then has the panel say why.
func (p *panel) failed(err error) bool {
	if err != nil {
		p.Text = append(p.Text, "Unknown: "+status.Convert(err).Message()+".")
	}
	return err != nil
}

// at is the time that is shown, as the history takes it.
func (v *view) at() *timestamppb.Timestamp {
	if !v.past {
		return nil
	}
	return timestamppb.New(v.when)
}

// stamp writes a time as an address has it. The present is written as nothing.
func (v *view) stamp(t time.Time) string {
	if !t.Before(v.time) {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// with returns this view's address with some keys set to the values after them. An empty value removes its key.
func (v *view) with(pairs ...string) string { return address(maps.Clone(v.query), pairs) }

// to returns the address of another view, at the same time.
func (v *view) to(pairs ...string) string {
	return address(url.Values{}, append([]string{"at", v.query.Get("at"), "span", v.query.Get("span")}, pairs...))
}

func address(query url.Values, pairs []string) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
		if pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return "?" + query.Encode()
}

// choices returns links that set a key to each value, and the value that is in force, which is the first by default.
func (v *view) choices(key, label string, values ...string) (links []link, chosen string) {
	chosen = values[max(slices.Index(values, v.query.Get(key)), 0)]
	links = []link{{Text: label}}
	for _, value := range values {
		links = append(links, link{Text: value, Href: v.with(key, value), Key: key + value, Current: value == chosen})
	}
	return links, chosen
}

// named links a name or a description to its view, if it has one.
func (v *view) named(words string) link {
	found, ok := v.service.names.all[words]
	if !ok {
		return link{Text: words}
	}
	if found.kind == "ost" {
		words = found.name
	}
	return link{Text: words, Href: v.to(found.kind, found.name)}
}

func (v *view) linkTo(kind, name string) link { return link{Text: name, Href: v.to(kind, name)} }

// clock writes a time in the reader's zone, with its date unless that is today.
func (v *view) clock(t time.Time) string {
	t = t.In(v.zone)
	if t.Format(time.DateOnly) == v.time.In(v.zone).Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan 2 15:04:05")
}

// moment is a time that leads to the overview of that time, or to the view that the pairs name.
func (v *view) moment(t *timestamppb.Timestamp, pairs ...string) cell {
	if t == nil {
		return number(unknown, nil)
	}
	// Addresses have whole seconds, and the next one is within what started at this time.
	href := v.to(append([]string{"at", v.stamp(t.AsTime().Add(time.Second))}, pairs...)...)
	return cell{Parts: []link{{Text: v.clock(t.AsTime()), Href: href}}, value: float64(t.AsTime().UnixMilli())}
}
