package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Any other state of an OST or a router says what is wrong with it.
const (
	stateWell    = "up"
	stateUnknown = "unknown"
)

// ostStates returns each OST's state at the time that is shown.
func (v *view) ostStates() []string {
	states := make([]string, len(v.site.OSTs))
	for id := range states {
		states[id] = stateWell
		if math.IsNaN(v.loads[v.site.Resource(site.KindOST, id)]) {
			states[id] = stateUnknown
		}
	}
	if v.past {
		v.applyEvents("ost", states)
		return states
	}
	for _, ost := range v.osts.GetOsts() {
		id := v.service.names.all[ost.GetName()].id
		switch {
		case ost.GetVerdict() == "slow", ost.GetVerdict() == "doubled-up":
			states[id] = ost.GetVerdict()
		case ost.GetState() != string(site.OSTActive):
			states[id] = ost.GetState()
		case ost.GetUsedRatio() >= osthealth.NearlyFull, ost.ExcessBytes != nil: // The status cuts a long list of findings short.
			states[id] = inWords("ost-nearly-full")
		case v.lacking(ost) != "":
			states[id] = stateUnknown
		}
	}
	for _, f := range v.status.GetFindings() {
		if found := v.service.names.all[f.GetSubject()]; found.kind == "ost" && (states[found.id] == stateWell || states[found.id] == stateUnknown) {
			states[found.id] = inWords(f.GetKind())
		}
	}
	return states
}

// lacking says which of the facts that an OST is judged by nobody reports. Of the past, only its load is kept.
func (v *view) lacking(ost *pb.OstStatus) string {
	untimed := ost.GetVerdict() == string(osthealth.Unknown)
	switch {
	case math.IsNaN(v.loads[v.site.Resource(site.KindOST, v.service.names.all[ost.GetName()].id)]):
		return "load"
	case v.past:
	case untimed && ost.UsedRatio == nil:
		return "speed or space"
	case untimed:
		return "speed"
	case ost.UsedRatio == nil:
		return "space"
	}
	return ""
}

// applyEvents gives each subject of a kind the state that an event of the time shown says.
func (v *view) applyEvents(kind string, states []string) {
	for _, e := range v.lasting {
		if found := v.service.names.all[kind+" "+e.GetSubject()]; found.kind == kind {
			states[found.id] = inWords(e.GetKind())
		}
	}
}

func stateCell(state string) cell {
	return cell{Parts: []link{{Text: state}}, Ill: state != stateWell && state != stateUnknown}
}

func (v *view) ostList() {
	v.addOSTMaps()
	v.addOSTTable(func(*pb.OstStatus) bool { return true })
}

// avoided says why an OST should get no new files. An administrator's order has their name and note.
func (v *view) avoided(ost *pb.OstStatus) string {
	if ost.GetAvoided() != "" && !v.admin {
		return "yes"
	}
	return ost.GetAvoided()
}

// addOSTTable lists some OSTs, those in trouble first. Of the past, only loads and faults are kept.
func (v *view) addOSTTable(wanted func(*pb.OstStatus) bool) {
	p := v.add(&panel{ID: "osts", Title: "OSTs"})
	t := newTable("OST", "Server", "State", "#Load", "#Use", "#Read", "#Write", "#Capacity", "#Full", "#Days until full", "Avoided")
	if v.past {
		t, p.Caption = newTable("OST", "Usual server", "State", "#Load", "#Use"), "space and measured capacity are known only for the present"
	} else {
		p.Caption = "marks are not enabled, so Lustre is not told what to avoid"
		if len(v.osts.GetMarking()) > 0 {
			p.Caption = "marks are enabled on " + strings.Join(v.osts.GetMarking(), ", ")
		}
	}
	states := v.ostStates()
	var well [][]cell
	for _, ost := range v.osts.GetOsts() {
		if !wanted(ost) {
			continue
		}
		id := v.service.names.all[ost.GetName()].id
		r := v.site.Resource(site.KindOST, id)
		row := []cell{linked(v.linkTo("ost", ost.GetName())), linked(v.linkTo("server", ost.GetServer())), stateCell(states[id]), rate(v.loads[r]), share(v.use(r))}
		if v.past {
			row[1] = linked(v.linkTo("server", cmp.Or(ost.GetHomeServer(), ost.GetServer())))
		} else {
			row = append(row, rate(optional(ost.ReadBytesPerSecond)), rate(optional(ost.WriteBytesPerSecond)), rate(ost.GetCapacityBytesPerSecond()),
				share(optional(ost.UsedRatio)), number(optional(ost.DaysUntilFull), tenths), words(v.avoided(ost)))
		}
		if states[id] == stateWell {
			well = append(well, row)
		} else {
			t.add(row...)
		}
	}
	t.Rows = append(t.Rows, well...)
	v.show(p, t, 100, "It has no OSTs.")
}

func tenths(value float64) string { return fmt.Sprintf("%.1f", value) }

func (v *view) ost(s subject) {
	all := v.osts.GetOsts()
	ost := all[slices.IndexFunc(all, func(ost *pb.OstStatus) bool { return ost.GetName() == s.name })]
	r := v.site.Resource(site.KindOST, s.id)
	v.addFindings(s.name)
	p := v.add(&panel{ID: "about", Title: "OST " + s.name, Half: true})
	p.fact("State", stateCell(v.ostStates()[s.id]))
	p.fact("File system", linked(v.linkTo("filesystem", ost.GetFilesystem())))
	p.fact("Load", rate(v.loads[r]))
	if !v.past {
		p.fact("Server", linked(v.linkTo("server", ost.GetServer())))
		p.fact("Usual server", linked(v.linkTo("server", ost.GetHomeServer())))
		p.fact("Verdict", words(ost.GetVerdict()))
		p.fact("Since", v.moment(ost.GetSince(), "ost", s.name))
		p.fact("Capacity", rate(ost.GetCapacityBytesPerSecond()))
		p.fact("Full", share(optional(ost.UsedRatio)))
		p.fact("Days until full", number(optional(ost.DaysUntilFull), tenths))
		if ost.ExcessBytes != nil {
			p.fact("Above its peers", words(units.Size(int64(ost.GetExcessBytes()))+"; “ostler osts list” gives the command that evens it out"))
		}
		p.fact("Problem", words(ost.GetProblem()))
		p.fact("Avoided", words(v.avoided(ost)))
		p.fact("Flag degraded", words(ost.GetDegraded()))
		p.fact("Flag no_create", words(ost.GetNoCreate()))
		p.fact("Pending", words(ost.GetPending()))
	}
	v.addLoadPlot(s, "Load").Half = true
	if v.admin {
		v.addTop(s.name, 20)
	}
	v.addEvents(s.name, 20)
}

// fact adds a line to a panel, unless there is nothing to say.
func (p *panel) fact(name string, c cell) {
	if c.text() != "" {
		p.Facts = append(p.Facts, fact{name, c})
	}
}

func (v *view) server(s subject) {
	v.addFindings(s.name)
	v.addLoadPlot(s, "Load of server "+s.name)
	v.addOSTTable(func(ost *pb.OstStatus) bool { return ost.GetServer() == s.name || ost.GetHomeServer() == s.name })
	v.addEvents(s.name, 20)
}

func (v *view) filesystem(s subject) {
	v.addLoadPlot(s, "Load of file system "+s.name)
	v.addOSTTable(func(ost *pb.OstStatus) bool { return ost.GetFilesystem() == s.name })
}
