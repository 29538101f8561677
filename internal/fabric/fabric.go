// Package fabric turns a network's topology into the directed links that a transfer crosses.
package fabric

// Place is a point of the fabric where nodes attach or links meet: a torus coordinate or a switch.
// Places are numbered from 0, and several nodes may share one.
type Place int32

// Link is one direction of a cable between two places. Links are numbered from 0.
type Link int32

// Hop is the part of a transfer's bytes that crosses a link: 1 where routing is fixed,
// less where it spreads over several paths.
type Hop struct {
	Link  Link
	Share float64
}

// Axis is one coordinate of a place, such as x on a torus or the group on a dragonfly.
type Axis struct {
	Name string
	Size int
	Wrap bool
}

// Fabric is an immutable network. It is safe for use by several goroutines.
type Fabric interface {
	// Kind is the key that selects this fabric in a site file, such as "torus".
	Kind() string
	// Config is what New made this fabric from. The caller must not change what it refers to.
	Config() Config
	// Axes names the coordinates of a place, outermost first. A flat fabric has none.
	Axes() []Axis

	// Places is the number of places.
	Places() int
	// Locate finds the place at the given coordinates; the error says which one is out of range.
	Locate(coordinates []int) (Place, error)
	// Coordinates is the inverse of Locate.
	Coordinates(Place) []int
	// PlaceName describes a place for people: "(3,0,7)" or a switch's name.
	PlaceName(Place) string

	// Links is one more than the highest link number. Numbers that stand for no cable,
	// and links that are down, have no bandwidth and lie on no path.
	Links() int
	// Bandwidth is what a link carries, in bytes per second.
	Bandwidth(Link) float64
	// Ends returns a link's sender and receiver. They are one place for a link that stands for all of a place's cables.
	Ends(Link) (from, to Place)
	// Direction tells a link from the others of its sender: "x+" on a torus, else the receiver's name.
	Direction(Link) string
	// LinkFrom is the inverse of Ends and Direction.
	LinkFrom(sender Place, direction string) (Link, bool)

	// Path appends the links between two places to dst, each once, from the sender onwards.
	Path(dst []Hop, from, to Place) []Hop
	// Distance is the number of links that one byte crosses between two places.
	Distance(from, to Place) int
}
