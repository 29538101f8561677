package history

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// partsShown is how many of its OSTs or jobs a row names.
const partsShown = 4

// ErrForgotten is the error of a question about a time whose load is not remembered.
var ErrForgotten = errors.New("the load at that time is not remembered")

// TopQuery says which rows to list.
type TopQuery struct {
	// At is zero for now.
	At time.Time
	// By is "job", "user", "ost" or "server", and Sort is "bandwidth" or "metadata". The first of each is the default.
	By, Sort string
	// Limit is the most rows, or 0 for all.
	Limit int
	// OST, unless it is empty, leaves out the jobs that do not load the OST of that name.
	OST string
	// Sees reports whether the caller may see the jobs of a user, who may be nobody.
	Sees func(owner *uint32) bool
}

// Top is who loads the storage.
type Top struct {
	From, To time.Time
	// Rows has the busiest first. More is how many the limit cut off, and Rest is what they all leave of the Total.
	Rows        []Row
	More        int
	Rest, Total Rates
	// SilentOSTs are in no figure. Unless MetadataKnown, no MDT reported.
	SilentOSTs    int
	MetadataKnown bool
}

// Row is a job, a user, an OST or a server.
type Row struct {
	Name string
	Rates
	// UID and OSTs are a job's user, and the number of OSTs that it loads.
	UID  *uint32
	OSTs int
	// Parts holds a job's busiest few OSTs, or anything else's busiest few jobs.
	Parts []Part
}

// Part is a share of a row's bytes per second.
type Part struct {
	Name string
	Rate float64
}

// offer keeps a part if it is among the busiest.
func (r *Row) offer(name string, rate float64) {
	at := len(r.Parts)
	for at > 0 && (rate > r.Parts[at-1].Rate || rate == r.Parts[at-1].Rate && name < r.Parts[at-1].Name) {
		at--
	}
	if at < partsShown && rate > 0 {
		r.Parts = slices.Insert(r.Parts[:min(len(r.Parts), partsShown-1)], at, Part{name, rate})
	}
}

// Top answers for a past time from memory, and for now from the newest snapshot.
func (h *History) Top(newest *telemetry.Snapshot, q TopQuery) (*Top, error) {
	f := h.frameAt(q.At)
	if q.At.IsZero() {
		f = &h.measure(newest, newest.Time).frame
	} else if f == nil {
		return nil, ErrForgotten
	}
	shown, err := h.shownJobs(f, q)
	if err != nil {
		return nil, err
	}
	top := &Top{From: f.from, To: f.to, MetadataKnown: len(f.mdts) > 0}
	switch q.By {
	case "", "job":
		top.Rows = h.jobRows(f, shown)
	case "user":
		top.Rows = userRows(f, shown)
	case "ost":
		top.Rows = h.ostRows(f, shown)
	case "server":
		top.Rows = h.serverRows(f, shown)
	default:
		return nil, fmt.Errorf("cannot group by %.40q; choose job, user, ost or server", q.By)
	}
	if q.Sort != "" && q.Sort != "bandwidth" && q.Sort != "metadata" {
		return nil, fmt.Errorf("cannot sort by %.40q; choose bandwidth or metadata", q.Sort)
	}
	top.Rows = slices.DeleteFunc(top.Rows, func(r Row) bool { return r.work() == 0 })
	slices.SortFunc(top.Rows, func(a, b Row) int {
		first, second := cmp.Compare(b.Bytes(), a.Bytes()), cmp.Compare(b.Operations, a.Operations)
		if q.Sort == "metadata" {
			first, second = second, first
		}
		return cmp.Or(first, second, cmp.Compare(a.Name, b.Name))
	})
	if q.Limit > 0 && len(top.Rows) > q.Limit {
		top.Rows, top.More = top.Rows[:q.Limit], len(top.Rows)-q.Limit
	}
	top.addUp(f)
	return top, nil
}

