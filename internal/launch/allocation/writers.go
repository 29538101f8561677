package allocation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
)

// Choice is how a command can be run on some of its allocation's nodes.
type Choice struct {
	// Allocation holds the candidates, each with the ranks that a chosen one will have.
	Allocation
	// TasksPerNode is what the launcher starts on a node, which is less where each task starts ranks of its own.
	TasksPerNode int
}

// The options that say how many tasks there are, and how many on each node.
var taskOptions = map[string]struct{ all, perNode []string }{
	Srun:    {[]string{"ntasks"}, []string{"ntasks-per-node"}},
	Mpiexec: {[]string{"np"}, []string{"ppn", "npernode"}},
	Aprun:   {[]string{"n"}, []string{"N"}},
	Flux:    {[]string{"ntasks"}, []string{"tasks-per-node"}},
}

// Movable says why the command's ranks cannot be moved to so many nodes of ostler's choice, if they cannot.
func (l Launch) Movable(writers int) error {
	switch {
	case l.Launcher == "":
		return nil
	case l.fault != nil:
		return l.fault
	case len(l.parts) > 1:
		return fmt.Errorf("%s starts several programs", l.Launcher)
	}
	o := l.parts[0].options
	if o.has("nodelist", "nodefile", "exclude", "relative", "het-group", "jobid", "H", "host", "hostfile", "f", "rankfile", "L", "l", "E") ||
		strings.HasPrefix(o["distribution"], "arbitrary") {
		return fmt.Errorf("%s names its own nodes; name those in --nodes instead", l.Launcher)
	}
	least, _, _ := strings.Cut(o["nodes"], "-")
	if count := new(counts).read(least); count > writers {
		return fmt.Errorf("%s asks for %d nodes, which is more than --writers", l.Launcher, count)
	}
	return nil
}

// Choose returns the candidates for a choice of writers. The command's counts are those of the chosen
// nodes, and perNode outranks them. Every candidate can hold its ranks, so a job's size never depends on the choice.
func (l Launch) Choose(a Allocation, writers, perNode int, getenv func(string) string) (Choice, error) {
	if err := l.Movable(writers); err != nil {
		return Choice{}, err
	}
	if len(a.Nodes) == 0 {
		return Choice{}, ErrNoAllocation
	}
	var p part
	if len(l.parts) > 0 {
		p = l.parts[0]
	}
	var c counts
	env := l.environment(getenv)
	given := func(names []string) (count int) {
		for _, name := range names {
			count = cmp.Or(count, c.read(p.options[name]))
		}
		return count
	}
	each, err := workers(p.program, env)
	if err != nil {
		return Choice{}, err
	}
	tasks := cmp.Or(ceil(perNode, each), given(taskOptions[l.Launcher].perNode), ceil(given(taskOptions[l.Launcher].all), writers))
	perTask := c.read(cmp.Or(p.options["cpus-per-task"], env("SLURM_CPUS_PER_TASK")))
	perGPU, room := c.read(cmp.Or(p.options["ntasks-per-gpu"], env("SLURM_NTASKS_PER_GPU"))), a.room(perTask)
	switch {
	case tasks > 0:
	case l.Launcher == Torchrun:
		tasks = 1
	case a.slotsOnly && perGPU > 0:
		tasks = min(perGPU*c.read(env("SLURM_GPUS_ON_NODE")), job.MaxRanks)
	case a.slotsOnly && l.Launcher != Mpiexec && perTask == 0:
		tasks = 1 // srun starts one on each node, however many CPUs it has
	case a.slotsOnly:
		tasks = slices.Min(room)
	default:
		tasks = slices.Min(a.Tasks)
	}
	tasks = max(tasks, 1)
	if tasks*each > job.MaxRanks/writers {
		return Choice{}, errTooManyRanks
	}
	if a.cpus != nil && slices.Max(room) >= tasks && !p.has("overcommit") {
		a = a.only(func(i int, _ string) bool { return room[i] >= tasks })
		if len(a.Nodes) < min(writers, len(room)) {
			return Choice{}, errors.New("too few nodes have the CPUs for its ranks")
		}
	}
	if order := cmp.Or(p.options["distribution"], p.options["taskmap"], p.options["map-by"]); order != "" {
		a.Cyclic = strings.HasPrefix(order, "cyclic") || strings.HasPrefix(order, "node")
	}
	a.Cyclic = a.Cyclic && each == 1
	return Choice{a.WithTasks(tasks * each), tasks}, c.err
}

// Option returns the value of one of the first program's options, by its first name in the launcher's grammar.
func (l Launch) Option(name string) (value string, given bool) {
	if len(l.parts) > 0 {
		value, given = l.parts[0].options[name]
	}
	return value, given
}

// With returns the command with more options for its first program, after its own so that they win.
func (l Launch) With(options ...string) []string {
	return slices.Insert(slices.Clone(l.command), l.at+1+l.parts[0].end, options...)
}
