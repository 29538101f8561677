package history

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

const (
	// A frame that is kept has this many jobs at most. Of its parts it has each job's largest and each OST's largest few.
	frameJobs   = 5000
	partsPerOST = 3
	// operationBytes is what a metadata operation counts as, where jobs must be ranked by all of their work.
	operationBytes = 64 << 10
	// unknownShare stands in frame.fabric for a load that was not measured.
	unknownShare = math.MaxUint8
)

// Rates is bytes and metadata operations per second.
type Rates struct{ Read, Write, Operations float64 }

// Bytes is the reads and writes together.
func (r Rates) Bytes() float64 { return r.Read + r.Write }

func (r Rates) work() float64 { return r.Bytes() + operationBytes*r.Operations }

func (r *Rates) add(more Rates, weight float64) {
	r.Read, r.Write, r.Operations = r.Read+weight*more.Read, r.Write+weight*more.Write, r.Operations+weight*more.Operations
}

// frame is the mean rates of a span of time. Over 200 are kept, so its figures are as narrow as they can be.
type frame struct {
	from, to time.Time
	// fabric holds the loads of links and ports, which are most of a site's resources, in percent of their bandwidth.
	fabric []uint8
	// storage holds the loads of the other resources, and read the part of each OST's that is reads. NaN is unknown.
	storage, read []float32
	// servers holds where each OST was at the end.
	servers []site.ServerID
	mdts    []mdtLoad
	jobs    []jobLoad
	parts   []part
}

type mdtLoad struct {
	lustre.Target
	server     site.ServerID
	operations float64
}

type jobLoad struct {
	*Label
	read, write, operations float32
	osts                    int32
}

func (j *jobLoad) rates() Rates {
	return Rates{float64(j.read), float64(j.write), float64(j.operations)}
}

// part is the bytes per second of one of a frame's jobs on one OST.
type part struct {
	job  int32
	ost  site.OSTID
	rate float32
}

func (f *frame) seconds() float64 { return f.to.Sub(f.from).Seconds() }

// ost returns the rates of an OST, if they are known.
func (f *frame) ost(id site.OSTID) (rates Rates, known bool) {
	all, read := float64(f.storage[len(f.storage)-len(f.read)+int(id)]), float64(f.read[id])
	if math.IsNaN(all) {
		return Rates{}, false
	}
	return Rates{Read: read, Write: max(all-read, 0)}, true
}

// measurement is the frame of one snapshot. It has all jobs and parts, the parts in the order of OSTs, and more on each job.
type measurement struct {
	frame
	details []detail // as jobs
	index   map[string]int32
}

type detail struct {
	// requests is its reads and writes in a second, and waiting the seconds that MDTs spend on it in a second.
	requests, waiting float64
	nodes             int
	// uid is the user where it does the most work, which is busiest.
	uid     *uint32
	busiest float64
}

func (h *History) measure(s *telemetry.Snapshot, from time.Time) *measurement {
	m := &measurement{frame: frame{from: from, to: s.Time}, index: make(map[string]int32, len(h.open))}
	m.measureResources(s)
	jobAt := func(id string, uid *uint32, work float64) int32 {
		at, found := m.index[id]
		if !found {
			at = int32(len(m.jobs))
			m.index[id], m.jobs, m.details = at, append(m.jobs, jobLoad{}), append(m.details, detail{})
		}
		if d := &m.details[at]; uid != nil && work > d.busiest {
			d.uid, d.busiest = uid, work
		}
		return at
	}
	parts := 0
	for id := range s.OSTs {
		parts += len(s.OSTs[id].Jobs)
	}
	m.parts = make([]part, 0, parts)
	for id := range s.OSTs {
		for _, job := range s.OSTs[id].Jobs {
			rate := job.Read + job.Write
			at := jobAt(job.ID, job.UID, rate)
			load, d := &m.jobs[at], &m.details[at]
			load.read, load.write, load.osts = load.read+float32(job.Read), load.write+float32(job.Write), load.osts+1
			d.requests, d.nodes = d.requests+rate*float64(job.Requests)/float64(max(job.Bytes, 1)), max(d.nodes, job.Nodes)
			m.parts = append(m.parts, part{at, site.OSTID(id), float32(rate)})
		}
	}
	for _, mdt := range s.MDTs {
		m.mdts = append(m.mdts, mdtLoad{mdtTarget(&mdt), mdt.Server, mdt.Operations})
		for _, job := range mdt.Jobs {
			at := jobAt(job.ID, job.UID, job.Rate)
			m.jobs[at].operations += float32(job.Rate)
			m.details[at].waiting += job.Rate * job.Seconds / max(job.Count, 1)
		}
	}
	for id, at := range m.index {
		if job := h.open[id]; job != nil {
			m.jobs[at].Label = job.label
		} else {
			m.jobs[at].Label = &Label{ID: id, UID: clone(m.details[at].uid)}
		}
	}
	return m
}

func mdtTarget(m *telemetry.MDT) lustre.Target {
	return lustre.Target{Filesystem: m.Filesystem, Kind: lustre.KindMDT, Index: m.Index}
}

// clone lets go of the report that a uid points into.
func clone(uid *uint32) *uint32 {
	if uid == nil {
		return nil
	}
	return new(*uid)
}

