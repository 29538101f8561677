package web

import (
	"math"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// levels holds percentages, a byte each, which keeps a large machine's maps small.
type levels []byte

// unmeasured is the level of what nobody has measured.
const unmeasured = 255

func newLevels(count int) levels { return slices.Repeat(levels{unmeasured}, count) }

// raise keeps the highest share that it is given, rounded up so that no traffic looks like none.
func (l levels) raise(i int, share float64) {
	if math.IsNaN(share) {
		return
	}
	if level := byte(min(max(math.Ceil(100*share-1e-6), 0), 100)); l[i] == unmeasured || level > l[i] {
		l[i] = level
	}
}

// heatMap is a map for the script to draw.
type heatMap struct {
	Title string `json:"-"`
	// Shape is "places", "sights" (a grid seen along two axes), "nets", "routers" or "osts".
	Shape  string `json:"shape"`
	Levels levels `json:"levels"`
	// States holds the cells that are not well.
	States map[int]string `json:"states"`
	// Across is the axis that is constant in each plane of a grid.
	Across int `json:"across"`
	Height int `json:"height"`
}

// JSON is the map as the script reads it.
func (m heatMap) JSON() string { return asJSON(m) }

func troubled(states []string) map[int]string {
	some := map[int]string{}
	for id, state := range states {
		if state != stateWell && state != stateUnknown {
			some[id] = state
		}
	}
	return some
}

func (v *view) uses(kind site.Kind, count int) levels {
	l := newLevels(count)
	for id := range count {
		l.raise(id, v.use(v.site.Resource(kind, id)))
	}
	return l
}

func (v *view) addOSTMaps() {
	p := v.add(&panel{ID: "ost-maps", Title: "OSTs"})
	m := heatMap{Title: "Load", Shape: "osts", Levels: v.uses(site.KindOST, len(v.site.OSTs)), States: troubled(v.ostStates()), Height: 50 + 30*len(v.site.Filesystems)}
	p.Maps = []heatMap{m}
	if v.past {
		return
	}
	m.Title, m.Levels = "Space in use", newLevels(len(v.site.OSTs))
	for _, ost := range v.osts.GetOsts() {
		m.Levels.raise(v.service.names.all[ost.GetName()].id, optional(ost.UsedRatio))
	}
	p.Maps = append(p.Maps, m)
}

func (v *view) addRouterMap() *panel {
	m := heatMap{Shape: "nets", Levels: v.uses(site.KindRouter, len(v.site.Routers)), States: troubled(v.routerStates()), Height: 210}
	return v.add(&panel{ID: "router-map", Title: "Routers", Caption: "load and health, by net", Maps: []heatMap{m}})
}

// addLinkMap shows the fabric, if the site describes its links.
func (v *view) addLinkMap() {
	f := v.site.Fabric
	if f.Links() == 0 {
		return
	}
	m := heatMap{Shape: "places", Levels: newLevels(f.Places()), Height: 300}
	measured := false
	for link := range f.Links() {
		if use := v.use(v.site.Resource(site.KindLink, link)); !math.IsNaN(use) {
			from, _ := f.Ends(fabric.Link(link))
			m.Levels.raise(int(from), use)
			measured = true
		}
	}
	p := v.add(&panel{ID: "links", Title: "Links", Caption: "the busiest out of each switch of the " + f.Kind()})
	if !measured {
		p.Text = []string{"Unknown: no agent reports link counters."}
		return
	}
	if isGrid(f) && len(f.Axes()) > 2 {
		var axes []string
		for _, axis := range f.Axes() {
			axes = append(axes, axis.Name)
		}
		choices, chosen := v.choices("planes", "planes of", axes...)
		p.Choices, m.Across = choices, slices.Index(axes, chosen)
	}
	p.Maps = []heatMap{m}
}
