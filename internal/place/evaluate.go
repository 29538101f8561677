package place

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Evaluate scores the plan that an advice lists, even if it abstains. An error says why the plan
// is no longer valid: an OST takes no new files, a lent router is not up, or a node has no live route.
func Evaluate(state *site.State, spec job.Spec, advice *job.Advice) (Score, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return Score{}, err
	}
	p, err := r.readAdvice(advice, true)
	if err != nil {
		return Score{}, err
	}
	return r.score(context.Background(), p)
}

// EvaluateDefault scores the job as it runs with no advice: on its first nodes, by Lustre's round robin.
func EvaluateDefault(state *site.State, spec job.Spec) (Score, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return Score{}, err
	}
	baseline, err := r.baseline(context.Background())
	return baseline.score, err
}

// Transfer is the bytes that one node moves to or from one OST for one file.
type Transfer struct {
	// Rank is the file's rank; for a shared file, the first of the node's ranks in it.
	Rank  int
	Node  site.NodeID
	OST   site.OSTID
	Bytes float64
	// Steered holds the routers lent for it, if any. Transfers may share the slice.
	Steered []site.RouterID
	// Slowdown is how many times as long the transfer takes for contending for locks; see job.Spec.Contention.
	// Zero stands for 1.
	Slowdown float64
}

// Transfers lists the I/O of the plan that an advice lists, whatever has failed since it was given.
func Transfers(state *site.State, spec job.Spec, advice *job.Advice) ([]Transfer, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return nil, err
	}
	p, err := r.readAdvice(advice, false)
	if err != nil {
		return nil, err
	}
	return r.transfers(p), nil
}

func (r *request) transfers(p *plan) []Transfer {
	transfers, slowdown := make([]Transfer, 0, r.files), r.slowdown(p.layout(nil, 0))
	r.flows(p, func(f flow) {
		steered := p.steering[steerKey{f.node, r.server(r.destOf(f.ost)).Net}]
		transfers = append(transfers, Transfer{f.rank, f.node, f.ost, f.bytes, steered, slowdown})
	})
	return transfers
}

// readAdvice turns names back into a plan. If strict, all that it names must be fit for use.
func (r *request) readAdvice(advice *job.Advice, strict bool) (*plan, error) {
	if len(advice.Files) != r.files {
		return nil, fmt.Errorf("the advice has %d files and the job has %d", len(advice.Files), r.files)
	}
	p := &plan{}
	var err error
	if p.nodes, err = r.readSenders(advice); err != nil {
		return nil, err
	}
	if p.steering, err = r.readSteering(advice.Steering, strict); err != nil {
		return nil, err
	}
	if p.layout, err = r.readLayouts(advice, strict); err != nil {
		return nil, err
	}
	return p, nil
}

func (r *request) readSenders(advice *job.Advice) ([]site.NodeID, error) {
	if r.shared() {
		if r.spec.Writers == 0 {
			return r.sendersOn(r.nodes), nil
		}
		writers, err := r.lookUp(advice.Writers, r.spec.Writers)
		if err != nil {
			return nil, err
		}
		if len(writers) != r.spec.Writers {
			return nil, fmt.Errorf("the advice has %d writers and the job has %d", len(writers), r.spec.Writers)
		}
		return r.sendersOn(writers), nil
	}
	ranks := make([]site.NodeID, r.files)
	for i := range advice.Files {
		name := advice.Files[i].Node
		if i > 0 && name == advice.Files[i-1].Node {
			ranks[i] = ranks[i-1]
			continue
		}
		node, ok := r.site.Node(name)
		if !ok {
			return nil, fmt.Errorf("site %s has no node %q", r.site.Name, name)
		}
		ranks[i] = node
	}
	return ranks, nil
}

