package fabric

// flat is one switch of unlimited bandwidth, with every node on it.
type flat struct {
	grid
	graph
}

func newFlat(c Config) (unfinished, error) {
	return &flat{grid{config: c, places: 1}, newGraph(1, nil)}, nil
}

func (*flat) Kind() string                        { return "flat" }
func (*flat) PlaceName(Place) string              { return "the network" }
func (*flat) Direction(Link) string               { return "" }
func (*flat) LinkFrom(Place, string) (Link, bool) { return 0, false }