func (f *frame) measureResources(s *telemetry.Snapshot) {
	machine := s.State.Site
	first := machine.Resource(site.KindRouter, 0)
	f.fabric, f.storage, f.read = make([]uint8, first), make([]float32, machine.Resources()-int(first)), make([]float32, len(s.OSTs))
	for i, load := range s.State.Load {
		switch r := site.Resource(i); {
		case r < first && !s.Fresh(r):
			f.fabric[r] = unknownShare
		case r < first && load > 0:
			f.fabric[r] = uint8(min(math.Round(100*load/machine.Bandwidth(r)), unknownShare-1))
		case r < first:
		case s.Fresh(r):
			f.storage[r-first] = float32(load)
		default:
			f.storage[r-first] = float32(math.NaN())
		}
	}
	f.servers = make([]site.ServerID, len(s.OSTs))
	for id := range s.OSTs {
		f.read[id], f.servers[id] = float32(s.OSTs[id].Read), s.State.OSTs[id].Server
		if _, known := f.ost(site.OSTID(id)); !known {
			f.read[id] = float32(math.NaN())
		}
	}
}

// thinned returns the frame as it is kept.
func (f frame) thinned() *frame {
	order := make([]int32, len(f.jobs))
	for i := range order {
		order[i] = int32(i)
	}
	if len(order) > frameJobs {
		slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(f.jobs[b].rates().work(), f.jobs[a].rates().work()) })
	}
	jobs, renumbered := make([]jobLoad, min(len(order), frameJobs)), slices.Repeat([]int32{site.None}, len(order))
	for i := range jobs {
		jobs[i], renumbered[order[i]] = f.jobs[order[i]], int32(i)
	}
	ofJob, ofOST := make([]part, len(jobs)), make([][partsPerOST]part, len(f.read))
	for _, p := range f.parts {
		p.job = renumbered[p.job]
		if p.job == site.None {
			continue
		}
		if p.rate > ofJob[p.job].rate {
			ofJob[p.job] = p
		}
		for i, best := 0, &ofOST[p.ost]; i < partsPerOST; i++ {
			if p.rate > best[i].rate {
				p, best[i] = best[i], p
			}
		}
	}
	parts := slices.Clone(ofJob)
	for i := range ofOST {
		for _, p := range ofOST[i] {
			if p.rate > 0 && p != ofJob[p.job] {
				parts = append(parts, p)
			}
		}
	}
	f.jobs, f.parts = jobs, slices.Clone(slices.DeleteFunc(parts, func(p part) bool { return p.rate == 0 }))
	return &f
}

// merge returns the mean of frames that follow one another. A resource's load is the mean of the time in which it is known.
func merge(frames []*frame) *frame {
	newest := frames[len(frames)-1]
	merged := frame{from: frames[0].from, to: newest.to, servers: newest.servers}
	var seconds float64
	for _, f := range frames {
		seconds += f.seconds()
	}
	isNumber := func(load float32) bool { return !math.IsNaN(float64(load)) }
	asLoad := func(mean float64) float32 { return float32(mean) }
	merged.storage = means(frames, func(f *frame) []float32 { return f.storage }, isNumber, asLoad)
	merged.read = means(frames, func(f *frame) []float32 { return f.read }, isNumber, asLoad)
	merged.fabric = means(frames, func(f *frame) []uint8 { return f.fabric }, func(share uint8) bool { return share != unknownShare },
		func(mean float64) uint8 {
			if math.IsNaN(mean) {
				return unknownShare
			}
			return uint8(math.Round(mean))
		})
	jobAt, partAt, mdtAt := map[string]int32{}, map[part]int32{}, map[lustre.Target]int32{}
	for _, f := range frames {
		weight := float32(f.seconds() / seconds)
		for _, m := range f.mdts {
			sum := &merged.mdts[slot(mdtAt, &merged.mdts, m.Target)]
			*sum = mdtLoad{m.Target, m.server, sum.operations + float64(weight)*m.operations}
		}
		renumbered := make([]int32, len(f.jobs))
		for i, j := range f.jobs {
			renumbered[i] = slot(jobAt, &merged.jobs, j.ID)
			sum := &merged.jobs[renumbered[i]]
			*sum = jobLoad{j.Label, sum.read + weight*j.read, sum.write + weight*j.write, sum.operations + weight*j.operations, max(sum.osts, j.osts)}
		}
		for _, p := range f.parts {
			key := part{job: renumbered[p.job], ost: p.ost}
			sum := &merged.parts[slot(partAt, &merged.parts, key)]
			*sum = part{key.job, key.ost, sum.rate + weight*p.rate}
		}
	}
	return merged.thinned()
}

// means averages a column of figures over the frames that know each. Where none does, convert is given NaN.
func means[T uint8 | float32](frames []*frame, column func(*frame) []T, known func(T) bool, convert func(float64) T) []T {
	result := make([]T, len(column(frames[0])))
	sums, seconds := make([]float64, len(result)), make([]float64, len(result))
	for _, f := range frames {
		weight := f.seconds()
		for i, figure := range column(f) {
			if known(figure) {
				sums[i], seconds[i] = sums[i]+weight*float64(figure), seconds[i]+weight
			}
		}
	}
	for i := range result {
		result[i] = convert(sums[i] / seconds[i])
	}
	return result
}

// slot returns where a key's item is in a list, and first adds an empty one if there is none.
func slot[Key comparable, Item any](index map[Key]int32, list *[]Item, key Key) int32 {
	at, found := index[key]
	if !found {
		var empty Item
		at = int32(len(*list))
		index[key], *list = at, append(*list, empty)
	}
	return at
}