func (t *Top) addUp(f *frame) {
	for id := range site.OSTID(len(f.read)) {
		rates, known := f.ost(id)
		t.Total.add(rates, 1)
		if !known {
			t.SilentOSTs++
		}
	}
	for _, m := range f.mdts {
		t.Total.Operations += m.operations
	}
	var listed Rates
	for _, row := range t.Rows {
		listed.add(row.Rates, 1)
	}
	// A target's own counters and its jobs' are read a moment apart, so they may differ a little either way.
	rest := func(total *float64, listed float64) float64 {
		if *total < 1.001*listed {
			*total = listed
		}
		return *total - listed
	}
	t.Rest = Rates{rest(&t.Total.Read, listed.Read), rest(&t.Total.Write, listed.Write), rest(&t.Total.Operations, listed.Operations)}
}

// shownJobs says of each job in a frame whether the answer may name it.
func (h *History) shownJobs(f *frame, q TopQuery) ([]bool, error) {
	shown := slices.Repeat([]bool{q.OST == ""}, len(f.jobs))
	if q.OST != "" {
		ost := site.OSTID(slices.Index(h.ostNames, q.OST))
		if ost < 0 {
			return nil, fmt.Errorf("the site has no OST %.100q; 'ostler osts list' names them", q.OST)
		}
		for _, p := range f.parts {
			shown[p.job] = shown[p.job] || p.ost == ost
		}
	}
	for i, job := range f.jobs {
		shown[i] = shown[i] && q.Sees(job.Owner())
	}
	return shown, nil
}

func (h *History) jobRows(f *frame, shown []bool) []Row {
	rows := make([]Row, len(f.jobs))
	for i, job := range f.jobs {
		if shown[i] {
			rows[i] = Row{Name: job.ID, Rates: job.rates(), UID: job.Owner(), OSTs: int(job.osts), Parts: make([]Part, 0, partsShown)}
		}
	}
	for _, p := range f.parts {
		if shown[p.job] {
			rows[p.job].offer(h.ostNames[p.ost], float64(p.rate))
		}
	}
	return rows
}

func userRows(f *frame, shown []bool) (rows []Row) {
	index := map[string]int32{}
	for i, job := range f.jobs {
		if !shown[i] {
			continue
		}
		var name string
		if uid := job.Owner(); uid != nil {
			name = strconv.FormatUint(uint64(*uid), 10)
		}
		at := slot(index, &rows, name)
		rows[at].Name = name
		rows[at].add(job.rates(), 1)
		rows[at].offer(job.ID, job.rates().Bytes())
	}
	return rows
}

func (h *History) ostRows(f *frame, shown []bool) []Row {
	rows := make([]Row, len(h.ostNames))
	for id, name := range h.ostNames {
		rows[id].Name = name
		rows[id].Rates, _ = f.ost(site.OSTID(id))
	}
	for _, p := range f.parts {
		if shown[p.job] {
			rows[p.ost].offer(f.jobs[p.job].ID, float64(p.rate))
		}
	}
	return rows
}

func (h *History) serverRows(f *frame, shown []bool) []Row {
	rows, parts := make([]Row, len(h.site.Servers)), make([][]part, len(h.site.Servers))
	for id, server := range f.servers {
		rates, _ := f.ost(site.OSTID(id))
		rows[server].add(rates, 1)
	}
	for _, m := range f.mdts {
		rows[m.server].Operations += m.operations
	}
	for _, p := range f.parts {
		if shown[p.job] {
			parts[f.servers[p.ost]] = append(parts[f.servers[p.ost]], p)
		}
	}
	sums := make([]float32, len(f.jobs))
	for server := range rows {
		rows[server].Name = h.site.Servers[server].Name
		for _, p := range sumByJob(parts[server], sums) {
			rows[server].offer(f.jobs[p.job].ID, float64(p.rate))
		}
	}
	return rows
}

// sumByJob makes one part of all that each job has, in place. Sums has a zero for every job, and is left so.
func sumByJob(parts []part, sums []float32) []part {
	for _, p := range parts {
		sums[p.job] += p.rate
	}
	summed := parts[:0]
	for _, p := range parts {
		if sums[p.job] > 0 {
			p.rate, sums[p.job] = sums[p.job], 0
			summed = append(summed, p)
		}
	}
	return summed
}
