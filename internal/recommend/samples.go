package recommend

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// Case is one way of writing files of one size, on an idle machine with no advice.
type Case struct {
	// Class is small, medium or large.
	Class       string      `json:"class"`
	FileBytes   int64       `json:"file_bytes"`
	Pattern     job.Pattern `json:"pattern"`
	Nodes       int         `json:"nodes"`
	Ranks       int         `json:"ranks"`
	Current     float64     `json:"current_bytes_per_second"`
	Recommended float64     `json:"recommended_bytes_per_second"`
	Gain        job.Gain    `json:"gain"`
}

// classes are the sizes of file that a recommendation reports on.
var classes = []struct {
	name  string
	bytes int64
}{{"small", 16 * mib}, {"medium", 4 * gib}, {"large", 1024 * gib}}

// sample is a way of writing files. A default must serve them all, since it cannot know who will write.
type sample struct {
	pattern             job.Pattern
	nodes, ranksPerNode int
}

var samples = []sample{
	{job.FilePerProcess, 1, 1}, {job.FilePerProcess, 64, 8},
	{job.SharedFile, 1, 8}, {job.SharedFile, 8, 8}, {job.SharedFile, 256, 8},
}

// model finds the bandwidth of the samples under a layout.
type model struct {
	state *site.State
	fs    *site.Filesystem
	nodes []string
}

func newModel(state *site.State, fs *site.Filesystem) (*model, error) {
	m := &model{state: state, fs: fs}
	for _, node := range state.Site.Nodes {
		if node.Role == site.RoleCompute {
			m.nodes = append(m.nodes, node.Name)
		}
	}
	if len(m.nodes) == 0 {
		return nil, fmt.Errorf("no node of %s has the role compute; correct the nodes file", state.Site.Name)
	}
	return m, nil
}

// widest is the most stripes that a file may have in a pool.
func (m *model) widest(pool string) (int, error) {
	if pool == "" {
		return min(len(m.fs.OSTs), m.fs.MaxStripes), nil
	}
	members, _ := m.state.Pool(m.fs, pool)
	if len(members) == 0 {
		return 0, fmt.Errorf("%s has no pool %.40q with OSTs in it; %s", m.fs.Name, pool, textfile.Suggest(pool, slices.Sorted(maps.Keys(m.fs.Pools))))
	}
	return min(len(members), m.fs.MaxStripes), nil
}

// spec is a sample's job for files of a size. Its nodes are spread over the machine, so that no corner of the fabric
// decides, and there are as many as the machine and the file have room for: a power of two, with whole MiB for each rank.
func (m *model) spec(s sample, size int64) (spec job.Spec, nodes int) {
	nodes = s.nodes
	for nodes > len(m.nodes) || nodes > 1 && s.pattern == job.SharedFile && int64(nodes*s.ranksPerNode)*mib > size {
		nodes /= 2
	}
	names := make([]string, nodes)
	for i := range names {
		names[i] = m.nodes[i*len(m.nodes)/nodes]
	}
	spec = job.Spec{Filesystem: m.fs.Name, Nodes: hostlist.Compress(names), RanksPerNode: s.ranksPerNode, Pattern: s.pattern, BytesPerRank: size}
	if s.pattern == job.SharedFile {
		spec.BytesPerRank /= int64(nodes * s.ranksPerNode)
	}
	return spec, nodes
}

// compare runs the samples with files of a size under two layouts.
func (m *model) compare(ctx context.Context, current, other []job.Component, size int64) (cases []Case, err error) {
	for _, s := range samples {
		spec, nodes := m.spec(s, size)
		c := Case{FileBytes: size, Pattern: s.pattern, Nodes: nodes, Ranks: nodes * s.ranksPerNode}
		if slices.ContainsFunc(cases, func(seen Case) bool { return seen.Pattern == c.Pattern && seen.Ranks == c.Ranks }) {
			continue
		}
		c.Current, err = m.rate(spec, current)
		if err != nil {
			return nil, err
		}
		c.Recommended, err = m.rate(spec, other)
		if err != nil {
			return nil, err
		}
		c.Gain = job.Gain{Low: 1, High: 1}
		if c.Current > 0 { // It is 0 for files that lie wholly on the MDT.
			c.Gain = job.Gain{Low: c.Recommended / c.Current, High: c.Recommended / c.Current}
		}
		cases = append(cases, c)
	}
	return cases, ctx.Err()
}

func (m *model) rate(spec job.Spec, layout []job.Component) (float64, error) {
	spec.Layout = layout
	score, err := place.EvaluateDefault(m.state, spec)
	return score.Rate, err
}

// cases compares two layouts on each class of file.
func (m *model) cases(ctx context.Context, current, other []job.Component) (all []Case, err error) {
	for _, class := range classes {
		cases, err := m.compare(ctx, current, other, class.bytes)
		if err != nil {
			return nil, err
		}
		for _, c := range cases {
			c.Class = class.name
			all = append(all, c)
		}
	}
	return all, nil
}
