// Package allocation finds out which nodes a job has, and where its ranks will run.
package allocation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

// Allocation is a job's nodes and ranks.
type Allocation struct {
	// ID names this run of the scheduler's job; it is empty outside a scheduler.
	ID    string
	Nodes []string
	// Tasks holds each node's number of ranks.
	Tasks  []int
	Cyclic bool
	// Spelling holds a host file's own name for a node, which launchers need: the domain may choose the network.
	Spelling map[string]string

	// order holds each rank's index in Nodes, where that is neither block nor cyclic.
	order []int32
	// cpus holds each node's CPUs, if the scheduler says them.
	cpus []int
	// slotsOnly says that nobody asked for tasks, so that Tasks merely counts the CPUs.
	slotsOnly bool
}

// Source says where to look. Nodes and Hostfile outrank the scheduler.
type Source struct {
	Getenv   func(string) string
	Nodes    string
	Hostfile string
}

// ErrNoAllocation says that this process is in no scheduler's job.
var ErrNoAllocation = errors.New("found no allocation of Slurm, PBS, Flux or ALPS; run inside one, or give --nodes or --hostfile")

// Find returns the allocation that this process runs in.
func (s Source) Find(ctx context.Context) (a Allocation, err error) {
	// Flux comes first since it often runs inside another scheduler's job.
	switch env := s.Getenv; {
	case s.Nodes != "":
		a, err = fromList(s.Nodes, "")
	case s.Hostfile != "":
		a, err = s.fromHostfile(s.Hostfile)
	case env("FLUX_URI") != "":
		a, err = fromFlux(ctx)
	case env("SLURM_JOB_ID") != "" && env("SLURM_HOSTFILE") != "":
		a, err = s.fromHostfile(env("SLURM_HOSTFILE"))
	case env("SLURM_JOB_ID") != "":
		a, err = SlurmJob(env)
	case env("PBS_NODEFILE") != "":
		a, err = s.fromPBS()
	default:
		err = ErrNoAllocation
	}
	a.ID = jobID(ctx, s.Getenv)
	return a, err
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9._+@-]`)

func jobID(ctx context.Context, env func(string) string) string {
	id := cmp.Or(env("PBS_JOBID"), env("BATCH_PARTITION_ID"), env("BASIL_RESERVATION_ID"))
	if env("FLUX_URI") != "" {
		id = cmp.Or(env("FLUX_ENCLOSING_ID"), env("FLUX_JOB_ID"), "flux")
	} else if env("SLURM_JOB_ID") != "" {
		return CheckedSlurmID(ctx, env)
	}
	id = notInID.ReplaceAllString(strings.ReplaceAll(id, "ƒ", "f"), "_")
	return id[:min(len(id), 100)]
}

func fromList(list, counts string) (Allocation, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return Allocation{}, err
	}
	if counts == "" {
		return fromRanks(names)
	}
	// The spec's reader knows Slurm's counts, and their limits.
	ranks, err := job.Spec{Filesystem: "any", BytesPerRank: 1, Nodes: list, TasksPerNode: counts}.RankNodes()
	if err != nil {
		return Allocation{}, err
	}
	a := Allocation{Nodes: names, Tasks: make([]int, len(names))}
	for _, node := range ranks {
		a.Tasks[node]++
	}
	return a, nil
}

// fromRanks takes each rank's node.
func fromRanks(ranks []string) (Allocation, error) {
	if len(ranks) == 0 {
		return Allocation{}, errors.New("the list of nodes is empty")
	}
	var a Allocation
	index, order := map[string]int32{}, make([]int32, len(ranks))
	for rank, name := range ranks {
		if _, seen := index[name]; !seen {
			index[name], a.Nodes, a.Tasks = int32(len(a.Nodes)), append(a.Nodes, name), append(a.Tasks, 0)
		}
		order[rank] = index[name]
		a.Tasks[order[rank]]++
	}
	switch {
	case slices.IsSorted(order):
	case slices.Equal(ranks, deal(a.Nodes, a.Tasks, 1)):
		a.Cyclic = true
	default:
		a.order = order
	}
	return a, nil
}

// deal returns each rank's node, where the nodes take so many ranks in turn until each has its count.
func deal(nodes []string, counts []int, turn int) (ranks []string) {
	open := make([]int, len(nodes))
	for node := range open {
		open[node] = node
	}
	for dealt := 0; len(open) > 0; dealt += turn {
		open = slices.DeleteFunc(open, func(node int) bool { return counts[node] <= dealt })
		for _, node := range open {
			for range min(turn, counts[node]-dealt) {
				ranks = append(ranks, nodes[node])
			}
		}
	}
	return ranks
}

// inBlocks is the turn with which deal fills one node after another.
const inBlocks = job.MaxRanks

// RankNodes returns the node of each rank.
func (a Allocation) RankNodes() []string {
	switch {
	case a.order != nil:
		ranks := make([]string, len(a.order))
		for rank, node := range a.order {
			ranks[rank] = a.Nodes[node]
		}
		return ranks
	case a.Cyclic:
		return deal(a.Nodes, a.Tasks, 1)
	}
	return deal(a.Nodes, a.Tasks, inBlocks)
}

// Renumber gives the files of an advice their true ranks. The controller knows only block and cyclic
// order, so any other is planned in blocks; that loses nothing, since a layout depends on its node alone.
func (a Allocation) Renumber(advice *job.Advice) {
	if a.order == nil || advice == nil || len(advice.Files) != len(a.order) {
		return
	}
	next := make([]int, len(a.Nodes))
	for node := 1; node < len(next); node++ {
		next[node] = next[node-1] + a.Tasks[node-1]
	}
	files := make([]job.File, len(a.order))
	for rank, node := range a.order {
		files[rank] = advice.Files[next[node]]
		files[rank].Rank = rank
		next[node]++
	}
	advice.Files = files
}

func fromFlux(ctx context.Context) (Allocation, error) {
	list, err := exec.CommandContext(ctx, "flux", "hostlist", "local").Output()
	if err != nil {
		return Allocation{}, fmt.Errorf("flux hostlist local: %w; give --nodes", err)
	}
	return fromList(string(list), "")
}

// fromPBS also serves ALPS, under which the node file holds bare numbers.
func (s Source) fromPBS() (Allocation, error) {
	a, err := s.fromHostfile(s.Getenv("PBS_NODEFILE"))
	for i, name := range a.Nodes {
		if number, err := strconv.ParseUint(name, 10, 32); err == nil {
			a.Nodes[i] = nidName(number)
			a.Spelling[a.Nodes[i]] = name
		}
	}
	return a, err
}

func nidName(number uint64) string { return fmt.Sprintf("nid%05d", number) }

// Ranks returns the number of ranks.
func (a Allocation) Ranks() int { return sum(a.Tasks) }

// WithTasks returns the allocation with this many ranks on every node.
func (a Allocation) WithTasks(perNode int) Allocation {
	a.Tasks, a.order, a.slotsOnly = slices.Repeat([]int{perNode}, len(a.Nodes)), nil, false
	return a
}

// TasksPerNode writes the counts as Slurm does: "2(x2),1".
func (a Allocation) TasksPerNode() string {
	var items []string
	for rest := a.Tasks; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0] {
			run++
		}
		item := strconv.Itoa(rest[0])
		if run > 1 {
			item += fmt.Sprintf("(x%d)", run)
		}
		items, rest = append(items, item), rest[run:]
	}
	return strings.Join(items, ",")
}
