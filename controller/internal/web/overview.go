package web

import (
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

func (v *view) overview() {
	v.addFigures()
	v.addFindings("")
	v.addLoadPlot(subject{kind: "total"}, "File system traffic").Half = true
	v.addBusiest()
	v.addOSTMaps()
	if len(v.site.Routers) > 0 {
		v.Panels[len(v.Panels)-1].Half = true
		v.addRouterMap().Half = true
	}
	if v.admin {
		v.addTop("", 5)
	}
	v.addLinkMap()
	v.addEvents("", 5)
}

func (v *view) addFigures() {
	add := func(name, value, tab string) {
		v.Figures = append(v.Figures, figure{name, link{Text: value, Href: v.to("view", tab), Key: name}})
	}
	traffic, known := 0.0, false
	for id := range v.site.OSTs {
		if load := v.loads[v.site.Resource(site.KindOST, id)]; !math.IsNaN(load) {
			traffic, known = traffic+load, true
		}
	}
	if known {
		add("File system traffic", units.Rate(traffic), "osts")
	} else {
		add("File system traffic", stateUnknown, "osts")
	}
	add("OSTs well", tally(v.ostStates()), "osts")
	if len(v.site.Routers) > 0 {
		add("Routers up", tally(v.routerStates()), "routers")
	}
	if v.past {
		return
	}
	fullest := figure{"Fullest OST", link{Text: stateUnknown}}
	most := -1.0
	for _, ost := range v.osts.GetOsts() {
		if ost.UsedRatio != nil && ost.GetUsedRatio() > most {
			most, fullest.Value = ost.GetUsedRatio(), link{Text: percent(ost.GetUsedRatio()), Href: v.to("ost", ost.GetName()), Key: "fullest"}
		}
	}
	var registered, connected int
	for _, agents := range v.status.GetAgents() {
		registered, connected = registered+int(agents.GetRegistered()), connected+int(agents.GetConnected())
	}
	v.Figures = append(v.Figures, fullest, figure{"Agents connected", link{Text: count(connected) + " of " + count(registered)}})
	if v.admin {
		add("Booked jobs", count(int(v.status.GetRunningJobs())), "jobs")
	}
}

// tally says how many are well, and never counts the unknown among them.
func tally(states []string) string {
	counts := map[string]int{}
	for _, state := range states {
		counts[state]++
	}
	text := fmt.Sprintf("%s of %s", count(counts[stateWell]), count(len(states)))
	switch silent := counts[stateUnknown]; silent {
	case 0:
		return text
	case len(states):
		return stateUnknown
	default:
		return text + ", " + count(silent) + " unknown"
	}
}

func (v *view) addBusiest() {
	p := v.add(&panel{ID: "busiest", Title: "Busiest resources", Half: true})
	t := newTable("Resource", "#Load", "#Use")
	list, _ := v.busiest(0.01, 300)
	for _, r := range list {
		use := share(v.use(r))
		use.Ill = use.value >= saturated
		t.add(linked(v.named(v.site.Describe(r))), rate(v.loads[r]), use)
	}
	if slices.ContainsFunc(v.loads, func(load float64) bool { return !math.IsNaN(load) }) {
		v.show(p, t, 6, "All that is measured is idle.")
	} else {
		p.Text = []string{"Unknown: nothing is measured."}
	}
}