func (r *request) readSteering(rules []job.Steering, strict bool) (map[steerKey][]site.RouterID, error) {
	if len(rules) == 0 {
		return nil, nil
	}
	steering := map[steerKey][]site.RouterID{}
	for _, rule := range rules {
		net, ok := r.site.Net(rule.Net)
		if !ok || len(rule.Routers) == 0 {
			return nil, fmt.Errorf("site %s has no routers to lend for net %q", r.site.Name, rule.Net)
		}
		var routers []site.RouterID
		for _, name := range rule.Routers {
			router, ok := r.site.Router(name)
			if !ok || !slices.Contains(r.site.Routers[router].Nets, net) {
				return nil, fmt.Errorf("net %s has no router %q", rule.Net, name)
			}
			if state := r.state.Routers[router]; strict && state != site.RouterUp {
				return nil, fmt.Errorf("router %s is %s", name, state)
			}
			routers = append(routers, router)
		}
		clients, err := r.lookUp(rule.Clients, 0)
		if err != nil {
			return nil, err
		}
		for _, client := range clients {
			steering[steerKey{client, net}] = routers
		}
	}
	return steering, nil
}

func (r *request) readLayouts(advice *job.Advice, strict bool) (func([]extent, int) []extent, error) {
	var allowed []bool
	files := advice.Files
	r.pool = cmp.Or(advice.Pool, r.spec.Pool)
	if strict && r.pool != "" && len(r.spec.Existing) == 0 {
		allowed = make([]bool, len(r.site.OSTs))
		for _, ost := range r.members(r.pool) {
			allowed[ost] = true
		}
	}
	extents, starts := make([]extent, 0, len(files)), make([]int32, 1, len(files)+1)
	osts := make([]site.OSTID, 0, len(files))
	var drawn baseline // what Lustre is likely to pick for the components that name no OSTs
	var picked []extent
	for i := range files {
		file := &files[i]
		components := file.Components
		if len(components) == 0 {
			components = []job.Component{{End: -1, StripeSize: file.StripeSize, OSTs: file.OSTs}}
		}
		start := int64(0)
		for j, c := range components {
			e, from := extent{start: start, end: extentEnd(components, j), size: stripeSizeOr(c.StripeSize)}, len(osts)
			for _, index := range c.OSTs {
				ost, ok := r.site.OST(r.fs, index)
				if !ok {
					return nil, fmt.Errorf("%s has no OST %d", r.fs.Name, index)
				}
				if why := r.unfit(ost, allowed); strict && why != "" {
					return nil, fmt.Errorf("OST %d of %s is %s", index, r.fs.Name, why)
				}
				osts = append(osts, ost)
			}
			if len(file.Components) > 0 && len(c.OSTs) == 0 && !c.OnMDT && start < r.fileSize() {
				if drawn.plan == nil || len(drawn.components) != len(components) {
					var err error
					if drawn, err = r.leaveToLustre(context.Background(), components); err != nil {
						return nil, err
					}
				}
				picked = drawn.layout(picked[:0], i)
				osts = append(osts, picked[j].osts...)
			}
			e.osts, start = osts[from:], e.end
			extents = append(extents, e)
		}
		starts = append(starts, int32(len(extents)))
	}
	return func(dst []extent, file int) []extent { return append(dst, extents[starts[file]:starts[file+1]]...) }, nil
}

// unfit says why the job cannot use an OST that its advice names, or returns "".
func (r *request) unfit(ost site.OSTID, allowed []bool) string {
	switch status := r.state.OSTs[ost].Status; {
	case len(r.spec.Existing) > 0 && status == site.OSTInactive:
		return string(status)
	case len(r.spec.Existing) > 0:
		return "" // the files are there, whether or not it takes new ones
	case allowed != nil && !allowed[ost]:
		return "no longer in pool " + r.pool
	}
	return r.unusable(ost)
}

// stripeSizeOr fills in a stripe size that is not known.
func stripeSizeOr(size int64) int64 {
	if size <= 0 {
		return usualStripeSize
	}
	return size
}
