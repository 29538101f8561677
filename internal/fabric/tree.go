package fabric

import (
	"fmt"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/textfile"
)

// Switches says that each of some switches is cabled to each of some others. Naming a switch
// is enough to create it, and cables that are given twice add up.
type Switches struct {
	Pos       textfile.Pos
	Names     string        `yaml:"switches,required" doc:"A host list of switches."`
	Uplinks   string        `yaml:"uplinks" doc:"A host list of the switches that each of them is cabled to."`
	Bandwidth textfile.Rate `yaml:"bandwidth" doc:"Of all cables between one switch and one of its uplinks, each way."`
}

type tree struct {
	grid
	graph
	names  []string
	byName map[string]Place
}

func newTree(c Config) (unfinished, error) {
	t := &tree{byName: map[string]Place{}}
	var edges []edge
	for _, group := range c.Tree {
		lower, err := t.add(group.Names)
		if err != nil {
			return nil, group.Pos.Errorf("switches", "%w", err)
		}
		upper, err := t.add(group.Uplinks)
		switch {
		case err != nil:
			return nil, group.Pos.Errorf("uplinks", "%w", err)
		case len(lower) == 0:
			return nil, group.Pos.Errorf("switches", "switches is empty; name at least one")
		case len(upper) > 0 && group.Bandwidth <= 0:
			return nil, group.Pos.Errorf("bandwidth", "uplinks need a bandwidth above zero")
		case len(edges)+2*len(lower)*len(upper) > maxGraphLinks:
			return nil, group.Pos.Errorf("uplinks", "the tree has more than %d links, the limit; describe each core as one switch", maxGraphLinks)
		}
		for _, from := range lower {
			for _, to := range upper {
				if from == to {
					return nil, group.Pos.Errorf("uplinks", "%s is its own uplink; remove it from one list", t.names[from])
				}
				edges = append(edges, edge{from, to, float64(group.Bandwidth)}, edge{to, from, float64(group.Bandwidth)})
			}
		}
	}
	t.grid = grid{config: c, axes: []Axis{{Name: "switch", Size: len(t.names)}}, places: len(t.names)}
	t.graph = newGraph(len(t.names), edges)
	return t, nil
}

func (t *tree) add(list string) (places []Place, err error) {
	errTooMany := fmt.Errorf("the tree has more than %d switches, the limit", MaxSwitches)
	if count, _ := hostlist.Count(list); count > MaxSwitches {
		return nil, errTooMany
	}
	names, err := hostlist.Expand(list)
	for _, name := range names {
		place, known := t.byName[name]
		if !known {
			if err := textfile.CheckName(name); err != nil {
				return nil, err
			}
			place = Place(len(t.names))
			t.byName[name], t.names = place, append(t.names, name)
		}
		places = append(places, place)
	}
	if len(t.names) > MaxSwitches {
		return nil, errTooMany
	}
	return places, err
}

func (t *tree) Kind() string                 { return "tree" }
func (t *tree) PlaceName(place Place) string { return t.names[place] }
func (t *tree) Direction(link Link) string   { return t.names[t.edges[link].to] }

func (t *tree) find(name string) (Place, error) {
	place, ok := t.byName[name]
	if !ok {
		return 0, fmt.Errorf("fabric.tree has no switch %.40q; %s", name, textfile.Suggest(name, t.names))
	}
	return place, nil
}

func (t *tree) LinkFrom(sender Place, direction string) (Link, bool) {
	if receiver, ok := t.byName[direction]; ok {
		return t.between(sender, receiver)
	}
	return 0, false
}
