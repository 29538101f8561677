package fabric

import (
	"fmt"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// Limits on a fabric. They are checked before anything of that size is built.
const (
	MaxPlaces   = 1 << 20
	MaxSwitches = 16384 // of a tree or a dragonfly
)

// Config is the fabric section of a site file. A new kind of fabric needs a field here and a line in New.
type Config struct {
	Pos       textfile.Pos
	Injection textfile.Rate `yaml:"injection,required" doc:"Bandwidth of a node's port, each way."`
	Torus     []TorusAxis   `yaml:"torus" doc:"A torus or a mesh: its axes."`
	Order     []string      `yaml:"order" doc:"The order in which a path on a torus takes directions, such as [x+, y+, x-, y-]."`
	Tree      []Switches    `yaml:"tree" doc:"A tree or a fat tree: its switches and their uplinks."`
	Dragonfly *Dragonfly    `yaml:"dragonfly" doc:"A dragonfly."`
	Flat      bool          `yaml:"flat" doc:"A network of which only the nodes' ports are modelled."`
	Links     []LinkConfig  `yaml:"links" doc:"Links that differ from the rest."`
}

// LinkConfig gives one directed link its own bandwidth, or takes it down.
type LinkConfig struct {
	Pos       textfile.Pos
	At        []string      `yaml:"at,required" doc:"The sender's coordinates, or its switch."`
	Direction string        `yaml:"direction,required" doc:"x+ and the like on a torus, else the receiver."`
	Bandwidth textfile.Rate `yaml:"bandwidth" doc:"What this link carries."`
	Down      bool          `yaml:"down" doc:"The link carries nothing, and paths go round it."`
}

// unfinished is a fabric whose single links can still be changed.
type unfinished interface {
	Fabric
	setBandwidth(Link, float64)
	// finish prepares for the links that are down.
	finish()
}

// New builds the fabric that a config describes. It refuses one that is in several pieces.
func New(c Config) (Fabric, error) {
	var chosen []func(Config) (unfinished, error)
	choose := func(given bool, build func(Config) (unfinished, error)) {
		if given {
			chosen = append(chosen, build)
		}
	}
	choose(len(c.Torus) > 0, newTorus)
	choose(len(c.Tree) > 0, newTree)
	choose(c.Dragonfly != nil, newDragonfly)
	choose(c.Flat, newFlat)
	if len(chosen) != 1 {
		return nil, c.Pos.Errorf("", `fabric needs exactly one of torus, tree, dragonfly and flat; if the network is unknown, write "flat: true"`)
	}
	if len(c.Order) > 0 && len(c.Torus) == 0 {
		return nil, c.Pos.Errorf("order", "only a torus has an order; remove it")
	}
	f, err := chosen[0](c)
	if err != nil {
		return nil, err
	}
	if err := changeLinks(f, c.Links); err != nil {
		return nil, err
	}
	if len(c.Links) > 0 || len(c.Tree) > 0 || c.Dragonfly != nil && len(c.Dragonfly.Bundles) > 0 {
		if place, found := cutOff(f); found {
			return nil, c.Pos.Errorf("links", "no path leads both ways between %s and %s; add the links between them, or bring one up", f.PlaceName(0), f.PlaceName(place))
		}
	}
	f.finish()
	if d, ok := f.(*dragonfly); ok && c.Dragonfly.adaptive() {
		return newAdaptive(d), nil
	}
	return f, nil
}

func changeLinks(f unfinished, links []LinkConfig) error {
	seen := map[Link]int{}
	for _, c := range links {
		link, err := FindLink(f, c.At, c.Direction)
		if err != nil {
			return c.Pos.Errorf("at", "%w", err)
		}
		if line, repeated := seen[link]; repeated {
			return c.Pos.Errorf("at", "this link is already given on line %d; remove one", line)
		}
		if c.Down == (c.Bandwidth > 0) {
			return c.Pos.Errorf("", `give a link either a bandwidth above zero or "down: true"`)
		}
		seen[link] = c.Pos.Line("at")
		f.setBandwidth(link, float64(c.Bandwidth))
	}
	return nil
}

// cutOff finds a place that place 0 cannot reach, or be reached from.
func cutOff(f Fabric) (Place, bool) {
	for _, backwards := range []bool{false, true} {
		next := make([][]Place, f.Places())
		for link := range Link(f.Links()) {
			if f.Bandwidth(link) > 0 {
				from, to := f.Ends(link)
				if backwards {
					from, to = to, from
				}
				next[from] = append(next[from], to)
			}
		}
		for place, hops := range hopsFrom(0, next) {
			if hops < 0 {
				return Place(place), true
			}
		}
	}
	return 0, false
}

// hopsFrom counts the steps from start to every place; -1 stands for no way.
func hopsFrom(start Place, next [][]Place) []int32 {
	hops := make([]int32, len(next))
	for i := range hops {
		hops[i] = -1
	}
	hops[start] = 0
	for queue := []Place{start}; len(queue) > 0; queue = queue[1:] {
		for _, place := range next[queue[0]] {
			if hops[place] < 0 {
				hops[place], queue = hops[queue[0]]+1, append(queue, place)
			}
		}
	}
	return hops
}

// named is a fabric whose places go by names in files, not by numbers.
type named interface {
	find(name string) (Place, error)
}

// Find returns the place that a file gives as one word for each axis.
func Find(f Fabric, address []string) (Place, error) {
	axes := f.Axes()
	if len(address) != len(axes) {
		return 0, fmt.Errorf("a place on this %s fabric has %d coordinates, not %d", f.Kind(), len(axes), len(address))
	}
	if names, ok := f.(named); ok {
		return names.find(address[0])
	}
	coordinates := make([]int, len(axes))
	for i, word := range address {
		var err error
		coordinates[i], err = textfile.Int(word)
		if err != nil {
			return 0, fmt.Errorf("%s: %w", axes[i].Name, err)
		}
	}
	return f.Locate(coordinates)
}

// Address is the inverse of Find.
func Address(f Fabric, place Place) []string {
	if _, ok := f.(named); ok {
		return []string{f.PlaceName(place)}
	}
	var address []string
	for _, coordinate := range f.Coordinates(place) {
		address = append(address, strconv.Itoa(coordinate))
	}
	return address
}

// FindLink returns the link that a file gives by its sender and direction.
func FindLink(f Fabric, at []string, direction string) (Link, error) {
	sender, err := Find(f, at)
	if err != nil {
		return 0, err
	}
	if link, ok := f.LinkFrom(sender, direction); ok {
		return link, nil
	}
	if _, ok := f.(*adaptive); ok {
		return 0, fmt.Errorf("with adaptive routing a load is on all the cables of a switch or a group; in place of %.40q write %s, %s, %s or %s",
			direction, switchOut, switchIn, groupOut, groupIn)
	}
	var directions []string
	for link := range Link(f.Links()) {
		if from, _ := f.Ends(link); from == sender && f.Bandwidth(link) > 0 {
			directions = append(directions, f.Direction(link))
		}
	}
	return 0, fmt.Errorf("%s has no link %.40q; %s", f.PlaceName(sender), direction, textfile.Suggest(direction, directions))
}

// grid numbers places by their coordinates, the last axis varying fastest.
type grid struct {
	config Config
	axes   []Axis
	places int
}

func (g *grid) Config() Config { return g.config }
func (g *grid) Axes() []Axis   { return g.axes }
func (g *grid) Places() int    { return g.places }

func (g *grid) Locate(coordinates []int) (Place, error) {
	if len(coordinates) != len(g.axes) {
		return 0, fmt.Errorf("a place on this fabric has %d coordinates, not %d", len(g.axes), len(coordinates))
	}
	place := 0
	for i, axis := range g.axes {
		if coordinates[i] < 0 || coordinates[i] >= axis.Size {
			return 0, fmt.Errorf("%s=%d is outside 0-%d; correct it, or the fabric's size in the site file", axis.Name, coordinates[i], axis.Size-1)
		}
		place = place*axis.Size + coordinates[i]
	}
	return Place(place), nil
}

func (g *grid) Coordinates(place Place) []int {
	coordinates := make([]int, len(g.axes))
	for i, rest := len(g.axes)-1, int(place); i >= 0; i-- {
		coordinates[i], rest = rest%g.axes[i].Size, rest/g.axes[i].Size
	}
	return coordinates
}

func (g *grid) PlaceName(place Place) string { return coordinatesName(g.Coordinates(place)) }

func coordinatesName(coordinates []int) string {
	var words []string
	for _, coordinate := range coordinates {
		words = append(words, strconv.Itoa(coordinate))
	}
	return "(" + strings.Join(words, ",") + ")"
}
