// Package recommend chooses the default layout that suits a file system. Its bandwidths are modelled.
package recommend

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Recommendation is a default layout for one file system. Its JSON form is a public interface.
type Recommendation struct {
	Filesystem string `json:"filesystem"`
	// Modelled is always true: no figure here was measured.
	Modelled bool `json:"modelled"`
	// Current is the default now. CurrentAssumed says that the site gives none, so that it is Lustre's one stripe.
	Current        []job.Component `json:"current"`
	CurrentAssumed bool            `json:"current_assumed"`
	// Keep says that nothing was found worth a change. Layout is then Current.
	Keep   bool            `json:"keep"`
	Layout []job.Component `json:"layout"`
	// Command sets Layout on a directory.
	Command string `json:"command"`
	Cases   []Case `json:"cases"`
}

const (
	mib = 1 << 20
	gib = 1 << 30

	// leastObject is the least data that makes a further stripe worth its object, its lock and its part in every stat.
	leastObject = 256 * mib
	// alike is how far two modelled bandwidths may differ and still count as the same.
	alike = 0.01
	// harm is the loss on any sample that rules a count out, and worthwhile the gain on some that justifies a change.
	harm, worthwhile = 0.02, 0.05
)

// ends parts a file into the extents that get a count each. The last runs on to the end of the file, and is judged
// at the size given here.
var ends = []int64{256 * mib, 4 * gib, 64 * gib, 1024 * gib}

// Layout recommends a default for a file system. The layout stays in a pool if one is given, or else in the pool
// that the site asks for. A default outlasts the moment, so of the state only the pools and the routes count.
func Layout(ctx context.Context, state *site.State, fs *site.Filesystem, pool string) (*Recommendation, error) {
	idle := site.NewState(state.Site)
	idle.Pools, idle.Routes, idle.ServerRouters = maps.Clone(state.Pools), state.Routes, maps.Clone(state.ServerRouters)
	m, err := newModel(idle, fs)
	if err != nil {
		return nil, err
	}
	r := &Recommendation{Filesystem: fs.Name, Modelled: true, Current: currentLayout(fs), CurrentAssumed: len(fs.Layout) == 0}
	head, usualPool := split(r.Current)
	if pool != "" && fs.PlainPool != "" && pool != fs.PlainPool {
		return nil, fmt.Errorf("%s keeps its layouts in pool %s; leave the pool out, or change plain_pool in the site file", fs.Name, fs.PlainPool)
	}
	within := cmp.Or(pool, usualPool, fs.PlainPool)
	widest, err := m.widest(within)
	if err != nil {
		return nil, err
	}
	r.Layout, err = m.ladder(ctx, r.Current, head, within, widest)
	if err != nil {
		return nil, err
	}
	r.Cases, err = m.cases(ctx, r.Current, r.Layout)
	if err != nil {
		return nil, err
	}
	gains := slices.ContainsFunc(r.Cases, func(c Case) bool { return c.Gain.Low > 1+worthwhile })
	r.Keep = within == usualPool && (!gains || meanGain(r.Cases) < 1)
	if r.Keep {
		r.Layout = r.Current
		r.Cases, err = m.cases(ctx, r.Current, r.Layout)
	}
	r.Command = job.Setstripe(r.Layout)
	return r, err
}

func currentLayout(fs *site.Filesystem) (layout []job.Component) {
	if len(fs.Layout) == 0 {
		return []job.Component{{End: -1, StripeCount: 1, StripeSize: mib}}
	}
	for _, c := range fs.Layout {
		layout = append(layout, job.Component{End: c.End, StripeCount: c.StripeCount, StripeSize: c.StripeSize,
			Pool: c.Pool, OnMDT: c.OnMDT, ExtensionSize: c.ExtensionSize})
	}
	return layout
}

