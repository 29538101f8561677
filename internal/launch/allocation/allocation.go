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
	// Spelling holds PBS's own name for a node, which its launchers need: the domain may choose the network.
	Spelling map[string]string
}

// Source says where to look. Nodes and Hostfile outrank the scheduler.
type Source struct {
	Getenv   func(string) string
	Nodes    string
	Hostfile string
}

// Find returns the allocation that this process runs in.
func (s Source) Find(ctx context.Context) (a Allocation, err error) {
	// Flux comes first since it often runs inside another scheduler's job.
	switch env := s.Getenv; {
	case s.Nodes != "":
		a, err = fromList(s.Nodes, "")
	case s.Hostfile != "":
		a, err = readHostfile(s.Hostfile)
	case env("FLUX_URI") != "":
		a, err = fromFlux(ctx)
	case env("SLURM_JOB_ID") != "" && env("SLURM_HOSTFILE") != "":
		a, err = readHostfile(env("SLURM_HOSTFILE"))
	case env("SLURM_JOB_ID") != "":
		a, err = SlurmJob(env)
	case env("PBS_NODEFILE") != "":
		a, err = fromPBS(env)
	default:
		err = errors.New("found no allocation of Slurm, PBS, Flux or ALPS; run inside one, or give --nodes or --hostfile")
	}
	a.ID = jobID(s.Getenv)
	return a, err
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9._+@-]`)

func jobID(env func(string) string) string {
	id := cmp.Or(env("PBS_JOBID"), env("BATCH_PARTITION_ID"), env("BASIL_RESERVATION_ID"))
	if env("FLUX_URI") != "" {
		id = cmp.Or(env("FLUX_ENCLOSING_ID"), env("FLUX_JOB_ID"), "flux")
	} else if env("SLURM_JOB_ID") != "" {
		return SlurmID(env)
	}
	id = notInID.ReplaceAllString(strings.ReplaceAll(id, "ƒ", "f"), "_")
	return id[:min(len(id), 100)]
}

// SlurmID names one run of a Slurm job, as "42:r0"; a requeued job keeps its number but counts its restarts.
func SlurmID(env func(string) string) string {
	return env("SLURM_JOB_ID") + ":r" + cmp.Or(env("SLURM_JOB_RESTART_COUNT"), env("SLURM_RESTART_COUNT"), "0")
}

// SlurmJob returns a whole Slurm job. Where its tasks are not known, as in PrologSlurmctld, each CPU counts as one.
func SlurmJob(env func(string) string) (Allocation, error) {
	a, err := fromList(cmp.Or(env("SLURM_JOB_NODELIST"), env("SLURM_NODELIST")), cmp.Or(env("SLURM_TASKS_PER_NODE"), env("SLURM_JOB_CPUS_PER_NODE")))
	a.ID, a.Cyclic = SlurmID(env), strings.HasPrefix(env("SLURM_DISTRIBUTION"), "cyclic")
	return a, err
}

// SlurmStep returns the step of srun that this process is a task of.
func SlurmStep(env func(string) string) (Allocation, error) {
	a, err := fromList(env("SLURM_STEP_NODELIST"), env("SLURM_STEP_TASKS_PER_NODE"))
	a.ID, a.Cyclic = SlurmID(env), strings.HasPrefix(env("SLURM_DISTRIBUTION"), "cyclic")
	return a, err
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

// fromRanks takes each rank's node. An order that is neither block nor cyclic counts as the one it starts like.
func fromRanks(ranks []string) (Allocation, error) {
	if len(ranks) == 0 {
		return Allocation{}, errors.New("the list of nodes is empty")
	}
	var a Allocation
	index := map[string]int{}
	for rank, name := range ranks {
		if _, seen := index[name]; !seen {
			index[name], a.Nodes, a.Tasks = len(a.Nodes), append(a.Nodes, name), append(a.Tasks, 0)
		} else if index[name] == 0 && a.Tasks[0] == 1 {
			a.Cyclic = rank > 1
		}
		a.Tasks[index[name]]++
	}
	return a, nil
}

func fromFlux(ctx context.Context) (Allocation, error) {
	list, err := exec.CommandContext(ctx, "flux", "hostlist", "local").Output()
	if err != nil {
		return Allocation{}, fmt.Errorf("flux hostlist local: %w; give --nodes", err)
	}
	return fromList(string(list), "")
}

// fromPBS also serves ALPS, under which the node file holds bare numbers.
func fromPBS(env func(string) string) (Allocation, error) {
	a, err := readHostfile(env("PBS_NODEFILE"))
	a.Spelling = make(map[string]string, len(a.Nodes))
	for i, name := range a.Nodes {
		short, _, _ := strings.Cut(name, ".")
		if number, err := strconv.ParseUint(name, 10, 32); err == nil {
			a.Nodes[i] = nidName(number)
		} else if strings.Trim(short, "0123456789") != "" {
			a.Nodes[i] = short
		}
		a.Spelling[a.Nodes[i]] = name
	}
	return a, err
}

func nidName(number uint64) string { return fmt.Sprintf("nid%05d", number) }

// Ranks returns the number of ranks.
func (a Allocation) Ranks() (ranks int) {
	for _, tasks := range a.Tasks {
		ranks += tasks
	}
	return ranks
}

// WithTasks returns the allocation with this many ranks on every node.
func (a Allocation) WithTasks(perNode int) Allocation {
	a.Tasks = slices.Repeat([]int{perNode}, len(a.Nodes))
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
