package web

import (
	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
)

// layout is what the script needs to know of a site to draw its heat maps.
type layout struct {
	// Axes is set where places form a grid, numbered with the last axis running fastest.
	Axes []axis `json:"axes"`
	// Places names the places of a fabric that is no grid.
	Places      []string     `json:"places"`
	Routers     []string     `json:"routers"`
	Nets        []net        `json:"nets"`
	Filesystems []filesystem `json:"filesystems"`
}

type axis struct {
	Name string `json:"name"`
	Size int    `json:"size"`
}

type net struct {
	Name    string          `json:"name"`
	Routers []site.RouterID `json:"routers"`
}

type filesystem struct {
	Name    string       `json:"name"`
	OSTs    []site.OSTID `json:"osts"`
	Indices []int        `json:"indices"`
}

func newLayout(s *site.Site) layout {
	l := layout{Axes: []axis{}, Places: []string{}, Routers: []string{}, Nets: []net{}, Filesystems: []filesystem{}}
	if isGrid(s.Fabric) {
		for _, a := range s.Fabric.Axes() {
			l.Axes = append(l.Axes, axis{a.Name, a.Size})
		}
	} else if s.Fabric.Links() > 0 {
		for place := range fabric.Place(s.Fabric.Places()) {
			l.Places = append(l.Places, s.Fabric.PlaceName(place))
		}
	}
	for _, router := range s.Routers {
		l.Routers = append(l.Routers, router.Name)
	}
	for _, n := range s.Nets {
		if len(n.Routers) > 0 {
			l.Nets = append(l.Nets, net{n.Name, n.Routers})
		}
	}
	for _, fs := range s.Filesystems {
		indices := make([]int, len(fs.OSTs))
		for i, id := range fs.OSTs {
			indices[i] = s.OSTs[id].Index
		}
		l.Filesystems = append(l.Filesystems, filesystem{fs.Name, append([]site.OSTID{}, fs.OSTs...), indices})
	}
	return l
}

func isGrid(f fabric.Fabric) bool {
	places := 1
	for _, a := range f.Axes() {
		places *= a.Size
	}
	return f.Kind() != "tree" && f.Links() > 0 && places == f.Places()
}