// split returns the components that put the start of a file on the MDT or on another tier, and the pool of the rest.
// The site chose the former for latency and for space, which the model cannot weigh, so they are kept.
func split(layout []job.Component) (head []job.Component, pool string) {
	pool = layout[len(layout)-1].Pool
	for i, c := range layout {
		if c.OnMDT || c.Pool != pool {
			head = layout[:i+1]
		}
	}
	return slices.Clone(head), pool
}

// ladder continues the head of a layout with components in a pool, choosing each one's count for the files that end
// with it. Stripe and extension sizes stay as the current layout has them there.
func (m *model) ladder(ctx context.Context, current, head []job.Component, pool string, widest int) ([]job.Component, error) {
	var steps []job.Component
	var start int64
	if len(head) > 0 {
		start = head[len(head)-1].End
	}
	for i, end := range ends {
		if i == len(ends)-1 {
			end = max(end, 2*start)
		} else if end <= start {
			continue
		}
		next := job.Component{End: end, Pool: pool,
			StripeSize: componentAt(current, start).StripeSize, ExtensionSize: componentAt(current, end-1).ExtensionSize}
		if ends[0]%next.StripeSize != 0 { // Lustre refuses a component that ends within a stripe.
			next.StripeSize = mib
		}
		steps, start = append(steps, next), end
		count, err := bestCount(min(widest, int(end/leastObject)), func(count int) ([]Case, error) {
			return m.compare(ctx, current, slices.Concat(head, finished(endingWith(steps, count))), end)
		})
		if err != nil {
			return nil, err
		}
		steps = endingWith(steps, count)
	}
	return slices.Concat(head, finished(steps)), nil
}

// endingWith gives the last step a count, and narrows any before it that are wider. A larger file passes through them.
func endingWith(steps []job.Component, count int) []job.Component {
	steps = slices.Clone(steps)
	steps[len(steps)-1].StripeCount = count
	for i := range steps {
		steps[i].StripeCount = min(steps[i].StripeCount, count)
	}
	return steps
}

// finished joins the neighbouring steps that are alike, and has the last run to the end of the file.
func finished(steps []job.Component) (layout []job.Component) {
	for _, step := range steps {
		last := len(layout) - 1
		if last >= 0 && layout[last].StripeCount == step.StripeCount && layout[last].StripeSize == step.StripeSize && layout[last].ExtensionSize == step.ExtensionSize {
			layout = layout[:last]
		}
		layout = append(layout, step)
	}
	layout[len(layout)-1].End = -1
	return layout
}

// meanGain is the geometric mean, so that a halving cancels a doubling.
func meanGain(cases []Case) float64 {
	var sum float64
	for _, c := range cases {
		sum += math.Log(c.Gain.Low)
	}
	return math.Exp(sum / float64(len(cases)))
}

func componentAt(layout []job.Component, offset int64) job.Component {
	return layout[slices.IndexFunc(layout, func(c job.Component) bool { return c.End < 0 || c.End > offset })]
}

// bestCount chooses among the powers of two below most, and most itself, given how the samples fare with each.
// It takes the narrowest whose mean gain is about the best, of those that harm no sample if there are any.
func bestCount(most int, try func(count int) ([]Case, error)) (int, error) {
	type candidate struct {
		count       int
		mean, worst float64
	}
	var candidates []candidate
	for count := 1; ; count = min(2*count, most) {
		cases, err := try(count)
		if err != nil {
			return 0, err
		}
		c := candidate{count: count, mean: meanGain(cases), worst: math.Inf(1)}
		for _, sample := range cases {
			c.worst = min(c.worst, sample.Gain.Low)
		}
		candidates = append(candidates, c)
		if count == most {
			break
		}
	}
	harms := func(c candidate) bool { return c.worst < 1-harm }
	if harmless := slices.DeleteFunc(slices.Clone(candidates), harms); len(harmless) > 0 {
		candidates = harmless
	}
	best := slices.MaxFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.mean, b.mean) })
	return candidates[slices.IndexFunc(candidates, func(c candidate) bool { return c.mean >= best.mean*(1-alike) })].count, nil
}
