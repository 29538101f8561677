package history

import (
	"fmt"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

// grains holds the span of each tier's frames, and the age at which they are merged into the next tier's or dropped.
var grains = [...]struct{ span, age time.Duration }{
	{Step, 20 * time.Second}, {10 * time.Second, 5 * time.Minute}, {time.Minute, time.Hour}, {10 * time.Minute, day},
}

// keep adds the newest frame, and coarsens the old ones.
func (h *History) keep(newest *frame) {
	h.tiers[0] = append(h.tiers[0], newest)
	for i, grain := range grains {
		for len(h.tiers[i]) > 0 {
			frames, end := h.tiers[i], h.tiers[i][0].to
			last := i == len(grains)-1
			if !last {
				end = frames[0].from.Truncate(grains[i+1].span).Add(grains[i+1].span)
			}
			if h.now.Sub(end) < grain.age {
				break
			}
			count := 1
			for count < len(frames) && frames[count].from.Before(end) {
				count++
			}
			if !last {
				h.tiers[i+1] = append(h.tiers[i+1], merge(frames[:count]))
			}
			h.tiers[i] = slices.Delete(frames, 0, count)
		}
	}
}

// frames yields all that are kept, oldest first.
func (h *History) frames(yield func(*frame) bool) {
	for _, tier := range slices.Backward(h.tiers[:]) {
		for _, f := range tier {
			if !yield(f) {
				return
			}
		}
	}
}

// frameAt returns the frame of a time, or nil. The newest also stands for the moments until the next sample.
func (h *History) frameAt(at time.Time) *frame {
	for f := range h.frames {
		if !at.Before(f.from) && (at.Before(f.to) || f.to.Equal(h.now) && at.Sub(f.to) < longestStep) {
			return f
		}
	}
	return nil
}

// Oldest returns the time from which load is remembered, which is zero before the first sample.
func (h *History) Oldest() time.Time {
	for f := range h.frames {
		return f.from
	}
	return time.Time{}
}

// Loads returns the load of every resource at a past time, if that is remembered. NaN is unknown.
// The load of a link or a port is good to 1% of its bandwidth.
func (h *History) Loads(at time.Time) (loads []float64, remembered bool) {
	f := h.frameAt(at)
	if f == nil {
		return nil, false
	}
	loads = make([]float64, h.site.Resources())
	for r := range loads {
		loads[r] = h.load(f, site.Resource(r))
	}
	return loads, true
}

func (h *History) load(f *frame, r site.Resource) float64 {
	switch {
	case int(r) >= len(f.fabric):
		return float64(f.storage[int(r)-len(f.fabric)])
	case f.fabric[r] == unknownShare:
		return math.NaN()
	}
	return float64(f.fabric[r]) / 100 * h.site.Bandwidth(r)
}

// Point is mean rates over a time. Bytes is Read and Write together, and is all that is known of a router.
type Point struct {
	From, To time.Time
	Bytes    float64
	Rates    Rates
}

// Series returns the load of the "total", or of the "filesystem", "server", "ost", "mdt", "router" or "job" of a name,
// oldest first. A zero time leaves that end open. There is no point for a time in which the load is unknown.
func (h *History) Series(kind, name string, from, to time.Time) (points []Point, err error) {
	read, err := h.reader(kind, name)
	if err != nil {
		return nil, err
	}
	for f := range h.frames {
		if !overlaps(f.from, f.to, from, to) {
			continue
		}
		if p, known := read(f); known {
			p.From, p.To, p.Bytes = f.from, f.to, max(p.Bytes, p.Rates.Bytes())
			points = append(points, p)
		}
	}
	return points, nil
}

// overlaps reports whether two spans of time meet. A zero time leaves its end open.
func overlaps(from, to, otherFrom, otherTo time.Time) bool {
	return (to.IsZero() || !to.Before(otherFrom)) && (otherTo.IsZero() || !from.After(otherTo))
}

func (h *History) reader(kind, name string) (read func(*frame) (Point, bool), err error) {
	targets := func(ost func(site.OSTID) bool, mdt func(*mdtLoad) bool) func(*frame) (Point, bool) {
		var osts []site.OSTID
		for id := range site.OSTID(len(h.site.OSTs)) {
			if ost(id) {
				osts = append(osts, id)
			}
		}
		return func(f *frame) (p Point, known bool) {
			for _, id := range osts {
				rates, measured := f.ost(id)
				p.Rates.add(rates, 1)
				known = known || measured
			}
			for i := range f.mdts {
				if mdt(&f.mdts[i]) {
					p.Rates.Operations, known = p.Rates.Operations+f.mdts[i].operations, true
				}
			}
			return p, known
		}
	}
	found := true
	switch kind {
	case "total":
		read = targets(func(site.OSTID) bool { return true }, func(*mdtLoad) bool { return true })
	case "filesystem":
		found = h.site.Filesystem(name) != nil
		read = targets(func(id site.OSTID) bool { return h.site.Filesystems[h.site.OSTs[id].Filesystem].Name == name },
			func(m *mdtLoad) bool { return m.Filesystem == name })
	case "ost", "mdt":
		found = kind == "mdt" || slices.Contains(h.ostNames, name)
		read = targets(func(id site.OSTID) bool { return h.ostNames[id] == name }, func(m *mdtLoad) bool { return m.String() == name })
	case "server":
		var id site.ServerID
		id, found = h.site.Server(name)
		read = func(f *frame) (Point, bool) { return f.server(id) }
	case "router":
		var id site.RouterID
		id, found = h.site.Router(name)
		read = func(f *frame) (Point, bool) {
			load := h.load(f, h.site.Resource(site.KindRouter, int(id)))
			return Point{Bytes: load}, !math.IsNaN(load)
		}
	case "job":
		read = func(f *frame) (Point, bool) {
			if at := slices.IndexFunc(f.jobs, func(j jobLoad) bool { return j.ID == name }); at >= 0 {
				return Point{Rates: f.jobs[at].rates()}, true
			}
			return Point{}, true
		}
	default:
		return nil, fmt.Errorf("%.40q is no kind of load; choose total, filesystem, server, ost, mdt, router or job", kind)
	}
	if !found {
		return nil, fmt.Errorf("the site has no %s %.100q", kind, name)
	}
	return read, nil
}

func (f *frame) server(server site.ServerID) (p Point, known bool) {
	for id, on := range f.servers {
		if on == server {
			rates, measured := f.ost(site.OSTID(id))
			p.Rates.add(rates, 1)
			known = known || measured
		}
	}
	for _, m := range f.mdts {
		if m.server == server {
			p.Rates.Operations, known = p.Rates.Operations+m.operations, true
		}
	}
	return p, known
}
