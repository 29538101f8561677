package allocation

import (
	"cmp"
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// RunVariable holds the id of the run that a process belongs to, once ostler has settled it. Its name
// begins as Slurm's own do, so it goes wherever they go: through --export=NONE, and into a job that this one submits.
const RunVariable = "SLURM_OSTLER_RUN"

// SlurmNumber returns the job's number, which for a heterogeneous job is that of its first component.
func SlurmNumber(env func(string) string) string {
	if hetSize(env) > 0 {
		return env("SLURM_JOB_ID_HET_GROUP_0")
	}
	if env("SLURM_JOB_RESTART_COUNT") != "" { // slurmctld's scripts, which inherit nothing
		return cmp.Or(env("SLURM_HET_JOB_ID"), env("SLURM_JOB_ID"))
	}
	return env("SLURM_JOB_ID")
}

// SlurmID names one run of a Slurm job, as "42:r0"; a requeued job keeps its number but counts its restarts.
// In a first run Slurm does not set the count, so one that equals the submitting job's is taken as inherited.
func SlurmID(env func(string) string) string {
	number, count := SlurmNumber(env), env("SLURM_RESTART_COUNT")
	known, knownCount, _ := strings.Cut(env(RunVariable), ":r")
	switch {
	case env("SLURM_JOB_RESTART_COUNT") != "":
		count = env("SLURM_JOB_RESTART_COUNT")
	case known == number:
		count = knownCount
	case count == knownCount:
		count = ""
	}
	return number + ":r" + cmp.Or(count, "0")
}

// Settled reports whether RunVariable is about this job.
func Settled(env func(string) string) bool {
	return strings.HasPrefix(env(RunVariable), SlurmNumber(env)+":r")
}

// CheckedSlurmID is SlurmID, but asks Slurm about a count of restarts that may be inherited.
// It is not for hooks, which must not call Slurm.
func CheckedSlurmID(ctx context.Context, env func(string) string) string {
	if env("SLURM_RESTART_COUNT") == "" || Settled(env) {
		return SlurmID(env)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "squeue", "--noheader", "--jobs="+SlurmNumber(env), "--Format=RestartCnt").Output()
	first, _, _ := strings.Cut(string(output), "\n")
	count, err := strconv.Atoi(strings.TrimSpace(first))
	if err != nil {
		return SlurmID(env)
	}
	return SlurmNumber(env) + ":r" + strconv.Itoa(count)
}

// hetSize returns the number of the job's components, or 0 if it is not heterogeneous, whatever it has inherited.
func hetSize(env func(string) string) int {
	size, _ := strconv.Atoi(env("SLURM_HET_SIZE"))
	for group := range min(size, 128) {
		if id := env("SLURM_JOB_ID_HET_GROUP_" + strconv.Itoa(group)); id != "" && id == env("SLURM_JOB_ID") {
			return size
		}
	}
	return 0
}

// hetGroup returns the environment as one component of a heterogeneous job would have it alone.
func hetGroup(env func(string) string, group int) func(string) string {
	return func(name string) string { return env(name + "_HET_GROUP_" + strconv.Itoa(group)) }
}

// SlurmJob returns a whole Slurm job. Where its tasks are not known, as in PrologSlurmctld, each CPU counts as one.
func SlurmJob(env func(string) string) (Allocation, error) {
	list, tasks, cpus := cmp.Or(env("SLURM_JOB_NODELIST"), env("SLURM_NODELIST")), env("SLURM_TASKS_PER_NODE"), env("SLURM_JOB_CPUS_PER_NODE")
	a, err := fromList(list, cmp.Or(tasks, cpus))
	if err != nil && tasks != "" && cpus != "" && env("SLURM_STEP_TASKS_PER_NODE") == tasks {
		// In a step on some of the nodes, srun has put the step's counts in place of the job's.
		a, err = fromList(list, cpus)
	}
	if byCPU, err := fromList(list, cpus); err == nil && cpus != "" {
		a.cpus = byCPU.Tasks
	}
	a.slotsOnly = slices.Equal(a.Tasks, a.cpus) && env("SLURM_NTASKS")+env("SLURM_NTASKS_PER_NODE") == ""
	a.ID, a.Cyclic = SlurmID(env), strings.HasPrefix(env("SLURM_DISTRIBUTION"), "cyclic")
	return a, err
}

// SlurmStep returns the step of srun that this process is a task of.
func SlurmStep(env func(string) string) (Allocation, error) {
	a, err := fromList(env("SLURM_STEP_NODELIST"), env("SLURM_STEP_TASKS_PER_NODE"))
	// The components of a heterogeneous step may differ in their order, and all must describe the step alike.
	a.ID, a.Cyclic = SlurmID(env), strings.HasPrefix(env("SLURM_DISTRIBUTION"), "cyclic") && env("SLURM_HET_SIZE") == ""
	return a, err
}

// InStep tells a task of srun from a batch script and from salloc's shell. A batch script inherits
// the variables of the step that submitted it, but Slurm sets its node and its one task afresh.
func InStep(env func(string) string) bool {
	// Slurm's own steps, such as salloc's shell, have the numbers at the top of the range.
	number, err := strconv.ParseUint(env("SLURM_STEP_ID"), 10, 32)
	if err != nil || number >= 0xFFFFFFF0 || env("SLURM_STEP_NODELIST") == "" {
		return false
	}
	step, err := SlurmStep(env)
	if err != nil || env("SLURM_GTIDS") != "0" {
		return true
	}
	node := slices.Index(step.Nodes, env("SLURMD_NODENAME"))
	return node >= 0 && step.Tasks[node] == 1
}

// OncePerTask reports whether srun has started this process once for each of several tasks.
// Of the shells of "srun --pty" only the first has a terminal, and the others have ended.
func OncePerTask(env func(string) string) bool {
	tasks, _ := strconv.Atoi(env("SLURM_STEP_NUM_TASKS"))
	terminal := env("SLURM_PTY_PORT") != "" && env("SLURM_PROCID") == "0"
	return tasks > 1 && !terminal && InStep(env)
}
