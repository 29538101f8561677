package impact

import (
	"context"
	"fmt"
	"math"
	"slices"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// leafWinsAbove is the mean gain, with placement on both sides, that makes a change of routes worth it.
const leafWinsAbove = 1.1

// Comparison is a job's modelled bandwidth with the routes in force and with the leaf policy's,
// each with Lustre's default layouts and with ostler's. Its JSON form is a public interface.
type Comparison struct {
	Job         string  `json:"job"`
	Default     float64 `json:"default_bytes_per_second"`
	Placed      float64 `json:"placed_bytes_per_second"`
	LeafDefault float64 `json:"leaf_default_bytes_per_second"`
	LeafPlaced  float64 `json:"leaf_placed_bytes_per_second"`
}

// SampleJobs stands in for a site's workload: runs of consecutive compute nodes, of a hundredth, a thirtieth
// and a tenth of the machine, in different parts of it, writing a file for each rank to its largest file system.
func SampleJobs(s *site.Site) (jobs []Job) {
	compute := slices.DeleteFunc(route.Clients(s), func(id site.NodeID) bool { return s.Nodes[id].Role != site.RoleCompute })
	if len(compute) == 0 || len(s.Filesystems) == 0 {
		return nil
	}
	fs := slices.MaxFunc(s.Filesystems, func(a, b site.Filesystem) int { return len(a.OSTs) - len(b.OSTs) })
	for i, share := range []int{100, 30, 10} {
		count := min(max(len(compute)/share, 4<<i), len(compute))
		nodes := compute[(len(compute)-count)*(2*i+1)/6:][:count]
		// Ranks enough for a file on each OST leave the routes as the limit, if they are one.
		ranks := min(max((len(fs.OSTs)+count-1)/count, 2), 16)
		jobs = append(jobs, Job{
			Name: fmt.Sprintf("%s from %s", route.Count(count, "node"), s.Nodes[nodes[0]].Name),
			Spec: job.Spec{Filesystem: fs.Name, Nodes: route.NodeNames(s, nodes), RanksPerNode: ranks, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30, StripeCount: 1},
		})
	}
	return jobs
}

// CompareLeaf plans jobs, unsteered, with the routes in force and with the leaf policy's, and returns
// a recommendation if leaf wins. It compares nothing if the routes already are leaf's.
func CompareLeaf(ctx context.Context, state *site.State, jobs []Job) (comparisons []Comparison, advice *route.Finding, err error) {
	s := state.Site
	leaf := state.Clone()
	leaf.Routes, err = route.Plan(ctx, state, route.Leaf)
	if err != nil {
		return nil, nil, err
	}
	clear(leaf.ServerRouters)
	var nets []string
	for _, change := range route.Diff(s, route.NewIndex(s, state.Routes), route.NewIndex(s, leaf.Routes)) {
		name := s.Nets[change.Net].Name
		if len(change.From) > 0 && !slices.Equal(change.From.Best(state.Routers), change.To.Best(state.Routers)) && !slices.Contains(nets, name) {
			nets = append(nets, name)
		}
	}
	if len(nets) == 0 {
		return nil, nil, nil
	}
	var logGain float64
	var losers int
	for _, j := range jobs {
		options := place.Options{NoSteering: "routes are being compared"}
		now, err := place.Plan(ctx, state, j.Spec, options)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", j.Name, err)
		}
		then, err := place.Plan(ctx, leaf, j.Spec, options)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", j.Name, err)
		}
		if now.Predicted <= 0 || then.Predicted <= 0 {
			continue
		}
		comparisons = append(comparisons, Comparison{j.Name, now.Default, now.Predicted, then.Default, then.Predicted})
		logGain += math.Log(then.Predicted / now.Predicted)
		if then.Predicted < 0.98*now.Predicted {
			losers++
		}
	}
	gain := math.Exp(logGain / float64(max(len(comparisons), 1)))
	if gain < leafWinsAbove {
		return comparisons, nil, nil
	}
	message := fmt.Sprintf("the leaf policy would make %s %.1f times as fast on average (modelled), and needs no UDSP rules", route.Count(len(comparisons), "job"), gain)
	if losers > 0 {
		message += fmt.Sprintf("; %d of them would be slower", losers)
	}
	return comparisons, &route.Finding{Kind: route.KindUseLeaf, Severity: route.Advice, Nets: nets, Message: message,
		Fix: "see what would change with 'ostler routes plan --policy leaf -o diff'"}, nil
}
